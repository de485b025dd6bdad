//! Chooses the version that a rollback returns to, and plans the restore that is needed once a newer minor has written
//! to etcd.

use super::{Upgrade, route};
use crate::action::Target;
use crate::backup::Verified;
use crate::facts::{Facts, Interrupted};
use crate::model::{Cluster, Procedure, Version};
use crate::plan::{Finding, Findings, Job, Jobs, Plan, Step};
use crate::procedure::guard::Guard;
use crate::procedure::{checks, restore};

pub fn destination(cluster: &Cluster, facts: &Facts, asked: Option<Version>) -> Result<Version, Finding> {
    let (stored, newest) = (facts.live().version, route::newest(cluster, facts));
    if let Some((asked, stored)) = asked.zip(stored).filter(|(asked, stored)| asked > stored) {
        return Err(Finding::error(format!("{asked} is later than the cluster's {stored}"), "leave --rollback out"));
    }
    // The record is stale if another tool has since upgraded the cluster further.
    let last = facts.last_upgrade().filter(|last| Some(last.to) >= newest);
    let recorded = last.map(|last| stored.map_or(last.from, |stored| stored.min(last.from)));
    asked.or(recorded).or(stored.filter(|stored| Some(*stored) < newest)).ok_or_else(|| {
        Finding::error("the hosts have no record of an upgrade", "name the version to return to with --to")
    })
}

/// Whether an API server may have stored objects in the format of a later minor than `version`.
pub fn needs_restore(cluster: &Cluster, facts: &Facts, version: Version) -> bool {
    let is_later = |other: Version| other.minor > version.minor;
    let may_have_run = |target: Target<'_>| {
        target.host.is_interrupted(&Interrupted::UpgradeRestart) && target.host.binary("kubeadm").is_some_and(is_later)
            || target.host.is_interrupted(&Interrupted::Restore)
            || target.host.trial_version().is_some_and(|tried| tried.minor > version.minor + 1)
    };
    facts.control_plane_versions(cluster).into_iter().any(is_later) || Target::all(cluster, facts).any(may_have_run)
}

pub fn refused(cluster: &Cluster, facts: &Facts, refusal: Finding) -> Plan {
    let mut findings = Findings::default();
    findings.add([refusal].into_iter().chain(checks::running::api_is_down(cluster, facts)));
    Guard::new(cluster, facts, Procedure::Upgrade).plan(format!("Roll {} back", cluster.name), findings, Jobs::default)
}

/// Plans the restore, and then the workers' rollback. `upgrade` has the backup's version, and the current facts.
pub fn by_restore(upgrade: &Upgrade<'_>, backup: &Verified, may_lose_data: bool) -> Plan {
    let (goal, restored) = (upgrade.goal, as_restored(upgrade.goal, upgrade.facts));
    let rest = Upgrade { facts: &restored, ..*upgrade };
    let mut findings = Findings::default();
    let loss = format!(
        "going back from a completed minor restores {}, and loses every write since {}",
        backup.path.display(),
        backup.created
    );
    findings.add((!may_lose_data).then(|| Finding::error(loss, "to accept that loss, pass --allow-data-loss")));
    findings.add(checks::drains::hooks(goal));
    let has_workers = goal.kubernetes_nodes().any(|node| !node.control_plane);
    findings.add((has_workers && upgrade.facts.api.is_none()).then(|| {
        Finding::warning("the API is down, so this plan cannot say what the workers' drains do to workloads")
            .fix("the run stops before it takes a workload down. Then run this again, and its plan names the workload")
    }));
    let summary = format!("Roll {} back to {}, as it was at {}", goal.name, backup.version, backup.created);
    let mut plan = restore::plan_with(goal, upgrade.facts, backup, summary, findings, |jobs, after| {
        let Some(first) = rest.masters().next() else { return };
        let edit = upgrade.options.edit.as_ref().map(|edit| Step::edit(first.name(), edit));
        let edited = jobs.add(Job::new("inventory", first.name(), edit).after(after));
        rest.hops_after_restore(jobs, &edited);
    });
    plan.left_out = rest.left_out();
    plan
}

/// The control plane as the restore leaves it, and the other nodes as they are.
pub fn as_restored(goal: &Cluster, facts: &Facts) -> Facts {
    let mut restored = super::assumed(goal);
    for node in &goal.nodes {
        match (facts.hosts.get(&node.name), restored.hosts.get_mut(&node.name)) {
            (Some(host), Some(assumed)) if node.control_plane => assumed.has_staged = host.has_staged,
            (Some(host), Some(assumed)) => *assumed = host.clone(),
            _ => drop(restored.hosts.remove(&node.name)),
        }
        let live = restored.api.as_mut().and_then(|api| api.nodes.get_mut(&node.name));
        if let Some((live, now)) = live.zip(facts.node(&node.name)).filter(|_| !node.control_plane) {
            *live = now.clone();
        }
    }
    Facts { survey: facts.survey.clone(), ..restored }
}
