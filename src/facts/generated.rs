//! What kubeadm makes of the inventory. Against that, a changed setting and a hand edit show alike.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use serde_json::Value;

use super::records::Records;
use super::{Facts, ask};
use crate::manifest::{self, StaticPod};
use crate::model::{NodeName, Passthrough};
use crate::ssh::Fleet;
use crate::support::shell::Script;

#[derive(Debug, Clone, Default)]
pub struct Generated {
    /// By control-plane node and component.
    pub manifests: BTreeMap<NodeName, BTreeMap<&'static str, String>>,
    pub shared: Option<Shared>,
    /// Settings that kubeadm does not know, and leaves out.
    pub unknown: BTreeSet<String>,
    pub refusals: BTreeMap<NodeName, String>,
}

/// What the cluster's ConfigMaps are to hold.
#[derive(Debug, Clone, Default)]
pub struct Shared {
    pub cluster_configuration: Passthrough,
    pub kubelet: Passthrough,
    pub kube_proxy: Option<Passthrough>,
}

impl Generated {
    pub async fn read(probes: Vec<(NodeName, Script)>, fleet: &Fleet) -> Self {
        let answers = join_all(probes.into_iter().map(async |(node, script)| (ask(fleet, &node, script).await, node)));
        let mut generated = Self::default();
        for (answer, node) in answers.await {
            match answer {
                Ok(records) if !records.has("refused") => generated.add(node, &records),
                Ok(records) => drop(generated.refusals.insert(node, complaint(records.text("said")))),
                Err(error) => drop(generated.refusals.insert(node, error.to_string())),
            }
        }
        generated
    }

    fn add(&mut self, node: NodeName, records: &Records) {
        let manifests = StaticPod::COMPONENTS.map(|name| (name, records.text(&format!("file {name}.yaml")).to_owned()));
        self.manifests.insert(node, manifests.into());
        let unknown = records.text("said").split("unknown field \"").skip(1);
        self.unknown.extend(unknown.filter_map(|rest| Some(rest.split_once('"')?.0.to_owned())));
        self.shared = self.shared.take().or_else(|| Shared::parse(records));
    }
}

impl Shared {
    fn parse(records: &Records) -> Option<Self> {
        let of_kind = |record: &str, kind: &str| {
            manifest::objects(records.text(record)).ok()?.into_iter().find(|object| object["kind"] == kind)
        };
        let proxy = |map: Value| serde_yaml::from_str(map["data"]["config.conf"].as_str()?).ok();
        Some(Self {
            cluster_configuration: of_kind("cluster", "ClusterConfiguration")?.as_object()?.clone(),
            kubelet: serde_yaml::from_str(records.text("file config.yaml")).ok()?,
            kube_proxy: of_kind("proxy", "ConfigMap").and_then(proxy),
        })
    }
}

/// Each phase makes the same one, between its log lines.
fn complaint(said: &str) -> String {
    let is_log = |line: &&str| line.starts_with("To see the stack") || line.contains(".go:");
    said.lines()
        .filter(|line| !is_log(line))
        .collect::<indexmap::IndexSet<_>>()
        .into_iter()
        .collect::<Vec<_>>()
        .join("; ")
}

impl Facts {
    pub fn wanted_manifest(&self, node: &NodeName, component: &str) -> Option<&str> {
        self.generated.manifests.get(node)?.get(component).map(String::as_str)
    }
}
