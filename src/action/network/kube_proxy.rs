//! kube-proxy: its settings, its clusterCIDR during a migration, and its removal.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::action::api::{node, objects};
use crate::action::{Target, with_clients};
use crate::facts::marks::APPLIED_PREFIX;
use crate::facts::{ApiFacts, Facts, Migration, Stage};
use crate::manifest::settings::plain;
use crate::model::NodeName;
use crate::plan::{Step, Transition, Write};
use crate::support::shell::{Script, template};

const RESTART: &str = "kube-proxy's pods are replaced, one at a time";

pub fn range(api: &ApiFacts) -> &str {
    setting(api, "clusterCIDR")
}

pub fn setting<'a>(api: &'a ApiFacts, key: &str) -> &'a str {
    api.kube_proxy.as_ref().and_then(|settings| settings.get(key)?.as_str()).unwrap_or_default()
}

/// Its range during stage 1: both pod ranges where one range is exactly those, else what it had. A wider one would take
/// kube-proxy's clusterCIDR during stage 1: the supernet if it is exactly the two pod ranges, otherwise the previous
/// value. A wider range would treat outside clients as pods. With no range, a host's own requests to Services would use
/// the source address of its default route.
pub fn covering(migration: &Migration) -> String {
    let Migration { old_range: old, new_range: new, proxy_range, .. } = migration;
    old.supernet().filter(|_| old.is_sibling(new)).map_or_else(|| proxy_range.clone(), |both| both.to_string())
}

pub fn set_range(api_node: Target<'_>, api: &ApiFacts, wanted: &str) -> Vec<Step> {
    let Some(old) = api.kube_proxy.as_ref().filter(|_| api.daemon_set("kube-proxy").is_some()) else {
        return Vec::new();
    };
    let mut new = Value::from(old.clone());
    new["clusterCIDR"] = wanted.into();
    let restart = ["kubectl", "-n", "kube-system", "rollout", "restart", node::PROXY];
    let title = "Change what kube-proxy takes for local traffic, and restart it";
    let [file, change] =
        objects::replace_document(api_node, title, ("kube-proxy", "config.conf"), (old, new), &[&restart]);
    let change =
        [file, change.disrupts(RESTART).leaves(Transition::PodsReplaced)].into_iter().filter(|_| range(api) != wanted);
    change.chain([node::is_rolled_out(api_node, "kube-system", node::PROXY)]).collect()
}

/// The change stays recorded as unfinished in the cluster until every pod has the new settings.
pub fn reconfigure(api_node: Target<'_>, facts: &Facts) -> Vec<Step> {
    let api = facts.api.as_ref().filter(|api| api.daemon_set("kube-proxy").is_some());
    let (Some(api), Some(shared)) = (api, &facts.generated.shared) else { return Vec::new() };
    let (Some(old), Some(new)) = (api.kube_proxy.as_ref().map(plain), shared.kube_proxy.as_ref().map(plain)) else {
        return Vec::new();
    };
    let note = format!("{APPLIED_PREFIX}kube-proxy");
    if old == new && !api.applied.contains_key(&note) {
        return Vec::new();
    }
    let annotate = |change: String| {
        with_clients().command(["kubectl", "annotate", "namespace", "kube-system", "--overwrite", &change])
    };
    let (previous, next) = (objects::path("kube-proxy-previous"), objects::path("kube-proxy"));
    let [before, after] = [&old, &new].map(|settings| objects::as_patch("config.conf", &settings.clone().into()));
    let health = new.get("healthzBindAddress").and_then(|address| address.as_str()?.parse::<SocketAddr>().ok());
    let own =
        health.map(|health| health.ip()).filter(|ip| !ip.is_unspecified()).unwrap_or(api_node.node.internal_address);
    let change = with_clients()
        .set("NODE", api_node.name())
        .set("HEALTH", SocketAddr::new(own, health.map_or(10256, |health| health.port())))
        .set("PREVIOUS", &previous)
        .include(template!("cluster/kube-proxy.sh"))
        .command(["kubectl", "-n", "kube-system", "patch", "configmap", "kube-proxy", "--patch-file", &next])
        .command(["try_here"])
        .command(["kubectl", "-n", "kube-system", "rollout", "restart", node::PROXY]);
    let steps = [
        Some(Step::write(api_node.name(), Write::new(previous, &before))),
        Some(Step::write(api_node.name(), Write { previous: Some(before), ..Write::new(next, after) })),
        Some(api_node.run("Note that kube-proxy is being changed", annotate(format!("{note}=partly")))),
        Some(
            api_node
                .run("Try kube-proxy's new settings here, then restart it everywhere", change)
                .disrupts(RESTART)
                .leaves(Transition::PodsReplaced)
                .fix("correct services.kubeadm_kube-proxy"),
        ),
        is_rolled_out(api_node, facts),
        Some(api_node.run("Note that kube-proxy is changed", annotate(format!("{note}-")))),
    ];
    steps.into_iter().flatten().collect()
}

