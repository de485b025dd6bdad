//! The one answer to "is this host ours?".

use super::Intent;
use crate::action::Target;
use crate::action::host::balancer;
use crate::facts::{Facts, Standing};
use crate::model::{Cluster, ClusterId};

/// Neither a name nor a CA is enough: two clusters may share a name, and a balancer has no CA.
pub struct Identity {
    pub id: Option<ClusterId>,
    /// The digest of the CA's certificate.
    pub ca: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Owner {
    /// Nothing on it serves a cluster, and it is not marked for this one.
    Nobody,
    Us,
    /// It is a node of this cluster, and does not have this cluster's mark.
    Operator,
    /// With the reason.
    Other(String),
}

impl Identity {
    /// As the API and the control planes have it. A reset goes on after those are gone, and a restore before they are back.
    pub(super) fn observed(cluster: &Cluster, facts: &Facts, intent: Intent<'_>) -> Self {
        let is_anyones_word = matches!(intent, Intent::Reset | Intent::Restore);
        let mut hosts: Vec<Target<'_>> =
            Target::all(cluster, facts).filter(|target| target.node.control_plane || is_anyones_word).collect();
        hosts.sort_by_key(|target| {
            let answered = facts.api.as_ref().is_some_and(|api| api.via == *target.name());
            (!answered, !target.host.is_control_plane(), target.host.ca.is_none(), !target.node.control_plane)
        });
        let holds_keys = |target: &&Target<'_>| {
            is_anyones_word || target.host.is_control_plane() || target.host.standing() == Standing::PartialInit
        };
        let ca = hosts.iter().filter(holds_keys).find_map(|target| target.host.ca.clone());
        // Beside a cluster that runs, the mark on an empty host may be any other's.
        let is_gone = !hosts
            .iter()
            .any(|target| target.host.ca.is_some() && target.host.ca == ca && target.host.mark().is_some());
        let alike = hosts.iter().filter(|target| is_anyones_word && is_gone || target.host.ca == ca);
        let marks = alike.filter_map(|target| target.host.mark());
        let marked = marks.filter(|mark| mark.cluster == cluster.name.to_string()).find_map(|mark| mark.id);
        Self { id: facts.api.as_ref().and_then(|api| api.id()).or(marked), ca }
    }

    pub(super) fn owner(&self, target: Target<'_>, intent: Intent<'_>) -> Owner {
        let (host, mark) = (target.host, target.host.mark());
        let other_name =
            mark.as_ref().map(|mark| &mark.cluster).filter(|name| **name != target.cluster.name.to_string());
        let is_marked =
            other_name.is_none() && mark.as_ref().is_some_and(|mark| mark.id.is_none() || mark.id == self.id);
        let other = |what: &str| match other_name {
            Some(name) => Owner::Other(format!("the host is {what} another cluster, {name}")),
            None => Owner::Other(format!("the host is {what} another cluster of the same name")),
        };
        // A restore sets aside what it finds, so our mark is enough where the CA is lost.
        let has_our_keys = host.ca.as_ref().map_or(matches!(intent, Intent::Restore), |_| host.ca == self.ca);
        match host.standing() {
            Standing::Clean if is_marked => Owner::Us,
            Standing::Clean if mark.is_some() && balancer::serves_other_hosts(host) => other("a balancer of"),
            Standing::Clean => Owner::Nobody,
            Standing::Remnants if is_marked && has_our_keys => Owner::Us,
            Standing::Remnants if host.has_etcd_data() => {
                Owner::Other(format!("{}/member holds the etcd data of another cluster", target.etcd_dir()))
            }
            Standing::Remnants => Owner::Other("/etc/kubernetes holds the files of another cluster".into()),
            _ if other_name.is_some() => other("part of"),
            _ if host.ca.is_some() && self.ca.is_none() => Owner::Other(
                "the host is part of a cluster whose control plane is on none of the inventory's hosts that answered"
                    .into(),
            ),
            _ if host.ca.is_some() && host.ca != self.ca => other("part of"),
            _ if is_marked => Owner::Us,
            _ => Owner::Operator,
        }
    }
}
