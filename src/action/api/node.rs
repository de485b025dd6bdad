//! Node objects: labels, taints and readiness.

use indexmap::IndexSet;

use crate::action::{Target, with_clients};
use crate::facts::marks::OWNED_ANNOTATION;
use crate::facts::{Facts, NodeFacts};
use crate::model::{CONTROL_PLANE_LABEL, Cluster, Node, NodeName, Taint, WORKER_LABEL};
use crate::plan::{Step, Transition};
use crate::support::shell::template;

pub const PROXY: &str = "daemonset/kube-proxy";
pub const DNS: &str = "deployment/coredns";

/// The inventory's taints, plus kubeadm's own taint on a control-plane node that is not also a worker.
pub fn taints(node: &Node) -> Vec<Taint> {
    let mentioned = node.taints.iter().chain(&node.removed_taints).any(|taint| taint.key == CONTROL_PLANE_LABEL);
    let own = Taint { key: CONTROL_PLANE_LABEL.into(), value: None, effect: Some("NoSchedule".into()) };
    (node.control_plane && !node.worker && !mentioned).then_some(own).into_iter().chain(node.taints.clone()).collect()
}

/// Whether the node has a taint that repels even the pods that tolerate the control-plane taint.
pub fn has_blocking_taint(node: &Node) -> bool {
    node.taints.iter().any(|taint| {
        ![CONTROL_PLANE_LABEL, "node-role.kubernetes.io/master"].contains(&taint.key.as_str())
            && taint.effect.as_deref() != Some("PreferNoSchedule")
    })
}

/// `live` is `None` for a node that joins in this plan, and so registers with its taints.
pub fn label_and_taint(api_node: Target<'_>, node: &Node, live: Option<&NodeFacts>) -> Option<Step> {
    let has_label = |key: &String, value: &String| live.is_some_and(|live| live.labels.get(key) == Some(value));
    let labels =
        node.labels.iter().filter(|(key, value)| !has_label(key, value)).map(|(key, value)| format!("{key}={value}"));
    let has_taint = |taint: &Taint, value_counts: bool| {
        live.into_iter().flat_map(|live| &live.taints).any(|have| {
            have.key == taint.key
                && taint.effect.as_ref().is_none_or(|effect| *effect == have.effect)
                && (!value_counts || have.value == taint.value.as_deref().unwrap_or_default())
        })
    };
    let added = taints(node)
        .into_iter()
        .filter(|taint| live.is_some() && !has_taint(taint, true))
        .map(|taint| taint.to_string());
    let removed = node.removed_taints.iter().filter(|taint| has_taint(taint, false)).map(|taint| format!("{taint}-"));

    let (dropped_labels, dropped_taints) = live.map(|live| dropped(node, live)).unwrap_or_default();
    let owned = node.owned();
    let note = (owned != live.map_or("", |live| &live.owned)).then(|| format!("{OWNED_ANNOTATION}={owned}"));

    let mut script = with_clients();
    let labels = labels.chain(dropped_labels).collect();
    let taints = added.chain(removed).chain(dropped_taints).collect::<IndexSet<_>>();
    for (verb, changes) in [("label", labels), ("taint", taints), ("annotate", note.into_iter().collect())] {
        if !changes.is_empty() {
            let command = ["kubectl", verb, "node", node.name.as_str(), "--overwrite"];
            script = script.command(command.into_iter().chain(changes.iter().map(String::as_str)));
        }
    }
    (!script.commands.is_empty())
        .then(|| api_node.run("Set labels and taints", script).leaves(Transition::Labelled(node.name.clone())))
}

