//! A plugin's `installation.procedures`: its `template`, `config` and `helm` steps.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::files::{Files, Reading};
use super::scope::Roster;
use super::{access, addons};
use crate::inventory::yaml::field::Field;
use crate::inventory::yaml::merge;
use crate::model::{Addon, Apply, Chart, Cni, Plugin, PluginFile, PluginStep, Scope, is_word};
use crate::support::yaml::error::InventoryError;
use crate::support::yaml::parse;
use crate::support::yaml::tree::{Kind, Position, Step, Tree, dotted};

const FILE_KEYS: [&str; 12] = [
    "source",
    "secret",
    "destination",
    "do_render",
    "apply_required",
    "apply_command",
    "destination_groups",
    "destination_pools",
    "destination_nodes",
    "apply_groups",
    "apply_pools",
    "apply_nodes",
];

pub fn read(section: &Field, roster: &Roster, files: &mut Files) -> Vec<Plugin> {
    let own = section
        .entries()
        .into_iter()
        .filter(|(name, field)| Cni::of_key(name).is_none() && !addons::has_chart(name, field));
    let mut plugins: Vec<Plugin> = own.filter_map(|(name, field)| plugin(name, &field, roster, files)).collect();
    let mut written = HashSet::new();
    for (plugin, file) in plugins.iter().flat_map(|plugin| plugin.files().map(move |file| (plugin, file))) {
        if !written.insert((&file.destination, format!("{:?}", file.on))) {
            let field = section.entries().into_iter().find(|(name, _)| *name == plugin.name);
            field.iter().for_each(|(_, field)| {
                field.fail_key(format!("two steps write {}; give one its own `destination`", file.destination))
            });
        }
    }
    plugins.sort_by(|a, b| (a.priority, &a.name).cmp(&(b.priority, &b.name)));
    plugins
}

/// Unknown keys of a plugin are allowed, because they are data for its templates.
fn plugin(name: &str, field: &Field, roster: &Roster, files: &mut Files) -> Option<Plugin> {
    let (install, listed) = (field.get("install").flag(), field.get("installation").get("procedures").items());
    if install != Some(true) || listed.is_empty() {
        if install != Some(false) && !field.entries().is_empty() {
            let reason =
                if listed.is_empty() { "it has neither a `chart` nor steps" } else { "steps need `install: true`" };
            field.warn(format!("accepted, but not applied: {reason}"));
        }
        return None;
    }
    if !is_word(name, "._-") {
        field.fail_key("a plugin's name has only letters, digits, `.`, `_` and `-`");
    }
    let is_cni = field.get("cni").flag() == Some(true);
    let priority =
        addons::priority(&field.get("installation").keys(&["priority", "procedures"], &["registry"]), is_cni);
    files.pipeline.assume_no_side_effects = field.get("assumeNoSideEffects").flag() == Some(true);
    let mut steps = Vec::new();
    for item in listed {
        let item = item.keys(&["template", "config", "helm"], &["expect", "python", "shell", "ansible", "thirdparty"]);
        for (kind, step) in item.entries() {
            match kind {
                "helm" => steps.extend(helm(step, priority, &files.dir).map(PluginStep::Helm)),
                "template" | "config" => steps.extend(file(step, roster, files).into_iter().map(PluginStep::File)),
                _ => {}
            }
        }
    }
    Some(Plugin { name: name.to_owned(), priority, is_cni, steps })
}

