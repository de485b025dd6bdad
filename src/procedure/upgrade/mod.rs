//! Moves a cluster to a later version, one minor at a time.

mod checks;
mod due;
mod hop;
pub mod route;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use checks::removed_apis;
use due::Due;
use hop::Hop;

use super::guard::{Guard, Intent};
use super::{Window, api_node};
use crate::action::api::drain::{self, Drain};
use crate::action::etcd::backup;
use crate::action::{Target, network};
use crate::facts::{ApiFacts, Facts, Wanted};
use crate::model::{Cluster, NodeName, Version};
use crate::plan::{Edit, Findings, Job, Jobs, Plan, Step};

pub struct Upgrade<'a> {
    /// The cluster as it is after each hop. Never empty; the last is `goal`.
    pub hops: &'a [Cluster],
    pub goal: &'a Cluster,
    pub facts: &'a Facts,
    pub options: &'a Options,
}

pub struct Options {
    pub window: Window,
    /// Upgraded before any other worker.
    pub canaries: Vec<NodeName>,
    /// If not empty, the only workers to upgrade.
    pub only: Vec<NodeName>,
    pub drain: Drain,
    pub allow_removed_apis: bool,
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
        let versions = self.origin().into_iter().chain(self.hops.iter().map(|hop| hop.kubernetes.version));
        let mut route: Vec<String> = versions.map(|version| version.to_string()).collect();
        route.dedup();
        let guard = Guard {
            needs: |node| node.control_plane,
            spares_workers: true,
            ..Guard::new(goal, facts, Intent::Maintain)
        };
        let mut plan = guard.plan(format!("Upgrade {}: {}", goal.name, route.join(" to ")), findings, || {
            match (api_node(goal, facts), &facts.api) {
                (Some(api_node), Some(api)) => self.jobs(api_node, api),
                _ => super::repair(goal, facts),
            }
        });
        plan.left_out =
            goal.kubernetes_nodes().map(|node| &node.name).filter(|name| self.is_left_out(name)).cloned().collect();
        plan
    }

    /// What each host will have to download, over all hops.
    pub fn wanted(&self) -> BTreeMap<NodeName, Vec<Wanted>> {
        let mut wanted = BTreeMap::<NodeName, Vec<Wanted>>::new();
        for (node, more) in self.each_hop().flat_map(|hop| hop.wanted()) {
            wanted.entry(node.clone()).or_default().extend(more);
        }
        wanted
    }

    fn jobs(&self, api_node: Target<'a>, api: &ApiFacts) -> Jobs {
        let (facts, mut jobs) = (self.facts, Jobs::default());
        let mut steps = Vec::new();
        if self.has_work() {
            steps.push(backup::take(
                api_node,
                api.live().version.unwrap_or(self.goal.kubernetes.version),
                &self.options.backups,
                None,
            ));
        }
        steps.extend(self.options.edit.as_ref().map(|edit| Step::edit(api_node.name(), edit)));
        let guard = drain::guard_dns(api_node, facts).filter(|_| self.drained().next().is_some());
        let unguard = (guard.is_some() || drain::has_dns_guard(facts)).then(|| drain::unguard_dns(api_node));
        let begun = jobs.add(Job::new("begin", api_node.name(), steps.into_iter().chain(guard)).finally(unguard));
        self.each_hop().fold(begun, |after, hop| hop.add_to(&mut jobs, &after));
        jobs
    }

    fn each_hop(&self) -> impl Iterator<Item = Hop<'_>> {
        let previous = std::iter::once(None).chain(self.hops.iter().map(|hop| Some(hop.kubernetes.version)));
        self.hops.iter().zip(previous).filter_map(|(cluster, previous)| {
            Some(Hop { upgrade: self, due: Due::new(cluster, self.facts, previous)? })
        })
    }

    pub(super) fn has_work(&self) -> bool {
        self.each_hop().any(|hop| hop.has_work())
    }

    /// The oldest version in the control plane.
    pub(super) fn origin(&self) -> Option<Version> {
        route::control_plane_versions(self.goal, self.facts).into_iter().min()
    }

    pub(super) fn masters(&self) -> impl Iterator<Item = Target<'a>> + Clone + use<'a> {
        Target::all(self.goal, self.facts).filter(|target| target.node.control_plane)
    }

    /// The nodes whose kubelet is replaced in at least one hop.
    pub(super) fn rolled(&self) -> impl Iterator<Item = Target<'a>> {
        Target::all(self.goal, self.facts).filter(|target| self.is_chosen(*target) && self.is_behind(target.name()))
    }

    pub(super) fn drained(&self) -> impl Iterator<Item = Target<'a>> {
        self.rolled().filter(|_| self.facts.can_drain())
    }

    /// A node that we took out of service need not be Ready: that may be why the last run stopped.
    fn is_chosen(&self, target: Target<'_>) -> bool {
        let only = &self.options.only;
        let is_well =
            target.host.is_member() && self.facts.node(target.name()).is_some_and(|node| node.ready || node.held);
        target.node.control_plane || target.node.worker && is_well && (only.is_empty() || only.contains(target.name()))
    }

    fn is_behind(&self, name: &NodeName) -> bool {
        self.facts.node(name).is_some_and(|node| node.held || node.kubelet < Some(self.goal.kubernetes.version))
    }

    /// Due for an upgrade, but unreachable or unhealthy.
    pub(super) fn is_left_out(&self, name: &NodeName) -> bool {
        let Some(node) = self.facts.node(name) else { return self.facts.api.is_none() };
        let is_well = self
            .facts
            .hosts
            .get(name)
            .is_some_and(|host| host.is_member() && (node.ready || node.held || host.is_control_plane()));
        !is_well && self.is_behind(name) && (self.options.only.is_empty() || self.options.only.contains(name))
    }
}
