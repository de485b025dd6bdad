//! Plugins that are a list of steps.

use serde_json::json;

use super::helm;
use crate::action::{Target, with_clients};
use crate::facts::{Facts, Release};
use crate::manifest::Pipeline;
use crate::manifest::scheduling::Placements;
use crate::model::{Cluster, Plugin, PluginFile, PluginStep, Scope};
use crate::plan::{Step, Write};
use crate::support::digest::Digest;

const RECEIPTS: &str = "/var/lib/kubelift/plugins";

/// The plugins to install. A CNI plugin is left out if the cluster already has a pod network from another source.
pub fn all<'a>(cluster: &'a Cluster, facts: &'a Facts) -> impl Iterator<Item = &'a Plugin> {
    let has_network = facts.has_pod_network();
    let is_begun = move |plugin: &Plugin| {
        let on_a_host = |file| facts.hosts.values().any(|host| host.content(&receipt(plugin, file).path).is_some());
        let is_released = |step: &PluginStep| matches!(step, PluginStep::Helm(addon) if facts.release(addon).is_some_and(Release::is_ours));
        plugin.files().any(on_a_host) || plugin.steps.iter().any(is_released)
    };
    cluster.plugins.iter().filter(move |plugin| !plugin.is_cni || !has_network || is_begun(plugin))
}

pub fn install(api_node: Target<'_>, facts: &Facts, plugin: &Plugin) -> Vec<Step> {
    let of_step = |step: &PluginStep| match step {
        PluginStep::Helm(addon) => helm::install(api_node, facts, addon),
        PluginStep::File(file) => put_and_apply(api_node, facts, plugin, file),
    };
    plugin.steps.iter().flat_map(of_step).collect()
}

/// Makes the Jobs and Pods in the plugins' files keep the placement with which they were last applied.
pub fn keep_placements(cluster: &mut Cluster, facts: &Facts) {
    for plugin in &mut cluster.plugins {
        let receipts = Vec::from_iter(plugin.files().map(|file| receipt(plugin, file).path));
        let files = plugin
            .steps
            .iter_mut()
            .filter_map(|step| if let PluginStep::File(file) = step { Some(file) } else { None });
        for (file, receipt) in files.zip(receipts) {
            let applied = facts.hosts.values().find_map(|host| host.content(&receipt));
            let Some(applied) = applied.filter(|_| file.apply.as_ref().is_some_and(|it| it.command.is_none())) else {
                continue;
            };
            let name = file.content.strip_prefix("<secret:").and_then(|rest| rest.strip_suffix('>'));
            let content = name.and_then(|name| cluster.secrets.get_mut(name)).unwrap_or(&mut file.content);
            let kept = Pipeline { placed: Some(Placements::in_manifest(applied)), ..Pipeline::default() }.run(content);
            *content = kept.text;
            file.outcome.warnings.extend(kept.warnings);
        }
    }
}

/// Writes a plugin's file and applies it. The receipts are written last, so an interrupted run repeats every step.
fn put_and_apply(api_node: Target<'_>, facts: &Facts, plugin: &Plugin, file: &PluginFile) -> Vec<Step> {
    let within =
        |scope: &Scope| Vec::from_iter(Target::all(api_node.cluster, facts).filter(|target| scope.holds(target.node)));
    let holders = within(&file.on);
    // The receipt's name covers only the placeholder of a secret command, so the command gets a receipt of its own.
    let command = file.apply.iter().flat_map(|apply| &apply.command).find(|line| line.starts_with("<secret:"));
    let command = command.map(|marker| Write::new(format!("{}.command", receipt(plugin, file).path), marker));
    let records = Vec::from_iter(command.into_iter().chain([receipt(plugin, file)]));
    let is_due = |target: &&Target<'_>| records.iter().any(|record| target.write(record.clone()).is_some());
    let due = Vec::from_iter(holders.iter().filter(is_due).map(|target| target.name()));
    let receipts =
        Vec::from_iter(due.iter().flat_map(|node| records.iter().map(|record| Step::write(node, record.clone()))));
    if receipts.is_empty() {
        return receipts;
    }
    let content = Write::new(&file.destination, &file.content).private();
    // Invalidate the receipt first. Otherwise, reverting to the earlier file after a failure would look like no change.
    let void = Write { content: "being changed\n".into(), ..receipt(plugin, file) };
    let mut steps: Vec<Step> =
        due.iter().flat_map(|node| [&void, &content].map(|file| Step::write(node, file.clone()))).collect();
    if let Some(apply) = &file.apply {
        let script = match &apply.command {
            Some(line) => with_clients().shell(&[], line),
            None => with_clients().command(["kubectl", "apply", "-f", &file.destination]),
        };
        let one = holders.iter().copied().find(|target| target.node.control_plane).unwrap_or(api_node);
        let targets = apply.on.as_ref().map_or(vec![one], within);
        let (title, fix) =
            (format!("Apply {}", file.destination), format!("check that step of plugins.{}", plugin.name));
        let changes = &file.outcome.changes;
        steps.extend(
            targets
                .iter()
                .map(|target| Step { changes: changes.clone(), ..target.run(&title, script.clone()).fix(&fix) }),
        );
    }
    [steps, receipts].concat()
}

/// Records what was applied. The receipt is a private copy of the file, because a digest in the plan could leak a
/// secret.
fn receipt(plugin: &Plugin, file: &PluginFile) -> Write {
    let name =
        Digest::of(json!([file.destination, file.apply.as_ref().map(|apply| &apply.command)]).to_string()).short();
    Write::new(format!("{RECEIPTS}/{}-{name}", plugin.name), &file.content).private()
}
