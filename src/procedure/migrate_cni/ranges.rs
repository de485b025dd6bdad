//! Finds and checks Cilium's pod range.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};

use crate::facts::{ApiFacts, Facts, Stage};
use crate::model::{Cluster, Cni, NODE_PREFIX, room_for_nodes};
use crate::plan::Finding;

const PRIVATE: [Ipv4Net; 3] = [
    Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 12),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 0, 0), 16),
];

pub fn ipv4(ranges: &[IpNet]) -> Option<Ipv4Net> {
    ranges.iter().find_map(|range| if let IpNet::V4(range) = range { Some(*range) } else { None })
}

/// The one range that holds every pod and nothing else: traffic to all of it will go without NAT.
pub fn in_use(facts: &Facts, api: &ApiFacts, stage: Stage) -> Result<Ipv4Net, Finding> {
    let refuse = |found: String| {
        Finding::error(
            format!("this cluster cannot be migrated: {found}"),
            "migrate-cni needs all pods in one known IPv4 range",
        )
    };
    let stored = api.live().pod_subnets.unwrap_or_default();
    let pools: Vec<IpNet> =
        facts.survey.old_network.pools.iter().filter(|pool| pool.serves_pods).map(|pool| pool.range).collect();
    if api.cni() == Some(Cni::Calico) && pools.is_empty() {
        return Err(refuse(
            "Calico has no pool in crd.projectcalico.org, so it does not use the Kubernetes datastore".into(),
        ));
    }
    let is_covered = pools.iter().all(|pool| stored.iter().any(|range| range.contains(pool)));
    let ranges = if is_covered { stored } else { IpNet::aggregate(&pools) };
    match (ipv4(&ranges), ranges.len()) {
        (Some(range), count) if count == 1 || stage == Stage::Ebpf => Ok(range),
        (_, 0) => Err(refuse("kubeadm's configuration names no pod range".into())),
        _ => Err(refuse(format!(
            "its pods are in {}",
            Vec::from_iter(ranges.iter().map(IpNet::to_string)).join(" and ")
        ))),
    }
}

pub fn checked(cluster: &Cluster, facts: &Facts, old: Ipv4Net, asked: Option<Ipv4Net>) -> Result<Ipv4Net, Finding> {
    let taken = taken(cluster, facts, old);
    let nodes = cluster.kubernetes_nodes().count();
    let objection = |range: Ipv4Net| {
        let overlaps = |other: &IpNet| other.contains(&IpNet::V4(range)) || IpNet::V4(range).contains(other);
        let room = room_for_nodes(&[range.into()], NODE_PREFIX);
        let small = (room < nodes).then(|| format!("has no room for a /{NODE_PREFIX} on each of {nodes} nodes"));
        taken
            .iter()
            .find(|(other, _)| overlaps(other))
            .map(|(other, what)| format!("overlaps {other}, {what}"))
            .or(small)
    };
    let message = match asked.map(|range| (range, objection(range))) {
        Some((range, None)) => return Ok(range),
        Some((range, Some(objection))) => format!("the new pod range {range} {objection}"),
        None => "Cilium needs a pod range of its own".to_owned(),
    };
    // Suggest the other half of the old range's supernet first, so that kube-proxy's clusterCIDR can cover exactly
    // both.
    let twins = old.supernet().and_then(|both| both.subnets(old.prefix_len()).ok()).into_iter().flatten();
    // The lowest ranges of a block are the likeliest to be in use elsewhere.
    let highest_first = |block: &Ipv4Net| {
        Vec::from_iter(block.subnets(old.prefix_len().min(16)).into_iter().flatten()).into_iter().rev()
    };
    let others = PRIVATE.iter().flat_map(highest_first);
    let is_private = |range: &Ipv4Net| PRIVATE.iter().any(|block| block.contains(range));
    let free = twins.filter(is_private).chain(others).find(|range| objection(*range).is_none());
    let fix = free.map_or("choose a free range".to_owned(), |free| {
        format!("{free} is free as far as the nodes know: pass `--pod-subnet {free}`, or set plugins.cilium.podSubnet")
    });
    Err(Finding::error(message, fix))
}

fn taken(cluster: &Cluster, facts: &Facts, old: Ipv4Net) -> Vec<(IpNet, String)> {
    let mut taken = vec![(old.into(), "the present pod range".to_owned())];
    taken.extend(cluster.kubernetes.service_subnets.iter().map(|range| (*range, "the Services' range".to_owned())));
    taken
        .extend(facts.survey.old_network.pools.iter().map(|pool| (pool.range, format!("Calico's pool {}", pool.name))));
    for (name, host) in &facts.hosts {
        taken.extend(host.network.addresses.iter().map(|address| ((*address).into(), format!("an address of {name}"))));
        // Ignore a route that also covers the old range: it is as broad as a default route.
        let routes =
            host.network.routes.iter().map(|(route, _)| route).filter(|route| !route.contains(&IpNet::V4(old)));
        taken.extend(routes.map(|route| (*route, format!("to which {name} has a route"))));
    }
    taken
}
