//! The state of each node, as `kubelift status` reports it.

use serde::Serialize;

use super::lost_quorum;
use super::upgrade::route;
use crate::action::api::drain;
use crate::facts::{Facts, HostFacts, Membership, Stage, Standing, Unusable, marks};
use crate::model::{Cluster, Cni, Node, NodeName, Version};

#[derive(Serialize)]
pub struct Status {
    pub cluster: String,
    /// Every host, Node, API server and etcd member is well, and no work is unfinished.
    pub healthy: bool,
    /// In kubeadm's stored configuration. `None` if the API does not answer.
    pub version: Option<Version>,
    /// The next minor, while the control plane runs it on trial.
    pub trial: Option<Version>,
    /// During a migration, the old one.
    pub network: Option<Cni>,
    pub migration: Option<MigrationStatus>,
    pub nodes: Vec<NodeStatus>,
    pub unfinished: Vec<String>,
    /// Its alarms, and each member that is not a healthy voter, also one that is on no node.
    pub etcd_faults: Vec<String>,
    /// What the operator may want to do.
    pub hints: Vec<String>,
}

#[derive(Serialize)]
pub struct MigrationStatus {
    pub stage: Stage,
    pub complete: bool,
}

/// `None` stands for what a node does not have, or what could not be seen.
#[derive(Serialize)]
pub struct NodeStatus {
    pub name: NodeName,
    pub roles: Vec<&'static str>,
    /// Why the host could not be read, or does not do its part.
    pub error: Option<String>,
    pub ready: Option<bool>,
    pub cordoned: Option<bool>,
    pub needs_reboot: Option<bool>,
    pub kubelet: Option<Version>,
    pub api_server: Option<Version>,
    pub containerd: Option<Version>,
    /// The one that a new pod gets there.
    pub network: Option<Cni>,
    pub etcd: Option<Version>,
    pub etcd_healthy: Option<bool>,
    pub certificates_expire: Option<String>,
    pub unfinished: Vec<String>,
}

pub fn of(cluster: &Cluster, facts: &Facts) -> Status {
    let nodes: Vec<NodeStatus> = cluster.nodes.iter().map(|node| of_node(node, facts)).collect();
    let migration = facts.api.as_ref().and_then(|api| {
        Some(MigrationStatus { stage: api.migration.as_ref()?.stage, complete: api.unfinished_stage().is_none() })
    });
    let migrate = migration.as_ref().map(|MigrationStatus { stage, complete }| match (stage, complete) {
        (Stage::Rollback, _) => {
            "the rollback of a migration to Cilium: run `kubelift migrate-cni --rollback`".to_owned()
        }
        (_, true) => format!("a migration to Cilium, with {stage} complete: run `kubelift migrate-cni`"),
        (_, false) => format!("a migration to Cilium, in {stage}: run `kubelift migrate-cni`"),
    });
    let maintenance = facts.api.as_ref().and_then(|api| api.maintenance.as_ref());
    let maintain = maintenance.map(|_| "a maintenance: run the same `kubelift maintain` again".to_owned());
    let is_guarded = drain::has_dns_guard(facts) && migration.is_none() && maintain.is_none();
    let upgrade = upgrade(cluster, facts, is_guarded);
    let deploy = facts
        .api
        .as_ref()
        .filter(|api| api.has_token)
        .map(|_| "a deploy, whose join token is still there: run `kubelift deploy`".to_owned());
    let lost = lost_quorum(cluster, facts).map(|it| format!("{}\n  fix: {}", it.message, it.fix.unwrap_or_default()));
    let etcd_faults = Vec::from_iter(facts.etcd.iter().flat_map(Membership::faults).chain(lost));
    let unfinished = Vec::from_iter(upgrade.into_iter().chain(deploy).chain(migrate).chain(maintain));
    let is_well = |node: &NodeStatus| {
        node.error.is_none()
            && node.unfinished.is_empty()
            && node.ready != Some(false)
            && node.etcd_healthy != Some(false)
    };
    Status {
        cluster: cluster.name.to_string(),
        healthy: facts.api.is_some()
            && facts.etcd.is_some()
            && etcd_faults.is_empty()
            && unfinished.is_empty()
            && nodes.iter().all(is_well),
        version: facts.live().version,
        trial: route::on_trial(cluster, facts),
        network: facts.live().network.and_then(|network| network.cni),
        hints: hints(cluster, facts),
        migration,
        nodes,
        etcd_faults,
        unfinished,
    }
}

