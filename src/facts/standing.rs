//! Where a host stands with the cluster.

use super::{HostFacts, marks};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// kubeadm has left nothing on it.
    Clean,
    /// Our `kubeadm init` began there and did not finish.
    PartialInit,
    /// Our `kubeadm join` began there and did not finish.
    PartialJoin,
    /// We began to take it apart.
    PartialReset,
    /// We began to rebuild it from a backup.
    PartialRestore,
    /// A kubeadm node. Of which cluster is for the checks to say.
    Member,
    /// Holds a cluster's data or keys, but is no node and was not left so by us.
    Foreign,
}

impl HostFacts {
    pub fn standing(&self) -> Standing {
        // kubeadm's first lasting act is the CA. Without one, etcd data cannot be from our attempt.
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
            Standing::Foreign
        } else {
            Standing::Clean
        }
    }

    pub fn is_member(&self) -> bool {
        self.standing() == Standing::Member
    }

    pub fn is_control_plane(&self) -> bool {
        self.is_member() && (self.has_static_pod("kube-apiserver") || self.has_etcd_data())
    }
}
