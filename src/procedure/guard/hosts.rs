//! Whether each host answers, and may be used. No setting turns these checks off.

use super::Guard;
use crate::action::Target;
use crate::facts::marks::{MARK, MARK_FORMAT};
use crate::facts::{Interrupted, Owner, Stage, Standing, Unfinished, Unusable};
use crate::model::{NodeName, Procedure};
use crate::plan::Finding;
use crate::procedure::lost_quorum;

impl Guard<'_> {
    pub(super) fn access(&self) -> Vec<Finding> {
        let facts = self.facts;
        let unusable = facts.unusable.iter().map(|(node, reason)| self.unusable(node, reason).on(node));
        let busy = facts.busy().map(|(node, step)| {
            Finding::warning(format!("a step of another run is still going: {step}"))
                .fix("without --dry-run, kubelift waits for that step and then plans again")
                .on(node)
        });
        let newer = facts.hosts.iter().filter(|(_, host)| host.mark().is_some_and(|mark| mark.format > MARK_FORMAT));
        let newer = newer.map(|(node, _)| {
            Finding::error("a newer kubelift has managed this host", "use the newer kubelift").on(node)
        });
        unusable.chain(busy).chain(newer).collect()
    }

    /// An unreachable host is only a warning, unless the procedure needs that host.
    fn unusable(&self, node: &NodeName, reason: &Unusable) -> Finding {
        let error = match reason {
            Unusable::Unreachable(error) => error,
            Unusable::Unsupported(what) => {
                let fix = "use a Debian, Ubuntu or RHEL-family system with systemd, on amd64 or arm64";
                return Finding::error(format!("this host is not supported: {what}"), fix);
            }
        };
        if self.facts.hosts.is_empty() || self.cluster.node(node).is_some_and(self.needs) {
            return Finding::error(error.to_string(), error.fix());
        }
        Finding::warning(error.to_string()).fix(match self.procedure {
            Procedure::RemoveNode if self.leaving.contains(node) => {
                "its host keeps the cluster's keys and data: wipe it before it is on the network again"
            }
            Procedure::RemoveNode => "run `kubelift deploy` once it is back",
            _ => error.fix(),
        })
    }

    /// Every command stops if a node's address leads to a different node than the inventory says.
    pub fn wrong_nodes(&self) -> impl Iterator<Item = Finding> {
        self.targets().filter_map(|target| {
let name = target.name();
let fix = match self.owner(target) {
Owner::OtherNode(other) if self.cluster.node(other).is_none() => format!(
"a node cannot be renamed: if this is {other}, restore that name in the inventory. Otherwise correct the \
 addresses of {name}"),
Owner::OtherNode(other) => format!(
"correct the addresses of {name} and {other}. If the machine of {name} is gone, delete its entry, and run \
 `kubelift remove-node {name}`"),
Owner::OtherAddress(_) if self.procedure != Procedure::Read || self.answers_for_the_api(target) => {
"correct internal_address or connect_to, or give the host its address back".into()
}
_ => return None,
};
Some(Finding::error(self.owner(target).fault(target.node)?, fix).on(name))
})
    }

    pub(super) fn unfinished_work(&self) -> impl Iterator<Item = Finding> {
        self.state.obstacles(self.procedure).map(|Unfinished { work, node }| {
            // No control plane can join without a quorum, so a deploy would be the wrong advice.
            if *work == Interrupted::ControlPlaneAbsent
                && let Some(lost) = lost_quorum(self.cluster, self.facts)
            {
                return lost;
            }
            let way_back =
                if *work == Interrupted::Migration(Stage::Beside) { ", or go back with --rollback" } else { "" };
            let fix = format!("first {}{way_back}", self.state.advice());
            Finding { nodes: Vec::from_iter(node.clone()), ..Finding::error(format!("{work} is unfinished"), fix) }
        })
    }

    fn answers_for_the_api(&self, target: Target<'_>) -> bool {
        self.facts.api.as_ref().is_some_and(|api| api.via == *target.name())
    }

    pub(super) fn objection_to_host(&self, target: Target<'_>) -> Option<Finding> {
        use Procedure::*;
        let (is_used, is_taken_over) = match self.procedure {
            Read => (self.answers_for_the_api(target) || self.facts.api.is_none() && target.node.control_plane, false),
            Upgrade | Maintain | MigrateCni | RenewCertificates | RotateKeys | RotateCas | RotateTokenKey => {
                (target.node.runs_kubernetes(), false)
            }
            Restore => (target.node.control_plane || target.node.balancer, true),
            Deploy | RemoveNode | Reset => (true, true),
        };
        let is_leaving = self.leaving.contains(target.name());
        let unmarked = "the host is part of a cluster that kubelift did not deploy";
        let left = |why: &str| Some(Finding::warning(format!("{why}, so the host is left as it is")));
        match self.owner(target) {
            _ if !is_used => None,
            Owner::OtherNode(_) | Owner::OtherAddress(_) => None,
            Owner::OtherCluster(why) if is_leaving && !self.answers_for_the_api(target) => left(why),
            Owner::OtherCluster(why) => Some(Finding::error(why, self.how_to_clear())),
            Owner::Operator if is_leaving => left(unmarked),
            Owner::Nobody if self.procedure == Reset => {
                target.host.mark().and_then(|_| left("it was prepared for another cluster"))
            }
            Owner::Operator if self.may_adopt => self.mismatch(target).or(Some(
                Finding::warning(format!("{unmarked}, and this plan takes it over")).fix(
                    "`kubelift deploy --adopt` runs this plan; first put every setting that you want to keep into \
                     the inventory",
                ),
            )),
            Owner::Operator if is_taken_over => {
                let fix = "`kubelift deploy --dry-run` shows what taking it over changes, and \
                    `kubelift deploy --adopt` does it";
                Some(Finding::error(unmarked, fix))
            }
            _ if is_leaving || matches!(self.procedure, Reset | Restore) => None,
            _ => self.mismatch(target),
        }
    }

    fn how_to_clear(&self) -> String {
        let lost = if self.cluster.id.is_some() && self.state.identity.ca.is_none() {
            "check that this is the right inventory for these hosts, with the right cluster_id; or bring a \
             control-plane node back, or run `kubelift restore`; "
        } else if self.state.identity.ca.is_none() {
            "bring a control-plane node back, or run `kubelift restore` with a backup; "
        } else {
            ""
        };
        format!(
            "{lost}if that cluster is no longer needed, run `kubelift reset` with its inventory, or on the host run \
             `kubeadm reset` and remove {MARK}; kubelift never does that unasked"
        )
    }

    /// Compares the inventory's entry with the Node of that name.
    fn mismatch(&self, target: Target<'_>) -> Option<Finding> {
        let (node, host, live) = (target.node, target.host, self.facts.node(target.name()));
        let addresses = live.map_or(&[][..], |live| &live.addresses);
        if !addresses.is_empty() && !addresses.contains(&node.internal_address) {
            let addresses = Vec::from_iter(addresses.iter().map(ToString::to_string)).join(", ");
            return Some(Finding::error(
                format!("the cluster's node of this name is at {addresses}, not {}", node.internal_address),
                "correct the address; or run `kubelift remove-node` for the old node, and then add the new node to \
                 the inventory again",
            ));
        }
        let has_member = self.facts.etcd.as_ref().is_none_or(|etcd| etcd.members.iter().any(|it| it.is_on(node)));
        let (message, fix) = match host.is_member() {
            false if host.standing() == Standing::Remnants => {
                ("it has the cluster's keys, and no kubelet.conf", "run `kubelift remove-node`, and deploy it again")
            }
            true if self.facts.api.is_some() && live.is_none() => (
                "the host is part of the cluster, but no Node has this name",
                "use the name that `kubectl get nodes` shows for this host; if its Node was deleted, restart \
                 its kubelet",
            ),
            true if host.is_control_plane() != node.control_plane => (
                "a node cannot gain or lose the control-plane role in place",
                "run `kubelift remove-node` with its old roles, and deploy it again with its new ones",
            ),
            true if node.control_plane && !has_member && !self.facts.has_external_etcd(self.cluster) => (
                "its etcd member has been removed",
                "run `kubelift remove-node` for it, and deploy it again if it is to stay",
            ),
            _ => return None,
        };
        Some(Finding::error(message, fix))
    }
}
