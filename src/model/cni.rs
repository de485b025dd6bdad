//! The typed pod network of a cluster.

use std::fmt;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Access, Addon, AddressRange, Chart, Passthrough, Version};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cni {
    Cilium,
    Calico,
    Flannel,
    /// An add-on of the user's, or whatever else runs.
    Other,
}

#[derive(Debug, Clone)]
pub struct Network {
    /// The pod network that is running, or else `wanted`.
    pub cni: Option<Cni>,
    /// The pod network that the inventory names. The default is Cilium, unless the inventory turns Cilium off.
    pub wanted: Option<Cni>,
    pub is_named: bool,
    pub cilium: Cilium,
    pub calico: CniChart,
    pub flannel: CniChart,
}

#[derive(Debug, Clone)]
pub struct CniChart {
    pub chart: Chart,
    pub access: Access,
    /// `None` lets kubelift choose the version.
    pub version: Option<Version>,
    pub namespace: String,
    pub values: Passthrough,
}

#[derive(Debug, Clone)]
pub struct Cilium {
    pub chart: CniChart,
    /// Empty where the inventory gives it no range of its own.
    pub pod_subnets: Vec<IpNet>,
    pub load_balancer_addresses: Vec<AddressRange>,
    /// As the cluster has it, or will have it after a deploy.
    pub replaces_kube_proxy: bool,
    pub egress_gateway: bool,
    /// What the inventory asks for.
    pub asked_replacement: Option<bool>,
    pub asked_egress: Option<bool>,
}

#[derive(Debug, Clone)]
pub struct LiveNetwork {
    /// During a migration, this is the old pod network.
    pub cni: Option<Cni>,
    pub has_kube_proxy: bool,
    pub egress_gateway: bool,
}

impl Cni {
    pub const KNOWN: [Self; 3] = [Self::Cilium, Self::Calico, Self::Flannel];

    pub fn of_key(key: &str) -> Option<Self> {
        Self::KNOWN.into_iter().find(|cni| cni.key() == key)
    }

    /// Its key under `plugins`, and its release's name.
    pub fn key(self) -> &'static str {
        match self {
            Self::Cilium => "cilium",
            Self::Calico => "calico",
            Self::Flannel => "flannel",
            Self::Other => "other",
        }
    }

    /// The upstream chart.
    pub fn official_chart(self) -> Chart {
        let url = match self {
            Self::Cilium => "https://helm.cilium.io",
            Self::Calico => "https://docs.tigera.io/calico/charts",
            Self::Flannel | Self::Other => "https://flannel-io.github.io/flannel",
        };
        Chart::Repository { url: url.into(), name: self.chart_name().into() }
    }

    pub fn chart_name(self) -> &'static str {
        if self == Self::Calico { "tigera-operator" } else { self.key() }
    }
}

/// Unless told otherwise, each node gets an IPv4 range of this length.
pub const NODE_PREFIX: u8 = 24;

/// How many ranges of the length `prefix` a pool holds.
pub fn room_for_nodes(pool: &[IpNet], prefix: u8) -> usize {
    let room = |range: &IpNet| prefix.checked_sub(range.prefix_len()).map_or(0, |bits| 1 << bits.min(32));
    pool.iter().map(room).sum()
}

impl fmt::Display for Cni {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cilium => "Cilium",
            Self::Calico => "Calico",
            Self::Flannel => "Flannel",
            Self::Other => "another pod network",
        })
    }
}

impl Addon {
    /// The pod network that this release installs, if it is one that kubelift knows.
    pub fn network(&self) -> Option<Cni> {
        Cni::of_key(&self.name).filter(|_| self.is_cni)
    }
}

impl Network {
    pub fn chart(&self, cni: Cni) -> Option<&CniChart> {
        match cni {
            Cni::Cilium => Some(&self.cilium.chart),
            Cni::Calico => Some(&self.calico),
            Cni::Flannel => Some(&self.flannel),
            Cni::Other => None,
        }
    }
}

impl Cilium {
    /// Cilium can announce load-balancer addresses only when it replaces kube-proxy.
    pub fn announces_addresses(&self) -> bool {
        self.replaces_kube_proxy && !self.load_balancer_addresses.is_empty()
    }

    /// Whether Cilium gives each node its range, so that the controller manager need not.
    pub fn allocates_ranges(&self) -> bool {
        self.chart.values.get("ipam").and_then(|ipam| ipam["mode"].as_str()).is_none_or(|mode| mode == "cluster-pool")
    }
}
