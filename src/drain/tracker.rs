//! What a run knows of the cluster's pods, and of the workloads whose pods it moves.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::UNHEALTHY_WORKLOAD_WAIT;
use super::api::Change;
use super::nodes::Moves;
use crate::facts::Pod;
use crate::model::{NodeName, WorkloadName};
use crate::support::text::count;

/// The scheduler tries a pod again within this time of a node's return.
const SCHEDULING_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Tracker {
    /// By UID.
    pods: HashMap<String, Pod>,
    members: HashMap<WorkloadName, BTreeSet<String>>,
    /// The pods that this run has taken out of service, or detached from their ReplicaSet. The watch shows that only
    /// later.
    leaving: HashSet<String>,
    /// The UIDs of pods that have ended, so that a list read before a pod ended does not bring the pod back.
    ended: HashSet<String>,
    version: String,
    round: u64,
    updated_at: Option<Instant>,
    workloads: BTreeMap<WorkloadName, Tracked>,
    /// For each node, the workloads that have had pods on it.
    moves: HashMap<NodeName, BTreeSet<WorkloadName>>,
    /// The nodes that this run has cordoned. If a node has a pod that waits for room elsewhere, the value is when the
    /// wait began and the watch round in which it was last seen.
    cordoned: HashMap<String, Option<(Instant, u64)>>,
    eviction_locks: HashMap<String, Rc<Mutex<EvictionLock>>>,
}

struct Tracked {
    /// How many ready pods the workload needs to count as fully ready.
    required: usize,
    was_healthy: bool,
    /// On how many nodes the workload's pods were before the first move.
    nodes_before: usize,
    /// The nodes from which a pod has been moved since the workload was last fully ready.
    awaited_by_nodes: HashSet<String>,
    pods_moved: usize,
    last_move: Option<Instant>,
    /// When its controller was last asked how many pods it wants.
    last_recount: Option<Instant>,
    down_since: Option<Instant>,
    down_for: Duration,
}

/// The state that the pods of one workload, or of one disruption budget, share while they are evicted.
pub struct EvictionLock {
    pub last_removal: Instant,
    /// The watch round and the reason of the budget's last refusal. The other pods would get the same answer in that
    /// round.
    pub refusal: Option<(u64, String)>,
}

/// A workload's current readiness.
#[derive(Clone, Copy)]
pub struct Readiness {
    pub ready: usize,
    pub required: usize,
    pub was_healthy: bool,
    /// The workload has unready pods, and all of them are unschedulable.
    pub lacks_room: bool,
}

impl Tracker {
    pub fn has_begun(&self) -> bool {
        self.updated_at.is_some()
    }

    pub fn is_stale(&self) -> bool {
        self.updated_at.is_none_or(|at| at.elapsed() > Duration::from_secs(1))
    }

    pub fn round(&self) -> u64 {
        self.round
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn pod(&self, uid: &str) -> Option<&Pod> {
        self.pods.get(uid)
    }

    pub fn begin(&mut self, pods: Vec<Pod>, version: String, unfinished: BTreeMap<NodeName, Moves>) {
        self.replace(pods, version);
        for (node, moves) in unfinished {
            for (name, required) in moves {
                let tracked = self.tracked(&name);
                (tracked.required, tracked.was_healthy) = (required, true);
                tracked.awaited_by_nodes.insert(node.to_string());
                self.moves.entry(node.clone()).or_default().insert(name);
            }
        }
    }

    pub fn replace(&mut self, pods: Vec<Pod>, version: String) {
        let present: HashSet<&String> = pods.iter().map(|pod| &pod.uid).collect();
        let ended: Vec<Change> =
            self.pods.keys().filter(|uid| !present.contains(uid)).cloned().map(Change::Ended).collect();
        self.apply(ended.into_iter().chain(pods.into_iter().map(|pod| Change::Updated(pod.into()))), version);
    }

    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>, version: String) {
        let mut touched = HashSet::new();
        for change in changes {
            match change {
                Change::Ended(uid) => {
                    touched.extend(self.remove(&uid));
                    self.ended.insert(uid);
                }
                Change::Updated(pod) => {
                    touched.extend(self.remove(&pod.uid).into_iter().chain([pod.workload()]));
                    self.insert(*pod);
                }
            }
        }
        touched.iter().for_each(|name| self.refresh(name));
        (self.version, self.round, self.updated_at) = (version, self.round + 1, Some(Instant::now()));
    }

    pub fn add_unknown(&mut self, pods: &[Pod]) {
        for pod in pods {
            // The watch may not have shown yet that the pod was scheduled, but it will show when the pod ends.
            if !self.ended.contains(&pod.uid) && self.pods.get(&pod.uid).is_none_or(|known| known.node != pod.node) {
                self.insert(pod.clone());
            }
        }
    }

