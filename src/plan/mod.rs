//! The plan: the one value that is both printed and run.

mod finding;
mod pods;
mod step;
mod stop_after;
mod transition;

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::sync::Arc;

use indexmap::IndexSet;
use serde::Serialize;

pub use finding::{Finding, Findings, Severity};
pub use pods::{Drain, Fate, Forecast, PodWork};
pub use step::{Edit, Effect, HOPELESS, NEW_CLUSTER_ID, Op, STDOUT, Step, Task, Write};
pub use transition::Transition;

use crate::model::{NodeName, Procedure};
use crate::support::digest::Digest;
use crate::support::secrets::Secrets;

pub const FORMAT: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Plan {
    pub format: u32,
    #[serde(skip)]
    pub procedure: Procedure,
    /// The operator has asked for only a part of the command's work.
    #[serde(skip)]
    pub is_partial: bool,
    pub summary: String,
    /// A digest of the inventory and the facts that the plan was made from.
    pub basis: Digest,
    /// What an offline plan takes for granted.
    pub assumptions: Vec<String>,
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Forecast::is_empty")]
    pub workloads: Forecast,
    /// Nodes whose work this plan cannot do. A run that leaves any out has not succeeded.
    pub left_out: Vec<NodeName>,
    /// Nodes that the run continues without if their hosts become unreachable.
    pub dispensable: BTreeSet<NodeName>,
    /// Ordered so that each job comes after the jobs that it waits for.
    pub jobs: Vec<Job>,
    /// What the operator may do once this plan has run.
    pub next: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Job {
    pub id: JobId,
    pub node: NodeName,
    pub after: Vec<JobId>,
    #[serde(rename = "budget")]
    pub limit: Option<ConcurrencyLimit>,
    /// This job's node goes first, and the other nodes wait until it is back in service.
    #[serde(skip)]
    pub is_canary: bool,
    #[serde(skip)]
    pub role: Role,
    /// The steps' impacts, joined.
    pub impact: Option<String>,
    pub steps: Vec<Step>,
    /// Run at the end of the run if this job started, whatever happened in between.
    pub finally: Vec<Step>,
}

/// A job's role in node-by-node work (a roll), or in the plan.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Other,
    /// One node's work in a roll.
    Turn,
    /// Cleans up after a roll, even if the roll ends early.
    Cleanup,
    /// Only records the identity of the cluster or a node. Such a job does not count as drift.
    Bookkeeping,
}

/// `STAGE/NODE`. Jobs of one stage do the same work on different nodes.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobId {
    stage: StageName,
    node: NodeName,
}

/// `NAME`, or `PHASE/NAME` within one version of an upgrade or one stage of a migration.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StageName {
    whole: Arc<str>,
    phase: Option<Arc<str>>,
}

/// At most `max` jobs with this same limit run at a time.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct ConcurrencyLimit {
    pub name: &'static str,
    #[serde(rename = "limit")]
    pub max: usize,
}

/// A plan's jobs while they are being listed.
#[derive(Debug, Default)]
pub struct Jobs(pub Vec<Job>);

impl Plan {
    /// Whether the run continues without the job's node if its host is unreachable at this step.
    pub fn may_give_up(&self, job: &Job, step: &Step) -> bool {
        // In a job with a concurrency limit, give up only a host that we have not changed yet. Otherwise our change may
        // have killed the host, and would kill the next one too.
        let is_untouched = job.steps.first().is_some_and(|first| std::ptr::eq(first, step))
            && matches!(step.op, Op::Wait { .. } | Op::Write(_));
        step.on == job.node && self.dispensable.contains(&job.node) && (job.limit.is_none() || is_untouched)
    }

    /// Adds the error, and removes every job, so that nothing runs.
    pub fn refuse(&mut self, error: Finding) {
        self.findings.insert(0, error);
        self.jobs.clear();
    }

    /// Masks secrets in findings and diffs, which quote the output of hosts and charts.
    pub fn mask(&mut self, secrets: &Secrets) {
        let changes = self.jobs.iter_mut().flat_map(|job| &mut job.steps).map(|step| &mut step.changes);
        let texts = self.findings.iter_mut().map(|finding| &mut finding.message).chain(changes);
        texts.filter(|text| !text.is_empty()).for_each(|text| *text = secrets.mask(text));
    }

