//! Flannel's values, and what it needs in order to live beside Cilium.

use serde_json::{Value, json};

use crate::component::Target;
use crate::facts::Migration;
use crate::inventory::Cluster;
use crate::plan::Step;
use crate::shell::{Script, template};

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

/// Flannel has no setting for this, so it is a rule on each host, which a reboot clears.
pub fn exempt(target: Target<'_>, migration: &Migration) -> Step {
    let (old, new) = (migration.old_range.to_string(), migration.new_range.to_string());
    let script = Script::new().include(template!("host/exempt.sh"));
    let script = script.command(["exempt", &old, &new]).command(["exempt", &new, &old]);
    target.run("Exempt traffic between the two ranges from Flannel's NAT", script)
}