    /// Starts to track the workloads of `pods`. Returns the ready counts to record on the Node, which a run needs to
    /// resume after a kill.
    pub fn track(&mut self, node: &NodeName, pods: &[Pod]) -> Moves {
        for name in pods.iter().filter(|pod| pod.is_replaced()).map(Pod::workload) {
            self.tracked(&name);
            self.refresh(&name);
            self.moves.entry(node.clone()).or_default().insert(name);
        }
        let healthy = |name: &WorkloadName| self.workloads.get(name).filter(|tracked| tracked.was_healthy);
        let names = self.moves.get(node).into_iter().flatten();
        names.filter_map(|name| Some((name.clone(), healthy(name)?.required))).collect()
    }

    pub fn readiness(&self, name: &WorkloadName) -> Readiness {
        let (required, was_healthy) = self.workloads.get(name).map_or((0, false), |it| (it.required, it.was_healthy));
        let (ready, unready): (Vec<&Pod>, Vec<&Pod>) = self.staying(name).partition(|pod| pod.is_ready);
        let lacks_room = !unready.is_empty() && unready.iter().all(|pod| pod.is_unschedulable);
        Readiness { ready: ready.len(), required, was_healthy, lacks_room }
    }

    /// The workload's pods that are not on their way out.
    pub fn staying(&self, name: &WorkloadName) -> impl Iterator<Item = &Pod> {
        let pods = self.members.get(name).into_iter().flatten().filter_map(|uid| self.pods.get(uid));
        pods.filter(|pod| !pod.is_terminating && !pod.is_surged() && !self.leaving.contains(&pod.uid))
    }

    /// True at most every ten seconds, however many pods wait for the workload.
    pub fn is_due_for_recount(&mut self, name: &WorkloadName) -> bool {
        let Some(tracked) = self.workloads.get_mut(name) else { return false };
        let is_due =
            tracked.last_recount.max(tracked.last_move).is_none_or(|at| at.elapsed() > Duration::from_secs(10));
        if is_due {
            tracked.last_recount = Some(Instant::now());
        }
        is_due
    }

    pub fn limit(&mut self, name: &WorkloadName, replicas: usize) {
        self.workloads.entry(name.clone()).and_modify(|tracked| tracked.required = tracked.required.min(replicas));
        self.refresh(name);
    }

    /// Only one pod of a workload, or of a budget, is decided on at a time.
    pub fn eviction_lock(&mut self, name: String) -> Rc<Mutex<EvictionLock>> {
        self.eviction_locks
            .entry(name)
            .or_insert_with(|| Mutex::new(EvictionLock { last_removal: Instant::now(), refusal: None }).into())
            .clone()
    }

    /// The pod no longer counts towards its workload's ready pods, though it may still serve.
    pub fn note_leaving(&mut self, pod: &Pod) {
        self.leaving.insert(pod.uid.clone());
        if let Some(tracked) = self.workloads.get_mut(&pod.workload()) {
            tracked.awaited_by_nodes.insert(pod.node.clone());
            tracked.last_move = Some(Instant::now());
        }
    }

    pub fn note_staying(&mut self, pod: &Pod) {
        self.leaving.remove(&pod.uid);
    }

    pub fn note_removed(&mut self, pod: &Pod) {
        self.note_leaving(pod);
        self.pods.entry(pod.uid.clone()).and_modify(|known| known.is_terminating = true);
        self.workloads.entry(pod.workload()).and_modify(|tracked| tracked.pods_moved += 1);
        self.refresh(&pod.workload());
    }

    pub fn note_cordon(&mut self, node: &NodeName) {
        self.cordoned.insert(node.to_string(), None);
    }

    pub fn note_uncordon(&mut self, node: &NodeName) {
        self.cordoned.remove(node.as_str());
        self.cordoned.values_mut().for_each(|waiting| *waiting = None);
    }

    /// Notes that a pod of `node` waits for room on another node. True once every cordoned node has such a pod: then no
    /// node will be uncordoned to provide room.
    pub fn is_out_of_room(&mut self, node: &str) -> bool {
        let round = self.round;
        let is_current = |(_, seen): &(Instant, u64)| seen + 3 >= round;
        let Some(waiting) = self.cordoned.get_mut(node) else { return false };
        *waiting = Some((waiting.filter(is_current).map_or_else(Instant::now, |(since, _)| since), round));
        let has_waited = |waiting: &(Instant, u64)| is_current(waiting) && waiting.0.elapsed() >= SCHEDULING_TIME;
        self.cordoned.values().all(|waiting| waiting.as_ref().is_some_and(has_waited))
    }

