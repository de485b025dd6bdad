//! One step of an upgrade: every control plane first, and only then the workers, as the skew policy asks.

use super::Upgrade;
use super::due::Due;
use crate::action::Target;
use crate::action::addons::helm;
use crate::action::api::{drain, node};
use crate::action::control_plane::{self, kubeadm};
use crate::action::host::{binaries, images, kubelet, os};
use crate::action::network::{self, kube_proxy};
use crate::facts::{Wanted, api_uses};
use crate::model::{NodeName, minors};
use crate::plan::{Job, JobId, Jobs, Op, Step, Task};

pub struct Hop<'a> {
    pub upgrade: &'a Upgrade<'a>,
    pub due: Due<'a>,
}

impl<'a> Hop<'a> {
    pub fn add_to(&self, jobs: &mut Jobs, after: &[JobId]) -> Vec<JobId> {
        let (due, api_node) = (&self.due, self.due.api_node);
        let open = jobs.add(self.job("gate", api_node, self.gate()).after(after));
        let open = self.move_network(jobs, open);
        let open = self.raise_etcd(jobs, open);
        let stage = |target| (target, jobs.add(self.job("stage", target, self.stage(target)).after(&open)));
        let (masters, workers): (Vec<_>, Vec<_>) =
            due.nodes(self.upgrade).map(stage).partition(|(target, _)| target.node.control_plane);
        // A control plane is only touched once all of them have passed kubeadm's checks and have their images.
        let swapped = self.roll_masters(jobs, masters.into_iter().flat_map(|(_, staged)| staged).chain(open).collect());
        let apply = due
            .apply()
            .then(|| control_plane::apply(api_node, due.api, kube_proxy::is_rolled_out(api_node, due.facts)));
        let apply = self.job("apply", api_node, apply.into_iter().flatten());
        let applied = jobs
            .add(apply.impact("kube-proxy and CoreDNS pods are replaced, one at a time".to_owned()).after(&swapped));
        let rolled = self.roll_workers(jobs, workers, &applied);
        [rolled, jobs.add(self.job("dns", api_node, self.dns_is_ready()).after(&applied))].concat()
    }

    pub fn has_work(&self) -> bool {
        self.due.nodes(self.upgrade).next().is_some()
    }

