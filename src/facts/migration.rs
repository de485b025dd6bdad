//! A migration to Cilium, as the cluster records it. A stored format: see docs/formats.md.

use std::fmt;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ApiFacts, NodeFacts, marks};
use crate::model::Cni;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Migration {
    pub format: u32,
    /// The one that was begun last.
    pub stage: Stage,
    /// Only ever so for the first stage, because the others end by removing the record.
    pub complete: bool,
    pub from: Cni,
    pub old_range: Ipv4Net,
    pub new_range: Ipv4Net,
    /// What a rollback puts back: kube-proxy's `clusterCIDR`, and how Calico found its address.
    pub proxy_range: String,
    pub detection: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Beside,
    Finish,
    Ebpf,
    Rollback,
}

impl Migration {
    pub const FORMAT: u32 = 1;
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Beside => "beside",
            Self::Finish => "finish",
            Self::Ebpf => "ebpf",
            Self::Rollback => "rollback",
        }
    }

    /// The Node label that switches a node's agent over in this stage. The names are those of Cilium's guides.
    pub fn label(self) -> &'static str {
        match self {
            Self::Ebpf => "io.cilium.migration/kube-proxy-replacement",
            _ => "io.cilium.migration/cilium-default",
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Beside => "stage 1 (beside)",
            Self::Finish => "stage 2 (finish)",
            Self::Ebpf => "stage 3 (ebpf)",
            Self::Rollback => "the rollback",
        })
    }
}

impl NodeFacts {
    pub fn is_switched(&self, stage: Stage) -> bool {
        self.labels.get(stage.label()).is_some_and(|value| value == "true")
    }

    pub fn has_passed(&self, stage: Stage) -> bool {
        self.proved.as_deref() == Some(stage.name()) && self.is_switched(stage) && !self.held
    }
}

impl ApiFacts {
    /// The stage that was begun and is not complete. Between stages 1 and 2 there is none.
    pub fn unfinished_stage(&self) -> Option<Stage> {
        let &Migration { stage, complete, .. } = self.migration.as_ref()?;
        let has_probes = self.daemon_sets.iter().any(|set| set.namespace == marks::PROBE);
        let is_complete = complete && !has_probes && self.nodes.values().all(|node| node.has_passed(stage));
        (!is_complete).then_some(stage)
    }

    /// The DaemonSet of that pod network's agents.
    pub fn agents(&self, cni: Cni) -> Option<&super::Workload> {
        let names: &[&str] = match cni {
            Cni::Cilium => &["cilium"],
            Cni::Calico => &["calico-node"],
            Cni::Flannel => &["kube-flannel-ds", "kube-flannel"],
            Cni::Other => &["canal", "kube-router", "weave-net", "antrea-agent", "kube-ovn-cni"],
        };
        self.daemon_sets.iter().find(|set| names.contains(&set.name.as_str()))
    }

    pub fn release_of(&self, cni: Cni) -> Option<&super::Release> {
        self.releases.iter().find(|release| release.chart == cni.chart_name() && release.status != "uninstalled")
    }

    /// `None` where the cluster has no pod network yet.
    pub fn cni(&self) -> Option<Cni> {
        if let Some(migration) = &self.migration {
            return Some(if migration.stage == Stage::Ebpf { Cni::Cilium } else { migration.from });
        }
        let runs = |cni: &Cni| self.agents(*cni).is_some() || self.release_of(*cni).is_some();
        let known = [Cni::Calico, Cni::Flannel, Cni::Cilium, Cni::Other].into_iter().find(runs);
        known.or(self.nodes.values().any(|node| node.ready).then_some(Cni::Other))
    }
}
