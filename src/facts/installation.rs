//! The additional facts that an import reads, through one control plane.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::records::List;
use super::{ApiFacts, Records, ask};
use crate::manifest::{StaticPod, text};
use crate::model::{NodeName, Passthrough};
use crate::ssh::Fleet;
use crate::support::shell::template;

#[derive(Debug, Clone, Default)]
pub struct Installation {
    /// By component and node.
    pub pods: BTreeMap<String, BTreeMap<NodeName, StaticPod>>,
    /// The effective configuration of each kubelet that answers, including defaults.
    pub kubelets: BTreeMap<NodeName, Passthrough>,
    pub held_packages: Vec<String>,
    pub timers: Vec<String>,
    /// The tool that created the cluster, if it left recognizable traces.
    pub tool: Option<String>,
}

impl Installation {
    pub async fn read(api: &ApiFacts, fleet: &Fleet) -> Result<Self> {
        let ready = api.nodes.iter().filter(|(_, node)| node.ready).map(|(name, _)| name);
        let probe = Records::script().set_lines("NODES", ready).include(template!("probe/installation.sh"));
        Self::parse(&ask(fleet, &api.via, probe).await?)
    }

    fn parse(records: &Records) -> Result<Self> {
        let mut pods = BTreeMap::<String, BTreeMap<NodeName, StaticPod>>::new();
        for pod in records.json::<List>("pods")?.items {
            let node = pod["spec"]["nodeName"].as_str().and_then(|name| name.parse().ok());
            let component = text(&pod["metadata"]["labels"]["component"]);
            pods.entry(component).or_default().extend(node.zip(StaticPod::parse(&pod.to_string())));
        }
        let kubelet = |(node, answer): (&str, &str)| {
            let answer: Value = serde_json::from_str(answer).ok()?;
            Some((node.parse().ok()?, answer["kubeletconfig"].as_object()?.clone()))
        };
        let lines = |name: &str| Vec::from_iter(records.text(name).lines().map(str::to_owned));
        Ok(Self {
            pods,
            kubelets: records.under("kubelet ").filter_map(kubelet).collect(),
            held_packages: lines("held"),
            timers: lines("timers"),
            tool: lines("tool").pop(),
        })
    }
}
