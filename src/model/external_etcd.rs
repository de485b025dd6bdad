//! An etcd that kubelift uses, and does not manage.

use serde::Deserialize;

use super::Passthrough;

/// A file's path is empty if the etcd servers do not need that file.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExternalEtcd {
    pub endpoints: Vec<String>,
    pub ca_file: String,
    pub cert_file: String,
    pub key_file: String,
}

impl ExternalEtcd {
    /// Reads `etcd.external` from a ClusterConfiguration.
    pub fn of(configuration: &Passthrough) -> Option<Self> {
        Some(&configuration.get("etcd")?["external"])
            .filter(|it| it.is_object())
            .map(|it| Self::deserialize(it).unwrap_or_default())
    }

    pub fn files(&self) -> impl Iterator<Item = &String> {
        [&self.ca_file, &self.cert_file, &self.key_file].into_iter().filter(|path| !path.is_empty())
    }
}
