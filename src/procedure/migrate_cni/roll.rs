//! Takes the nodes through a stage, each out of service until it has proved its network.

use super::stages::Stages;
use crate::action::api::drain::{self, Drain};
use crate::action::network::probe::{self, Proof};
use crate::action::network::{agents, flannel, kube_proxy, switch};
use crate::action::{Target, control_plane};
use crate::facts::{NodeFacts, Stage};
use crate::model::Cni;
use crate::plan::{ConcurrencyLimit, JobId, Jobs, Step};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wave {
    /// Out of service already, so they go before any other.
    Held,
    /// One worker alone, so that a fault costs no more than that.
    First,
    Workers,
    Masters,
}

impl<'a> Stages<'a> {
    pub fn due(&self) -> Vec<(Target<'a>, &'a NodeFacts)> {
        let stage = self.migration.stage;
        let is_due = |(target, live): &(Target<'_>, &NodeFacts)| match stage {
            Stage::Rollback => {
                live.held || live.proved.is_some() || live.is_switched(stage) || target.host.cni() == Some(Cni::Cilium)
            }
            _ => !live.has_passed(stage),
        };
        self.nodes().filter_map(|target| Some((target, self.facts.node(target.name())?))).filter(is_due).collect()
    }

    pub fn move_all(&self, jobs: &mut Jobs, due: Vec<(Target<'a>, &NodeFacts)>, mut after: Vec<JobId>) -> Vec<JobId> {
        let stage = self.migration.stage;
        let is_untried =
            stage != Stage::Rollback && due.len() == self.nodes().count() && !due.iter().any(|(_, live)| live.held);
        let first =
            due.iter().find(|(target, _)| is_untried && !target.node.control_plane).map(|(target, _)| target.name());
        let wave_of = |target: Target<'_>, live: &NodeFacts| match () {
            () if live.held => Wave::Held,
            () if target.node.control_plane => Wave::Masters,
            () if first == Some(target.name()) => Wave::First,
            () => Wave::Workers,
        };
        let waves = match stage {
            Stage::Ebpf => [Wave::Held, Wave::Masters, Wave::First, Wave::Workers],
            _ => [Wave::Held, Wave::First, Wave::Workers, Wave::Masters],
        };
        for wave in waves {
            let window = self.options.window.budget(self.api_node.cluster);
            let (name, budget) = match wave {
                Wave::Held => ("cordoned", window),
                Wave::First => ("first-worker", window),
                Wave::Workers => ("worker", window),
                Wave::Masters => ("control-plane", ConcurrencyLimit { name: "control-plane", limit: 1 }),
            };
            let nodes = due.iter().filter(|(target, live)| wave_of(*target, live) == wave);
            let added = nodes.flat_map(|(target, live)| {
                let job = self.job(name, *target, self.move_one(*target, live)).impact(self.impact());
                jobs.add(job.within(budget.clone()).after(&after))
            });
            let added: Vec<JobId> = added.collect();
            if !added.is_empty() {
                after = added;
            }
        }
        after
    }

    fn move_one(&self, target: Target<'a>, live: &NodeFacts) -> Vec<Step> {
        let (stage, range) = (self.migration.stage, self.migration.new_range);
        let (api_node, name, namespace) = (self.api_node_for(target), target.name(), &self.cilium.namespace);
        let proof = if stage == Stage::Rollback { Proof::Outside(range) } else { Proof::Within(range) };
        // Pods cannot end on a node that is not Ready. If we hold it, it was drained before it got so.
        let drain = (self.facts.can_drain() && (live.ready || !live.held))
            .then(|| Drain::default().begin(api_node, name, live));
        let mut steps: Vec<Step> = drain.into_iter().chain([switch::label(api_node, name, stage)]).collect();
        steps.extend((stage == Stage::Ebpf).then(|| kube_proxy::has_left(api_node, name)));
        steps.push(switch::restart_agent(api_node, namespace, name));
        steps.extend((stage != Stage::Rollback).then(|| agents::are_ready(api_node, Cni::Cilium, &[name])));
        steps.extend((stage == Stage::Ebpf).then(|| switch::agent_serves_services(api_node, namespace, name)));
        steps.push(match stage {
            Stage::Rollback => switch::restore_config(target),
            Stage::Ebpf => kube_proxy::clear_rules(target),
            Stage::Beside | Stage::Finish => switch::wires_pods(target),
        });
        if self.options.reboot {
            steps.extend(self.reboot(api_node, target));
        } else if stage != Stage::Ebpf {
            steps.push(switch::recreate_pods(api_node, name, &proof));
        }
        steps.extend((stage != Stage::Ebpf).then(|| switch::no_strays(api_node, Some(name), &proof)));
        steps.push(switch::free_host_ports(target));
        steps.push(probe::proves(api_node, name, &proof).fix(self.fix()));
        steps.push(switch::passed(api_node, name, stage));
        steps.extend(drain::end(api_node, name, live).filter(|_| self.facts.can_drain()));
        steps
    }

    fn reboot(&self, api_node: Target<'_>, target: Target<'_>) -> Vec<Step> {
        let whole = || control_plane::is_whole(api_node, self.facts).into_iter().filter(|_| target.node.control_plane);
        let has_flannel = self.migration.from == Cni::Flannel && self.migration.stage != Stage::Ebpf;
        let exempt = has_flannel.then(|| flannel::exempt(target, self.migration));
        whole().chain(switch::reboot(api_node, target)).chain(whole()).chain(exempt).collect()
    }

    /// A node's reboot is watched from another, where there is one.
    fn api_node_for(&self, target: Target<'a>) -> Target<'a> {
        let is_gone = self.options.reboot && target.name() == self.api_node.name();
        let other = self.nodes().find(|other| is_gone && other.node.control_plane && other.name() != target.name());
        other.unwrap_or(self.api_node)
    }

    fn impact(&self) -> String {
        let pods = if self.facts.can_drain() { drain::IMPACT } else { "every pod restarts" };
        let rest = match (self.options.reboot, self.migration.stage) {
            (true, _) => "the host reboots",
            (false, Stage::Ebpf) => "the open connections of DaemonSets' pods to Services break",
            (false, _) => "DaemonSets' pods restart with new addresses",
        };
        format!("{pods}; {rest}")
    }

    fn fix(&self) -> String {
        let port = self.cilium.values.get("tunnelPort").map_or("8472".to_owned(), ToString::to_string);
        match self.migration.stage {
            Stage::Beside => format!(
                "the node stays cordoned. See its agent's log, and that UDP {port} is open between the nodes; `--rollback` goes back"
            ),
            _ => "the node stays cordoned. See the log of the pod network's agent there".to_owned(),
        }
    }
}
