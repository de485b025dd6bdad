//! Compares each kubelet's settings with those that kubeadm generates from the inventory and the node's patches.

use std::net::SocketAddr;

use serde_json::Value;

use super::{files, kubelet};
use crate::action::api::serving_certificates;
use crate::action::control_plane::kubeadm_config::{self, PATCHES};
use crate::action::{Target, with_clients};
use crate::facts::{Facts, marks};
use crate::manifest;
use crate::manifest::settings::plain;
use crate::model::{Passthrough, Procedure};
use crate::plan::{Step, Task, Transition, Write};
use crate::support::shell::{Script, template};
use crate::support::yaml::{self, overlay};
use crate::support::{redact, secrets};

/// The kubelet does not start once these differ from what its state files say.
const POLICIES: [&str; 2] = ["cpuManagerPolicy", "memoryManagerPolicy"];
/// kubeadm chooses these for each node.
const PER_NODE_SETTINGS: [&str; 2] = ["resolvConf", "containerRuntimeEndpoint"];
/// The kubelet's /configz reports these differently from how they are written.
const UNREPORTED: [&str; 4] = ["apiVersion", "kind", "logging", "staticPodURLHeader"];

/// `base`, with the per-node settings taken from `present` unless the inventory (`written`) sets them.
pub fn with_per_node_settings(mut base: Passthrough, present: &Passthrough, written: &Passthrough) -> Passthrough {
    for key in PER_NODE_SETTINGS.into_iter().filter(|key| !written.contains_key(*key)) {
        base.insert(key.into(), present.get(key).cloned().unwrap_or_default());
    }
    base
}

/// The settings that the kubelet should have. `None` if the kubelet is not yet at the cluster's minor.
pub fn wanted(target: Target<'_>, facts: &Facts) -> Option<Passthrough> {
    let (present, kubernetes) = (kubelet::settings(target), &target.cluster.kubernetes);
    target.host.binary("kubelet").filter(|version| version.minor == kubernetes.version.minor)?;
    let mut wanted =
        with_per_node_settings(facts.generated.shared.as_ref()?.kubelet.clone(), &present, &kubernetes.kubelet);
    if kubelet::settings_file(target) != kubelet::SETTINGS {
        adapt_to_foreign_file(&mut wanted, &present, &kubernetes.kubelet);
    }
    let patches = kubeadm_config::all_patches(target).into_iter();
    for (path, patch) in patches.filter(|(path, _)| path.starts_with(&format!("{PATCHES}/kubeletconfiguration"))) {
        if path.contains("+json") {
            // A JSON patch is not evaluated here. kubeadm has already applied it, so keep the current values of its
            // keys.
            let keys: Vec<String> =
                present.keys().chain(wanted.keys()).filter(|key| patch.contains(&format!("/{key}"))).cloned().collect();
            wanted.extend(keys.into_iter().map(|key| (key.clone(), present.get(&key).cloned().unwrap_or_default())));
        } else {
            let patch = secrets::fill(&target.cluster.secrets, &patch).unwrap_or(patch);
            manifest::objects(&patch).into_iter().flatten().for_each(|document| overlay(&mut wanted, document));
        }
    }
    Some(plain(&wanted))
}

/// Adapts `wanted` to a file that kubeadm does not write. Such a file has the node's own address, and lacks kubeadm's
/// empty `logging`. Values stay as written, whereas kubeadm would drop a zero and reformat a duration.
fn adapt_to_foreign_file(wanted: &mut Passthrough, present: &Passthrough, written: &Passthrough) {
    wanted.shift_remove("logging");
    wanted.extend(present.get("address").map(|address| ("address".to_owned(), address.clone())));
    overlay(wanted, written.clone().into());
}

/// Whether the CPU or memory manager policy changes, or an earlier deploy drained the node for such a change.
pub fn needs_a_drain(target: Target<'_>) -> bool {
    let policies = |settings: &Passthrough| {
        POLICIES.map(|key| settings.get(key).and_then(Value::as_str).unwrap_or("none").to_lowercase())
    };
    let turn = target.facts.node(target.name()).and_then(|live| live.unfinished_turn());
    turn == Some(Procedure::Deploy) && target.host.is_member()
        || wanted(target, target.facts).is_some_and(|wanted| policies(&wanted) != policies(&kubelet::settings(target)))
}

