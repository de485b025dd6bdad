//! Takes a backup from one control-plane node.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use crate::action::{Target, with_clients};
use crate::facts::Facts;
use crate::manifest::{StaticPod, each};
use crate::model::{POLICY_DIR, version_in};
use crate::plan::{STDOUT, Step, Task};
use crate::support::encryption::Recipient;
use crate::support::shell::template;

/// The paths in every backup. The last exists only while some data may be unencrypted, or encrypted with an earlier
/// key.
const ALWAYS: [&str; 4] = [
    "/etc/kubernetes",
    "/var/lib/kubelet/config.yaml",
    "/var/lib/kubelet/kubeadm-flags.env",
    "/var/lib/kubelift/pending/encryption",
];

/// Where a backup goes, and how.
pub struct Request<'a> {
    pub dir: &'a Path,
    /// `None` names it after the cluster, its version and the time.
    pub file: Option<&'a Path>,
    pub encrypt_to: &'a [Recipient],
    pub keep: Option<NonZeroUsize>,
    /// The older backups to delete, so that only `keep` remain.
    pub delete: &'a [PathBuf],
    /// A command takes this backup on its own, and a later run may delete it.
    pub is_automatic: bool,
}

impl<'a> Request<'a> {
    pub fn dated_in(dir: &'a Path) -> Self {
        Self { dir, file: None, encrypt_to: &[], keep: None, delete: &[], is_automatic: false }
    }
}

/// The automatic backup that is taken before work that cannot be undone.
pub fn take_first(on: Target<'_>, dir: &Path) -> Step {
    take(on, on.facts, &Request { delete: &on.facts.surplus_backups, is_automatic: true, ..Request::dated_in(dir) })
}

pub fn take(on: Target<'_>, facts: &Facts, request: &Request<'_>) -> Step {
    let &Request { dir, file, encrypt_to, keep, delete, is_automatic } = request;
    // A restore brings the version that kubeadm has stored, whatever some control planes run.
    let version = facts.live().version.unwrap_or(on.cluster.kubernetes.version);
    let running = facts.hosts.values().filter_map(|host| version_in(host.static_pod("kube-apiserver")?.tag()));
    // For an unreachable control plane, go by its kubelet's version.
    let kubelets = on.cluster.masters().filter_map(|node| facts.node(&node.name)?.kubelet).filter(|it| *it > version);
    let upgrading_to = running.chain(kubelets).filter(|running| *running != version).max();
    let script =
        with_clients().set_lines("PATHS", paths(on)).include(template!("cluster/backup.sh")).command(["print_backup"]);
    let place = file.map_or(dir.into(), |file| if file == STDOUT { "stdout".into() } else { dir.join(file) });
    let title = format!("Back up etcd, the keys and the configuration into {}", place.display());
    let title = keep.map_or(title.clone(), |keep| format!("{title}, and keep {keep} there"));
    let (dir, file, id) = (dir.into(), file.map(Path::to_owned), on.host.mark().and_then(|mark| mark.id));

    let task = Task::Backup {
        dir,
        file,
        version,
        upgrading_to,
        id,
        ca: on.host.ca.clone(),
        encrypt_to: [encrypt_to, &on.cluster.backups.encrypt_to].concat(),
        is_automatic,
        keep,
        delete: delete.into(),
    };
    Step::fetch(title, on.name(), 0, script, task)
}

/// The files and directories to back up. On a host that kubelift sets up, they are known before the API server runs.
pub fn paths(on: Target<'_>) -> Vec<String> {
    let named = on.node.select(&on.cluster.kubernetes.named_files).filter(|file| file.program == "kube-apiserver");
    let known = [POLICY_DIR, on.certificates_dir()].into_iter().chain(named.map(|file| file.path.as_str()));
    let mut others = referred_to(&on.host.static_pod("kube-apiserver").unwrap_or_default());
    others.extend(known.map(String::from));
    // kubeadm mounts the directories of an external etcd's certificates.
    let etcd = on.cluster.kubernetes.external_etcd().unwrap_or_default();
    let dirs = etcd.files().filter_map(|file| Some(file.rsplit_once('/')?.0));
    others.extend(dirs.filter(|dir| is_below_top_level(dir) && !StaticPod::is_system_ca_dir(dir)).map(String::from));
    let server = on.cluster.kubernetes.cluster_configuration.get("apiServer").into_iter();
    let volumes = server.flat_map(|server| each(&server["extraVolumes"])).filter(|volume| volume["readOnly"] == true);
    others.extend(
        volumes
            .filter_map(|volume| volume["hostPath"].as_str())
            .filter(|path| is_below_top_level(path))
            .map(String::from),
    );
    let mut paths = Vec::from(ALWAYS.map(String::from));
    for path in others {
        paths.extend((!paths.iter().any(|held| Path::new(&path).starts_with(held))).then_some(path));
    }
    paths
}

/// What the API server reads outside /etc/kubernetes.
fn referred_to(server: &StaticPod) -> BTreeSet<String> {
    server
        .inputs()
        .into_iter()
        .filter(|path| !Path::new(path).starts_with("/etc/kubernetes") && is_below_top_level(path))
        .collect()
}

/// Whether the path is below a top-level directory, so that a backup never takes all of `/etc` or `/opt`.
fn is_below_top_level(path: &str) -> bool {
    Path::new(path).iter().count() > 2
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::procedure::fixture;

    #[test]
    fn an_external_etcds_directory_is_known_before_the_api_server_runs() {
        let files = "caFile: /etc/ssl/certs/etcd.pem, certFile: /srv/etcd/ssl/node.pem, keyFile: /srv/etcd/ssl/key.pem";
        let external =
            format!("kubeadm: {{etcd: {{external: {{endpoints: ['https://203.0.113.50:2379'], {files}}}}}}}");
        let (cluster, mut facts) = fixture::healthy(&external);
        fixture::host(&mut facts, "m1").files.clear();
        let paths = paths(Target::all(&cluster, &facts).next().unwrap());
        assert!(paths.contains(&"/srv/etcd/ssl".into()) && !paths.contains(&"/etc/ssl/certs".into()), "{paths:?}");
    }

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
