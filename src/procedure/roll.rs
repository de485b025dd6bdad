//! Rolls work across nodes: their order, how many go at once, canaries, drains and hooks.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::str::FromStr;

use super::readiness_gaps::{self, ReadinessGaps};
use crate::action::api::drain;
use crate::action::host::{balancer, os};
use crate::action::{Target, hooks};
use crate::facts::{Facts, NodeFacts, Service};
use crate::model::{Cluster, NodeName, WorkloadName};
use crate::plan::{ConcurrencyLimit, Drain, Effect, Job, JobId, Jobs, Role, StageName, Step};

pub const ONE_CONTROL_PLANE: ConcurrencyLimit = ConcurrencyLimit::one_at_a_time("control-plane");

/// Nodes that are out of service already go first. Control planes go one at a time, and workers through the window.
#[derive(Clone, Copy)]
pub struct Roll<'a> {
    pub facts: &'a Facts,
    pub window: Window,
    pub canaries: Canaries<'a>,
    pub workers_first: bool,
    /// `None` where the work leaves the pods running.
    pub drain: Option<Drain>,
    /// If set, the drain moves only these workloads.
    pub only_moves: Option<&'a Rc<BTreeSet<WorkloadName>>>,
    /// The work may stop all that a host runs, so balancers go one at a time too.
    pub stops_hosts: bool,
    /// Whether the facts still describe the nodes. False after an earlier roll of the same run has brought every node
    /// back.
    pub finds_nodes_as_observed: bool,
    /// An earlier roll of the same run has restarted the control planes, so none is down any more.
    pub follows_restarts: bool,
}

/// The workers that have to come back before any other is touched.
#[derive(Clone, Copy)]
pub enum Canaries<'a> {
    Named(&'a [NodeName]),
    FirstWorker,
}

/// One node's part in a roll.
pub struct Turn<'a> {
    pub target: Target<'a>,
    /// The node on which the drain's API requests run.
    pub api_node: Target<'a>,
    /// Must end only once the node works again. If empty, the node is skipped.
    pub work: Vec<Step>,
    /// Records that the work is done, where nothing else would show that.
    pub done: Option<Step>,
    pub after: Vec<JobId>,
}

