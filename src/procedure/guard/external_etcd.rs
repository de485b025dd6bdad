//! An external etcd is used, and never changed: neither its members nor its data.

use super::Guard;
use crate::action::etcd;
use crate::facts::Member;
use crate::model::{HostPort, Node, Procedure, api_server_flag};
use crate::plan::{Finding, Job, Transition};
use crate::procedure::checks::running;

impl Guard<'_> {
    pub(super) fn objections_for_external_etcd(&self) -> Vec<Finding> {
        let is_external = self.facts.has_external_etcd(self.cluster);
        let moved = running::moved_etcd(self.cluster, &self.facts.live());
        let configuration = self
            .facts
            .api
            .as_ref()
            .map_or(&self.cluster.kubernetes.cluster_configuration, |api| &api.cluster_configuration);
        let in_a_pod = self.targets().find(|target| is_external && target.host.has_static_pod("etcd"));
        if let Some(target) = in_a_pod.filter(|_| !matches!(self.procedure, Procedure::Read)) {
            let message = "a member of the external etcd is a static pod here, and would stop whenever this node's \
                control plane restarts";
            return vec![
                Finding::error(message, "run that member as a service, or on a host outside the cluster")
                    .on(target.name()),
            ];
        }
        match self.procedure {
            Procedure::Restore if is_external || moved.is_some() => vec![Finding::error(
                "the cluster's etcd is external, and kubelift changes neither its members nor its data",
                "stop the API servers, and restore or rebuild etcd with the tool that made it; a backup's \
                 etcd/snapshot.db is for `etcdutl snapshot restore`",
            )],
            // If the inventory were wrong about etcd, a second run would delete an external member's data as the node's
            // own.
            Procedure::RemoveNode | Procedure::Reset if moved.is_some() => Vec::from_iter(moved),
            Procedure::Reset if is_external => {
                vec![Finding::warning("the external etcd keeps the cluster's data").fix(format!(
                    "run `etcdctl del --prefix {}` afterwards",
                    etcd::prefix(api_server_flag(configuration, etcd::PREFIX_FLAG))
                ))]
            }
            Procedure::RemoveNode => {
                let hosts = self.cluster.nodes.iter().filter(|node| {
                    self.leaving.contains(&node.name) && self.facts.etcd.is_some() && self.hosts_a_member(node)
                });
                let stays =
                    Finding::warning("a member of the external etcd is on this node's host, and is not removed")
                        .fix("before you retire the host, remove the member with `etcdctl member remove`");
                hosts.map(|node| stays.clone().on(&node.name)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Refuses to reboot other hosts of an external etcd's members. Only control planes reboot one at a time and wait
    /// for etcd.
    pub(super) fn reboots_of_external_members(&self, jobs: &[Job]) -> Vec<Finding> {
        let rebooted =
            jobs.iter().flat_map(|job| &job.steps).filter(|step| step.leaves.contains(&Transition::Rebooted));
        let at_risk = rebooted.filter_map(|step| self.cluster.node(&step.on));
        let error = Finding::error(
            "a member of the external etcd may be on this node's host, and kubelift would reboot the host without \
             checking etcd's quorum",
            "name only the other nodes, or pass --reboot never; then reboot this node yourself",
        );
        at_risk
            .filter(|node| !node.control_plane && self.hosts_a_member(node))
            .map(|node| error.clone().on(&node.name))
            .collect()
    }

    /// Whether an external etcd's member runs on the node's host. Assumed to be so while the members are unknown.
    fn hosts_a_member(&self, node: &Node) -> bool {
        let addresses = self.facts.hosts.get(&node.name).map(|host| &host.network.addresses);
        let is_here = |url: &String| {
            let host = url
                .split("://")
                .last()
                .and_then(|address| address.parse::<HostPort>().ok())
                .map(|address| address.host);
            let has_name = |name: String| name.split('.').next() == node.name.as_str().split('.').next();
            host.is_some_and(|host| {
                host.ip()
                    .map_or_else(|| has_name(host.to_string()), |ip| addresses.is_some_and(|own| own.contains(&ip)))
            })
        };
        let is_on_it =
            |member: &Member| member.is_on(node) || member.peer_urls.iter().chain(&member.client_urls).any(is_here);
        self.facts.has_external_etcd(self.cluster)
            && self.facts.etcd.as_ref().is_none_or(|etcd| etcd.members.iter().any(is_on_it))
    }
}
