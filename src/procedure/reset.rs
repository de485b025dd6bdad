//! Returns every host to how kubelift found it.

use super::checks;
use crate::action::Target;
use crate::action::host::reset;
use crate::facts::Facts;
use crate::model::Cluster;
use crate::plan::{Findings, Job, JobId, Jobs, Plan};

pub fn plan(cluster: &Cluster, facts: &Facts) -> Plan {
    let mut findings = Findings::default();
    findings.add(checks::removal::for_reset(cluster, facts));
    let summary = format!("Reset the hosts of {}", cluster.name);
    let mut plan = Plan::new(summary, facts.basis(cluster), findings, || jobs(cluster, facts));
    plan.dispensable = cluster.mere_workers();
    plan.left_out = facts.unusable.keys().cloned().collect();
    plan
}

/// Workers go first, because a pod network asks the API when it takes a pod away.
fn jobs(cluster: &Cluster, facts: &Facts) -> Jobs {
    let (mut jobs, mut after) = (Jobs::default(), Vec::new());
    let stage_of = |target: Target<'_>| match (target.node.control_plane, target.node.worker) {
        (true, _) => "control-plane",
        (false, true) => "worker",
        (false, false) => "balancer",
    };
    for stage in ["worker", "control-plane", "balancer"] {
        let ours =
            Target::all(cluster, facts).filter(|target| target.host.mark().is_some() && stage_of(*target) == stage);
        let reset = |target: Target<'_>| {
            let job = Job::new(stage, target.name(), reset::begin(target).into_iter().chain(reset::host(target)));
            jobs.add(job.impact("the cluster ends, and everything that it stores is lost".to_owned()).after(&after))
        };
        let added: Vec<JobId> = ours.flat_map(reset).collect();
        after = if added.is_empty() { after } else { added };
    }
    jobs
}
