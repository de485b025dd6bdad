//! Steps that move pods. What they do with each pod is decided while they run, by these rules.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::Serialize;

use crate::model::{NodeName, Procedure, WorkloadName};

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "work", rename_all = "kebab-case")]
pub enum PodWork {
    /// Cordons the node and moves its pods. A node that cannot be drained goes back into service.
    Drain {
        node: NodeName,
        rules: Drain,
        /// Disruption budgets, as `NAMESPACE/NAME`, whose pods are deleted rather than evicted.
        despite_budgets: Vec<String>,
        /// `after_node` hooks are still due, so the node stays marked as unfinished even if the drain fails.
        has_hooks_due: bool,
        /// If set, only these workloads' pods are moved.
        #[serde(skip_serializing_if = "Option::is_none")]
        only: Option<Rc<BTreeSet<WorkloadName>>>,
    },
    /// Uncordons the node, but leaves it marked as unfinished until `EndTurn`.
    Uncordon {
        node: NodeName,
    },
    /// Waits until the workloads that had pods on the node are as ready as they were before the drain.
    AwaitMoved {
        node: NodeName,
        seconds: u32,
        node_returns: bool,
    },
    EndTurn {
        node: NodeName,
    },
    /// Undoes what an interrupted drain left behind, once the operator has abandoned that drain.
    CallOff {
        node: NodeName,
    },
    /// Makes the scheduler avoid these nodes until each is drained, so that pods are not moved twice.
    MarkWaiting {
        nodes: Vec<NodeName>,
    },
    UnmarkWaiting,
    /// Moves one pod of each workload that the drains have concentrated on fewer nodes.
    Spread {
        rules: Drain,
    },
    /// Waits until the pods that were ready before the kubelet's restart are ready again.
    AwaitReady {
        node: NodeName,
        /// Pod UIDs. They are not serialized, so that a replaced pod does not make a saved plan stale.
        #[serde(skip)]
        pods: BTreeSet<String>,
    },
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Drain {
    pub procedure: Procedure,
    /// How long to wait without any progress.
    pub timeout_seconds: u32,
    /// `None` uses each pod's own grace period.
    pub grace_seconds: Option<u32>,
    /// Deletes pods instead of evicting them, which ignores disruption budgets.
    pub bypass_budgets: bool,
    /// Do not wait for pods that never finish terminating.
    pub host_may_be_dead: bool,
    /// A replacement may start before the pod that it replaces has ended.
    pub may_surge: bool,
    pub allow_pod_loss: bool,
}

/// The workloads that have pods on the nodes to be drained.
#[derive(Debug, Default, Serialize)]
pub struct Forecast(pub BTreeMap<WorkloadName, Fate>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "fate", content = "reason", rename_all = "kebab-case")]
pub enum Fate {
    KeepsServing,
    /// A Job, which is waited for.
    Finishes,
    Down(String),
    Lost(String),
}

impl Forecast {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
