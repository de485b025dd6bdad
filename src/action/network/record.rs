//! The record of a migration, which exists from its first change to its last.

use serde_json::json;

use crate::action::api::objects;
use crate::action::{Target, with_clients};
use crate::facts::marks::{MIGRATION, PROVED_ANNOTATION};
use crate::facts::{ApiFacts, Migration, Stage};
use crate::plan::{Step, Transition};
use crate::support::yaml;

pub fn begin(api_node: Target<'_>, api: &ApiFacts, migration: &Migration) -> Vec<Step> {
    if api.migration.as_ref().is_some_and(|recorded| recorded.stage == migration.stage) {
        return Vec::new();
    }
    store(api_node, migration, "has begun")
}

pub fn complete(api_node: Target<'_>, migration: &Migration) -> Vec<Step> {
    store(api_node, &Migration { complete: true, ..migration.clone() }, "is complete")
}

fn store(api_node: Target<'_>, migration: &Migration, state: &str) -> Vec<Step> {
    let object = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": { "namespace": "kube-system", "name": MIGRATION },
        "data": { "migration": json!(migration).to_string() },
    });
    objects::apply(api_node, &format!("Record that {} {state}", migration.stage), MIGRATION, yaml::emit(&object)).into()
}

/// One step, so that no node loses its label while the record stays.
pub fn end(api_node: Target<'_>, stage: Stage) -> Step {
    let script = with_clients()
        .command(["kubectl", "label", "nodes", "--all", &format!("{}-", stage.label())])
        .command(["kubectl", "annotate", "nodes", "--all", &format!("{PROVED_ANNOTATION}-")])
        .command(["kubectl", "-n", "kube-system", "delete", "configmap", MIGRATION, "--ignore-not-found"]);
    api_node.run("Remove the migration's labels and its record", script).leaves(Transition::Deleted(MIGRATION))
}
