//! Flannel's values, and what it needs in order to live beside Cilium.

use serde_json::{Value, json};

use crate::component::{Target, objects};
use crate::facts::Migration;
use crate::inventory::{Addon, Cluster};
use crate::plan::Step;
use crate::shell::{Script, template};
use crate::yaml;

pub(super) fn values(cluster: &Cluster) -> Value {
    let range = |ipv4: bool| {
        let range = cluster.kubernetes.pod_subnets.iter().find(|range| range.addr().is_ipv4() == ipv4);
        range.map(ToString::to_string).unwrap_or_default()
    };
    let mut values = json!({ "podCidr": range(true), "podCidrv6": range(false) });
    if let Some(mirror) = &cluster.mirror {
        let image = |name: &str| json!({ "image": { "repository": format!("{mirror}/{name}") } });
        values["flannel"] = image("flannel-io/flannel");
        values["flannel"]["flannel_cni"] = image("flannel-io/flannel-cni-plugin");
        values["netpol"] = image("networking/kube-network-policies");
    }
    values
}

pub(super) fn namespace(driver: Target<'_>, addon: &Addon) -> [Step; 2] {
    let metadata = json!({ "name": addon.namespace, "labels": { "pod-security.kubernetes.io/enforce": "privileged" } });
    let object = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata });
    objects::apply(driver, "Admit privileged pods to Flannel's namespace", "flannel-namespace", yaml::emit(&object))
}

/// Flannel has no setting for this, so it is a rule on each host, which a reboot clears.
pub fn exempt(target: Target<'_>, migration: &Migration) -> Step {
    let (old, new) = (migration.old_range.to_string(), migration.new_range.to_string());
    let script = Script::new().include(template!("host/exempt.sh"));
    let script = script.command(["exempt", &old, &new]).command(["exempt", &new, &old]);
    target.run("Exempt traffic between the two ranges from Flannel's NAT", script)
}
