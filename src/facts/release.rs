//! Helm releases, read from the Secrets in which Helm keeps them.

use std::collections::BTreeMap;
use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use serde::Serialize;
use serde_json::Value;

use super::marks::{CNI_LABEL, DIGEST_LABEL};
use crate::manifest::text;

const LARGEST: u64 = 64 << 20;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Release {
    pub namespace: String,
    pub name: String,
    pub revision: u32,
    pub status: String,
    /// Set only on releases that kubelift installed.
    pub digest: Option<String>,
    pub is_cni: bool,
    pub chart: String,
    pub chart_version: String,
    /// The Kubernetes versions that the chart says it supports.
    pub kube_version: String,
    #[serde(skip)]
    pub values: Value,
    #[serde(skip)]
    pub manifest: String,
    /// The manifest of an earlier revision, if that revision is still the deployed one.
    #[serde(skip)]
    pub deployed_manifest: Option<String>,
    /// The release's Secret could not be decoded.
    #[serde(skip)]
    pub is_damaged: bool,
}

impl Release {
    pub fn latest(secrets: &[Value]) -> Vec<Self> {
        let mut releases: Vec<_> = secrets.iter().map(Self::parse).collect();
        releases.sort_by_key(|release| release.revision);
        let mut by_name = BTreeMap::<_, Self>::new();
        for release in releases {
            let name = (release.namespace.clone(), release.name.clone());
            let earlier = by_name.remove(&name).filter(|_| !release.is_deployed());
            let deployed_manifest =
                earlier.and_then(|it| if it.is_deployed() { Some(it.manifest) } else { it.deployed_manifest });
            by_name.insert(name, Self { deployed_manifest, ..release });
        }
        by_name.into_values().collect()
    }

    fn parse(secret: &Value) -> Self {
        let labels = &secret["metadata"]["labels"];
        let stored = decode(&secret["data"]["release"]).unwrap_or_default();
        let chart = &stored["chart"]["metadata"];
        Self {
            namespace: text(&secret["metadata"]["namespace"]),
            name: text(&labels["name"]),
            revision: text(&labels["version"]).parse().unwrap_or_default(),
            status: text(&labels["status"]),
            digest: labels[DIGEST_LABEL].as_str().map(str::to_owned),
            is_cni: labels[CNI_LABEL] == "true",
            chart: text(&chart["name"]),
            chart_version: text(&chart["version"]),
            kube_version: text(&chart["kubeVersion"]),
            values: stored["config"].clone(),
            manifest: text(&stored["manifest"]),
            deployed_manifest: None,
            is_damaged: stored.is_null(),
        }
    }

    /// The objects as Helm has last applied them.
    pub fn applied_manifest(&self) -> &str {
        self.deployed_manifest.as_ref().unwrap_or(&self.manifest)
    }

    pub fn is_ours(&self) -> bool {
        self.digest.is_some()
    }

    pub fn is_deployed(&self) -> bool {
        self.status == "deployed"
    }

    pub fn is_pending(&self) -> bool {
        self.status.starts_with("pending-")
    }
}

/// Helm stores gzipped JSON in base64, and the API encodes that once more.
fn decode(data: &Value) -> Option<Value> {
    let gzipped = BASE64_STANDARD.decode(BASE64_STANDARD.decode(data.as_str()?).ok()?).ok()?;
    let mut json = Vec::new();
    GzDecoder::new(gzipped.as_slice()).take(LARGEST).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}
