//! Replaces one node's control plane without an outage.

pub mod certificates;
pub mod endpoint;
pub mod kubeadm;
pub mod kubeadm_config;
pub mod kubeconfig;
pub mod manifests;
pub mod policies;

use super::control_plane::kubeadm::ignore_flag;
use super::control_plane::kubeadm_config::PATCHES;
use super::host::{binaries, containerd, images};
use super::{Target, etcd, with_clients};
use crate::facts::marks::{self, SWAP_DIR};
use crate::facts::{ApiFacts, Facts, version_in, with_generator};
use crate::manifest::StaticPod;
use crate::model::{Version, minors};
use crate::plan::Step;
use crate::support::shell::{Script, template};

/// The oldest of its Kubernetes components.
pub fn version(target: Target<'_>) -> Option<Version> {
    let tags = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"]
        .map(|name| version_in(target.host.static_pod(name)?.tag()));
    tags.into_iter().flatten().chain(target.host.api_server).min()
}

pub fn needs_repair(facts: &Facts) -> bool {
    facts.api.is_none() && facts.hosts.values().any(|host| host.is_half_swapped() && host.is_member())
}

/// Whether its API server fails /readyz for a while before it stops listening.
pub fn withdraws_itself(target: Target<'_>) -> bool {
    let delay =
        |server: StaticPod| server.flag("shutdown-delay-duration").is_some_and(|delay| !matches!(delay, "0" | "0s"));
    target.host.static_pod("kube-apiserver").is_none_or(delay)
}

/// Disturbs nothing, so every node can do it at once.
pub fn prepare(target: Target<'_>) -> Step {
    let (new, version) = (format!("{SWAP_DIR}/new"), target.cluster.kubernetes.version);
    let configuration = format!("{new}/kubeadm.yaml");
    let script = with_generator(work(), target.name(), target.host.api_address(target.node))
        .include(template!("cluster/next-manifests.sh"))
        .command(["write_configuration", &new, &version.to_string()])
        .command(["aside", &new, "kubeadm", "init", "phase", "control-plane", "all", "--config", &configuration])
        .command(["aside", &new, "kubeadm", "init", "phase", "etcd", "local", "--config", &configuration])
        .command(["keep_newer_etcd"])
        .command(["kubeadm", "certs", "renew", "all", "--config", &configuration]);
    target.run(format!("Have kubeadm make the manifests of {version} and renew the certificates"), script)
}

pub fn prepare_etcd(target: Target<'_>, version: Version) -> Step {
    let image = target.host.static_pod("etcd").map(|pod| pod.image.replace(&format!(":{}", pod.tag()), ""));
    let (image, tag) =
        (image.unwrap_or_else(|| format!("{}/etcd", target.cluster.kubernetes.image_repository)), etcd_tag(version));
    let script = images::with_pull(work()).include(template!("cluster/next-manifests.sh"));
    let script = script.command(["pull", &format!("{image}:{tag}")]).command(["raise_etcd", &tag]);
    target
        .run(format!("Make manifests with etcd {tag} or later"), script)
        .fix(format!("put {image}:{tag} in the registry"))
}

pub fn etcd_tag(version: Version) -> String {
    format!("{}.{}.{}-0", version.major, version.minor, version.patch)
}

/// Waits until the control plane can spare a node.
pub fn is_whole(on: Target<'_>, facts: &Facts) -> [Step; 2] {
    [etcd::is_healthy(on), servers_are_ready(on, facts)]
}

pub fn servers_are_ready(on: Target<'_>, facts: &Facts) -> Step {
    let ready = with_servers(with_clients(), on, facts).include(template!("cluster/servers-ready.sh"));
    Step::wait("every API server is ready", on.name(), 180, ready)
}

fn with_servers(script: Script, on: Target<'_>, facts: &Facts) -> Script {
    let members = Target::all(on.cluster, facts).filter(|target| target.host.is_control_plane());
    script.set_lines("SERVERS", members.map(|target| target.host.api_address(target.node)))
}

/// It takes three control planes to spare one.
fn takes_the_api_down(facts: &Facts) -> bool {
    facts.hosts.values().filter(|host| host.is_control_plane()).count() < 3
}

/// Has a restart that takes the API down last until the nodes follow the Services again, since pods may move next.
fn until_watched_again(restart: Script, target: Target<'_>, facts: &Facts) -> Script {
    if !takes_the_api_down(facts) || !facts.can_drain() {
        return restart;
    }
    let mut script = with_servers(restart, target, facts).include(template!("cluster/watchers.sh"));
    script.commands.insert(0, "count_watchers".into());
    script.command(["await_watchers"])
}

/// The waits are what keeps the quorum, so they stand right before the swap. A node that is down already skips them.
/// `programs` is the version of the staged kubelet and kubectl, if those are to be replaced too.
pub fn swap(target: Target<'_>, facts: &Facts, is_down: bool, binaries: Option<Version>) -> Vec<Step> {
    let script = swapping(target, &StaticPod::COMPONENTS);
    let (title, script) = match binaries {
        None => ("Withdraw the API server, and restart the control plane", script.command(["swap_changed_manifests"])),
        Some(version) => (
            "Withdraw the API server, and restart the control plane and the kubelet, which then talks to its own node's",
            script
                .command([
                    "replace",
                    &format!("{}/kubectl", target.host.bin_dir),
                    &binaries::staged(version, "kubectl"),
                ])
                .command(["swap_manifests", &binaries::staged(version, "kubelet")])
                .command(["rm", "-rf", &binaries::staging_dir(version)]),
        ),
    };
    is_whole(target, facts)
        .into_iter()
        .filter(|_| !is_down)
        .chain([target.run(title, until_watched_again(script, target, facts)).fix(swap_fix())])
        .collect()
}

