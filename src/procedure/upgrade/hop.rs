//! One step of an upgrade: every API server first, and only then the kubelets, as the skew policy asks.

use super::Upgrade;
use crate::component::{Target, binaries, control_plane, drain, images, kubeadm, kubelet, minors, node};
use crate::facts::{ApiFacts, Facts, Wanted, api_uses, marks, version_in};
use crate::inventory::{Cluster, NodeName, Version};
use crate::plan::{Budget, Job, JobId, Jobs, Op, Step, Task};
use crate::procedure::driver;

pub struct Hop<'a> {
    upgrade: &'a Upgrade<'a>,
    facts: &'a Facts,
    api: &'a ApiFacts,
    driver: Target<'a>,
    version: Version,
    /// The hop before this one in the same run. What a killed run left matters to the first hop only.
    previous: Option<Version>,
}

impl<'a> Hop<'a> {
    pub fn new(upgrade: &'a Upgrade<'a>, cluster: &'a Cluster, previous: Option<Version>) -> Option<Self> {
        let (facts, version) = (upgrade.facts, cluster.kubernetes.version);
        // An unfinished `upgrade apply` is finished where it began, because its marker is there.
        let applying = Target::all(cluster, facts).find(|target| target.host.is_pending(marks::APPLY));
        Some(Self {
            upgrade,
            facts,
            api: facts.api.as_ref()?,
            driver: applying.or_else(|| driver(cluster, facts))?,
            version,
            previous,
        })
    }

    pub fn add_to(&self, jobs: &mut Jobs, after: &[JobId]) -> Vec<JobId> {
        let open = jobs.add(self.job("gate", self.driver, self.gate()).after(after));
        let open = self.raise_etcd(jobs, open);
        let staged: Vec<(Target<'a>, Vec<JobId>)> = self
            .staged()
            .map(|target| (target, jobs.add(self.job("stage", target, self.stage(target)).after(&open))))
            .collect();
        // A control plane is only touched once all of them have passed kubeadm's checks and have their images.
        let masters = staged.iter().filter(|(target, _)| target.node.control_plane).flat_map(|(_, staged)| staged);
        let swapped =
            self.swap_each(jobs, "control-plane", self.swapped(), masters.chain(&open).cloned().collect(), |_| None);
        let impact = "kube-proxy and CoreDNS pods are replaced, one at a time".to_owned();
        let applied = jobs.add(self.job("apply", self.driver, self.apply()).impact(impact).after(&swapped));
        let rolled = staged.into_iter().filter(|(target, _)| self.needs_kubelet(*target));
        [self.roll(jobs, rolled.collect(), &applied), applied].concat()
    }

    pub fn has_work(&self) -> bool {
        self.staged().next().is_some()
    }

    pub fn wanted(&self) -> Vec<(&'a NodeName, Vec<Wanted>)> {
        let of_node = |target: Target<'a>| {
            let files =
                binaries::next(target, self.has_kubeadm(target)).into_iter().flat_map(binaries::Download::wanted);
            let configuration = &self.api.cluster_configuration;
            let etcd = format!(
                "{}/etcd:{}",
                images::repository(configuration),
                control_plane::etcd_tag(minors::LAST_ETCD_3_5)
            );
            let etcd = self.needs_late_etcd(target).then(|| images::image(target.cluster, &etcd)).flatten();
            (target.name(), files.chain(images::wanted(target, configuration)).chain(etcd).collect())
        };
        self.staged().map(of_node).collect()
    }

    /// The checks before the plan are the first hop's gate. By a later hop, time has passed.
    fn gate(&self) -> Option<Step> {
        let script = api_uses::probe(&self.facts.api_servers(self.driver.cluster, false), self.version);
        let gate = Op::Fetch { script, task: Task::RefuseRemovedApis { version: self.version } };
        (self.previous.is_some() && !self.upgrade.options.allow_removed_apis).then(|| {
            Step::new(
                format!("Check that nothing uses an API that {} does not serve", self.version),
                self.driver.name(),
                gate,
            )
            .fix("move those to the newer APIs, or pass --allow-removed-apis")
        })
    }

