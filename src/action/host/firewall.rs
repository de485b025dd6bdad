//! Lets the cluster's traffic through ufw and firewalld.
//!
//! All traffic from nodes and pods is allowed, because the ports and protocols vary with the pod network and its
//! settings.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::json;

use crate::action::{Target, render};
use crate::facts::marks::UFW_COMMENT;
use crate::facts::{Facts, UfwRule};
use crate::model::{Cluster, Node};
use crate::plan::{Step, Transition, Write};
use crate::support::shell::{Script, template};

/// Each policy's file and its egress zone. Separate policies need no change to the operator's zones.
const POLICIES: [(&str, &str); 2] =
    [("/etc/firewalld/policies/kubelift-input.xml", "HOST"), ("/etc/firewalld/policies/kubelift-forward.xml", "ANY")];
/// A zone for the pod ranges. firewalld 2 applies no policy to traffic between two interfaces that are in no zone, as
/// the pods' interfaces are.
const ZONE: &str = "/etc/firewalld/zones/kubelift.xml";

/// The sources of the cluster's own traffic. Empty unless kubelift manages the firewalls.
#[derive(Default)]
pub struct Trusted {
    hosts: Vec<IpNet>,
    pods: Vec<IpNet>,
}

impl Trusted {
    pub fn of(cluster: &Cluster, facts: &Facts) -> Self {
        if !cluster.hosts.manages_firewall {
            return Self::default();
        }
        let of_node = |node: &Node| -> Vec<IpAddr> {
            let seen = facts.hosts.get(&node.name).map(|host| Target { cluster, facts, node, host }.second_address());
            // Use the Node's addresses too, so that a node that is unreachable just now stays allowed.
            let reported = facts.node(&node.name).into_iter().flat_map(|live| live.addresses.iter().copied());
            let second = reported.filter(|ip| ip.is_ipv6() != node.internal_address.is_ipv6());
            seen.flatten().into_iter().chain(second).chain([node.internal_address]).collect()
        };
        let virtual_ips = cluster.endpoint.virtual_ips.iter().map(|virtual_ip| virtual_ip.ip);
        let hosts = cluster.nodes.iter().flat_map(of_node).chain(virtual_ips).map(IpNet::from);
        let migration = facts.api.iter().flat_map(|api| &api.migration);
        let moving = migration.flat_map(|migration| [migration.old_range, migration.new_range]).map(IpNet::from);
        let pods = cluster.kubernetes.pod_subnets.iter().chain(&cluster.network.cilium.pod_subnets).copied();
        Self { hosts: hosts.collect(), pods: pods.chain(moving).collect() }
    }

    pub fn with(mut self, pod_range: IpNet) -> Self {
        self.pods.push(pod_range);
        self
    }

    fn all(&self) -> Vec<IpNet> {
        IpNet::aggregate(&[&self.hosts[..], &self.pods].concat())
    }

    /// Splits each range in two, because firewalld refuses a source that two zones name, and the operator's zone often
    /// names the whole range.
    fn halves_of_pod_ranges(&self) -> Vec<IpNet> {
        IpNet::aggregate(&self.pods).iter().flat_map(|range| range.subnets(range.prefix_len() + 1)).flatten().collect()
    }
}

/// The names of the firewalls that are active on the host.
pub fn running(target: Target<'_>) -> Vec<&'static str> {
    let all = [("firewalld", target.host.unit("firewalld").active), ("ufw", target.host.ufw.is_on)];
    all.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)).collect()
}

pub fn open(target: Target<'_>, trusted: &Trusted) -> Vec<Step> {
    if trusted.hosts.is_empty() {
        return Vec::new();
    }
    let firewalld = target.host.unit("firewalld").active.then(|| open_firewalld(target, trusted));
    let ufw = target.host.ufw.is_on.then(|| set_ufw(target, &ufw_rules(target, trusted), "Open ufw to the cluster"));
    firewalld.into_iter().flatten().chain(ufw.flatten()).collect()
}

