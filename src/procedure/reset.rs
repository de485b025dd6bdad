//! Returns every host to how kubelift found it.

use super::checks::running;
use super::guard::Guard;
use crate::action::Target;
use crate::action::host::reset;
use crate::facts::{Facts, Owner};
use crate::model::{Cluster, Procedure};
use crate::plan::{Finding, Findings, Job, JobId, Jobs, Plan};
use crate::procedure::{Proposal, Site};

pub fn propose(site: &impl Site, facts: &Facts) -> anyhow::Result<Proposal> {
    let cluster = site.as_it_runs(site.inventory(), facts)?;
    Ok(Proposal { plan: plan(&cluster, facts), cluster })
}

pub fn plan(cluster: &Cluster, facts: &Facts) -> Plan {
    let guard = Guard { spares_workers: true, ..Guard::new(cluster, facts, Procedure::Reset) };
    let ours: Vec<Target<'_>> =
        Target::all(cluster, facts).filter(|target| guard.owner(*target) == &Owner::Us).collect();
    let mut findings = Findings::default();
    let unrecorded =
        Finding::warning("it has no record of the binaries and packages that kubelift installed, so those stay");
    let without_ledger =
        ours.iter().filter(|target| target.host.is_member() && target.host.ledger("created").is_empty());
    findings.add(without_ledger.map(|target| unrecorded.clone().on(target.name())));
    let unlisted = match cluster.id {
        Some(_) => Finding::warning("this Node is not in the inventory, and its host is left as it is"),
        None => Finding::error(
            "this Node is not in the inventory, which has no cluster_id to prove that it describes this cluster",
            "if this is the right inventory, run `kubelift deploy`, which writes the id; or add the Node to \
             the inventory",
        ),
    };
    findings.add(running::unlisted(cluster, facts).into_iter().map(|name| unlisted.clone().on(name)));
    let mut plan = guard.plan(format!("Reset the hosts of {}", cluster.name), findings, || jobs(&ours));
    plan.left_out = facts.unusable.keys().cloned().collect();
    plan
}

/// Workers go first, because the pod network needs the API to tear down a pod.
fn jobs(ours: &[Target<'_>]) -> Jobs {
    let (mut jobs, mut after) = (Jobs::default(), Vec::new());
    let stage_of = |target: &Target<'_>| match (target.node.control_plane, target.node.worker) {
        (true, _) => "control-plane",
        (false, true) => "worker",
        (false, false) => "balancer",
    };
    for stage in ["worker", "control-plane", "balancer"] {
        let reset = |target: &Target<'_>| {
            jobs.add(Job::new(stage, target.name(), reset::host(*target, Procedure::Reset)).after(&after))
        };
        let added: Vec<JobId> = ours.iter().filter(|target| stage_of(target) == stage).flat_map(reset).collect();
        after = if added.is_empty() { after } else { added };
    }
    jobs
}
