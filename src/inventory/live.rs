//! The settings of a running cluster. Each value replaces kubelift's default, so that a changed default never alters an
//! existing cluster.

use ipnet::IpNet;
use serde_json::Value;

use super::VERSION_PATH;
use super::sections::kubeadm::join_subnets;
use crate::model::{ENCRYPTION_FLAG, ExternalEtcd, HostPort, LiveNetwork, Passthrough, Version, api_server_flag};
use crate::support::yaml::tree::Tree;

/// Settings that cannot change once a cluster runs: the path under `services`, kubeadm's own default, and the reason.
pub const FIXED: [(&str, &str, &str); 7] = [
    ("kubeadm.networking.dnsDomain", "cluster.local", "pods and certificates have names in that domain"),
    ("kubeadm.clusterName", "kubernetes", "every kubeconfig and cloud resource carries the old name"),
    ("kubeadm.certificatesDir", "/etc/kubernetes/pki", "the keys are in the old directory"),
    ("kubeadm.encryptionAlgorithm", "RSA-2048", "kubeadm cannot change the CAs' keys"),
    ("kubeadm.etcd.local.dataDir", "/var/lib/etcd", "etcd's data is in the old directory"),
    ("kubeadm.dns.disabled", "false", "deploy neither adds nor removes CoreDNS"),
    ("kubeadm_kubelet.cgroupDriver", "systemd", "running pods are in cgroups of the old kind"),
];

#[derive(Debug, Default, Clone)]
pub struct Live {
    pub version: Option<Version>,
    pub pod_subnets: Option<Vec<IpNet>>,
    pub service_subnets: Option<Vec<IpNet>>,
    pub endpoint: Option<HostPort>,
    pub network: Option<LiveNetwork>,
    /// The value of each of `FIXED`, in that order.
    pub fixed: Vec<String>,
    /// The API servers listen on every address, and clients may depend on that.
    pub binds_all: bool,
    /// `None` where no cluster runs.
    pub has_external_etcd: Option<bool>,
    /// `None` where no cluster runs.
    pub stored: Option<Stored>,
    /// The cluster has an earlier version of kubelift's audit policy, which did not record reads of Secrets.
    pub audit_omits_secrets: bool,
    /// A run has begun to encrypt the stored data, and has not finished.
    pub is_being_encrypted: bool,
}

/// kubeadm's ClusterConfiguration and KubeletConfiguration.
#[derive(Debug, Clone)]
pub struct Stored {
    pub cluster: Passthrough,
    pub kubelet: Passthrough,
}

/// The value of each of `FIXED` in these documents.
pub fn fixed_values(cluster: &Passthrough, kubelet: &Passthrough) -> Vec<String> {
    let sections = serde_json::json!({ "kubeadm": cluster, "kubeadm_kubelet": kubelet });
    let value = |(path, default, _): (&str, &str, &str)| match path.split('.').fold(&sections, |value, key| &value[key])
    {
        Value::Null => default.to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    FIXED.map(value).into()
}

impl Live {
    /// From the configuration that kubeadm has stored.
    pub fn of_stored(cluster: &Passthrough, kubelet: &Passthrough) -> Self {
        let stored = Value::Object(cluster.clone());
        let subnets = |key: &str| {
            let text = stored["networking"][key].as_str()?;
            text.split(',').map(|subnet| subnet.trim().parse().ok()).collect()
        };
        let version = stored["kubernetesVersion"].as_str().and_then(|text| text.split(['+', '-']).next()?.parse().ok());
        let mut flags = stored["apiServer"]["extraArgs"].as_array().into_iter().flatten();
        Self {
            version,
            pod_subnets: subnets("podSubnet"),
            service_subnets: subnets("serviceSubnet"),
            endpoint: stored["controlPlaneEndpoint"].as_str().and_then(|endpoint| endpoint.parse().ok()),
            network: None,
            fixed: fixed_values(cluster, kubelet),
            binds_all: !flags.any(|flag| flag["name"] == "bind-address"),
            has_external_etcd: (!cluster.is_empty()).then(|| ExternalEtcd::of(cluster).is_some()),
            stored: (!cluster.is_empty()).then(|| Stored { cluster: cluster.clone(), kubelet: kubelet.clone() }),
            audit_omits_secrets: false,
            is_being_encrypted: false,
        }
    }

    pub fn is_encrypted(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| api_server_flag(&stored.cluster, ENCRYPTION_FLAG).is_some())
    }

    pub(super) fn replace_defaults(&self, defaults: &mut Tree) {
        let joined = |subnets: &Vec<IpNet>| Tree::text(join_subnets(subnets));
        let observed: [(&[&str], _); 4] = [
            (&VERSION_PATH, self.version.map(Tree::text)),
            (&["services", "kubeadm", "controlPlaneEndpoint"], self.endpoint.as_ref().map(Tree::text)),
            (&["services", "kubeadm", "networking", "podSubnet"], self.pod_subnets.as_ref().map(joined)),
            (&["services", "kubeadm", "networking", "serviceSubnet"], self.service_subnets.as_ref().map(joined)),
        ];
        for (path, value) in observed {
            value.into_iter().for_each(|value| defaults.set(path, value));
        }
        for ((path, kubeadms, _), value) in FIXED.iter().zip(&self.fixed) {
            let path: Vec<&str> = ["services"].into_iter().chain(path.split('.')).collect();
            if defaults.find(&path).as_text().unwrap_or(kubeadms) != value {
                defaults.set(
                    &path,
                    crate::support::yaml::tree::Kind::Scalar { text: value.clone(), plain: value == "true" }.into(),
                );
            }
        }
        if let Some(flags) = defaults.entries_mut(&["services", "kubeadm", "apiServer", "extraArgs"]) {
            flags.retain(|name, _| !self.binds_all || name != "bind-address");
        }
    }
}
