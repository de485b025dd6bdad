//! One hop of an upgrade, to one version. All control planes go before any worker, as the skew policy requires.

use super::Upgrade;
use super::due::Due;
use crate::action::Target;
use crate::action::addons::charts;
use crate::action::api::node;
use crate::action::control_plane::{graceful, kubeadm, next_manifests, static_pods, upgrade_apply, waits};
use crate::action::host::{binaries, images, kubelet};
use crate::action::network::{self, kube_proxy};
use crate::facts::{Wanted, api_uses};
use crate::manifest::StaticPod;
use crate::model::{Addon, NodeName};
use crate::plan::{Job, JobId, Jobs, StageName, Step, Task};
use crate::procedure::roll::{Canaries, Roll, Turn};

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
        let staged: Vec<JobId> = masters.into_iter().flat_map(|(_, staged)| staged).chain(open).collect();
        let swapped =
            self.roll(jobs, "control-plane", due.masters().map(|target| self.turn(target, Vec::new())), &staged);
        let rollout = kube_proxy::roll_through(self.proxy_window(), api_node, due.facts);
        let apply = due.apply().then(|| upgrade_apply::steps(api_node, due.api, rollout));
        let applied = jobs.add(self.job("apply", api_node, apply.into_iter().flatten()).after(&swapped));
        let rolled =
            self.roll(jobs, "worker", workers.into_iter().map(|(target, staged)| self.turn(target, staged)), &applied);
        [rolled, jobs.add(self.job("dns", api_node, self.dns_is_ready()).after(&applied))].concat()
    }

    pub fn has_work(&self) -> bool {
        self.due.nodes(self.upgrade).next().is_some()
    }

    pub fn wanted(&self) -> Vec<(&'a NodeName, Vec<Wanted>)> {
        let (configuration, addons) = (&self.due.api.cluster_configuration, self.addons());
        let of_node = |target: Target<'a>| {
            let files = self.downloads(target).into_iter().flat_map(binaries::Download::wanted);
            let etcd = self.due.required_etcd_patch(target).map(|version| next_manifests::etcd_image(target, version));
            let etcd = etcd.and_then(|image| images::image(target.cluster, &image, images::ETCD));
            let agents = addons.iter().filter_map(|addon| network::wanted(target.cluster, addon));
            (
                target.name(),
                files
                    .chain(images::wanted(target, configuration))
                    .chain(etcd)
                    .chain(agents)
                    .chain(self.chart(target))
                    .collect(),
            )
        };
        self.due.nodes(self.upgrade).map(of_node).collect()
    }

    /// The pod network's add-on, once for each version that this hop installs.
    pub fn addons(&self) -> Vec<Addon> {
        let cluster = self.due.api_node.cluster;
        let addon = |version| network::addon(cluster, self.due.facts, cluster.network.cni?, Some(version));
        self.due.network_moves().into_iter().filter_map(addon).collect()
    }

    fn chart(&self, target: Target<'_>) -> Option<Wanted> {
        let runs_helm = target.name() == self.due.api_node.name();
        charts::wanted(target.cluster, &runs_helm.then(|| self.addons())?.pop()?)
    }

    /// How many kube-proxy pods restart at once. Only one if the operator chose canaries, nodes or a fixed order.
    fn proxy_window(&self) -> usize {
        let options = self.upgrade.options;
        let is_cautious = !options.canaries.is_empty()
            || !options.only.is_empty()
            || self.upgrade.goal.maintenance.has_fixed_node_order;
        if is_cautious { 1 } else { options.window.of_workers(self.due.api_node.cluster) }
    }

    /// Checks again for removed APIs before each later hop, because time has passed. The plan's checks cover the first
    /// hop.
    fn gate(&self) -> Option<Step> {
        let Due { api_node, facts, version, .. } = self.due;
        let script = api_uses::probe(&facts.api_servers(api_node.cluster, false), version);
        (!self.due.is_first() && !self.due.is_back && !self.upgrade.options.allow_removed_apis).then(|| {
            let title = format!("Check that nothing uses an API that {version} does not serve");
            Step::fetch(title, api_node.name(), 0, script, Task::RefuseRemovedApis { version })
                .fix("move the objects named above to the newer APIs, or pass --allow-removed-apis")
        })
    }

    /// The pod network goes before the control plane, because each of its minors is tested on the Kubernetes minor
    /// being left.
    fn move_network(&self, jobs: &mut Jobs, after: Vec<JobId>) -> Vec<JobId> {
        let (api_node, mut facts) = (self.due.api_node, self.due.facts.clone());
        let (Some(network), moves) = (api_node.cluster.network.cni, self.due.network_moves()) else { return after };
        let helm = binaries::helm(api_node).filter(|_| !moves.is_empty());
        let mut steps = binaries::download(api_node, "Download Helm", Vec::from_iter(helm));
        steps.extend(
            network::calico::await_unfinished_rollout(api_node, &facts)
                .filter(|_| self.due.is_first() && moves.is_empty()),
        );
        for version in network::moves(api_node.cluster, self.due.facts) {
            let Some(addon) = network::addon(api_node.cluster, &facts, network, Some(version)) else { continue };
            if moves.contains(&version) {
                steps.extend(network::install(api_node, &facts, &addon));
            }
            network::assume_installed(api_node.cluster, &mut facts, network, &addon);
        }
        jobs.add(self.job("network", api_node, steps).after(&after))
    }

    fn raise_etcd(&self, jobs: &mut Jobs, after: Vec<JobId>) -> Vec<JobId> {
        let turn = |target| {
            let mut steps = vec![next_manifests::prepare_etcd(target, self.due.required_etcd_patch(target)?)];
            steps.extend(self.before_stopping(target, false));
            steps.push(static_pods::swap_changed(target, self.due.facts));
            Some(Turn::new(target, steps))
        };
        Roll::new(self.due.facts).add_to(
            jobs,
            StageName::in_phase(self.due.version, "etcd"),
            self.due.masters().filter_map(turn),
            &after,
        )
    }

    fn stage(&self, target: Target<'a>) -> Vec<Step> {
        let mut steps = binaries::download(target, "Download binaries", self.downloads(target));
        if self.due.unstage(target) {
            let is_moving = self.due.swap(target) || self.due.worker_kubelet(target);
            steps.push(binaries::unstage(target, is_moving.then_some(self.due.version)));
        }
        steps.extend(images::pull(target, &self.due.api.cluster_configuration));
        if self.due.is_first() {
            steps.extend(kubeadm::write_patches(target).chain(kubeadm::remove_patches(target)));
            steps.extend(kubelet::keep_tuned(target, self.due.api));
        }
        if self.due.swap(target) {
            steps.extend(
                graceful::patch(target, self.upgrade.options.adds_graceful_restarts).filter(|_| self.due.is_first()),
            );
            steps.extend([kubelet::check_with_kubeadm(target), next_manifests::prepare(target)]);
        }
        steps
    }

    fn downloads(&self, target: Target<'_>) -> Vec<binaries::Download> {
        binaries::next(target, self.due.kubeadm(target), self.due.swap(target) || self.due.worker_kubelet(target))
    }

    fn roll(&self, jobs: &mut Jobs, stage: &str, turns: impl Iterator<Item = Turn<'a>>, after: &[JobId]) -> Vec<JobId> {
        let options = self.upgrade.options;
        let roll = Roll {
            window: options.window,
            canaries: Canaries::Named(&options.canaries),
            drain: Some(options.drain),
            finds_nodes_as_observed: self.due.is_first(),
            follows_restarts: self.raises_etcd(),
            ..Roll::new(self.due.facts)
        };
        roll.add_to(jobs, StageName::in_phase(self.due.version, stage), turns, after)
    }

    fn turn(&self, target: Target<'a>, staged: Vec<JobId>) -> Turn<'a> {
        let (due, mut work) = (self.due, Vec::new());
        if due.swap(target) {
            work.push(kubelet::reconfigure(target));
            work.extend(self.before_stopping(target, self.raises_etcd()));
            work.push(static_pods::swap_with_kubelet(target, due.facts));
        } else if due.worker_kubelet(target) {
            work.extend([kubelet::reconfigure(target), kubelet::replace(target)]);
        }
        if !work.is_empty() || due.was_left_unfinished(target) {
            work.push(kubelet::is_upgraded(due.api_node, target));
        }
        Turn { api_node: due.api_node, after: staged, ..Turn::new(target, work) }
    }

    fn raises_etcd(&self) -> bool {
        self.due.masters().any(|target| self.due.required_etcd_patch(target).is_some())
    }

    /// In a later hop, or after earlier restarts, a node that was observed as down is back, so wait for all of them.
    fn before_stopping(&self, target: Target<'_>, follows_restarts: bool) -> Vec<Step> {
        match self.due.is_first() && !follows_restarts {
            true => waits::before_stopping(target, self.due.facts, &StaticPod::COMPONENTS),
            false => waits::until_all_serve(target, self.due.facts).into(),
        }
    }

    fn dns_is_ready(&self) -> Option<Step> {
        let moved = upgrade_apply::moves_dns(self.due.api) && self.due.apply();
        moved.then(|| node::is_rolled_out(self.due.api_node, "kube-system", node::DNS))
    }

    fn job(&self, stage: &str, target: Target<'_>, steps: impl IntoIterator<Item = Step>) -> Job {
        Job::new(StageName::in_phase(self.due.version, stage), target.name(), steps)
    }
}
