//! Renews certificates over SSH alone, so that it works also once they have expired and the API is down.

use super::checks;
use super::guard::Guard;
use super::readiness_gaps::ReadinessGaps;
use super::roll::{Roll, Turn};
use crate::action::Target;
use crate::action::control_plane::{certificates, kubelet_certificates, next_manifests, static_pods};
use crate::facts::{Facts, HostFacts, Standing};
use crate::manifest::StaticPod;
use crate::model::{Cluster, Node, Procedure};
use crate::plan::{Findings, Job, JobId, Jobs, Plan, Step};
use crate::procedure::{Proposal, Site};

pub async fn propose(site: &impl Site, facts: &mut Facts) -> anyhow::Result<Proposal> {
    let cluster = site.as_it_runs(site.inventory(), facts)?;
    if facts.hosts.values().any(HostFacts::needs_a_kubelet_certificate) {
        facts.survey_workloads(site.fleet()).await;
    }
    Ok(Proposal { plan: renew(&cluster, facts), cluster })
}

pub fn renew(cluster: &Cluster, facts: &Facts) -> Plan {
    let mut findings = Findings::default();
    findings.add(checks::running::no_cluster(cluster, facts));
    findings.add(checks::running::lost_quorum(cluster, facts));

    let summary = format!("Renew the certificates of {}", cluster.name);
    let mut plan =
        Guard::new(cluster, facts, Procedure::RenewCertificates).plan(summary, findings, || jobs(cluster, facts));
    plan.left_out = cluster
        .kubernetes_nodes()
        .map(|node| &node.name)
        .filter(|name| facts.unusable.contains_key(name))
        .cloned()
        .collect();
    plan
}

fn jobs<'a>(cluster: &'a Cluster, facts: &'a Facts) -> Jobs {
    let (mut jobs, members) =
        (Jobs::default(), Target::all(cluster, facts).filter(|target| target.host.standing() == Standing::Member));
    let masters: Vec<Target<'_>> = members.clone().filter(|target| target.host.is_control_plane()).collect();
    let Some(&signer) = masters.first() else { return jobs };

    // Renew every node's files before any restart: a restarted etcd rejects a peer whose certificate has expired.
    // Running members reload their certificates for each connection.
    let mut gaps = ReadinessGaps::of(facts, masters.iter().copied().filter(|target| target.host.kubelet_is_expiring));

    let renew = |target: &Target<'a>| {
        // A kubelet without a valid certificate does not start, and so starts no static pod.
        let kubelet = target.host.kubelet_is_expiring.then(|| kubelet_certificates::renew(*target, *target));
        let steps = certificates::renew(*target).into_iter().chain(kubelet.into_iter().flatten()).collect();
        let job = Job::new("renew", target.name(), gaps.around(target.name(), steps));
        jobs.add(gaps.in_order(job))
    };
    let renewed: Vec<JobId> = masters.iter().flat_map(renew).collect();

    // With expired certificates, etcd's health cannot be read. It is then enough that every member's host answers.
    let all_members_are_well =
        facts.etcd.as_ref().map_or(masters.len() == cluster.masters().count(), |etcd| etcd.faults().is_empty());
    let restart = |target: Target<'a>| {
        // While another member is unhealthy, leave a serving etcd running. It reloads its certificates anyway.
        let (host, etcd_is_down) = (target.host, !target.host.etcd.health.may_serve());
        let restarts_etcd = all_members_are_well
            || facts.etcd.is_some() && etcd_is_down
            || host.has_interrupted_restart() && (etcd_is_down || !host.has_static_pod("etcd"));
        loading(target, static_pods::restart(target, facts, &StaticPod::COMPONENTS[usize::from(!restarts_etcd)..]))
    };
    let restarted = Roll::new(facts).add_to(&mut jobs, "restart", masters.iter().copied().map(restart), &renewed);

    let renew_kubelet = |target: Target<'a>| {
        let steps =
            if target.host.is_control_plane() { Vec::new() } else { kubelet_certificates::renew(signer, target) };
        Turn::new(target, steps.into_iter().chain([kubelet_certificates::are_admitted(target)]))
    };
    let due = members.filter(|target| target.host.needs_a_kubelet_certificate());
    Roll::new(facts).add_to(&mut jobs, "kubelet", due.map(renew_kubelet), &restarted);
    jobs
}

/// Renews certificates that expire soon, at the end of a run with other work. Skipped while any control plane is down.
pub(super) fn renew_if_due<'a>(
    jobs: &mut Jobs,
    targets: impl Iterator<Item = Target<'a>>,
    facts: &'a Facts,
    after: &[JobId],
) -> Vec<JobId> {
    let due = Vec::from_iter(targets.filter(|target| target.host.is_control_plane() && certificates::are_due(*target)));
    let will_serve = |node: &Node| {
        facts.hosts.get(&node.name).is_some_and(|host| host.api_server.is_up() || host.has_interrupted_restart())
    };
    if !due.first().is_some_and(|target| target.cluster.masters().all(will_serve)) {
        return after.to_vec();
    }
    let renew =
        |target: &Target<'a>| jobs.add(Job::new("renew", target.name(), certificates::renew(*target)).after(after));
    let renewed = Vec::from_iter(due.iter().flat_map(renew));
    let restart =
        |target: &Target<'a>| loading(*target, static_pods::restart_again(*target, facts, &StaticPod::COMPONENTS));
    let roll = Roll { finds_nodes_as_observed: false, ..Roll::new(facts) };
    roll.add_to(jobs, "load-certificates", due.iter().map(restart), &renewed)
}

fn loading(target: Target<'_>, restart: Vec<Step>) -> Turn<'_> {
    let proof = [certificates::are_served(target, true), certificates::note_loaded(target)];
    Turn::new(target, [next_manifests::keep_manifests(target)].into_iter().chain(restart).chain(proof))
}
