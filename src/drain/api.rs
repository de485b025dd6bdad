//! What a drain asks of Kubernetes.

use anyhow::Result;
use serde_json::Value;

use crate::facts::{Controller, DisruptionBudget, Pod, Volume};
use crate::manifest::kinds::Node;
use crate::model::{NodeName, WorkloadName};

pub enum Change {
    Updated(Box<Pod>),
    /// The pod of this UID is gone, or has finished.
    Ended(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    /// A dry run, which only asks whether the disruption budgets would allow an eviction.
    DryRun,
    Evict,
    /// Deletes the pod, bypassing the disruption budgets.
    Delete,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Done,
    /// A disruption budget or a webhook refuses for now.
    Refused(String),
    /// The pod's UID or resource version no longer matches the request's precondition.
    Outdated,
}

#[expect(async_fn_in_trait, reason = "a run has one thread, so no future needs to be Send")]
pub trait Api {
    async fn nodes(&self) -> Result<Vec<Node>>;
    async fn node(&self, name: &NodeName) -> Result<Option<Node>>;
    /// A merge patch. False if the Node is gone, or no longer has the resource version that the patch names.
    async fn patch_node(&self, name: &str, patch: &Value) -> Result<bool>;

    /// The pods that have not finished, and the list's resource version.
    async fn pods(&self, on: Option<&NodeName>) -> Result<(Vec<Pod>, String)>;
    /// Watches all pods for a second. `None` if the server no longer has that version.
    async fn changes(&self, since: &str) -> Result<Option<(Vec<Change>, String)>>;
    /// A merge patch. `None` if the pod is gone.
    async fn patch_pod(&self, pod: &Pod, patch: &Value) -> Result<Option<Pod>>;
    /// Sets the pod's Ready condition to false, which takes it out of its Services until its kubelet sets it again.
    async fn mark_unready(&self, pod: &Pod) -> Result<Option<Pod>>;
    /// With a `version`, only while the pod has that resource version.
    async fn remove(&self, pod: &Pod, how: Removal, version: Option<&str>, grace: Option<u32>) -> Result<Verdict>;

    async fn budgets(&self) -> Result<Vec<DisruptionBudget>>;
    async fn volumes(&self) -> Result<Vec<Volume>>;
    async fn controller(&self, name: &WorkloadName) -> Result<Option<Controller>>;
}