fn file(step: Field, roster: &Roster, files: &mut Files) -> Vec<PluginFile> {
    let step = step.of_any_form();
    let source = if step.is_map() { step.clone().keys(&FILE_KEYS, &["sudo"]).get("source") } else { step.clone() };
    let scope = |keys| Some(roster.selected(&step, keys)).filter(|scope| !scope.is_empty());
    let on = scope(["destination_groups", "destination_pools", "destination_nodes"]).unwrap_or(Scope::CONTROL_PLANES);
    let apply = Apply {
        command: step.get("apply_command").text().map(str::to_owned),
        on: scope(["apply_groups", "apply_pools", "apply_nodes"]),
    };
    let apply = Some(apply).filter(|_| step.get("apply_required").flag() != Some(false));
    let is_path = |text: &str| {
        text.starts_with('/') && !text.ends_with('/') && !text.contains("/..") && !text.contains(char::is_control)
    };
    let destination = step.get("destination").text_if(is_path, "the absolute path of a file");
    let is_template = step.get("do_render").flag() != Some(false);
    let is_secret = step.get("secret").flag() != Some(false);
    let sources = matching(&source.clone().required("name the file"), &files.dir);
    if sources.len() > 1 && destination.is_some() {
        step.get("destination").fail("`source` matches several files, so leave this out");
    }
    let read = |path: &PathBuf| {
        let name = path.file_name()?.to_string_lossy();
        let default = format!("/etc/kubernetes/{}", name.strip_suffix(".j2").filter(|_| is_template).unwrap_or(&name));
        let destination = destination.map_or(default, str::to_owned);
        let is_manifest = apply.as_ref().is_some_and(|apply| apply.command.is_none());
        let mut outcome = files.read_manifest(&source, path, Reading { is_template, is_manifest, is_secret })?;
        let content = std::mem::take(&mut outcome.text);
        Some(PluginFile { content, outcome, destination, on: on.clone(), apply: apply.clone() })
    };
    sources.iter().filter_map(read).collect()
}

fn matching(source: &Field, dir: &Path) -> Vec<PathBuf> {
    let Some(path) = source.local_path(dir) else { return Vec::new() };
    // Only the path written in the inventory is a glob pattern, so the inventory's directory is escaped.
    let escaped = PathBuf::from(glob::Pattern::escape(&dir.to_string_lossy()));
    let pattern = path.strip_prefix(dir).map_or(path.clone(), |rest| escaped.join(rest));
    let found: Vec<PathBuf> = glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten().collect();
    if found.is_empty() {
        source.fail(format!("there is no {}; a relative path starts at the inventory's directory", path.display()));
    }
    found
}

fn helm(step: Field, priority: i64, dir: &Path) -> Option<Addon> {
    let own = ["chart_path", "release", "namespace", "values", "values_file"];
    let step = step.keys(&[&own[..], &access::KEYS].concat(), &["take_ownership"]);

    let (namespace, values) =
        (addons::namespace(&step).unwrap_or("default").to_owned(), step.get("values").passthrough());
    let chart = addons::chart(&step.get("chart_path").required("name the chart's directory, archive or URL"), dir)?;
    let access = access::of_chart(&step, "chart_path", dir);
    let named = step.get("release").text().map(str::to_owned).or_else(|| {
        let Chart::Local(dir) = &chart else { return None };
        document(&dir.join("Chart.yaml")).ok()?.get("name").as_text().map(str::to_owned)
    });
    let Some(name) = named.filter(|name| addons::is_release_name(name)) else {
        return step
            .get("release")
            .refuse("name the release: up to 53 characters, a-z and 0-9, with `-` or `.` between them");
    };
    Some(Addon { values, priority, access, ..Addon::new(&name, chart, &namespace) })
}

/// Merges each step's `values` over its `values_file`. Returns the source positions that mark the values from those
/// files.
pub fn take_in_values_files(root: &mut Tree, dir: &Path, errors: &mut Vec<InventoryError>) -> Vec<Position> {
    let mut positions = Vec::new();
    root.walk(&mut Vec::new(), &mut |path, step| {
        if !matches!(path, [Step::Key("plugins"), _, Step::Key("installation"), _, _, Step::Key("helm")]) {
            return;
        }
        let Kind::Map(entries) = &mut step.kind else { return };
        let Some(name) = entries.shift_remove("values_file").filter(|name| !name.is_null()) else { return };
        match document(&dir.join(name.as_text().unwrap_or_default())) {
            Ok(mut below) => {
                below.walk(&mut Vec::new(), &mut |_, tree| tree.origin = name.origin);
                positions.extend(name.origin.map(|origin| origin.value));
                let values = entries.entry("values".into()).or_default();
                *values = merge::merge(below, std::mem::take(values));
            }
            Err(problem) => {
                let (path, text) = (format!("{}.values_file", dotted(path)), name.as_text().map(str::to_owned));
                errors.push(InventoryError { line: name.line(), path, text, problem: problem.to_string() });
            }
        }
    });
    positions
}

fn document(path: &Path) -> Result<Tree, crate::inventory::InventoryErrors> {
    parse::document(path, &crate::inventory::read_text(path)?)
}