    pub fn wanted(&self) -> Vec<(&'a NodeName, Vec<Wanted>)> {
        let configuration = &self.due.api.cluster_configuration;
        let etcd =
            format!("{}/etcd:{}", images::repository(configuration), control_plane::etcd_tag(minors::LAST_ETCD_3_5));
        let of_node = |target: Target<'a>| {
            let files = self.downloads(target).into_iter().flat_map(binaries::Download::wanted);
            let etcd = self.due.late_etcd(target).then(|| images::image(target.cluster, &etcd)).flatten();
            (
                target.name(),
                files.chain(images::wanted(target, configuration)).chain(etcd).chain(self.chart(target)).collect(),
            )
        };
        self.due.nodes(self.upgrade).map(of_node).collect()
    }

    fn chart(&self, target: Target<'_>) -> Option<Wanted> {
        let version = self.due.network_moves().pop().filter(|_| target.name() == self.due.api_node.name())?;
        let addon = network::addon(target.cluster, self.due.facts, target.cluster.network.cni?, Some(version))?;
        helm::wanted(target.cluster, &addon)
    }

    /// The checks before the plan are the first hop's gate. By a later hop, time has passed.
    fn gate(&self) -> Option<Step> {
        let Due { api_node, facts, version, .. } = self.due;
        let script = api_uses::probe(&facts.api_servers(api_node.cluster, false), version);
        (!self.due.is_first() && !self.upgrade.options.allow_removed_apis).then(|| {
            let gate = Op::Fetch { script, task: Task::RefuseRemovedApis { version } };
            Step::new(format!("Check that nothing uses an API that {version} does not serve"), api_node.name(), gate)
                .fix("move those to the newer APIs, or pass --allow-removed-apis")
        })
    }

    /// Before the control plane, because each series is tested on the minor that the cluster is about to leave.
    fn move_network(&self, jobs: &mut Jobs, after: Vec<JobId>) -> Vec<JobId> {
        let (api_node, mut facts) = (self.due.api_node, self.due.facts.clone());
        let (Some(network), moves) = (api_node.cluster.network.cni, self.due.network_moves()) else { return after };
        let helm = binaries::helm(api_node).filter(|_| !moves.is_empty());
        let mut steps = Vec::from_iter(binaries::download(api_node, "Download Helm", Vec::from_iter(helm)));
        steps.extend(network::calico::is_awaited(api_node, &facts).filter(|_| self.due.is_first() && moves.is_empty()));
        for version in network::moves(api_node.cluster, self.due.facts) {
            let Some(addon) = network::addon(api_node.cluster, &facts, network, Some(version)) else { continue };
            if moves.contains(&version) {
                steps.extend(network::install(api_node, &facts, &addon));
            }
            network::assume_installed(api_node.cluster, &mut facts, network, &addon);
        }
        let impact = format!("{network}'s agents restart, and running pods keep their network");
        jobs.add(self.job("network", api_node, steps).impact(impact).after(&after))
    }

    fn raise_etcd(&self, jobs: &mut Jobs, after: Vec<JobId>) -> Vec<JobId> {
        self.due.masters().into_iter().filter(|target| self.due.late_etcd(*target)).fold(after, |after, target| {
            let prepare = control_plane::prepare_etcd(target, minors::LAST_ETCD_3_5);
            let steps = [prepare].into_iter().chain(control_plane::swap(target, self.due.facts, false, None));
            jobs.add(self.job("etcd", target, steps).impact(self.swap_impact()).after(&after))
        })
    }

    fn stage(&self, target: Target<'a>) -> Vec<Step> {
        let mut steps = Vec::from_iter(binaries::download(target, "Download binaries", self.downloads(target)));
        steps.extend(images::pull(target, &self.due.api.cluster_configuration));
        if self.due.is_first() {
            steps.extend(kubeadm::write_patches(target).chain(kubeadm::remove_patches(target)));
            steps.extend(kubelet::keep_tuned(target, self.due.api));
        }
        if self.due.swap(target) {
            steps.extend([kubelet::check_with_kubeadm(target), control_plane::prepare(target)]);
        }
        steps
    }

    fn downloads(&self, target: Target<'_>) -> Vec<binaries::Download> {
        binaries::next(target, self.due.kubeadm(target), self.due.swap(target) || self.due.worker_kubelet(target))
    }

    fn roll_masters(&self, jobs: &mut Jobs, mut previous: Vec<JobId>) -> Vec<JobId> {
        let mut all = Vec::new();
        for target in self.due.masters() {
            let (mut steps, is_down) = (Vec::new(), self.due.is_half_swapped(target));
            if self.due.swap(target) {
                steps.extend(self.drain(target).filter(|_| !is_down));
                steps.push(kubelet::reconfigure(target));
                steps.extend(control_plane::swap(target, self.due.facts, is_down, Some(self.due.version)));
            }
            let swapped =
                jobs.add(self.job("control-plane", target, steps).impact(self.swap_impact()).after(&previous));
            let released =
                jobs.add(self.job("ready", target, self.release(target)).impact(self.drain_impact()).after(&swapped));
            // The next needs this one's API server and etcd. Its room for pods matters only if it is a worker too, and
            // the first shows that the new kubelet works.
            let is_first = all.is_empty();
            all.extend(released.clone());
            previous = if target.node.worker || is_first { released } else { swapped };
        }
        [all, previous].concat()
    }

    /// A sliding window, held from the cordon until the node is Ready again.
    fn roll_workers(
        &self,
        jobs: &mut Jobs,
        mut workers: Vec<(Target<'a>, Vec<JobId>)>,
        applied: &[JobId],
    ) -> Vec<JobId> {
        let options = self.upgrade.options;
        let window = options.window.budget(self.due.api_node.cluster);
        // Nodes that a killed run left cordoned are out of service already, so they go before any other.
        let wave = |target: Target<'_>| match (self.due.is_held(target), options.canaries.contains(target.name())) {
            (true, _) => (0, "cordoned-worker"),
            (false, true) => (1, "canary"),
            (false, false) => (2, "worker"),
        };
        workers.sort_by_key(|(target, _)| wave(*target));
        workers.chunk_by(|(a, _), (b, _)| wave(*a) == wave(*b)).fold(applied.to_vec(), |before, workers| {
            let upgrade = |(target, staged): &(Target<'a>, Vec<JobId>)| {
                let mut steps = Vec::new();
                if self.due.worker_kubelet(*target) {
                    steps.push(os::answers(*target));
                    steps.extend(self.drain(*target));
                    steps.extend([kubelet::reconfigure(*target), kubelet::replace(*target)]);
                }
                let job = self
                    .job(wave(*target).1, *target, [steps, self.release(*target)].concat())
                    .impact(self.drain_impact());
                jobs.add(job.within(window.clone()).after(&before).after(staged))
            };
            workers.iter().flat_map(upgrade).collect()
        })
    }

    /// Pods cannot end on a node that is not Ready. If we hold it, it was drained before it got so.
    fn drain(&self, target: Target<'_>) -> Option<Step> {
        let live = self
            .due
            .facts
            .node(target.name())
            .filter(|live| self.due.facts.can_drain() && (live.ready || !self.due.is_held(target)))?;
        Some(self.upgrade.options.drain.begin(self.due.api_node, target.name(), live))
    }

    fn release(&self, target: Target<'_>) -> Vec<Step> {
        let (api_node, live) =
            (self.due.api_node, self.due.facts.node(target.name()).filter(|_| self.due.facts.can_drain()));
        [kubelet::is_upgraded(api_node, target)]
            .into_iter()
            .chain(live.and_then(|live| drain::end(api_node, target.name(), live)))
            .collect()
    }

    fn dns_is_ready(&self) -> Option<Step> {
        let moved = self.due.api.coredns.is_some() && self.due.apply();
        moved.then(|| node::is_rolled_out(self.due.api_node, "kube-system", node::DNS))
    }

    fn swap_impact(&self) -> String {
        control_plane::impact(self.due.facts)
    }

    fn drain_impact(&self) -> Option<String> {
        self.due.facts.can_drain().then(|| drain::IMPACT.to_owned())
    }

    fn job(&self, stage: &str, target: Target<'_>, steps: impl IntoIterator<Item = Step>) -> Job {
        Job::new(&format!("{}/{stage}", self.due.version), target.name(), steps)
    }
}