/// How many workers may be out of service at once.
#[derive(Debug, Clone, Copy)]
pub enum Window {
    Count(NonZeroUsize),
    Percent(u8),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wave {
    OutOfService,
    FirstControlPlanes,
    Canaries,
    Workers,
    Balancers,
    LastControlPlanes,
}

impl<'a> Roll<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        let (window, canaries) = (Window::Percent(10), Canaries::FirstWorker);
        Self {
            facts,
            window,
            canaries,
            workers_first: false,
            drain: None,
            only_moves: None,
            stops_hosts: false,
            finds_nodes_as_observed: true,
            follows_restarts: false,
        }
    }

    /// For a change to the hosts themselves, where a bad setting has to stop at the first host.
    pub fn of_single_hosts(facts: &'a Facts) -> Self {
        Self {
            window: Window::Count(NonZeroUsize::MIN),
            canaries: Canaries::Named(&[]),
            stops_hosts: true,
            ..Self::new(facts)
        }
    }

    /// Adds the roll's jobs. Returns the jobs that later work must wait for.
    pub fn add_to(
        self,
        jobs: &mut Jobs,
        stage: impl Into<StageName>,
        turns: impl IntoIterator<Item = Turn<'a>>,
        after: &[JobId],
    ) -> Vec<JobId> {
        let stage = stage.into();
        let mut turns: Vec<Turn<'a>> = turns.into_iter().filter(|turn| !turn.work.is_empty()).collect();
        let canaries = match self.canaries {
            Canaries::Named(names) => names,
            Canaries::FirstWorker => {
                let first = turns.iter().map(|turn| turn.target).find(|target| !self.goes_alone(*target));
                first.map(|target| std::slice::from_ref(target.name())).unwrap_or_default()
            }
        };
        let wave = |turn @ &Turn { target, .. }: &Turn<'_>| match target.node.control_plane {
            _ if self.is_out_of_service(turn) || self.has_interrupted_restart(target) => Wave::OutOfService,
            true if self.workers_first => Wave::LastControlPlanes,
            true => Wave::FirstControlPlanes,
            false if self.goes_alone(target) => Wave::Balancers,
            false if canaries.contains(target.name()) => Wave::Canaries,
            false => Wave::Workers,
        };
        let Some(cluster) = turns.first().map(|turn| turn.target.cluster) else { return after.to_vec() };
        let (max, has_fixed_order) = (self.window.of_workers(cluster), cluster.maintenance.has_fixed_node_order);
        let window = ConcurrencyLimit { name: "workers", max };
        if max > 1 && self.drain.is_some() && !has_fixed_order {
            self.put_the_fullest_first(&mut turns);
        }
        // Replicas are spread over zones so that one zone at a time may fail.
        let zone = |target: Target<'_>| {
            let live = self.facts.node(target.name()).filter(|_| max > 1 && self.drain.is_some());
            live?.labels.get("topology.kubernetes.io/zone")
        };
        // Start with control planes that are down, and among them with those that we stopped: others may be down only because
        // quorum is lost. etcd's leader comes last, so that the lead moves only once.
        turns.sort_by_key(|turn @ &Turn { target, .. }| {
            let (host, is_worker, serves) =
                (target.host, !target.node.control_plane, target.host.api_server.may_serve());
            let is_begun =
                if serves || is_worker { self.service(target).is_in_turn() } else { host.has_interrupted_restart() };
            (
                wave(turn),
                is_worker,
                zone(target).filter(|_| is_worker && !has_fixed_order),
                host.etcd.health.may_serve(),
                serves,
                !is_begun,
                host.etcd.leader && !has_fixed_order,
            )
        });
        let go_together = |a: &Turn<'_>, b: &Turn<'_>| {
            let may_overlap = zone(a.target) == zone(b.target) || wave(a) == Wave::OutOfService;
            wave(a) == wave(b) && may_overlap && !self.goes_alone(a.target) && !self.goes_alone(b.target)
        };
        let leaves_pods = self.drain.is_none() || self.only_moves.is_some();
        let restarting =
            turns.iter().filter(|turn| leaves_pods && turn.work.iter().any(readiness_gaps::restarts_a_kubelet));
        let mut gaps = ReadinessGaps::of(self.facts, restarting.map(|turn| turn.target))
            .except(self.only_moves.unwrap_or(&Rc::default()));
        let preference = self.preference_for_done_nodes(&stage, &turns);
        let begun = preference.map_or_else(|| after.to_vec(), |job| jobs.add(job.after(after)));
        let rolled = turns.chunk_by(go_together).fold(begun, |before, wave| {
            let add = |turn: &Turn<'a>| {
                let name = turn.target.name();
                let limit = if turn.target.node.control_plane { ONE_CONTROL_PLANE } else { window.clone() };
                let job = Job::new(stage.clone(), name, gaps.around(name, self.steps(turn))).within(limit);
                let job = if max > 1 { gaps.in_order(job) } else { job };
                jobs.add(Job {
                    is_canary: canaries.contains(name),
                    role: Role::Turn,
                    ..job.after(&before).after(&turn.after)
                })
            };
            wave.iter().flat_map(add).collect()
        });
        let last_worker = turns.iter().rfind(|turn| turn.target.node.worker && self.facts.can_drain());
        let Some((Turn { api_node, .. }, drain)) = last_worker.zip(self.drain) else { return rolled };
        jobs.add(Job::new(stage.and("spread"), api_node.name(), [drain.spread(*api_node)]).after(&rolled))
    }

    /// Makes the scheduler avoid the nodes that are still waiting, so that a pod moves only once. Each node's drain
    /// removes that node's mark.
    fn preference_for_done_nodes(self, stage: &StageName, turns: &[Turn<'_>]) -> Option<Job> {
        let is_waiting =
            |turn: &&Turn<'_>| turn.target.node.worker && self.drain.is_some() && !self.is_out_of_service(turn);
        let waiting = Vec::from_iter(turns.iter().filter(is_waiting).map(|turn| turn.target.name().clone()));
        let api_node = turns.first()?.api_node;
        let mark = (waiting.len() > 1 && self.facts.can_drain()).then(|| drain::mark_waiting(api_node, waiting))?;
        Some(Job::new(stage.and("prefer"), api_node.name(), [mark]).finally([drain::unmark_waiting(api_node)]))
    }

    fn steps(self, turn @ &Turn { target, api_node, ref work, ref done, .. }: &Turn<'_>) -> Vec<Step> {
        let Some(drain) = self.drain else { return work.clone() };
        let live = self.facts.node(target.name()).filter(|_| self.facts.can_drain());
        let mut steps = Vec::from_iter((live.is_some() && !target.node.control_plane).then(|| os::answers(target)));
        // The cluster may not be healthy until a node that is out has come back.
        if !self.is_out_of_service(turn) {
            steps.extend(hooks::healthy(api_node, target));
        }
        if !self.only_needs_uncordon(turn) && !matches!(self.service(target), Service::OutFor(_)) {
            steps.extend(hooks::before(api_node, target));
        }
        // Pods cannot terminate on a node that is not Ready. If an earlier run began on it, it was drained while still
        // Ready.
        let drained =
            live.filter(|live| live.ready && !self.only_needs_uncordon(turn) || !self.finds_nodes_as_observed);
        steps.extend(drained.map(|_| drain.begin_for(api_node, target.name(), self.only_moves)));
        steps.extend(work.iter().cloned());
        let (after, done) = (hooks::after(api_node, target), Vec::from_iter(done.clone()));
        // If the run is interrupted before the hooks, either the Node's mark or the missing `done` shows that they are
        // due.
        match live {
            Some(_) => [steps, done, drain.end(api_node, target.name(), after)].concat(),
            None => [steps, after, done].concat(),
        }
    }

    /// Starts the longest drains first. A long drain that started last would run alone, with the rest of the window
    /// idle.
    fn put_the_fullest_first(self, turns: &mut [Turn<'_>]) {
        turns.sort_by_cached_key(|Turn { target, .. }| {
            let evicted = self.facts.survey.pods.on(target.name().as_str()).iter().filter(|pod| pod.is_evictable());
            Reverse(if self.goes_alone(*target) { 0 } else { evicted.count() })
        });
    }

    fn goes_alone(self, target: Target<'_>) -> bool {
        target.node.control_plane || self.stops_hosts && target.node.balancer
    }

    /// Whether the node is already down or drained. A node that may still be serving gets every hook and wait.
    fn is_out_of_service(self, turn @ &Turn { target, .. }: &Turn<'_>) -> bool {
        // In a cluster that can drain, an interrupted restart alone does not mean that the node's pods have moved.
        let is_down = target.node.control_plane && !self.follows_restarts && !target.host.api_server.may_serve()
            || self.has_interrupted_restart(target) && !self.facts.can_drain();
        let has_keepalived_stopped = self.stops_hosts && balancer::has_keepalived_stopped(target);
        let is_drained = matches!(self.service(target), Service::OutFor(_)) || self.only_needs_uncordon(turn);
        is_drained || self.finds_nodes_as_observed && (is_down || has_keepalived_stopped)
    }

    fn has_interrupted_restart(self, target: Target<'_>) -> bool {
        self.finds_nodes_as_observed && !self.follows_restarts && target.host.has_interrupted_restart()
    }

    /// Whether an earlier run did the node's work, so that only the uncordon and the hooks are left.
    fn only_needs_uncordon(self, turn: &Turn<'_>) -> bool {
        self.drain.is_some()
            && self.service(turn.target).is_in_turn()
            && turn.work.iter().all(|step| step.effect < Effect::Disrupts)
    }

    fn service(self, target: Target<'_>) -> Service {
        let live = self.facts.node(target.name()).filter(|_| self.finds_nodes_as_observed);
        live.map_or(Service::Serving, NodeFacts::service)
    }
}

impl<'a> Turn<'a> {
    pub fn new(target: Target<'a>, work: impl IntoIterator<Item = Step>) -> Self {
        Self { target, api_node: target, work: work.into_iter().collect(), done: None, after: Vec::new() }
    }
}

impl FromStr for Window {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let window = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| (1..=100).contains(percent)).map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        };
        window.ok_or("expected a count such as 3, or a percentage from 1% to 100%")
    }
}

impl Window {
    pub fn of_workers(self, cluster: &Cluster) -> usize {
        self.of(cluster.nodes.iter().filter(|node| node.worker).count())
    }

    pub fn of(self, workers: usize) -> usize {
        match self {
            Self::Count(count) => count.get(),
            Self::Percent(percent) => (workers * usize::from(percent) / 100).max(1),
        }
    }
}
