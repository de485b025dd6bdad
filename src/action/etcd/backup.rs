//! Takes a backup from one control-plane node.

use std::collections::BTreeSet;
use std::path::Path;

use crate::action::{Target, with_clients};
use crate::manifest::StaticPod;
use crate::model::Version;
use crate::plan::{Step, Task};
use crate::support::shell::template;

const ALWAYS: [&str; 3] = ["/etc/kubernetes", "/var/lib/kubelet/config.yaml", "/var/lib/kubelet/kubeadm-flags.env"];
/// The system's own certificates, which kubeadm mounts.
const SYSTEM: [&str; 4] = ["/etc/ssl/certs", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "ca-certificates"];

pub fn take(on: Target<'_>, version: Version, dir: &Path, file: Option<&Path>) -> Step {
    let mut referred = referred_to(&on.host.static_pod("kube-apiserver").unwrap_or_default());
    referred.extend(Some(on.certificates_dir().to_owned()).filter(|dir| !Path::new(dir).starts_with(ALWAYS[0])));
    let script = with_clients()
        .set_lines("PATHS", ALWAYS.map(String::from).into_iter().chain(referred))
        .include(template!("cluster/backup.sh"));
    let place = file.map_or(dir.into(), |file| dir.join(file));
    let title = format!("Back up etcd, the keys and the configuration into {}", place.display());
    let task = Task::Backup {
        dir: dir.into(),
        file: file.map(Path::to_owned),
        version,
        id: on.host.mark().and_then(|mark| mark.id),
    };
    Step::fetch(title, on.name(), 0, script, task)
}

/// The files that the API server's flags name, and its read-only volumes, because those files name others.
fn referred_to(server: &StaticPod) -> BTreeSet<String> {
    let named = server.flags.iter().filter(|(name, _)| name != "audit-log-path" && name != "log-file");
    let mounted =
        server.mounts.iter().filter(|mount| mount.read_only && !SYSTEM.iter().any(|dir| mount.on_host.ends_with(dir)));
    let paths = named.filter_map(|(_, value)| server.on_host(value)).chain(mounted.map(|mount| mount.on_host.clone()));
    paths.filter(|path| !Path::new(path).starts_with("/etc/kubernetes") && Path::new(path).iter().count() > 2).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encryption_keys_are_found_where_the_host_has_them() {
        let manifest = "spec:
  containers:
  - image: kube-apiserver:v1.33.4
    command: [kube-apiserver, --encryption-provider-config=/keys/enc.yaml, --audit-log-path=/logs/audit.log]
    volumeMounts: [{name: k, mountPath: /keys}, {name: l, mountPath: /logs}, {name: c, mountPath: /etc/ssl/certs, readOnly: true}]
  volumes: [{name: k, hostPath: {path: /srv/secret}}, {name: l, hostPath: {path: /var/log/k}}, {name: c, hostPath: {path: /etc/ssl/certs}}]";
        assert_eq!(
            referred_to(&StaticPod::parse(manifest).unwrap()),
            BTreeSet::from(["/srv/secret/enc.yaml".to_owned()])
        );
    }
}
