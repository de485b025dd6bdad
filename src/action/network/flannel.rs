//! Flannel's Helm values, and what it needs to run beside Cilium during a migration.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::action::Target;
use crate::facts::{Facts, Migration, Release};
use crate::model::Cluster;
use crate::plan::Step;
use crate::support::shell::{Script, template};

const REACHING: &str = "--iface-can-reach=";
const CHARTS_ARGUMENTS: [&str; 2] = ["--ip-masq", "--kube-subnet-mgr"];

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

/// Flannel uses the interface of the default route. If that is not the internal interface on some node, Flannel is told
/// to use the interface that has or reaches one internal address, which also works for later nodes. A running Flannel
/// keeps its current choice.
pub(super) fn interfaces(cluster: &Cluster, facts: &Facts, release: Option<&Release>) -> Value {
    let own = arguments(&cluster.network.flannel.values.clone().into());
    let address = match release {
        Some(release) => arguments(&release.values).iter().find_map(|word| word.strip_prefix(REACHING)?.parse().ok()),
        None if Target::all(cluster, facts).any(has_other_default_link) => {
            cluster.masters().next().map(|node| node.internal_address)
        }
        None => None,
    };
    let Some(address) = address.filter(|_| !own.iter().any(|word| word.trim_start_matches('-').starts_with("iface")))
    else {
        return Value::Null;
    };
    let mut arguments = if own.is_empty() { CHARTS_ARGUMENTS.map(String::from).into() } else { own };
    arguments.extend([format!("--iface={address}"), format!("{REACHING}{address}")]);
    json!({ "flannel": { "args": arguments } })
}

fn arguments(values: &Value) -> Vec<String> {
    Vec::deserialize(&values["flannel"]["args"]).unwrap_or_default()
}

fn has_other_default_link(target: Target<'_>) -> bool {
    let network = &target.host.network;
    target.node.runs_kubernetes()
        && network.default_link.as_deref() != network.interface_of(target.node.internal_address)
}

/// Exempts traffic between the two ranges from NAT. Flannel has no such setting, so this is a host rule, lost at a
/// reboot.
pub fn exempt(target: Target<'_>, migration: &Migration) -> Step {
    let (old, new) = (migration.old_range.to_string(), migration.new_range.to_string());
    let script = Script::new().include(template!("host/exempt.sh"));
    let script = script.command(["exempt", &old, &new]).command(["exempt", &new, &old]);
    target.run("Exempt traffic between the two ranges from Flannel's NAT", script)
}
