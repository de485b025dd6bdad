//! Rotates the key that encrypts data at rest. A deploy that turns encryption on uses the same steps.

#[cfg(test)]
mod tests;

use super::guard::Guard;
use super::roll::{Roll, Turn};
use super::{api_node, checks};
use crate::action::Target;
use crate::action::control_plane::encryption::{self, Encryption};
use crate::action::control_plane::{files, next_manifests, static_pods};
use crate::action::etcd::backup;
use crate::facts::{Facts, KeyRing};
use crate::model::{CONTROL_PLANE_LABEL, Cluster, ENCRYPTION_FILE, ENCRYPTION_FLAG, Procedure, api_server_flag};
use crate::plan::{Finding, Findings, Job, JobId, Jobs, Plan};
use crate::procedure::{Proposal, Site};
use std::path::Path;

pub fn propose(site: &impl Site, facts: &Facts) -> anyhow::Result<Proposal> {
    let cluster = site.as_it_runs(site.inventory(), facts)?;
    Ok(Proposal { plan: rotate(&cluster, facts, &site.backups()), cluster })
}

pub fn rotate(cluster: &Cluster, facts: &Facts, backups: &Path) -> Plan {
    let (encryption, mut findings) = (Encryption::of(cluster, facts).map(Encryption::rotated), Findings::default());
    let needs_repair = facts.needs_repair();
    findings.add(checks::running::no_cluster(cluster, facts).or_else(|| checks::running::api_is_down(cluster, facts)));
    findings.add(encryption.iter().flat_map(|encryption| damage(encryption, cluster, facts)));
    findings.add(missing_prerequisites(encryption.as_ref(), facts));
    let key = encryption.as_ref().map_or("a new key".into(), Encryption::key_name);
    let guard = Guard { needs: |node| node.control_plane, ..Guard::new(cluster, facts, Procedure::RotateKeys) };
    let summary = format!("Encrypt the data of {} with {key}, and remove the keys before it", cluster.name);
    let mut plan = guard.plan(summary, findings, || match encryption.as_ref().zip(api_node(cluster, facts)) {
        Some((encryption, api_node)) if !needs_repair => jobs(encryption, api_node, facts, backups),
        _ => super::repair(cluster, facts),
    });
    plan.left_out = super::left_out_by_repair(cluster, facts);
    plan.next = Some("Earlier backups hold the old key, with the data that it encrypted. Take a new one.".into());
    plan
}

fn jobs<'a>(encryption: &Encryption<'a>, api_node: Target<'a>, facts: &'a Facts, backups: &Path) -> Jobs {
    let (mut jobs, masters) = (Jobs::default(), encryption.masters.iter().copied());
    let backup = (!encryption.is_marked).then(|| backup::take_first(api_node, backups));
    let backed_up = jobs.add(Job::new("backup", api_node.name(), backup));
    let begin =
        |target: Target<'_>| jobs.add(Job::new("begin", target.name(), encryption.begin(target)).after(&backed_up));
    let begun = Vec::from_iter(masters.clone().flat_map(begin));
    let spread = |target: Target<'a>| {
        let file = encryption.first_file(target);
        let readers = [files::unloaded(target), Vec::from_iter(file.as_ref().map(|_| "kube-apiserver"))].concat();
        let restarted = static_pods::restarted_with(target, &readers);
        let steps = [next_manifests::keep_manifests(target)].into_iter().chain(file);
        Turn::new(
            target,
            steps.chain(static_pods::restart(target, facts, &restarted)).filter(|_| !restarted.is_empty()),
        )
    };
    let spread = Roll::new(facts).add_to(&mut jobs, "read-new-key", masters.map(spread), &begun);
    complete(&mut jobs, encryption, api_node, facts, &spread);
    jobs
}