/// Removes the saved hand-made settings that now equal the cluster's. They would hide a later change to the cluster's
/// value.
pub fn drop_redundant_kept_settings(target: Target<'_>) -> Option<Step> {
    let (path, stored) = (kubelet::kept_file(), plain(&target.facts.api.as_ref()?.kubelet));
    let kept: Passthrough = serde_yaml::from_str(target.host.content(&path)?).ok()?;
    let own = Passthrough::from_iter(plain(&kept).into_iter().filter(|(key, value)| stored.get(key) != Some(value)));
    match own.len() {
        0 => Some(target.run("Remove the kubelet's needless patch", Script::new().command(["rm", "-f", &path]))),
        count => target.write(Write::new(path, yaml::emit(&own.into()))).filter(|_| count < kept.len()),
    }
}

/// Writes the kubelet's new settings and restarts it. The pods keep running.
pub fn reconfigure(api_node: Target<'_>, target: Target<'_>, facts: &Facts) -> Vec<Step> {
    let (present, Some(wanted)) = (plain(&kubelet::settings(target)), wanted(target, facts)) else { return Vec::new() };
    if present == wanted && !target.host.needs_reload(marks::KUBELET) && !files::is_changed_for(target, "kubelet") {
        return Vec::new();
    }
    let port = wanted.get("port").and_then(Value::as_u64).and_then(|port| port.try_into().ok()).unwrap_or(10250);
    let mut shown = Value::from(wanted.clone());
    secrets::conceal(&target.cluster.secrets, &mut shown);
    let file = Write {
        previous: Some(yaml::emit(&redact::document(&present.clone().into(), &shown, &target.cluster.secrets))),
        marker: Some(marks::pending(marks::KUBELET)),
        ..Write::new(kubelet::settings_file(target), yaml::emit(&shown))
    };
    let restart = Script::new()
        .set("SERVICE", "kubelet")
        .set("RELOAD", "restart")
        .include(template!("host/put-back.sh"))
        .include(template!("host/or-undo.sh"));
    let restart = match needs_a_drain(target) {
        true => restart
            .set("ROOT", kubelet::root_dir(target))
            .include(template!("host/manager-states.sh"))
            .note(format!(
                "Stops the kubelet, and deletes cpu_manager_state and memory_manager_state in {}",
                kubelet::root_dir(target)
            ))
            .command(["forget_placements"]),
        false => restart,
    };
    let restart = restart
        .command(["systemctl", "restart", "kubelet"])
        .command(["kubelet_serves", &SocketAddr::new(target.node.internal_address, port).to_string()]);
    let is_new = |key: &String| present.get(key) != wanted.get(key) && !UNREPORTED.contains(&key.as_str());
    let settings = wanted.keys().filter(|key| is_new(key)).map(|key| (key.clone(), shown[key].clone()));
    let task = Task::ConfirmKubelet { node: target.name().clone(), settings: settings.collect() };
    let ask = with_clients().command(["api", &format!("/api/v1/nodes/{}/proxy/configz", target.name())]);
    let restart = [
        Step::write(target.name(), file),
        target
            .finish(marks::KUBELET, "Restart the kubelet", restart)
            .disrupts(kubelet::RESTART)
            .leaves(Transition::ServiceRestarted)
            .fix("correct services.kubeadm_kubelet; the previous settings are back"),
    ];
    let confirm = [
        Step::wait("the kubelet answers the API server", api_node.name(), 120, ask.clone()),
        Step::fetch("Confirm that the kubelet runs with them", api_node.name(), 0, ask, task).fix(
            "a flag in the kubelet's systemd unit or in /etc/default/kubelet overrides a setting; remove that flag",
        ),
    ];
    restart.into_iter().chain(serving_certificates::approve(api_node, target, facts)).chain(confirm).collect()
}
