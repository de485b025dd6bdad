//! Moves one pod off its node.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::Instant;

use super::api::{Api, Removal, Verdict};
use super::tracker::EvictionLock;
use super::{ALLOW_POD_LOSS, Work, surge};
use crate::facts::{DisruptionBudget, Pod};
use crate::plan::Drain;

/// Time for every node's proxy to stop sending traffic to a pod. kube-proxy writes its rules at most once a second.
const ENDPOINT_REMOVAL_TIME: Duration = Duration::from_secs(2);

/// Moves the pods of one node.
pub struct Mover<'a, A> {
    work: &'a Work<'a, A>,
    rules: Drain,
    budgets: Vec<DisruptionBudget>,
    /// Pods that these budgets cover are deleted instead of evicted.
    ignored: Vec<DisruptionBudget>,
    /// Once one pod cannot be moved, the node stays in service, so the other pods need not move either.
    has_failed: Cell<bool>,
}

/// One pod's move so far.
struct Move {
    pod: Pod,
    start: Instant,

    /// False once it is known that the replacement cannot start first.
    may_surge: bool,
}

enum Progress {
    Removed,
    /// What the pod waits for.
    Waits(String),
}

impl<'a, A: Api> Mover<'a, A> {
    pub fn new(
        work: &'a Work<'a, A>,
        rules: Drain,
        budgets: Vec<DisruptionBudget>,
        ignored: Vec<DisruptionBudget>,
    ) -> Self {
        Self { work, rules, budgets, ignored, has_failed: Cell::new(false) }
    }

    /// Ends when the pod is gone.
    pub async fn move_pod(&self, pod: &Pod) -> Result<()> {
        let moved = self.until_gone(pod).await;
        self.has_failed.set(self.has_failed.get() || moved.is_err());
        moved
    }

    async fn until_gone(&self, pod: &Pod) -> Result<()> {
        let mut state = Move { pod: pod.clone(), start: Instant::now(), may_surge: self.rules.may_surge };
        let (mut is_removed, mut said) = (false, String::new());
        while !self.has_failed.get() {
            let Some(known) = self.work.drains.tracker.borrow().pod(&pod.uid).cloned() else { break };
            // The watch may not show the surge yet.
            if known.is_surged() || !state.pod.is_surged() {
                state.pod = known;
            }
            if is_removed || state.pod.is_terminating {
                if self.rules.host_may_be_dead {
                    break;
                }
                if state.start.elapsed() > self.timeout() {
                    bail!("the pod {pod} has not ended within {} s", self.rules.timeout_seconds);
                }
            } else {
                match self.advance(&mut state).await? {
                    Progress::Removed => {
                        (is_removed, state.start) = (true, Instant::now());
                        (self.work.say)(&format!("evicted the pod {pod}"));
                    }
                    Progress::Waits(reason) if reason != said => {
                        (self.work.say)(&format!("waiting for pod {pod}. {reason}"));
                        said = reason;
                    }
                    Progress::Waits(_) => {}
                }
            }

            self.work.pause().await?;
        }
        Ok(())
    }

    async fn advance(&self, state: &mut Move) -> Result<Progress> {
        let (name, tracker) = (state.pod.workload(), &self.work.drains.tracker);
        if state.pod.is_of_a_job() {
            if state.start.elapsed() <= self.timeout() && !self.rules.host_may_be_dead {
                return Ok(Progress::Waits(format!("{name} is still running")));
            } else if !self.rules.allow_pod_loss {
                bail!(
                    "{name} has not finished within {} s; pass {ALLOW_POD_LOSS} to end it early",
                    self.rules.timeout_seconds
                );
            }
        }
        let budget = self.budgets.iter().find(|budget| budget.covers(&state.pod));
        let lock_name = budget.map_or(name.to_string(), |budget| format!("{}/{}", budget.namespace, budget.name));
        let eviction_lock = tracker.borrow_mut().eviction_lock(lock_name);
        let mut eviction_lock = eviction_lock.lock().await;
        if self.has_failed.get() {
            return Ok(Progress::Waits("The drain has failed".into()));
        }
        let progress = self.decide(state, budget, &mut eviction_lock).await?;
        match &progress {
            Progress::Removed => eviction_lock.last_removal = Instant::now(),
            Progress::Waits(reason) => {
                // A workload may have many pods on the nodes being drained, so the timeout restarts whenever one of
                // them is removed.
                let since = state.start.max(eviction_lock.last_removal);
                tracker.borrow_mut().is_overdue(&name, since, self.timeout());
                if since.elapsed() > self.timeout() * (1 + u32::from(state.pod.is_of_a_job())) {
                    bail!("the pod {} cannot leave within {} s. {reason}", state.pod, self.rules.timeout_seconds);
                }
            }
        }
        Ok(progress)
    }

