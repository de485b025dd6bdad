//! Stops and restarts one node's control plane without an outage.

use super::next_manifests::{keep_manifests, swap_paths};
use super::waits::{before_stopping, servers_are_ready, with_servers};
use crate::action::host::{binaries, containerd_config};
use crate::action::{Target, etcd, with_clients};
use crate::facts::marks::SWAP_DIR;
use crate::facts::{Facts, manifest_path, marks};
use crate::manifest::StaticPod;
use crate::model::minors;
use crate::plan::{Step, Transition};
use crate::support::shell::{Script, template};

pub const ELECTION: &str = "controllers may pause for 15 s during leader election";

/// Whether the node's API server fails /readyz for a while before it stops listening.
pub fn shuts_down_gracefully(target: Target<'_>) -> bool {
    let delay =
        |server: StaticPod| server.flag("shutdown-delay-duration").is_some_and(|delay| !matches!(delay, "0" | "0s"));
    target.host.static_pod("kube-apiserver").is_none_or(delay)
}

/// With fewer than three control planes, restarting one takes the API down.
fn takes_the_api_down(facts: &Facts) -> bool {
    facts.hosts.values().filter(|host| host.is_control_plane()).count() < 3
}

/// Wraps `restart` so that it ends only once the nodes watch Services again after an API outage. Pods may be moved
/// next.
fn with_wait_for_watchers(
    script: Script,
    target: Target<'_>,
    facts: &Facts,
    restart: impl Fn(Script) -> Script,
) -> Script {
    if !takes_the_api_down(facts) || !facts.can_drain() {
        return restart(script);
    }
    let script = with_servers(script, target, facts).include(template!("cluster/watchers.sh"));
    restart(script.command(["count_watchers"])).command(["await_watchers"])
}

/// Restarts the whole control plane, if any staged manifest differs from the running one.
pub fn swap_changed(target: Target<'_>, facts: &Facts) -> Step {
    swap(target, facts, &StaticPod::COMPONENTS, |script| script.command(["swap_changed_manifests"]))
}

/// Finishes a control-plane restart that was interrupted.
pub fn finish_swap(target: Target<'_>, facts: &Facts) -> Vec<Step> {
    [before_stopping(target, facts, &StaticPod::COMPONENTS), vec![swap_changed(target, facts)]].concat()
}

/// Restarts the whole control plane, with the staged kubelet and kubectl.
pub fn swap_with_kubelet(target: Target<'_>, facts: &Facts) -> Step {
    let (version, dir) = (target.cluster.kubernetes.version, &target.host.bin_dir);
    let step = swap(target, facts, &StaticPod::COMPONENTS, |script| {
        let script = match may_be_killed(target) {
            true => {
                script.set("STOP", "stop_the_only_one").note("Kills the API server, which has no other to hand over to")
            }
            false => script,
        };
        script
            .note(format!("Replaces {dir}/kubectl and {dir}/kubelet with those of {version}, and restarts the kubelet"))
            .note("Edits /etc/kubernetes/kubelet.conf, so that the kubelet talks to its own node's API server")
            .command(["replace", &format!("{dir}/kubectl"), &binaries::staged(version, "kubectl")])
            .command(["swap_manifests", &binaries::staged(version, "kubelet")])
            .command(["rm", "-rf", &binaries::staging_dir(version)])
    });
    step.leaves(Transition::KubeletReplaced(version))
}

/// Whether this is the only API server and can be killed. Not if it batches audit events, which would be lost.
fn may_be_killed(target: Target<'_>) -> bool {
    let batches = |server: StaticPod| {
        server.flag("audit-webhook-config-file").is_some() || server.flag("audit-log-mode") == Some("batch")
    };
    target.cluster.masters().count() == 1 && !target.host.static_pod("kube-apiserver").is_some_and(batches)
}

/// All components that must restart when `components` do. An API server uses only its own node's etcd, so it stops
/// while that etcd restarts.
pub fn restarted_with(target: Target<'_>, components: &[&str]) -> Vec<&'static str> {
    let is_due = |name: &&str| {
        components.contains(name)
            || target.host.has_interrupted_restart()
            || *name == "kube-apiserver" && components.contains(&"etcd")
    };
    target.among(&StaticPod::COMPONENTS).into_iter().filter(is_due).collect()
}

/// Like `restart`, but always waits for health first. For a node that this run has already brought back, so that the
/// observed facts are stale.
pub fn restart_again(target: Target<'_>, facts: &Facts, components: &[&'static str]) -> Vec<Step> {
    let restart = swap(target, facts, components, |script| script.command(["swap_manifests"]));
    let etcd_is_healthy = components.contains(&"etcd").then(|| etcd::is_healthy(target));
    etcd_is_healthy.into_iter().chain([servers_are_ready(target, facts), restart]).collect()
}

