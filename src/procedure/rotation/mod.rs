//! Rotates the cluster's CAs or the service-account signing key: trust both the old and the new, issue from the new,
//! verify that nothing needs the old, and drop the old.

mod checks;
#[cfg(test)]
mod tests;

use std::path::Path;

use super::guard::Guard;
use super::roll::{Roll, Turn};
use super::{Proposal, Site, Window, api_node, kubelets};
use crate::action::Target;
use crate::action::control_plane::rotation::{self, cas, token_key};
use crate::action::control_plane::{kubelet_certificates, static_pods};
use crate::action::etcd::backup;
use crate::facts::{Credential, Facts, Rotated, RotationStage};
use crate::model::Cluster;
use crate::plan::{Drain, Findings, Job, JobId, Jobs, Plan, Step};

#[derive(Clone, Copy)]
pub struct Request {
    pub rotated: Rotated,
    /// The run ends while both the old and the new are trusted.
    pub pauses: bool,
    pub window: Window,
}

struct Rotation<'a> {
    facts: &'a Facts,
    request: Request,
    api_node: Target<'a>,
    backups: &'a Path,
    jobs: Jobs,
}

pub async fn propose(site: &impl Site, facts: &mut Facts, request: Request) -> anyhow::Result<Proposal> {
    facts.survey_workloads(site.fleet()).await;
    if let (Rotated::TokenKey, Some(api), Some(fleet)) = (request.rotated, &facts.api, site.fleet()) {
        facts.token_secrets = Credential::read_tokens(api, fleet).await?;
    }
    let cluster = site.as_it_runs(site.inventory(), facts)?;
    Ok(Proposal { plan: plan(&cluster, facts, request, &site.backups()), cluster })
}

pub fn plan(cluster: &Cluster, facts: &Facts, request: Request, backups: &Path) -> Plan {
    let mut findings = Findings::default();
    findings.add(checks::all(cluster, facts, request.rotated));
    let (what, outside) = match request.rotated {
        Rotated::Cas => ("CAs", "a new kubeconfig or certificate"),
        Rotated::TokenKey => ("key that signs the tokens", "a new token"),
    };
    let guard = Guard { needs: |node| node.control_plane, ..Guard::new(cluster, facts, request.rotated.procedure()) };
    let mut plan = guard.plan(format!("Replace the {what} of {}", cluster.name), findings, || {
        // Finish interrupted restarts first. Their staged manifests are still valid, and the stages need every control
        // plane.
        let jobs = super::repair(cluster, facts);
        match api_node(cluster, facts).filter(|_| facts.api.is_some()) {
            Some(api_node) => Rotation { facts, request, api_node, backups, jobs }.all_jobs(),
            None => jobs,
        }
    });
    plan.left_out = super::left_out_by_repair(cluster, facts);
    plan.next = request.pauses.then(|| {
        format!(
            "Both the old and the new keys are trusted. Give each client outside the cluster {outside}; then run \
            the same command without --pause to drop the old keys."
        )
    });
    plan
}

impl<'a> Rotation<'a> {
    fn all_jobs(mut self) -> Jobs {
        let mut last = self.jobs.ids();
        if self.lacking(RotationStage::Dropped).next().is_some() {
            last = self.share(&last);
            last = self.trust_both(&last);
            last = self.issue(&last);
            last = self.renew_kubelets(&last);
            last = self.prove(&last);
        }
        if !self.request.pauses {
            self.drop_old(&last);
        }
        self.jobs
    }

    fn share(&mut self, after: &[JobId]) -> Vec<JobId> {
        let (api_node, rotated) = (self.api_node, self.request.rotated);
        let lacking = Vec::from_iter(self.lacking(RotationStage::Shared));
        let steps = match self.masters().find(|master| master.host.rotation_stage(rotated).is_some()) {
            _ if lacking.is_empty() => Vec::new(),
            Some(source) => vec![rotation::read_keys(source, rotated)],
            None => vec![
                backup::take_first(api_node, self.backups),
                // A restored backup may have brought back the Node annotations of an earlier rotation.
                rotation::forget_kubelets(api_node),
                rotation::make_keys(api_node, rotated),
                rotation::read_keys(api_node, rotated),
            ],
        };
        let read = self.once("new-keys", steps, after);
        self.on_each("share", lacking, |master| rotation::complete(master, rotated, RotationStage::Shared), &read)
    }

    fn trust_both(&mut self, after: &[JobId]) -> Vec<JobId> {
        let trusted = self.roll("trust-both", RotationStage::Trusted, after);
        if self.request.rotated == Rotated::TokenKey || self.has_begun(RotationStage::Issued) {
            return trusted;
        }
        let steps = [cas::read_both(self.api_node), cas::aggregated_apis_trust_both(self.api_node)];
        let read = self.once("aggregated-apis", steps, &trusted);
        let workers = Vec::from_iter(self.members().filter(|target| !target.node.control_plane));
        self.on_each("worker-trusts-both", workers, |worker| cas::trust_both(worker).into(), &read)
    }

    fn issue(&mut self, after: &[JobId]) -> Vec<JobId> {
        let (api_node, issued) = (self.api_node, self.roll("issue", RotationStage::Issued, after));
        match self.request.rotated {
            Rotated::Cas => self.once("publish", [cas::publish(api_node)], &issued),
            Rotated::TokenKey => {
                let steps = token_key::reissue_secrets(api_node).into_iter().chain([token_key::read_old_id(api_node)]);
                self.once("token-secrets", steps, &issued)
            }
        }
    }

