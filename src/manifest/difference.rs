//! How the objects of a release would change, field by field, without revealing any secret.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::Value;

use super::{each_object, text};
use crate::model::WorkloadName;
use crate::support::diff;

const MOST_LINES: usize = 60;
const HIDDEN: &str = "(hidden)";

/// Each leaf value, by its path.
pub type Fields<'a> = IndexMap<String, &'a Value>;

/// The objects that Helm stores in a release, by kind and name.
pub struct Objects(IndexMap<WorkloadName, Value>);

impl Objects {
    pub fn read(manifest: &str, default_namespace: &str) -> Self {
        let is_kept =
            |object: &Value| object["kind"].is_string() && object["metadata"]["annotations"]["helm.sh/hook"].is_null();
        let named = |object: Value| {
            let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or(default_namespace).to_owned();
            (WorkloadName { kind, namespace, name }, object)
        };
        Self(each_object(manifest).into_iter().flatten().filter(is_kept).map(named).collect())
    }

    /// Those with a pod template.
    pub fn workloads(&self) -> impl Iterator<Item = &WorkloadName> {
        self.0.keys().filter(|name| self.pod_template(name).is_some())
    }

    pub fn pod_template(&self, name: &WorkloadName) -> Option<&Value> {
        self.0.get(name)?.pointer("/spec/template").filter(|template| template["spec"]["containers"].is_array())
    }

    /// `without_secrets` is a second rendering of `new`, with dummy values for the secrets. A field that differs
    /// between the two derives from a secret or is random, and is hidden. So is a field whose old value contains one of
    /// `old_secrets`.
    pub fn difference(&self, new: &Self, without_secrets: &Self, old_secrets: &[String]) -> String {
        let mut described = String::new();
        for (name, object) in new.0.iter().filter(|(name, object)| self.0.get(*name) != Some(object)) {
            let old = self.0.get(name);
            // Helm does not store the CRDs from a chart's crds/ in the release, so they would always look new.
            if old.is_none() && name.kind == "CustomResourceDefinition" {
                continue;
            }
            let public = without_secrets.0.get(name).map(fields).unwrap_or_default();
            let lines = changed_fields(&old.map(fields).unwrap_or_default(), &fields(object), |path, old, new| {
                let is_data = name.kind == "Secret" && ["data.", "stringData."].iter().any(|key| path.starts_with(key));
                let was_secret =
                    old.map(shown).is_some_and(|old| old_secrets.iter().any(|secret| old.contains(secret)));
                is_data || was_secret || public.get(path) != Some(&new)
            });
            described += &format!(
                "{} {}:\n{}",
                if old.is_some() { "Changes" } else { "Adds" },
                title(object),
                shortened(&lines)
            );
        }
        let gone = self.0.iter().filter(|(name, _)| !new.0.contains_key(*name));
        described + &gone.map(|(_, object)| format!("Deletes {}\n", title(object))).collect::<String>()
    }
}

pub fn fields(object: &Value) -> Fields<'_> {
    fn collect<'a>(path: String, value: &'a Value, found: &mut Fields<'a>) {
        match value {
            Value::Object(map) if !map.is_empty() => {
                let dot = if path.is_empty() { "" } else { "." };
                map.iter().for_each(|(key, inner)| collect(format!("{path}{dot}{}", key.escape_debug()), inner, found));
            }
            Value::Array(items) if !items.is_empty() => {
                // Key items by name where possible, so that inserting one item does not shift all that follow.
                let names = BTreeSet::from_iter(items.iter().filter_map(|item| item["name"].as_str()));
                for (index, item) in items.iter().enumerate() {
                    let key = if names.len() == items.len() { text(&item["name"]) } else { index.to_string() };
                    collect(format!("{path}[{}]", key.escape_debug()), item, found);
                }
            }
            Value::Null => {}
            _ => drop(found.insert(path, value)),
        }
    }
    let mut found = Fields::new();
    collect(String::new(), object, &mut found);
    found
}