    fn raise_etcd(&self, jobs: &mut Jobs, after: Vec<JobId>) -> Vec<JobId> {
        let old = self.swapped().into_iter().filter(|target| self.needs_late_etcd(*target)).collect();
        self.swap_each(jobs, "etcd", old, after, |target| {
            Some(control_plane::prepare_etcd(target, minors::LAST_ETCD_3_5))
        })
    }

    fn stage(&self, target: Target<'a>) -> Vec<Step> {
        let mut steps = Vec::new();
        steps.extend(binaries::download(target, "Download programs", binaries::next(target, self.has_kubeadm(target))));
        steps.extend(images::pull(target, &self.api.cluster_configuration));
        if self.previous.is_none() {
            steps.extend(kubeadm::write_patches(target).chain(kubelet::keep_tuned(target, self.api)));
        }
        if self.needs_swap(target) {
            steps.extend([kubelet::check_with_kubeadm(target), control_plane::prepare(target)]);
        }
        steps
    }

    fn swap_each(
        &self,
        jobs: &mut Jobs,
        stage: &str,
        masters: Vec<Target<'a>>,
        after: Vec<JobId>,
        prepare: impl Fn(Target<'a>) -> Option<Step>,
    ) -> Vec<JobId> {
        let impact = match self.driver.cluster.masters().count() {
            1 | 2 => {
                "the API is down for about half a minute each time: it takes three control-plane nodes to spare one"
            }
            _ => "watches on the API reconnect, and controllers may pause for 15 s while another takes the lead",
        };
        masters.into_iter().fold(after, |after, target| {
            let swap = control_plane::swap(target, self.facts, self.is_half_swapped(target));
            jobs.add(
                self.job(stage, target, prepare(target).into_iter().chain(swap))
                    .impact(impact.to_owned())
                    .after(&after),
            )
        })
    }

    fn apply(&self) -> Vec<Step> {
        let mut steps = Vec::from_iter(self.needs_apply().then(|| control_plane::apply(self.driver, self.api)));
        // A kube-proxy that is restarting does not see the endpoints that a drain removes. With a node down its
        // rollout never ends.
        let all_up = self.api.nodes.values().all(|node| node.ready) && self.facts.unusable.is_empty();
        if self.has_work() && all_up {
            steps.extend(node::system_workloads(self.driver, self.facts));
        }
        steps
    }

    /// Workers share a window. Control-plane nodes go one at a time beside them, or in the window if they are workers too.
    fn roll(&self, jobs: &mut Jobs, mut nodes: Vec<(Target<'a>, Vec<JobId>)>, applied: &[JobId]) -> Vec<JobId> {
        let options = &self.upgrade.options;
        let workers = self.driver.cluster.nodes.iter().filter(|node| node.worker).count();
        let window = Budget { name: "workers", limit: options.window.of(workers) };
        // Nodes that a killed run left cordoned are out of service already, so they go before any other.
        let wave = |target: Target<'_>| (!self.is_held(target), !options.canaries.contains(target.name()));
        nodes.sort_by_key(|(target, _)| wave(*target));
        nodes.chunk_by(|(a, _), (b, _)| wave(*a) == wave(*b)).fold(applied.to_vec(), |before, nodes| {
            let (mut done, mut last_master) = (Vec::new(), Vec::new());
            for (target, staged) in nodes {
                let stage = match wave(*target) {
                    (false, _) => "resumed-node",
                    (_, false) => "canary",
                    _ if target.node.control_plane => "control-plane-node",
                    _ => "worker",
                };
                let impact = self
                    .upgrade
                    .drains()
                    .then(|| "pods are evicted, and lose what they keep in emptyDir volumes".to_owned());
                let job =
                    self.job(stage, *target, self.replace_kubelet(*target)).impact(impact).after(&before).after(staged);
                let job = job.within(target.node.worker.then(|| window.clone()));
                let id = jobs.add(if target.node.control_plane { job.after(&last_master) } else { job });
                if target.node.control_plane {
                    last_master.clone_from(&id);
                }
                done.extend(id);
            }
            done
        })
    }

    fn replace_kubelet(&self, target: Target<'a>) -> Vec<Step> {
        let Some(live) = self.facts.node(target.name()) else { return Vec::new() };
        let mut steps = Vec::new();
        if live.kubelet < Some(self.version) {
            // Pods cannot end on a node that is not Ready, and it was drained before it got so.
            let drains = self.upgrade.drains() && (live.ready || !self.is_held(target));
            steps.extend(drains.then(|| self.upgrade.options.drain.begin(self.driver, target.name(), live)));
            steps.push(kubelet::upgrade(target));
        }
        steps.push(kubelet::is_upgraded(self.driver, target));
        steps.extend(drain::end(self.driver, target.name(), live).filter(|_| self.upgrade.drains()));
        steps
    }

    fn job(&self, stage: &str, target: Target<'_>, steps: impl IntoIterator<Item = Step>) -> Job {
        Job::new(&format!("{}/{stage}", self.version), target.name(), steps)
    }

    fn staged(&self) -> impl Iterator<Item = Target<'a>> {
        Target::all(self.driver.cluster, self.facts).filter(|target| {
            self.needs_swap(*target)
                || self.needs_kubelet(*target)
                || target.name() == self.driver.name() && self.needs_apply()
        })
    }

    /// One that is down already comes first. etcd's leader comes last, so that the lead moves only once.
    fn swapped(&self) -> Vec<Target<'a>> {
        let mut masters: Vec<_> =
            Target::all(self.driver.cluster, self.facts).filter(|target| self.needs_swap(*target)).collect();
        masters.sort_by_key(|target| (!self.is_half_swapped(*target), target.host.etcd.leader));
        masters
    }

