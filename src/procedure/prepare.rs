//! Everything on the hosts up to kubeadm.

use std::collections::BTreeMap;

use super::roll::{Roll, Turn};
use crate::action::Target;
use crate::action::api::settings;
use crate::action::control_plane::timer;
use crate::action::host::firewall::{self, Trusted};
use crate::action::host::{balancer, binaries, containerd, files, hosts, images, kubelet, os, packages};
use crate::facts::{Facts, Wanted};
use crate::model::{ClusterId, NodeName};
use crate::plan::{Job, JobId, Jobs, Role, Step};

/// The last jobs of each host's preparation.
pub struct Prepared(BTreeMap<NodeName, Vec<JobId>>);

pub struct Prepare<'a> {
    pub facts: &'a Facts,
    /// All else waits for this node, so it gets the mirrors to itself, and the others download while it goes on.
    pub first: Target<'a>,
    pub first_runs_helm: bool,
    pub id: Option<&'a ClusterId>,
    /// What a restart of containerd on a control plane waits for.
    pub after: Vec<JobId>,
}

pub fn is_new(target: Target<'_>) -> bool {
    target.node.runs_kubernetes() && !target.host.is_member()
}

/// What a host will have to download.
pub fn wanted(target: Target<'_>, runs_helm: bool) -> Vec<Wanted> {
    if hosts::names_will_change(target) {
        return Vec::new();
    }
    let images = is_new(target).then(|| images::wanted(target, &target.cluster.kubernetes.cluster_configuration));
    [packages::wanted(target), binaries::wanted(target, runs_helm), images.unwrap_or_default()].concat()
}

