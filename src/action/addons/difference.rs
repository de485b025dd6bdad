//! What the plan says of a release that is about to change.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::facts::{Facts, Release};
use crate::manifest::difference::{Objects, fields, shown};
use crate::model::{Addon, Cluster};
use crate::support::{redact, secrets};

/// The add-on with dummy secrets. Comparing its rendering with the real one shows which fields derive from a secret.
pub fn without_secrets(cluster: &Cluster, addon: &Addon) -> Addon {
    let dummies = cluster.secrets.keys().map(|name| (name.clone(), "stand-in".to_owned())).collect();
    let values = secrets::revealed(&dummies, &addon.values.clone().into());
    Addon { values: values.as_object().cloned().unwrap_or_default(), ..addon.clone() }
}

/// A diff of the release's objects. Empty for a first install, or if the chart could not be rendered.
pub fn of_objects(cluster: &Cluster, facts: &Facts, addon: &Addon) -> String {
    let Some((release, preview)) = facts.release(addon).zip(facts.previews.get(&addon.name)) else {
        return String::new();
    };
    let without_secrets = facts.previews_without_secrets.get(&addon.name).map_or("", |preview| &preview.text);
    let [old, new, without_secrets] = [release.applied_manifest(), &preview.text, without_secrets]
        .map(|manifest| Objects::read(manifest, &addon.namespace));
    old.difference(&new, &without_secrets, &old_secrets(cluster, addon, release))
}

/// The workloads whose pod template changes. If no template is known to change, returns all workloads, because a
/// controller may restart any of them.
pub fn restarting_workloads(facts: &Facts, addon: &Addon, release: &Release) -> Vec<String> {
    let old = Objects::read(release.applied_manifest(), &addon.namespace);
    let new = Objects::read(facts.previews.get(&addon.name).map_or("", |preview| &preview.text), &addon.namespace);
    let (changed, same): (Vec<_>, Vec<_>) =
        old.workloads().partition(|name| old.pod_template(name) != new.pod_template(name));
    if changed.is_empty() { same } else { changed }.into_iter().map(ToString::to_string).collect()
}

/// The installed release's secret values, both plain and in base64, so that the diff can hide them.
fn old_secrets(cluster: &Cluster, addon: &Addon, release: &Release) -> Vec<String> {
    let redacted = redact::document(&release.values, &Value::from(addon.values.clone()), &cluster.secrets);
    let public = fields(&redacted);
    let hidden = fields(&release.values).into_iter().filter(|(path, value)| public.get(path) != Some(value));
    let hidden = hidden.map(|(_, value)| shown(value)).filter(|value| !value.is_empty());
    hidden.flat_map(|value| [BASE64_STANDARD.encode(&value), value]).collect()
}