/// Switches to the new key, rewrites the data and drops the old key. Every API server must already read the new key.
pub(super) fn complete<'a>(
    jobs: &mut Jobs,
    encryption: &Encryption<'a>,
    api_node: Target<'a>,
    facts: &'a Facts,
    after: &[JobId],
) -> Vec<JobId> {
    let (masters, roll) =
        (encryption.masters.iter().copied(), Roll { finds_nodes_as_observed: false, ..Roll::new(facts) });
    let change = |target: Target<'a>, from: KeyRing, to: KeyRing| {
        let steps = [next_manifests::keep_manifests(target), encryption.write(target, &to)].into_iter();
        Turn::new(
            target,
            steps.chain(static_pods::restart_again(target, facts, &["kube-apiserver"])).filter(|_| from != to),
        )
    };
    let switch = masters.clone().map(|target| change(target, encryption.spread(target), encryption.switched(target)));
    let switched = roll.add_to(jobs, "write-new-key", switch, after);
    let rewritten = jobs.add(Job::new("rewrite", api_node.name(), encryption.rewrite(api_node)).after(&switched));
    let settle = masters.clone().map(|target| change(target, encryption.switched(target), encryption.settled()));
    let settled = roll.add_to(jobs, "drop-old-key", settle, &rewritten);
    masters.flat_map(|it| jobs.add(Job::new("encrypted", it.name(), [encryption.end(it)]).after(&settled))).collect()
}

/// The encryption checks for a deploy.
pub(super) fn refusals(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let Some(encryption) = Encryption::of(cluster, facts) else { return Vec::new() };
    let joins = Target::all(cluster, facts).any(|target| target.node.control_plane && !target.host.is_member());
    let is_stuck = encryption.is_due() && joins && facts.api.is_some() && facts.generated.shared.is_none();
    let stuck = is_stuck.then(|| {
        let message =
            "no control plane can join while the encryption is being changed, and that change cannot continue now";
        Finding::error(message, "first finish the upgrade or the migration")
    });
    damage(&encryption, cluster, facts).into_iter().chain(stuck).collect()
}

fn missing_prerequisites(encryption: Option<&Encryption<'_>>, facts: &Facts) -> Vec<Finding> {
    let Some(encryption) = encryption else {
        return vec![Finding::error(
            "the inventory has no services.encryption",
            "add services.encryption, and run `kubelift deploy`",
        )];
    };
    let of_one = |target: &Target<'_>| {
        (!encryption::is_turned_on(*target))
            .then(|| Finding::error("its API server does not encrypt yet", "run `kubelift deploy`"))
    };
    // A join or an upgrade generates the API server's manifest from the stored configuration, so the flag must be
    // there.
    let is_unstored =
        facts.api.as_ref().is_some_and(|api| api_server_flag(&api.cluster_configuration, ENCRYPTION_FLAG).is_none());
    let unstored = is_unstored
        .then(|| Finding::error("the deploy that turns encryption on has not finished", "run `kubelift deploy`"));
    encryption.masters.iter().filter_map(|target| Some(of_one(target)?.on(target.name()))).chain(unstored).collect()
}

/// What would lose a key that data may need, or leave an API server without one.
fn damage(encryption: &Encryption<'_>, cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let of_one = |target: &Target<'_>| match (target.host.content(ENCRYPTION_FILE), target.host.key_ring()) {
        (Some(_), None) => Some(format!("its {ENCRYPTION_FILE} is not as kubelift writes it")),
        (None, _) if encryption::is_turned_on(*target) && encryption.secrets.is_empty() => {
            Some(format!("its {ENCRYPTION_FILE} has gone, and no control plane has the key"))
        }
        _ => None,
    };
    let fix = "put that file back from another control plane or from a backup, before any API server restarts";
    let mut findings =
        Vec::from_iter(encryption.masters.iter().filter_map(|it| Some(Finding::error(of_one(it)?, fix).on(it.name()))));
    for (key, _) in encryption.secrets.iter().filter(|(_, secrets)| secrets.len() > 1) {
        let message = format!("the control planes have different keys by the name {}", KeyRing::key_name(*key));
        findings.push(Finding::error(
            message,
            format!("give all of them the {ENCRYPTION_FILE} of a control plane that can read every Secret"),
        ));
    }
    let unlisted = facts
        .api
        .iter()
        .flat_map(|api| &api.nodes)
        .filter(|(name, live)| live.labels.contains_key(CONTROL_PLANE_LABEL) && cluster.node(name).is_none());
    findings.extend(unlisted.filter(|_| encryption.is_due()).map(|(name, _)| {
        let fix = "add it to the inventory, or take it out with `kubelift remove-node`";
        Finding::error("this control plane is not in the inventory, and would not get the key", fix).on(name)
    }));
    findings
}