/// CoreDNS `is_guarded` until an upgrade has ended.
fn upgrade(cluster: &Cluster, facts: &Facts, is_guarded: bool) -> Option<String> {
    let control_plane = route::control_plane_versions(cluster, facts);
    let kubelets = cluster.nodes.iter().filter_map(|node| facts.node(&node.name)?.kubelet);
    let all = Vec::from_iter(control_plane.iter().copied().chain(kubelets));
    let (&newest, wanted) = (all.iter().max()?, cluster.kubernetes.version);
    let is_undone = facts.last_upgrade().is_some_and(|last| last.from == wanted && wanted < newest);
    let back = control_plane.into_iter().max().filter(|it| *it < newest).or(is_undone.then_some(wanted));
    if let Some(back) = back {
        return Some(format!(
            "a rollback, with nodes still at {newest}: run `kubelift upgrade --rollback --to {back}`"
        ));
    }
    let is_unfinished = is_guarded || all.iter().any(|version| *version != newest);
    is_unfinished.then(|| format!("an upgrade to {newest}: run `kubelift upgrade`"))
}

fn hints(cluster: &Cluster, facts: &Facts) -> Vec<String> {
    let trial = route::on_trial(cluster, facts).map(|version| {
        format!("{version} is on trial: `kubelift upgrade` completes it, and `kubelift upgrade --rollback` undoes it")
    });
    let is_down = |node: &Node| facts.hosts.get(&node.name).is_none_or(|host| host.api_server.is_none());
    let is_direct = cluster.endpoint.public.is_none() && facts.api.is_some();
    let kubeconfig = cluster
        .masters()
        .filter(|node| is_direct && is_down(node))
        .map(|node| format!("if your kubeconfig names {}, `kubelift kubeconfig` prints one that works", node.name));
    trial.into_iter().chain(kubeconfig).collect()
}

fn fault(node: &Node, facts: &Facts) -> Option<String> {
    let host = match facts.unusable.get(&node.name) {
        Some(Unusable::Unreachable(error)) => return Some(error.to_string()),
        Some(Unusable::Unsupported(what)) => return Some(format!("not supported: {what}")),
        None => facts.hosts.get(&node.name)?,
    };
    // Before the first deploy, a bare host is as it should be.
    if !facts.hosts.values().any(HostFacts::is_member) {
        return None;
    }
    let is_idle = |unit: &str, wanted: bool| wanted && !host.unit(unit).active;
    let fault = if node.runs_kubernetes() && host.standing() == Standing::Clean {
        "the host is not part of the cluster: it is new, or has been wiped"
    } else if node.runs_kubernetes() && host.is_member() && facts.api.is_some() && facts.node(&node.name).is_none() {
        "the cluster has no Node of this name"
    } else if host.is_control_plane() && host.api_server.is_none() {
        "its API server is not ready"
    } else if is_idle("haproxy", node.balancer) || is_idle("keepalived", host.unit("keepalived").enabled) {
        "its haproxy or keepalived does not run"
    } else {
        return None;
    };
    Some(fault.into())
}

fn of_node(node: &Node, facts: &Facts) -> NodeStatus {
    let (host, live) = (facts.hosts.get(&node.name), facts.node(&node.name));
    let master = host.filter(|host| host.is_control_plane());
    let held = live.filter(|live| live.held).map(|_| "the work for which kubelift has cordoned it".to_owned());
    NodeStatus {
        name: node.name.clone(),
        roles: node.roles().collect(),
        error: fault(node, facts),
        needs_reboot: host.map(|host| host.needs_reboot),
        ready: live.map(|live| live.ready),
        cordoned: live.map(|live| live.cordoned),
        kubelet: live.and_then(|live| live.kubelet),
        api_server: host.and_then(|host| host.api_server),
        containerd: host.and_then(|host| host.binary("containerd")),
        network: host.and_then(HostFacts::cni),
        etcd: master.and_then(|host| host.etcd.version),
        etcd_healthy: master
            .map(|host| host.etcd.healthy && facts.etcd.as_ref().is_none_or(|etcd| etcd.alarms.is_empty())),
        certificates_expire: master.and_then(|host| host.expiry).map(|expiry| expiry.to_string()),
        unfinished: host.into_iter().flat_map(unfinished).chain(held).collect(),
    }
}

fn unfinished(host: &HostFacts) -> impl Iterator<Item = String> {
    let pending = host.pending().map(|work| match work {
        marks::INIT | marks::JOIN => format!("kubeadm {work}"),
        marks::SWAP => "the restart of its control plane".to_owned(),
        marks::RESET | marks::RESTORE => format!("its {work}"),
        marks::CERTIFICATES | marks::POLICIES => format!("loading its new {work}"),
        marks::ENCRYPTION => "re-encrypting the data: run `kubelift deploy`".to_owned(),
        marks::QUORUM => "rebuilding etcd from its data".to_owned(),
        marks::APPLY => "kubeadm upgrade apply".to_owned(),
        other => format!("loading the new settings of {other}"),
    });
    pending.chain(host.busy.iter().map(|step| format!("a step that is still running: {step}")))
}
