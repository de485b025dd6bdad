//! Takes a backup, and changes nothing in the cluster.

use std::path::Path;

use super::{checks, driver};
use crate::component::backup;
use crate::facts::Facts;
use crate::inventory::Cluster;
use crate::plan::{Findings, Job, Jobs, Plan};

pub fn plan(cluster: &Cluster, facts: &Facts, folder: &Path, file: Option<&Path>) -> Plan {
    let mut findings = Findings::default();
    findings.add(checks::access_to(facts, |_| false, cluster));
    findings.add(checks::running::needs_api(cluster, facts));
    findings.add(checks::running::is_this_cluster(cluster, facts));
    Plan::new(format!("Back up {}", cluster.name), facts.basis(cluster), findings, || {
        let mut jobs = Jobs::default();
        if let Some(on) = driver(cluster, facts) {
            jobs.add(Job::new("backup", on.name(), [backup::take(on, cluster.kubernetes.version, folder, file)]));
        }
        jobs
    })
}
