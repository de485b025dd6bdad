//! What the drains of a plan will mean for each workload.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::json;

use super::surge;
use crate::facts::{Facts, Pod, Volume};
use crate::manifest::kinds::{Node, Resources};
use crate::manifest::scheduling::fit::{Candidate, fits};
use crate::model::{Procedure, WorkloadName};
use crate::plan::{Drain, Fate, Forecast, Job, Op, PodWork};

/// The nodes that could take a pod, each with its unrequested resources.
struct Capacity<'a> {
    nodes: Vec<(Candidate, Resources)>,
    facts: &'a Facts,
}

pub fn forecast(facts: &Facts, jobs: &[Job]) -> Forecast {
    let drains = jobs.iter().flat_map(|job| &job.steps).filter_map(|step| match &step.op {
        Op::Pods(PodWork::Drain { node, rules, only, .. }) => Some((node.as_str(), (*rules, only))),
        _ => None,
    });
    let drained: HashMap<&str, _> = drains.collect();
    let Some(&(rules, only)) = drained.values().next() else { return Forecast::default() };
    let workloads = pods_by_workload(facts, |name| only.as_ref().is_none_or(|only| only.contains(name)));
    let nodes_return = rules.procedure != Procedure::RemoveNode;
    let capacity = Capacity::new(facts, |node| nodes_return || !drained.contains_key(node));
    let fate = |(name, pods): (WorkloadName, Vec<&Pod>)| {
        let moved = pods.iter().find(|pod| drained.contains_key(pod.node.as_str()))?;
        let ready = Vec::from_iter(pods.iter().copied().filter(|pod| pod.is_ready));
        let nodes = BTreeSet::from_iter(ready.iter().map(|pod| pod.node.as_str()));
        let fate = match ready.first() {
            _ if moved.is_of_a_job() && rules.allow_pod_loss => {
                Fate::Lost(format!("unless it finishes within {} s", rules.timeout_seconds))
            }
            _ if moved.is_of_a_job() => Fate::Finishes,
            _ if moved.owner.is_empty() => Fate::Lost("it has no controller".into()),
            None => Fate::Down("it has no ready pod now".into()),
            Some(_) if nodes.iter().any(|node| !drained.contains_key(node)) || nodes_return && nodes.len() > 1 => {
                Fate::KeepsServing
            }
            Some(_) => capacity.obstacle(&ready, rules).map_or(Fate::KeepsServing, Fate::Down),
        };
        Some((name, fate))
    };
    Forecast(workloads.into_iter().filter_map(fate).collect())
}

/// The subset of `workloads` that can keep serving while their pods move. Each of `workloads` has all its ready pods on
/// one node.
pub fn able_to_move(facts: &Facts, rules: Drain, workloads: BTreeSet<WorkloadName>) -> BTreeSet<WorkloadName> {
    let capacity = Capacity::new(facts, |_| true);
    let is_able = |pods: &[&Pod]| {
        let ready = Vec::from_iter(pods.iter().copied().filter(|pod| pod.is_ready));
        pods.iter().all(|pod| pod.is_replaced() && pod.reason_to_stay().is_none())
            && capacity.obstacle(&ready, rules).is_none()
    };
    let all = pods_by_workload(facts, |name| workloads.contains(name)).into_iter();
    all.filter(|(_, pods)| is_able(pods)).map(|(name, _)| name).collect()
}

fn pods_by_workload(facts: &Facts, is_wanted: impl Fn(&WorkloadName) -> bool) -> BTreeMap<WorkloadName, Vec<&Pod>> {
    let mut workloads = BTreeMap::<WorkloadName, Vec<&Pod>>::new();
    for pod in facts.survey.pods.iter().filter(|pod| pod.is_evictable() && !pod.is_terminating) {
        workloads.entry(pod.workload()).or_default().push(pod);
    }
    workloads.retain(|name, _| is_wanted(name));
    workloads
}

/// The bound volumes that only the `leaving` nodes can mount.
pub fn stranded_volumes<'a>(volumes: &'a [Volume], all: &[Candidate], leaving: &[&str]) -> Vec<&'a Volume> {
    let is_stranded = |volume: &&Volume| {
        let (gone, staying): (Vec<&Candidate>, Vec<&Candidate>) =
            all.iter().filter(|node| can_mount(node, volume)).partition(|node| leaving.contains(&node.name.as_str()));
        !gone.is_empty() && staying.is_empty()
    };
    volumes.iter().filter(|volume| !volume.node_affinity.is_null()).filter(is_stranded).collect()
}

pub fn candidate(node: &Node) -> Candidate {
    Candidate::new(&node.metadata.name, &node.metadata.labels, &node.spec.taints)
}

fn can_mount(node: &Candidate, volume: &Volume) -> bool {
    let affinity =
        json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": volume.node_affinity } });
    fits(&json!({ "affinity": affinity, "tolerations": [{ "operator": "Exists" }] }), node)
}

impl<'a> Capacity<'a> {
    fn new(facts: &'a Facts, stays: impl Fn(&str) -> bool) -> Self {
        let nodes = facts.api.iter().flat_map(|api| &api.nodes);
        let usable =
            nodes.filter(|(name, live)| live.ready && (!live.cordoned || live.has_our_cordon) && stays(name.as_str()));
        let nodes = usable.map(|(name, live)| {
            let mut free = live.allocatable.clone();
            facts.survey.pods.on(name.as_str()).iter().for_each(|pod| free.add(&pod.requests, -1.0));
            (Candidate::new(name.as_str(), &live.labels, &live.taints), free)
        });
        Self { nodes: nodes.collect(), facts }
    }

    /// Why a workload with these `ready` pods is down once their node is drained.
    fn obstacle(&self, ready: &[&Pod], rules: Drain) -> Option<String> {
        let (pod, survey) = (ready.first()?, &self.facts.survey);
        let without_surge = || match rules.may_surge {
            true => surge::obstacle(pod, survey.deployments.get(&pod.workload()), &survey.volumes),
            false => Some("maintenance.drain.surge is false".into()),
        };
        let alone =
            || without_surge().filter(|_| ready.len() == 1).map(|why| format!("it has one ready pod, and {why}"));
        self.placement_obstacle(pod).or_else(alone)
    }

    /// Why no other node can take the pod.
    fn placement_obstacle(&self, pod: &Pod) -> Option<String> {
        let volumes = Vec::from_iter(self.facts.survey.volumes.iter().filter(|it| pod.claims.contains(&it.claim)));
        let mut others = self.nodes.iter().filter(|(node, _)| node.name != pod.node);
        let mut mounting = others.clone().filter(|(node, _)| volumes.iter().all(|volume| can_mount(node, volume)));
        let mut allowed = mounting.clone().filter(|(node, _)| fits(&pod.placement, node)).peekable();
        if let Some(volume) = volumes.first().filter(|_| others.next().is_some() && mounting.next().is_none()) {
            Some(format!("the volume of {} is local to {}", volume.claim, pod.node))
        } else if allowed.peek().is_none() {
            Some("its selectors and the nodes' taints allow no other node".into())
        } else {
            (!allowed.any(|(_, free)| free.covers(&pod.requests)))
                .then(|| "no other node has room for its resource requests".into())
        }
    }
}
