//! Applies objects that kubelift generates. Each goes through a file, so that the plan can show it.

use serde_json::Value;

use crate::action::{Target, with_clients};
use crate::model::Passthrough;
use crate::plan::{Step, Transition, Write};
use crate::support::shell::Script;
use crate::support::{redact, secrets, yaml};

pub fn apply(api_node: Target<'_>, title: &str, name: &str, manifest: String) -> [Step; 2] {
    let path = path(name);
    let apply = ["kubectl", "apply", "--server-side", "--force-conflicts", "--field-manager=kubelift", "-f", &path];
    [
        Step::write(api_node.name(), Write::new(&path, manifest)),
        api_node.run(title, with_clients().command(apply)).leaves(Transition::Applied(path)),
    ]
}

/// Replaces one document in a ConfigMap of kube-system. `then` runs in the same step, so an interruption cannot
/// separate the two.
pub fn replace_document(
    api_node: Target<'_>,
    title: &str,
    (name, key): (&str, &str),
    (old, mut new): (&Passthrough, Value),
    then: &[&[&str]],
) -> [Step; 2] {
    secrets::conceal(&api_node.cluster.secrets, &mut new);
    redact::like(&mut new, &api_node.cluster.kubernetes.cluster_configuration.clone().into());
    let patch = |document: &Value| as_patch(key, document);
    let path = path(name);
    let file = Write {
        previous: Some(patch(&redact::document(&old.clone().into(), &new, &api_node.cluster.secrets))),
        ..Write::new(&path, patch(&new))
    };
    let script =
        with_clients().command(["kubectl", "-n", "kube-system", "patch", "configmap", name, "--patch-file", &path]);
    [
        Step::write(api_node.name(), file),
        api_node.run(title, then.iter().copied().fold(script, Script::command)).leaves(Transition::Applied(path)),
    ]
}

pub fn as_patch(key: &str, document: &Value) -> String {
    let lines: String = yaml::emit(document).lines().map(|line| format!("    {line}\n")).collect();
    format!("data:\n  {key}: |\n{lines}")
}

pub fn path(name: &str) -> String {
    format!("/run/kubelift/objects/{name}.yaml")
}
