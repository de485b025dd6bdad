//! The objects of our Helm releases that are gone, or that a person has edited.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{ApiFacts, Records, Release, ask};
use crate::manifest::{self, each, text};
use crate::ssh::Fleet;
use crate::support::shell::template;

/// Jobs and Pods end by themselves. CRDs are large, and a deleted CRD shows through its missing objects.
const UNWATCHED: [&str; 3] = ["Job", "Pod", "CustomResourceDefinition"];
/// Prefixes of the field managers of interactive tools. Changes made by controllers do not count as drift.
const BY_HAND: [&str; 2] = ["kubectl", "k9s"];

#[derive(Debug, Clone)]
pub struct Drift {
    pub namespace: String,
    pub release: String,
    /// The object's kind and name.
    pub object: String,
    /// The path of a field that was edited. `None` for an object that was deleted.
    pub field: Option<String>,
}

impl Drift {
    pub async fn read_all(api: Option<&ApiFacts>, fleet: &Fleet) -> Result<Vec<Self>> {
        let ours =
            api.iter().flat_map(|api| &api.releases).filter(|release| release.is_ours() && release.is_deployed());
        let wanted = Vec::from_iter(ours.flat_map(|release| watched(release).map(move |object| (release, object))));
        let Some(api) = api.filter(|_| !wanted.is_empty()) else { return Ok(Vec::new()) };
        let references = wanted.iter().map(|(_, object)| {
            let metadata = json!({ "namespace": object["metadata"]["namespace"], "name": object["metadata"]["name"] });
            json!({ "apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata })
        });
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": Vec::from_iter(references) });
        let probe = Records::script().payload(list.to_string().as_bytes()).include(template!("probe/drift.sh"));
        let records = ask(fleet, &api.via, probe).await.context("cannot read the add-ons' objects")?;
        if !records.has("asked") {
            return Ok(Vec::new());
        }
        // kubectl prints nothing if it finds no object, and does not wrap a single object in a list.
        let answer = if records.has("objects") { records.json::<Value>("objects")? } else { Value::Null };
        let live = HashMap::<_, _>::from_iter(each(&answer["items"]).chain([&answer]).map(|it| (key(it, true), it)));
        let of_one = |(release, object): &(&Release, Value)| {
            let field = match live.get(&key(object, true)).or(live.get(&key(object, false))) {
                Some(live) => Some(edited_field(object, live)?),
                None => None,
            };
            let object = format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"]));
            Some(Self { namespace: release.namespace.clone(), release: release.name.clone(), object, field })
        };
        Ok(wanted.iter().filter_map(of_one).collect())
    }

    pub fn is_of(&self, release: &Release) -> bool {
        self.namespace == release.namespace && self.release == release.name
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} of the add-on {} ", self.object, self.release)?;
        match &self.field {
            Some(field) => write!(f, "was edited by hand, at {field}"),
            None => f.write_str("was deleted"),
        }
    }
}

fn watched(release: &Release) -> impl Iterator<Item = Value> {
    let objects = manifest::each_object(&release.manifest).into_iter().flatten();
    let is_watched =
        |object: &Value| object["metadata"]["name"].is_string() && UNWATCHED.iter().all(|kind| object["kind"] != *kind);
    objects.filter(is_watched).map(|mut object| {
        if object["metadata"]["namespace"].as_str().is_none_or(str::is_empty) {
            object["metadata"]["namespace"] = release.namespace.as_str().into();
        }
        object
    })
}

fn key(object: &Value, is_namespaced: bool) -> [String; 3] {
    let namespace = if is_namespaced { text(&object["metadata"]["namespace"]) } else { String::new() };
    [text(&object["kind"]), namespace, text(&object["metadata"]["name"])]
}

/// Finds a manually edited field that the release sets, and that Helm would therefore revert.
fn edited_field(wanted: &Value, live: &Value) -> Option<String> {
    let is_by_hand = |entry: &&Value| BY_HAND.iter().any(|tool| text(&entry["manager"]).starts_with(tool));
    let mut edits = each(&live["metadata"]["managedFields"]).filter(is_by_hand);
    // A removed key has no field manager, so managedFields do not show it.
    let mut keys = wanted["data"].as_object().into_iter().flatten();
    let removed =
        keys.find(|(key, value)| value.as_str().is_some_and(|text| !text.is_empty()) && live["data"][key].is_null());
    let edited = edits.find_map(|entry| difference(&entry["fieldsV1"], wanted, live));
    edited.or(removed.map(|(key, _)| format!(".data.{key}")))
}

/// `owned` is a `fieldsV1` set, in which `f:` starts a field's name and `k:` the keys of a list item.
fn difference(owned: &Value, wanted: &Value, live: &Value) -> Option<String> {
    let fields = owned.as_object().filter(|_| !wanted.is_null())?;
    if fields.is_empty() {
        return (wanted != live).then(String::new);
    }
    fields.iter().find_map(|(name, inner)| match name.split_once(':')? {
        ("f", field) => Some(format!(".{field}{}", difference(inner, &wanted[field], &live[field])?)),
        ("k", keys) => {
            let keys: serde_json::Map<String, Value> = serde_json::from_str(keys).ok()?;
            let [wanted, live] =
                [wanted, live].map(|list| each(list).find(|item| keys.iter().all(|(key, value)| item[key] == *value)));
            difference(inner, wanted?, live?)
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_persons_edit_of_a_field_that_the_release_sets_counts() {
        let wanted = json!({ "spec": { "containers": [{ "name": "a", "image": "a:1" }] } });
        let edited = |manager: &str, field: &str| {
            let fields = json!({ "f:spec": { "f:containers": { r#"k:{"name":"a"}"#: { format!("f:{field}"): {} } } } });
            let mut live = wanted.clone();
            live["spec"]["containers"][0][field] = "other".into();
            live["metadata"]["managedFields"] = json!([{ "manager": manager, "fieldsV1": fields }]);
            edited_field(&wanted, &live)
        };
        assert_eq!(edited("kubectl-set", "image").as_deref(), Some(".spec.containers.image"));
        assert_eq!([edited("an-operator", "image"), edited("kubectl-edit", "workingDir")], [None, None]);
    }
}
