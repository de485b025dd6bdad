//! Recovers from a lost quorum by rebuilding etcd from one member's data. A deploy then joins the other control planes.

#[cfg(test)]
mod tests;

use super::guard::Guard;
use crate::action::Target;
use crate::action::etcd::rebuild;
use crate::facts::{Facts, Interrupted, Member, Owner, Standing};
use crate::model::{Cluster, NodeName, Procedure};
use crate::plan::{Finding, Findings, Job, JobId, Jobs, Plan};
use crate::procedure::{Proposal, Site};

const NEXT: &str = "`kubelift deploy` joins the other control planes again. First wipe each host that was \
    unreachable; or take that host out of the inventory, and run `kubelift remove-node` with its name.";

pub struct QuorumRecovery<'a> {
    pub cluster: &'a Cluster,
    pub facts: &'a Facts,
    /// One of the cluster's control planes.
    pub survivor: &'a NodeName,
    pub allow_unreachable: bool,
}

pub fn propose(site: &impl Site, facts: &Facts, survivor: &NodeName, allow_unreachable: bool) -> Proposal {
    let cluster = site.described();
    Proposal { plan: QuorumRecovery { cluster, facts, survivor, allow_unreachable }.plan(), cluster: cluster.clone() }
}

impl<'a> QuorumRecovery<'a> {
    pub fn plan(&self) -> Plan {
        let survivor = Target::all(self.cluster, self.facts).find(|target| target.name() == self.survivor);
        let mut findings = Findings::default();
        findings.add(self.refusal(survivor).map(|refusal| refusal.on(self.survivor)));
        findings.add(survivor.filter(|_| !findings.stop()).map(|it| self.split_brain_risks(it)).unwrap_or_default());
        let summary = format!("Rebuild the etcd of {} from the data of {}", self.cluster.name, self.survivor);
        let mut plan = self.guard().plan(summary, findings, || survivor.map(|it| self.jobs(it)).unwrap_or_default());
        plan.next = Some(NEXT.into());
        plan
    }

    fn guard(&self) -> Guard<'a> {
        Guard::new(self.cluster, self.facts, Procedure::Restore)
    }

    /// The survivor stops first, because the marker that it gets then lets a later run resume.
    fn jobs(&self, survivor: Target<'a>) -> Jobs {
        let (mut jobs, name) = (Jobs::default(), survivor.name());
        let is_serving = self.facts.etcd_members().len() == 1 && survivor.host.standing() != Standing::PartialRestore;
        if is_serving {
            jobs.add(Job::new(
                "rebuild",
                name,
                survivor.host.is_interrupted(&Interrupted::QuorumRecovery).then(|| rebuild::finish(survivor)),
            ));
            return jobs;
        }
        let stopped = jobs.add(Job::new("stop", name, [rebuild::stop(survivor)]));
        let retire =
            |other: Target<'_>| jobs.add(Job::new("retire", other.name(), [rebuild::retire(other)]).after(&stopped));
        let retired: Vec<JobId> = self.other_members().flat_map(retire).collect();
        jobs.add(Job::new("rebuild", name, rebuild::from_own_data(survivor)).after(&stopped).after(&retired));
        jobs
    }

    fn refusal(&self, survivor: Option<Target<'_>>) -> Option<Finding> {
        let backup = "name a member that `kubelift status` lists as answering, or run `kubelift restore` with a backup";
        let Some(Target { host, .. }) = survivor else {
            return Some(Finding::error("its host does not answer", backup));
        };
        let is_begun = host.is_interrupted(&Interrupted::QuorumRecovery);
        let is_alone = self.facts.etcd_members().len() == 1 && host.etcd.health.is_up();
        // During an unfinished recovery the survivor may be healthy on its own, which does not count as quorum.
        let mut members = self.facts.hosts.iter().filter(|(name, _)| !is_begun || *name != self.survivor);
        let has_quorum = self.facts.etcd.is_some() || members.any(|(_, host)| host.etcd.health.may_serve());
        let (message, fix) = if has_quorum && !is_alone {
            ("etcd has a quorum, so there is nothing to rebuild", "take a dead member out with `kubelift remove-node`")
        } else if is_begun || is_alone && host.is_member() {
            return None;
        } else if host.is_interrupted(&Interrupted::Restore) {
            ("its restore from a backup is unfinished", "run that `kubelift restore` again")
        } else if host.etcd.revision_without_leader.is_none() {
            ("its etcd does not answer, so its data cannot be trusted", backup)
        } else {
            return None;
        };
        Some(Finding::error(message, fix))
    }

    /// Members that may have newer data, or go on as a second cluster.
    fn split_brain_risks(&self, survivor: Target<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        if self.facts.etcd.is_some() {
            return findings;
        }
        let confirm = |message: &str, fix: &str| match self.allow_unreachable {
            true => Finding::warning(message),
            false => Finding::error(message, format!("{fix}, and pass --allow-unreachable")),
        };
        let masters = Target::all(self.cluster, self.facts).filter(|target| target.name() != self.survivor);
        for other in masters.filter(|target| target.host.is_interrupted(&Interrupted::QuorumRecovery)) {
            let fix = format!("finish that rebuild with `kubelift restore --from-node {}`", other.name());
            findings.push(Finding::error("etcd is being rebuilt from this member", fix).on(other.name()));
        }
        // If an earlier run stopped the survivor, that run already compared the revisions.
        for other in self.other_members().filter(|_| !survivor.host.is_interrupted(&Interrupted::QuorumRecovery)) {
            let finding = match other.host.etcd.revision_without_leader {
                Some(theirs) if Some(theirs) > survivor.host.etcd.revision_without_leader => Finding::error(
                    format!("its etcd has newer data than that of {}, at revision {theirs}", self.survivor),
                    format!("run `kubelift restore --from-node {}`", other.name()),
                ),
                None if other.host.has_etcd_data() => confirm(
                    "its etcd does not answer, and may have newer data",
                    "start that etcd member; or accept the loss of its data",
                ),
                _ => continue,
            };
            findings.push(finding.on(other.name()));
        }
        if let Some(danger) = self.second_cluster(survivor) {
            findings.push(confirm(&danger, "make sure that those hosts are off, and stay off until they are wiped"));
        }
        findings
    }

    /// Whether the unreachable members could form a quorum. Uses the survivor's member list, because the inventory may
    /// already name their replacements.
    fn second_cluster(&self, survivor: Target<'_>) -> Option<String> {
        let listed = Vec::from_iter(self.cluster.masters().map(Member::assumed));
        let members = if survivor.host.is_interrupted(&Interrupted::QuorumRecovery) {
            &listed
        } else {
            &survivor.host.etcd.peers
        };
        if members.is_empty() {
            return Some(format!(
                "{} does not report the other etcd members, and they may still be running",
                self.survivor
            ));
        }
        let reached = Vec::from_iter(Target::all(self.cluster, self.facts).map(|it| Some(it.node.internal_address)));
        let absent =
            Vec::from_iter(members.iter().filter(|it| !reached.contains(&it.address())).map(Member::to_string));
        (2 * absent.len() > members.len()).then(|| {
            format!(
                "{} are out of reach, and together they can run on or come back as a second cluster",
                absent.join(", ")
            )
        })
    }

    fn other_members(&self) -> impl Iterator<Item = Target<'a>> {
        let guard = self.guard();
        Target::all(self.cluster, self.facts).filter(move |target| {
            let is_member = target.host.has_etcd_data() || target.host.has_static_pod("etcd");
            target.node.control_plane
                && target.name() != self.survivor
                && is_member
                && guard.owner(*target) == &Owner::Us
        })
    }
}
