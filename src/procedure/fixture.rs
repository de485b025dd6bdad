//! Made-up clusters for the procedures' tests. They prove our own model only: the lab proves the rest.

use std::path::Path;

use serde_json::json;

use super::remove_node::Removal;
use crate::backup::Verified;
use crate::facts::{Facts, File, HostFacts, NodeFacts, Unusable, manifest_path};
use crate::inventory::{Inventory, Live};
use crate::model::{Cluster, NodeName, Procedure};
use crate::plan::{Plan, Severity};
use crate::ssh::SshError;
use crate::support::digest::Digest;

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
    let text = format!(
        "cluster_name: k8s.example.com\nhardening: false\nnodes:\n{nodes}services: {{{services}}}\nplugins: {{{plugins}}}\n"
    );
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

/// As a run of `procedure` leaves a node that it has drained.
pub fn take_out(facts: &mut Facts, node: &str, procedure: Procedure) {
    let live = live(facts, node);
    (live.turn, live.cordoned, live.has_our_cordon) = (Some(procedure), true, true);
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
        &super::deploy::Options {
            asked: cluster.kubernetes.version,
            may_adopt: false,
            backups: "backups".into(),
            edit: Ok(None),
        },
    )
}

/// Three masters and two workers that run with the defaults, and an inventory that has these `services`.
pub fn healthy(services: &str) -> (Cluster, Facts) {
    (at(&inventory(2, services), "1.33.4"), Facts::of_healthy_cluster(&at(&inventory(2, ""), "1.33.4")))
}

/// It runs on, out of SSH's reach.
pub fn cut_off(facts: &mut Facts, node: &str) {
    facts.hosts.remove(&name(node));
    facts.unusable.insert(name(node), Unusable::Unreachable(SshError::Connect("timed out".into())));
}

pub fn kill(facts: &mut Facts, node: &str) {
    cut_off(facts, node);
    live(facts, node).ready = false;
    let members = facts.etcd.iter_mut().flat_map(|etcd| &mut etcd.members);
    members.filter(|member| member.name == node).for_each(|member| member.healthy = false);
}

pub fn removal(services: &str, names: &[&str], arrange: impl FnOnce(&mut Facts)) -> Plan {
    removal_with(services, names, false, arrange)
}

pub fn removal_with(services: &str, names: &[&str], allow_unreachable: bool, arrange: impl FnOnce(&mut Facts)) -> Plan {
    let (before, mut facts) = healthy(services);
    arrange(&mut facts);
    let names: Vec<NodeName> = names.iter().map(|each| name(each)).collect();
    let positions = (0..before.nodes.len()).rev().filter(|at| names.contains(&before.nodes[*at].name));
    let after = positions.fold(inventory(2, services), |inventory, at| inventory.without_node(at).unwrap());
    let (before, after, facts, names) = (&before, &at(&after, "1.33.4"), &facts, &names);
    Removal { before, after, facts, names, allow_unreachable, backups: "backups".as_ref() }.plan(None)
}

/// Each master has a manifest of `component` with the flags `present`, where kubeadm would write `wanted`.
pub fn reconfigured(
    component: &'static str,
    present: &[&str],
    wanted: &[&str],
    arrange: impl FnOnce(&mut Facts),
) -> Plan {
    let (cluster, mut facts) = healthy("");
    for master in ["m1", "m2", "m3"] {
        put(&mut facts, master, &manifest_path(component), &manifest(present));
        facts.generated.manifests.insert(name(master), [(component, manifest(wanted))].into());
    }
    host(&mut facts, "m1").etcd.leader = true;
    facts.generated.shared = Some(Default::default());
    arrange(&mut facts);
    deploy(&cluster, &facts)
}

pub fn manifest(flags: &[&str]) -> String {
    json!({ "spec": { "containers": [{ "image": "a:3.5.21", "command": flags }] } }).to_string()
}

/// The hosts that have a CA get the one that is in it.
pub fn backup(cluster: &Cluster, facts: &mut Facts) -> Verified {
    let ca = Digest::of("ca").to_string();
    facts.hosts.values_mut().flat_map(|host| &mut host.ca).for_each(|own| own.clone_from(&ca));
    Verified {
        path: "backup.tar.gz".into(),
        identity: None,
        upgrading_to: None,
        digest: Digest::of("archive"),
        cluster: cluster.name.to_string(),
        version: cluster.kubernetes.version,
        id: None,
        bytes: 0,
        node: name("m1"),
        created: "then".into(),
        files: Vec::new(),
        shared: Vec::new(),
        ca,
        is_rotated: false,
        ca_certificates: String::new(),
        token_keys: String::new(),
        etcd_image: "etcd:3.5.21".into(),
        live: facts.live(),
        has_kube_proxy: true,
    }
}
