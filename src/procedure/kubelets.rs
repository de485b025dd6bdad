//! Restarts kubelets so that no workload is ever completely unready, while moving as few pods as possible.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::readiness_gaps::{self, ReadinessGaps};
use super::roll::{Roll, Turn};
use crate::drain;
use crate::plan::{Drain, JobId, Jobs};

/// A workload with all of its pods on one node is moved before the restart, if it can move without downtime. The other
/// nodes restart first, so that such a workload moves only once.
pub fn restart<'a>(jobs: &mut Jobs, roll: Roll<'a>, drain: Drain, turns: Vec<Turn<'a>>, after: &[JobId]) -> Vec<JobId> {
    let facts = roll.facts;
    let restarting = turns.iter().filter(|turn| turn.work.iter().any(readiness_gaps::restarts_a_kubelet));
    let mut moved =
        drain::able_to_move(facts, drain, ReadinessGaps::of(facts, restarting.map(|turn| turn.target)).on_one_node());
    // An interrupted run may already have begun to move these workloads.
    moved.extend(facts.survey.pods.iter().filter(|pod| pod.is_surged()).map(|pod| pod.workload()));
    let pods = facts.survey.pods.iter().filter(|pod| moved.contains(&pod.workload()));
    let nodes = BTreeSet::from_iter(pods.map(|pod| pod.node.as_str()));
    let (drained, others): (Vec<_>, Vec<_>) = turns.into_iter().partition(|Turn { target, .. }| {
        nodes.contains(target.name().as_str()) || facts.node(target.name()).is_some_and(|live| live.is_in_turn())
    });
    let restarted = roll.add_to(jobs, "kubelet", others, after);
    Roll { drain: Some(drain), only_moves: Some(&Rc::new(moved)), ..roll }.add_to(
        jobs,
        "drained-kubelet",
        drained,
        &restarted,
    )
}
