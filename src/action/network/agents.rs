//! Waits for a pod network's pods. Each wait fails as soon as one of the pods is stuck.

use crate::action::api::node;
use crate::action::{Target, with_clients};
use crate::model::{Cni, NodeName};
use crate::plan::{HOPELESS, Step};
use crate::support::shell::{Script, template};

/// Adds the functions of `agents.sh`, for that network.
pub fn watching(script: Script, cni: Cni) -> Script {
    let (agents, pods) = match cni {
        Cni::Cilium => ("k8s-app=cilium", "app.kubernetes.io/name in (cilium-agent,cilium-operator,cilium-envoy)"),
        Cni::Calico => ("k8s-app=calico-node", "k8s-app in (calico-node,calico-typha,tigera-operator)"),
        Cni::Flannel | Cni::Other => ("app=flannel", "app=flannel"),
    };
    script.set("AGENTS", agents).set("PODS", pods).set("HOPELESS", HOPELESS).include(template!("cluster/agents.sh"))
}

/// With Calico and Flannel a node is Ready once their files are there, whether or not their agent runs.
pub fn are_ready(api_node: Target<'_>, cni: Cni, nodes: &[&NodeName]) -> Step {
    let script = watching(with_clients(), cni).set_lines("NODES", nodes).command(["agents_are_ready"]);
    let place = if nodes.len() == 1 { "the node" } else { "the nodes" };
    Step::wait(format!("{cni}'s agent is Ready on {place}"), api_node.name(), 600, script).fix(fix(cni))
}

pub fn are_rolled_out(api_node: Target<'_>, cni: Cni, namespace: &str, daemon_set: &str) -> Step {
    let workload = format!("daemonset/{daemon_set}");
    let status = ["or_stuck", "kubectl", "-n", namespace, "rollout", "status", &workload, "--timeout=10s"];
    let script = watching(with_clients(), cni).command(status);
    Step::wait(format!("{workload} is rolled out"), api_node.name(), node::rollout_seconds(api_node.cluster), script)
        .fix(fix(cni))
}

pub fn fix(cni: Cni) -> String {
    format!("check plugins.{}, and the log of the pod that is not Ready", cni.key())
}
