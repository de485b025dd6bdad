//! Rebuilds the whole control plane from a backup, on hosts that still have one or on wiped ones.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::checks;
use super::guard::Guard;
use super::prepare::{self, Prepare};
use crate::action::Target;
use crate::action::control_plane::encryption;
use crate::action::etcd::restore;
use crate::action::host::balancer;
use crate::backup::Verified;
use crate::facts::{
    Blocked, Facts, HostFacts, Identity, Membership, Owner, Records, Resume, Rotated, Standing, State, Wanted, marks,
};
use crate::inventory::Live;
use crate::model::{Cluster, Cni, LiveNetwork, Measure, NodeName, Procedure};
use crate::plan::{Finding, Findings, Job, JobId, Jobs, Plan, Step, Write};
use crate::procedure::{Proposal, Site};

pub async fn propose(site: &impl Site, facts: &mut Facts, backup: &Verified) -> Result<Proposal> {
    let cluster = cluster_of(site, backup)?;
    look(site, &cluster, facts).await;
    Ok(Proposal { plan: plan(&cluster, facts, backup), cluster })
}

/// The cluster with the backup's version and settings.
pub(super) fn cluster_of(site: &impl Site, backup: &Verified) -> Result<Cluster> {
    let cni = site.described().network.wanted.or(Some(Cni::Other));
    let network = Some(LiveNetwork { cni, has_kube_proxy: backup.has_kube_proxy, egress_gateway: false });
    site.enrich(site.inventory(), &Live { network, ..backup.live.clone() }, Some(backup.version))
}

/// Checks the downloads and the ports that a restore needs.
pub(super) async fn look(site: &impl Site, cluster: &Cluster, facts: &mut Facts) {
    let Some(fleet) = site.fleet() else { return };
    facts.check_downloads(cluster, &wanted(cluster, facts), fleet).await;
    facts.blocked = Blocked::find(&checks::ports::connections(cluster, facts), fleet).await;
}

/// `cluster` has the backup's version.
pub fn plan(cluster: &Cluster, facts: &Facts, backup: &Verified) -> Plan {
    let summary =
        format!("Restore {} to its backup of {}, at Kubernetes {}", cluster.name, backup.created, backup.version);
    let mut findings = Findings::default();
    findings.add(Target::all(cluster, facts).filter_map(|target| newer_kubelet(target, backup)));
    plan_with(cluster, facts, backup, summary, findings, |_, _| {})
}

/// `then` adds the jobs that come after the restore.
pub(super) fn plan_with(
    cluster: &Cluster,
    facts: &Facts,
    backup: &Verified,
    summary: String,
    mut findings: Findings,
    then: impl FnOnce(&mut Jobs, &[JobId]),
) -> Plan {
    findings.add(checks::inventory(cluster));
    findings.add(checks::machines(cluster, facts));
    findings.add(checks::running::fixed_settings(cluster, &backup.live));
    findings.add(checks::running::fixed_at_init(cluster, &backup.live));
    findings.add(backup_mismatches(cluster, facts, backup));
    findings.add(checks::downloads(facts));
    findings.add(undone_rotations(facts, backup));
    let is_encryption_due = encryption_is_due(cluster, facts, backup);
    findings.add(is_encryption_due.then(|| {
        Finding::warning("the backup is from before its data was wholly encrypted, so Secrets may be stored in clear")
            .fix(
                "afterwards, run `kubelift deploy`, which encrypts them; until then the encryption counts \
                as unfinished",
            )
    }));
    findings.add(
        (!is_encryption_due && !backup.live.is_encrypted())
            .then(|| {
                Finding::warning("the backup's cluster stores its Secrets in clear")
                    .fix("to encrypt them afterwards, set `hardening: {encryption: true}`, and run `kubelift deploy`")
            })
            .filter(|_| cluster.hardening.has(Measure::Encryption, true)),
    );
    // A backup from kubelift's first release has no cluster id, and the hosts may have gained one since.
    let id = backup.id.clone().or(Identity::observed(cluster, facts, Procedure::Restore).id);
    let state = State::with(Identity { id, ca: Some(backup.ca.clone()) }, cluster, facts, Procedure::Restore);
    let guard = Guard { state, needs: |node| node.control_plane, ..Guard::new(cluster, facts, Procedure::Restore) };
    let mut plan = guard.plan(summary, findings, || {
        let mut jobs = Jobs::default();
        let restored = add_to(&mut jobs, &guard, &as_if_stopped(cluster, facts), backup, is_encryption_due);
        then(&mut jobs, &restored);
        jobs
    });
    plan.next = Some("`kubelift deploy --dry-run` shows what has changed in the inventory since the backup.".into());
    plan
}

