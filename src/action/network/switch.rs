//! Switches one node to another pod network or datapath.

use ipnet::Ipv4Net;

use super::cilium::CNI_CONFIG;
use super::probe::ExpectedRange;
use crate::action::{Target, with_clients};
use crate::facts::Stage;
use crate::facts::marks::PROVED_ANNOTATION;
use crate::model::NodeName;
use crate::plan::{Step, Transition};
use crate::support::shell::{Script, template};

/// Sets or removes the stage's label. The annotation is also set in a rollback, to show that the node is not done.
pub fn label(api_node: Target<'_>, node: &NodeName, stage: Stage) -> Step {
    let (title, label) = match stage {
        Stage::Rollback => ("Take the label off the node", format!("{}-", stage.label())),
        _ => ("Label the node", format!("{}=true", stage.label())),
    };
    let script = with_clients()
        .command(["kubectl", "annotate", "node", node.as_str(), "--overwrite", &format!("{PROVED_ANNOTATION}=none")])
        .command(["kubectl", "label", "node", node.as_str(), "--overwrite", &label]);
    let switched = Transition::Switched(node.clone(), stage.label(), stage != Stage::Rollback);
    api_node.run(title, script).leaves(Transition::Proved(node.clone(), Some("none"))).leaves(switched)
}

pub fn passed(api_node: Target<'_>, node: &NodeName, stage: Stage) -> Step {
    let value = if stage == Stage::Rollback { "-".to_owned() } else { format!("={}", stage.name()) };
    let annotate =
        ["kubectl", "annotate", "node", node.as_str(), "--overwrite", &format!("{PROVED_ANNOTATION}{value}")];
    api_node
        .run("Note that the node has passed", with_clients().command(annotate))
        .leaves(Transition::Proved(node.clone(), (stage != Stage::Rollback).then(|| stage.name())))
}

pub fn restart_agent(api_node: Target<'_>, namespace: &str, node: &NodeName) -> Step {
    let on_node = format!("--field-selector=spec.nodeName={node}");
    let delete = ["kubectl", "-n", namespace, "delete", "pod", "--selector=k8s-app=cilium", &on_node, "--timeout=5m"];
    api_node
        .run("Restart Cilium's agent there", with_clients().command(delete))
        .disrupts("Cilium's agent restarts")
        .leaves(Transition::ServiceRestarted)
}

pub fn agent_serves_services(api_node: Target<'_>, namespace: &str, node: &NodeName) -> Step {
    let script =
        with_clients().set("NAMESPACE", namespace).set("NODE", node).include(template!("cluster/cilium-agent.sh"));
    Step::wait("the agent serves Services", api_node.name(), 300, script)
        .fix(format!("see the log of that node's cilium pod in {namespace}"))
}

pub fn wires_pods(target: Target<'_>) -> Step {
    let script = Script::new().set("WANTED", CNI_CONFIG).include(template!("host/cni-config.sh")).command(["is_first"]);
    Step::wait("new pods get Cilium's network", target.name(), 120, script).fix("see /etc/cni/net.d on the node")
}

/// Must run after the Cilium agent that renamed the old configuration is gone, or the agent would rename it again.
pub fn restore_config(target: Target<'_>) -> Step {
    let script = Script::new().set("WANTED", CNI_CONFIG).include(template!("host/cni-config.sh"));
    target.run(
        "Give new pods the old network again",
        script
            .note(format!("Deletes /etc/cni/net.d/{CNI_CONFIG}, and renames the *.cilium_bak there back"))
            .command(["restore_others"]),
    )
}

/// Recreates the pods that a drain leaves on the node, mainly those of DaemonSets.
pub fn recreate_pods(api_node: Target<'_>, node: &NodeName, proof: &ExpectedRange) -> Step {
    api_node
        .run("Recreate the pods that are on the wrong network", strays("recreate_strays", Some(node), proof))
        .disrupts("the pods that a drain leaves on the node, such as those of DaemonSets, restart with new addresses")
        .leaves(Transition::ServiceRestarted)
}

pub fn free_host_ports(target: Target<'_>) -> Step {
    let script = Script::new().include(template!("host/clear-network.sh")).include(template!("host/cni-config.sh"));
    target.run("Clear the hostPort rules that the previous network left", script.command(["drop_stale_host_ports"]))
}

/// Waits until no pod is on the wrong network, on `node` or else on all nodes.
pub fn no_pods_on_wrong_network(api_node: Target<'_>, node: Option<&NodeName>, proof: &ExpectedRange) -> Step {
    let seconds = if node.is_some() { 600 } else { 30 };
    Step::wait("no pod is on the wrong network", api_node.name(), seconds, strays("no_strays", node, proof))
        .fix("delete that pod; for a static pod, the node has to reboot, so pass --reboot")
}

fn strays(function: &str, node: Option<&NodeName>, proof: &ExpectedRange) -> Script {
    let (side, range): (_, &Ipv4Net) = match proof {
        ExpectedRange::Within(range) => ("outside", range),
        ExpectedRange::Outside(range) => ("inside", range),
    };
    let script = with_clients().set("RANGE", range).include(template!("cluster/addresses.sh"));
    script.command([function, side].into_iter().chain(node.map(NodeName::as_str)))
}
