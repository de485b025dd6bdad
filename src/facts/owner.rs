//! Decides whether a host belongs to this cluster, and whether it is the node that the inventory says it is.

use std::net::IpAddr;

use super::{Facts, HostFacts, Standing};
use crate::model::{Cluster, ClusterId, Node, NodeName, Procedure};

/// Identifies a cluster. Neither a name nor a CA is enough: two clusters may share a name, and a balancer has no CA.
#[derive(Debug, Clone)]
pub struct Identity {
    /// `None` for a cluster that is yet to be made.
    pub id: Option<ClusterId>,
    /// The cluster's first CA, as `first_ca` gives it.
    pub ca: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Owner {
    /// Nothing on the host serves a cluster, and it is not marked for this one.
    Nobody,
    Us,
    /// The host is a node of this cluster, and does not have this cluster's mark.
    Operator,
    /// With the reason.
    OtherCluster(String),
    /// The host belongs to this cluster, as the node of that name.
    OtherNode(NodeName),
    /// The host belongs to this cluster, and lacks the node's `internal_address`.
    OtherAddress(IpAddr),
}

impl Owner {
    /// Why the host is not `node` of this cluster.
    pub fn fault(&self, node: &Node) -> Option<String> {
        let host = &node.login.host;
        match self {
            Self::OtherCluster(why) => Some(why.clone()),
            Self::OtherNode(other) => Some(format!("the host at {host} is {other}, not {}", node.name)),
            Self::OtherAddress(address) => Some(format!("the host at {host} does not have the address {address}")),
            Self::Nobody | Self::Us | Self::Operator => None,
        }
    }
}

impl Identity {
    /// The identity according to the API and the control planes. If the inventory has a `cluster_id`, only hosts with
    /// that id are considered.
    pub fn observed(cluster: &Cluster, facts: &Facts, procedure: Procedure) -> Self {
        // A reset goes on after the control planes are gone, and a restore begins before they are back.
        let accepts_any_host = matches!(procedure, Procedure::Reset | Procedure::Restore);
        let answered = |node: &Node| facts.api.as_ref().filter(|api| api.via == node.name);
        let holds_keys = |host: &HostFacts| {
            let is_unfinished =
                matches!(host.standing(), Standing::PartialInit | Standing::PartialRestore | Standing::PartialReset);
            accepts_any_host || host.is_control_plane() || is_unfinished
        };
        let marked_id = |host: &HostFacts| host.mark().filter(|mark| mark.cluster == cluster.name.to_string())?.id;
        let is_allowed = |node: &Node, host: &HostFacts| {
            let recorded = answered(node).and_then(|api| api.id()).or(host.mark().and_then(|mark| mark.id));
            cluster.id.is_none() || cluster.id == recorded.or(host.ca.as_deref().map(ClusterId::of_ca))
        };

        let mut hosts = Vec::from_iter(
            facts
                .hosts_of(cluster)
                .filter(|(node, host)| (node.control_plane || accepts_any_host) && is_allowed(node, host)),
        );
        hosts.sort_by_key(|(node, host)| {
            (answered(node).is_none(), !host.is_control_plane(), host.ca.is_none(), !node.control_plane)
        });
        let hosts = || hosts.iter().map(|(_, host)| *host);
        let ca = hosts().filter(|host| holds_keys(host)).find_map(|host| host.ca.clone());
        // While a cluster runs, ignore the mark on an empty host, because any other cluster may have left it.
        let is_gone = !hosts().any(|host| host.ca.is_some() && host.ca == ca && host.mark().is_some());
        let marked = hosts().filter(|host| accepts_any_host && is_gone || host.ca == ca).find_map(marked_id);
        let recorded = facts.api.as_ref().and_then(|api| api.id()).or(marked);
        let is_new = procedure == Procedure::Deploy && facts.masters_of(cluster).all(|(_, host)| host.ca.is_none());
        let id = match &cluster.id {
            // A new cluster on bare hosts gets an id of its own, or a copied inventory would make two clusters with one
            // id.
            Some(given) if !is_new => Some(given.clone()),
            _ => recorded.or(ca.as_deref().map(ClusterId::of_ca)),
        };
        Self { id, ca }
    }

