//! Takes from a host what kubelift put there, and what its kubeadm and the cluster's pods did.

use std::collections::BTreeSet;

use super::os::HEADER;
use super::{balancer, containerd};
use crate::action::control_plane::{self, kubeadm_config};
use crate::action::{Target, with_clients};
use crate::facts::{Standing, etcd_dir, manifest_path, marks};
use crate::manifest::StaticPod;
use crate::model::Cni;
use crate::plan::{Step, Write};
use crate::support::shell::{Script, template};

const PKI: &str = "/etc/kubernetes/pki";
const AUTHORITIES: [&str; 3] = ["etcd/ca", "front-proxy-ca", "ca"];
const ISSUED: [&str; 7] = [
    "apiserver",
    "apiserver-etcd-client",
    "apiserver-kubelet-client",
    "front-proxy-client",
    "etcd/healthcheck-client",
    "etcd/peer",
    "etcd/server",
];
const KUBECONFIGS: [&str; 6] =
    ["admin", "super-admin", "controller-manager", "scheduler", "kubelet", "bootstrap-kubelet"];

/// What kubeadm makes for one control-plane node alone.
pub fn files_of_a_node() -> Vec<String> {
    let kubeconfigs = KUBECONFIGS.map(|name| format!("/etc/kubernetes/{name}.conf"));
    StaticPod::COMPONENTS.map(manifest_path).into_iter().chain(kubeconfigs).chain(pairs(&ISSUED)).collect()
}

/// From here on the host is known to be ours to clear, whatever is left on it.
pub fn begin(target: Target<'_>) -> Option<Step> {
    let is_due = has_run_kubeadm(target) && target.host.standing() != Standing::PartialReset;
    is_due.then(|| Step::write(target.name(), Write::new(marks::pending(marks::RESET), "")))
}

/// It fails /readyz for a while first, so the balancers send it no more requests.
pub fn withdraw_api_server(target: Target<'_>) -> Option<Step> {
    let script = control_plane::with_static_pods(with_clients(), target);
    let script = script.command(["stop", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]);
    (target.host.api_server.is_some() && target.host.unit("kubelet").active)
        .then(|| target.run("Withdraw the API server", script))
}

/// Our balancers go first on a host that leaves, or it would take the virtual IP once its peers stop talking to it.
pub fn stop_keepalived(target: Target<'_>) -> Option<Step> {
    is_ours(target, balancer::KEEPALIVED_CONFIG)
        .then(|| target.run("Give up the virtual IP", tools().command(["stop_for_good", "keepalived"])))
}

/// After `begin`.
pub fn host(target: Target<'_>) -> Vec<Step> {
    let of_a_node = has_run_kubeadm(target).then(|| [leave_kubernetes(target), clear_network(target)]);
    let ours = ["/var/cache/kubelift", "/var/lib/kubelift", "/etc/kubelift"];
    let last = target
        .run("Remove kubelift's marks", Script::new().command(["rm", "-rf"].into_iter().chain(ours)).command(["sync"]));
    of_a_node.into_iter().flatten().chain([undo_files(target)]).chain(purge(target)).chain([last]).collect()
}

/// An init that failed before it made the CA has left a key all the same.
fn has_run_kubeadm(target: Target<'_>) -> bool {
    target.host.standing() != Standing::Clean || target.host.is_pending(marks::INIT)
}

fn leave_kubernetes(target: Target<'_>) -> Step {
    let mut script = remove(tools().command(["stop_for_good", "kubelet"]), files_of_a_node());
    if target.host.binary("kubeadm").is_some() {
        let clean = [
            "kubeadm",
            "reset",
            "phase",
            "cleanup-node",
            "--cri-socket",
            containerd::SOCKET,
            "--cert-dir",
            "/run/kubelift/none",
        ];
        script = script.command(["remove_pods"].into_iter().chain(clean));
    }
    let data = format!("{}/member", etcd_dir(target.cluster));
    let shared = [format!("{PKI}/sa.key"), format!("{PKI}/sa.pub")].into_iter().chain(pairs(&AUTHORITIES));
    script = script.command(
        ["rm", "-rf", "/etc/kubernetes/tmp"].into_iter().chain(target.node.control_plane.then_some(data.as_str())),
    );
    target.run("Remove the pods, and what kubeadm made", remove(script, shared))
}

