//! What kubelift leaves on hosts and in clusters so that a later run knows where things stand. All of it is a stored
//! format: see docs/formats.md before changing any.

use serde::{Deserialize, Serialize};

use crate::model::{Cluster, ClusterId, NodeName, Version};

pub const MARK: &str = "/etc/kubelift/mark.json";
pub const MARK_FORMAT: u32 = 1;
/// The first line of a file that is ours to replace.
pub const HEADER: &str = "# Written by kubelift.\n";
pub const UFW_COMMENT: &str = "kubelift";
/// On the namespace kube-system.
pub const ID_ANNOTATION: &str = "kubelift/cluster-id";
/// On the namespace kube-system, while a control plane's timer renews its certificates: the start time and the node's
/// name.
pub const RENEWAL_ANNOTATION: &str = "kubelift/renewing";
/// The description of our bootstrap tokens.
pub const TOKEN_DESCRIPTION: &str = "kubelift";
/// On a Helm release: a digest of its chart and values.
pub const DIGEST_LABEL: &str = "kubelift/digest";
/// On the release of a pod network, which is never removed as an add-on.
pub const CNI_LABEL: &str = "kubelift/cni";
/// On a Node that we cordoned, so that we lift no cordon but our own.
pub const CORDON_ANNOTATION: &str = "kubelift/cordoned";
/// On a Node, from its cordon until its last hook has run: the procedure that is working on the node.
pub const TURN_ANNOTATION: &str = "kubelift/turn";
/// On a Node, from its cordon until it accepts pods again. Such a node announces no LoadBalancer address.
pub const DRAINED_LABEL: &str = "kubelift/drained";
/// On a Node, from its drain until its workloads are ready again: how many ready pods each of them had.
pub const MOVED_ANNOTATION: &str = "kubelift/moved";
/// A `PreferNoSchedule` taint on each worker that a rolling operation has yet to drain.
pub const WAITING_TAINT: &str = "kubelift/waiting";
/// On a pod that was detached from its ReplicaSet so that its replacement starts first: the pod's former
/// `pod-template-hash`.
pub const SURGED_LABEL: &str = "kubelift/surged";
/// Users set this to `false` on a Deployment or its pods, so that a drain does not start a replacement pod first.
pub const SURGE_ANNOTATION: &str = "kubelift/surge";
/// The disruption budget that earlier releases gave CoreDNS while they drained nodes.
pub const DNS_BUDGET: &str = "kubelift-coredns";
/// On a Node, during a migration: the stage whose connectivity test the node has passed.
pub const PROVED_ANNOTATION: &str = "kubelift/proved";
/// The namespace and the DaemonSet of the pods with which a migration tests each node's connectivity.
pub const PROBE: &str = "kubelift-probe";
/// The ConfigMap in kube-system that exists while a migration is under way.
pub const MIGRATION: &str = "kubelift-migration";
/// The ConfigMap in kube-system that exists while `maintain` has nodes left.
pub const MAINTENANCE: &str = "kubelift-maintenance";
/// The prefix of the annotations on the namespace kube-system that record which settings were applied.
pub const APPLIED_PREFIX: &str = "kubelift/applied-";
/// The field manager of the objects of `rbac.accounts`.
pub const ACCOUNTS_MANAGER: &str = "kubelift-accounts";
/// On the binding that gives one operator's certificate its rights. The annotation of this name describes the
/// certificate.
pub const OPERATOR_LABEL: &str = "kubelift/operator";
/// On a Node, during a rotation: its kubelet has restarted with the new credentials.
pub const ROTATED_ANNOTATION: &str = "kubelift/rotated";
/// The organization (O) in the subject of a CA that a rotation has created. The subject's OU is the digest of the
/// cluster's first ca.crt.
pub const CA_ORGANIZATION: &str = "kubelift";
/// On each control plane: a line when a run begins, and another when the run ends.
pub const HISTORY: &str = "/var/lib/kubelift/history.jsonl";

/// Names of pending work, for [`pending`]: `kubeadm init`, `kubeadm join`, replacing a node's static pods, and `kubeadm
/// upgrade apply`.
pub const INIT: &str = "init";
pub const JOIN: &str = "join";
pub const SWAP: &str = "control-plane";
pub const APPLY: &str = "upgrade-apply";
/// More names of pending work: resetting a host, restoring it from a backup, and reloading the control plane's renewed
/// certificates, the API server's policies, or the kubelet's settings.
pub const RESET: &str = "reset";
pub const RESTORE: &str = "restore";
pub const CERTIFICATES: &str = "certificates";
pub const POLICIES: &str = "policies";
pub const KUBELET: &str = "kubelet";
/// On every control plane while data is being encrypted anew. It holds the number of the key.
pub const ENCRYPTION: &str = "encryption";
/// On every control plane while the CAs, or the key that signs tokens, are being replaced. Each holds the last stage
/// that the host has completed.
pub const CA_ROTATION: &str = "ca-rotation";
pub const TOKEN_KEY_ROTATION: &str = "token-key-rotation";
/// During a rotation, holds the previous certificates in `old`, and the new certificates and keys in `new`.
pub const ROTATION_DIR: &str = "/var/lib/kubelift/rotation";
/// Pending together with `RESTORE`, on the member from whose data etcd is being rebuilt.
pub const QUORUM: &str = "quorum";
/// Kept on the control planes' disks, because the API may be down during a rollback.
pub const LAST_UPGRADE: &str = "/var/lib/kubelift/upgrade/last.json";
/// On a Node: the labels and taints that came from the inventory, as `KEY` and `KEY:EFFECT` with commas between.
pub const OWNED_ANNOTATION: &str = "kubelift/owned";
/// Lists what we put on a host, one path or package a line.
pub const LEDGER: &str = "/var/lib/kubelift/ledger";
/// While static pods are being replaced, holds the previous manifests in `old`, and the new ones in `new/manifests`.
pub const SWAP_DIR: &str = "/var/lib/kubelift/swap";

/// Says that a host was prepared for this cluster.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mark {
    pub format: u32,
    pub cluster: String,
    /// Absent from marks that kubelift's first release wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<ClusterId>,
    /// Absent from marks that releases before 0.3 wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
}

/// The upgrade that was last begun.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastUpgrade {
    pub format: u32,
    pub from: Version,
    pub to: Version,
}

impl LastUpgrade {
    pub fn new(from: Version, to: Version) -> Self {
        Self { format: 1, from, to }
    }
}

impl Mark {
    pub fn of(cluster: &Cluster, node: &NodeName, id: Option<ClusterId>) -> Self {
        Self { format: MARK_FORMAT, cluster: cluster.name.to_string(), id, node: Some(node.clone()) }
    }
}

/// The path of a mark that exists from just before `work` starts until it has succeeded.
pub fn pending(work: &str) -> String {
    format!("/var/lib/kubelift/pending/{work}")
}

/// The directory that holds the last loaded version of the files of `work`, while `work` is pending.
pub fn loaded(work: &str) -> String {
    format!("/var/lib/kubelift/loaded/{work}")
}

/// The path of the file that records where a downloaded file came from.
pub fn receipt(destination: &str) -> String {
    format!("/var/lib/kubelift/downloads/{}", crate::support::digest::Digest::of(destination).short())
}
