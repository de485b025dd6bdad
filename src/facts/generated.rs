//! The manifests and configuration that kubeadm generates from the inventory. Comparing the cluster with them shows
//! both changed settings and manual edits.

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

/// Has kubeadm on one control plane generate the manifests for the inventory.
#[derive(Clone)]
pub struct GeneratorProbe {
    pub node: NodeName,
    pub script: Script,
    /// The manifests that the answer must have.
    pub components: Vec<&'static str>,
    /// The answer must also have the contents of the cluster's ConfigMaps.
    pub has_shared: bool,
}

impl Generated {
    pub async fn read(probes: Vec<GeneratorProbe>, fleet: &Fleet) -> Self {
        let answers = join_all(probes.iter().map(|probe| ask(fleet, &probe.node, probe.script.clone()))).await;
        let mut generated = Self::default();
        for (probe, answer) in probes.iter().zip(answers) {
            let refusal = match answer {
                Ok(records) if records.has("refused") => {
                    Some(format!("kubeadm does not take the settings: {}", complaint(records.text("said"))))
                }
                Ok(records) => generated.add(probe, &records).err(),
                Err(error) => Some(format!("cannot tell what kubeadm would generate from the settings: {error}")),
            };
            generated.refusals.extend(refusal.map(|refusal| (probe.node.clone(), refusal)));
        }
        generated
    }

    /// Refuses an incomplete answer, because a change to the missing part would go unnoticed.
    fn add(&mut self, probe: &GeneratorProbe, records: &Records) -> Result<(), String> {
        let lacks = |what: &str| {
            format!("cannot tell what kubeadm would generate from the settings: kubeadm's output lacks {what}")
        };
        let manifests = BTreeMap::from_iter(
            probe.components.iter().map(|name| (*name, records.text(&format!("file {name}.yaml")).to_owned())),
        );
        if let Some((name, _)) = manifests.iter().find(|(_, manifest)| StaticPod::parse(manifest).is_none()) {
            return Err(lacks(&format!("the manifest of {name}")));
        }
        if probe.has_shared {
            self.shared =
                Some(Shared::parse(records).ok_or_else(|| lacks("the configuration for the cluster's ConfigMaps"))?);
        }
        self.manifests.insert(probe.node.clone(), manifests);
        let unknown = records.text("said").split("unknown field \"").skip(1);
        self.unknown.extend(unknown.filter_map(|rest| Some(rest.split_once('"')?.0.to_owned())));
        Ok(())
    }
}

impl Shared {
    fn parse(records: &Records) -> Option<Self> {
        let of_kind = |record: &str, kind: &str| {
            manifest::objects(records.text(record)).ok()?.into_iter().find(|object| object["kind"] == kind)
        };
        let proxy = |map: Value| serde_yaml::from_str(map["data"]["config.conf"].as_str()?).ok();
        let cluster = of_kind("cluster", "ClusterConfiguration")?;
        let has_proxy = cluster["proxy"]["disabled"] != true;
        Some(Self {
            cluster_configuration: cluster.as_object()?.clone(),
            kubelet: serde_yaml::from_str(records.text("file config.yaml"))
                .ok()
                .filter(|it: &Passthrough| !it.is_empty())?,
            kube_proxy: if has_proxy { Some(of_kind("proxy", "ConfigMap").and_then(proxy)?) } else { None },
        })
    }
}

/// Extracts kubeadm's error. Each phase prints the same error among its log lines, so duplicates are dropped.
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
