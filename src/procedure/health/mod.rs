//! The one list of what is wrong with a cluster. `status`, the checks before a run and the check after it all use it.

mod cluster;
mod node;

use serde::Serialize;

pub(super) use cluster::alarm;
pub(super) use node::api_serving_fault;

use crate::facts::{Facts, Resume, State};
use crate::model::{Cluster, NodeName, Procedure};
use crate::plan::{Finding, Job, Severity, Transition};

const PERSON: &str = "only a person can help";

#[derive(Debug, Clone, Serialize)]
pub struct Problem {
    pub cause: Cause,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
    pub message: String,
    pub fix: String,
    /// `None` where only a person can help.
    #[serde(skip)]
    pub repaired_by: Option<Procedure>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    NoCluster,
    Unreachable,
    WrongHost,
    NotJoined,
    Unfinished,
    ServiceStopped,
    KernelSetting,
    KubeletCertificate,
    ServingCertificate,
    DamagedKubeconfig,
    DamagedCertificate,
    DamagedManifest,
    CertificateExpiry,
    ComponentDown,
    NodeNotReady,
    UnlistedNode,
    DiskFull,
    ClockSkew,
    BackupFailed,
    ApiDown,
    EtcdMember,
    EtcdAlarm,
    EtcdGateway,

    EtcdQuota,
    Dns,
    NetworkAgents,
    AddonDrift,
}

/// Reports causes, not symptoms: a node whose kubelet is stopped is not also reported as "not Ready".
pub fn problems(cluster: &Cluster, facts: &Facts, state: &State) -> Vec<Problem> {
    let mut problems = cluster::unfinished(cluster, facts, state);
    problems.extend(node::problems(cluster, facts, state));
    let shared = cluster::problems(cluster, facts, &problems);
    problems.extend(shared);
    // Unfinished work comes before any other command.
    for problem in problems.iter_mut().filter(|problem| problem.cause != Cause::Unfinished) {
        if problem.repaired_by.is_some_and(|procedure| state.obstacles(procedure).next().is_some()) {
            (problem.fix, problem.repaired_by) = (state.advice(), state.next.as_ref().map(Resume::procedure));
        }
    }
    problems
}

/// Turns problems into a plan's findings. Damaged files stop a plan that restarts a control plane, unless it repairs
/// them.
pub(super) fn findings(problems: Vec<Problem>, procedure: Procedure, jobs: &[Job]) -> impl Iterator<Item = Finding> {
    use Cause::*;
    let restarts = jobs.iter().flat_map(|job| &job.steps).flat_map(|step| &step.leaves);
    let restarts = restarts.into_iter().any(|left| matches!(left, Transition::Restarted(_) | Transition::Rebooted));
    // The guard and each procedure's own checks say what the other causes mean for the run.
    let is_told = move |problem: &Problem| {
        !matches!(procedure, Procedure::Read | Procedure::Reset | Procedure::Restore)
            && !matches!(
                problem.cause,
                NoCluster | Unreachable | WrongHost | NotJoined | Unfinished | UnlistedNode | ClockSkew
            )
            && !matches!(problem.cause, NodeNotReady | ApiDown | EtcdMember | EtcdAlarm)
    };
    problems.into_iter().filter(is_told).map(move |problem| {
        let is_repaired = problem.repaired_by == Some(procedure);
        let is_damage = matches!(problem.cause, DamagedKubeconfig | DamagedCertificate | DamagedManifest);
        let stops = is_damage && restarts && !is_repaired && procedure != Procedure::RemoveNode;
        let finding = problem.finding(if stops { Severity::Error } else { Severity::Warning });
        Finding { fix: finding.fix.filter(|_| !is_repaired), ..finding }
    })
}

impl Problem {
    /// `command` is without the program's name.
    fn repaired(cause: Cause, message: impl Into<String>, procedure: Procedure, command: &str) -> Self {
        let fix = format!("run `kubelift {command}`");
        Self { cause, node: None, message: message.into(), fix, repaired_by: Some(procedure) }
    }

    fn deploy(cause: Cause, message: impl Into<String>) -> Self {
        Self::repaired(cause, message, Procedure::Deploy, "deploy")
    }

    fn for_a_person(cause: Cause, message: impl Into<String>, what: impl AsRef<str>) -> Self {
        let fix = format!("{PERSON}: {}", what.as_ref());
        Self { cause, node: None, message: message.into(), fix, repaired_by: None }
    }

    /// A problem that a check has found, with that check's own fix.
    fn of(cause: Cause, Finding { nodes, message, fix, .. }: Finding) -> Self {
        Self { cause, node: nodes.into_iter().next(), message, fix: fix.unwrap_or_default(), repaired_by: None }
    }

    fn on(self, node: &NodeName) -> Self {
        Self { node: Some(node.clone()), ..self }
    }

    /// Adds a fallback to the fix, for when the command may not remove the cause.
    fn or_else(self, what: impl AsRef<str>) -> Self {
        Self { fix: format!("{}; if that does not help, {}", self.fix, what.as_ref()), ..self }
    }

    pub fn finding(&self, severity: Severity) -> Finding {
        let nodes = Vec::from_iter(self.node.clone());
        Finding { severity, nodes, ..Finding::error(&self.message, &self.fix) }
    }

    /// The first kubelift command that the fix names. `None` where only a person can help.
    pub fn command(&self) -> Option<&str> {
        self.fix.split('`').find(|part| part.starts_with("kubelift ")).filter(|_| !self.fix.starts_with(PERSON))
    }

    /// Whether the problem often clears by itself shortly after a run.
    pub fn may_pass(&self) -> bool {
        use Cause::*;
        matches!(
            self.cause,
            ComponentDown | NodeNotReady | ApiDown | EtcdMember | Dns | NetworkAgents | ServingCertificate
        )
    }

    /// Whether the kubelet cannot report, so that the API's status of the node's pods may be stale.
    pub fn silences_a_kubelet(&self) -> bool {
        matches!(self.cause, Cause::ServiceStopped | Cause::KubeletCertificate | Cause::DamagedKubeconfig)
    }

    /// Whether this problem, found after a run of `procedure`, means that the run failed. `before` is what the run
    /// began with.
    pub fn is_a_failure_of(&self, procedure: Procedure, is_partial: bool, before: &[Problem]) -> bool {
        let is_new = !before.iter().any(|other| (other.cause, &other.node) == (self.cause, &self.node));
        let is_its_work = self.repaired_by == Some(procedure);
        match self.cause {
            Cause::Unfinished => is_its_work && !is_partial,
            // Short-lived certificates are close to expiry as soon as they are issued.
            Cause::CertificateExpiry => false,
            _ => is_its_work && !is_partial || is_new && (self.repaired_by.is_some() || self.may_pass()),
        }
    }
}
