//! The cluster, as its API describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::maintenance::MaintenanceRecord;
use super::marks::{
    CORDON_ANNOTATION, DNS_BUDGET, ID_ANNOTATION, MAINTENANCE, MIGRATION, OWNED_ANNOTATION, PROVED_ANNOTATION,
    ROTATED_ANNOTATION, TOKEN_DESCRIPTION, TURN_ANNOTATION, WAITING_TAINT,
};
use super::migration::Migration;
use super::records::Records;
use super::release::Release;
use crate::inventory::Live;
use crate::manifest::{kinds, text};
use crate::model::{ClusterId, Cni, HostPort, LiveNetwork, NodeName, Passthrough, Procedure, Version, version_in};
use crate::support::shell::{Script, template};

#[derive(Debug, Clone, Serialize)]
pub struct ApiFacts {
    /// The control-plane node that answered.
    #[serde(skip)]
    pub via: NodeName,
    pub nodes: BTreeMap<NodeName, NodeFacts>,
    /// kubeadm's stored configuration. Not serialized, because it may hold a secret that the digest in the plan could
    /// give away.
    #[serde(skip)]
    pub cluster_configuration: Passthrough,
    #[serde(skip)]
    pub kubelet: Passthrough,
    #[serde(skip)]
    pub kube_proxy: Option<Passthrough>,
    /// Where kube-proxy reaches the API.
    #[serde(skip)]
    pub kube_proxy_server: Option<HostPort>,
    pub daemon_sets: Vec<Workload>,
    pub coredns: Option<Workload>,
    /// The Service kube-dns is not there.
    #[serde(skip)]
    pub lacks_dns_service: bool,
    /// The ConfigMap coredns is not there.
    #[serde(skip)]
    pub lacks_corefile: bool,
    /// Whether a bootstrap token of ours is still there.
    pub has_token: bool,
    pub has_dns_budget: bool,
    pub migration: Option<Migration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maintenance: Option<MaintenanceRecord>,
    /// The annotations of kube-system.
    pub applied: BTreeMap<String, String>,
    /// The latest revision of each Helm release.
    pub releases: Vec<Release>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct NodeFacts {
    pub ready: bool,
    pub cordoned: bool,
    pub kubelet: Option<Version>,
    /// The node's container runtime, if that is not containerd.
    #[serde(skip)]
    pub other_runtime: Option<String>,
    pub addresses: Vec<IpAddr>,
    pub labels: BTreeMap<String, String>,
    /// The procedure that has started work on this node and not finished it. A node's turn lasts from its cordon until
    /// its last hook has run.
    pub turn: Option<Procedure>,
    /// The cordon is kubelift's own.
    pub has_our_cordon: bool,
    pub proved: Option<String>,
    /// The kubelet has restarted with the new credentials of the rotation that is under way.
    #[serde(skip)]
    pub is_rotated: bool,
    pub taints: Vec<kinds::Taint>,
    #[serde(skip)]
    pub allocatable: kinds::Resources,
    /// The kubelet's request for a serving certificate is neither approved nor denied.
    #[serde(skip)]
    pub awaits_approval: bool,
    /// Which labels and taints came from the inventory.
    pub owned: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Serving,
    CordonedByOperator,
    /// Drained for that procedure, which has not brought the node back.
    OutFor(Procedure),
    /// The node accepts pods or may still run some, and that procedure has not finished its work on the node.
    ServingWithHooksDue(Procedure),
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    pub replicas: u64,
    /// Of a DaemonSet: some pod is outdated or not available.
    #[serde(skip)]
    pub is_rolling: bool,
    /// How many of its pods are not available.
    #[serde(skip)]
    pub unavailable: u64,
    /// Of a DaemonSet: how many of its pods are available.
    #[serde(skip)]
    pub available: u64,
    /// The name of the Helm release that created the workload.
    #[serde(skip)]
    pub release: Option<String>,
}

pub fn probe() -> Script {
    Records::script()
        .set("DNS_BUDGET", DNS_BUDGET)
        .set("MIGRATION", MIGRATION)
        .set("MAINTENANCE", MAINTENANCE)
        .include(template!("probe/cluster.sh"))
}

impl Service {
    pub fn is_in_turn(self) -> bool {
        matches!(self, Self::OutFor(_) | Self::ServingWithHooksDue(_))
    }
}

impl NodeFacts {
    pub fn service(&self) -> Service {
        match self.turn {
            Some(procedure) if self.cordoned && (self.has_our_cordon || !self.ready) => Service::OutFor(procedure),
            // An operator cancels a node's removal by uncordoning the node.
            Some(procedure) if procedure != Procedure::RemoveNode => Service::ServingWithHooksDue(procedure),
            _ if self.cordoned => Service::CordonedByOperator,
            _ => Service::Serving,
        }
    }

