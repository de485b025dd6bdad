//! Finds and checks Cilium's pod range.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};

use crate::facts::Facts;
use crate::inventory::Cluster;
use crate::plan::Finding;

/// Cilium gives each node a range of this length.
const NODE_PREFIX: u8 = 24;
const PRIVATE: [Ipv4Net; 3] = [
    Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(172, 16, 0, 0), 12),
    Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 0, 0), 16),
];

pub fn ipv4(ranges: &[IpNet]) -> Option<Ipv4Net> {
    ranges.iter().find_map(|range| if let IpNet::V4(range) = range { Some(*range) } else { None })
}

/// The smallest range that holds all those of IPv4.
pub fn around(ranges: &[IpNet]) -> Option<Ipv4Net> {
    let holds_all =
        |wider: &Ipv4Net| ranges.iter().all(|range| range.addr().is_ipv6() || IpNet::V4(*wider).contains(range));
    std::iter::successors(ipv4(ranges).map(|range| range.trunc()), Ipv4Net::supernet).find(holds_all)
}

pub fn checked(cluster: &Cluster, facts: &Facts, old: Ipv4Net, asked: Option<Ipv4Net>) -> Result<Ipv4Net, Finding> {
    let taken = taken(cluster, facts, old);
    let nodes = cluster.kubernetes_nodes().count();
    let objection = |range: Ipv4Net| {
        let overlaps = |other: &IpNet| other.contains(&IpNet::V4(range)) || IpNet::V4(range).contains(other);
        let room = NODE_PREFIX.checked_sub(range.prefix_len()).map_or(0, |bits| 1_usize << bits);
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
    // The old range's twin comes first, because kube-proxy can then be given exactly the two.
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
    for (name, host) in &facts.hosts {
        taken.extend(host.network.addresses.iter().map(|address| ((*address).into(), format!("an address of {name}"))));
        // A route that holds the old range too is as wide as a default route.
        let routes = host.network.routes.iter().filter(|route| !route.contains(&IpNet::V4(old)));
        taken.extend(routes.map(|route| (*route, format!("to which {name} has a route"))));
    }
    taken
}
