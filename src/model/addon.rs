//! A Helm release that the inventory asks for.

use std::path::PathBuf;

use super::{Access, Passthrough};
use crate::manifest::kruise::Conversion;

#[derive(Debug, Clone)]
pub struct Addon {
    /// The key under `plugins`, valid as a Helm release's name.
    pub name: String,
    pub chart: Chart,
    pub access: Access,
    pub version: Option<String>,
    pub namespace: String,
    pub values: Passthrough,
    pub priority: i64,
    pub is_cni: bool,
    pub daemon_sets: Option<Conversion>,
    pub assume_no_side_effects: bool,
}

#[derive(Debug, Clone)]
pub enum Chart {
    /// `chart: https://charts.example.com/NAME`: the repository's address, and the chart's name in it.
    Repository { url: String, name: String },
    /// `chart: oci://…`, or the URL of a `.tgz`.
    Address(String),
    /// A directory or `.tgz` on the operator's machine, made absolute against the inventory's directory.
    Local(PathBuf),
}

impl Addon {
    pub fn new(name: &str, chart: Chart, namespace: &str) -> Self {
        Self {
            name: name.into(),
            chart,
            access: Access::default(),
            version: None,
            namespace: namespace.into(),
            values: Passthrough::new(),
            priority: 0,
            is_cni: false,
            daemon_sets: None,
            assume_no_side_effects: false,
        }
    }
}

impl Chart {
    /// A local path or an archive's URL has only one version, so `version` has no effect on it.
    pub fn has_versions(&self) -> bool {
        match self {
            Self::Repository { .. } => true,
            Self::Address(address) => address.starts_with("oci://"),
            Self::Local(_) => false,
        }
    }
}
