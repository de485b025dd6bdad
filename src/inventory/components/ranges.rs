//! The sizes of the ranges for pods and Services.

use ipnet::IpNet;
use serde::Deserialize;
use serde_json::Value;

use super::Context;
use super::settings::Settings;
use crate::inventory::yaml::field::Field;
use crate::model::{Cilium, Cni, NODE_PREFIX, room_for_nodes};
use crate::support::yaml::overlay;

const MASK: &str = "node-cidr-mask-size";
/// A node's prefix may be at most this many bits longer than the prefix of the pod CIDR.
const MOST_BITS: u8 = 16;

#[derive(Clone, Copy)]
pub struct Ranges<'a> {
    pub pods: &'a [IpNet],
    pub services: &'a [IpNet],
}

/// `flags` are the controller manager's.
pub fn check(root: &Field, ranges: Ranges, flags: &Settings, context: &Context) {
    let networking = root.get("services").get("kubeadm").get("networking");
    services(&networking.get("serviceSubnet"), ranges.services, context);
    let own = root.get("plugins").get("cilium").get("podSubnet");
    let field = if own.is_set() && context.cilium().is_some() { own } else { networking.get("podSubnet") };
    if ranges.pods.iter().any(|range| host_bits(range) < 4) {
        field.unfit("kubeadm needs at least 14 addresses here; use a wider range");
    }
    let cilium = context.cilium().filter(|cilium| cilium.allocates_ranges());
    let is_ours = context.network.is_some_and(|network| network.wanted == Some(Cni::Cilium));
    cilium.into_iter().filter(|_| is_ours).for_each(|cilium| check_cilium_pool(&field, ranges.pods, cilium, context));
    let is_flannel = context.network.is_some_and(|network| network.cni == Some(Cni::Flannel));
    let is_needed = is_flannel || context.cilium().is_some_and(uses_node_ranges);
    let problem = "the pod network takes each node's range from its Node; leave this flag out";
    flags.refuse_if(is_needed && flags.is_on("allocate-node-cidrs") == Some(false), "allocate-node-cidrs", problem);
    if flags.is_on("allocate-node-cidrs").unwrap_or(cilium.is_none()) {
        ranges.pods.iter().for_each(|range| node_ranges(&field, *range, ranges.pods.len() > 1, flags, context));
    }
}

fn services(field: &Field, ranges: &[IpNet], context: &Context) {
    for range in ranges.iter().filter(|range| !(4..=20).contains(&host_bits(range))) {
        let longest = range.max_prefix_len();
        field.unfit(format!(
            "kubeadm takes a /{} to a /{} here, but this range is a /{}",
            longest - 20,
            longest - 4,
            range.prefix_len()
        ));
    }
    let mut masters = context.nodes.iter().filter(|node| node.control_plane);
    if ranges.first().is_some_and(|first| masters.any(|node| node.internal_address.is_ipv4() != first.addr().is_ipv4()))
    {
        field.unfit("the first range has to be of the address family of the control planes' internal_address");
    }
}

fn check_cilium_pool(field: &Field, ranges: &[IpNet], cilium: &Cilium, context: &Context) {
    let mut values = cilium.datapath(ranges);
    overlay(&mut values, cilium.chart.values.clone().into());
    let pool = &Value::from(values)["ipam"]["operator"];
    for (family, default) in [("IPv4", NODE_PREFIX), ("IPv6", 120)] {
        let Ok(ranges) = Vec::<IpNet>::deserialize(&pool[format!("clusterPool{family}PodCIDRList")]) else { continue };
        let prefix = u8::deserialize(&pool[format!("clusterPool{family}MaskSize")]).unwrap_or(default);
        let fix = format!(
            "on a running cluster, add a range to plugins.cilium.values.ipam.operator.clusterPool{family}PodCIDRList"
        );
        capacity_problem(&ranges, prefix, context).into_iter().for_each(|lack| field.unfit(format!("{lack}; {fix}")));
    }
}

fn node_ranges(field: &Field, range: IpNet, is_dual_stack: bool, flags: &Settings, context: &Context) {
    let (own, other, default) =
        if range.addr().is_ipv4() { ("ipv4", "ipv6", NODE_PREFIX) } else { ("ipv6", "ipv4", 64) };
    let (own, other) = (format!("{MASK}-{own}"), format!("{MASK}-{other}"));
    flags.refuse_if(is_dual_stack, MASK, format!("with two address families, use {MASK}-ipv4 and {MASK}-ipv6"));
    flags.refuse_if(!is_dual_stack, &other, "the pods have no range of this address family; remove this flag");
    flags.excludes(MASK, &own);
    let given = |name: &str| flags.text(name).and_then(|text| text.parse::<u8>().ok());
    // kubeadm validates only the flag with the `-ipv4` or `-ipv6` suffix. The controller manager applies `MOST_BITS`
    // only to IPv6.
    let (for_kubeadm, prefix) = (given(&own).unwrap_or(default), given(&own).or(given(MASK)).unwrap_or(default));
    let fits = |prefix: u8| (range.prefix_len()..=range.prefix_len() + MOST_BITS).contains(&prefix);
    let is_unfit =
        prefix < range.prefix_len() || prefix > range.max_prefix_len() || range.addr().is_ipv6() && !fits(prefix);
    if is_unfit || !fits(for_kubeadm) {
        let prefix = if is_unfit { prefix } else { for_kubeadm };
        return field.unfit(format!(
            "{range} cannot be cut into a /{prefix} for each node: a node's prefix must be 0 to {MOST_BITS} bits \
             longer than the range's; change the range, or the controller manager's {own}"
        ));
    }
    match (context.network.and_then(|network| network.cni), capacity_problem(&[range], prefix, context)) {
        // Calico cuts the range into blocks of its own.
        (Some(Cni::Calico), _) | (_, None) => {}
        (Some(Cni::Flannel), Some(lack)) => field.unfit(lack),
        (_, Some(lack)) if context.cilium().is_some_and(uses_node_ranges) => field.unfit(lack),
        (_, Some(lack)) => {
            field.warn(format!("{lack}, unless the pod network allocates addresses from ranges of its own"))
        }
    }
}

fn uses_node_ranges(cilium: &Cilium) -> bool {
    cilium.chart.values.get("ipam").is_some_and(|ipam| ipam["mode"] == "kubernetes")
}

/// A node that gets no range of its own never becomes Ready.
fn capacity_problem(ranges: &[IpNet], prefix: u8, context: &Context) -> Option<String> {
    let (room, nodes) =
        (room_for_nodes(ranges, prefix), context.nodes.iter().filter(|it| it.runs_kubernetes()).count());
    let fit = if room == 1 { "1 node fits".to_owned() } else { format!("{room} nodes fit") };
    (room < nodes).then(|| {
        format!("with a /{prefix} each, only {fit} in this range, and there are {nodes} nodes; use a wider range")
    })
}

fn host_bits(range: &IpNet) -> u8 {
    range.max_prefix_len() - range.prefix_len()
}
