//! An external etcd is used, and never changed: neither its members nor its data.

use super::{Guard, Intent};
use crate::model::Node;
use crate::plan::{Finding, Job, Transition};
use crate::procedure::checks::running;

impl Guard<'_> {
    pub(super) fn objections_for_external_etcd(&self) -> Vec<Finding> {
        let is_external = self.facts.has_external_etcd() || self.cluster.kubernetes.external_etcd().is_some();
        let moved = running::moved_etcd(self.cluster, &self.facts.live());
        match self.intent {
            Intent::Restore if is_external => vec![Finding::error(
                "the cluster's etcd is external, and kubelift changes neither its members nor its data",
                "stop the API servers, and restore or rebuild etcd with the tool that made it; a backup's etcd/snapshot.db \
                 is for `etcdutl snapshot restore`",
            )],
            // Were the inventory wrong, a second run would take a member's data for the node's.
            Intent::Remove { .. } | Intent::Reset if moved.is_some() => Vec::from_iter(moved),
            Intent::Reset if is_external => vec![
                Finding::warning("the external etcd keeps the cluster's data")
                    .fix("run `etcdctl del --prefix /registry/` afterwards"),
            ],
            Intent::Remove { names, .. } => {
                let hosts =
                    self.cluster.nodes.iter().filter(|node| names.contains(&node.name) && self.hosts_a_member(node));
                let stays = Finding::warning("a member of the external etcd is on its host, and stays")
                    .fix("before that host goes, remove it with `etcdctl member remove`");
                hosts.map(|node| stays.clone().on(&node.name)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Only control planes go one at a time, and wait for etcd.
    pub(super) fn reboots_of_external_members(&self, jobs: &[Job]) -> Vec<Finding> {
        let rebooted =
            jobs.iter().flat_map(|job| &job.steps).filter(|step| step.leaves.contains(&Transition::Rebooted));
        let at_risk = rebooted.filter_map(|step| self.cluster.node(&step.on));
        let error = Finding::error(
            "a member of the external etcd is on its host, and kubelift would reboot it with no regard for the quorum",
            "name only the other nodes, or pass --reboot never; then reboot this one yourself",
        );
        at_risk
            .filter(|node| !node.control_plane && self.hosts_a_member(node))
            .map(|node| error.clone().on(&node.name))
            .collect()
    }

    fn hosts_a_member(&self, node: &Node) -> bool {
        let mut members = self.facts.etcd.iter().flat_map(|etcd| &etcd.members);
        self.facts.has_external_etcd() && members.any(|member| member.is_on(node))
    }
}