    /// Whether `other`, the identity in a backup, is provably the same cluster.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.id, &other.id) {
            (Some(own), Some(other)) => own == other,
            _ => self.ca.is_some() && self.ca == other.ca,
        }
    }

    pub(super) fn owner(
        &self,
        cluster: &Cluster,
        facts: &Facts,
        (node, host): (&Node, &HostFacts),
        procedure: Procedure,
    ) -> Owner {
        match self.cluster_of(cluster, host, procedure) {
            ours @ (Owner::Us | Owner::Operator) => wrong_node(cluster, facts, node, host).unwrap_or(ours),
            other => other,
        }
    }

    fn cluster_of(&self, cluster: &Cluster, host: &HostFacts, procedure: Procedure) -> Owner {
        let mark = host.mark();
        let other_name = mark.as_ref().map(|mark| &mark.cluster).filter(|name| **name != cluster.name.to_string());
        let other_id = mark.as_ref().and_then(|mark| mark.id.as_ref()).filter(|id| Some(*id) != self.id.as_ref());
        let is_marked = mark.is_some() && other_name.is_none() && other_id.is_none();
        let other = |what: &str| {
            Owner::OtherCluster(match (other_name, other_id) {
                (Some(name), _) => format!("the host is {what} another cluster, {name}"),
                (_, Some(id)) if cluster.id.is_some() => {
                    format!("the host is {what} another cluster of the same name, with the id {id}")
                }
                _ => format!("the host is {what} another cluster of the same name"),
            })
        };
        // A restore moves existing data aside instead of deleting it, so our mark is enough if the host has lost its
        // CA.
        let has_our_keys = host.ca.as_ref().map_or(procedure == Procedure::Restore, |_| host.ca == self.ca);
        match host.standing() {
            Standing::Clean if is_marked => Owner::Us,
            Standing::Clean if mark.is_some() && host.is_balancer() => other("a balancer of"),
            Standing::Clean => Owner::Nobody,
            Standing::Remnants if is_marked && has_our_keys => Owner::Us,
            Standing::Remnants if host.has_etcd_data() => {
                let dir = host.etcd_dir.as_deref().unwrap_or(cluster.kubernetes.etcd_dir());
                Owner::OtherCluster(format!("{dir}/member holds the etcd data of another cluster"))
            }
            Standing::Remnants => Owner::OtherCluster("/etc/kubernetes holds the files of another cluster".into()),
            _ if other_name.is_some() || other_id.is_some() && cluster.id.is_some() => other("part of"),
            _ if host.ca.is_some() && self.ca.is_none() => Owner::OtherCluster(match &cluster.id {
                Some(id) => format!(
                    "the host is part of a cluster, and no control plane that answered has the inventory's cluster_id \
                     {id}"
                ),
                None => "the host is part of a cluster whose control plane is on none of the inventory's hosts that \
                     answered"
                    .into(),
            }),
            _ if host.ca.is_some() && host.ca != self.ca => other("part of"),
            _ if is_marked => Owner::Us,
            _ => Owner::Operator,
        }
    }
}

/// An SSH address proves nothing, so the host's kubelet, mark and addresses must all agree with the inventory.
fn wrong_node(cluster: &Cluster, facts: &Facts, node: &Node, host: &HostFacts) -> Option<Owner> {
    let has = |address: &IpAddr| host.network.addresses.contains(address);
    // A host that was only prepared holds nothing yet, and may be given another name.
    let serves = host.standing() != Standing::Clean || host.is_balancer();
    let marked = host.mark().and_then(|mark| mark.node).filter(|_| serves);
    let kubelet = host.kubelet_name.clone().filter(|_| serves);
    if let Some(other) = [&kubelet, &marked].into_iter().flatten().find(|name| **name != node.name) {
        return Some(Owner::OtherNode(other.clone()));
    }
    if !has(&node.internal_address) {
        let listed = cluster.nodes.iter().find(|other| has(&other.internal_address));
        return Some(
            listed.map_or(Owner::OtherAddress(node.internal_address), |other| Owner::OtherNode(other.name.clone())),
        );
    }
    // If neither the kubelet nor the mark gives the host's name, look for the Node that has the host's address.
    let is_own_node_here = facts.node(&node.name).is_some_and(|live| live.addresses.iter().any(has));
    let api = facts.api.as_ref().filter(|_| host.is_member() && kubelet.or(marked).is_none() && !is_own_node_here)?;
    let (other, _) = api.nodes.iter().find(|(_, live)| live.addresses.iter().any(has))?;
    Some(Owner::OtherNode(other.clone()))
}