impl<'t> Prepare<'t> {
    /// `begin` follows the first host's mark, before any other host is changed.
    pub fn hosts(&self, jobs: &mut Jobs, targets: impl Iterator<Item = Target<'t>>, begin: Option<Step>) -> Prepared {
        let others = targets.filter(|target| target.name() != self.first.name());
        let targets = Vec::from_iter([self.first].into_iter().chain(others));
        let marked = self.mark(jobs, &targets, begin);
        let trusted = Trusted::of(self.first.cluster, self.facts);
        let set_up = |target| (self.system(target, &trusted), marked.of([target]));
        // While the first node is new, the workers are not needed before its cluster is up.
        let (late, early): (Vec<_>, Vec<_>) =
            targets.iter().partition(|target| is_new(self.first) && is_new(**target) && target.node.is_only_a_worker());
        let mut system = self.change(jobs, "system", &early, set_up);
        let first_system = system.of([self.first]);
        let set_up_later = |target| (set_up(target).0, [marked.of([target]), first_system.clone()].concat());
        system.0.extend(self.change(jobs, "system", &late, set_up_later).0);
        let balancing = |target| [balancer::haproxy(target), balancer::keepalived(target)].concat();
        let endpoint = self.change(jobs, "endpoint", &targets, |target| (balancing(target), system.of([target])));
        let nodes = Vec::from_iter(targets.iter().copied().filter(|target| target.node.runs_kubernetes()));
        let runtime = self.change(jobs, "runtime", &nodes, |target| {
            let steps = containerd::configure(target, self.facts);
            let after = if target.host.is_control_plane() && !steps.is_empty() { &self.after[..] } else { &[] };
            (steps, [&system.of([target]), after].concat())
        });

        let (mut first_binaries, mut first_images) = (Vec::new(), Vec::new());
        let mut finish = |target: Target<'_>| {
            let (name, is_first) = (target.name(), target.name() == self.first.name());
            let binaries = Job::new("binaries", name, binaries::install(target, self.first_runs_helm && is_first));
            let needed = if binaries::can_precede_the_packages(target) { &marked } else { &system };
            let binaries = jobs.add(binaries.after(&needed.of([target])).after(&first_binaries));
            let unit = if target.node.runs_kubernetes() { kubelet::unit(target) } else { Vec::new() };
            let kubelet = jobs.add(Job::new("kubelet", name, unit).after(&runtime.of([target])));
            let pull = is_new(target).then(|| images::pull(target, &target.cluster.kubernetes.cluster_configuration));
            let pull = Job::new("images", name, pull.into_iter().flatten()).after(&runtime.of([target]));
            let images = jobs.add(pull.after(&binaries).after(&first_images));
            if is_first {
                (first_binaries, first_images) = (binaries, images.clone());
            }
            (name.clone(), [images, kubelet, endpoint.of([target])].concat())
        };
        targets.iter().map(|target| finish(*target)).collect()
    }

    /// The id is the cluster's once the API or a control plane has it, so no other host gets it before.
    fn mark(&self, jobs: &mut Jobs, targets: &[Target<'_>], begin: Option<Step>) -> Prepared {
        let recorded =
            self.id.filter(|_| self.facts.api.is_some()).map(|id| settings::cluster_id(self.first, self.facts, id));
        let mut add = |target: Target<'_>, steps: Vec<Step>, after: &[JobId]| {
            let role = if target.host.mark().is_some() { Role::Bookkeeping } else { Role::Other };
            jobs.add(Job { role, ..Job::new("identity", target.name(), steps).after(after) })
        };
        let first = add(
            self.first,
            recorded.into_iter().flatten().chain(os::mark(self.first, self.id)).chain(begin).collect(),
            &[],
        );
        let mark = |target: &Target<'_>| {
            let mark = os::mark(*target, self.id).filter(|_| target.name() != self.first.name());
            (target.name().clone(), add(*target, Vec::from_iter(mark), &first))
        };
        targets.iter().map(mark).collect()
    }

    /// Hosts that serve take a change in a roll, so that a bad setting stops at the first. The others take it at once.
    fn change(
        &self,
        jobs: &mut Jobs,
        stage: &str,
        targets: &[Target<'t>],
        work: impl Fn(Target<'t>) -> (Vec<Step>, Vec<JobId>),
    ) -> Prepared {
        let (mut ends, mut turns) = (BTreeMap::new(), Vec::new());
        for &target in targets {
            let (steps, after) = work(target);
            match !steps.is_empty() && !is_new(target) && (target.host.is_member() || target.host.mark().is_some()) {
                true => turns.push(Turn { after, ..Turn::new(target, steps) }),
                false => drop(
                    ends.insert(target.name().clone(), jobs.add(Job::new(stage, target.name(), steps).after(&after))),
                ),
            }
        }
        let count = jobs.0.len();
        Roll::of_single_hosts(self.facts).add_to(jobs, stage, turns, &[]);
        ends.extend(jobs.0[count..].iter().map(|job| (job.node.clone(), vec![job.id.clone()])));
        Prepared(ends)
    }

    fn system(&self, target: Target<'_>, trusted: &Trusted) -> Vec<Step> {
        // The mirrors' names may be among them.
        let names = if target.host.is_member() { Vec::new() } else { hosts::block(target) };
        [
            hosts::network_manager(target),
            Vec::from_iter(hosts::resolver(target)),
            names,
            firewall::open(target, trusted),
            files::deliver(target),
            packages::keep_from_unattended_upgrades(target),
            packages::install(target),
            hosts::clock(target),
            os::modules(target),
            os::sysctls(target),
            Vec::from_iter(os::swap(target)),
        ]
        .concat()
    }
}

impl Prepared {
    pub fn of<'t>(&self, targets: impl IntoIterator<Item = Target<'t>>) -> Vec<JobId> {
        targets.into_iter().filter_map(|target| self.0.get(target.name())).flatten().cloned().collect()
    }
}

impl FromIterator<(NodeName, Vec<JobId>)> for Prepared {
    fn from_iter<I: IntoIterator<Item = (NodeName, Vec<JobId>)>>(ends: I) -> Self {
        Self(ends.into_iter().collect())
    }
}

/// On a member the endpoint's name may move, so the new address has to answer there first.
pub fn rename<'t>(
    jobs: &mut Jobs,
    targets: impl Iterator<Item = Target<'t>>,
    after: impl Fn(Target<'t>) -> Vec<JobId>,
) -> Vec<JobId> {
    let rename = |target: Target<'t>| {
        let steps = hosts::new_endpoint_answers(target).into_iter().chain(hosts::block(target));
        jobs.add(Job::new("names", target.name(), steps).after(&after(target)))
    };
    targets.filter(|target| target.host.is_member()).flat_map(rename).collect()
}

/// Of the control planes. That one from an earlier release has none yet is no drift.
pub fn timers<'t>(jobs: &mut Jobs, targets: impl Iterator<Item = Target<'t>>, after: &[JobId]) -> Vec<JobId> {
    let install = |target: Target<'t>| {
        let role =
            if target.host.is_member() && !timer::is_installed(target) { Role::Bookkeeping } else { Role::Other };
        jobs.add(Job { role, ..Job::new("timer", target.name(), timer::install(target)).after(after) })
    };
    targets.filter(|target| target.node.control_plane).flat_map(install).collect()
}
