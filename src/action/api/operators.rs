//! Gives an operator's certificate its rights, and takes them away.

use serde_json::json;

use crate::action::control_plane::kubeconfig::Person;
use crate::action::{Target, with_clients};
use crate::facts::Operator;
use crate::facts::marks::OPERATOR_LABEL;
use crate::plan::Step;
use crate::support::shell::Script;

/// The prefix keeps an operator from getting the rights that other bindings give to a user of the same name.
pub fn holder(name: &str, id: &str, seconds: u32) -> Person {
    Person { name: format!("kubelift:{name}"), groups: vec![group(id)], seconds }
}

/// Binds a group that only this certificate has, so that a later certificate of the same name does not revive a revoked
/// one.
pub fn grant(operator: &Operator, lapsed: &[Operator]) -> Script {
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {
            "name": group(&operator.id),
            "labels": { OPERATOR_LABEL: "" },
            "annotations": { OPERATOR_LABEL: json!(operator).to_string() },
        },
        "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": group(&operator.id) }],
    });
    let create = "printf %s \"$BINDING\" | own_kubectl create --validate=false --filename -\n";
    revoke(lapsed).set("BINDING", binding).include(create)
}

pub fn revoke(operators: &[Operator]) -> Script {
    if operators.is_empty() {
        return with_clients();
    }
    let delete = ["own_kubectl", "delete", "clusterrolebinding", "--ignore-not-found", "--"].map(String::from);
    with_clients().command(delete.into_iter().chain(operators.iter().map(|operator| group(&operator.id))))
}

/// For a restore. The backup may hold bindings that were revoked later, and nothing records which.
pub fn revoke_all(api_node: Target<'_>) -> Step {
    let delete = ["own_kubectl", "delete", "clusterrolebindings", "--selector", OPERATOR_LABEL];
    let note = "Deletes the operators' bindings, so that no revoked kubeconfig works again";
    api_node.run("Revoke the operators' kubeconfigs that the backup knows", with_clients().note(note).command(delete))
}

fn group(id: &str) -> String {
    format!("kubelift:operator:{id}")
}
