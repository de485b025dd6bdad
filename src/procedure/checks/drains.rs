//! What would block a drain, or be lost in a drain.

use std::collections::{BTreeMap, BTreeSet};

use crate::action::Target;
use crate::drain::{self, ALLOW_POD_LOSS};
use crate::facts::marks::DNS_BUDGET;
use crate::facts::{DisruptionBudget, Facts, Pod, Survey, Volume};
use crate::manifest::scheduling::fit::Candidate;
use crate::model::{Cluster, NodeName};
use crate::plan::{Drain, Finding};

pub fn hooks(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    let scripts = cluster.maintenance.hooks().flat_map(|hook| &hook.script);
    scripts.filter(|script| script.digest.is_none()).map(|script| {
        let message = format!("cannot read {}, which `maintenance` names", script.path.display());
        Finding::error(message, "check the path; a relative path starts at the inventory's directory")
    })
}

pub fn obstacles(survey: &Survey, drained: &[Target<'_>], drain: Drain) -> Vec<Finding> {
    let Some(cluster) = drained.first().map(|target| target.cluster) else { return Vec::new() };
    let drained: BTreeSet<&str> = drained.iter().map(|target| target.name().as_str()).collect();
    let mut evicted = BTreeMap::<&str, Vec<&Pod>>::new();
    let excepted = Vec::from_iter(survey.budgets.iter().filter(|budget| budget.is_excepted(cluster)));
    let is_evictable = |pod: &&Pod| pod.is_evictable() && !excepted.iter().any(|budget| budget.covers(pod));
    for pod in survey.pods.iter().filter(is_evictable).filter(|pod| drained.contains(pod.node.as_str())) {
        evicted.entry(&pod.namespace).or_default().push(pod);
    }
    let mut findings = lost_pods(survey, drain, |node| drained.contains(node));
    let unknown = cluster.maintenance.delete_despite.iter().filter(|name| !excepted.iter().any(|it| it.is_named(name)));
    findings.extend(unknown.map(|name| {
        Finding::warning(format!(
            "maintenance.drain.delete_despite_budget names {name}, and there is no such disruption budget"
        ))
    }));
    let only_worker = cluster.nodes.iter().filter(|node| node.worker).count() == 1;
    if cluster.nodes.iter().any(|node| only_worker && node.worker && drained.contains(node.name.as_str())) {
        findings.push(Finding::warning("there is one worker, so ordinary pods do not run while it is drained"));
    }
    if drain.bypass_budgets {
        findings
            .push(Finding::warning("the procedure file sets disable-eviction, so disruption budgets are not honoured"));
        return findings;
    }
    let mut first_budget = BTreeMap::new();
    for budget in survey.budgets.iter().filter(|budget| budget.name != DNS_BUDGET) {
        let pods: Vec<&Pod> = evicted
            .get(budget.namespace.as_str())
            .into_iter()
            .flatten()
            .copied()
            .filter(|pod| budget.covers(pod))
            .collect();
        let other = pods.iter().filter_map(|pod| first_budget.insert((&pod.namespace, &pod.name), &budget.name)).last();
        let is_surged = |pod: &&Pod| {
            let deployment = survey.deployments.get(&pod.workload());
            drain.may_surge && !only_worker && drain::surge_obstacle(pod, deployment, &survey.volumes).is_none()
        };
        if other.is_some() || budget.spare > 0 || !pods.iter().all(is_surged) {
            findings.extend(obstacle(budget, &pods, other, only_worker));
        }
    }
    findings
}

/// The pods that would be lost on the nodes that the run empties.
pub fn lost_pods(survey: &Survey, drain: Drain, is_emptied: impl Fn(&str) -> bool) -> Vec<Finding> {
    let refusal = |pod: &Pod| {
        let message = format!("the pod {pod} on {} {}", pod.node, pod.reason_to_stay()?);
        Some(Finding::error(message, format!("move or delete the pod yourself, or pass {ALLOW_POD_LOSS}")))
    };
    let pods = survey.pods.iter().filter(|pod| !drain.allow_pod_loss && pod.is_evictable() && is_emptied(&pod.node));
    pods.filter_map(refusal).collect()
}

/// The volumes that no remaining node can mount. Their data stays on the host's disk, but no pod can reach it again.
pub fn stranded_volumes(cluster: &Cluster, facts: &Facts, leaving: &[NodeName]) -> Vec<Finding> {
    let nodes = facts.api.iter().flat_map(|api| &api.nodes);
    let nodes = Vec::from_iter(nodes.map(|(name, live)| Candidate::new(name.as_str(), &live.labels, &live.taints)));
    let finding = |volume: &Volume| {
        let message = format!("no node that stays can mount the volume of the claim {}", volume.claim);
        match cluster.maintenance.allows_pod_loss {
            true => Finding::warning(message),
            false => Finding::error(message, format!("move its data and delete the claim, or pass {ALLOW_POD_LOSS}")),
        }
    };
    let leaving = Vec::from_iter(leaving.iter().map(NodeName::as_str));
    drain::stranded_volumes(&facts.survey.volumes, &nodes, &leaving).into_iter().map(finding).collect()
}

fn obstacle(budget: &DisruptionBudget, pods: &[&Pod], other: Option<&String>, only_worker: bool) -> Option<Finding> {
    let (name, pod) = (format!("the disruption budget {}/{}", budget.namespace, budget.name), &pods.first()?.name);
    let stranded = pods.iter().filter(|pod| only_worker && !pod.tolerates_control_plane()).count();
    let never = |reason: String| format!("{name} can never allow a drain: {reason}");
    Some(if let Some(other) = other {
        Finding::error(
            never(format!(
                "the budget {other} covers some of its pods too, and Kubernetes does not evict a pod that has \
                 two budgets"
            )),
            "remove one of the two budgets",
        )
    } else if budget.spare <= 0 {
        // Only a warning: database and storage operators keep such a budget, and lift it when they see the cordon.
        Finding::warning(format!(
            "{name} spares none of its pods, such as {pod}, so the drain waits until the budget allows it"
        ))
        .fix(
            "unless an operator relaxes the budget during the drain, add a replica, or name the budget in \
            maintenance.drain.delete_despite_budget",
        )
    } else if i64::try_from(stranded).is_ok_and(|stranded| stranded > budget.spare) {
        Finding::error(
            never(format!(
                "{stranded} of its pods are on the only worker, and the budget allows only {} to be down",
                budget.spare
            )),
            "add a worker, or loosen the budget",
        )
    } else if budget.allowed_now <= 0 {
        Finding::warning(format!(
            "{name} allows no eviction at present, so a drain will wait for its pods to be healthy"
        ))
    } else {
        return None;
    })
}