    /// The workloads that have not been fully ready since a pod of theirs left the node.
    pub fn awaited_by(&mut self, node: &NodeName, node_returns: bool) -> Vec<WorkloadName> {
        if !node_returns {
            self.cordoned.remove(node.as_str());
        }
        let mut names = Vec::from_iter(self.moves.get(node).into_iter().flatten().cloned());
        names.iter().for_each(|name| self.refresh(name));
        names.retain(|name| {
            self.workloads.get(name).is_some_and(|tracked| tracked.awaited_by_nodes.contains(node.as_str()))
        });
        // If the node is being removed, its capacity does not come back, so an unschedulable pod is not waited for.
        names.retain(|name| node_returns || !self.readiness(name).lacks_room);
        names
    }

    /// The timeout counts from `start`, or from the workload's last move if that is later. The wait ends early, without
    /// an error, for a workload that was already unhealthy, or whose third-party controller has created no replacement
    /// pod.
    pub fn is_overdue(&mut self, name: &WorkloadName, start: Instant, timeout: Duration) -> bool {
        let is_unreplaced = !name.is_scalable() && self.staying(name).all(|pod| pod.is_ready);
        let Some(tracked) = self.workloads.get_mut(name) else { return start.elapsed() > timeout };
        let waited = tracked.last_move.map_or(start, |at| at.max(start)).elapsed();
        if (!tracked.was_healthy || is_unreplaced) && waited > UNHEALTHY_WORKLOAD_WAIT.min(timeout / 2) {
            tracked.required = 0;
        }
        tracked.was_healthy && waited > timeout
    }

    /// The moved workloads that were on several nodes, and on how many.
    pub fn spread_before(&self) -> Vec<(WorkloadName, usize)> {
        let moved = self.workloads.iter().filter(|(_, it)| it.pods_moved > 0 && it.was_healthy && it.nodes_before > 1);
        moved.map(|(name, tracked)| (name.clone(), tracked.nodes_before)).collect()
    }

    pub fn summary(&self) -> Vec<String> {
        let moved = Vec::from_iter(self.workloads.iter().filter(|(_, tracked)| tracked.pods_moved > 0));
        if moved.is_empty() {
            return Vec::new();
        }
        let outage = |(name, tracked): &(&WorkloadName, &Tracked)| match tracked.down_since {
            Some(_) => Some(format!("  {name} has no ready pod")),
            None if tracked.down_for.is_zero() => None,
            None => Some(format!("  {name} had no ready pod for up to {:.0} s", tracked.down_for.as_secs_f64().ceil())),
        };
        let outages = Vec::from_iter(moved.iter().filter_map(outage));
        let (pods, workloads) = (moved.iter().map(|(_, it)| it.pods_moved).sum(), count(moved.len(), "workload"));
        let ending = if outages.is_empty() { "None was down." } else { "These were down:" };
        [vec![format!("Moved {} of {workloads}. {ending}", count(pods, "pod"))], outages].concat()
    }

    fn tracked(&mut self, name: &WorkloadName) -> &mut Tracked {
        let pods = Vec::from_iter(self.staying(name));
        let required = pods.iter().filter(|pod| pod.is_ready).count();
        let (was_healthy, nodes_before) =
            (required == pods.len(), HashSet::<&String>::from_iter(pods.iter().map(|pod| &pod.node)).len());
        let (awaited_by_nodes, pods_moved, last_move, last_recount, down_since, down_for) = Default::default();
        let found = Tracked {
            required,
            was_healthy,
            nodes_before,
            awaited_by_nodes,
            pods_moved,
            last_move,
            last_recount,
            down_since,
            down_for,
        };
        self.workloads.entry(name.clone()).or_insert(found)
    }

    fn refresh(&mut self, name: &WorkloadName) {
        if !self.workloads.contains_key(name) {
            return;
        }
        let ready = self.readiness(name).ready;
        let mut pods = self.members.get(name).into_iter().flatten().filter_map(|uid| self.pods.get(uid));
        let serves = pods.any(|pod| pod.is_ready && !pod.is_terminating);
        let Some(tracked) = self.workloads.get_mut(name) else { return };
        if ready >= tracked.required {
            tracked.awaited_by_nodes.clear();
            // The workload may have been scaled up. Later moves must then keep the higher number ready too.
            if tracked.was_healthy {
                tracked.required = ready;
            }
        }
        if serves || tracked.required == 0 && tracked.was_healthy {
            tracked.down_for += tracked.down_since.take().map(|since| since.elapsed()).unwrap_or_default();
        } else if tracked.required > 0 {
            tracked.down_since.get_or_insert_with(Instant::now);
        }
    }

    fn insert(&mut self, pod: Pod) {
        self.members.entry(pod.workload()).or_default().insert(pod.uid.clone());
        self.pods.insert(pod.uid.clone(), pod);
    }

    fn remove(&mut self, uid: &str) -> Option<WorkloadName> {
        let name = self.pods.remove(uid)?.workload();
        self.members.get_mut(&name)?.remove(uid);
        Some(name)
    }
}