/// Warns that a restore undoes later rotations. The backup's data and pods rely on the backup's keys.
fn undone_rotations(facts: &Facts, backup: &Verified) -> impl Iterator<Item = Finding> {
    let hosts = || facts.hosts.values().filter(|host| host.ca.as_ref() == Some(&backup.ca));
    let has_other_cas = hosts().any(|host| restore::has_other_cas(host, backup));
    let has_other_key = hosts().filter_map(|host| host.token_keys.as_ref()).any(|own| *own != backup.token_keys);
    let undone = [
        has_other_cas.then_some((
            "its own CAs. Every certificate and kubeconfig from those CAs works again, and containers \
                that started after the backup are restarted",
            Rotated::Cas,
        )),
        has_other_key
            .then_some(("its own key for tokens, and every token from that key works again", Rotated::TokenKey)),
    ];
    undone.into_iter().flatten().map(|(what, rotated)| {
        Finding::warning(format!("the backup is from before a rotation was complete: it brings back {what}"))
            .fix(format!("afterwards, run {}", Resume::Rotate(rotated)))
    })
}

/// The encryption key's file survives an interrupted restore, so a resumed run gets the same answer.
fn encryption_is_due(cluster: &Cluster, facts: &Facts, backup: &Verified) -> bool {
    let has_keys = facts.masters_of(cluster).any(|(_, host)| host.key_ring().is_some());
    let is_unfinished = backup.files.contains(&marks::pending(marks::ENCRYPTION));
    let is_wanted = !cluster.policies.encrypted.is_empty()
        || (has_keys || is_unfinished) && cluster.hardening.has(Measure::Encryption, true);
    is_wanted && (is_unfinished || !backup.live.is_encrypted())
}

fn wanted(cluster: &Cluster, facts: &Facts) -> BTreeMap<NodeName, Vec<Wanted>> {
    let facts = as_if_stopped(cluster, facts);
    rebuilt(cluster, &facts).map(|target| (target.name().clone(), prepare::wanted(target, false))).collect()
}

/// Verifies a restored node's revision and member count. No data from before the restore has so high a revision.
pub fn confirm(records: &Records, members: usize) -> Result<()> {
    let (restored, list) = (records.json::<u64>("revision")?, records.json::<Value>("the API's revision")?);
    let served = list["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse::<u64>().ok());
    let served = served.context("the API's response has no resourceVersion")?;
    ensure!(served >= restored, "the API serves revision {served}, and the snapshot was restored at {restored}");
    let found = Membership::parse(records)?.members.len();
    ensure!(found == members, "this node's etcd counts {found} of the {members} members");
    Ok(())
}

fn add_to(jobs: &mut Jobs, guard: &Guard<'_>, facts: &Facts, backup: &Verified, is_encryption_due: bool) -> Vec<JobId> {
    let (cluster, id) = (guard.cluster, guard.state.identity.id.as_ref());
    let is_ours = |target: &Target<'_>| guard.owner(*target) == &Owner::Us;
    let masters = rebuilt(cluster, facts).filter(|target| target.node.control_plane);
    let Some(first) = masters.clone().next() else { return Vec::new() };
    // Without this marker, half-prepared hosts would look like an interrupted deploy, which would create an empty
    // cluster.
    let is_bare = guard.facts.masters_of(cluster).all(|(_, host)| host.standing() == Standing::Clean);
    let begin = is_bare.then(|| Step::write(first.name(), Write::new(marks::pending(marks::RESTORE), "")));

    let prepared = Prepare { facts, first, first_runs_helm: false, id, after: Vec::new() }.hosts(
        jobs,
        rebuilt(cluster, facts),
        begin,
    );
    let time = jobs
        .add(Job::new("time", first.name(), [restore::read_time(first)]).after(&prepared.of(rebuilt(cluster, facts))));

    // The other hosts' haproxy may still point at different control planes.
    let is_set_up =
        |target: &Target<'_>| !target.node.control_plane && is_ours(target) && target.host.unit("haproxy").active;
    let reroute = |target: Target<'_>| jobs.add(Job::new("endpoint", target.name(), balancer::haproxy(target)));
    let rerouted: Vec<JobId> = Target::all(cluster, facts).filter(is_set_up).flat_map(reroute).collect();

    // Each stage waits for all of the one before: no API server may see the old data once any member has the new.
    let mut on_each = |stage: &str, after: Vec<JobId>, steps: &dyn Fn(Target<'_>) -> Vec<Step>| -> Vec<JobId> {
        let job = |target: Target<'_>| Job::new(stage, target.name(), steps(target)).after(&after);
        masters.clone().flat_map(|target| jobs.add(job(target))).collect()
    };
    let staged = on_each("stage", time, &|target| restore::stage(target, backup));
    let stopped = on_each("stop", [staged, rerouted].concat(), &|target| vec![restore::stop(target, backup)]);

    let started = on_each("rebuild", stopped, &|target| {
        restore::rebuild(target, backup)
            .into_iter()
            .chain(is_encryption_due.then(|| encryption::mark_as_due(target)))
            .collect()
    });
    let serving = on_each("start", started, &|target| restore::finish(target, facts, backup));

    let workers = Target::all(cluster, facts)
        .filter(|target| target.host.is_member() && target.host.ca.as_ref() == Some(&backup.ca));
    let rejoin = |worker: Target<'_>| {
        jobs.add(Job::new("worker", worker.name(), restore::rejoin(first, worker, backup)).after(&serving))
    };
    let rejoined = workers.flat_map(rejoin).collect();
    [rejoined, prepare::timers(jobs, masters, &serving), serving].concat()
}

