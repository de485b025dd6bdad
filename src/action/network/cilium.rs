//! Cilium's values, and the settings that switch one node at a time.

use serde_json::{Value, json};

use super::agents;
use crate::action::api::{node, objects};
use crate::action::{Target, with_clients};
use crate::facts::{Facts, Migration, Release, Stage};
use crate::manifest::text;
use crate::model::containerd::{CNI_CONFIGS, CNI_PLUGINS};
use crate::model::{Addon, Cluster, Cni, DNS_DOMAIN, Passthrough, Version, version_in};
use crate::plan::Step;
use crate::support::yaml::{self, overlay};

pub const CNI_CONFIG: &str = "05-cilium.conflist";
/// Cilium's usual 8472 is Flannel's too.
const MIGRATION_PORT: u16 = 8473;
/// kube-proxy's health address, which external load balancers check.
const HEALTH_ADDRESS: &str = "0.0.0.0:10256";
const IMAGES: [(&str, &str); 9] = [
    ("image", "cilium"),
    ("operator.image", "operator"),
    ("envoy.image", "cilium-envoy"),
    ("certgen.image", "certgen"),
    ("nodeinit.image", "startup-script"),
    ("hubble.relay.image", "hubble-relay"),
    ("hubble.ui.backend.image", "hubble-ui-backend"),
    ("hubble.ui.frontend.image", "hubble-ui"),
    ("clustermesh.apiserver.image", "clustermesh-apiserver"),
];

pub(super) fn values(cluster: &Cluster, release: Option<&Release>, version: Option<Version>) -> Value {
    let (cilium, endpoint) = (&cluster.network.cilium, &cluster.endpoint.address);
    let mut values = cilium.datapath(&cluster.kubernetes.pod_subnets);
    let mut set = |more: Value| overlay(&mut values, more);
    set(json!({
        // The API's Service does not work before Cilium does.
        "k8sServiceHost": endpoint.host.to_string(),
        "k8sServicePort": endpoint.port,
        "policyEnforcementMode": "default",
        "cni": { "customConf": false, "uninstall": false },
        // Otherwise changed values restart nothing.
        "rollOutCiliumPods": true,
        "operator": { "rollOutPods": true, "unmanagedPodWatcher": { "restart": true } },
    }));
    if cilium.replaces_kube_proxy {
        set(json!({ "kubeProxyReplacementHealthzBindAddr": HEALTH_ADDRESS }));
    }
    if cilium.announces_addresses() {
        // An agent renews a lease for each Service every 2 s, and the default of 10 requests a second would
        // be enough for only 20 Services.
        set(json!({ "l2announcements": { "enabled": true }, "k8sClientRateLimit": { "qps": 50, "burst": 100 } }));
    }
    set(operator_placement(cluster, release));
    for (key, value) in companions(cluster) {
        set(key.rsplit('.').fold(value.into(), |inner: Value, key| json!({ key: inner })));
    }
    release.into_iter().flat_map(|release| preserved_values(release, version)).for_each(&mut set);
    for (mirror, (path, name)) in cluster.mirror.iter().flat_map(|mirror| IMAGES.map(|image| (mirror, image))) {
        // A copy in a mirror seldom keeps the digest.
        let image = json!({ "repository": format!("{mirror}/cilium/{name}"), "useDigest": false });
        set(path.rsplit('.').fold(image, |inner, key| json!({ key: inner })));
    }
    values.into()
}

/// The Helm values that must match a non-default setting of another component.
pub fn companions(cluster: &Cluster) -> impl Iterator<Item = (&'static str, String)> {
    let (kubernetes, plugins) = (&cluster.kubernetes, cluster.containerd.cni_plugin_dirs());
    let values = [
        (
            "nodePort.range",
            kubernetes
                .api_server_flag("service-node-port-range")
                .and_then(port_range)
                .filter(|range| range != "30000,32767"),
        ),
        (
            "hubble.peerService.clusterDomain",
            Some(kubernetes.dns_domain()).filter(|domain| *domain != DNS_DOMAIN).map(str::to_owned),
        ),
        ("cni.binPath", plugins.first().filter(|_| !plugins.contains(&CNI_PLUGINS)).map(|dir| dir.to_string())),
        (
            "cni.confPath",
            Some(cluster.containerd.cni_config_dir()).filter(|dir| *dir != CNI_CONFIGS).map(str::to_owned),
        ),
    ];
    values.into_iter().filter_map(|(key, value)| Some((key, value?)))
}

/// The API server takes `FIRST-LAST` and `FIRST+OFFSET`.
fn port_range(flag: &str) -> Option<String> {
    let (first, second) = flag.split_once(['-', '+'])?;
    let [first, second] = [first.trim().parse::<u16>().ok()?, second.trim().parse().ok()?];
    Some(format!("{first},{}", if flag.contains('+') { first.checked_add(second)? } else { second }))
}

/// The chart's two operator replicas need a node each. They tolerate the control-plane taint, but none of the
/// inventory's taints. If two replicas are already deployed, their placement is left alone.
fn operator_placement(cluster: &Cluster, release: Option<&Release>) -> Value {
    let are_placed = release.is_some_and(|it| it.is_deployed() && it.values["operator"]["replicas"].is_null());
    let own = cluster.network.cilium.chart.values.get("operator").is_some_and(|it| it.get("tolerations").is_some());
    let open = cluster.kubernetes_nodes().filter(|node| are_placed || own || !node::has_blocking_taint(node));
    match open.count() {
        0 => json!({ "operator": { "replicas": 1, "tolerations": [{ "operator": "Exists" }] } }),
        1 => json!({ "operator": { "replicas": 1 } }),
        _ => Value::Null,
    }
}