/// A removed field may have held a secret, so only its path is shown.
fn changed_fields(old: &Fields, new: &Fields, is_hidden: impl Fn(&str, Option<&Value>, &Value) -> bool) -> Vec<String> {
    let mut lines = Vec::new();
    for (path, &value) in new.iter().filter(|(path, value)| old.get(*path) != Some(value)) {
        let before = old.get(path).copied();
        match (before, value.as_str()) {
            _ if is_hidden(path, before, value) => {
                lines.push(format!("{} {path}: {HIDDEN}", if before.is_some() { '~' } else { '+' }))
            }
            (_, Some(text)) if text.contains('\n') => {
                lines.push(format!("~ {path}:"));
                let changes = diff::unified(&before.map(shown).unwrap_or_default(), text, 0);
                lines.extend(changes.lines().map(|line| format!("    {line}")));
            }
            _ => lines.extend(
                before.map(|before| format!("- {path}: {before}")).into_iter().chain([format!("+ {path}: {value}")]),
            ),
        }
    }
    lines.extend(old.keys().filter(|path| !new.contains_key(*path)).map(|path| format!("- {path}")));
    lines
}

fn shortened(lines: &[String]) -> String {
    let more = (lines.len() > MOST_LINES).then(|| format!("and {} more lines", lines.len() - MOST_LINES));
    lines.iter().take(MOST_LINES).chain(&more).map(|line| format!("  {line}\n")).collect()
}

pub fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Shows a namespace only if the object names one, because its kind may be cluster-scoped.
fn title(object: &Value) -> String {
    let names = ["namespace", "name"].iter().filter_map(|key| object["metadata"][key].as_str());
    format!("{} {}", text(&object["kind"]), Vec::from_iter(names).join("/")).replace(char::is_control, "?")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(replicas: u8, password: &str, more: &str) -> Objects {
        let manifest = format!(
            "kind: Deployment
metadata: {{name: web}}
spec: {{replicas: {replicas}, template: {{spec: {{containers: [{{name: web, env: [{more}{{name: DB, value: 'x:{password}'}}]}}]}}}}}}
---
{{kind: Secret, metadata: {{name: web}}, data: {{fixed: planted-{replicas}}}}}
---
{{kind: Pod, metadata: {{name: test-{replicas}, annotations: {{helm.sh/hook: test}}}}}}
---
{{kind: ConfigMap, metadata: {{name: for-{replicas}}}}}"
        );
        Objects::read(&manifest, "shop")
    }

    #[test]
    fn each_changed_field_is_shown_unless_it_may_hold_a_secret() {
        let (old, new) = (chart(1, "planted-old", "{name: GONE, value: planted}, "), chart(2, "planted-new", ""));
        assert_eq!(
            old.difference(&new, &chart(2, "stand-in", ""), &[]),
            "Changes Deployment web:
  - spec.replicas: 1
  + spec.replicas: 2
  ~ spec.template.spec.containers[web].env[DB].value: (hidden)
  - spec.template.spec.containers[web].env[GONE].name
  - spec.template.spec.containers[web].env[GONE].value
Changes Secret web:
  ~ data.fixed: (hidden)
Adds ConfigMap for-2:
  + kind: \"ConfigMap\"
  + metadata.name: \"for-2\"
Deletes ConfigMap for-1
"
        );
        assert_eq!(Vec::from_iter(new.workloads().map(ToString::to_string)), ["Deployment shop/web"]);
    }

    #[test]
    fn a_value_that_was_a_secret_stays_hidden_once_the_new_one_is_public() {
        let (old, new) = (chart(1, "planted", ""), chart(1, "public", ""));
        assert!(old.difference(&new, &new, &[]).contains("planted"));
        assert!(!old.difference(&new, &new, &["planted".into()]).contains("planted"));
    }
}