fn clear_network(target: Target<'_>) -> Step {
    let ranges: Vec<String> = target.cluster.kubernetes.pod_subnets.iter().map(ToString::to_string).collect();
    // A Cilium that is latent or never came up has its plugin there, and no configuration.
    let files = || target.host.cni_configs.iter().chain(&target.host.cni_plugins);
    let known = Cni::KNOWN.into_iter().filter(|cni| files().any(|file| file.contains(cni.key())));
    let script = known.fold(tools().include(template!("host/clear-network.sh")), |script, cni| {
        script.command([format!("clear_{}", cni.key())].iter().chain(ranges.first()))
    });
    let script = script.command(["clear_kube_proxy"]).command(["remove_routes".to_owned()].iter().chain(&ranges));
    target.run("Clear the pod network", script.command(["remove_network_files"]))
}

fn undo_files(target: Target<'_>) -> Step {
    let (host, mut script) = (target.host, tools());
    let replaced = host.ledger("replaced");
    // Without a ledger, a file's first line still says that it is ours.
    let marked = host.files.keys().map(String::as_str).filter(|path| {
        let is_needed = ["/etc/resolv.conf", "/etc/chrony.conf", "/etc/chrony/chrony.conf"].contains(path);
        (is_ours(target, path) && !is_needed || kubeadm_config::is_our_patch(path))
            && !replaced.contains(path)
            && !path.contains("/kubelift/")
    });
    let created: BTreeSet<&str> = host.ledger("created").into_iter().chain(marked).collect();
    for (service, path) in [
        ("keepalived", balancer::KEEPALIVED_CONFIG),
        ("haproxy", balancer::HAPROXY_CONFIG),
        ("kubelet", "/etc/systemd/system/kubelet.service"),
    ] {
        if is_ours(target, path) {
            script = script.command(["stop_for_good", service]);
        }
    }
    script = remove(script, created).command(["unmark_hosts"]).command(["unmark_fstab"]);
    if !replaced.is_empty() {
        script = script.command(["put_originals_back"].into_iter().chain(replaced.iter().copied()));
    }
    script = script.command(["systemctl", "daemon-reload"]);
    let changed = |name: &str| replaced.iter().any(|path| path.contains(name));
    let restarted = ["containerd", "chrony", "chronyd"]
        .into_iter()
        .filter(|unit| host.unit(unit).active && changed(unit.trim_end_matches('d')));
    script = restarted.fold(script, |script, unit| script.command(["systemctl", "try-restart", unit]));
    let kubeadms = [
        "/etc/kubernetes",
        "/etc/kubernetes/manifests",
        kubeadm_config::PATCHES,
        PKI,
        "/etc/kubernetes/pki/etcd",
        etcd_dir(target.cluster),
    ];
    let dirs: BTreeSet<&str> = host.ledger("folders").into_iter().chain(kubeadms).collect();
    target.run(
        "Remove our files, and put back those that they replaced",
        script.command(["remove_empty"].into_iter().chain(dirs.into_iter().rev())),
    )
}

fn purge(target: Target<'_>) -> Option<Step> {
    let packages = target.host.ledger("packages");
    let script =
        tools().include(template!("host/packages.sh")).command(["purge"].into_iter().chain(packages.iter().copied()));
    let has_runtime = packages.iter().any(|name| name.starts_with("containerd"));
    let script = if has_runtime { script.command(["remove_images", &containerd::root_dir(target)]) } else { script };
    (!packages.is_empty()).then(|| target.run("Remove the packages that kubelift installed", script))
}

fn pairs(names: &[&str]) -> impl Iterator<Item = String> {
    names.iter().flat_map(|name| ["key", "crt"].map(|ending| format!("{PKI}/{name}.{ending}")))
}

fn is_ours(target: Target<'_>, path: &str) -> bool {
    target.host.content(path).is_some_and(|content| content.starts_with(HEADER))
}

fn remove(script: Script, files: impl IntoIterator<Item = impl AsRef<str>>) -> Script {
    script.command(
        ["rm".to_owned(), "-f".to_owned()].into_iter().chain(files.into_iter().map(|file| file.as_ref().to_owned())),
    )
}

fn tools() -> Script {
    Script::new().include(template!("host/reset.sh"))
}
