//! Replaces one node's control plane without an outage.

pub mod certificates;
pub mod encryption;
pub mod endpoint;
pub mod files;
pub mod kubeadm;
pub mod kubeadm_config;
pub mod kubeconfig;
pub mod manifests;
pub mod trial;

use super::control_plane::kubeadm::ignore_flag;
use super::control_plane::kubeadm_config::PATCHES;
use super::host::{binaries, containerd, images};
use super::{Target, etcd, with_clients};
use crate::facts::marks::{self, SWAP_DIR};
use crate::facts::{ApiFacts, Facts, manifest_path, version_in, with_generator};
use crate::manifest::StaticPod;
use crate::model::{Version, minors};
use crate::plan::{Step, Transition};
use crate::support::shell::{Script, template};

pub const ELECTION: &str = "controllers may pause for 15 s while another takes the lead";

/// The oldest of its Kubernetes components. On trial they are not yet at any version of their own.
pub fn version(target: Target<'_>) -> Option<Version> {
    let tags = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"]
        .map(|name| version_in(target.host.static_pod(name)?.tag()));
    tags.into_iter().flatten().chain(target.host.api_server).min().filter(|_| trial::version(target).is_none())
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
    let version = target.cluster.kubernetes.version;
    let script = with_generator(next_manifests(), target.name(), target.host.api_address(target.node))
        .note("Reads kubeadm's stored configuration into kubeadm.yaml, in a scratch directory")
        .command(["write_configuration", &version.to_string()]);
    let script = generate(script, "kubeadm.yaml", &target.host.among(&StaticPod::COMPONENTS)).command([
        "kubeadm",
        "certs",
        "renew",
        "all",
        "--config",
        "kubeadm.yaml",
    ]);
    let title = format!("Have kubeadm make the manifests of {version} and renew the certificates");
    target.run(title, script).leaves(Transition::Generated(version))
}

/// Readies a restart in which `components` get the manifests that kubeadm makes of `configuration`.
fn generate(script: Script, configuration: &str, components: &[&str]) -> Script {
    let phase = |words: [&'static str; 2]| {
        ["generate", "kubeadm", "init", "phase"].into_iter().chain(words).chain([
            "--config",
            configuration,
            "--dry-run",
        ])
    };
    script
        .command(phase(["control-plane", "all"]))
        .command(phase(["etcd", "local"]))
        .note(format!("Keeps their manifests in {SWAP_DIR}/new, for the restart"))
        .command(["same_manifests"])
        .command(["take"].iter().chain(components))
}

pub fn prepare_etcd(target: Target<'_>, version: Version) -> Step {
    let (image, tag) = (etcd_image(target, version), etcd_tag(version));
    let script = images::with_pull(next_manifests()).note(format!("Pulls {image}"));
    target
        .run(
            format!("Make manifests with etcd {tag} or later"),
            script.command(["pull", &image]).command(["raise_etcd", &tag]),
        )
        .fix(format!("put {image} in the registry"))
        .leaves(Transition::EtcdRaised(version))
}

/// From where the node's present one came.
pub fn etcd_image(target: Target<'_>, version: Version) -> String {
    image(target, "etcd", &etcd_tag(version))
}

fn image(target: Target<'_>, component: &str, tag: &str) -> String {
    let name = target.host.static_pod(component).map(|pod| pod.image.replace(&format!(":{}", pod.tag()), ""));
    format!("{}:{tag}", name.unwrap_or_else(|| format!("{}/{component}", target.cluster.kubernetes.image_repository)))
}

pub fn etcd_tag(version: Version) -> String {
    format!("{}.{}.{}-0", version.major, version.minor, version.patch)
}

/// Waits until the control plane can spare a node.
pub fn is_whole(on: Target<'_>, facts: &Facts) -> [Step; 2] {
    [etcd::is_healthy(on), servers_are_ready(on, facts)]
}

/// The waits before `components` stop. What is down already costs nothing more, and would only wait for itself.
pub fn can_spare(target: Target<'_>, facts: &Facts, components: &[&str]) -> Vec<Step> {
    let serving = [("etcd", target.host.etcd.healthy), ("kube-apiserver", target.host.api_server.is_some())];
    let waits = is_whole(target, facts).into_iter().zip(serving);
    waits.filter(|(_, (name, serves))| *serves && components.contains(name)).map(|(wait, _)| wait).collect()
}