/// The values that a running Cilium must keep: its tunnel port, and the defaults of the minor that it was installed at.
fn preserved_values(release: &Release, version: Option<Version>) -> impl Iterator<Item = Value> {
    let series = |version: Version| format!("{}.{}", version.major, version.minor);
    let left = version_in(&release.chart_version).zip(version).filter(|(old, new)| series(*old) != series(*new));
    let first = release.values.get("upgradeCompatibility").cloned().or(left.map(|(old, _)| series(old).into()));
    let port = release.values.get("tunnelPort").map(|port| json!({ "tunnelPort": port }));
    first.map(|series| json!({ "upgradeCompatibility": series })).into_iter().chain(port)
}

/// Whether socket load balancing is limited to the host namespace. Otherwise Cilium replaces a Service's address with a
/// backend's before a service mesh's sidecar sees it.
pub fn limits_socket_lb_to_host(values: &Passthrough) -> bool {
    values.get("socketLB").is_some_and(|it| it["hostNamespaceOnly"] == true)
}

pub fn tunnel_port(cluster: &Cluster) -> u16 {
    let chosen = cluster.network.cilium.chart.values.get("tunnelPort").and_then(Value::as_u64);
    chosen.and_then(|port| port.try_into().ok()).filter(|port| *port != 0).unwrap_or(MIGRATION_PORT)
}

/// Cilium's add-on as it is once `stage` of a migration is done. After stage 1, Cilium serves pods only on labelled
/// nodes.
pub fn after(cluster: &Cluster, facts: &Facts, migration: &Migration, stage: Stage) -> Option<Addon> {
    let mut cluster = cluster.clone();
    let cilium = &mut cluster.network.cilium;
    cilium.replaces_kube_proxy = stage == Stage::Ebpf;
    cilium.egress_gateway = stage == Stage::Ebpf && cilium.asked_egress == Some(true);
    if migration.from != Cni::Cilium {
        cluster.kubernetes.pod_subnets = vec![migration.new_range.into()];
    }
    let mut addon = super::addon(&cluster, facts, Cni::Cilium, None)?;
    if stage == Stage::Beside {
        let latent = json!({
            "cni": { "customConf": true, "uninstall": false },
            // A node without an agent still has the old network, so no taint may keep pods off it.
            "operator": { "unmanagedPodWatcher": { "restart": false }, "setNodeTaints": false },
            "policyEnforcementMode": "never",
            "bpf": { "masquerade": false, "hostLegacyRouting": true },
            "tunnelPort": tunnel_port(&cluster),
            // Traffic to this range keeps its source address.
            "ipv4NativeRoutingCIDR": migration.old_range,
        });
        overlay(&mut addon.values, latent);
    }
    Some(addon)
}

pub fn is_rolled_out(api_node: Target<'_>, addon: &Addon) -> Step {
    agents::are_rolled_out(api_node, Cni::Cilium, &addon.namespace, "cilium")
}

/// An agent reads this when it starts, if its node has the stage's label.
pub fn add_node_config(api_node: Target<'_>, addon: &Addon, stage: Stage) -> Vec<Step> {
    let bpf = |key: &str| addon.values.get("bpf").map_or(Value::Null, |bpf| bpf[key].clone());
    let defaults = if stage == Stage::Ebpf {
        json!({
            "kube-proxy-replacement": "true",
            "kube-proxy-replacement-healthz-bind-address": HEALTH_ADDRESS,
            "enable-bpf-masquerade": (bpf("masquerade") == true).to_string(),
            "enable-host-legacy-routing": (bpf("hostLegacyRouting") == true).to_string(),
            "cni-chaining-mode": "none",
            "bpf-lb-sock-hostns-only": limits_socket_lb_to_host(&addon.values).to_string(),
        })
    } else {
        json!({
            "write-cni-conf-when-ready": format!("/host/etc/cni/net.d/{CNI_CONFIG}"),
            "custom-cni-conf": "false",
            "cni-chaining-mode": "portmap",
            "cni-exclusive": addon.values.get("cni").is_none_or(|cni| cni["exclusive"] != false).to_string(),
        })
    };
    let name = node_config_name(stage);
    let object = json!({
        "apiVersion": "cilium.io/v2",
        "kind": "CiliumNodeConfig",
        "metadata": { "namespace": addon.namespace, "name": name },
        "spec": { "nodeSelector": { "matchLabels": { stage.label(): "true" } }, "defaults": defaults },
    });
    [serves(api_node, &object, "ciliumnodeconfigs")]
        .into_iter()
        .chain(objects::apply(api_node, "Create the CiliumNodeConfig", name, yaml::emit(&object)))
        .collect()
}

/// Waits for a CRD. Cilium's chart has no CRDs: the operator creates them when it starts.
pub fn serves(api_node: Target<'_>, object: &Value, resource: &str) -> Step {
    let script = with_clients().command(["api", &format!("/apis/{}/{resource}", text(&object["apiVersion"])), "5"]);
    Step::wait(format!("Cilium's operator has defined {}", text(&object["kind"])), api_node.name(), 300, script)
}

pub fn remove_node_config(api_node: Target<'_>, addon: &Addon, stage: Stage) -> Step {
    let delete = [
        "kubectl",
        "-n",
        &addon.namespace,
        "delete",
        "ciliumnodeconfig",
        node_config_name(stage),
        "--ignore-not-found",
    ];
    api_node.run("Delete the CiliumNodeConfig", with_clients().command(delete))
}

fn node_config_name(stage: Stage) -> &'static str {
    stage.label().rsplit('/').next().unwrap_or_default()
}
