//! What a drain writes on Nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::api::Api;
use crate::facts::marks::{CORDON_ANNOTATION, DRAINED_LABEL, MOVED_ANNOTATION, TURN_ANNOTATION, WAITING_TAINT};
use crate::manifest::kinds::{Node, Taint};
use crate::model::{NodeName, Procedure, WorkloadName};

/// How many ready pods each workload had before its pods were moved.
pub type Moves = BTreeMap<WorkloadName, usize>;

/// An operator may cordon a node at any time, so whether the cordon is kubelift's is decided here, not in the plan.
pub async fn cordon(api: &impl Api, name: &NodeName, procedure: Procedure) -> Result<()> {
    update(api, name, |node| {
        let is_ours = !node.spec.unschedulable || has_our_cordon(node);
        Some(json!({
            "metadata": {
                "annotations": { TURN_ANNOTATION: procedure, CORDON_ANNOTATION: is_ours.then_some("true") },
                "labels": { DRAINED_LABEL: "true" },
            },
            "spec": { "unschedulable": true, "taints": taints(node, false) },
        }))
    })
    .await
}

/// An operator's cordon stays.
pub async fn uncordon(api: &impl Api, name: &NodeName, turn_goes_on: bool) -> Result<()> {
    update(api, name, |node| {
        let turn = node.metadata.annotations.get(TURN_ANNOTATION).filter(|_| turn_goes_on);
        Some(json!({
            "metadata": { "annotations": { TURN_ANNOTATION: turn, CORDON_ANNOTATION: null }, "labels": { DRAINED_LABEL: null } },
            "spec": { "unschedulable": node.spec.unschedulable && !has_our_cordon(node) },
        }))
    })
    .await
}

/// Waits until a controller manager is active, which shows when it adds the `unschedulable` taint to the cordoned node.
/// After a control plane's restart there may be no leader for 15 s, and a pod evicted then would stay in its Service.
pub async fn await_controllers(api: &impl Api, name: &NodeName) -> Result<()> {
    for _ in 0..400 {
        let is_answered = |node: Node| node.spec.taints.iter().any(|it| it.key == "node.kubernetes.io/unschedulable");
        if api.node(name).await?.is_none_or(is_answered) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
    bail!(
        "no controller manager has added the `unschedulable` taint to the cordoned node; check that \
         kube-controller-manager is running"
    )
}

/// Without this record, the run after a kill would see a replacement pod that is still starting, and treat the workload
/// as already unhealthy.
pub async fn record_moves(api: &impl Api, name: &NodeName, moves: &Moves) -> Result<()> {
    let patch = json!({ "metadata": { "annotations": { MOVED_ANNOTATION: serde_json::to_string(moves)? } } });
    api.patch_node(name.as_str(), &patch).await.map(drop)
}

pub async fn forget_moves(api: &impl Api, name: &NodeName) -> Result<()> {
    api.patch_node(name.as_str(), &json!({ "metadata": { "annotations": { MOVED_ANNOTATION: null } } })).await.map(drop)
}

pub fn recorded_moves(node: &Node) -> Option<(NodeName, Moves)> {
    let moves = serde_json::from_str(node.metadata.annotations.get(MOVED_ANNOTATION)?).ok()?;
    Some((node.metadata.name.parse().ok()?, moves))
}

/// Afterwards exactly the `waiting` nodes have the taint that makes the scheduler prefer the others.
pub async fn mark_waiting(api: &impl Api, waiting: &[NodeName]) -> Result<()> {
    let patch = |node: &Node| {
        let is_waiting = waiting.iter().any(|name| name.as_str() == node.metadata.name);
        let is_marked = node.spec.taints.iter().any(|taint| taint.key == WAITING_TAINT);
        (is_waiting != is_marked).then(|| json!({ "spec": { "taints": taints(node, is_waiting) } }))
    };
    let nodes = api.nodes().await?;
    let due = nodes.iter().filter(|node| patch(node).is_some()).filter_map(|node| node.metadata.name.parse().ok());
    try_join_all(due.map(async |name: NodeName| update(api, &name, patch).await)).await.map(drop)
}

/// The patch applies only to the Node as it was read, so that nobody else's change is lost.
async fn update(api: &impl Api, name: &NodeName, patch_for: impl Fn(&Node) -> Option<Value>) -> Result<()> {
    for _ in 0..20 {
        let Some(node) = api.node(name).await? else { return Ok(()) };
        let Some(mut patch) = patch_for(&node) else { return Ok(()) };
        patch["metadata"]["resourceVersion"] = node.metadata.resource_version.into();
        if api.patch_node(name.as_str(), &patch).await? {
            return Ok(());
        }
    }
    bail!("the Node {name} changes too often to be written: each update conflicted with another change")
}

fn has_our_cordon(node: &Node) -> bool {
    node.metadata.annotations.contains_key(CORDON_ANNOTATION)
}

fn taints(node: &Node, is_waiting: bool) -> Vec<Taint> {
    let waiting = Taint { key: WAITING_TAINT.into(), effect: "PreferNoSchedule".into(), ..Taint::default() };
    let others = node.spec.taints.iter().filter(|taint| taint.key != WAITING_TAINT);
    others.cloned().chain(is_waiting.then_some(waiting)).collect()
}
