//! Whether each host is ours to use. No setting turns these checks off.

use crate::action::Target;
use crate::facts::{Facts, Standing, etcd_dir};
use crate::model::Cluster;
use crate::plan::Finding;

pub const CLEAR_IT: &str = "if that cluster is no longer needed, run `kubelift reset` with its inventory, or `kubeadm reset` on the \
                            host; kubelift never does that unasked";

/// For what brings a cluster in line with the inventory, and so would change one that kubelift did not make.
pub fn adoption(cluster: &Cluster, facts: &Facts, may_adopt: bool) -> Vec<Finding> {
    let unmarked = Target::all(cluster, facts).filter(|target| target.host.is_member() && target.host.mark().is_none());
    let message = "the host is part of a cluster that kubelift did not deploy";
    let finding = match may_adopt {
        true => Finding::warning(format!("{message}, and this plan takes it over"))
            .fix("`kubelift deploy --adopt` runs it; first put each setting that is to stay into the inventory"),
        false => Finding::error(
            message,
            "`kubelift deploy --dry-run` shows what taking it over changes, and `kubelift deploy --adopt` does it",
        ),
    };
    unmarked.map(|target| finding.clone().on(target.name())).collect()
}

pub fn membership(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let holds_keys =
        |target: &Target<'_>| target.host.is_control_plane() || target.host.standing() == Standing::PartialInit;
    let answered = crate::procedure::api_node(cluster, facts).filter(holds_keys);
    let ca =
        answered.or_else(|| Target::all(cluster, facts).find(holds_keys)).and_then(|target| target.host.ca.as_deref());
    let kubernetes_hosts = Target::all(cluster, facts).filter(|target| target.node.runs_kubernetes());
    kubernetes_hosts
        .filter_map(|target| Some(foreign(target, ca).or_else(|| mismatch(target, facts))?.on(target.name())))
        .collect()
}

fn foreign(target: Target<'_>, ca: Option<&str>) -> Option<Finding> {
    let (host, name) = (target.host, target.cluster.name.to_string());
    let marked_for = host.mark().map(|mark| mark.cluster);
    let message = match host.standing() {
        Standing::Clean => return None,
        Standing::Foreign if host.has_etcd_data() => {
            format!("{}/member holds the etcd data of another cluster", etcd_dir(target.cluster))
        }
        Standing::Foreign => "/etc/kubernetes holds the files of another cluster".to_owned(),
        Standing::PartialReset => {
            return Some(Finding::error(
                "its reset is unfinished",
                "run that `kubelift remove-node` or `kubelift reset` again",
            ));
        }
        Standing::PartialRestore => {
            return Some(Finding::error("its restore is unfinished", "run that `kubelift restore` again"));
        }
        _ if marked_for.as_ref().is_some_and(|marked| *marked != name) => {
            format!("the host is part of another cluster, {}", marked_for.unwrap_or_default())
        }
        _ if host.ca.is_some() && ca.is_none() => {
            return Some(Finding::error(
                "the host is part of a cluster whose control plane is on none of the inventory's hosts that answered",
                format!("bring a control-plane node back, or run `kubelift restore` with a backup; {CLEAR_IT}"),
            ));
        }
        _ if host.ca.is_some() && host.ca.as_deref() != ca => {
            "the host is part of another cluster of the same name".to_owned()
        }
        _ => return None,
    };
    Some(Finding::error(message, CLEAR_IT))
}

/// The inventory's entry against the Node of that name.
fn mismatch(target: Target<'_>, facts: &Facts) -> Option<Finding> {
    let (node, host, live) = (target.node, target.host, facts.node(target.name()));
    if let Some(live) =
        live.filter(|live| !live.addresses.is_empty() && !live.addresses.contains(&node.internal_address))
    {
        let addresses: Vec<String> = live.addresses.iter().map(ToString::to_string).collect();
        let message =
            format!("the cluster's node of this name is at {}, not {}", addresses.join(", "), node.internal_address);
        return Some(Finding::error(
            message,
            "correct the address; or run `kubelift remove-node` for the old one, and list the new one again",
        ));
    }
    if host.is_member() && facts.api.is_some() && live.is_none() {
        let fix =
            "use the name that `kubectl get nodes` shows for this host; if its Node was deleted, restart its kubelet";
        return Some(Finding::error("the host is part of the cluster, but no Node has this name", fix));
    }
    (host.is_member() && host.is_control_plane() != node.control_plane).then(|| {
        Finding::error(
            "a node cannot gain or lose the control-plane role in place",
            "run `kubelift remove-node` with its old roles, and deploy it again with its new ones",
        )
    })
}
