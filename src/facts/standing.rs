//! A host's membership state: clean, a member, or partway through joining or leaving.

use super::{Damage, Facts, File, HostFacts, Rotated, marks};
use crate::facts::Interrupted;
use crate::manifest::StaticPod;
use crate::model::{Cluster, Node, Procedure};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// kubeadm has left nothing on it.
    Clean,
    /// Our `kubeadm init` began there and did not finish.
    PartialInit,
    /// Our `kubeadm join` began there and did not finish.
    PartialJoin,
    /// kubelift began to reset the host.
    PartialReset,
    /// kubelift began to restore the host from a backup.
    PartialRestore,
    /// A kubeadm node. `Owner` says which cluster it belongs to.
    Member,
    /// The host has a cluster's data or keys, but is not a node, and no interrupted run of kubelift explains that.
    Remnants,
}

impl HostFacts {
    pub fn standing(&self) -> Standing {
        // The CA is the first thing that kubeadm writes. Without a CA, any etcd data cannot be from our interrupted
        // attempt.
        let begun = self.ca.is_some();
        if self.is_pending(marks::RESET) {
            Standing::PartialReset
        } else if self.is_pending(marks::RESTORE) {
            Standing::PartialRestore
        } else if begun && self.is_pending(marks::INIT) {
            Standing::PartialInit
        } else if (begun || !self.has_etcd_data()) && self.is_pending(marks::JOIN) {
            Standing::PartialJoin
        } else if begun && self.has_kubelet_conf {
            Standing::Member
        } else if begun || self.has_kubelet_conf || self.has_etcd_data() || self.has_static_pod("kube-apiserver") {
            Standing::Remnants
        } else {
            Standing::Clean
        }
    }

    /// The work that a run began on this host and did not finish, by its marks.
    pub fn interrupted(&self) -> impl Iterator<Item = Interrupted> {
        let dir = marks::pending("");
        let marks = self
            .files
            .range(dir.clone()..)
            .map_while(move |(path, file)| Some((path.strip_prefix(&dir)?, file.content.trim())));
        marks.map(|(work, content)| match work {
            marks::INIT => Interrupted::Init,
            marks::JOIN => Interrupted::Join,
            marks::SWAP if self.has_staged => Interrupted::UpgradeRestart,
            marks::SWAP => Interrupted::Restart,
            marks::APPLY => Interrupted::ControlPlaneUpgrade,
            // If the mark does not name its procedure, advising `remove-node` is safer than advising a reset.
            marks::RESET if Procedure::of_name(content) == Some(Procedure::Reset) => Interrupted::Reset,
            marks::RESET => Interrupted::Removal,
            marks::RESTORE | marks::QUORUM if self.is_pending(marks::QUORUM) => Interrupted::QuorumRecovery,
            marks::RESTORE => Interrupted::Restore,
            marks::CERTIFICATES => Interrupted::Certificates,
            marks::CA_ROTATION => Interrupted::Rotation(Rotated::Cas),
            marks::TOKEN_KEY_ROTATION => Interrupted::Rotation(Rotated::TokenKey),
            marks::ENCRYPTION if self.pending_key() > Some(1) => Interrupted::EncryptionKeyRotation,
            marks::ENCRYPTION => Interrupted::Encryption,
            service => Interrupted::Settings(service.into()),
        })
    }

    pub fn is_interrupted(&self, work: &Interrupted) -> bool {
        self.interrupted().any(|found| found == *work)
    }

    /// A configuration file of that service has been written, but not loaded yet.
    pub fn needs_reload(&self, service: &str) -> bool {
        self.is_pending(service)
    }

    /// The number of the key with which the data is being encrypted.
    pub fn pending_key(&self) -> Option<u32> {
        self.content(&marks::pending(marks::ENCRYPTION)).map(|mark| mark.trim().parse().unwrap_or(1))
    }

    /// The host as a restore's first steps leave it, from which the later steps are planned.
    pub fn stopped_for_restore(mut self) -> Self {
        self.files.insert(marks::pending(marks::RESTORE), File { content: String::new(), private: false });
        self
    }

    pub fn is_member(&self) -> bool {
        self.standing() == Standing::Member
    }

    pub fn is_control_plane(&self) -> bool {
        self.is_member() && (StaticPod::KUBERNETES.iter().any(|name| self.has_static_pod(name)) || self.has_etcd_data())
    }
}

impl Facts {
    /// Empty for a host that is not a member, or whose manifests an interrupted restart has moved away.
    pub fn damage(&self, cluster: &Cluster, node: &Node) -> Damage {
        let host = self.hosts.get(&node.name).filter(|host| host.is_member() && !host.has_interrupted_restart());
        let host = host.filter(|host| host.is_control_plane() == node.control_plane);
        host.map(|host| host.damage.clone().on(node, self.has_external_etcd(cluster))).unwrap_or_default()
    }

    /// Drops the pending init, join and reset marks that the API and etcd show to be out of date. A mark is only a
    /// hint.
    pub(super) fn ignore_stale_marks(&mut self, cluster: &Cluster) {
        // CoreDNS is installed in the last phase of `kubeadm init`, and neither a pod network nor a second node is
        // added before that.
        let has_a_joiner = self
            .hosts
            .values()
            .any(|host| host.is_pending(marks::JOIN) && host.ca.is_some() && !host.is_pending(marks::INIT));
        let is_past_init = self.api.as_ref().is_some_and(|api| {
            api.nodes.len() > 1 || has_a_joiner || api.coredns.is_some() && api.nodes.values().all(|node| node.ready)
        });
        for node in cluster.kubernetes_nodes() {
            let has_joined = self.has_joined(node);
            let Some(host) = self.hosts.get_mut(&node.name) else { continue };
            // Static pods are restarted only on a member, so an interrupted restart proves membership even while the
            // control plane is down.
            let is_restarting = host.has_interrupted_restart();
            let marks = [
                (marks::JOIN, has_joined || is_restarting),
                (marks::INIT, has_joined && is_past_init || is_restarting),
                // A reset stops the kubelet first.
                (marks::RESET, has_joined && host.unit("kubelet").active),
            ];
            for (work, is_stale) in marks {
                if is_stale && host.files.remove(&marks::pending(work)).is_some() {
                    host.stale_marks.push(work);
                }
            }
        }
        // Discard the API's answer if it came from a host with an unfinished init, because there is no cluster yet.
        self.api.take_if(|api| !self.hosts.get(&api.via).is_some_and(HostFacts::is_member));
    }

    /// Whether the node has completed its join, regardless of the host's marks and of the node's current health.
    pub fn has_joined(&self, node: &Node) -> bool {
        let is_registered = self.node(&node.name).is_some();
        let votes = self.etcd_members().iter().any(|it| it.is_on(node) && !it.learner && !it.name.is_empty());
        let has_its_etcd = |host: &HostFacts| {
            !node.control_plane
                || if self.runs_external_etcd(self.hosts.values()) == Some(true) {
                    host.uses_external_etcd
                } else {
                    host.has_etcd_data() && votes
                }
        };
        self.hosts.get(&node.name).is_some_and(|host| host.has_kubelet_conf && has_its_etcd(host)) && is_registered
    }
}
