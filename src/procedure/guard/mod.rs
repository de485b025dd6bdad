//! The safety checks that every plan must pass: the hosts belong to this cluster, and each step is safe to run.

mod external_etcd;
mod hosts;

mod steps;
#[cfg(test)]
mod tests;

use super::health;
use crate::action::Target;
use crate::drain;
use crate::facts::{Facts, Owner, State};
use crate::model::{Cluster, Node, NodeName, Procedure};
use crate::plan::{FORMAT, Findings, Jobs, Plan};
use crate::procedure::checks::running;

pub struct Guard<'a> {
    pub cluster: &'a Cluster,
    pub facts: &'a Facts,
    pub state: State,
    /// What the operator has asked for, and so what a plan may touch and destroy.
    pub procedure: Procedure,
    /// A deploy may take over a cluster that kubelift did not make.
    pub may_adopt: bool,
    /// The nodes that are to be removed.
    pub leaving: &'a [NodeName],
    /// The nodes to be removed may still be running, although they are unreachable over SSH.
    pub allow_unreachable: bool,
    /// The hosts that have to answer. Any other is left out while it is down.
    pub needs: fn(&Node) -> bool,
    /// The run continues if a worker becomes unreachable, unless that worker is a canary.
    pub spares_workers: bool,
}

impl<'a> Guard<'a> {
    pub fn new(cluster: &'a Cluster, facts: &'a Facts, procedure: Procedure) -> Self {
        let state = State::of(cluster, facts, procedure);
        Self {
            cluster,
            facts,
            state,
            procedure,
            may_adopt: false,
            leaving: &[],
            allow_unreachable: false,
            needs: |_| false,
            spares_workers: false,
        }
    }

    /// The only way to build a plan. A plan that a check or the guard refuses has no jobs.
    pub fn plan(&self, summary: String, checks: Findings, jobs: impl FnOnce() -> Jobs) -> Plan {
        let mut findings = Findings::default();
        findings.add(self.access());
        findings.add(self.wrong_nodes());
        // The other checks would find only the symptoms of unfinished work, and give other advice.
        let unfinished = Vec::from_iter(self.unfinished_work());
        if unfinished.is_empty() {
            findings.add(self.objections_for_external_etcd());
            findings.add(running::other_runtimes(self.facts).filter(|_| self.procedure != Procedure::Read));
            findings.add(checks.folded());
            findings.add(self.targets().filter_map(|target| Some(self.objection_to_host(target)?.on(target.name()))));
        }
        findings.add(unfinished);
        let mut jobs = if findings.stop() { Vec::new() } else { jobs().0 };
        let problems = health::problems(self.cluster, self.facts, &self.state);
        findings.add(health::findings(problems, self.procedure, &jobs));
        findings.add(self.etcd_faults(&jobs));
        findings.add(self.objections_to_steps(&jobs));
        findings.add(self.reboots_of_external_members(&jobs));
        if findings.stop() {
            jobs.clear();
        }
        let canaries: Vec<&NodeName> = jobs.iter().filter(|job| job.is_canary).map(|job| &job.node).collect();
        let is_spared =
            |node: &&Node| self.spares_workers && node.is_only_a_worker() && !canaries.contains(&&node.name);
        Plan {
            format: FORMAT,
            procedure: self.procedure,
            is_partial: false,
            summary,
            basis: self.facts.basis(self.cluster),
            assumptions: Vec::new(),
            findings: findings.folded(),
            workloads: drain::forecast(self.facts, &jobs),
            left_out: Vec::new(),
            dispensable: self.cluster.nodes.iter().filter(is_spared).map(|node| node.name.clone()).collect(),
            jobs,
            next: None,
        }
    }

    pub fn owner(&self, target: Target<'_>) -> &Owner {
        self.state.owners.get(target.name()).unwrap_or(&Owner::Nobody)
    }

    fn targets(&self) -> impl Iterator<Item = Target<'a>> {
        Target::all(self.cluster, self.facts)
    }

    /// Whether the operator has asked to destroy this node's current state.
    fn may_destroy(&self, node: &NodeName) -> bool {
        matches!(self.procedure, Procedure::Restore | Procedure::Reset) || self.leaving.contains(node)
    }
}
