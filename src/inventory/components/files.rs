//! Checks a configuration file from `services.files` that replaces flags which kubeadm would set.

use serde_json::Value;

use super::settings::Settings;
use crate::manifest::each;

/// `flag` is the flag whose value is the file's path.
pub fn check(flags: &Settings, flag: &str, content: &Value) {
    match content["kind"].as_str() {
        Some("KubeSchedulerConfiguration") => flags.refuse_if(
            content["clientConnection"]["kubeconfig"].as_str().is_none_or(str::is_empty),
            flag,
            "with this file the scheduler ignores kubeadm's --kubeconfig; set its clientConnection.kubeconfig to \
             /etc/kubernetes/scheduler.conf",
        ),
        Some("AuthorizationConfiguration") => flags.refuse_if(
            !["Node", "RBAC"]
                .iter()
                .all(|needed| each(&content["authorizers"]).any(|authorizer| authorizer["type"] == *needed)),
            flag,
            "a kubeadm cluster needs Node and RBAC among this file's authorizers",
        ),
        Some("AuthenticationConfiguration") => flags.refuse_if(
            each(&content["jwt"]).any(|jwt| jwt["issuer"]["egressSelectorType"].is_string())
                && !flags.has("egress-selector-config-file"),
            flag,
            "this file's egressSelectorType needs the flag egress-selector-config-file",
        ),
        _ => {}
    }
}
