//! `plugins.cilium.loadBalancerAddresses`: the addresses for Services of type LoadBalancer.

use std::net::IpAddr;

use crate::inventory::yaml::field::Field;
use crate::model::{AddressRange, Cilium, Endpoint, Kubernetes, Node, Route, Version};

pub const KEY: &str = "loadBalancerAddresses";
/// The first Cilium that announces IPv6 addresses.
const WITH_IPV6: Version = Version::new(1, 19, 0);

pub fn read(cilium: &Field) -> Vec<AddressRange> {
    cilium.get(KEY).items().iter().filter_map(Field::parse).collect()
}

/// Refuses addresses that are in use. A worker announces each LoadBalancer address, so it would take traffic from
/// anything else with that address.
pub fn check(root: &Field, cilium: &Cilium, nodes: &[Node], endpoint: Option<&Endpoint>, kubernetes: &Kubernetes) {
    let list = root.get("plugins").get("cilium").get(KEY);
    if cilium.load_balancer_addresses.is_empty() {
        return;
    }
    if cilium.asked_replacement == Some(false) {
        list.unfit("Cilium announces addresses only with kubeProxyReplacement; turn that on, or leave this key out");
    }
    let mut taken = Vec::<(AddressRange, String)>::new();
    for node in nodes {
        let addresses = [Some(node.internal_address), node.address.ip()].into_iter().flatten();
        taken.extend(addresses.map(|address| (address.into(), format!("{address}, the address of {}", node.name))));
    }
    taken.extend(
        endpoint
            .into_iter()
            .flat_map(addresses_of)
            .map(|(address, what)| (address.into(), format!("{address}, {what}"))),
    );
    for (subnets, whose) in [(&kubernetes.pod_subnets, "pods'"), (&kubernetes.service_subnets, "Services'")] {
        taken.extend(subnets.iter().map(|subnet| ((*subnet).into(), format!("the {whose} range {subnet}"))));
    }
    for item in list.items() {
        let Some(range) = item.parse::<AddressRange>() else { continue };
        let is_ipv6 = range.first.is_ipv6();
        if let Some((_, what)) = taken.iter().find(|(other, _)| other.overlaps(&range)) {
            item.unfit(format!("overlaps {what}; choose addresses that nothing else uses"));
        } else if kubernetes.service_subnets.iter().all(|subnet| subnet.addr().is_ipv6() != is_ipv6) {
            item.unfit("no Service can get these addresses, because serviceSubnet has no range of their IP version");
        } else if is_ipv6 && cilium.chart.version.is_some_and(|version| version < WITH_IPV6) {
            item.unfit("Cilium announces IPv6 addresses only from 1.19; use a newer Cilium, or IPv4 addresses");
        }
        taken.push((range, item.path()));
    }
}

fn addresses_of(endpoint: &Endpoint) -> impl Iterator<Item = (IpAddr, &'static str)> {
    let given = if let Route::Given(address) = endpoint.route { Some(address) } else { None };
    let of_the_api = [given, endpoint.address.host.ip(), endpoint.public.as_ref().and_then(|host| host.ip())];
    let virtual_ips = endpoint.virtual_ips.iter().map(|virtual_ip| (virtual_ip.ip, "a virtual IP"));
    virtual_ips.chain(of_the_api.into_iter().flatten().map(|address| (address, "the API's address")))
}
