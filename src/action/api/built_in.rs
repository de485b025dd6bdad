//! Recreates CoreDNS and kube-proxy. kubeadm creates them once, and does not notice if they are deleted.

use super::{node, settings};
use crate::action::addons::plugins;
use crate::action::control_plane::manifests;
use crate::action::{Target, network, with_clients};
use crate::facts::marks::APPLIED_PREFIX;
use crate::facts::{Drift, Facts};
use crate::model::{Cluster, Cni, PluginStep};
use crate::plan::Step;

/// What has happened to CoreDNS, if it leaves the cluster without DNS.
pub fn dns_loss(cluster: &Cluster, facts: &Facts) -> Option<&'static str> {
    let api = facts
        .api
        .as_ref()
        .filter(|api| api.cluster_configuration.get("dns").is_none_or(|dns| dns["disabled"] != true))?;
    // Kubespray has its own CoreDNS, with a Service of another name.
    let is_made = facts.hosts_of(cluster).all(|(_, host)| host.content("/etc/kubernetes/kubelet.env").is_none());
    match &api.coredns {
        _ if !is_made => None,
        // If the Service exists without a Corefile, another DNS server has replaced CoreDNS.
        None if api.lacks_corefile && !api.lacks_dns_service => None,
        None => Some("the Deployment coredns was deleted"),
        Some(dns) if dns.replicas == 0 && api.daemon_sets.iter().all(|set| set.name != "coredns") => {
            Some("the Deployment coredns is scaled to 0")
        }
        Some(_) if api.lacks_dns_service => Some("the Service kube-dns was deleted"),
        Some(_) => api.lacks_corefile.then_some("the ConfigMap coredns was deleted"),
    }
}

/// Whether kube-proxy was deleted. Reported only if kubelift installed the pod network and knows that it needs
/// kube-proxy, because other networks may replace kube-proxy.
pub fn lacks_proxy(cluster: &Cluster, facts: &Facts) -> bool {
    let is_off = cluster.kubernetes.cluster_configuration.get("proxy").is_some_and(|proxy| proxy["disabled"] == true);
    facts.api.as_ref().is_some_and(|api| {
        let has_our_network = api.releases.iter().any(|release| release.is_cni && release.is_ours());
        let was_there = api.kube_proxy.is_some() && api.migration.is_none() && api.cni() != Some(Cni::Cilium);
        !is_off && has_our_network && was_there && api.daemon_set("kube-proxy").is_none()
    })
}

/// Whether a deploy installs the release that has drifted. A release that has left the inventory is the operator's.
pub fn is_wanted(cluster: &Cluster, facts: &Facts, drift: &Drift) -> bool {
    let steps = plugins::all(cluster, facts).flat_map(|plugin| &plugin.steps);
    let of_plugins =
        steps.filter_map(|step| if let PluginStep::Helm(addon) = step { Some(addon.clone()) } else { None });
    network::addons(cluster, facts)
        .into_iter()
        .chain(of_plugins)
        .any(|it| facts.release(&it).is_some_and(|release| drift.is_of(release)))
}

pub fn repair(api_node: Target<'_>, facts: &Facts) -> Vec<Step> {
    let make = |addon: &str| {
        let phase = ["kubeadm", "init", "phase", "addon", addon, "--config", manifests::CONFIGURATION];
        vec![
            manifests::write_configuration(api_node),
            api_node.run(format!("Have kubeadm make {addon} again"), with_clients().command(phase)),
        ]
    };
    let mut steps = Vec::new();
    if lacks_proxy(api_node.cluster, facts) {
        steps.extend(make("kube-proxy"));
    }
    if let Some(api) = facts.api.as_ref().filter(|_| dns_loss(api_node.cluster, facts).is_some()) {
        if remakes_dns(api_node.cluster, facts) {
            // kubeadm's default Deployment and Corefile replace the inventory's, so those must be applied again.
            let forget = settings::annotate(&format!("{APPLIED_PREFIX}coredns-"));
            steps.extend(
                api_node.cluster.dns.as_ref().map(|_| api_node.run("Note that CoreDNS's configuration is due", forget)),
            );
            steps.extend(make("coredns"));
        }
        let scale = with_clients().command(["kubectl", "-n", "kube-system", "scale", node::DNS, "--replicas=2"]);
        steps.extend(
            api.coredns
                .iter()
                .filter(|dns| dns.replicas == 0)
                .map(|_| api_node.run("Give CoreDNS two pods", scale.clone())),
        );
    }
    steps
}

/// Whether `repair` replaces what `services.coredns` has set.
pub fn remakes_dns(cluster: &Cluster, facts: &Facts) -> bool {
    let is_gone =
        facts.api.as_ref().is_some_and(|api| api.coredns.is_none() || api.lacks_dns_service || api.lacks_corefile);
    is_gone && dns_loss(cluster, facts).is_some()
}
