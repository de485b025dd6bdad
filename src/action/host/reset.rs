//! Removes from a host what kubelift, kubeadm and the cluster's pods put there.

use std::collections::BTreeSet;

use super::{balancer, firewall};
use crate::action::control_plane::{kubeadm_config, timer};
use crate::action::host::containerd_config;
use crate::action::{Target, network};
use crate::facts::{HAPROXY_CONFIG, Interrupted, Standing, marks};
use crate::model::{Cni, Procedure, kubeadm_files};
use crate::plan::{Step, Transition, Write};
use crate::support::shell::{Script, join, template};

/// Stop keepalived first on a host that leaves, or it would take the virtual IP once its peers stop talking to it.
pub fn stop_keepalived(target: Target<'_>) -> Option<Step> {
    target.host.is_our_file(balancer::KEEPALIVED_CONFIG).then(|| {
        target
            .run("Give up the virtual IP", tools().command(["stop_for_good", "keepalived"]))
            .disrupts("connections through the virtual IP may break as it moves")
            .leaves(Transition::Keepalived(false))
    })
}

pub fn host(target: Target<'_>, procedure: Procedure) -> Vec<Step> {
    let mut steps = Vec::new();
    if timer::is_installed(target) {
        let stop =
            tools().note(format!("Stops and disables {}", timer::TIMER)).command(["stop_for_good", timer::TIMER]);
        steps.push(target.run("Stop the timer", stop.command(["systemctl", "stop", timer::SERVICE])));
    }
    if has_run_kubeadm(target) {
        // This marker lets a resumed run know that it may clear the host, whatever is left on it.
        steps.extend(target.write(Write::new(marks::pending(marks::RESET), procedure.name())));
        let lost = if has_own_etcd(target) {
            "the pods, the cluster's keys and etcd's data"
        } else if target.node.control_plane {
            "the pods and the cluster's keys"
        } else {
            "the pods and the kubelet's keys"
        };
        let script = remove_kubeadms(
            target,
            tools().note("Stops and disables the kubelet").command(["stop_for_good", "kubelet"]),
        );
        steps.push(
            target.run("Remove the pods, and what kubeadm made", script).destroys(lost).leaves(Transition::Cleared),
        );
        steps.push(
            clear_network(target)
                .destroys("the pod network's files, links, routes and rules")
                .leaves(Transition::Dismantled),
        );
    }
    steps.push(undo_files(target).destroys("the files that kubelift wrote").leaves(Transition::Dismantled));
    steps.extend(firewall::close(target));
    steps.extend(
        purge(target)
            .map(|purge| purge.destroys("the packages that kubelift installed").leaves(Transition::Dismantled)),
    );
    let ours = ["rm", "-rf", "/var/cache/kubelift", "/var/lib/kubelift", "/etc/kubelift"];
    let unmark = target.run("Remove kubelift's marks", Script::new().command(ours).command(["sync"]));
    let backups = (!target.host.scheduled_backups.is_empty()).then_some("the backups that the node's timer has kept");
    steps.push(
        backups
            .into_iter()
            .fold(unmark, Step::destroys)
            .destroys("the files that kubelift wrote")
            .leaves(Transition::Unmarked),
    );
    steps
}

/// Whether the node runs a stacked etcd. A member of an external etcd may keep its data in the same directory.
fn has_own_etcd(target: Target<'_>) -> bool {
    target.node.control_plane && !target.has_external_etcd()
}

/// An interrupted init counts too: it may have left a key even if it failed before creating the CA.
fn has_run_kubeadm(target: Target<'_>) -> bool {
    target.host.standing() != Standing::Clean || target.host.is_interrupted(&Interrupted::Init)
}

/// Appends to `start`, which must stop the kubelet. A full `kubeadm reset` would also delete the operator's files.
pub fn remove_kubeadms(target: Target<'_>, start: Script) -> Script {
    let dir = target.certificates_dir();
    let (files, keys): (Vec<String>, Vec<String>) = if target.node.control_plane || target.host.is_control_plane() {
        (kubeadm_files::of_a_node(dir).collect(), kubeadm_files::of_the_cluster(dir).collect())
    } else {
        (
            kubeadm_files::kubeconfigs().filter(|path| path.ends_with("kubelet.conf")).collect(),
            vec![format!("{dir}/ca.crt")],
        )
    };
    // The operator supplied the external etcd's files, and an etcd member on this host may use them too.
    let given = target.cluster.kubernetes.external_etcd().unwrap_or_default();
    let is_kubeadms =
        |path: &String| given.endpoints.is_empty() || !path.contains("/etcd") && given.files().all(|file| file != path);
    // The kubelet writes 99-kubelet.conf to delay a shutdown.
    let keys = keys.into_iter().filter(is_kubeadms).chain(["/etc/systemd/logind.conf.d/99-kubelet.conf".into()]);
    let mut script = remove(start.include(template!("host/remove-pods.sh")), files.into_iter().filter(is_kubeadms));
    if target.host.binary("kubeadm").is_some() {
        let clean =
            ["remove_pods", "kubeadm", "reset", "phase", "cleanup-node", "--cri-socket", containerd_config::SOCKET];
        script = script.note("Empties /var/lib/kubelet; kubeadm sees neither the manifests nor the certificates");
        script = script.command(clean.into_iter().chain(["--cert-dir", "/run/kubelift/none"]));
    }
    // Delete etcd's data before the CA, because only the CA proves that the data belongs to this cluster.
    let data = has_own_etcd(target).then(|| format!("{}/member", target.etcd_dir()));
    script = script.command(["rm", "-rf", "/etc/kubernetes/tmp"].into_iter().chain(data.as_deref()));
    remove(script, keys)
}

