//! The service accounts of `rbac.accounts`.

use serde_json::Value;

use super::objects;
use super::settings::{annotate, once};
use crate::action::{Target, with_clients};
use crate::facts::marks::{ACCOUNTS_MANAGER, APPLIED_PREFIX};
use crate::facts::{Credential, Facts};
use crate::model::Passthrough;
use crate::plan::{Step, Transition, Write};
use crate::support::yaml;

/// A binding's role is immutable, so `auth reconcile` first recreates any binding whose role changes.
pub fn create(api_node: Target<'_>, facts: &Facts) -> Vec<Step> {
    let objects = &api_node.cluster.accounts;
    if objects.is_empty() {
        return Vec::new();
    }
    let (path, manifest) = (objects::path("accounts"), yaml::documents(objects.iter().cloned().map(Value::from)));
    let manager = format!("--field-manager={ACCOUNTS_MANAGER}");
    let script = with_clients().command(["kubectl", "auth", "reconcile", "-f", &path]).command([
        "kubectl",
        "apply",
        "--server-side",
        "--force-conflicts",
        &manager,
        "-f",
        &path,
    ]);
    let steps =
        vec![Step::write(api_node.name(), Write::new(&path, &manifest)), api_node.run("Create the accounts", script)];
    once(api_node, facts, ("accounts", "the list of accounts"), &manifest, steps)
}

/// Deletes the bindings and tokens that the inventory no longer has. A ServiceAccount stays, because pods may run as it.
pub fn revoke(api_node: Target<'_>, facts: &Facts) -> Vec<Step> {
    let wanted = &api_node.cluster.accounts;
    let delete = |Credential { kind, namespace, name }: &Credential| {
        let scope = (!namespace.is_empty()).then(|| format!("--namespace={namespace}"));
        let words = ["kubectl", "delete", "--ignore-not-found", &kind.to_lowercase()].map(String::from);
        let script = with_clients().command(words.into_iter().chain(scope).chain(["--".into(), name.clone()]));
        let what = format!("the {kind} {}", format!("{namespace}/{name}").trim_start_matches('/'));
        api_node
            .run(format!("Delete {what}"), script)
            .destroys(format!("{what}, of an account that has left rbac.accounts"))
            .leaves(Transition::Uninstalled)
    };
    let left = facts.credentials.iter().filter(|credential| !wanted.iter().any(|object| is_same(credential, object)));
    let mut steps = Vec::from_iter(left.map(delete));
    if wanted.is_empty() && !steps.is_empty() {
        // Reset the recorded digest. Otherwise, restoring the same accounts later would look like no change.
        let note = annotate(&format!("{APPLIED_PREFIX}accounts=none"));
        steps.insert(0, api_node.run("Note that the inventory has no accounts", note));
    }
    steps
}

fn is_same(credential: &Credential, object: &Passthrough) -> bool {
    let Some(metadata) = object.get("metadata") else { return false };
    let namespace = metadata["namespace"].as_str().unwrap_or("default");
    object.get("kind").is_some_and(|kind| *kind == *credential.kind)
        && metadata["name"] == *credential.name
        && (credential.namespace.is_empty() || credential.namespace == namespace)
}
