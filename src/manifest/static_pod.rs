//! A control-plane component's manifest.

use std::net::SocketAddr;

use serde_json::Value;

use super::each;

#[derive(Debug, Clone, Default)]
pub struct StaticPod {
    pub image: String,
    /// Names without dashes, and values.
    pub flags: Vec<(String, String)>,
    pub variables: Vec<String>,
    pub mounts: Vec<Mount>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Mount {
    pub on_host: String,
    pub in_pod: String,
    pub read_only: bool,
}

impl StaticPod {
    pub const COMPONENTS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
    /// The components other than etcd.
    pub const KUBERNETES: &[&str] = Self::COMPONENTS.as_slice().split_at(1).1;
    /// etcd reads these flags only when a member joins.
    pub const ETCD_JOIN_FLAGS: [&str; 2] = ["initial-cluster", "initial-cluster-state"];

    pub fn parse(manifest: &str) -> Option<Self> {
        let pod: Value = serde_yaml::from_str(manifest).ok()?;
        let container = &pod["spec"]["containers"][0];
        let words = each(&container["command"])
            .chain(each(&container["args"]))
            .filter_map(|word| word.as_str()?.strip_prefix("--"));
        let mount = |mount: &Value| {
            let volume = each(&pod["spec"]["volumes"]).find(|volume| volume["name"] == mount["name"])?;
            Some(Mount {
                on_host: volume["hostPath"]["path"].as_str()?.into(),
                in_pod: mount["mountPath"].as_str()?.into(),
                read_only: mount["readOnly"] == true,
            })
        };
        Some(Self {
            image: container["image"].as_str()?.into(),
            flags: words
                .map(|word| word.split_once('=').unwrap_or((word, "true")))
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            variables: each(&container["env"]).filter_map(|variable| Some(variable["name"].as_str()?.into())).collect(),
            mounts: each(&container["volumeMounts"]).filter_map(mount).collect(),
        })
    }

    /// If a flag is repeated, the last value wins.
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags.iter().rev().find(|(flag, _)| flag == name).map(|(_, value)| value.as_str())
    }

    /// The host's files that the flags name, and the read-only volumes, because those files may refer to others there.
    pub fn inputs(&self) -> Vec<String> {
        let named = self.flags.iter().filter(|(name, _)| name != "audit-log-path" && name != "log-file");
        let mounted = self.mounts.iter().filter(|mount| mount.read_only && !Self::is_system_ca_dir(&mount.on_host));
        named.filter_map(|(_, value)| self.on_host(value)).chain(mounted.map(|mount| mount.on_host.clone())).collect()
    }

    /// Whether `dir` is one of the system CA directories that kubeadm always mounts.
    pub fn is_system_ca_dir(dir: &str) -> bool {
        ["/etc/ssl/certs", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "ca-certificates"]
            .iter()
            .any(|end| dir.ends_with(end))
    }

    /// Where an API server is reached.
    pub fn address(&self) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.flag("advertise-address")?.parse().ok()?, self.flag("secure-port")?.parse().ok()?))
    }

    pub fn tag(&self) -> &str {
        let named = self.image.split('@').next().unwrap_or_default();
        named.rsplit_once(':').map_or("", |(_, tag)| tag)
    }

    /// Where a path in the pod is on the host.
    pub fn on_host(&self, path: &str) -> Option<String> {
        let inside = |mount: &Mount| {
            let rest = path
                .strip_prefix(mount.in_pod.trim_end_matches('/'))
                .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            Some((mount.in_pod.len(), format!("{}{rest}", mount.on_host.trim_end_matches('/'))))
        };
        self.mounts.iter().filter_map(inside).max().map(|(_, path)| path)
    }
}