    pub fn unfinished_turn(&self) -> Option<Procedure> {
        self.turn.filter(|_| self.is_in_turn())
    }

    pub fn is_in_turn(&self) -> bool {
        self.service().is_in_turn()
    }
}

impl ApiFacts {
    pub fn parse(via: &NodeName, records: &Records) -> Result<Self> {
        let answers = records.answers()?;
        let answer = |name: &str| answers.get(name).with_context(|| format!("there is no answer about {name}"));
        let items = |name: &str| answer(name)?["items"].as_array().with_context(|| format!("{name} is not a list"));
        let stored = |name: &str, key: &str| -> Result<Option<Passthrough>> {
            let items = items(name)?;
            let text = items.first().and_then(|map| map["data"][key].as_str());
            text.map(serde_yaml::from_str).transpose().with_context(|| format!("cannot read {key} in {name}"))
        };
        let pending = items("requests")?.iter().filter(|request| request["status"]["conditions"].is_null());
        let waiting =
            pending.filter_map(|request| request["spec"]["username"].as_str()?.strip_prefix("system:node:")).collect();
        let description = BASE64_STANDARD.encode(TOKEN_DESCRIPTION);
        // Earlier kubelift releases did not record which procedure cordoned a node, so infer that from the ConfigMap
        // that exists.
        let unnamed_turn = match (items("maintenance")?.is_empty(), items("migration")?.is_empty()) {
            (false, _) => Procedure::Maintain,
            (_, false) => Procedure::MigrateCni,
            _ => Procedure::Upgrade,
        };
        let nodes = kinds::List::<kinds::Node>::deserialize(answer("nodes")?).context("cannot read the Nodes")?.items;
        Ok(Self {
            via: via.clone(),
            nodes: nodes.into_iter().filter_map(|object| node(object, &waiting, unnamed_turn)).collect(),
            cluster_configuration: stored("kubeadm-config", "ClusterConfiguration")?.unwrap_or_default(),
            kubelet: stored("kubelet-config", "kubelet")?.unwrap_or_default(),
            kube_proxy: stored("kube-proxy-config", "config.conf")?,
            kube_proxy_server: stored("kube-proxy-config", "kubeconfig.conf")?.and_then(|kubeconfig| {
                kubeconfig.get("clusters")?[0]["cluster"]["server"].as_str()?.strip_prefix("https://")?.parse().ok()
            }),
            daemon_sets: items("daemonsets")?.iter().map(workload).collect(),
            coredns: items("coredns")?.first().map(workload),
            lacks_dns_service: items("dns-service").is_ok_and(Vec::is_empty),
            lacks_corefile: items("corefile").is_ok_and(Vec::is_empty),
            has_token: items("tokens")?.iter().any(|token| token["data"]["description"] == *description),
            has_dns_budget: !items("dns-budget")?.is_empty(),
            migration: stored("migration", "migration")?
                .map(|record| Migration::deserialize(Value::Object(record)))
                .transpose()
                .context("cannot read the record of a migration; a newer kubelift may have written it")?,
            maintenance: items("maintenance")?.first().map(MaintenanceRecord::parse),
            applied: BTreeMap::deserialize(&answer("system")?["metadata"]["annotations"]).unwrap_or_default(),
            releases: Release::latest(items("releases")?),
        })
    }

