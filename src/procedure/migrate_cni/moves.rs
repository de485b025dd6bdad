//! Takes the nodes through a stage. Each node stays out of service until its network test passes.

use super::stages::Stages;
use crate::action::Target;
use crate::action::control_plane::waits;
use crate::action::host::reboot::{self, Reboot};
use crate::action::network::probe::{self, ExpectedRange};
use crate::action::network::{agents, flannel, kube_proxy, switch};
use crate::facts::{NodeFacts, Stage};
use crate::model::{Cni, Procedure};
use crate::plan::{Drain, JobId, Jobs, StageName, Step};
use crate::procedure::roll::{Roll, Turn};

impl<'a> Stages<'a> {
    pub fn due(&self) -> Vec<Target<'a>> {
        let stage = self.migration.stage;
        let is_due = |target: &Target<'_>, live: &NodeFacts| match stage {
            Stage::Rollback => {
                live.is_in_turn()
                    || live.proved.is_some()
                    || live.is_switched(stage)
                    || target.host.cni() == Some(Cni::Cilium)
            }
            _ => !live.has_passed(stage),
        };
        self.nodes().filter(|target| self.facts.node(target.name()).is_some_and(|live| is_due(target, live))).collect()
    }

    pub fn move_all(&self, jobs: &mut Jobs, due: Vec<Target<'a>>, after: &[JobId]) -> Vec<JobId> {
        let stage = self.migration.stage;
        let (window, drain) = (self.options.window, Some(Drain::of(self.api_node.cluster, Procedure::MigrateCni)));
        let (workers_first, stops_hosts) = (stage != Stage::Ebpf, self.options.reboot);
        let roll = Roll { window, drain, workers_first, stops_hosts, follows_restarts: true, ..Roll::new(self.facts) };
        let turn = |target| Turn { api_node: self.api_node_for(target), ..Turn::new(target, self.move_one(target)) };
        roll.add_to(jobs, StageName::in_phase(stage.name(), "move"), due.into_iter().map(turn), after)
    }

    fn move_one(&self, target: Target<'a>) -> Vec<Step> {
        let (stage, range) = (self.migration.stage, self.migration.new_range);
        let (api_node, name, namespace) = (self.api_node_for(target), target.name(), &self.cilium.namespace);
        let proof = if stage == Stage::Rollback { ExpectedRange::Outside(range) } else { ExpectedRange::Within(range) };
        let mut steps = vec![switch::label(api_node, name, stage)];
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
        steps.extend((stage != Stage::Ebpf).then(|| switch::no_pods_on_wrong_network(api_node, Some(name), &proof)));
        steps.push(switch::free_host_ports(target));
        steps.push(probe::proves(api_node, name, &proof).fix(self.fix()));
        steps.push(switch::passed(api_node, name, stage));
        steps
    }

    fn reboot(&self, api_node: Target<'_>, target: Target<'_>) -> Vec<Step> {
        let whole =
            || target.node.control_plane.then(|| waits::until_all_serve(api_node, self.facts)).into_iter().flatten();
        let has_flannel = self.migration.from == Cni::Flannel && self.migration.stage != Stage::Ebpf;
        let exempt = has_flannel.then(|| flannel::exempt(target, self.migration));
        let reboot = reboot::host(target, self.facts, Reboot::Always).into_iter().chain([reboot::node_is_back(target)]);
        whole().chain(reboot).chain(whole()).chain(exempt).collect()
    }

    /// The node that runs kubectl for `target`. If the API node itself reboots, another control plane is used.
    fn api_node_for(&self, target: Target<'a>) -> Target<'a> {
        let is_gone = self.options.reboot && target.name() == self.api_node.name();
        let other = Target::masters(target.cluster, self.facts).find(|other| is_gone && other.name() != target.name());
        other.unwrap_or(self.api_node)
    }

    fn fix(&self) -> String {
        let port = self.cilium.values.get("tunnelPort").map_or("8472".to_owned(), ToString::to_string);
        match self.migration.stage {
            Stage::Beside => format!(
                "the node stays cordoned. See the log of its Cilium agent, and check that UDP {port} is open between \
                 the nodes; `--rollback` goes back"
            ),
            _ => "the node stays cordoned. See the log of the pod network's agent there".to_owned(),
        }
    }
}
