//! Moves a cluster to a later version, one minor at a time, or back.

mod checks;
mod due;
mod hop;
mod propose;
mod rollback;
pub mod route;
#[cfg(test)]
mod tests;
mod trial;
#[cfg(test)]
mod undo_tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use checks::removed_apis;
use due::Due;
use hop::Hop;
pub use propose::{Request, propose};

use super::guard::Guard;
use super::{Window, api_node};
use crate::action::api::drain;
use crate::action::etcd::backup;
use crate::action::{Target, network};
use crate::facts::marks::{self, LastUpgrade};
use crate::facts::{Facts, Wanted};
use crate::model::{Addon, Cluster, NodeName, Procedure, Version};
use crate::plan::{Drain, Edit, Findings, Job, JobId, Jobs, Plan, Step, Write};

#[derive(Clone, Copy)]
pub struct Upgrade<'a> {
    /// The cluster as it is after each hop. Never empty; the last is `goal`.
    pub hops: &'a [Cluster],
    pub goal: &'a Cluster,
    pub facts: &'a Facts,
    pub options: &'a Options,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Forward,
    Trial,
    /// A rollback to an earlier patch or from a trial, or of the workers after a restore has rolled the control plane
    /// back.
    Back,
}

pub struct Options {
    pub mode: Mode,
    pub window: Window,
    /// Upgraded before any other worker.
    pub canaries: Vec<NodeName>,
    /// If not empty, the only workers to upgrade.
    pub only: Vec<NodeName>,
    pub drain: Drain,
    pub allow_removed_apis: bool,
    /// Adds the graceful-shutdown flags to API servers that stop without failing /readyz first.
    pub adds_graceful_restarts: bool,
    pub backups: PathBuf,
    /// Puts the new version in the inventory.
    pub edit: Option<Edit>,
}

/// A healthy cluster, with the pod network that a deploy would have given it.
pub fn assumed(cluster: &Cluster) -> Facts {
    let mut facts = Facts::of_healthy_cluster(cluster);
    let network = cluster.network.cni.and_then(|cni| Some((cni, network::addon(cluster, &facts, cni, None)?)));
    network.iter().for_each(|(cni, addon)| network::assume_installed(cluster, &mut facts, *cni, addon));
    facts
}

impl<'a> Upgrade<'a> {
    pub fn plan(&self) -> Plan {
        let (goal, facts) = (self.goal, self.facts);
        let mut findings = Findings::default();
        findings.add(super::checks::inventory(goal));
        findings.add(checks::all(self));
        let guard = Guard {
            needs: |node| node.control_plane,
            spares_workers: true,
            ..Guard::new(goal, facts, Procedure::Upgrade)
        };
        let mut plan = guard.plan(self.summary(), findings, || match (api_node(goal, facts), &facts.api) {
            (Some(api_node), Some(_)) => self.jobs(api_node),
            _ if self.ends_a_trial() => {
                let mut jobs = Jobs::default();
                trial::add_to(self, &mut jobs, &[]);
                jobs
            }
            _ => super::repair(goal, facts),
        });
        (plan.left_out, plan.is_partial) = (self.left_out(), !self.options.only.is_empty());
        if self.options.mode == Mode::Trial {
            plan.next = Some(
                "`kubelift upgrade` completes the upgrade, and `kubelift upgrade --rollback` undoes the trial.".into(),
            );
        }
        plan
    }

    fn summary(&self) -> String {
        let (name, goal) = (&self.goal.name, self.goal.kubernetes.version);
        let mut route =
            Vec::from_iter(self.origin().into_iter().chain(self.hops.iter().map(|hop| hop.kubernetes.version)));
        route.dedup();
        let route = Vec::from_iter(route.iter().map(Version::to_string)).join(" to ");
        match self.options.mode {
            Mode::Forward => format!("Upgrade {name}: {route}"),
            Mode::Trial => format!("Try an upgrade of {name}'s control plane: {route}"),
            Mode::Back => format!("Roll {name} back to {goal}"),
        }
    }

    /// What each host will have to download, over all hops.
    pub fn wanted(&self) -> BTreeMap<NodeName, Vec<Wanted>> {
        let mut wanted = BTreeMap::<NodeName, Vec<Wanted>>::new();
        for (node, more) in self.each_hop(None).flat_map(|hop| hop.wanted()) {
            wanted.entry(node.clone()).or_default().extend(more);
        }
        wanted
    }

    /// The add-ons that each hop installs.
    pub fn addons(&self) -> Vec<Vec<Addon>> {
        self.each_hop(None).map(|hop| hop.addons()).collect()
    }

