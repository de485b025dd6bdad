//! The smaller parts of a cluster: its balancers, DNS, host settings, API policies and taints.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use super::Passthrough;

/// For the nodes that have the role `balancer`.
#[derive(Debug, Clone)]
pub struct Balancing {
    pub haproxy: Daemon,
    pub keepalived: Daemon,
    /// Pairs of a balancer port and the worker port that it forwards to.
    pub ingress: Vec<(u16, u16)>,
}

#[derive(Debug, Clone)]
pub struct Daemon {
    /// Lines for its global section, and for haproxy's `defaults`.
    pub global: Vec<String>,
    pub defaults: Vec<String>,
    /// Replaces kubelift's whole configuration file.
    pub config: Option<String>,
    /// If false, kubelift writes the file once and then leaves it alone.
    pub is_kept_updated: bool,
}

#[derive(Debug, Clone)]
pub struct Dns {
    /// File contents, by their names in /etc/coredns.
    pub files: BTreeMap<String, String>,
    /// A strategic merge patch.
    pub deployment: Passthrough,
}

#[derive(Debug, Clone)]
pub struct HostSettings {
    /// Lines for /etc/hosts.
    pub names: Vec<(IpAddr, Vec<String>)>,
    pub resolver: Option<Resolver>,
    pub clock: Option<Clock>,
    pub manages_firewall: bool,
}

#[derive(Debug, Clone)]
pub struct Resolver {
    pub search: Vec<String>,
    pub servers: Vec<IpAddr>,
}

#[derive(Debug, Clone)]
pub enum Clock {
    Chrony {
        servers: Vec<String>,
        makestep: String,
        rtcsync: bool,
    },
    /// The settings of its `[Time]` section.
    Timesyncd(Vec<(String, String)>),
}

pub const POLICY_DIR: &str = "/etc/kubelift/api-server";
pub const ENCRYPTION_FLAG: &str = "encryption-provider-config";
pub const ENCRYPTION_FILE: &str = "/etc/kubelift/api-server/encryption.yaml";

#[derive(Debug, Clone, Default)]
pub struct Policies {
    /// File contents, by their names in [`POLICY_DIR`].
    pub files: Vec<(&'static str, Passthrough)>,
    /// The resources that are encrypted at rest with a key of ours.
    pub encrypted: BTreeSet<String>,
    /// The admission plugins that `rbac.admission_plugins` configures.
    pub admission_plugins: Vec<String>,
    /// Defaults for the API server's flags.
    pub(crate) flags: Vec<(&'static str, String)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Taint {
    pub key: String,
    pub value: Option<String>,
    /// `None` only in a removal, where it means any effect.
    pub effect: Option<String>,
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)?;
        self.value.iter().try_for_each(|value| write!(f, "={value}"))?;
        self.effect.iter().try_for_each(|effect| write!(f, ":{effect}"))
    }
}
