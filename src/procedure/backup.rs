//! Takes a backup, and changes nothing in the cluster.

use super::guard::{Guard, Intent};
use super::{api_node, checks};
use crate::action::etcd::backup;
pub use crate::action::etcd::backup::Request;
use crate::facts::Facts;
use crate::model::Cluster;
use crate::plan::{Findings, Job, Jobs, Plan};

pub fn plan(cluster: &Cluster, facts: &Facts, request: &Request<'_>) -> Plan {
    let mut findings = Findings::default();
    findings.add(checks::running::needs_api(cluster, facts));
    Guard::new(cluster, facts, Intent::Read).plan(format!("Back up {}", cluster.name), findings, || {
        let mut jobs = Jobs::default();
        if let Some(on) = api_node(cluster, facts) {
            jobs.add(Job::new("backup", on.name(), [backup::take(on, facts, request)]));
        }
        jobs
    })
}