    /// The cluster's current settings, which take the place of kubelift's defaults.
    pub fn live(&self) -> Live {
        Live {
            network: Some(LiveNetwork {
                cni: self.cni(),
                has_kube_proxy: self.daemon_set("kube-proxy").is_some(),
                egress_gateway: self
                    .release_of(Cni::Cilium)
                    .is_some_and(|cilium| cilium.values["egressGateway"]["enabled"] == true),
            }),
            ..Live::of_stored(&self.cluster_configuration, &self.kubelet)
        }
    }

    /// The address at which kube-proxy reaches the API, if that is not the cluster's endpoint. An example is a local
    /// proxy on every node.
    pub fn kube_proxys_own_server(&self) -> Option<&HostPort> {
        let endpoint = self.live().endpoint?;
        self.kube_proxy_server.as_ref().filter(|server| **server != endpoint && self.daemon_set("kube-proxy").is_some())
    }

    pub fn id(&self) -> Option<ClusterId> {
        self.applied.get(ID_ANNOTATION).cloned().map(ClusterId)
    }

    pub fn daemon_set(&self, name: &str) -> Option<&Workload> {
        self.daemon_sets.iter().find(|set| set.namespace == "kube-system" && set.name == name)
    }

    pub fn release(&self, namespace: &str, name: &str) -> Option<&Release> {
        self.releases.iter().find(|release| release.namespace == namespace && release.name == name)
    }
}

fn node(object: kinds::Node, waiting: &BTreeSet<&str>, unnamed_turn: Procedure) -> Option<(NodeName, NodeFacts)> {
    let (ready, annotation) = (object.is_ready(), |key: &str| object.metadata.annotations.get(key));
    let has_our_cordon = annotation(CORDON_ANNOTATION).is_some();
    let facts = NodeFacts {
        ready,
        cordoned: object.spec.unschedulable,
        kubelet: version_in(&object.status.node_info.kubelet_version),
        other_runtime: object
            .status
            .node_info
            .container_runtime_version
            .split_once("://")
            .map(|(name, _)| name.to_owned())
            .filter(|name| name != "containerd"),
        addresses: object.status.addresses.iter().filter_map(|entry| entry.address.parse().ok()).collect(),
        turn: annotation(TURN_ANNOTATION)
            .and_then(|name| Procedure::of_name(name))
            .or(has_our_cordon.then_some(unnamed_turn)),
        has_our_cordon,
        proved: annotation(PROVED_ANNOTATION).cloned(),
        is_rotated: annotation(ROTATED_ANNOTATION).is_some(),
        owned: annotation(OWNED_ANNOTATION).cloned().unwrap_or_default(),
        awaits_approval: waiting.contains(object.metadata.name.as_str()),
        labels: object.metadata.labels,
        taints: object.spec.taints.into_iter().filter(|taint| taint.key != WAITING_TAINT).collect(),
        allocatable: object.status.allocatable,
    };
    Some((object.metadata.name.parse().ok()?, facts))
}

fn workload(object: &Value) -> Workload {
    let count = |key: &str| object["status"][key].as_u64().unwrap_or_default();

    // Until its controller has seen a change, the status counts no pod as unavailable.
    let is_unseen = count("observedGeneration") < object["metadata"]["generation"].as_u64().unwrap_or_default();
    Workload {
        is_rolling: count("updatedNumberScheduled").min(count("numberAvailable")) < count("desiredNumberScheduled"),
        unavailable: count("numberUnavailable").max(count("unavailableReplicas")).max(is_unseen.into()),
        available: count("numberAvailable"),
        release: object["metadata"]["annotations"]["meta.helm.sh/release-name"].as_str().map(str::to_owned),
        namespace: text(&object["metadata"]["namespace"]),
        name: text(&object["metadata"]["name"]),
        replicas: object["spec"]["replicas"].as_u64().unwrap_or_default(),
    }
}