/// Restarts `components`, in the order of `StaticPod::COMPONENTS`, from manifests that an earlier step has readied.
/// It first waits for the others of whichever of them serves here.
pub fn restart(target: Target<'_>, facts: &Facts, components: &[&str]) -> Vec<Step> {
    let is_back = target.host.is_half_swapped();
    let etcd = components.contains(&"etcd") && target.host.etcd.healthy && !is_back;
    let server = components.contains(&"kube-apiserver") && target.host.api_server.is_some() && !is_back;
    let script = swapping(target, components).command(["swap_manifests"]);
    let script = if etcd || server { until_watched_again(script, target, facts) } else { script };
    let restart = target.run(format!("Restart {}", components.join(", ")), script);
    let waits = [etcd.then(|| etcd::is_healthy(target)), server.then(|| servers_are_ready(target, facts))];
    waits.into_iter().flatten().chain([restart.fix(swap_fix())]).collect()
}

/// Readies a restart that changes no manifest.
pub fn keep_manifests(target: Target<'_>) -> Step {
    target.run("Keep a copy of the manifests", next_manifests().command(["same_manifests"]))
}

/// The start of a script that stops the whole control plane after `keep_manifests`, and has `bring_back` for later.
pub fn withdrawn(target: Target<'_>) -> Script {
    swapping(target, &StaticPod::COMPONENTS).command(["withdraw"])
}

/// What users notice of a restart that takes an API server with it.
pub fn impact(facts: &Facts) -> String {
    String::from(if takes_the_api_down(facts) {
        "the API is down for about half a minute each time: it takes three control-plane nodes to spare one"
    } else {
        "watches on the API reconnect, and controllers may pause for 15 s while another takes the lead"
    })
}

pub(super) fn next_manifests() -> Script {
    work().include(template!("cluster/next-manifests.sh"))
}

/// `start` with the functions that stop and watch this node's static pods.
pub(super) fn with_static_pods(start: Script, target: Target<'_>) -> Script {
    start
        .set("API_SERVER", target.host.api_address(target.node))
        .set("NODE", target.name())
        .set("CONTAINERD_STATE", containerd::state_dir(target))
        .include(template!("cluster/static-pods.sh"))
}

fn swapping(target: Target<'_>, components: &[&str]) -> Script {
    with_static_pods(work(), target)
        .set("COMPONENTS", components.join(" "))
        .set("KUBELET", format!("{}/kubelet", target.host.bin_dir))
        .set("POLICIES", marks::pending(marks::POLICIES))
        .include(template!("host/replace.sh"))
        .include(template!("host/put-back.sh"))
        .include(template!("cluster/swap-manifests.sh"))
}

fn swap_fix() -> String {
    format!("see /var/log/pods on the node; the manifests from before and after are in {SWAP_DIR}")
}

/// kubeadm finds every manifest as it would write it, so what is left for it is the stored configuration, its RBAC
/// rules and kube-proxy.
///
/// While a node's kube-proxy restarts, its rules go stale. So no pod is replaced or evicted until that `rollout` ends.
pub fn apply(api_node: Target<'_>, api: &ApiFacts, rollout: Option<Step>) -> Vec<Step> {
    let (version, marker) = (api_node.cluster.kubernetes.version, marks::pending(marks::APPLY));
    let mut script = with_clients().set("MARKER", &marker).include(template!("cluster/apply.sh"));
    let mut words = [
        "kubeadm",
        "upgrade",
        "apply",
        &version.to_string(),
        "--yes",
        // etcd has moved already, and kubeadm would first copy all of its data.
        "--etcd-upgrade=false",
        &ignore_flag(api_node.cluster),
        "--patches",
        PATCHES,
    ]
    .map(String::from)
    .to_vec();
    if version.minor >= minors::UPGRADE_PHASES_FROM {
        // Its checks ran on every node before the first change, and are of no use after the last.
        // kubeadm would put CoreDNS back to its own settings, and may bring back a kube-proxy that was removed.
        words.push(format!(
            "--skip-phases=preflight,{}",
            if api.daemon_set("kube-proxy").is_some() { "addon/coredns" } else { "addon" }
        ));
    } else if api.coredns.is_some() {
        script = script.command(["keep_coredns"]);
    }
    let title = format!("Record {version} as the cluster's version, and upgrade kubeadm's add-ons");
    let mut finish = with_clients().include(template!("cluster/coredns-image.sh"));
    if api.coredns.is_some() {
        finish = finish.command(["upgrade_coredns", &images::configuration_file(version)]);
    }
    let finish = api_node.run("Move CoreDNS to kubeadm's image", finish.command(["rm", "-f", &marker]));
    [Some(api_node.run(title, script.command(words))), rollout, Some(finish)].into_iter().flatten().collect()
}

fn work() -> Script {
    with_clients().set("WORK", SWAP_DIR).set("MARKER", marks::pending(marks::SWAP))
}
