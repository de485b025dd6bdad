//! The inventory paths whose values kubelift interprets itself: names, addresses, versions, paths and switches. These
//! values are not masked, even if they derive from a secret. All other text is only passed on, so it can be masked.

use std::net::IpAddr;

use crate::model::Cni;
use crate::support::yaml::tree::Step::{self, Index, Key};

const SECTIONS: [&str; 16] = [
    "format",
    "cluster_name",
    "cluster_id",
    "gateway_nodes",
    "node_defaults",
    "pools",
    "nodes",
    "control_plane",
    "control_plain",
    "public_cluster_ip",
    "vrrp_ips",
    "registry",
    "backups",
    "hardening",
    "maintenance",
    "scheduling_policies",
];
const OF_CONTAINERD: [&str; 10] =
    ["version", "root", "state", "imports", "sandbox_image", "sandbox", "config_path", "bin_dir", "server", "endpoint"];
const OF_A_COMPONENT: [&str; 5] = ["apiVersion", "kind", "cgroupDriver", "resolvConf", "mode"];
const OF_A_PLUGIN: [&str; 12] = [
    "loadBalancerAddresses",
    "install",
    "version",
    "namespace",
    "cni",
    "workload",
    "rollout",
    "ca_file",
    "podSubnet",
    "kubeProxyReplacement",
    "egressGateway",
    "assumeNoSideEffects",
];
/// Keys within the values of a pod network's chart.
const OF_A_NETWORK: [&str; 12] = [
    "installation",
    "routingMode",
    "tunnelProtocol",
    "tunnelPort",
    "underlayProtocol",
    "identityAllocationMode",
    "chainingMode",
    "dsrDispatch",
    "mode",
    "type",
    "range",
    "flannel",
];

pub fn is_interpreted(path: &[Step], text: &str) -> bool {
    let is_switch = ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word));
    is_switch
        || match path {
            [Key("registry"), Key("username")] | [Key("maintenance"), .., Key("run")] => false,
            [Key("rbac"), Key("admission_plugins"), ..] => false,
            [Key("rbac"), .., Key("kind")] | [Key("rbac"), .., Key("metadata"), Key("name" | "namespace")] => true,
            [Key("rbac"), rest @ ..] => !has_any(rest, &["configs"]),
            [Key("services"), Key(service), rest @ ..] => in_service(service, rest, text),
            [Key("plugins"), Key(name), rest @ ..] => in_plugin(name, rest, text),
            [Key(section), ..] => SECTIONS.contains(section),
            _ => false,
        }
}

fn in_service(service: &str, path: &[Step], text: &str) -> bool {
    let is_plain_setting =
        || has_any(path, &OF_A_COMPONENT) || text.parse::<f64>().is_ok() || text.parse::<IpAddr>().is_ok();
    match (service, path) {
        ("kubeadm", [.., Key("extraArgs" | "extraEnvs"), Index(_), Key(key)]) => *key != "value",
        ("kubeadm", [.., Key("extraArgs"), _]) => false,
        ("kubeadm_kubelet" | "kubeadm_kube-proxy", _) => is_plain_setting(),
        ("kubeadm_patches", [Key("kubelet"), ..]) if has_any(path, &["patch"]) => is_plain_setting(),
        ("kubeadm_patches", _) => !has_any(path, &["patch"]) || matches!(path, [.., Index(_), Key("name")]),
        ("cri", _) => path.len() == 1 || has_any(path, &OF_CONTAINERD),
        ("thirdparties", [_] | [_, Key("source")]) | ("loadbalancer", [_, Key("config")]) => false,
        ("packages", _) => !has_any(path, &["repositories"]),
        ("coredns", _) => !has_any(path, &["configmap", "deployment"]) || matches!(path, [.., Key("priority")]),
        _ => true,
    }
}

fn in_plugin(name: &str, path: &[Step], text: &str) -> bool {
    match path {
        [Key("values"), .., Key("kind" | "featureGates")] => true,
        [Key("values"), values @ ..] => Cni::of_key(name).is_some() && has_any(values, &OF_A_NETWORK),
        [Key("installation"), ..] if has_any(path, &["values", "username", "password", "apply_command"]) => false,
        // The query of an archive's URL may hold a secret, and kubelift does not need to interpret it.
        [Key("chart")] | [Key("installation"), .., Key("chart_path")] => !text.contains('?'),
        [Key("installation"), rest @ ..] => has_any(rest, &["priority", "template", "config", "helm"]),
        [Key(key), ..] => OF_A_PLUGIN.contains(key),
        _ => false,
    }
}

fn has_any(path: &[Step], keys: &[&str]) -> bool {
    path.iter().any(|step| matches!(step, Key(key) if keys.contains(key)))
}