/// Restarts the operator's own static pods that read admin.conf only at startup, such as kube-vip.
pub fn restart_readers_of_admin_conf(target: Target<'_>) -> Option<Step> {
    let manifests = target.host.files.iter().filter(|(path, _)| path.starts_with("/etc/kubernetes/manifests/"));
    let name = |manifest: &str| {
        Some(serde_yaml::from_str::<serde_json::Value>(manifest).ok()?["metadata"]["name"].as_str()?.to_owned())
    };
    let names = Vec::from_iter(
        manifests.filter(|(_, file)| file.content.contains("admin.conf")).filter_map(|(_, file)| name(&file.content)),
    );
    let script = names.iter().fold(swapping(target, &[]), |script, name| {
        script
            .note(format!("Ends the containers of {name}, which the kubelet starts again"))
            .command(["signal", "TERM", name])
    });
    let restart = target.run("Restart the static pods that read admin.conf", script);
    (!names.is_empty())
        .then(|| restart.disrupts(format!("{} restarts", names.join(", "))).leaves(Transition::ServiceRestarted))
}

/// Restarts `components`, in the order of `StaticPod::COMPONENTS`, from manifests that an earlier step has staged.
pub fn restart(target: Target<'_>, facts: &Facts, components: &[&'static str]) -> Vec<Step> {
    let restart = swap(target, facts, components, |script| script.command(["swap_manifests"]));
    [before_stopping(target, facts, components), vec![restart]].concat()
}

fn swap(target: Target<'_>, facts: &Facts, components: &[&'static str], call: impl Fn(Script) -> Script) -> Step {
    let components = &target.among(components);
    let script = swapping(target, components)
        .note(format!("Replaces {}, and goes back if that does not come up", paths(components)));
    let leads = components.contains(&"kube-controller-manager");
    let script = if leads {
        script.note("Releases the controller manager's lease once it has stopped, if it was the leader")
    } else {
        script
    };
    let (script, impact) = match components.contains(&"kube-apiserver") {
        true => (with_wait_for_watchers(script, target, facts, call), impact(facts)),
        false => (call(script), ELECTION.into()),
    };
    target
        .run(format!("Restart {}", components.join(", ")), script)
        .fix(format!("see /var/log/pods on the node; the old and the new manifests are in {SWAP_DIR}"))
        .disrupts(impact)
        .leaves(Transition::Restarted(components.to_vec()))
}

/// Starts a script that stops `components`, and defines `bring_back` to start them again. Needs `keep_manifests` first.
pub fn withdrawn(target: Target<'_>, components: &[&str]) -> Script {
    let components = &target.among(components);
    swapping(target, components).note(format!("Takes away {}", paths(components))).command(["withdraw"])
}

/// Stops the API server. It fails /readyz for a while first, so that the balancers stop using it. A deploy brings it
/// back.
pub fn withdraw_api_server(target: Target<'_>) -> Vec<Step> {
    if !target.host.api_server.may_serve() || !target.host.unit("kubelet").active {
        return Vec::new();
    }
    let withdraw = target.run("Withdraw the API server", withdrawn(target, StaticPod::KUBERNETES));
    vec![keep_manifests(target), withdraw.disrupts("watches on the API reconnect").leaves(Transition::Withdrawn)]
}

/// What users notice when an API server restarts.
pub fn impact(facts: &Facts) -> String {
    String::from(if takes_the_api_down(facts) {
        "the API is down for up to half a minute each time: a restart without downtime needs three control-plane nodes"
    } else {
        "watches on the API reconnect, and controllers may pause for 15 s during leader election"
    })
}

/// `start` with the functions that stop and watch this node's static pods.
pub fn with_static_pods(start: Script, target: Target<'_>) -> Script {
    start
        .set("API_SERVER", target.host.api_address(target.node))
        .set("NODE", target.name())
        .set("CONTAINERD_STATE", containerd_config::state_dir(target))
        .include(template!("cluster/static-pods.sh"))
}

/// Before 1.33, kubeadm exits without waiting for most of the static pods that it has created.
pub fn comes_up(target: Target<'_>) -> Option<Step> {
    let script = with_static_pods(with_clients(), target);
    let script = StaticPod::KUBERNETES.iter().fold(script, |script, name| script.command(["comes_up", name]));
    let is_due = target.node.control_plane && target.cluster.kubernetes.version.minor < minors::AWAITS_ALL_PODS_FROM;
    is_due.then(|| target.run("Wait until its control plane is up", script).only_reads())
}

fn paths(components: &[&str]) -> String {
    manifest_path(&if let [one] = components { (*one).into() } else { format!("{{{}}}", components.join(",")) })
}

pub(super) fn swapping(target: Target<'_>, components: &[&str]) -> Script {
    with_static_pods(swap_paths(), target)
        .set("COMPONENTS", components.join(" "))
        .set("KUBELET", format!("{}/kubelet", target.host.bin_dir))
        .set("POLICIES", marks::pending(marks::POLICIES))
        .include(template!("host/replace.sh"))
        .include(template!("host/put-back.sh"))
        .include(template!("cluster/swap-manifests.sh"))
}
