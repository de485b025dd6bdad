//! Everything on the hosts up to kubeadm.

use std::collections::BTreeMap;

use crate::action::Target;
use crate::action::api::settings;
use crate::action::host::firewall::{self, Trusted};
use crate::action::host::{balancer, binaries, containerd, files, hosts, images, kubelet, os, packages};
use crate::facts::{Facts, Wanted};
use crate::model::{ClusterId, NodeName};
use crate::plan::{ConcurrencyLimit, Job, JobId, Jobs, Role, Step};

/// The last jobs of each host's preparation.
pub struct Prepared(BTreeMap<NodeName, Vec<JobId>>);

#[derive(Default)]
struct Ends {
    marked: Vec<JobId>,
    binaries: Vec<JobId>,
    images: Vec<JobId>,
    services: Vec<JobId>,
}

pub struct Prepare<'a> {
    pub facts: &'a Facts,
    /// All else waits for this node, so it gets the mirrors to itself, and the others download while it goes on.
    pub first: Target<'a>,
    pub first_runs_helm: bool,
    pub id: Option<&'a ClusterId>,
    /// What a restart of containerd on a control plane waits for.
    pub after: &'a [JobId],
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

impl Prepare<'_> {
    pub fn hosts<'t>(&self, jobs: &mut Jobs, targets: impl Iterator<Item = Target<'t>>) -> Prepared {
        let all = |ends: Ends| [ends.binaries, ends.images, ends.services].concat();
        // The id is the cluster's once the API or a control plane has it, so no other host gets it before.
        let recorded =
            self.id.filter(|_| self.facts.api.is_some()).map(|id| settings::cluster_id(self.first, self.facts, id));
        let steps = recorded.into_iter().flatten().chain(os::mark(self.first, self.id));
        let marked = jobs.add(Job::new("identity", self.first.name(), steps));
        let trusted = Trusted::of(self.first.cluster, self.facts);
        let before = Ends { marked: marked.clone(), ..Ends::default() };
        let first = Ends { marked, ..self.host(jobs, self.first, &before, &trusted) };
        let others = targets.filter(|target| target.name() != self.first.name());
        let mut prepared: BTreeMap<NodeName, Vec<JobId>> =
            others.map(|target| (target.name().clone(), all(self.host(jobs, target, &first, &trusted)))).collect();
        prepared.insert(self.first.name().clone(), all(first));
        Prepared(prepared)
    }

    fn host(&self, jobs: &mut Jobs, target: Target<'_>, first: &Ends, trusted: &Trusted) -> Ends {
        let (name, runs_helm) = (target.name(), self.first_runs_helm && target.name() == self.first.name());
        // On nodes that serve, a changed setting is loaded one node at a time, so that a bad one stops at the first.
        let serves = target.host.is_member() || !is_new(target) && target.host.mark().is_some();
        let in_turn = |stage, steps: Vec<Step>| match serves {
            true => {
                Job { role: Role::Turn, ..Job::new(stage, name, steps) }.within(ConcurrencyLimit::one_at_a_time(stage))
            }
            false => Job::new(stage, name, steps),
        };
        // The mirrors' names may be among them.
        let names = if target.host.is_member() { Vec::new() } else { hosts::block(target) };
        let system = [
            os::mark(target, self.id)
                .filter(|_| name != self.first.name())
                .into_iter()
                .chain(hosts::network_manager(target))
                .chain(hosts::resolver(target))
                .collect(),
            names,
            firewall::open(target, trusted),
            files::deliver(target),
            packages::install(target),
            hosts::clock(target),
            os::modules(target),
            os::sysctls(target),
            os::swap(target).into_iter().collect(),
        ];
        let system = jobs.add(in_turn("system", system.concat()).after(&first.marked));
        let binaries = Job::new("binaries", name, binaries::install(target, runs_helm));
        let binaries = jobs.add(binaries.after(&system).after(&first.binaries));

        let steps = [balancer::haproxy(target), balancer::keepalived(target)].concat();
        let endpoint = jobs.add(in_turn("endpoint", steps).after(&system));
        if !target.node.runs_kubernetes() {
            return Ends { binaries, services: endpoint, ..Ends::default() };
        }
        let steps = containerd::configure(target, self.facts);
        let after = self.after.iter().filter(|_| target.host.is_control_plane() && !steps.is_empty());
        let runtime = jobs.add(in_turn("runtime", steps.clone()).after(&system).after(after));
        let kubelet = jobs.add(Job::new("kubelet", name, kubelet::unit(target)).after(&runtime));
        let pull = is_new(target).then(|| images::pull(target, &target.cluster.kubernetes.cluster_configuration));
        let pull =
            Job::new("images", name, pull.into_iter().flatten()).after(&runtime).after(&binaries).after(&first.images);
        Ends { images: jobs.add(pull), services: [endpoint, kubelet].concat(), binaries, marked: Vec::new() }
    }
}

impl Prepared {
    pub fn of<'t>(&self, targets: impl IntoIterator<Item = Target<'t>>) -> Vec<JobId> {
        targets.into_iter().filter_map(|target| self.0.get(target.name())).flatten().cloned().collect()
    }

    /// On a member the endpoint's name may move, so the new address has to answer there first.
    pub fn rename<'t>(&self, jobs: &mut Jobs, targets: impl Iterator<Item = Target<'t>> + Clone) -> Vec<JobId> {
        let balancers = self.of(targets.clone().filter(|target| target.node.balancer));
        let rename = |target: Target<'_>| {
            let steps = hosts::new_endpoint_answers(target).into_iter().chain(hosts::block(target));
            jobs.add(Job::new("names", target.name(), steps).after(&balancers).after(&self.of([target])))
        };
        targets.filter(|target| target.host.is_member()).flat_map(rename).collect()
    }
}

impl FromIterator<(NodeName, Vec<JobId>)> for Prepared {
    fn from_iter<I: IntoIterator<Item = (NodeName, Vec<JobId>)>>(ends: I) -> Self {
        Self(ends.into_iter().collect())
    }
}
