//! The plan: the one value that is both printed and run.

mod finding;
mod step;

use std::fmt;

use serde::Serialize;

pub use finding::{Finding, Findings, Severity};
pub use step::{Edit, HOPELESS, Op, Step, Task, Write};

use crate::model::NodeName;
use crate::support::digest::Digest;

pub const FORMAT: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Plan {
    pub format: u32,
    pub summary: String,
    /// Of the inventory and the facts that the plan was made from.
    pub basis: Digest,
    /// What an offline plan takes for granted.
    pub assumptions: Vec<String>,
    pub findings: Vec<Finding>,
    /// Nodes whose work this plan cannot do. A run that leaves any out has not succeeded.
    pub left_out: Vec<NodeName>,
    /// Nodes that the run goes on without, should their hosts drop out of reach.
    pub dispensable: Vec<NodeName>,
    /// Each job stands after those that it waits for.
    pub jobs: Vec<Job>,
    /// What the operator may do once this plan has run.
    pub next: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Job {
    pub id: JobId,
    pub node: NodeName,
    pub after: Vec<JobId>,
    pub budget: Option<ConcurrencyLimit>,
    /// What the cluster's users will notice.
    pub impact: Option<String>,
    pub steps: Vec<Step>,
    /// Run at the end of the run if this job started, whatever happened in between.
    pub finally: Vec<Step>,
}

/// `STAGE/NODE`. Jobs of one stage do the same work on different nodes.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct JobId(String);

/// At most `limit` jobs with this name run at a time.
#[derive(Debug, Clone, Serialize)]
pub struct ConcurrencyLimit {
    pub name: &'static str,
    pub limit: usize,
}

/// A plan's jobs while they are being listed.
#[derive(Debug, Default)]
pub struct Jobs(Vec<Job>);

impl Plan {
    /// A plan that a check stops holds no jobs.
    pub fn new(summary: String, basis: Digest, findings: Findings, jobs: impl FnOnce() -> Jobs) -> Self {
        let jobs = if findings.stop() { Vec::new() } else { jobs().0 };
        Self {
            format: FORMAT,
            summary,
            basis,
            assumptions: Vec::new(),
            left_out: Vec::new(),
            dispensable: Vec::new(),
            findings: findings.folded(),
            jobs,
            next: None,
        }
    }

    pub fn is_refused(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.jobs.iter().flat_map(|job| job.steps.iter().chain(&job.finally))
    }
}

impl Job {
    pub fn new(stage: &str, node: &NodeName, steps: impl IntoIterator<Item = Step>) -> Self {
        Self {
            id: JobId(format!("{stage}/{node}")),
            node: node.clone(),
            after: Vec::new(),
            budget: None,
            impact: None,
            steps: steps.into_iter().collect(),
            finally: Vec::new(),
        }
    }

    pub fn after<'a>(mut self, jobs: impl IntoIterator<Item = &'a JobId>) -> Self {
        for job in jobs {
            self.after.push(job.clone());
        }
        self
    }

    pub fn within(self, budget: impl Into<Option<ConcurrencyLimit>>) -> Self {
        Self { budget: budget.into(), ..self }
    }

    pub fn impact(self, impact: impl Into<Option<String>>) -> Self {
        Self { impact: impact.into(), ..self }
    }

    pub fn finally(self, steps: impl IntoIterator<Item = Step>) -> Self {
        Self { finally: steps.into_iter().collect(), ..self }
    }
}

impl Jobs {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Returns what to wait for in order to come after `job`. A job with nothing to do is left out of the plan, and
    /// those that follow it wait for what it would have waited for.
    pub fn add(&mut self, mut job: Job) -> Vec<JobId> {
        job.after.sort_by(|a, b| a.0.cmp(&b.0));
        job.after.dedup();
        if job.steps.is_empty() && job.finally.is_empty() {
            return job.after;
        }
        let id = job.id.clone();
        self.0.push(job);
        vec![id]
    }
}

impl JobId {
    pub fn stage(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(stage, _)| stage)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
