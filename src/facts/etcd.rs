//! etcd as one control-plane host sees it.

use std::net::IpAddr;

use serde::Deserialize;
use serde_json::Value;

use super::records::Records;
use crate::model::{HostPort, Node, Version};

#[derive(Debug, Clone, Default)]
pub struct Etcd {
    pub healthy: bool,
    pub leader: bool,
    pub version: Option<Version>,
    pub members: Vec<Member>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Member {
    #[serde(rename = "ID")]
    pub id: String,
    /// Empty until it has started once.
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub learner: bool,
}

impl Etcd {
    pub fn parse(records: &Records) -> Self {
        let [health, status, list] =
            ["etcd-health", "etcd-status", "etcd-members"].map(|name| records.json::<Value>(name).unwrap_or_default());
        Self {
            healthy: health["health"] == "true",
            leader: status["leader"].is_string() && status["leader"] == status["header"]["member_id"],
            version: status["version"].as_str().and_then(|version| version.parse().ok()),
            members: Vec::deserialize(&list["members"]).unwrap_or_default(),
        }
    }
}

impl Member {
    pub fn is_on(&self, node: &Node) -> bool {
        self.address() == Some(node.internal_address) || self.name == node.name.as_str()
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.peer_urls.first()?.strip_prefix("https://")?.parse::<HostPort>().ok()?.host.ip()
    }
}
