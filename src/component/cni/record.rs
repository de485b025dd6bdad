//! The record of a migration, which exists from its first change to its last.

use serde_json::json;

use crate::component::{Target, objects, with_clients};
use crate::facts::marks::{MIGRATION, PROVED_ANNOTATION};
use crate::facts::{ApiFacts, Migration, Stage};
use crate::plan::Step;
use crate::yaml;

pub fn begin(driver: Target<'_>, api: &ApiFacts, migration: &Migration) -> Vec<Step> {
    if api.migration.as_ref().is_some_and(|recorded| recorded.stage == migration.stage) {
        return Vec::new();
    }
    store(driver, migration, "has begun")
}

pub fn complete(driver: Target<'_>, migration: &Migration) -> Vec<Step> {
    store(driver, &Migration { complete: true, ..migration.clone() }, "is complete")
}

fn store(driver: Target<'_>, migration: &Migration, state: &str) -> Vec<Step> {
    let object = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": { "namespace": "kube-system", "name": MIGRATION },
        "data": { "migration": json!(migration).to_string() },
    });
    objects::apply(driver, &format!("Record that {} {state}", migration.stage), MIGRATION, yaml::emit(&object)).into()
}

/// One step, so that no node loses its label while the record stays.
pub fn end(driver: Target<'_>, stage: Stage) -> Step {
    let script = with_clients()
        .command(["kubectl", "label", "nodes", "--all", &format!("{}-", stage.label())])
        .command(["kubectl", "annotate", "nodes", "--all", &format!("{PROVED_ANNOTATION}-")])
        .command(["kubectl", "-n", "kube-system", "delete", "configmap", MIGRATION, "--ignore-not-found"]);
    driver.run("Remove the migration's labels and its record", script)
}
