//! What an import finds, and the inventory leaves as it is.

use std::collections::BTreeSet;

use super::{Import, containerd};
use crate::action::Target;
use crate::action::control_plane::kubeadm_config::{self, PATCHES};
use crate::action::host::kubelet;
use crate::facts::{Installation, manifest_path};
use crate::manifest::StaticPod;
use crate::model::{Cni, Route};

pub fn all(import: &Import<'_>, target: Target<'_>, installation: &Installation) -> Vec<String> {
    let (api, cluster) = (import.api, target.cluster);
    let named = target.node.select(&cluster.kubernetes.named_files).map(|file| file.path.as_str());
    let kubeadms = StaticPod::COMPONENTS.map(manifest_path);
    let pods = target
        .host
        .files
        .keys()
        .filter(|path| path.starts_with("/etc/kubernetes/manifests/") && !kubeadms.contains(path));
    let daemon_sets = api.daemon_sets.iter().filter(|set| set.namespace == "kube-system" && set.name != "kube-proxy");
    let patches = target.host.files.keys().filter(|path| path.starts_with(PATCHES) && !path.contains("kubelift"));
    let unread = api.nodes.keys().filter(|name| !installation.kubelets.contains_key(*name));
    let network = api
        .cni()
        .map(|cni| if cni == Cni::Other { "The pod network".into() } else { format!("The pod network, {cni}") });
    let is_balanced = matches!(cluster.endpoint.route, Route::Given(_) | Route::Unmanaged);
    [
        network,
        listed("The external etcd", cluster.kubernetes.external_etcd().into_iter().flat_map(|etcd| etcd.endpoints)),
        is_balanced.then(|| format!("Whatever serves {}", cluster.endpoint.address)),
        api.kube_proxys_own_server()
            .map(|server| format!("The proxy at {server} on each node; a new node needs it too")),
        cluster
            .kubernetes
            .cluster_configuration
            .get("dns")
            .filter(|dns| dns["disabled"] == true)
            .map(|_| "The cluster's DNS".into()),
        listed("Helm releases", api.releases.iter().map(|release| format!("{}/{}", release.namespace, release.name))),
        listed("DaemonSets in kube-system", daemon_sets.map(|set| &set.name)),
        listed("Static pods", pods),
        listed("Patches", patches.filter(|path| !kubeadm_config::is_our_patch(path))),
        listed(
            "Files that the settings name, which services.files can deliver to a new node",
            BTreeSet::from_iter(named),
        ),
        kubelet::has_foreign_unit(target).then(|| "The kubelet's systemd unit".into()),
        listed("Packages on hold, whose kubeadm, kubelet and kubectl an upgrade replaces", &installation.held_packages),
        listed("Timers", &installation.timers),
        listed("Not read, so their kubelets may differ", unread),
        containerd::version(target).is_none().then(|| {
            "Not read: containerd's configuration, which names no `version` 2 or 3; a deploy replaces it".into()
        }),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn listed(what: &str, items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    (!items.is_empty()).then(|| format!("{what}: {}", items.join(", ")))
}