    async fn decide(
        &self,
        state: &mut Move,
        budget: Option<&DisruptionBudget>,
        eviction_lock: &mut EvictionLock,
    ) -> Result<Progress> {
        let (name, tracker) = (state.pod.workload(), &self.work.drains.tracker);
        let Some(is_ready) = tracker.borrow().pod(&state.pod.uid).map(|pod| pod.is_ready) else {
            return Ok(Progress::Removed);
        };
        let is_surged = state.pod.is_surged();
        if !is_ready && !is_surged || !state.pod.is_replaced() || self.rules.host_may_be_dead {
            return self.remove(&state.pod, None).await;
        }
        let readiness = tracker.borrow().readiness(&name);
        let (is_fully_ready, others) =
            (readiness.ready >= readiness.required, readiness.ready.saturating_sub((!is_surged).into()));
        // If a budget covers the pod, the budget decides how many pods may be missing. The last ready pod always waits.
        let must_wait = !is_fully_ready && (budget.is_none() || others == 0 || is_surged);
        if must_wait {
            self.work.follow_scaling(&name).await?;
            let is_expected_down = self.work.drains.expected_down.contains(&name);
            if !readiness.lacks_room || !is_expected_down && !tracker.borrow_mut().is_out_of_room(&state.pod.node) {
                return Ok(Progress::Waits(format!(
                    "{name} has {} of {} pods ready",
                    readiness.ready, readiness.required
                )));
            }
            if others == 0 && readiness.was_healthy && !is_expected_down {
                let pod = &state.pod;
                bail!("no other node has room for {name}, so it would be down without the pod {pod}");
            }
        }
        let may_surge = is_fully_ready && !is_surged && readiness.required > 0;
        if may_surge && others == 0 && self.surge(state).await? {
            return Ok(Progress::Waits("Its replacement starts first".into()));
        }
        if let Some(reason) = self.refusal(&state.pod, eviction_lock).await? {
            if may_surge && budget.is_some_and(|budget| budget.spare <= 0) {
                self.surge(state).await?;
            }
            return Ok(Progress::Waits(reason));
        }
        tracker.borrow_mut().note_leaving(&state.pod);
        let progress = match others == 0 || state.pod.serves_while_ending {
            true => self.remove(&state.pod, None).await,
            false => self.leave_services_and_remove(&state.pod).await,
        };
        if !matches!(progress, Ok(Progress::Removed)) {
            tracker.borrow_mut().note_staying(&state.pod);
        }
        progress
    }

    /// Tries the eviction as a dry run. This comes before the pod is marked unready, because a budget allows an unready
    /// pod's eviction more easily.
    async fn refusal(&self, pod: &Pod, eviction_lock: &mut EvictionLock) -> Result<Option<String>> {
        let round = self.work.drains.tracker.borrow().round();
        if eviction_lock.refusal.as_ref().is_none_or(|(asked, _)| *asked != round)
            && self.removal(pod) == Removal::Evict
        {
            eviction_lock.refusal = match self.work.api.remove(pod, Removal::DryRun, None, None).await? {
                Verdict::Refused(reason) => Some((round, reason)),
                Verdict::Done | Verdict::Outdated => None,
            };
        }
        Ok(eviction_lock.refusal.clone().map(|(_, reason)| reason))
    }

    async fn surge(&self, state: &mut Move) -> Result<bool> {
        let surged = if state.may_surge { surge::begin(self.work.api, &state.pod).await? } else { None };
        state.may_surge = false;
        let Some(surged) = surged else { return Ok(false) };
        self.work.drains.tracker.borrow_mut().note_leaving(&surged);
        (state.pod, state.start) = (surged, Instant::now());
        Ok(true)
    }

    /// Marks the pod unready before removing it. Kubernetes sends SIGTERM at the same moment as it tells the proxies,
    /// so requests could otherwise reach a server that has closed its port. The kubelet marks the pod ready again every
    /// 10 s; if that happens during the wait, the wait is repeated.
    async fn leave_services_and_remove(&self, pod: &Pod) -> Result<Progress> {
        for _ in 0..3 {
            let Some(unready) = self.work.api.mark_unready(pod).await? else { break };
            tokio::time::sleep(ENDPOINT_REMOVAL_TIME).await;
            match self.remove(pod, Some(&unready.version)).await? {
                Progress::Waits(reason) if reason.is_empty() => {}
                progress => return Ok(progress),
            }
        }
        self.remove(pod, None).await
    }

    async fn remove(&self, pod: &Pod, version: Option<&str>) -> Result<Progress> {
        Ok(match self.work.api.remove(pod, self.removal(pod), version, self.rules.grace_seconds).await? {
            Verdict::Done => {
                self.work.drains.tracker.borrow_mut().note_removed(pod);
                Progress::Removed
            }
            Verdict::Refused(reason) => Progress::Waits(reason),
            Verdict::Outdated => Progress::Waits(String::new()),
        })
    }

    fn removal(&self, pod: &Pod) -> Removal {
        let is_ignored = self.rules.bypass_budgets || self.ignored.iter().any(|budget| budget.covers(pod));
        if is_ignored { Removal::Delete } else { Removal::Evict }
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(self.rules.timeout_seconds.into())
    }
}
