//! Moves pods off nodes so that their workloads keep serving. It runs on the operator's machine, because the drains of
//! one run have to agree on which pod goes next.

mod api;
mod forecast;
mod moves;
mod nodes;
mod remote;
mod spread;
mod surge;

mod tracker;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::future::join_all;
use tokio::sync::Mutex;
use tokio::time::Instant;

pub use api::{Api, Change, Removal, Verdict};
pub use forecast::{able_to_move, forecast, stranded_volumes};
use moves::Mover;
pub use remote::Remote;
pub use surge::obstacle as surge_obstacle;
use tracker::Tracker;

use crate::facts::{DisruptionBudget, Pod};
use crate::model::{NodeName, Procedure, WorkloadName};
use crate::plan::{Drain, Fate, Forecast, PodWork};

/// The longest wait for a workload that was already unhealthy before the run.
const UNHEALTHY_WORKLOAD_WAIT: Duration = Duration::from_secs(120);
pub const ALLOW_POD_LOSS: &str = "--allow-pod-loss";

/// What the drains of one run share.
#[derive(Default)]
pub struct Drains {
    /// The workloads that the plan has said will be down.
    expected_down: HashSet<WorkloadName>,
    tracker: RefCell<Tracker>,
    /// Held while the tracker is brought up to date, so that all drains share one watch.
    watching: Mutex<()>,
}

/// One step's access to the cluster and to the operator.
pub struct Work<'a, A> {
    pub drains: &'a Drains,
    pub api: &'a A,
    pub say: &'a dyn Fn(&str),
    pub is_interrupted: &'a dyn Fn() -> bool,
}

impl Drains {
    pub fn new(forecast: &Forecast) -> Self {
        let down = forecast.0.iter().filter(|(_, fate)| matches!(fate, Fate::Down(_) | Fate::Lost(_)));
        Self { expected_down: down.map(|(name, _)| name.clone()).collect(), ..Self::default() }
    }

    /// What was moved, and what was down. Empty if no pod was touched.
    pub fn summary(&self) -> Vec<String> {
        self.tracker.borrow().summary()
    }
}

