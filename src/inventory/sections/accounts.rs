//! `rbac.accounts`: service accounts, each with a cluster role and a token.

use std::collections::HashMap;

use serde_json::json;

use super::addons;
use super::nodes::unique;
use crate::inventory::yaml::field::Field;
use crate::model::{Passthrough, is_dns_name, is_word};
use crate::support::yaml::overlay;

/// Name prefixes of ClusterRoleBindings that the cluster needs, and that an account must not overwrite.
const RESERVED_PREFIXES: [&str; 7] =
    ["cluster-admin", "cilium", "calico", "tigera", "flannel", "kruise", "nginx-ingress"];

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
        if RESERVED_PREFIXES.iter().any(|taken| name.starts_with(taken)) {
            account.get("name").fail("Kubernetes or an add-on has a ClusterRoleBinding of this name; choose another");
        }
        let mut own = default_objects(name, role, namespace);
        // An object in `configs` is merged over kubelift's object of the same kind. An object of any other kind is
        // added.
        for config in account.get("configs").or(defaults.get("configs")).items() {
            let kind = config.get("kind").required("every object needs a `kind`").text();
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

fn default_objects(name: &str, role: &str, namespace: &str) -> Vec<Passthrough> {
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