fn servers_are_ready(on: Target<'_>, facts: &Facts) -> Step {
    let ready = with_servers(with_clients(), on, facts).include(template!("cluster/servers-ready.sh"));
    Step::wait("every API server is ready", on.name(), 180, ready).leaves(Transition::ServersReady)
}

fn with_servers(script: Script, on: Target<'_>, facts: &Facts) -> Script {
    let members = Target::all(on.cluster, facts).filter(|target| target.host.is_control_plane());
    script.set_lines("SERVERS", members.map(|target| target.host.api_address(target.node)))
}

/// It takes three control planes to spare one.
fn takes_the_api_down(facts: &Facts) -> bool {
    facts.hosts.values().filter(|host| host.is_control_plane()).count() < 3
}

/// With `restart` between the two, so that it lasts until the nodes follow the Services again: pods may move next.
fn until_watched_again(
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

/// Restarts the whole control plane, if any of the readied manifests is new.
pub fn swap_changed(target: Target<'_>, facts: &Facts) -> Step {
    swap(target, facts, &StaticPod::COMPONENTS, |script| script.command(["swap_changed_manifests"]))
}

/// For one that was cut off.
pub fn finish_swap(target: Target<'_>, facts: &Facts) -> Vec<Step> {
    [can_spare(target, facts, &StaticPod::COMPONENTS), vec![swap_changed(target, facts)]].concat()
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

/// Audit events that it sends in batches would be lost.
fn may_be_killed(target: Target<'_>) -> bool {
    let batches = |server: StaticPod| {
        server.flag("audit-webhook-config-file").is_some() || server.flag("audit-log-mode") == Some("batch")
    };
    target.cluster.masters().count() == 1 && !target.host.static_pod("kube-apiserver").is_some_and(batches)
}

/// Those that restart with these. An API server has no etcd but its own node's, so it is withdrawn while that restarts.
pub fn restarted_with(target: Target<'_>, components: &[&str]) -> Vec<&'static str> {
    let is_due = |name: &&str| {
        components.contains(name)
            || target.host.is_half_swapped()
            || *name == "kube-apiserver" && components.contains(&"etcd")
    };
    target.host.among(&StaticPod::COMPONENTS).into_iter().filter(is_due).collect()
}

/// For a node that an earlier part of the same run has brought back, whatever was observed of it.
pub fn restart_api_server_again(target: Target<'_>, facts: &Facts) -> [Step; 2] {
    let restart = swap(target, facts, &["kube-apiserver"], |script| script.command(["swap_manifests"]));
    [servers_are_ready(target, facts), restart]
}

/// Restarts `components`, in the order of `StaticPod::COMPONENTS`, from manifests that an earlier step has readied.
pub fn restart(target: Target<'_>, facts: &Facts, components: &[&'static str]) -> Vec<Step> {
    let restart = swap(target, facts, components, |script| script.command(["swap_manifests"]));
    [can_spare(target, facts, components), vec![restart]].concat()
}

fn swap(target: Target<'_>, facts: &Facts, components: &[&'static str], call: impl Fn(Script) -> Script) -> Step {
    let components = &target.host.among(components);
    let script = swapping(target, components)
        .note(format!("Replaces {}, and goes back if that does not come up", paths(components)));
    let leads = components.contains(&"kube-controller-manager");
    let script = if leads {
        script.note("Releases the controller manager's lease once it has stopped, if it was the leader")
    } else {
        script
    };
    let (script, impact) = match components.contains(&"kube-apiserver") {
        true => (until_watched_again(script, target, facts, call), impact(facts)),
        false => (call(script), ELECTION.into()),
    };
    target
        .run(format!("Restart {}", components.join(", ")), script)
        .fix(format!("see /var/log/pods on the node; the manifests from before and after are in {SWAP_DIR}"))
        .disrupts(impact)
        .leaves(Transition::Restarted(components.to_vec()))
}

/// Readies a restart that changes no manifest.
pub fn keep_manifests(target: Target<'_>) -> Step {
    target.run("Keep a copy of the manifests", next_manifests().command(["same_manifests"]))
}

/// The start of a script that stops `components` after `keep_manifests`, and has `bring_back` for later.
pub fn withdrawn(target: Target<'_>, components: &[&str]) -> Script {
    let components = &target.host.among(components);
    swapping(target, components).note(format!("Takes away {}", paths(components))).command(["withdraw"])
}

/// It fails /readyz for a while first, so the balancers send it no more requests. A deploy brings it back.
pub fn withdraw_api_server(target: Target<'_>) -> Vec<Step> {
    if target.host.api_server.is_none() || !target.host.unit("kubelet").active {
        return Vec::new();
    }
    let withdraw = target.run("Withdraw the API server", withdrawn(target, &StaticPod::COMPONENTS[1..]));
    vec![keep_manifests(target), withdraw.disrupts("watches on the API reconnect").leaves(Transition::Withdrawn)]
}

/// What users notice of a restart that takes an API server with it.
pub fn impact(facts: &Facts) -> String {
    String::from(if takes_the_api_down(facts) {
        "the API is down for up to half a minute each time: it takes three control-plane nodes to spare one"
    } else {
        "watches on the API reconnect, and controllers may pause for 15 s while another takes the lead"
    })
}

pub(super) fn next_manifests() -> Script {
    work().include(template!("cluster/next-manifests.sh"))
}

/// `start` with the functions that stop and watch this node's static pods.
pub fn with_static_pods(start: Script, target: Target<'_>) -> Script {
    start
        .set("API_SERVER", target.host.api_address(target.node))
        .set("NODE", target.name())
        .set("CONTAINERD_STATE", containerd::state_dir(target))
        .include(template!("cluster/static-pods.sh"))
}

/// Until 1.33, kubeadm ends without a look at most of the static pods that it has made.
pub fn comes_up(target: Target<'_>) -> Option<Step> {
    let script = with_static_pods(with_clients(), target);
    let script = StaticPod::COMPONENTS[1..].iter().fold(script, |script, name| script.command(["comes_up", name]));
    let is_due = target.node.control_plane && target.cluster.kubernetes.version.minor < minors::AWAITS_ALL_PODS_FROM;
    is_due.then(|| target.run("Wait until its control plane is up", script).only_reads())
}

fn paths(components: &[&str]) -> String {
    manifest_path(&if let [one] = components { (*one).into() } else { format!("{{{}}}", components.join(",")) })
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

/// kubeadm finds every manifest as it would write it, so what is left for it is the stored configuration, its RBAC
/// rules and kube-proxy.
///
/// While a node's kube-proxy restarts, its rules go stale. So no pod is replaced or evicted until that `rollout` ends.
pub fn apply(api_node: Target<'_>, api: &ApiFacts, rollout: Vec<Step>) -> Vec<Step> {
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
    let has_phases = version.minor >= minors::UPGRADE_PHASES_FROM;
    // kubeadm would point it at the endpoint, which is then often a single control plane.
    let keeps_proxy = api.kube_proxys_own_server().is_some() && has_phases;
    if has_phases {
        // Its checks ran on every node before the first change, and are of no use after the last.
        // kubeadm would put CoreDNS back to its own settings, and may bring back a kube-proxy that was removed.
        words.push(format!(
            "--skip-phases=preflight,{}",
            if api.daemon_set("kube-proxy").is_some() && !keeps_proxy { "addon/coredns" } else { "addon" }
        ));
    } else if api.coredns.is_some() {
        script = script.command(["keep_coredns"]);
    }
    let title = format!("Record {version} as the cluster's version, and upgrade kubeadm's add-ons");
    let mut finish = with_clients().include(template!("cluster/coredns-image.sh"));
    if api.coredns.is_some() {
        finish = finish.command(["upgrade_coredns", &images::configuration_file(version)]);
    }
    let finish = api_node.finish(marks::APPLY, "Move CoreDNS to kubeadm's image", finish);
    script = script.command(words);
    if keeps_proxy {
        script = script
            .include(template!("cluster/set-image.sh"))
            .note("Gives kube-proxy its new image, and keeps its settings");
        script = script.command(["set_image", "daemonset/kube-proxy", &images::configuration_file(version)]);
    }
    let apply = api_node.run(title, script).leaves(Transition::Recorded(version));
    let apply = apply.disrupts("kube-proxy's and CoreDNS's pods are replaced in turn");
    [vec![apply], rollout, vec![finish]].concat()
}

fn work() -> Script {
    with_clients().set("WORK", SWAP_DIR).set("MARKER", marks::pending(marks::SWAP))
}