impl<A: Api> Work<'_, A> {
    pub async fn perform(&self, work: &PodWork) -> Result<()> {
        match work {
            PodWork::Drain { node, rules, despite_budgets, has_hooks_due, only } => {
                let drained = self.drain(node, *rules, despite_budgets, only.as_deref()).await;
                if drained.is_err() {
                    self.clean_up_cancelled_removals(node, *has_hooks_due).await?;
                }
                drained
            }
            PodWork::CallOff { node } => self.clean_up_cancelled_removals(node, false).await,
            PodWork::Uncordon { node } => self.uncordon(node, true).await,
            PodWork::EndTurn { node } => self.uncordon(node, false).await,
            PodWork::AwaitMoved { node, seconds, node_returns } => {
                let awaited = self.await_moved(node, *seconds, *node_returns).await;
                // A timeout has been reported to the operator, so the record is dropped, and the next run starts from
                // the workload's state at that time.
                if !(self.is_interrupted)() {
                    nodes::forget_moves(self.api, node).await?;
                }
                awaited
            }
            PodWork::MarkWaiting { nodes } => nodes::mark_waiting(self.api, nodes).await,
            PodWork::UnmarkWaiting => nodes::mark_waiting(self.api, &[]).await,
            PodWork::Spread { rules } => spread::restore(self, *rules).await,
            PodWork::AwaitReady { node, pods } => self.await_ready(node, pods).await,
        }
    }

    async fn drain(
        &self,
        node: &NodeName,
        rules: Drain,
        despite_budgets: &[String],
        only: Option<&BTreeSet<WorkloadName>>,
    ) -> Result<()> {
        self.begin_watching().await?;
        nodes::cordon(self.api, node, rules.procedure).await?;
        self.drains.tracker.borrow_mut().note_cordon(node);
        if rules.procedure == Procedure::RemoveNode && !rules.allow_pod_loss {
            let (nodes, volumes) = tokio::try_join!(self.api.nodes(), self.api.volumes())?;
            let nodes = Vec::from_iter(nodes.iter().map(forecast::candidate));
            let stranded = stranded_volumes(&volumes, &nodes, &[node.as_str()]);
            if let Some(volume) = stranded.first() {
                bail!(
                    "no other node can mount the volume of the claim {}; pass {ALLOW_POD_LOSS} to give up that volume",
                    volume.claim
                );
            }
        }
        // The scheduler may have placed a pod just as the cordon was set, so the node's pods are listed again. Each
        // workload is moved only once, because pods that tolerate the cordon may come back.
        let mut moved = HashSet::new();
        loop {
            let (mut pods, _) = self.api.pods(Some(node)).await?;
            pods.retain(|pod| pod.is_evictable() && !moved.contains(&pod.workload()));
            pods.retain(|pod| only.is_none_or(|only| only.contains(&pod.workload())));
            if pods.is_empty() {
                return Ok(());
            }
            if let Some((pod, reason)) = pods.iter().find_map(|pod| Some((pod, pod.reason_to_stay()?))) {
                ensure!(rules.allow_pod_loss, "the pod {pod} {reason}; pass {ALLOW_POD_LOSS} to delete it");
            }
            self.catch_up(&pods).await?;
            let required = self.drains.tracker.borrow_mut().track(node, &pods);
            let (budgets, (), ()) = tokio::try_join!(
                self.api.budgets(),
                nodes::record_moves(self.api, node, &required),
                nodes::await_controllers(self.api, node)
            )?;

            let is_ignored = |budget: &DisruptionBudget| {
                rules.bypass_budgets || despite_budgets.contains(&format!("{}/{}", budget.namespace, budget.name))
            };
            let (ignored, budgets) = budgets.into_iter().partition(is_ignored);
            let mover = Mover::new(self, rules, budgets, ignored);
            // Workloads that will be down are evicted last, so that they are not down while the other pods move.
            let (last, first): (Vec<&Pod>, Vec<&Pod>) =
                pods.iter().partition(|pod| self.drains.expected_down.contains(&pod.workload()));
            for group in [first, last] {
                join_all(group.into_iter().map(|pod| mover.move_pod(pod))).await.into_iter().collect::<Result<()>>()?;
            }
            moved.extend(pods.iter().map(Pod::workload));
        }
    }

    async fn clean_up_cancelled_removals(&self, node: &NodeName, turn_goes_on: bool) -> Result<()> {
        // Uncordon last: after a kill, surged pods are looked for only on nodes that still have the turn annotation.
        surge::put_back(self.api, node).await?;
        nodes::forget_moves(self.api, node).await?;
        self.uncordon(node, turn_goes_on).await
    }

    async fn uncordon(&self, node: &NodeName, turn_goes_on: bool) -> Result<()> {
        nodes::uncordon(self.api, node, turn_goes_on).await?;
        self.drains.tracker.borrow_mut().note_uncordon(node);
        Ok(())
    }

    async fn await_moved(&self, node: &NodeName, seconds: u32, node_returns: bool) -> Result<()> {
        self.begin_watching().await?;
        let (start, mut said) = (Instant::now(), BTreeSet::new());
        for round in 0_u32.. {
            let timeout = Duration::from_secs(seconds.into());
            let awaited = self.drains.tracker.borrow_mut().awaited_by(node, node_returns);
            if awaited.is_empty() {
                break;
            }
            for name in awaited {
                self.follow_scaling(&name).await?;
                let waiting = format!("waiting for {name} to be ready again");
                let is_overdue = self.drains.tracker.borrow_mut().is_overdue(&name, start, timeout);
                ensure!(!is_overdue, "{name} is not ready again {seconds} s after its pod left {node}");
                if round > 0 && said.insert(name) {
                    (self.say)(&waiting);
                }
            }
            self.pause().await?;
        }
        Ok(())
    }

    /// Waits for `pods` to be ready again after the kubelet's restart. A pod that stays unready has another cause, so a
    /// timeout is not an error.
    async fn await_ready(&self, node: &NodeName, pods: &BTreeSet<String>) -> Result<()> {
        let start = Instant::now();
        // The kubelet reports the pods as unready only some moments after it has started.
        tokio::time::sleep(Duration::from_secs(3)).await;
        while start.elapsed() < UNHEALTHY_WORKLOAD_WAIT && !(self.is_interrupted)() {
            let (present, _) = self.api.pods(Some(node)).await?;
            if !present.iter().any(|pod| pods.contains(&pod.uid) && !pod.is_ready && !pod.is_terminating) {
                break;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }

    /// Lowers the number of ready pods to wait for if the workload has been scaled down, because the old number would
    /// never be reached.
    async fn follow_scaling(&self, name: &WorkloadName) -> Result<()> {
        if name.is_scalable() && self.drains.tracker.borrow_mut().is_due_for_recount(name) {
            let replicas = self.api.controller(name).await?.map_or(0, |controller| controller.replicas);
            self.drains.tracker.borrow_mut().limit(name, replicas);
        }
        Ok(())
    }

    /// The first step of a run also takes over the moves that a killed run left unfinished.
    async fn begin_watching(&self) -> Result<()> {
        let _watching = self.drains.watching.lock().await;
        if self.drains.tracker.borrow().has_begun() {
            return Ok(());
        }
        let ((pods, version), nodes) = tokio::try_join!(self.api.pods(None), self.api.nodes())?;
        let unfinished: BTreeMap<_, _> = nodes.iter().filter_map(nodes::recorded_moves).collect();
        self.drains.tracker.borrow_mut().begin(pods, version, unfinished);
        Ok(())
    }

    /// Nothing is watched between drains, and a decision needs the present state of all of a workload's pods.
    async fn catch_up(&self, pods: &[Pod]) -> Result<()> {
        self.drains.tracker.borrow_mut().add_unknown(pods);
        let is_stale = self.drains.tracker.borrow().is_stale();
        if is_stale { self.pause().await } else { Ok(()) }
    }

    /// Waits for about a second, in which the tracker learns what has changed.
    async fn pause(&self) -> Result<()> {
        ensure!(!(self.is_interrupted)(), "interrupted");
        let tracker = &self.drains.tracker;
        let round = tracker.borrow().round();
        let _watching = self.drains.watching.lock().await;
        if tracker.borrow().round() != round {
            return Ok(());
        }
        let version = tracker.borrow().version().to_owned();
        match self.api.changes(&version).await? {
            Some((changes, version)) => tracker.borrow_mut().apply(changes, version),
            None => {
                let (pods, version) = self.api.pods(None).await?;
                tracker.borrow_mut().replace(pods, version);
            }
        }
        Ok(())
    }
}
