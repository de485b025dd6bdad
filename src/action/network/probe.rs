//! A probe pod on every node, for testing each node's network.

use ipnet::Ipv4Net;
use serde_json::json;

use crate::action::api::{node, objects};
use crate::action::{Target, render, with_clients};
use crate::facts::marks::PROBE;
use crate::model::{Cluster, NodeName};
use crate::plan::{Step, Transition};
use crate::support::shell::template;

/// Kubernetes' own copy of busybox, beside its other images.
pub fn default_image(cluster: &Cluster) -> String {
    format!("{}/e2e-test-images/busybox:1.36.1-1", cluster.kubernetes.image_repository)
}

pub fn start(api_node: Target<'_>, image: &str) -> [Step; 2] {
    let manifest = render(template!("files/probe.yaml"), json!({ "name": PROBE, "image": json!(image).to_string() }));
    objects::apply(api_node, "Start a probe pod on every node", PROBE, manifest)
}

pub fn is_running(api_node: Target<'_>) -> Step {
    node::is_rolled_out(api_node, PROBE, &format!("daemonset/{PROBE}"))
}

pub fn stop(api_node: Target<'_>) -> Step {
    let delete = ["kubectl", "delete", "namespace", PROBE, "--ignore-not-found", "--timeout=5m"];
    api_node.run("Remove the probe pods", with_clients().command(delete)).leaves(Transition::Deleted(PROBE))
}

/// Which pod range a node's pods must be in, and which other pods they must reach.
pub enum ExpectedRange {
    /// The node's pods are in this range, and must reach the pods of both networks.
    Within(Ipv4Net),
    /// The node's pods are outside this range. They need not reach pods inside it, which may be the reason for the
    /// rollback.
    Outside(Ipv4Net),
}

pub fn proves(api_node: Target<'_>, node: &NodeName, proof: &ExpectedRange) -> Step {
    let (side, range) = match proof {
        ExpectedRange::Within(range) => ("inside", range),
        ExpectedRange::Outside(range) => ("outside", range),
    };
    let networking = api_node.cluster.kubernetes.cluster_configuration.get("networking");
    let script = with_clients()
        .set("PROBE", PROBE)
        .set("NODE", node)
        .set("RANGE", range)
        .set("SIDE", side)
        .set("DOMAIN", networking.and_then(|section| section["dnsDomain"].as_str()).unwrap_or("cluster.local"))
        .include(template!("cluster/addresses.sh"))
        .include(template!("cluster/prove.sh"));
    Step::wait("a pod there reaches other nodes' pods, DNS and the API", api_node.name(), 90, script)
}
