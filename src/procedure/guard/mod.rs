//! What every plan has to pass: are these hosts ours, and may each of its steps run?

mod external_etcd;
mod hosts;
mod owner;
mod steps;
#[cfg(test)]
mod tests;

pub use owner::{Identity, Owner};

use crate::action::Target;
use crate::facts::Facts;
use crate::model::{Cluster, Node, NodeName};
use crate::plan::{FORMAT, Findings, Jobs, Plan};

pub struct Guard<'a> {
    pub cluster: &'a Cluster,
    pub facts: &'a Facts,
    pub identity: Identity,
    pub intent: Intent<'a>,
    /// The hosts that have to answer. Any other is left out while it is down.
    pub needs: fn(&Node) -> bool,
    /// The run also goes on without a worker that drops out, unless that is a canary.
    pub spares_workers: bool,
}

/// What the operator has asked for, and so what a plan may touch and destroy.
#[derive(Clone, Copy)]
pub enum Intent<'a> {
    /// Nothing changes, and only the host that answers for the API is used.
    Read,
    /// Works on the cluster as it is, whoever made it.
    Maintain,
    /// Brings it in line with the inventory, which would change one that kubelift did not make.
    Deploy {
        may_adopt: bool,
    },
    Remove {
        names: &'a [NodeName],
        allow_unreachable: bool,
    },
    Restore,
    Reset,
}

impl<'a> Guard<'a> {
    pub fn new(cluster: &'a Cluster, facts: &'a Facts, intent: Intent<'a>) -> Self {
        let identity = Identity::observed(cluster, facts, intent);
        Self { cluster, facts, identity, intent, needs: |_| false, spares_workers: false }
    }

    /// The only way to a plan. One that a check or the guard stops holds no jobs.
    pub fn plan(&self, summary: String, checks: Findings, jobs: impl FnOnce() -> Jobs) -> Plan {
        let mut findings = Findings::default();
        findings.add(self.access());
        findings.add(self.objections_for_external_etcd());
        findings.add(checks.folded());
        findings.add(self.targets().filter_map(|target| Some(self.objection_to_host(target)?.on(target.name()))));
        let mut jobs = if findings.stop() { Vec::new() } else { jobs().0 };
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
            summary,
            basis: self.facts.basis(self.cluster),
            assumptions: Vec::new(),
            findings: findings.folded(),
            left_out: Vec::new(),
            dispensable: self.cluster.nodes.iter().filter(is_spared).map(|node| node.name.clone()).collect(),
            jobs,
            next: None,
        }
    }

    pub fn owner(&self, target: Target<'_>) -> Owner {
        self.identity.owner(target, self.intent)
    }

    fn targets(&self) -> impl Iterator<Item = Target<'a>> {
        Target::all(self.cluster, self.facts)
    }

    /// Whether the operator has asked for the end of this node, as it is.
    fn is_doomed(&self, node: &NodeName) -> bool {
        match self.intent {
            Intent::Remove { names, .. } => names.contains(node),
            intent => matches!(intent, Intent::Restore | Intent::Reset),
        }
    }
}
