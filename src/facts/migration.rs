//! A migration to Cilium, as the cluster records it. A stored format: see docs/formats.md.

use std::fmt;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Cni;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Migration {
    pub format: u32,
    /// The stage that was begun last.
    pub stage: Stage,
    /// Can be true only for the first stage, because the other stages end by removing the record.
    pub complete: bool,
    pub from: Cni,
    pub old_range: Ipv4Net,
    pub new_range: Ipv4Net,
    /// What a rollback restores: kube-proxy's `clusterCIDR`, and Calico's address autodetection method.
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