    fn needs_swap(&self, target: Target<'_>) -> bool {
        target.node.control_plane
            && (self.is_half_swapped(target) || control_plane::version(target) < Some(self.version))
    }

    fn needs_apply(&self) -> bool {
        self.api.live().version < Some(self.version)
            || self.previous.is_none() && self.driver.host.is_pending(marks::APPLY)
    }

    fn needs_kubelet(&self, target: Target<'_>) -> bool {
        let is_old = self.facts.node(target.name()).is_some_and(|node| node.kubelet < Some(self.version));
        self.upgrade.is_chosen(target) && (is_old || self.is_held(target))
    }

    /// Whether this hop takes the node's etcd to 3.6 from a 3.5 that may be too early.
    fn needs_late_etcd(&self, target: Target<'_>) -> bool {
        let pinned =
            self.api.cluster_configuration.get("etcd").and_then(|etcd| version_in(etcd["local"]["imageTag"].as_str()?));
        let from = self.previous.or(self.api.live().version).map_or(0, |version| version.minor);
        let brings_3_6 = match pinned {
            Some(tag) => self.previous.is_none() && (tag.major, tag.minor) >= (3, 6),
            None => from < minors::ETCD_3_6_FROM && self.version.minor >= minors::ETCD_3_6_FROM,
        };
        brings_3_6
            && self.needs_swap(target)
            && target.host.etcd.version < Some(minors::LAST_ETCD_3_5)
            && !self.is_half_swapped(target)
    }

    fn has_kubeadm(&self, target: Target<'_>) -> bool {
        self.previous.is_none() && target.host.program("kubeadm") == Some(self.version)
    }

    fn is_half_swapped(&self, target: Target<'_>) -> bool {
        self.previous.is_none() && control_plane::is_half_swapped(target)
    }

    fn is_held(&self, target: Target<'_>) -> bool {
        self.previous.is_none() && self.facts.node(target.name()).is_some_and(|node| node.held)
    }
}