/// Must run after kubelift's files, including its firewalld policies, have been removed.
pub fn close(target: Target<'_>) -> Vec<Step> {
    let had_policies = POLICIES.iter().any(|(path, _)| target.host.ledger("created").contains(path));
    let firewalld = (had_policies && target.host.unit("firewalld").active)
        .then(|| target.run("Close firewalld to the cluster", Script::new().command(["firewall-cmd", "--reload"])));
    firewalld.into_iter().chain(set_ufw(target, &BTreeSet::new(), "Close ufw to the cluster")).collect()
}

/// The TCP ports that serve clients outside the cluster.
fn public_ports(target: Target<'_>) -> BTreeSet<u16> {
    let (cluster, node) = (target.cluster, target.node);
    let balanced = cluster.balancing.ingress.iter().map(|(port, _)| *port).chain([cluster.endpoint.address.port]);
    balanced.filter(|_| node.balancer).chain(node.control_plane.then(|| target.host.api_address(node).port())).collect()
}

fn open_firewalld(target: Target<'_>, trusted: &Trusted) -> Vec<Step> {
    let policy = |(path, to): (&str, &str)| {
        let ports = if to == "HOST" { public_ports(target) } else { BTreeSet::new() };
        let values = json!({ "to": to, "ports": ports, "sources": trusted.all() });
        Write::new(path, render(template!("files/firewalld-policy.xml"), values))
    };
    let zone = render(template!("files/firewalld-zone.xml"), json!({ "sources": trusted.halves_of_pod_ranges() }));
    let files = POLICIES.map(policy).into_iter().chain([Write::new(ZONE, zone)]);
    let reload = Script::new().command(["firewall-cmd", "--check-config"]).command(["firewall-cmd", "--reload"]);
    let mut steps = target.configure("firewalld", files, false, "Open firewalld to the cluster", reload);
    if let Some(reload) = steps.pop_if(|_| target.host.is_member()) {
        steps.push(
            reload
                .disrupts("firewalld holds up new connections while it reloads, and drops its runtime rules")
                .leaves(Transition::ServiceRestarted),
        );
    }
    steps
}

fn ufw_rules(target: Target<'_>, trusted: &Trusted) -> BTreeSet<UfwRule> {
    let ports =
        public_ports(target).into_iter().map(|port| UfwRule { is_route: false, traffic: format!("{port}/tcp") });
    let of_source = |range: &IpNet| {
        // As ufw lists it.
        let source =
            if range.prefix_len() == range.max_prefix_len() { range.addr().to_string() } else { range.to_string() };
        [false, true].map(|is_route| UfwRule { is_route, traffic: format!("from {source}") })
    };
    ports.chain(trusted.all().iter().flat_map(of_source)).collect()
}

/// A rule that the operator has for the same traffic is left as it is. New rules come before old ones go.
fn set_ufw(target: Target<'_>, wanted: &BTreeSet<UfwRule>, title: &str) -> Option<Step> {
    let present = &target.host.ufw.rules;
    let command = |rule: &UfwRule, verb: &str, end: &str| {
        format!("ufw {} {verb} allow {} {end}", if rule.is_route { "route" } else { "" }, rule.traffic)
    };
    // Put the cluster's own traffic before the operator's deny rules, and the public ports after them.
    let added = wanted.iter().filter(|rule| !present.contains_key(rule)).map(|rule| {
        command(rule, if rule.traffic.starts_with("from") { "prepend" } else { "" }, &format!("comment {UFW_COMMENT}"))
    });
    let outdated = present.iter().filter(|(rule, is_ours)| **is_ours && !wanted.contains(rule));
    let lines = added.chain(outdated.map(|(rule, _)| command(rule, "delete", "")));
    let script = lines.fold(Script::new(), |script, line| script.command(line.split_whitespace()));
    (!script.commands.is_empty()).then(|| target.run(title, script))
}