    /// Whether the cluster differs from what the command asks for.
    pub fn finds_changes_due(&self) -> bool {
        self.jobs.iter().any(|job| job.role != Role::Bookkeeping)
            || !self.left_out.is_empty()
            || self.findings.iter().any(|finding| finding.is_drift)
    }

    /// Whether a backup goes to stdout, in which case nothing else may be printed there.
    pub fn writes_to_stdout(&self) -> bool {
        self.steps().any(|step| matches!(step.task(), Some(Task::Backup { file: Some(file), .. }) if file == STDOUT))
    }

    pub fn is_refused(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.jobs.iter().flat_map(|job| job.steps.iter().chain(&job.finally))
    }
}

impl Job {
    pub fn new(stage: impl Into<StageName>, node: &NodeName, steps: impl IntoIterator<Item = Step>) -> Self {
        let steps: Vec<Step> = steps.into_iter().collect();
        let impacts: IndexSet<&str> = steps.iter().flat_map(|step| &step.impacts).map(String::as_str).collect();
        let impact = (!impacts.is_empty()).then(|| Vec::from_iter(impacts).join("; "));
        let (after, limit, is_canary, role, finally) = Default::default();
        Self {
            id: JobId { stage: stage.into(), node: node.clone() },
            node: node.clone(),
            after,
            limit,
            is_canary,
            role,
            impact,
            steps,
            finally,
        }
    }

    pub fn after<'a>(mut self, jobs: impl IntoIterator<Item = &'a JobId>) -> Self {
        for job in jobs {
            self.after.push(job.clone());
        }
        self
    }

    /// The jobs `found`, and each of the plan's `jobs` that they wait for, directly or not.
    pub fn with_predecessors(mut found: HashSet<JobId>, jobs: &[Job]) -> HashSet<JobId> {
        for job in jobs.iter().rev() {
            if found.contains(&job.id) {
                found.extend(job.after.iter().cloned());
            }
        }
        found
    }

    pub fn within(self, limit: impl Into<Option<ConcurrencyLimit>>) -> Self {
        Self { limit: limit.into(), ..self }
    }

    pub fn finally(self, steps: impl IntoIterator<Item = Step>) -> Self {
        Self { finally: steps.into_iter().collect(), ..self }
    }
}

impl Jobs {
    /// Adds `job`, and returns the ids that its followers must wait for. A job without steps is left out of the plan,
    /// and its followers wait for its predecessors instead.
    pub fn add(&mut self, mut job: Job) -> Vec<JobId> {
        job.after.sort();
        job.after.dedup();
        if job.steps.is_empty() && job.finally.is_empty() {
            return job.after;
        }
        let id = job.id.clone();
        self.0.push(job);
        vec![id]
    }

    /// What to wait for in order to come after every job so far.
    pub fn ids(&self) -> Vec<JobId> {
        self.0.iter().map(|job| job.id.clone()).collect()
    }
}

impl ConcurrencyLimit {
    pub const fn one_at_a_time(name: &'static str) -> Self {
        Self { name, max: 1 }
    }
}

impl JobId {
    pub fn stage(&self) -> &str {
        &self.stage.whole
    }

    pub fn phase(&self) -> Option<&str> {
        self.stage.phase.as_deref()
    }
}

impl StageName {
    /// The stage `NAME-SUFFIX`, in the same phase.
    pub fn and(&self, suffix: &str) -> Self {
        Self { whole: format!("{}-{suffix}", self.whole).into(), phase: self.phase.clone() }
    }

    pub fn in_phase(phase: impl fmt::Display, name: &str) -> Self {
        Self { whole: format!("{phase}/{name}").into(), phase: Some(phase.to_string().into()) }
    }
}

impl<T: AsRef<str>> From<T> for StageName {
    fn from(name: T) -> Self {
        Self { whole: name.as_ref().into(), phase: None }
    }
}

impl Serialize for JobId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.stage(), self.node)
    }
}
