//! The drain settings and hooks that apply whenever nodes are drained.

use std::path::PathBuf;

use crate::support::digest::Digest;

#[derive(Debug, Clone, Default)]
pub struct Maintenance {
    pub drain_seconds: Option<u32>,
    /// The pods of these disruption budgets are deleted, not evicted.
    pub delete_despite: Vec<BudgetName>,
    /// Never start a replacement pod before the old pod has gone.
    pub forbids_surge: bool,
    /// Set by `--allow-pod-loss`.
    pub allows_pod_loss: bool,
    pub before_node: Vec<Hook>,
    pub after_node: Vec<Hook>,
    pub healthy: Vec<Hook>,
    /// With `--stop-after`, nodes go in the inventory's order, so that the operator can foresee which come before the stop.
    pub has_fixed_node_order: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BudgetName {
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, Clone)]
pub struct Hook {
    /// A shell command line, or a secret's placeholder.
    pub line: String,
    /// The `./NAME` with which the line starts. Empty for any other command.
    pub program: String,
    pub on_node: bool,
    pub seconds: u32,
    /// The operator's file with which the line starts.
    pub script: Option<LocalScript>,
}

#[derive(Debug, Clone)]
pub struct LocalScript {
    pub path: PathBuf,
    /// `None` where it cannot be read.
    pub digest: Option<Digest>,
}

impl Maintenance {
    pub fn hooks(&self) -> impl Iterator<Item = &Hook> {
        self.healthy.iter().chain(&self.before_node).chain(&self.after_node)
    }
}

impl LocalScript {
    pub fn read(path: PathBuf) -> Self {
        let content = path.is_file().then(|| crate::support::bundle::read(&path).ok()).flatten();
        Self { digest: content.map(Digest::of), path }
    }
}

impl std::fmt::Display for BudgetName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
