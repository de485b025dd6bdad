//! The files that kubeadm created on a host and that are now missing or broken. Meaningful only for a member of the
//! cluster.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::network::Network;
use super::{File, Records, manifest_path};
use crate::manifest::StaticPod;
use crate::model::Node;
use crate::model::kubeadm_files::{AUTHORITIES, ISSUED, authority_of};
use crate::support::shell::Script;

const KUBECONFIGS: [&str; 4] = ["kubelet", "admin", "controller-manager", "scheduler"];
const PORTS: [(&str, u16); 2] = [("kube-controller-manager", 10257), ("kube-scheduler", 10259)];

#[derive(Debug, Clone, Default)]
pub struct Damage {
    /// The components whose manifests are missing, or cannot be read.
    pub manifests: Vec<&'static str>,
    /// The broken kubeconfigs, by their names in /etc/kubernetes, without `.conf`.
    pub kubeconfigs: Vec<&'static str>,
    /// The unusable certificates that kubeadm can reissue, by their paths in the certificates directory, without an
    /// extension.
    pub certificates: Vec<&'static str>,
    /// The unusable CA certificates and service account keys. All control planes share these files, and they cannot be
    /// regenerated.
    pub authorities: Vec<String>,
    /// The CAs whose keys are not on the host. That is not damage, because an external CA keeps its key elsewhere.
    pub keyless: Vec<&'static str>,
    /// The controller manager or the scheduler, if it has a manifest and does not listen.
    pub silent: Vec<&'static str>,
}

impl Damage {
    /// Tells the host's probe what to look at.
    pub(super) fn add_to_probe(node: &Node, probe: Script) -> Script {
        let pairs =
            ISSUED.iter().chain(&AUTHORITIES).flat_map(|name| ["crt", "key"].map(|ending| format!("{name}.{ending}")));
        let keys = pairs.chain(["sa.key".into(), "sa.pub".into()]).filter(|_| node.control_plane);
        probe.set_lines("KEYS", keys).set_lines("KUBECONFIGS", &KUBECONFIGS[..if node.control_plane { 4 } else { 1 }])
    }

    pub(super) fn parse(records: &Records, files: &BTreeMap<String, File>, network: &Network) -> Self {
        // An assumed host, as in an offline plan, has no probe output.
        if !records.has("listeners") {
            return Self::default();
        }
        let pod = |component: &str| StaticPod::parse(&files.get(&manifest_path(component))?.content);
        let unusable = Vec::from_iter(records.text("unusable-keys").lines());
        // If a CA's key is kept elsewhere, the certificates are issued there too, and kubeadm cannot reissue them.
        let has_authority = |name: &&str| !unusable.contains(&format!("{}.key", authority_of(name)).as_str());
        let is_unusable =
            |name: &&str| unusable.iter().any(|file| file.rsplit_once('.').is_some_and(|(stem, _)| stem == *name));
        let is_shared =
            |file: &&&str| file.starts_with("sa.") || AUTHORITIES.iter().any(|name| **file == format!("{name}.crt"));
        let is_damaged =
            |name: &&str| records.under("kubeconfig ").any(|(own, text)| own == *name && !is_a_kubeconfig(text));
        let is_silent = |(component, port): &(&str, u16)| {
            let port =
                pod(component).map(|pod| pod.flag("secure-port").and_then(|own| own.parse().ok()).unwrap_or(*port));
            port.is_some_and(|port| port != 0 && network.listeners.iter().all(|listener| listener.port() != port))
        };
        Self {
            manifests: StaticPod::COMPONENTS.into_iter().filter(|component| pod(component).is_none()).collect(),
            kubeconfigs: KUBECONFIGS.into_iter().filter(is_damaged).collect(),
            certificates: ISSUED.into_iter().filter(is_unusable).filter(has_authority).collect(),
            authorities: unusable.iter().filter(is_shared).map(|file| (*file).to_owned()).collect(),
            keyless: AUTHORITIES
                .into_iter()
                .filter(|name| unusable.contains(&format!("{name}.key").as_str()))
                .collect(),
            silent: PORTS.into_iter().filter(is_silent).map(|(component, _)| component).collect(),
        }
    }

    /// Drops the files that a node with these roles is not meant to have.
    pub fn on(mut self, node: &Node, has_external_etcd: bool) -> Self {
        if !node.control_plane {
            return Self { kubeconfigs: self.kubeconfigs, ..Self::default() };
        }
        if has_external_etcd {
            self.manifests.retain(|component| *component != "etcd");
            self.certificates.retain(|name| !name.contains("etcd"));
            self.authorities.retain(|file| !file.contains("etcd"));
            self.keyless.retain(|name| !name.contains("etcd"));
        }
        self
    }

    pub fn is_any(&self) -> bool {
        !(self.manifests.is_empty() && self.kubeconfigs.is_empty() && self.certificates.is_empty())
    }
}

fn is_a_kubeconfig(text: &str) -> bool {
    let kubeconfig: Value = serde_yaml::from_str(text).unwrap_or_default();
    let (cluster, user) = (&kubeconfig["clusters"][0]["cluster"], &kubeconfig["users"][0]["user"]);
    let is_certificate = |data: &Value| {
        let decoded = data.as_str().and_then(|data| BASE64_STANDARD.decode(data).ok());
        data.is_null() || decoded.is_some_and(|pem| String::from_utf8_lossy(&pem).contains("-----END CERTIFICATE-----"))
    };
    cluster["server"].is_string()
        && user.as_object().is_some_and(|user| !user.is_empty())
        && is_certificate(&cluster["certificate-authority-data"])
        && is_certificate(&user["client-certificate-data"])
        && user["client-certificate-data"].is_null() == user["client-key-data"].is_null()
}
