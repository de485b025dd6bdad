//! Takes each node out of service, works on its host, and brings it back.

mod checks;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use clap::ValueEnum;
use serde_json::json;

use super::guard::Guard;
use super::roll::{Roll, Turn};
use super::{Window, api_node};
use crate::action::api::{drain, maintenance};
use crate::action::control_plane::{static_pods, waits};
pub use crate::action::host::reboot::Reboot;
use crate::action::host::{balancer, packages, reboot};
use crate::action::{Target, etcd, hooks};
use crate::facts::{Facts, MaintenanceRecord};
use crate::model::{Cluster, LocalScript, Node, NodeName, Procedure};
use crate::plan::{Drain, Findings, Job, JobId, Jobs, Plan};
use crate::procedure::{Proposal, Site};
use crate::support::digest::Digest;
use crate::support::shell;

pub struct Maintain<'a> {
    pub cluster: &'a Cluster,
    pub facts: &'a Facts,
    pub request: &'a Request,
}

pub struct Request {
    /// Empty for all.
    pub nodes: Vec<NodeName>,
    pub upgrade_packages: bool,
    pub defrag: bool,
    pub script: Option<LocalScript>,
    pub reboot: Reboot,
    pub window: Window,
}

pub async fn propose(site: &impl Site, facts: &mut Facts, request: &Request) -> anyhow::Result<Proposal> {
    facts.survey_workloads(site.fleet()).await;
    let cluster = site.as_it_runs(site.inventory(), facts)?;
    Ok(Proposal { plan: Maintain { cluster: &cluster, facts, request }.plan(), cluster })
}

impl Request {
    /// Identifies the request, so that a resumed run can be told from a different request.
    fn digest(&self) -> String {
        let script = self.script.as_ref().map(|script| &script.digest);
        Digest::of(json!([self.nodes, self.upgrade_packages, script, format!("{:?}", self.reboot)]).to_string()).short()
    }

    /// The request as command-line arguments.
    fn arguments(&self) -> String {
        let script = self.script.iter().map(|script| format!("--run={}", script.path.display()));
        let reboot = self.reboot.to_possible_value().map(|when| format!("--reboot={}", when.get_name()));
        let nodes = self.nodes.iter().map(NodeName::to_string);
        shell::join(nodes.chain(self.upgrade_packages.then(|| "--upgrade-packages".into())).chain(script).chain(reboot))
    }

    fn names(&self, node: &Node) -> bool {
        self.nodes.is_empty() || self.nodes.contains(&node.name)
    }
}

impl<'a> Maintain<'a> {
    pub fn plan(&self) -> Plan {
        let Self { cluster, facts, request } = *self;
        let mut findings = Findings::default();
        findings.add(checks::all(self));
        let work = [
            request.defrag.then_some("defragment etcd"),
            request.upgrade_packages.then_some("upgrade packages"),
            request.script.as_ref().map(|_| "run a script"),
            (request.reboot == Reboot::Always).then_some("reboot"),
            (request.reboot == Reboot::IfNeeded).then_some("reboot where that is needed"),
        ];
        let summary = format!("Maintain {}: {}", cluster.name, Vec::from_iter(work.into_iter().flatten()).join(", "));
        let guard = Guard { needs: |node| !node.is_only_a_worker(), ..Guard::new(cluster, facts, Procedure::Maintain) };
        let mut plan =
            guard.plan(summary, findings, || match api_node(cluster, facts).filter(|_| facts.api.is_some()) {
                Some(api_node) => self.jobs(api_node),
                None => super::repair(cluster, facts),
            });
        // Only a run with --defrag is responsible for etcd's space problems.
        plan.is_partial = !request.nodes.is_empty() || !request.defrag;
        plan.left_out = self.left_out().map(|node| node.name.clone()).collect();
        plan
    }

    fn jobs(&self, api_node: Target<'a>) -> Jobs {
        let (facts, mut jobs, has_work) = (self.facts, Jobs::default(), self.due().next().is_some());
        let is_recorded = facts.api.as_ref().is_some_and(|api| api.maintenance.is_some());
        let mut steps = Vec::new();
        if has_work && self.record().is_none() {
            steps.extend(is_recorded.then(|| maintenance::end(api_node)));
            steps.extend(maintenance::begin(api_node, &self.request.digest(), &self.request.arguments()));
        }
        steps.extend(drain::remove_dns_budget(api_node, facts));
        // Defragment first: if etcd is out of space, the maintenance could not even be recorded.
        let ready = self.defragment(&mut jobs, api_node);
        // A mirror that is down has to stop the run before any node is drained.
        let refresh = |target: Target<'_>| jobs.add(Job::new("refresh", target.name(), [packages::refresh(target)]));
        let refreshed = Vec::from_iter(self.due().filter(|_| self.request.upgrade_packages).flat_map(refresh));
        let begun = jobs.add(Job::new("begin", api_node.name(), steps).after(&ready).after(&refreshed));

        let (window, drain) = (self.request.window, Some(Drain::of(self.cluster, Procedure::Maintain)));
        let roll = Roll { window, drain, stops_hosts: true, ..Roll::new(facts) };
        let turns = self.chosen().filter(|target| self.is_due(*target) || self.is_out(*target));
        let rolled = roll.add_to(&mut jobs, "maintain", turns.map(|target| self.turn(api_node, target)), &begun);

        let rolled = super::certs::renew_if_due(&mut jobs, self.chosen(), facts, &rolled);

        let is_complete = self.left_out().next().is_none() && (has_work || self.record().is_some());
        jobs.add(Job::new("end", api_node.name(), is_complete.then(|| maintenance::end(api_node))).after(&rolled));
        jobs
    }

