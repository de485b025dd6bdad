//! Checks the required ports in both directions between the joining hosts and the other hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use super::or_ignore;
use crate::action::Target;
use crate::action::host::{firewall, kubelet};
use crate::facts::{Blocked, Connection, Facts};
use crate::model::{Cluster, NodeName};
use crate::plan::Finding;

/// This check's name in `ignorePreflightErrors`. kubeadm ignores a name that it does not know.
const CHECK: &str = "Firewall";
const ETCD: [u16; 2] = [2379, 2380];
const MOST_NAMED: usize = 5;

/// The connections to test, by source host. Workers need none of these ports between each other.
pub fn connections(cluster: &Cluster, facts: &Facts) -> BTreeMap<NodeName, Vec<Connection>> {
    let mut connections = BTreeMap::<NodeName, Vec<Connection>>::new();
    // An address that the host does not have may be a typo and belong to someone else, so it is not contacted.
    let all = Target::all(cluster, facts).filter(|it| it.host.network.addresses.contains(&it.node.internal_address));
    let hubs: Vec<Target<'_>> = all.clone().filter(|target| !target.node.is_only_a_worker()).collect();
    let to_hubs = all.clone().flat_map(|from| hubs.iter().map(move |to| (from, *to)));
    let to_workers =
        all.filter(|to| to.node.is_only_a_worker()).flat_map(|to| hubs.iter().map(move |from| (*from, to)));
    let is_due = |(from, to): &(Target<'_>, Target<'_>)| from.name() != to.name() && (is_new(*from) || is_new(*to));
    for (from, to) in
        to_hubs.chain(to_workers).filter(is_due).filter(|_| !cluster.kubernetes.ignored_checks.covers(CHECK))
    {
        for port in needed(from, to) {
            let connection =
                Connection { to: to.name().clone(), address: SocketAddr::new(to.node.internal_address, port) };
            connections.entry(from.name().clone()).or_default().push(connection);
        }
    }
    connections
}

fn is_new(target: Target<'_>) -> bool {
    if target.node.runs_kubernetes() { !target.host.is_member() } else { !target.host.unit("haproxy").active }
}

fn needed(from: Target<'_>, to: Target<'_>) -> BTreeSet<u16> {
    let is_stacked = !to.has_external_etcd();
    let ports = [
        (to.node.control_plane, vec![to.host.api_address(to.node).port()]),
        (to.node.control_plane && from.node.control_plane && is_stacked, ETCD.into()),
        (to.node.runs_kubernetes() && from.node.control_plane, vec![kubelet::port(to)]),
        (to.node.balancer && from.node.runs_kubernetes(), vec![to.cluster.endpoint.address.port]),
    ];
    ports.into_iter().filter(|(is_needed, _)| *is_needed).flat_map(|(_, ports)| ports).collect()
}

pub fn findings(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let mut by_host = BTreeMap::<&NodeName, Vec<&Blocked>>::new();
    facts.blocked.iter().for_each(|blocked| by_host.entry(&blocked.to).or_default().push(blocked));
    let of_host = |target: Target<'_>| {
        let firewalls = firewall::running(target).join(" and ");
        let finding = match by_host.get(target.name()) {
            _ if cluster.hosts.manages_firewall && !firewalls.is_empty() => return None,
            Some(blocked) => closed(blocked, &firewalls),
            None if is_new(target) && !firewalls.is_empty() => Finding::warning(format!(
                "it runs {firewalls}, and kubelift cannot test the pod network's ports or VRRP"
            ))
            .fix("allow that traffic between the nodes, or set services.firewall.manage to true"),
            None => return None,
        };
        Some(finding.on(target.name()))
    };
    Target::all(cluster, facts).filter_map(of_host).collect()
}

fn closed(blocked: &[&Blocked], firewalls: &str) -> Finding {
    let ports = BTreeSet::from_iter(blocked.iter().map(|it| it.port));
    let sources = BTreeSet::from_iter(blocked.iter().map(|it| it.from.as_str()));
    let others = sources.len().checked_sub(MOST_NAMED).filter(|count| *count > 0).map(|count| format!("{count} more"));
    let sources = Vec::from_iter(sources.into_iter().take(MOST_NAMED).chain(others.as_deref())).join(", ");
    let noun = if ports.len() == 1 { "port" } else { "ports" };
    let ports = Vec::from_iter(ports.iter().map(u16::to_string)).join(", ");
    let (cause, fix) = match firewalls {
        "" => {
            ("neither ufw nor firewalld".into(), "check both hosts' own firewall rules, and the network between them")
        }
        names => (names.to_owned(), "allow that traffic, or set services.firewall.manage to true"),
    };
    let message = format!("its TCP {noun} {ports} cannot be reached from {sources}, and it runs {cause}");
    Finding::error(message, or_ignore(fix, CHECK))
}