/// The labels and taints that an earlier inventory or role gave the node and that are no longer wanted, in kubectl's
/// syntax for removal.
fn dropped(node: &Node, live: &NodeFacts) -> (Vec<String>, Vec<String>) {
    let of_roles = [WORKER_LABEL.to_owned(), format!("{CONTROL_PLANE_LABEL}:NoSchedule")];
    let was_ours = |name: &String| live.owned.split(',').any(|owned| owned == name) || of_roles.contains(name);
    let wanted: Vec<String> =
        taints(node).into_iter().map(|taint| Taint { value: None, ..taint }.to_string()).collect();
    let labels = live.labels.keys().filter(|key| was_ours(key) && !node.labels.contains_key(*key));
    let taints = live.taints.iter().map(|taint| format!("{}:{}", taint.key, taint.effect));
    let taints = taints.filter(|taint| was_ours(taint) && !wanted.contains(taint));
    (labels.map(|key| format!("{key}-")).collect(), taints.map(|taint| format!("{taint}-")).collect())
}

pub fn delete(api_node: Target<'_>, node: &NodeName) -> Step {
    let script = with_clients().command(["kubectl", "delete", "node", node.as_str(), "--ignore-not-found"]);
    api_node
        .run("Delete the Node object", script)
        .destroys("the Node object, and its pods")
        .leaves(Transition::NodeDeleted(node.clone()))
}

/// Adds the labels that kubeadm sets at the end of a control-plane join.
pub fn mark_control_plane(api_node: Target<'_>, node: &NodeName) -> Step {
    let labels = [&format!("{CONTROL_PLANE_LABEL}="), "node.kubernetes.io/exclude-from-external-load-balancers="];
    let label = ["kubectl", "label", "node", node.as_str(), "--overwrite"].into_iter().chain(labels);
    api_node.run("Label the node as a control plane", with_clients().command(label))
}

pub fn are_ready(api_node: Target<'_>, nodes: &[&NodeName]) -> Step {
    let script = with_clients().set_lines("NODES", nodes).include(template!("cluster/nodes-ready.sh"));
    let condition = if nodes.len() == 1 { "the node is Ready" } else { "the nodes are Ready" };
    Step::wait(condition, api_node.name(), 600, script)
        .fix("`kubectl describe node` says why; a node stays NotReady until the pod network runs on it")
}

pub fn spread_dns(api_node: Target<'_>) -> Step {
    api_node.run(
        "Move a CoreDNS replica if all are on one node",
        with_clients().include(template!("cluster/spread-dns.sh")),
    )
}

/// A DaemonSet may go one node at a time, and an agent may take a minute to start.
pub fn rollout_seconds(cluster: &Cluster) -> u32 {
    600 + 60 * u32::try_from(cluster.nodes.len()).unwrap_or_default()
}

/// `workload` is as kubectl names it, such as `deployment/coredns`.
pub fn is_rolled_out(api_node: Target<'_>, namespace: &str, workload: &str) -> Step {
    let script = with_clients().command(["kubectl", "-n", namespace, "rollout", "status", workload, "--timeout=20s"]);
    Step::wait(format!("{workload} is rolled out"), api_node.name(), rollout_seconds(api_node.cluster), script)
        .fix(format!("see `kubectl -n {namespace} get pods` and their events"))
}

/// Waits for kube-proxy and CoreDNS, where the cluster has them.
pub fn system_workloads(api_node: Target<'_>, facts: &Facts) -> Vec<Step> {
    let configuration = &api_node.cluster.kubernetes.cluster_configuration;
    let wanted = |addon: &str| configuration.get(addon).is_none_or(|settings| settings["disabled"] != true);
    let (proxy, dns) = match &facts.api {
        Some(api) => (api.daemon_set("kube-proxy").is_some(), api.coredns.is_some()),
        None => (wanted("proxy"), wanted("dns")),
    };
    // With a node down, a DaemonSet's rollout does not end.
    let present = [(proxy && facts.unusable.is_empty(), PROXY), (dns, DNS)].into_iter().filter(|(present, _)| *present);
    present.map(|(_, workload)| is_rolled_out(api_node, "kube-system", workload)).collect()
}

/// The load-balanced API address if there are several control planes. It answers while the API node's own server
/// restarts.
pub fn any_server(api_node: Target<'_>) -> String {
    let cluster = api_node.cluster;
    if cluster.masters().count() > 1 {
        cluster.endpoint.address.to_string()
    } else {
        api_node.host.api_address(api_node.node).to_string()
    }
}