    fn renew_kubelets(&mut self, after: &[JobId]) -> Vec<JobId> {
        let (api_node, facts, Request { rotated, window, .. }) = (self.api_node, self.facts, self.request);
        let turn = |target: Target<'a>| {
            let mut work = match rotated {
                _ if self.is_noted(target) => Vec::new(),
                Rotated::Cas if target.node.control_plane => {
                    let readers = static_pods::restart_readers_of_admin_conf(target);
                    readers.into_iter().chain(kubelet_certificates::renew(target, target)).collect()
                }
                Rotated::Cas => kubelet_certificates::renew(api_node, target),
                Rotated::TokenKey => token_key::renew_tokens(api_node, target),
            };
            work.extend([kubelet_certificates::are_admitted(target), rotation::note_kubelet(api_node, target.name())]);
            Turn { api_node, ..Turn::new(target, work) }
        };
        let is_due = |target: &Target<'_>| {
            !self.is_noted(*target) || facts.node(target.name()).is_some_and(|live| live.is_in_turn())
        };
        let turns = Vec::from_iter(self.members().filter(is_due).map(turn));
        let roll = Roll { window, follows_restarts: true, ..Roll::new(facts) };
        kubelets::restart(&mut self.jobs, roll, Drain::of(api_node.cluster, rotated.procedure()), turns, after)
    }

    fn prove(&mut self, after: &[JobId]) -> Vec<JobId> {
        let (rotated, members) = (self.request.rotated, Vec::from_iter(self.members()));
        let proof = |target: Target<'_>| match rotated {
            Rotated::Cas => {
                let own = target.node.control_plane.then(|| cas::certificates_are_new(target));
                own.into_iter().chain([kubelet_certificates::are_from_the_signer(target)]).collect()
            }
            Rotated::TokenKey => token_key::tokens_are_new(target).into(),
        };
        let proved = self.on_each("prove", members, proof, after);
        let is_due = rotated == Rotated::TokenKey && !self.request.pauses;
        self.once("reread", is_due.then(|| token_key::let_clients_reread(self.api_node)), &proved)
    }

    fn drop_old(&mut self, after: &[JobId]) {
        let (api_node, rotated) = (self.api_node, self.request.rotated);
        let has_renewed_all = self.lacking(RotationStage::Dropped).next().is_some();
        let mut dropped = self.roll("drop-old", RotationStage::Dropped, after);
        if rotated == Rotated::Cas {
            // A worker that was skipped keeps its old ca.crt, which is how `certs renew` finds it later.
            let is_done =
                |target: &Target<'_>| !target.node.control_plane && (has_renewed_all || self.is_noted(*target));
            let workers = Vec::from_iter(self.members().filter(is_done));
            dropped = self.on_each("worker-drops-old", workers, |worker| vec![cas::trust_only_new(worker)], &dropped);
            dropped = self.once("unpublish", [cas::publish(api_node)], &dropped);
        }
        // Take a new backup, because restoring any earlier backup would bring the old keys back.
        let steps = [rotation::forget_kubelets(api_node), backup::take_first(api_node, self.backups)];
        let backed_up = self.once("new-backup", steps, &dropped);
        let marked =
            Vec::from_iter(self.masters().filter(|it| has_renewed_all || it.host.rotation_stage(rotated).is_some()));
        self.on_each("end", marked, |master| vec![rotation::end(master, rotated)], &backed_up);
    }

    fn roll(&mut self, name: &str, stage: RotationStage, after: &[JobId]) -> Vec<JobId> {
        let turn = |master| Turn::new(master, rotation::complete(master, self.request.rotated, stage));
        let turns = Vec::from_iter(self.lacking(stage).map(turn));
        Roll { finds_nodes_as_observed: false, ..Roll::new(self.facts) }.add_to(&mut self.jobs, name, turns, after)
    }

    fn once(&mut self, name: &str, steps: impl IntoIterator<Item = Step>, after: &[JobId]) -> Vec<JobId> {
        self.jobs.add(Job::new(name, self.api_node.name(), steps).after(after))
    }

    fn on_each(
        &mut self,
        name: &str,
        targets: Vec<Target<'a>>,
        steps: impl Fn(Target<'a>) -> Vec<Step>,
        after: &[JobId],
    ) -> Vec<JobId> {
        let added = targets.into_iter().flat_map(|it| self.jobs.add(Job::new(name, it.name(), steps(it)).after(after)));
        Some(Vec::from_iter(added)).filter(|added| !added.is_empty()).unwrap_or_else(|| after.to_vec())
    }

    /// The control planes that have yet to complete `stage`.
    fn lacking(&self, stage: RotationStage) -> impl Iterator<Item = Target<'a>> + use<'a> {
        // Markers are removed only after every control plane has dropped the old keys, so a missing marker then means
        // done.
        let without_a_mark = self.has_begun(RotationStage::Dropped).then_some(RotationStage::Dropped);
        let rotated = self.request.rotated;
        self.masters().filter(move |master| master.host.rotation_stage(rotated).or(without_a_mark) < Some(stage))
    }

    fn has_begun(&self, stage: RotationStage) -> bool {
        self.masters().any(|master| master.host.rotation_stage(self.request.rotated) >= Some(stage))
    }

    fn is_noted(&self, target: Target<'_>) -> bool {
        self.has_begun(RotationStage::Issued) && self.facts.node(target.name()).is_some_and(|live| live.is_rotated)
    }

    fn members(&self) -> impl Iterator<Item = Target<'a>> + use<'a> {
        Target::all(self.api_node.cluster, self.facts).filter(|target| target.host.is_member())
    }

    fn masters(&self) -> impl Iterator<Item = Target<'a>> + use<'a> {
        Target::masters(self.api_node.cluster, self.facts).filter(|target| target.host.is_member())
    }
}
