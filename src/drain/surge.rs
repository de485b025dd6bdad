//! Starts a pod's replacement before the pod is evicted, without changing its Deployment. Removing the pod's
//! `pod-template-hash` label makes the ReplicaSet replace the pod, while Services still select it.

use anyhow::Result;
use serde_json::json;

use super::api::Api;
use crate::facts::marks::{SURGE_ANNOTATION, SURGED_LABEL};
use crate::facts::{Controller, Pod, TEMPLATE_HASH, Volume};
use crate::model::NodeName;

/// Why the pod's replacement may not run beside it.
pub fn obstacle(pod: &Pod, deployment: Option<&Controller>, volumes: &[Volume]) -> Option<String> {
    let kind = pod.workload().kind;
    let Some(deployment) = deployment.filter(|_| kind == "Deployment") else {
        return Some(format!("a {kind} cannot start a replacement while the old pod runs"));
    };
    let is_shared = |claim: &String| volumes.iter().any(|volume| volume.claim == *claim && volume.is_shared);
    if let Some(claim) = pod.claims.iter().find(|claim| !is_shared(claim)) {
        Some(format!("only one node can mount the volume of {claim}"))
    } else if deployment.opts_out_of_surge || pod.opts_out_of_surge {
        Some(format!("it is annotated {SURGE_ANNOTATION}: \"false\""))
    } else {
        deployment.strategy_without_surge.as_ref().map(|strategy| format!("its strategy is {strategy}"))
    }
}

/// Returns the pod as it is afterwards, or `None` if it may not be surged.
pub async fn begin(api: &impl Api, pod: &Pod) -> Result<Option<Pod>> {
    let name = pod.workload();
    let Some(hash) = pod.labels.get(TEMPLATE_HASH).filter(|_| name.kind == "Deployment") else { return Ok(None) };
    let volumes = if pod.claims.is_empty() { Vec::new() } else { api.volumes().await? };
    let deployment = api.controller(&name).await?;
    let Some(deployment) = deployment.filter(|it| obstacle(pod, Some(it), &volumes).is_none()) else { return Ok(None) };
    // The same request sets the `kubelift/surged` label, so that a kill cannot leave an unlabelled orphan. The owner
    // reference has the pod deleted with its Deployment, but makes no controller manage the pod.
    let owner = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": name.name, "uid": deployment.uid });
    let labels = json!({ TEMPLATE_HASH: null, SURGED_LABEL: hash });
    api.patch_pod(pod, &json!({ "metadata": { "uid": pod.uid, "labels": labels, "ownerReferences": [owner] } })).await
}

/// Undoes `begin` for the node's surged pods. The ReplicaSet adopts each pod again, and deletes the replacement that is
/// not ready.
pub async fn put_back(api: &impl Api, node: &NodeName) -> Result<()> {
    for pod in api.pods(Some(node)).await?.0 {
        let Some(hash) = pod.labels.get(SURGED_LABEL) else { continue };
        let labels = json!({ TEMPLATE_HASH: hash, SURGED_LABEL: null });
        api.patch_pod(&pod, &json!({ "metadata": { "uid": pod.uid, "labels": labels, "ownerReferences": null } }))
            .await?;
    }
    Ok(())
}