/// `None` if a node is down, because the rollout would stall until the node is back.
pub fn is_rolled_out(api_node: Target<'_>, facts: &Facts) -> Option<Step> {
    let api =
        facts.api.as_ref().filter(|api| api.nodes.values().all(|node| node.ready) && facts.unusable.is_empty())?;
    api.daemon_set("kube-proxy").map(|_| node::is_rolled_out(api_node, "kube-system", node::PROXY))
}

/// Waits for kube-proxy after `kubeadm upgrade apply`, replacing `window` pods at a time. kubeadm's DaemonSet would
/// replace one at a time, however large the cluster.
pub fn roll_through(window: usize, api_node: Target<'_>, facts: &Facts) -> Vec<Step> {
    let Some(wait) = is_rolled_out(api_node, facts) else { return Vec::new() };
    let is_kubeadms = facts.api.as_ref().is_some_and(|api| api.kube_proxys_own_server().is_none());
    if window == 1 || !is_kubeadms {
        return vec![wait];
    }
    let set = |title: String, pods: usize| {
        let patch = json!({ "spec": { "updateStrategy": { "rollingUpdate": { "maxUnavailable": pods } } } });
        let command = ["kubectl", "-n", "kube-system", "patch", node::PROXY, "--patch", &patch.to_string()];
        api_node.run(title, with_clients().command(command)).leaves(Transition::ProxyWindow(pods))
    };
    vec![
        set(format!("Replace {window} of kube-proxy's pods at a time"), window)
            .disrupts(format!("{window} of kube-proxy's pods restart at once")),
        wait,
        set("Set kube-proxy's rollout back to one pod at a time".into(), 1),
    ]
}

/// Keeps kube-proxy off the switched nodes. With `OnDelete`, changing the template does not restart the other pods.
pub fn confine(api_node: Target<'_>) -> Step {
    let rule = json!({ "key": Stage::Ebpf.label(), "operator": "NotIn", "values": ["true"] });
    let required = json!({ "nodeSelectorTerms": [{ "matchExpressions": [rule] }] });
    let affinity = json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": required } });
    let strategy = json!({ "type": "OnDelete", "rollingUpdate": null });
    let patch = json!({ "spec": { "updateStrategy": strategy, "template": { "spec": { "affinity": affinity } } } });
    let command = ["kubectl", "-n", "kube-system", "patch", node::PROXY, "--patch", &patch.to_string()];
    api_node.run("Keep kube-proxy off the nodes that are switched over", with_clients().command(command))
}

pub fn has_left(api_node: Target<'_>, node: &NodeName) -> Step {
    let selector = format!("--field-selector=spec.nodeName={node}");
    let script = with_clients().include(template!("cluster/gone.sh"));
    let script = script.command(["no_pods", "k8s-app=kube-proxy", &selector]);
    Step::wait("kube-proxy has left the node", api_node.name(), 180, script)
}

pub fn clear_rules(target: Target<'_>) -> Step {
    let script = Script::new().include(template!("host/clear-network.sh")).command(["clear_kube_proxy"]);
    target
        .run("Clear kube-proxy's rules", script)
        .disrupts("the open connections of DaemonSets' pods to Services break")
        .leaves(Transition::ServiceRestarted)
}

/// Also deletes the ConfigMap: some kubeadm versions recreate kube-proxy if it exists.
pub fn remove(api_node: Target<'_>) -> Step {
    let kinds = ["daemonset,configmap,serviceaccount,role,rolebinding", "kube-proxy"];
    let script = with_clients()
        .command(["kubectl", "-n", "kube-system", "delete", "--ignore-not-found"].into_iter().chain(kinds))
        .command(["kubectl", "delete", "--ignore-not-found", "clusterrolebinding", "kubeadm:node-proxier"]);
    api_node.run("Remove kube-proxy", script).destroys("kube-proxy").leaves(Transition::Deleted("kube-proxy"))
}
