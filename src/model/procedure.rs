//! The kinds of work that an operator can ask for.

use serde::{Deserialize, Serialize};

/// The serialized names are stored on Nodes and hosts: see docs/formats.md.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Procedure {
    /// `status`, `backup` and `kubeconfig`, which change nothing in the cluster.
    Read,
    Deploy,
    /// Includes trials and rollbacks, except a rollback that restores a backup.
    Upgrade,
    Maintain,
    MigrateCni,
    RemoveNode,
    RenewCertificates,
    RotateKeys,
    RotateCas,
    /// The key that signs service accounts' tokens.
    RotateTokenKey,
    /// From a backup, or from one member's data.
    Restore,
    Reset,
}

impl Procedure {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }

    pub fn of_name(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }
}
