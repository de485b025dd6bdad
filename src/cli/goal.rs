//! The check after the last step: a run succeeds only if the cluster is then seen to be as intended.

use std::time::{Duration, Instant};

use super::session::Session;
use crate::facts::{Drift, Facts, Standing, State};
use crate::model::{Cluster, Procedure};
use crate::plan::{Finding, Plan, Severity};
use crate::procedure::health::{self, Problem};

/// How long to wait for pods and Nodes that the run's last steps have only just started.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(180);
/// Time for a repaired kubelet to report the state of its pods.
const KUBELET_REPORT_DELAY: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(1);

/// The problems left after `plan` has run, that the run either caused or should have repaired. `cluster` is the cluster
/// as the plan leaves it.
pub async fn remaining_problems(session: &Session<'_>, cluster: &Cluster, before: &Facts, plan: &Plan) -> Vec<Finding> {
    let problems = |facts: &Facts| health::problems(cluster, facts, &State::of(cluster, facts, Procedure::Read));
    let (found, is_partial) =
        (problems(before), plan.is_partial || plan.next.is_some() || session.stop_after.is_some());
    let failures = |all: Vec<Problem>| {
        Vec::from_iter(all.into_iter().filter(|it| it.is_a_failure_of(plan.procedure, is_partial, &found)))
    };
    match plan.procedure {
        Procedure::Read => return Vec::new(),
        Procedure::Reset => return left_after_reset(&Facts::observe(cluster, &session.fleet).await, plan),
        _ if plan.jobs.is_empty() && failures(found.clone()).is_empty() => return Vec::new(),
        _ => {}
    }
    if found.iter().any(|problem| problem.silences_a_kubelet() && problem.repaired_by == Some(plan.procedure)) {
        tokio::time::sleep(KUBELET_REPORT_DELAY).await;
    }
    let (start, mut announced) = (Instant::now(), String::new());
    loop {
        let mut after = Facts::observe(cluster, &session.fleet).await;
        if !before.drift.is_empty() {
            match Drift::read_all(after.api.as_ref(), &session.fleet).await {
                Ok(drift) => after.drift = drift,
                Err(error) => return vec![Finding::error(format!("{error:#}"), "see `kubelift status`")],
            }
        }
        let failures = failures(problems(&after));
        let awaited =
            failures.first().filter(|_| failures.iter().all(Problem::may_pass) && start.elapsed() < SETTLE_TIMEOUT);
        let Some(awaited) = awaited else { return failures.iter().map(|it| it.finding(Severity::Error)).collect() };
        if awaited.message != announced {
            let node = awaited.node.as_ref().map(|node| format!("{node}: ")).unwrap_or_default();
            session.log.info(&format!("Waiting for this problem to clear: {node}{}", awaited.message));
            announced.clone_from(&awaited.message);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

fn left_after_reset(after: &Facts, plan: &Plan) -> Vec<Finding> {
    let is_left =
        |name| after.hosts.get(name).is_some_and(|host| host.mark().is_some() || host.standing() != Standing::Clean);
    let left = plan.jobs.iter().map(|job| &job.node).filter(|name| is_left(*name));
    left.map(|name| {
        Finding::error(
            "the host still has a cluster's keys or data",
            "see what is in /etc/kubernetes and etcd's directory",
        )
        .on(name)
    })
    .collect()
}
