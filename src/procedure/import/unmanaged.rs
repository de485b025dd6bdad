//! Lists what an import finds but the inventory does not manage.

use std::collections::BTreeSet;

use super::Import;
use crate::action::Target;
use crate::action::control_plane::kubeadm_config::{self, PATCHES};
use crate::action::host::{containerd_config, kubelet};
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
    let imports = containerd_config::config_on_host(target).remove("imports").unwrap_or(false.into());
    let is_balanced = matches!(cluster.endpoint.route, Route::Given(_) | Route::Unmanaged);
    [
        network,
        listed("The external etcd", cluster.kubernetes.external_etcd().into_iter().flat_map(|etcd| etcd.endpoints)),
        is_balanced.then(|| format!("Whatever serves {}", cluster.endpoint.address)),
        import
            .facts
            .local_proxy
            .map(|proxy| format!("The proxy at {proxy} on each worker; a new worker gets kubelift's haproxy there")),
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
            "Files that the settings name, which a new node gets from its siblings or from services.files",
            BTreeSet::from_iter(named),
        ),
        kubelet::has_foreign_unit(target).then(|| "The kubelet's systemd unit".into()),
        listed("Packages on hold, whose kubeadm, kubelet and kubectl an upgrade replaces", &installation.held_packages),
        listed("Timers", &installation.timers),
        listed("Not read, so their kubelets may differ", unread),
        containerd_config::is_unreadable(target)
            .then(|| "Not read: containerd's configuration, which is in none of the formats 2 to 4".into()),
        listed("containerd's drop-ins", imports.as_array().into_iter().flatten().filter_map(toml::Value::as_str)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn listed(what: &str, items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    (!items.is_empty()).then(|| format!("{what}: {}", items.join(", ")))
}
