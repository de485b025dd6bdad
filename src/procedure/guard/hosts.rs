//! Whether each host answers, and may be used. No setting turns these checks off.

use super::{Guard, Intent, Owner};
use crate::action::Target;
use crate::facts::marks::{self, MARK, MARK_FORMAT};
use crate::facts::{Standing, Unusable};
use crate::model::NodeName;
use crate::plan::Finding;

impl Guard<'_> {
    pub(super) fn access(&self) -> Vec<Finding> {
        let facts = self.facts;
        let unusable = facts.unusable.iter().map(|(node, reason)| self.unusable(node, reason).on(node));
        let busy = facts.busy().map(|(node, step)| {
            Finding::warning(format!("a step of another run is still going: {step}"))
                .fix("a real run waits for it and plans again")
                .on(node)
        });
        let newer = facts.hosts.iter().filter(|(_, host)| host.mark().is_some_and(|mark| mark.format > MARK_FORMAT));
        let newer = newer
            .map(|(node, _)| Finding::error("a newer kubelift has managed this host", "use that kubelift").on(node));
        unusable.chain(busy).chain(newer).collect()
    }

    /// A host that is down must not hold up the rest, unless the work needs it.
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
        Finding::warning(error.to_string()).fix(match self.intent {
            Intent::Remove { names, .. } if names.contains(node) => {
                "its host keeps the cluster's keys and data: wipe it before it is on the network again"
            }
            Intent::Remove { .. } => "run `kubelift deploy` once it is back",
            _ => error.fix(),
        })
    }

    pub(super) fn objection_to_host(&self, target: Target<'_>) -> Option<Finding> {
        let is_claimed = match self.intent {
            Intent::Read => self.facts.api.as_ref().is_some_and(|api| api.via == *target.name()),
            Intent::Maintain => target.node.runs_kubernetes(),
            Intent::Restore => target.node.control_plane || target.node.balancer,
            Intent::Deploy { .. } | Intent::Remove { .. } | Intent::Reset => true,
        };
        if !is_claimed {
            return None;
        }
        let is_leaving = matches!(self.intent, Intent::Remove { .. }) && self.is_doomed(target.name());
        let unmarked = "the host is part of a cluster that kubelift did not deploy";
        let left = |why: &str| Some(Finding::warning(format!("{why}, so the host is left as it is")));
        match (self.owner(target), self.intent) {
            (Owner::Other(why), _) if is_leaving => left(&why),
            (Owner::Operator, _) if is_leaving => left(unmarked),
            (Owner::Nobody, Intent::Reset) => {
                target.host.mark().and_then(|_| left("it was prepared for another cluster"))
            }
            (_, Intent::Remove { .. }) if is_leaving => None,
            (Owner::Other(why), _) => {
                self.unfinished(target).or_else(|| Some(Finding::error(why, self.how_to_clear())))
            }
            (Owner::Operator, Intent::Deploy { may_adopt: true }) => self.mismatch(target).or(Some(
                Finding::warning(format!("{unmarked}, and this plan takes it over")).fix(
                    "`kubelift deploy --adopt` runs it; first put each setting that is to stay into the inventory",
                ),
            )),
            (Owner::Operator, Intent::Deploy { .. } | Intent::Remove { .. } | Intent::Restore | Intent::Reset) => {
                let fix = "`kubelift deploy --dry-run` shows what taking it over changes, and `kubelift deploy --adopt` does it";
                Some(Finding::error(unmarked, fix))
            }
            (_, Intent::Reset) => None,
            (_, Intent::Restore) => self.unfinished(target),
            _ => self.unfinished(target).or_else(|| self.mismatch(target)),
        }
    }

    fn how_to_clear(&self) -> String {
        let lost = if self.identity.ca.is_none() {
            "bring a control-plane node back, or run `kubelift restore` with a backup; "
        } else {
            ""
        };
        format!(
            "{lost}if that cluster is no longer needed, run `kubelift reset` with its inventory, or on the host run \
             `kubeadm reset` and remove {MARK}; kubelift never does that unasked"
        )
    }

    fn unfinished(&self, target: Target<'_>) -> Option<Finding> {
        let (message, fix) = match (target.host.standing(), self.intent) {
            (_, Intent::Reset) => return None,
            (Standing::PartialReset, _) => {
                ("its reset is unfinished", "run that `kubelift remove-node` or `kubelift reset` again")
            }
            (_, Intent::Restore) => return None,
            (Standing::PartialRestore, _) if target.host.is_pending(marks::QUORUM) => {
                ("etcd is being rebuilt from its data", "run that `kubelift restore --from-node` again")
            }
            (Standing::PartialRestore, _) => ("its restore is unfinished", "run that `kubelift restore` again"),
            (Standing::Remnants, _) if self.owner(target) == Owner::Us => {
                ("it has the cluster's keys, and no kubelet.conf", "run `kubelift remove-node`, and deploy it again")
            }
            _ => return None,
        };
        Some(Finding::error(message, fix))
    }

    /// The inventory's entry against the Node of that name.
    fn mismatch(&self, target: Target<'_>) -> Option<Finding> {
        let (node, host, live) = (target.node, target.host, self.facts.node(target.name()));
        let addresses = live.map_or(&[][..], |live| &live.addresses);
        if !addresses.is_empty() && !addresses.contains(&node.internal_address) {
            let addresses = Vec::from_iter(addresses.iter().map(ToString::to_string)).join(", ");
            return Some(Finding::error(
                format!("the cluster's node of this name is at {addresses}, not {}", node.internal_address),
                "correct the address; or run `kubelift remove-node` for the old one, and list the new one again",
            ));
        }
        let has_member = self.facts.etcd.as_ref().is_none_or(|etcd| etcd.members.iter().any(|it| it.is_on(node)));
        let (message, fix) = match host.is_member() {
            true if self.facts.api.is_some() && live.is_none() => (
                "the host is part of the cluster, but no Node has this name",
                "use the name that `kubectl get nodes` shows for this host; if its Node was deleted, restart its kubelet",
            ),
            true if host.is_control_plane() != node.control_plane => (
                "a node cannot gain or lose the control-plane role in place",
                "run `kubelift remove-node` with its old roles, and deploy it again with its new ones",
            ),
            true if node.control_plane && !has_member && !self.facts.has_external_etcd() => (
                "its etcd member has been removed",
                "run `kubelift remove-node` for it, and deploy it again if it is to stay",
            ),
            _ => return None,
        };
        Some(Finding::error(message, fix))
    }
}
