//! A kubelet that restarts reports its pods that have readiness probes as unready, until their probes have run again.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use crate::action::Target;
use crate::action::host::kubelet;
use crate::facts::{Facts, Pod};
use crate::model::{NodeName, WorkloadName, minors};
use crate::plan::{Job, JobId, Op, Plan, PodWork, Step};

/// Tracks the workloads that would have no ready pod if some kubelets restarted at once.
pub struct ReadinessGaps<'a> {
    facts: &'a Facts,
    /// For each restarting node, the pods that will be unready for a moment.
    pods: HashMap<&'a str, Vec<&'a Pod>>,
    /// For each workload whose ready pods are all affected, the first and the last of their nodes to restart.
    spans: BTreeMap<WorkloadName, (&'a NodeName, &'a NodeName)>,
    jobs: HashMap<NodeName, JobId>,
}

/// Whether the plan restarts a kubelet. If so, it must be made again with a survey of the workloads.
pub fn restarts_any_kubelet(plan: &Plan) -> bool {
    plan.steps().any(restarts_a_kubelet)
}

pub fn restarts_a_kubelet(step: &Step) -> bool {
    step.impacts.iter().any(|impact| impact == kubelet::RESTART)
}

impl<'a> ReadinessGaps<'a> {
    /// `restarting` lists the nodes in the order in which they restart.
    pub fn of(facts: &'a Facts, restarting: impl Iterator<Item = Target<'a>>) -> Self {
        let order = restarting.filter(|target| restart_makes_pods_unready(*target)).enumerate();
        let order: HashMap<&str, (usize, &NodeName)> =
            order.map(|(place, target)| (target.name().as_str(), (place, target.name()))).collect();
        let (mut pods, mut places) = (HashMap::<_, Vec<_>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
        for pod in facts.survey.pods.iter().filter(|pod| pod.is_ready && pod.owner != "Node") {
            let place = order.get(pod.node.as_str()).filter(|_| pod.has_readiness_probe);
            places.entry(pod.workload()).or_default().insert(place);
            pods.entry(pod.node.as_str()).or_default().extend(place.map(|_| pod));
        }
        // `None` sorts first, and stands for a pod that stays ready.
        let span = |(name, places): (_, BTreeSet<Option<&(usize, &'a NodeName)>>)| {
            Some((name, ((*places.first()?)?.1, (*places.last()?)?.1)))
        };
        Self { facts, pods, spans: places.into_iter().filter_map(span).collect(), jobs: HashMap::new() }
    }

    /// The workloads that no order of the restarts keeps ready.
    pub fn on_one_node(&self) -> BTreeSet<WorkloadName> {
        self.spans.iter().filter(|(_, (first, last))| first == last).map(|(name, _)| name.clone()).collect()
    }

    /// Leaves out the `moved` workloads, which are drained from each node before its kubelet restarts.
    pub fn except(mut self, moved: &BTreeSet<WorkloadName>) -> Self {
        self.spans.retain(|name, _| !moved.contains(name));
        self.pods.values_mut().for_each(|pods| pods.retain(|pod| !moved.contains(&pod.workload())));
        self
    }

    /// Has a node's job wait for the nodes whose pods have to be ready again before its kubelet restarts.
    pub fn in_order(&mut self, job: Job) -> Job {
        let spans = self.spans.values().filter(|(first, last)| **last == job.node && first != last);
        let predecessors = Vec::from_iter(spans.filter_map(|(first, _)| self.jobs.get(*first)).cloned());
        self.jobs.insert(job.node.clone(), job.id.clone());
        job.after(&predecessors)
    }

    /// Adds the affected workloads to the restart's impacts, and a step that waits until the pods are ready again.
    pub fn around(&self, node: &NodeName, mut steps: Vec<Step>) -> Vec<Step> {
        let pods = self.pods.get(node.as_str()).filter(|pods| !pods.is_empty());
        let Some((pods, api)) = pods.zip(self.facts.api.as_ref()) else { return steps };
        let alone = self.spans.iter().filter(|(_, span)| **span == (node, node));
        let impacts = alone
            .map(|(name, _)| format!("the pods of {name} are unready for a moment, and it has no other ready pods"));
        let impacts = ["pods with readiness probes are unready for a moment".to_owned()].into_iter().chain(impacts);
        steps
            .iter_mut()
            .find(|step| restarts_a_kubelet(step))
            .into_iter()
            .for_each(|step| step.impacts.extend(impacts.clone()));
        let work = PodWork::AwaitReady { node: node.clone(), pods: pods.iter().map(|pod| pod.uid.clone()).collect() };
        steps.push(Step::new("Wait until the node's pods are ready again", &api.via, Op::Pods(work)).only_reads());
        steps
    }
}

fn restart_makes_pods_unready(target: Target<'_>) -> bool {
    let settings = kubelet::settings(target);
    let gate = settings.get("featureGates").and_then(|gates| gates.get("ChangeContainerStatusOnKubeletRestart"));
    gate.and_then(Value::as_bool)
        .unwrap_or_else(|| target.host.binary("kubelet").is_none_or(|it| it.minor < minors::KEEPS_PODS_READY_FROM))
}
