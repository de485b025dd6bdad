//! `--stop-after`: cuts a plan short after one node.

use std::collections::HashSet;

use super::{Effect, Finding, Job, JobId, Plan, Role};
use crate::model::NodeName;

impl Plan {
    /// Keeps the node's jobs and every job that comes before them.
    pub fn stop_after(&mut self, node: &NodeName) {
        if self.is_refused() {
            return;
        }
        if self.left_out.contains(node) {
            let fix = "bring the node back, or name another node with --stop-after";
            return self
                .refuse(Finding::error("--stop-after names this node, which is left out of the plan", fix).on(node));
        }
        if !self.jobs.iter().any(|job| job.role == Role::Turn) {
            let message = "--stop-after has no effect, because no work of this plan goes node by node";
            if self.steps().any(|step| step.effect >= Effect::Disrupts) {
                return self.refuse(Finding::error(message, "run the command without --stop-after"));
            }
            return self.findings.extend((!self.jobs.is_empty()).then(|| Finding::warning(message)));
        }
        let turns = self.turns_of(node);
        let kept: HashSet<JobId> = turns.iter().flat_map(|turn| self.up_to(turn)).collect();
        let last = turns.last().map(|job| job.id.clone());
        if kept.len() == self.jobs.len() {
            return;
        }
        self.jobs.retain(|job| kept.contains(&job.id));
        for job in self.jobs.iter_mut().filter(|job| job.role == Role::Cleanup) {
            job.after.retain(|id| kept.contains(id) && Some(id) != last.as_ref());
            job.after.extend(last.clone());
        }
        self.left_out.clear();
        let state =
            if last.is_some() { format!("The run stops after {node}") } else { format!("{node} has no work due") };
        self.next = Some(format!("{state}. The same command without --stop-after does the rest."));
    }

    /// The node's jobs in the first upgrade step or migration stage, so a run that is repeated goes no further. Rolls outside
    /// such a phase are unrelated, and there only the first roll that the node takes part in counts.
    fn turns_of(&self, node: &NodeName) -> Vec<&Job> {
        let (turns, is_its) = (self.jobs.iter().filter(|job| job.role == Role::Turn), |job: &&Job| job.node == *node);
        match turns.clone().find_map(|job| job.id.phase()) {
            Some(phase) => turns.filter(|job| job.id.phase() == Some(phase)).filter(is_its).collect(),
            None => turns.skip_while(|job| !is_its(job)).take_while(is_its).collect(),
        }
    }

    fn up_to(&self, last: &Job) -> HashSet<JobId> {
        let earlier = self.jobs.iter().take_while(|job| job.id != last.id);
        let earlier = earlier.filter(|job| job.id.stage() == last.id.stage());
        let mut kept = Job::with_predecessors(earlier.chain([last]).map(|job| job.id.clone()).collect(), &self.jobs);
        let tidying = self.jobs.iter().filter(|job| job.role == Role::Cleanup && job.id.phase() == last.id.phase());
        kept.extend(tidying.map(|job| job.id.clone()));
        kept
    }
}
