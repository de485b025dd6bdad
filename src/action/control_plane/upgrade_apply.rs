//! `kubeadm upgrade apply`, once every control plane runs the new version.

use super::kubeadm_config::{PATCHES, ignore_flag};
use crate::action::host::images;
use crate::action::{Target, with_clients};
use crate::facts::{ApiFacts, marks};
use crate::model::minors;
use crate::plan::{Step, Transition};
use crate::support::shell::template;

/// The manifests are already as kubeadm would write them, so kubeadm only updates the stored configuration, its RBAC
/// rules and kube-proxy.
///
/// While a node's kube-proxy restarts, its rules go stale. So no pod is replaced or evicted until that `rollout` ends.
pub fn steps(api_node: Target<'_>, api: &ApiFacts, rollout: Vec<Step>) -> Vec<Step> {
    let (version, marker) = (api_node.cluster.kubernetes.version, marks::pending(marks::APPLY));
    let mut script = with_clients().set("MARKER", &marker).include(template!("cluster/apply.sh"));
    let mut words = [
        "retrying_health_check",
        "kubeadm",
        "upgrade",
        "apply",
        &version.to_string(),
        "--yes",
        // etcd is already upgraded, and kubeadm would first copy all of its data.
        "--etcd-upgrade=false",
        // The certificates are already renewed, and kubeadm would drop the chain of a rotated CA.
        "--certificate-renewal=false",
        &ignore_flag(api_node.cluster),
        "--patches",
        PATCHES,
    ]
    .map(String::from)
    .to_vec();
    let has_phases = version.minor >= minors::UPGRADE_PHASES_FROM;
    // kubeadm would point kube-proxy at the control-plane endpoint, which in such a cluster is often a single node.
    let keeps_proxy = api.kube_proxys_own_server().is_some() && has_phases;
    if has_phases {
        // Skip preflight, which ran on every node before the first change. Skip CoreDNS, which kubeadm would reset to
        // its own settings. Skip all add-ons where kubeadm might recreate a removed kube-proxy, or repoint it.
        words.push(format!(
            "--skip-phases=preflight,{}",
            if api.daemon_set("kube-proxy").is_some() && !keeps_proxy { "addon/coredns" } else { "addon" }
        ));
    } else if api.coredns.is_some() {
        script = script.command(["keep_coredns"]);
    }
    let title = format!("Record {version} as the cluster's version, and upgrade kubeadm's add-ons");
    let mut finish = with_clients().include(template!("cluster/coredns-image.sh"));
    if moves_dns(api) {
        finish = finish.command(["upgrade_coredns", &images::configuration_file(version)]);
    }
    let finish = api_node.finish(
        marks::APPLY,
        if moves_dns(api) { "Move CoreDNS to kubeadm's image" } else { "Note that this is done" },
        finish,
    );
    script = script.command(words);
    if keeps_proxy {
        script = script
            .include(template!("cluster/set-image.sh"))
            .note("Gives kube-proxy its new image, and keeps its settings");
        script = script.command(["set_image", "daemonset/kube-proxy", &images::configuration_file(version)]);
    }
    let apply = api_node.run(title, script).leaves(Transition::Recorded(version));
    let replaced = match (api.daemon_set("kube-proxy").is_some(), moves_dns(api)) {
        (true, true) => Some("kube-proxy's and CoreDNS's"),
        (true, false) => Some("kube-proxy's"),
        (false, true) => Some("CoreDNS's"),
        (false, false) => None,
    };
    let apply =
        replaced.into_iter().fold(apply, |apply, whose| apply.disrupts(format!("{whose} pods are replaced in turn")));
    [vec![apply], rollout, vec![finish]].concat()
}

/// Whether the upgrade changes CoreDNS's image. With `dns.disabled`, a running CoreDNS is not kubeadm's.
pub fn moves_dns(api: &ApiFacts) -> bool {
    api.coredns.is_some() && images::of_dns(&api.cluster_configuration).is_some()
}
