//! The runs that have changed the cluster. The history is kept on the control planes' disks, so it survives an API
//! outage and a restore.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::marks::HISTORY;
use super::records::Records;
use crate::model::NodeName;
use crate::ssh::{Fleet, SshError};
use crate::support::shell::template;

/// A stored format: one line of the history.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    /// Also the name of the run's logs.
    pub id: String,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub operator: String,
    pub machine: String,
    pub process: u32,
    pub kubelift: String,
    pub command: String,
    /// The inventory's git commit. It ends in `-dirty` if the inventory differs from that commit.
    pub commit: Option<String>,
    pub summary: String,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Running,
    Done,
    /// Stopped by a check, or declined by the operator.
    Refused,
    Failed,
    /// Every step succeeded, but the plan left nodes out.
    Incomplete,
    Interrupted,
    /// The run has recorded no end, and no longer holds the lease.
    Killed,
}

impl Run {
    pub const KEPT: usize = 500;

    /// The oldest comes first. Fails only if none of `hosts` answers.
    pub async fn read_all(fleet: &Fleet, hosts: &[&NodeName]) -> Result<Vec<Self>, SshError> {
        let probe = Records::script().set("FILE", HISTORY).include(template!("probe/history.sh"));
        let answers = join_all(hosts.iter().map(|host| super::ask(fleet, host, probe.clone()))).await;
        let (answers, errors): (Vec<_>, Vec<_>) = answers.into_iter().partition(Result::is_ok);
        match errors.into_iter().find_map(Result::err) {
            Some(error) if answers.is_empty() => Err(error),
            _ => Ok(Self::merge(&Vec::from_iter(answers.into_iter().flatten()))),
        }
    }

    /// Merges the hosts' histories, because a host that was down lacks some lines. A run's end line replaces its start
    /// line.
    fn merge(answers: &[Records]) -> Vec<Self> {
        let lines = answers.iter().flat_map(|records| records.text("runs").lines());
        let mut all: Vec<Self> = lines.filter_map(|line| serde_json::from_str(line).ok()).collect();
        all.sort_by_key(|run| run.ended);
        let by_start = BTreeMap::from_iter(all.into_iter().map(|run| ((run.started, run.id.clone()), run)));
        let mut runs = Vec::from_iter(by_start.into_values());
        runs.drain(..runs.len().saturating_sub(Self::KEPT));
        for run in runs.iter_mut().filter(|run| run.outcome == Outcome::Running) {
            let holder = format!(" on {}, process {},", run.machine, run.process);
            if !answers.iter().any(|records| records.text("lease").contains(&holder)) {
                run.outcome = Outcome::Killed;
            }
        }
        runs
    }
}
