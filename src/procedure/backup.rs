//! Takes a backup, and changes nothing in the cluster.

use std::path::Path;

use super::{api_node, checks};
use crate::action::etcd::backup;
use crate::facts::Facts;
use crate::model::Cluster;
use crate::plan::{Findings, Job, Jobs, Plan};

pub fn plan(cluster: &Cluster, facts: &Facts, dir: &Path, file: Option<&Path>) -> Plan {
    let mut findings = Findings::default();
    findings.add(checks::access_to(facts, |_| false, cluster));
    findings.add(checks::running::needs_api(cluster, facts));
    findings.add(checks::running::is_this_cluster(cluster, facts));
    Plan::new(format!("Back up {}", cluster.name), facts.basis(cluster), findings, || {
        let mut jobs = Jobs::default();
        if let Some(on) = api_node(cluster, facts) {
            jobs.add(Job::new("backup", on.name(), [backup::take(on, cluster.kubernetes.version, dir, file)]));
        }
        jobs
    })
}
