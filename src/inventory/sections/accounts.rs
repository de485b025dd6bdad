//! `rbac.accounts`: service accounts, each with a cluster role and a token.

use std::collections::HashMap;

use serde_json::json;

use super::addons;
use super::nodes::unique;
use crate::inventory::yaml::field::Field;
use crate::model::{Passthrough, is_dns_name, is_word};
use crate::support::yaml::overlay;

/// The starts of the names of bindings that a cluster needs as they are.
const TAKEN: [&str; 7] = ["cluster-admin", "cilium", "calico", "tigera", "flannel", "kruise", "nginx-ingress"];

pub fn read(rbac: &Field) -> Vec<Passthrough> {
    let defaults = rbac.get("account_defaults").keys(&["namespace", "configs"], &[]);
    let (mut names, mut objects) = (HashMap::new(), Vec::new());
    for account in rbac.get("accounts").items() {
        let account = account.keys(&["name", "role", "namespace", "configs"], &[]);
        let name =
            account.get("name").required("name the account").text_if(is_dns_name, "a name of a-z, 0-9, `-` and `.`");
        let role = account.get("role").required("name a ClusterRole, such as view");
        let role = role.text_if(|text| is_word(text, ":._-"), "a ClusterRole's name");
        let namespace = addons::namespace(&account).or(addons::namespace(&defaults)).unwrap_or("kube-system");
        let (Some(name), Some(role)) = (name, role) else { continue };
        unique(&mut names, name, account.get("name"));
        if TAKEN.iter().any(|taken| name.starts_with(taken)) {
            account.get("name").fail("Kubernetes or an add-on has a ClusterRoleBinding of this name; choose another");
        }
        let mut own = made_for(name, role, namespace);
        // One of the user's is laid over ours of its kind, and any other kind is added.
        for config in account.get("configs").or(defaults.get("configs")).items() {
            let kind = config.get("kind").required("every object has one").text();
            match own.iter_mut().find(|object| object.get("kind").and_then(|kind| kind.as_str()) == kind) {
                Some(object) => {
                    let mut given = config.passthrough();
                    given.retain(|key, _| {
                        key != "subjects"
                            || config.get("subjects").items().iter().all(|subject| subject.get("name").is_set())
                    });
                    overlay(object, given.into());
                }
                None => own.push(config.passthrough()),
            }
        }
        objects.extend(own);
    }
    objects
}

fn made_for(name: &str, role: &str, namespace: &str) -> Vec<Passthrough> {
    let rbac = "rbac.authorization.k8s.io";
    let token = json!({ "name": format!("{name}-token"), "namespace": namespace, "annotations": { "kubernetes.io/service-account.name": name } });
    let objects = [
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace } }),
        json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": name, "namespace": namespace } }),
        json!({
            "apiVersion": format!("{rbac}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": { "name": name },
            "roleRef": { "apiGroup": rbac, "kind": "ClusterRole", "name": role },
            "subjects": [{ "kind": "ServiceAccount", "name": name, "namespace": namespace }],
        }),
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": token, "type": "kubernetes.io/service-account-token" }),
    ];
    objects.iter().filter_map(|object| object.as_object().cloned()).collect()
}
