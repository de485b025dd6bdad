//! Spreads workloads out again. After all nodes have been drained in turn, the last node is empty, and a workload may
//! be on fewer nodes than before.

use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::future::join_all;

use super::Work;
use super::api::Api;
use super::moves::Mover;
use crate::facts::{DisruptionBudget, Pod};
use crate::model::WorkloadName;
use crate::plan::Drain;

/// A workload on this many nodes is spread well enough, and another move would cost more than it gains.
const ENOUGH_NODES: usize = 3;

/// Best effort: the scheduler may choose the same node again, and that does not fail the run.
pub async fn restore(work: &Work<'_, impl Api>, rules: Drain) -> Result<()> {
    let spread = work.drains.tracker.borrow().spread_before();
    let crowded = Vec::from_iter(spread.into_iter().filter(|(name, nodes)| surplus_pod(work, name, *nodes).is_some()));
    if crowded.is_empty() {
        return Ok(());
    }
    let budgets = work.api.budgets().await?;
    let outcomes = join_all(crowded.iter().map(|(name, nodes)| spread_one(work, rules, &budgets, name, *nodes))).await;
    for ((name, nodes), outcome) in crowded.iter().zip(outcomes) {
        outcome?;
        if surplus_pod(work, name, *nodes).is_some() {
            (work.say)(&format!("{name} is on fewer nodes than before"));
        }
    }
    Ok(())
}

async fn spread_one(
    work: &Work<'_, impl Api>,
    rules: Drain,
    budgets: &[DisruptionBudget],
    name: &WorkloadName,
    nodes_before: usize,
) -> Result<()> {
    // No surging here: after a kill, surged pods are looked for only on nodes that still have the turn annotation.
    let mover =
        Mover::new(work, Drain { may_surge: false, bypass_budgets: false, ..rules }, budgets.into(), Vec::new());
    for _ in 1..nodes_before.min(ENOUGH_NODES) {
        let Some(pod) = surplus_pod(work, name, nodes_before) else { break };
        if budgets.iter().any(|budget| budget.covers(&pod) && budget.spare <= 0) {
            break;
        }
        let node = pod.node.parse().map_err(anyhow::Error::msg)?;
        work.drains.tracker.borrow_mut().track(&node, std::slice::from_ref(&pod));
        mover.move_pod(&pod).await?;
        work.await_moved(&node, rules.timeout_seconds, true).await?;
    }
    Ok(())
}

/// A pod that shares its node with another of the workload, if the workload is on fewer nodes than it was.
fn surplus_pod(work: &Work<'_, impl Api>, name: &WorkloadName, nodes_before: usize) -> Option<Pod> {
    let tracker = work.drains.tracker.borrow();
    let mut by_node = BTreeMap::<&str, Vec<&Pod>>::new();
    for pod in tracker.staying(name).filter(|pod| pod.is_ready) {
        by_node.entry(&pod.node).or_default().push(pod);
    }
    let readiness = tracker.readiness(name);
    let is_due = by_node.len() < nodes_before.min(ENOUGH_NODES) && readiness.ready >= readiness.required;
    let crowd = by_node.into_values().max_by_key(Vec::len).filter(|pods| is_due && pods.len() > 1)?;
    // The youngest has been moved already, so it has the least to lose.
    crowd.into_iter().filter(|pod| pod.reason_to_stay().is_none()).max_by_key(|pod| &pod.created).cloned()
}