fn clear_network(target: Target<'_>) -> Step {
    let ranges = &target.cluster.kubernetes.pod_subnets;
    // Look at the plugins too: a Cilium that is not active yet, or never came up, has a plugin but no configuration.
    let files = || target.host.cni_configs.iter().chain(&target.host.cni_plugins);
    let known = Cni::KNOWN.into_iter().filter(|cni| files().any(|file| file.contains(cni.key())));
    let script = tools().include(template!("host/clear-network.sh"));
    let script = known.fold(script, |script, cni| network::clear(script, cni, ranges.first()));
    let script = network::remove_routes(script.command(["clear_kube_proxy"]), target, ranges).note(
        "Deletes kube-proxy's rules, /var/lib/cni/networks, /var/lib/cni/results, and what has come into \
            /etc/cni/net.d and /opt/cni/bin since the join",
    );
    target.run("Clear the pod network", script.command(["remove_network_files"]))
}

fn undo_files(target: Target<'_>) -> Step {
    let (host, mut script) = (target.host, tools());
    let replaced = host.ledger("replaced");
    // Without a ledger, a file's first line still shows that kubelift wrote it.
    let marked = host.files.keys().map(String::as_str).filter(|path| {
        let is_needed = ["/etc/resolv.conf", "/etc/chrony.conf", "/etc/chrony/chrony.conf"].contains(path);
        (target.host.is_our_file(path) && !is_needed || kubeadm_config::is_our_patch(path))
            && !replaced.contains(path)
            && !path.contains("/kubelift/")
    });
    let created: BTreeSet<&str> = host.ledger("created").into_iter().chain(marked).collect();
    for (service, path) in [
        ("keepalived", balancer::KEEPALIVED_CONFIG),
        ("haproxy", HAPROXY_CONFIG),
        ("kubelet", "/etc/systemd/system/kubelet.service"),
    ] {
        if target.host.is_our_file(path) {
            script = script.note(format!("Stops and disables {service}")).command(["stop_for_good", service]);
        }
    }
    script = remove(script, created)
        .note("Edits /etc/hosts and /etc/fstab back")
        .command(["unmark_hosts"])
        .command(["unmark_fstab"]);
    if !replaced.is_empty() {
        script = script
            .note(format!("Puts back {}", join(&replaced)))
            .command(["put_originals_back"].into_iter().chain(replaced.iter().copied()));
    }
    script = script.command(["systemctl", "daemon-reload"]);
    let changed = |name: &str| replaced.iter().any(|path| path.contains(name));
    let restarted = ["containerd", "chrony", "chronyd"]
        .into_iter()
        .filter(|unit| host.unit(unit).active && changed(unit.trim_end_matches('d')));
    script = restarted.fold(script, |script, unit| script.command(["systemctl", "try-restart", unit]));
    let etcds = format!("{}/etcd", target.certificates_dir());
    let kubeadms = [
        "/etc/kubernetes",
        "/etc/kubernetes/manifests",
        kubeadm_config::PATCHES,
        target.certificates_dir(),
        &etcds,
        target.etcd_dir(),
    ];
    let dirs: BTreeSet<&str> = host.ledger("folders").into_iter().chain(kubeadms).collect();
    target.run(
        "Remove our files, and put back those that they replaced",
        script
            .note(format!("Deletes these, if they are empty: {}", join(&dirs)))
            .command(["remove_empty"].into_iter().chain(dirs.into_iter().rev())),
    )
}

fn purge(target: Target<'_>) -> Option<Step> {
    let packages = target.host.ledger("packages");
    let script = tools()
        .include(template!("host/packages.sh"))
        .note(format!("Purges {}", join(&packages)))
        .command(["purge"].into_iter().chain(packages.iter().copied()));
    let root = containerd_config::root_dir(target);
    let has_runtime = packages.iter().any(|name| name.starts_with("containerd"));
    let script = if has_runtime {
        script.note(format!("Deletes containerd's images in {root}")).command(["remove_images", &root])
    } else {
        script
    };
    (!packages.is_empty()).then(|| target.run("Remove the packages that kubelift installed", script))
}

pub fn remove(script: Script, files: impl IntoIterator<Item = impl AsRef<str>>) -> Script {
    script.command(
        ["rm".to_owned(), "-f".to_owned()].into_iter().chain(files.into_iter().map(|file| file.as_ref().to_owned())),
    )
}

fn tools() -> Script {
    Script::new().include(template!("host/reset.sh"))
}
