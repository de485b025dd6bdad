//! Made-up clusters for the procedures' tests. They prove our own model only: the lab proves the rest.

use std::path::Path;

use crate::facts::{Facts, File, HostFacts, NodeFacts};
use crate::inventory::{Inventory, Live};
use crate::model::{Cluster, NodeName};
use crate::plan::{Plan, Severity};

/// Three masters, and workers `w1` and so on. `services` is the body of that section.
pub fn inventory(workers: usize, services: &str) -> Inventory {
    with_plugins(workers, services, "")
}

pub fn with_plugins(workers: usize, services: &str, plugins: &str) -> Inventory {
    let node = |name: String, last: usize, role| {
        format!("- {{name: {name}, internal_address: 203.0.113.{last}, roles: {role}}}\n")
    };
    let masters = (1..=3).map(|n| node(format!("m{n}"), n, "master"));
    let nodes: String = masters.chain((1..=workers).map(|n| node(format!("w{n}"), 10 + n, "worker"))).collect();
    let text =
        format!("cluster_name: k8s.example.com\nnodes:\n{nodes}services: {{{services}}}\nplugins: {{{plugins}}}\n");
    Inventory::parse(Path::new("cluster.yaml"), text.as_bytes()).unwrap()
}

pub fn at(inventory: &Inventory, version: &str) -> Cluster {
    inventory.enrich_at(&Live::default(), version.parse().unwrap()).unwrap()
}

pub fn name(name: &str) -> NodeName {
    name.parse().unwrap()
}

pub fn host<'a>(facts: &'a mut Facts, node: &str) -> &'a mut HostFacts {
    facts.hosts.get_mut(&name(node)).unwrap()
}

pub fn live<'a>(facts: &'a mut Facts, node: &str) -> &'a mut NodeFacts {
    facts.api.as_mut().unwrap().nodes.get_mut(&name(node)).unwrap()
}

pub fn put(facts: &mut Facts, node: &str, path: &str, content: &str) {
    host(facts, node).files.insert(path.into(), File { content: content.into(), private: false });
}

/// Each as `NODES: MESSAGE`.
pub fn said(plan: &Plan, severity: Severity) -> Vec<String> {
    let findings = plan.findings.iter().filter(|finding| finding.severity == severity);
    let nodes = |nodes: &[NodeName]| nodes.iter().map(NodeName::as_str).collect::<Vec<_>>().join(",");
    findings.map(|finding| format!("{}: {}", nodes(&finding.nodes), finding.message)).collect()
}

/// The nodes of one stage's jobs, in order.
pub fn stage<'a>(plan: &'a Plan, stage: &str) -> Vec<&'a str> {
    plan.jobs.iter().filter(|job| job.id.stage().ends_with(stage)).map(|job| job.node.as_str()).collect()
}

pub fn commands(plan: &Plan, node: &str) -> String {
    let scripts = plan.steps().filter(|step| step.on.as_str() == node).filter_map(|step| step.script());
    scripts.flat_map(|script| &script.commands).map(|command| format!("{command}\n")).collect()
}

pub fn deploy(cluster: &Cluster, facts: &Facts) -> Plan {
    super::deploy::plan(
        cluster,
        facts,
        &super::deploy::Options { asked: cluster.kubernetes.version, may_adopt: false, backups: "backups".into() },
    )
}
