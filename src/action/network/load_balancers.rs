//! The objects with which Cilium gives Services of type LoadBalancer their addresses, and announces those.

use serde_json::{Value, json};

use super::cilium;
use crate::action::api::{objects, settings};
use crate::action::{Target, with_clients};
use crate::facts::Facts;
use crate::facts::marks::{APPLIED_PREFIX, DRAINED_LABEL};
use crate::model::{Cluster, WORKER_LABEL};
use crate::plan::{Step, Transition};
use crate::support::yaml;

const NAME: &str = "kubelift";
const NOTE: &str = "load-balancers";
const POOLS: &str = "ciliumloadbalancerippools";
const POLICIES: &str = "ciliuml2announcementpolicies";

pub fn configure(api_node: Target<'_>, facts: &Facts) -> Vec<Step> {
    let note = format!("{APPLIED_PREFIX}{NOTE}");
    let were_applied = facts.api.as_ref().is_some_and(|api| api.applied.contains_key(&note));
    if !api_node.cluster.network.cilium.announces_addresses() {
        return if were_applied { remove(api_node, &note) } else { Vec::new() };
    }
    let (pool, policy) = (pool(api_node.cluster), policy(api_node.cluster));
    let mut steps = vec![cilium::serves(api_node, &pool, POOLS), cilium::serves(api_node, &policy, POLICIES)];
    let manifest = yaml::documents([pool, policy]);
    let [write, mut apply] =
        objects::apply(api_node, "Give Cilium the addresses for LoadBalancer Services", NOTE, manifest.clone());
    if were_applied {
        apply = apply
            .disrupts("a Service whose address is no longer in loadBalancerAddresses gets a new address")
            .leaves(Transition::Readdressed);
    }
    steps.extend([write, apply]);
    settings::once(api_node, facts, (NOTE, "the list of addresses"), &manifest, steps)
}

fn remove(api_node: Target<'_>, note: &str) -> Vec<Step> {
    let delete =
        with_clients().command(["kubectl", "delete", &format!("{POOLS},{POLICIES}"), NAME, "--ignore-not-found"]);
    vec![
        // Invalidate the digest first. Otherwise, restoring the addresses after an interruption would look like no
        // change.
        api_node.run("Note that the list of addresses is being changed", settings::annotate(&format!("{note}=partly"))),
        api_node
            .run("Take the addresses for LoadBalancer Services from Cilium", delete)
            .destroys("the addresses that Services have from loadBalancerAddresses")
            .leaves(Transition::Uninstalled),
        api_node.run("Note that the inventory has no addresses", settings::annotate(&format!("{note}-"))),
    ]
}

fn pool(cluster: &Cluster) -> Value {
    let ranges = cluster.network.cilium.load_balancer_addresses.iter();
    json!({
        "apiVersion": "cilium.io/v2",
        "kind": "CiliumLoadBalancerIPPool",
        "metadata": { "name": NAME },
        "spec": { "blocks": Vec::from_iter(ranges.map(|range| json!({ "start": range.first, "stop": range.last }))) },
    })
}

/// Drained nodes are excluded, so they hand their addresses over at once. Otherwise, at a reboot, the other nodes would
/// wait for the leases to expire.
fn policy(cluster: &Cluster) -> Value {
    let has_workers = cluster.nodes.iter().any(|node| node.worker);
    let is_a_worker = has_workers.then(|| json!({ "key": WORKER_LABEL, "operator": "Exists" }));
    let conditions =
        Vec::from_iter(is_a_worker.into_iter().chain([json!({ "key": DRAINED_LABEL, "operator": "DoesNotExist" })]));
    json!({
        "apiVersion": "cilium.io/v2alpha1",
        "kind": "CiliumL2AnnouncementPolicy",
        "metadata": { "name": NAME },
        "spec": { "loadBalancerIPs": true, "nodeSelector": { "matchExpressions": conditions } },
    })
}
