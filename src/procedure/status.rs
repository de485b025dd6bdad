//! The state of each node, as `kubelift status` reports it.

use serde::Serialize;

use super::upgrade::route;
use crate::action::api::drain;
use crate::facts::{Facts, HostFacts, Membership, Stage, Unusable, marks};
use crate::model::{Cluster, Cni, Node, NodeName, Version};

#[derive(Serialize)]
pub struct Status {
    pub cluster: String,
    /// In kubeadm's stored configuration. `None` if the API does not answer.
    pub version: Option<Version>,
    /// During a migration, the old one.
    pub network: Option<Cni>,
    pub migration: Option<MigrationStatus>,
    pub nodes: Vec<NodeStatus>,
    pub unfinished: Vec<String>,
    /// Its alarms, and each member that is not a healthy voter, also one that is on no node.
    pub etcd_faults: Vec<String>,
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
    /// Why the host could not be read.
    pub error: Option<String>,
    pub ready: Option<bool>,
    pub cordoned: Option<bool>,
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
    let mut versions = route::control_plane_versions(cluster, facts);
    versions.extend(nodes.iter().filter_map(|node| node.kubelet));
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
    let upgrading = versions.iter().max().filter(|newest| {
        versions.iter().any(|version| version != *newest) || drain::has_dns_guard(facts) && migration.is_none()
    });
    let upgrade = upgrading.map(|newest| format!("an upgrade to {newest}: run `kubelift upgrade`"));
    let deploy = facts
        .api
        .as_ref()
        .filter(|api| api.has_token)
        .map(|_| "a deploy, whose join token is still there: run `kubelift deploy`".to_owned());
    Status {
        cluster: cluster.name.to_string(),
        version: facts.live().version,
        network: facts.live().network.and_then(|network| network.cni),
        migration,
        nodes,
        etcd_faults: facts.etcd.iter().flat_map(Membership::faults).collect(),
        unfinished: upgrade.into_iter().chain(deploy).chain(migrate).collect(),
    }
}

fn of_node(node: &Node, facts: &Facts) -> NodeStatus {
    let (host, live) = (facts.hosts.get(&node.name), facts.node(&node.name));
    let master = host.filter(|host| host.is_control_plane());
    let held = live.filter(|live| live.held).map(|_| "the work for which kubelift has cordoned it".to_owned());
    NodeStatus {
        name: node.name.clone(),
        roles: node.roles().collect(),
        error: facts.unusable.get(&node.name).map(|reason| match reason {
            Unusable::Unreachable(error) => error.to_string(),
            Unusable::Unsupported(what) => format!("not supported: {what}"),
        }),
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
        marks::APPLY => "kubeadm upgrade apply".to_owned(),
        other => format!("loading the new settings of {other}"),
    });
    pending.chain(host.busy.iter().map(|step| format!("a step that is still running: {step}")))
}
