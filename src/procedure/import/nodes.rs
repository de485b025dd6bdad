//! Imports the nodes and the API endpoint.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::Import;
use crate::facts::NodeFacts;
use crate::model::{CONTROL_PLANE_LABEL, NodeName, Passthrough, WORKER_LABEL, is_dns_name};

/// Kubernetes and node agents set the labels and taints of these domains, so they are not imported.
const AUTOMATIC: [&str; 9] = [
    "kubernetes.io",
    "beta.kubernetes.io",
    "node.kubernetes.io",
    "feature.node.kubernetes.io",
    "node.cloudprovider.kubernetes.io",
    "node.cilium.io",
    "io.cilium.migration",
    "nvidia.com",
    "v1.kubeone.io",
];

/// Control planes first.
pub fn all(import: &Import<'_>) -> Vec<Value> {
    let mut nodes = Vec::from_iter(&import.api.nodes);
    nodes.sort_by_key(|(_, live)| !live.labels.contains_key(CONTROL_PLANE_LABEL));
    nodes.into_iter().filter_map(|(name, live)| node(import, name, live)).collect()
}

fn node(import: &Import<'_>, name: &NodeName, live: &NodeFacts) -> Option<Value> {
    let (address, is_master) = (*live.addresses.first()?, live.labels.contains_key(CONTROL_PLANE_LABEL));
    let is_worker = !is_master || live.taints.iter().all(|taint| taint.key != CONTROL_PLANE_LABEL);
    let roles = [("control-plane", is_master), ("worker", is_worker)].into_iter().filter(|(_, has)| *has);
    let mut node =
        json!({ "name": name, "internal_address": address, "roles": Value::from_iter(roles.map(|(role, _)| role)) });
    if name == import.node && import.address.ip() != Some(address) {
        node["connect_to"] = import.address.to_string().into();
    }
    let is_written = |key: &str| {
        key != CONTROL_PLANE_LABEL && !key.split_once('/').is_some_and(|(domain, _)| AUTOMATIC.contains(&domain))
    };
    let labels = live
        .labels
        .iter()
        .filter(|(key, value)| is_written(key) && !(is_worker && *key == WORKER_LABEL && *value == "worker"));
    let labels = Passthrough::from_iter(labels.map(|(key, value)| (key.clone(), value.as_str().into())));
    let taints = live.taints.iter().filter(|taint| is_written(&taint.key));
    let taints = taints.map(|it| format!("{}={}:{}", it.key, it.value, it.effect).replace("=:", ":"));
    node["labels"] = labels.into();
    node["taints"] = json!(Some(Vec::from_iter(taints)).filter(|taints| !taints.is_empty()));
    Some(super::differences::without_empty(node))
}

/// The start of an inventory, with which every node reaches the API as it does now.
pub fn endpoint(import: &Import<'_>) -> Value {
    let Some(endpoint) = import.facts.live().endpoint else { return json!({ "cluster_name": "kubernetes" }) };
    let (name, mark) = (endpoint.host.to_string(), import.host.mark().map(|mark| mark.cluster));
    let leads_to = in_hosts(import.host.content("/etc/hosts").unwrap_or_default(), &name);
    let is_ours = mark.as_ref() == Some(&name);
    let stored = import.api.cluster_configuration.get("clusterName").and_then(Value::as_str);
    let own_name = stored.filter(|stored| is_dns_name(stored) && *stored != name).unwrap_or("kubernetes").to_owned();
    // If `cluster_name` differs from the endpoint's name, kubelift leaves the resolution of that name alone.
    let mut head = match leads_to.filter(|address| !address.is_loopback()) {
        Some(address) => json!({ "cluster_name": mark.unwrap_or(name), "control_plane": { "internal": address } }),
        None if is_ours => json!({ "cluster_name": name }),
        None => json!({ "cluster_name": mark.unwrap_or(own_name) }),
    };
    head["services"]["kubeadm"]["controlPlaneEndpoint"] = endpoint.to_string().into();
    head
}

fn in_hosts(hosts: &str, name: &str) -> Option<IpAddr> {
    hosts.lines().find_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        words.next()?.parse().ok().filter(|_| words.any(|word| word == name))
    })
}