/// The control plane, and the balancers in front of it that are not set up.
fn rebuilt<'a>(cluster: &'a Cluster, facts: &'a Facts) -> impl Iterator<Item = Target<'a>> + Clone {
    Target::all(cluster, facts)
        .filter(|target| target.node.control_plane || target.node.balancer && target.host.mark().is_none())
}

/// The facts as if the restore had begun, so that each control-plane host is prepared like a new host, at the backup's
/// version.
fn as_if_stopped(cluster: &Cluster, facts: &Facts) -> Facts {
    let mut facts = facts.clone();
    for node in cluster.masters() {
        let stopped = facts.hosts.remove(&node.name).map(HostFacts::stopped_for_restore);
        facts.hosts.extend(stopped.map(|host| (node.name.clone(), host)));
    }
    facts
}

fn backup_mismatches(cluster: &Cluster, facts: &Facts, backup: &Verified) -> Vec<Finding> {
    let mut findings = Vec::new();
    if backup.cluster != cluster.name.to_string() {
        let message = format!("the backup is of {}, and the inventory is of {}", backup.cluster, cluster.name);
        findings.push(Finding::error(message, "use the cluster.yaml that is in the backup"));
    }
    if let Some((own, given)) = backup.id.as_ref().zip(cluster.id.as_ref()).filter(|(own, given)| own != given) {
        let message =
            format!("the backup is of the cluster with the id {own}, and the inventory's cluster_id is {given}");
        findings.push(Finding::error(message, "use the cluster.yaml that is in the backup"));
    }
    let unshared =
        Vec::from_iter(restore::files_of_its_node(cluster, backup).filter(|path| !backup.is_shared(path)).cloned());
    if !unshared.is_empty() && cluster.masters().any(|node| node.name != backup.node) {
        let message = format!(
            "these files may be for {} alone, so no other control plane gets them: {}",
            backup.node,
            unshared.join(", ")
        );
        findings.push(Finding::warning(message).fix(
            "the other control planes keep their own copies. Deliver what a wiped host needs with services.files",
        ));
    }
    for member in facts.etcd_members().iter().filter(|member| !cluster.masters().any(|node| member.is_on(node))) {
        let message = format!(
            "etcd's member {member} is on none of the inventory's control planes, and would keep running with the \
             current data"
        );
        findings
            .push(Finding::error(message, "add its node to the inventory, or take it out with `kubelift remove-node`"));
    }
    for target in Target::masters(cluster, facts) {
        findings.extend(disk_and_directories(target, backup).map(|finding| finding.on(target.name())));
    }
    findings.extend(backup.upgrading_to.map(|to| {
        Finding::warning(format!(
            "the backup was taken while control planes ran {to}, and is restored at {}",
            backup.version
        ))
        .fix("unless that was a trial, upgrade again afterwards, or restore an earlier backup")
    }));
    findings
}

fn newer_kubelet(target: Target<'_>, backup: &Verified) -> Option<Finding> {
    let version = backup.version;
    let kubelet = target.host.binary("kubelet").filter(|it| !target.node.control_plane && it.minor > version.minor)?;
    let fix =
        format!("afterwards, `kubelift upgrade --rollback --to {version}` downgrades that kubelet; or upgrade again");
    let message = format!("its kubelet is {kubelet}, which a control plane of {version} does not support");
    Some(Finding::warning(message).fix(fix).on(target.name()))
}

/// Whether the host has the directories that the backup expects, and space for it.
fn disk_and_directories(target: Target<'_>, backup: &Verified) -> impl Iterator<Item = Finding> {
    let kubernetes = &target.cluster.kubernetes;
    let dirs = [(target.etcd_dir(), kubernetes.etcd_dir()), (target.certificates_dir(), kubernetes.certificates_dir())];
    let moved = dirs.into_iter().filter(|(present, wanted)| present != wanted).map(|(present, wanted)| {
        Finding::error(
            format!("its control plane uses {present} in place of {wanted}"),
            "use the cluster.yaml that is in the backup, or run `kubelift reset` first",
        )
    });
    // The archive, its content, etcd's data and the copy that defragments it, and etcd's logs.
    let (free, needed) = (target.host.free_mib.min(target.host.free_for_etcd_mib), 4 * (backup.bytes >> 20) + 256);
    let message = format!("it has {free} MiB of free disk space, and the restore needs {needed}");
    moved.chain((free < needed).then(|| Finding::error(message, "free some space under /var and in etcd's directory")))
}
