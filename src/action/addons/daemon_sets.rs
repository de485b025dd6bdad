//! Converts an add-on's DaemonSets to OpenKruise's kind and back, and waits for their rollout.

use super::difference;
use crate::action::api::{node, settings};
use crate::action::{Target, with_clients};
use crate::facts::Facts;

use crate::manifest::{identities, kruise};
use crate::model::Addon;
use crate::plan::Step;
use crate::support::digest::Digest;
use crate::support::shell::template;

pub fn impact(facts: &Facts, addon: &Addon) -> Option<String> {
    let workloads = difference::restarting_workloads(facts, addon, facts.release(addon)?);
    let named = if workloads.is_empty() { String::new() } else { format!(": {}", workloads.join(", ")) };
    let when = if leaving(facts, addon).is_empty() { "may restart" } else { "will restart, as its rollout allows" };
    Some(format!("pods of the add-on {} {when}{named}", addon.name))
}

/// The resource and name of each DaemonSet that changes between the built-in kind and OpenKruise's kind.
pub fn leaving(facts: &Facts, addon: &Addon) -> Vec<(&'static str, String)> {
    let (api, resource) =
        if addon.is_on_kruise() { ("apps/v1", "daemonsets.apps") } else { (kruise::API, "daemonsets.apps.kruise.io") };
    let stays = facts.previews.get(&addon.name).map(|preview| identities(&preview.text)).unwrap_or_default();
    let present = facts.release(addon).into_iter().flat_map(|release| identities(&release.manifest));
    let moved = present.filter(|object| object.0 == api && object.1 == "DaemonSet" && !stays.contains(object));
    // A DaemonSet that the chart no longer has is not converted: Helm deletes it, with its pods.
    let is_kept =
        |name: &String| stays.is_empty() || stays.iter().any(|(_, kind, other)| kind == "DaemonSet" && other == name);
    moved.map(|(_, _, name)| name).filter(is_kept).map(|name| (resource, name)).collect()
}

/// Helm cannot wait for an OpenKruise DaemonSet. So wait here, and record in the cluster which release has rolled out.
pub fn await_rollout(api_node: Target<'_>, facts: &Facts, addon: &Addon, digest: &str, is_changed: bool) -> Vec<Step> {
    if !addon.is_on_kruise() {
        return Vec::new();
    }
    let (name, wait) = (format!("rollout-{}", Digest::of(&addon.name).short()), vec![is_rolled_out(api_node, addon)]);
    let noted = settings::once(api_node, facts, (&name, "its rollout"), digest, wait.clone());
    if noted.is_empty() && is_changed { wait } else { noted }
}

fn is_rolled_out(api_node: Target<'_>, addon: &Addon) -> Step {
    let script = with_clients()
        .set("NAMESPACE", &addon.namespace)
        .set("RELEASE", &addon.name)
        .include(template!("cluster/kruise-rollout.sh"));
    let seconds = node::rollout_seconds(api_node.cluster);
    Step::wait(format!("the DaemonSets of {} are rolled out", addon.name), api_node.name(), seconds, script).fix(
        format!(
            "see `kubectl -n {} describe pod` for the pod named above, or the log of kruise-controller-manager",
            addon.namespace
        ),
    )
}
