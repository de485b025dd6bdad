//! Settings that depend on another component's setting, or on a feature of the host.

use serde_json::Value;

use crate::action::Target;
use crate::action::host::kubelet;
use crate::action::network::{self, cilium};
use crate::facts::Facts;
use crate::model::containerd::{CNI_CONFIGS, CNI_PLUGINS};
use crate::model::{Addon, Cluster, Cni, Version, version_in};
use crate::plan::Finding;

const NFTABLES_KERNEL: (u32, u32) = (5, 13);
const KUBELETS_AUTHORITY: &str = "kubelet-certificate-authority";

pub fn of_cilium(cluster: &Cluster, addon: &Addon) -> Vec<Finding> {
    let values = Value::from(addon.values.clone());
    let get = |key: &str| key.split('.').fold(&values, |parent, key| &parent[key]);
    let is_a_plugin_dir = |value: &Value| cluster.containerd.cni_plugin_dirs().iter().any(|dir| value == dir);
    let differing = cilium::companions(cluster).filter(|(key, value)| get(key) != value && !is_a_plugin_dir(get(key)));
    let mut findings = Vec::from_iter(differing.map(|(key, value)| {
        Finding::error(
            format!("plugins.cilium.values.{key} has to be {value}, to match the cluster's other settings"),
            "remove that value from the inventory",
        )
    }));
    let is_1_18 = addon.version.as_deref().and_then(version_in).is_some_and(|version| version < Version::new(1, 19, 0));
    let serves_services = get("kubeProxyReplacement") == true || is_1_18 && get("nodePort.enabled") == true;
    let idle = ["gatewayAPI", "l2announcements"]
        .into_iter()
        .filter(|name| !serves_services && values[name]["enabled"] == true);
    findings.extend(idle.map(|name| {
        let message = format!("plugins.cilium.values.{name} does nothing unless Cilium replaces kube-proxy");
        Finding::warning(message)
            .fix("set plugins.cilium.kubeProxyReplacement; on a running cluster, run `kubelift migrate-cni`")
    }));
    if get("encryption.enabled") == true && get("encryption.type").as_str().unwrap_or("ipsec") == "ipsec" {
        let secret = get("encryption.ipsec.secretName").as_str().unwrap_or("cilium-ipsec-keys");
        let message =
            format!("with IPsec, Cilium's agents do not start without the Secret {}/{secret}", addon.namespace);
        findings.push(
            Finding::warning(message)
                .fix("create that Secret first, or set plugins.cilium.values.encryption.type to wireguard"),
        );
    }
    findings
}

pub fn of_other_networks(cluster: &Cluster, facts: &Facts) -> Option<Finding> {
    let cni = network::managed(cluster, facts).filter(|cni| *cni != Cni::Cilium)?;
    let finds_it = cluster.containerd.cni_plugin_dirs().contains(&CNI_PLUGINS)
        && cluster.containerd.cni_config_dir() == CNI_CONFIGS;
    let has_values = cluster.network.chart(cni).is_some_and(|chart| !chart.values.is_empty());
    (!finds_it && !has_values).then(|| {
        let message =
            format!("{cni} puts its files in {CNI_PLUGINS} and {CNI_CONFIGS}, and containerd would look elsewhere");
        Finding::error(
            message,
            "leave `cni` out of services.cri.containerdConfig, or move those directories in the chart's values",
        )
    })
}

pub fn of_node(target: Target<'_>) -> impl Iterator<Item = Finding> {
    [serving_certificate(target), nftables(target)].into_iter().flatten()
}

/// Checks that the kubelet has a serving certificate that the API server accepts. Without one, the cluster looks
/// healthy while logs, exec and port forwarding fail.
fn serving_certificate(target: Target<'_>) -> Option<Finding> {
    let kubernetes = &target.cluster.kubernetes;
    kubernetes.api_server_flag(KUBELETS_AUTHORITY).filter(|path| !path.is_empty())?;
    let mut servers =
        target.cluster.masters().filter_map(|node| target.facts.hosts.get(&node.name)?.static_pod("kube-apiserver"));
    let has_been_verified = target.host.is_member() && servers.any(|server| server.flag(KUBELETS_AUTHORITY).is_some());
    let has_one = kubernetes.kubelet_setting(target.node, "serverTLSBootstrap").is_some_and(|on| *on == true)
        || kubernetes.kubelet_setting(target.node, "tlsCertFile").is_some()
        || kubelet::flags(target).any(|(_, name, _)| ["tls-cert-file", "rotate-server-certificates"].contains(&name));
    (!has_one && !has_been_verified).then(|| {
        let message =
            format!("its kubelet signs its own certificate, which an API server with --{KUBELETS_AUTHORITY} refuses");
        Finding::error(
            message,
            "set services.kubeadm_kubelet.serverTLSBootstrap to true, and deploy that before you add the flag",
        )
    })
}

fn nftables(target: Target<'_>) -> Option<Finding> {
    let (cluster, (major, minor)) = (target.cluster, NFTABLES_KERNEL);
    let is_used = cluster.kubernetes.kube_proxy.get("mode").is_some_and(|mode| mode == "nftables")
        && !cluster.network.cilium.replaces_kube_proxy;
    (is_used && target.host.kernel < NFTABLES_KERNEL).then(|| {
        Finding::error(
            format!("kube-proxy's nftables mode needs Linux {major}.{minor}"),
            "boot a newer kernel, or use the mode iptables",
        )
    })
}
