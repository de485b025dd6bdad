//! The changes that steps make to the cluster's state. The guard and the simulator both judge a plan by these.

use crate::facts::RotationStage;
use crate::model::{Cni, NodeName, Procedure, Version};

/// A variant without a node's name refers to the step's own host.
#[derive(Debug, Clone, PartialEq)]
pub enum Transition {
    /// Every API server was seen to be ready.
    ServersReady,
    NodeReady(NodeName),
    /// The etcd member of this node was seen to vote.
    Votes(NodeName),
    /// The binary at this path now has this version.
    Installed(String, Version),
    /// This work is marked as pending on the host.
    Begun(&'static str),
    /// The pending mark of this work is removed.
    Finished(String),
    Initialized,
    Joined,
    /// The next restart installs kubeadm's manifests for this version.
    Generated(Version),
    /// The next restart installs this version of etcd, or a later one.
    EtcdRaised(Version),
    /// The next restart installs the current manifests with this version's images, emulating the given minor, if any.
    Retagged(Version, Option<u32>),
    /// No staged binary is left waiting for an upgrade.
    Unstaged,
    Restarted(Vec<&'static str>),
    /// The API server is stopped until the control plane is next restarted.
    Withdrawn,
    KubeletReplaced(Version),
    Rebooted,
    /// A program on the host has restarted, such as the kubelet, containerd or the firewall.
    ServiceRestarted,
    /// The packages were upgraded, or the operator's script has run.
    HostMaintained,
    /// The files that kubeadm creates on the host are intact again.
    Repaired,
    /// The host's etcd member has been defragmented.
    Defragmented,
    /// A workload's pods are replaced, as fast as its own controller allows.
    PodsReplaced,
    /// Services of type LoadBalancer may have got other addresses.
    Readdressed,
    /// An add-on or a policy that the inventory no longer has is gone.
    Uninstalled,
    /// A pod network's links and files are gone from the host.
    NetworkCleared,
    /// Some of what kubelift installed on the host is removed.
    Dismantled,
    /// The whole control plane is stopped, for a restore.
    Stopped,
    Restored,
    /// The host's etcd is now a single-member cluster, with the data that it had.
    EtcdRebuilt,
    /// The host's control plane is stopped and its etcd data set aside, until it joins again.
    Retired,
    /// Whether keepalived runs.
    Keepalived(bool),
    /// Everything that kubeadm created on the host is removed.
    Cleared,
    /// Everything that kubelift put on the host is removed too.
    Unmarked,
    MemberRemoved(String),
    NodeDeleted(NodeName),
    /// The node is drained, on behalf of this procedure.
    Drained(NodeName, Procedure),
    /// The node accepts pods again, but is still marked as unfinished.
    Schedulable(NodeName),
    Uncordoned(NodeName),
    /// The node is marked as done in the record of the maintenance.
    Maintained(NodeName),
    Labelled(NodeName),
    /// The host has generated the new keys for a rotation.
    KeysMade,
    /// The run has read those new keys from the host.
    KeysRead,
    /// The host's files are as that stage of a rotation leaves them.
    Rotated(RotationStage),
    /// The kubelet has restarted, with a certificate or tokens signed by the current key.
    KubeletRenewed,
    /// The Node is marked as done in a rotation. `None` clears that mark from every Node.
    NodeMarkedRotated(Option<NodeName>),
    /// Whether a join token of ours exists.
    Token(bool),
    DnsBudgetRemoved,
    /// How many of kube-proxy's pods are replaced at once.
    ProxyWindow(usize),
    /// kubeadm's stored configuration now has this version.
    Recorded(Version),
    /// The object or patch in this file has been applied.
    Applied(String),
    /// The objects of this name are gone.
    Deleted(&'static str),
    /// A Helm release's namespace, name, chart version and digest.
    Released([String; 4]),
    NetworkRemoved(Cni),
    /// Whether the node has this label of a migration.
    Switched(NodeName, &'static str, bool),
    /// The migration stage whose network test the node has passed, if any.
    Proved(NodeName, Option<&'static str>),
}