    /// The roll takes etcd's leader last.
    fn defragment(&self, jobs: &mut Jobs, api_node: Target<'a>) -> Vec<JobId> {
        let members = Vec::from_iter(self.chosen().filter(|target| target.node.control_plane && self.request.defrag));
        if members.is_empty() {
            return Vec::new();
        }
        let compacted = jobs.add(Job::new("compact", api_node.name(), [etcd::compact(api_node)]));
        let turns = members.into_iter().map(|target| Turn::new(target, etcd::defragment(target)));
        let defragmented = Roll::new(self.facts).add_to(jobs, "defragment", turns, &compacted);
        jobs.add(
            Job::new("disarm", api_node.name(), [etcd::disarm(api_node), etcd::is_healthy(api_node)])
                .after(&defragmented),
        )
    }

    fn turn(&self, api_node: Target<'a>, target: Target<'a>) -> Turn<'a> {
        let (request, facts, is_due) = (self.request, self.facts, self.is_due(target));
        let other = self.members().find(|other| other.node.control_plane && other.name() != target.name());
        let api_node = other.filter(|_| target.name() == api_node.name()).unwrap_or(api_node);
        let all_serve =
            || target.node.control_plane.then(|| waits::until_all_serve(api_node, facts)).into_iter().flatten();
        let mut work = Vec::new();
        if target.host.has_interrupted_restart() {
            work.extend(static_pods::finish_swap(target, facts));
        }
        if is_due {
            work.extend(all_serve());
            work.extend(balancer::release_virtual_ips(target, facts));
            work.extend(request.upgrade_packages.then(|| packages::upgrade_all(target)));
            work.extend(request.script.iter().flat_map(|script| hooks::run_script(target, script)));
            let has_worked = request.upgrade_packages || request.script.is_some();
            work.extend(all_serve().filter(|_| has_worked && request.reboot != Reboot::Never));
            work.extend(reboot::host(target, facts, request.reboot));
        }
        work.extend(target.node.balancer.then(|| balancer::return_to_service(target)).into_iter().flatten());
        work.extend(target.node.runs_kubernetes().then(|| reboot::node_is_back(target)));
        work.extend(all_serve());
        let done = is_due.then(|| maintenance::note_done(api_node, target.name()));
        Turn { api_node, done, ..Turn::new(target, work) }
    }

    /// The cluster's maintenance record, if it is for this same request.
    fn record(&self) -> Option<&'a MaintenanceRecord> {
        self.facts.api.as_ref()?.maintenance.as_ref().filter(|record| record.request == self.request.digest())
    }

    fn is_done(&self, node: &Node) -> bool {
        self.record().is_some_and(|record| record.done.contains(&node.name))
    }

    fn is_due(&self, target: Target<'_>) -> bool {
        let Request { upgrade_packages, script, reboot, .. } = self.request;
        let has_work = *upgrade_packages
            || script.is_some()
            || *reboot == Reboot::Always
            || *reboot == Reboot::IfNeeded && target.host.needs_reboot;
        has_work && !self.is_done(target.node)
    }

    /// Whether an earlier run left the node out of service.
    fn is_out(&self, target: Target<'_>) -> bool {
        self.is_in_turn(target.node)
            || target.host.has_interrupted_restart()
            || balancer::has_keepalived_stopped(target)
    }

    fn is_in_turn(&self, node: &Node) -> bool {
        self.facts.node(&node.name).is_some_and(|live| live.is_in_turn())
    }

    fn members(&self) -> impl Iterator<Item = Target<'a>> + use<'a> {
        Target::all(self.cluster, self.facts).filter(|target| match target.node.runs_kubernetes() {
            true => target.host.is_member(),
            false => target.host.mark().is_some(),
        })
    }

    /// The nodes to work on. A worker that is not Ready cannot be drained, so it is left out unless it was already
    /// drained.
    fn chosen(&self) -> impl Iterator<Item = Target<'a>> {
        self.members().filter(|target| {
            let is_well = self.facts.node(target.name()).is_some_and(|live| live.ready || live.is_in_turn());
            self.request.names(target.node) && (is_well || !target.node.worker || target.node.control_plane)
        })
    }

    fn due(&self) -> impl Iterator<Item = Target<'a>> {
        self.chosen().filter(|target| self.is_due(*target))
    }

    fn drained(&self) -> impl Iterator<Item = Target<'a>> {
        self.due().filter(|target| target.node.runs_kubernetes() && self.facts.can_drain())
    }

    fn left_out(&self) -> impl Iterator<Item = &'a Node> {
        let chosen: BTreeSet<&NodeName> =
            self.chosen().filter(|_| self.facts.api.is_some()).map(Target::name).collect();
        let is_left_out =
            move |node: &&Node| self.request.names(node) && !chosen.contains(&node.name) && !self.is_done(node);
        self.cluster.nodes.iter().filter(is_left_out)
    }
}