    fn jobs(&self, api_node: Target<'a>) -> Jobs {
        let (facts, mut jobs, is_trial) = (self.facts, Jobs::default(), self.options.mode == Mode::Trial);
        let mut steps = Vec::new();
        if trial::due(self).next().is_some() || !is_trial && self.has_work() {
            steps.push(backup::take_first(api_node, &self.options.backups));
            steps.extend(self.record());
        }
        steps.extend(self.options.edit.as_ref().map(|edit| Step::edit(api_node.name(), edit)));
        let leftover = drain::remove_dns_budget(api_node, facts);
        let begun = jobs.add(Job::new("begin", api_node.name(), steps).finally(leftover));
        let tried = trial::add_to(self, &mut jobs, &begun);
        self.each_hop(None).filter(|_| !is_trial).fold(tried, |after, hop| hop.add_to(&mut jobs, &after));
        jobs
    }

    /// Records the starting version on the control planes, for a rollback. A resumed upgrade keeps its earlier record.
    fn record(&self) -> Vec<Step> {
        let to = self.goal.kubernetes.version;
        let Some(from) = self.origin().filter(|from| *from < to && !self.is_back()) else { return Vec::new() };
        let mut begun = self.masters().filter_map(|target| target.host.last_upgrade());
        let last = begun.find(|last| last.to == to && last.from <= from).unwrap_or(LastUpgrade::new(from, to));
        let file = Write::new(marks::LAST_UPGRADE, format!("{}\n", serde_json::json!(last)));
        self.masters().filter_map(|target| target.write(file.clone())).collect()
    }

    /// Adds the hops that follow a restore. The observed Nodes and cordons are stale by then, so no hop counts as the
    /// first.
    fn hops_after_restore(&self, jobs: &mut Jobs, after: &[JobId]) {
        self.each_hop(Some(self.goal.kubernetes.version)).fold(after.to_vec(), |after, hop| hop.add_to(jobs, &after));
    }

    /// `before` is the version that earlier work of the same run has reached.
    fn each_hop(&self, before: Option<Version>) -> impl Iterator<Item = Hop<'_>> {
        let previous = std::iter::once(before).chain(self.hops.iter().map(|hop| Some(hop.kubernetes.version)));
        self.hops.iter().zip(previous).filter_map(|(cluster, previous)| {
            Some(Hop { upgrade: self, due: Due::new(cluster, self.facts, previous, self.is_back())? })
        })
    }

    pub(super) fn is_back(&self) -> bool {
        self.options.mode == Mode::Back
    }

    /// Whether this rollback ends a trial. That works without the API, which the trial may have broken.
    pub(super) fn ends_a_trial(&self) -> bool {
        self.is_back() && trial::due(self).next().is_some()
    }

    fn left_out(&self) -> Vec<NodeName> {
        self.goal.kubernetes_nodes().map(|node| &node.name).filter(|name| self.is_left_out(name)).cloned().collect()
    }

    pub(super) fn has_work(&self) -> bool {
        self.each_hop(None).any(|hop| hop.has_work())
    }

    /// The oldest version in the control plane.
    pub(super) fn origin(&self) -> Option<Version> {
        self.facts.control_plane_versions(self.goal).into_iter().min()
    }

    pub(super) fn masters(&self) -> impl Iterator<Item = Target<'a>> + Clone + use<'a> {
        Target::masters(self.goal, self.facts)
    }

    /// The nodes whose kubelet is replaced in at least one hop.
    pub(super) fn rolled(&self) -> impl Iterator<Item = Target<'a>> {
        Target::all(self.goal, self.facts).filter(|target| self.is_chosen(*target) && self.is_behind(target.name()))
    }

    pub(super) fn drained(&self) -> impl Iterator<Item = Target<'a>> {
        self.rolled().filter(|_| self.facts.can_drain() && self.options.mode != Mode::Trial)
    }

    /// A node that kubelift drained need not be Ready: that may be why the last run stopped.
    fn is_chosen(&self, target: Target<'_>) -> bool {
        let only = &self.options.only;
        let is_well = target.host.is_member()
            && self.facts.node(target.name()).is_some_and(|node| node.ready || node.is_in_turn());
        target.node.control_plane || target.node.worker && is_well && (only.is_empty() || only.contains(target.name()))
    }

    fn is_behind(&self, name: &NodeName) -> bool {
        let (goal, Some(node)) = (Some(self.goal.kubernetes.version), self.facts.node(name)) else { return false };
        let installed = self.facts.hosts.get(name).and_then(|host| host.binary("kubelet"));
        node.is_in_turn() || if self.is_back() { node.kubelet.max(installed) > goal } else { node.kubelet < goal }
    }

    /// Due for an upgrade, but unreachable or unhealthy.
    pub(super) fn is_left_out(&self, name: &NodeName) -> bool {
        let Some(node) = self.facts.node(name) else { return self.facts.api.is_none() };
        let is_well = self
            .facts
            .hosts
            .get(name)
            .is_some_and(|host| host.is_member() && (node.ready || node.is_in_turn() || host.is_control_plane()));
        let is_asked_for = self.options.only.is_empty() || self.options.only.contains(name);
        !is_well && self.is_behind(name) && is_asked_for && self.options.mode != Mode::Trial
    }
}
