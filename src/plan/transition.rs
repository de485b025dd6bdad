//! What a step leaves true of the cluster's life cycle. The guard judges a plan by these, and so does the simulator.

use crate::facts::RotationStage;
use crate::model::{Cni, NodeName, Procedure, Version};

/// Those without a node's name are about the step's own host.
#[derive(Debug, Clone, PartialEq)]
pub enum Transition {
    /// Every API server was seen to be ready.
    ServersReady,
    NodeReady(NodeName),
    /// That node's etcd member was seen to vote.
    Votes(NodeName),
    /// This binary has that version, at this path.
    Installed(String, Version),
    /// That work is marked as pending.
    Begun(&'static str),
    /// The pending mark of that work is gone.
    Finished(String),
    Initialized,
    Joined,
    /// The next restart brings kubeadm's manifests for this version.
    Generated(Version),
    /// The next restart brings this etcd, or a later one.
    EtcdRaised(Version),
    /// The next restart brings the present manifests with this version's images, emulating that minor or none.
    Retagged(Version, Option<u32>),
    /// No binary waits for an upgrade.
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
    /// The files that kubeadm makes on the host are whole again.
    Repaired,
    /// Its etcd has given its free pages back.
    Defragmented,
    /// A workload's pods are replaced, as fast as its own controller allows.
    PodsReplaced,
    /// Services of type LoadBalancer may have got other addresses.
    Readdressed,
    /// An add-on or a policy that the inventory no longer has is gone.
    Uninstalled,
    /// A pod network's links and files are gone from the host.
    NetworkCleared,
    /// Some of what kubelift put on the host is gone.
    Dismantled,
    /// The whole control plane is stopped, for a restore.
    Stopped,
    Restored,
    /// Its etcd is a cluster of one, with the data that it had.
    Refounded,
    /// Its control plane is stopped and its etcd's data set aside, until it joins again.
    Retired,
    /// Whether keepalived runs.
    Keepalived(bool),
    /// Nothing that kubeadm made is left.
    Cleared,
    /// Nor is anything that kubelift put there.
    Unmarked,
    MemberRemoved(String),
    NodeDeleted(NodeName),
    /// For that procedure.
    Drained(NodeName, Procedure),
    /// It takes pods again, and is still ours to finish.
    Schedulable(NodeName),
    Uncordoned(NodeName),
    /// The record of a maintenance has it as done.
    Maintained(NodeName),
    Labelled(NodeName),
    /// The host has made the keys that a rotation brings.
    KeysMade,
    /// The run has those keys from the host.
    KeysRead,
    /// The host's files are as that stage of a rotation leaves them.
    Rotated(RotationStage),
    /// The kubelet has restarted, with a certificate or with tokens from the key that signs now.
    KubeletRenewed,
    /// The Node is noted as done in a rotation. Without a name, no Node is any more.
    KubeletNoted(Option<NodeName>),
    /// Whether a join token of ours exists.
    Token(bool),
    DnsBudgetRemoved,
    /// How many of kube-proxy's pods are replaced at once.
    ProxyWindow(usize),
    /// kubeadm's stored configuration has this version.
    Recorded(Version),
    /// The API has taken the object or the patch in this file.
    Applied(String),
    /// The objects of this name are gone.
    Deleted(&'static str),
    /// A Helm release's namespace, name, chart version and digest.
    Released([String; 4]),
    NetworkRemoved(Cni),
    /// Whether the node has this label of a migration.
    Switched(NodeName, &'static str, bool),
    /// The stage of a migration whose proof the node has passed, if any.
    Proved(NodeName, Option<&'static str>),
}
