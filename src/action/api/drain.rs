//! Takes a node out of service and puts it back.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::action::{Target, with_clients};
use crate::facts::Facts;
use crate::facts::marks::DNS_BUDGET;
use crate::model::{Cluster, NodeName, Procedure, WorkloadName};
use crate::plan::{Drain, Effect, Op, PodWork, Step, Transition};

impl Drain {
    pub fn of(cluster: &Cluster, procedure: Procedure) -> Self {
        let maintenance = &cluster.maintenance;
        Self {
            procedure,
            timeout_seconds: maintenance.drain_seconds.unwrap_or(600),
            grace_seconds: None,
            bypass_budgets: false,
            host_may_be_dead: false,
            may_surge: !maintenance.forbids_surge,
            allow_pod_loss: maintenance.allows_pod_loss,
        }
    }

    pub fn begin(self, api_node: Target<'_>, node: &NodeName) -> Step {
        self.begin_for(api_node, node, None)
    }

    /// With `only`, the pods of other workloads stay.
    pub fn begin_for(self, api_node: Target<'_>, node: &NodeName, only: Option<&Rc<BTreeSet<WorkloadName>>>) -> Step {
        let (maintenance, survey) = (&api_node.cluster.maintenance, &api_node.facts.survey);
        let despite_budgets = Vec::from_iter(maintenance.delete_despite.iter().map(ToString::to_string));
        let deleted =
            maintenance.delete_despite.iter().filter_map(|name| survey.budgets.iter().find(|it| it.is_named(name)));
        let deleted = deleted.map(|it| format!("pods are deleted despite the budget {}/{}", it.namespace, it.name));
        let evicted = survey.pods.on(node.as_str()).iter().filter(|pod| pod.is_evictable());
        let emptied =
            evicted.filter(|pod| pod.has_empty_dir_on_disk && only.is_none_or(|only| only.contains(&pod.workload())));
        let emptied = emptied.map(|pod| format!("the pod {pod} loses what its emptyDir holds on disk"));
        let has_hooks_due = !maintenance.after_node.is_empty();
        let work =
            PodWork::Drain { node: node.clone(), rules: self, despite_budgets, has_hooks_due, only: only.cloned() };
        let title = only
            .map_or("Cordon and drain the node", |_| "Cordon the node, and move the workloads that would be unready");
        let drain = step(api_node, title, work)
            .fix(
                "the node is back in service. Give the pod named above somewhere else to run, or loosen its \
                disruption budget",
            )
            .disrupts("pods move to other nodes")
            .leaves(Transition::Drained(node.clone(), self.procedure));
        deleted.chain(emptied).fold(drain, Step::disrupts)
    }

    /// Uncordons the node. The node stays marked until its workloads are ready and the `hooks` have run, so that a
    /// later run sees that those are still due.
    pub fn end(self, api_node: Target<'_>, node: &NodeName, hooks: Vec<Step>) -> Vec<Step> {
        let uncordon = step(api_node, "Uncordon the node", PodWork::Uncordon { node: node.clone() });
        let end = step(api_node, "Note that the node's turn is over", PodWork::EndTurn { node: node.clone() });
        let first = vec![uncordon.leaves(Transition::Schedulable(node.clone())), self.await_moved(api_node, node)];
        [first, hooks, vec![end.leaves(Transition::Uncordoned(node.clone()))]].concat()
    }

    pub fn await_moved(self, api_node: Target<'_>, node: &NodeName) -> Step {
        let node_returns = self.procedure != Procedure::RemoveNode;
        let work = PodWork::AwaitMoved { node: node.clone(), seconds: self.timeout_seconds, node_returns };
        step(api_node, "Wait until the workloads that were moved are ready", work)
            .fix("see why the workload's new pod is not ready. The next run starts from the workload's current state")
    }

    pub fn spread(self, api_node: Target<'_>) -> Step {
        let title = "Spread the workloads that the roll has left on fewer nodes";
        // No impact is listed, because the drains have already said what users will notice.
        Step { effect: Effect::Disrupts, ..step(api_node, title, PodWork::Spread { rules: self }) }
            .leaves(Transition::PodsReplaced)
    }
}

/// Cleans up after the drain of each node whose removal the operator has cancelled by uncordoning it.
pub fn clean_up_cancelled_removals(api_node: Target<'_>) -> impl Iterator<Item = Step> {
    let nodes = api_node.facts.api.iter().flat_map(|api| &api.nodes);
    nodes.filter(|(_, live)| live.turn.is_some() && !live.is_in_turn()).map(move |(node, _)| {
        step(
            api_node,
            &format!("Take back what is left of the drain of {node}"),
            PodWork::CallOff { node: node.clone() },
        )
        .leaves(Transition::Uncordoned(node.clone()))
    })
}

pub fn mark_waiting(api_node: Target<'_>, nodes: Vec<NodeName>) -> Step {
    step(api_node, "Have the scheduler prefer the nodes that are done", PodWork::MarkWaiting { nodes })
}

pub fn unmark_waiting(api_node: Target<'_>) -> Step {
    step(api_node, "Have the scheduler treat all nodes alike again", PodWork::UnmarkWaiting)
}

/// An interrupted run of an earlier release may have left this budget.
pub fn remove_dns_budget(api_node: Target<'_>, facts: &Facts) -> Option<Step> {
    let delete = ["kubectl", "-n", "kube-system", "delete", "poddisruptionbudget", DNS_BUDGET, "--ignore-not-found"];
    let step = api_node.run("Remove CoreDNS's temporary budget", with_clients().command(delete));
    facts.api.as_ref()?.has_dns_budget.then(|| step.leaves(Transition::DnsBudgetRemoved))
}

fn step(api_node: Target<'_>, title: &str, work: PodWork) -> Step {
    Step::new(title, api_node.name(), Op::Pods(work))
}
