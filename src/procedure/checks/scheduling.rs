//! Whether the running workloads' next pods find a node under the enforced policies.

use std::collections::BTreeMap;

use crate::action::api::admission::{self, Move};
use crate::action::api::node;
use crate::facts::Facts;
use crate::manifest::scheduling::fit::{Candidate, fits};
use crate::model::Cluster;
use crate::plan::Finding;

pub fn placements(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let nodes = candidates(cluster, facts);
    let of_one = |Move { workload, placed, next }| {
        let message = match next {
            Err(error) => format!("the next pods of {workload} would be refused by {error}"),
            // The DaemonSet controller does not know of the policies, and still creates a pod for each node.
            Ok(pod) if placed.object["kind"] == "DaemonSet" => {
                let unfit = placed.nodes.iter().filter(|name| nodes.get(*name).is_some_and(|node| !fits(&pod, node)));
                let unfit = Some(Vec::from_iter(unfit.cloned())).filter(|unfit| !unfit.is_empty())?;
                format!("the next pods of {workload} would stay Pending on {}", unfit.join(", "))
            }
            Ok(pod) if nodes.values().any(|node| fits(&pod, node)) => return None,
            Ok(_) => format!("no node would fit the next pods of {workload}"),
        };
        Some(Finding::warning(message).fix("narrow the policy's namespaces or podSelector, or label the nodes"))
    };
    admission::moves(cluster, facts).filter_map(of_one).collect()
}

/// The nodes, with the labels and taints that they have after this deploy.
fn candidates(cluster: &Cluster, facts: &Facts) -> BTreeMap<String, Candidate> {
    let mut nodes = BTreeMap::new();
    for (name, live) in facts.api.iter().flat_map(|api| &api.nodes) {
        nodes.insert(name.to_string(), Candidate::new(name.as_str(), &live.labels, &live.taints));
    }
    for listed in cluster.kubernetes_nodes() {
        let name = listed.name.to_string();
        let candidate =
            nodes.entry(name.clone()).or_insert(Candidate { name, labels: BTreeMap::new(), taints: Vec::new() });
        candidate.labels.extend(listed.labels.clone());
        candidate.taints.extend(node::taints(listed));
    }
    nodes
}
