//! The kinds of work that a run can leave unfinished, which command resumes each kind, and which commands must wait for
//! it.

use std::fmt;

use super::{Rotated, Stage};
use crate::model::{NodeName, Procedure, Version};

/// The variants are in the order in which the work has to be finished.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interrupted {
    Reset,
    /// etcd is being rebuilt from this member's data.
    QuorumRecovery,
    Restore,
    /// The workers remain, but every control plane's host is empty.
    ControlPlaneLost,
    /// The restart that moves a control plane and its kubelet to the next version.
    UpgradeRestart,
    Certificates,
    /// `remove-node` has begun to clear the host.
    Removal,
    /// `remove-node` has drained the node, and has done nothing irreversible yet.
    RemovalDrain,
    Migration(Stage),
    /// The control plane's host is new or was reinstalled, or its join was cut off.
    ControlPlaneAbsent,
    Rotation(Rotated),
    /// `maintain` has started on this node, and has not finished with it.
    MaintenanceTurn,
    EncryptionKeyRotation,
    /// The control planes and kubeadm's stored configuration are not all at one version.
    ControlPlaneUpgrade,
    UpgradeTurn,
    Trial(Version),
    Init,
    Join,
    /// A restart of the control plane's static pods.
    Restart,
    Encryption,
    /// A configuration file of that service has been written, but not loaded.
    Settings(String),
    JoinToken,
    /// Some kubelets are at another version than the control plane.
    KubeletUpgrade,
    /// `maintain` has not reached some nodes yet.
    Maintenance,
    /// Stage 1 of a migration to Cilium is complete, and stage 2 has not begun.
    BetweenStages,
}

/// A command that resumes unfinished work.
#[derive(Debug, Clone, PartialEq)]
pub enum Resume {
    Deploy,
    Upgrade,
    Rollback(Version),
    /// With its arguments, where the cluster has recorded them.
    Maintain(Option<String>),
    MigrateCni,
    RollBackMigration,
    RemoveNode(NodeName),
    RenewCertificates,
    RotateKeys,
    Rotate(Rotated),
    Restore,
    RecoverQuorum(NodeName),
    Reset,
}

impl Interrupted {
    pub fn resumed_by(&self) -> Procedure {
        self.row().0
    }

    pub fn stops(&self, procedure: Procedure) -> bool {
        let (resumed_by, stopped) = self.row();
        match procedure {
            // A rotation needs every control plane. It finishes an interrupted restart itself. It waits for all other
            // work, except work that may stay paused for weeks.
            Procedure::RotateCas | Procedure::RotateTokenKey => {
                resumed_by != procedure
                    && !matches!(self, Self::Restart | Self::KubeletUpgrade | Self::Maintenance | Self::BetweenStages)
            }
            _ => stopped.contains(&procedure),
        }
    }

    /// The procedure that resumes this work, and the procedures that must not run until then. A restore and a reset are
    /// always allowed.
    fn row(&self) -> (Procedure, &'static [Procedure]) {
        use Procedure::*;
        match self {
            Self::Reset => (Reset, &[Deploy, Upgrade, Maintain, MigrateCni, RenewCertificates, RotateKeys]),
            Self::QuorumRecovery | Self::Restore => {
                (Restore, &[Read, Deploy, Upgrade, Maintain, MigrateCni, RemoveNode, RenewCertificates, RotateKeys])
            }
            Self::ControlPlaneLost => (Restore, &[]),
            Self::UpgradeRestart => (Upgrade, &[Deploy, Maintain, MigrateCni, RenewCertificates, RotateKeys]),
            Self::Certificates => (RenewCertificates, &[]),
            Self::Removal | Self::RemovalDrain => (RemoveNode, &[Deploy, Upgrade, Maintain, MigrateCni, RotateKeys]),
            Self::Migration(_) => (MigrateCni, &[Deploy, Upgrade, Maintain, RemoveNode]),
            Self::ControlPlaneAbsent => (Deploy, &[Upgrade, MigrateCni]),
            Self::MaintenanceTurn => (Maintain, &[Upgrade, MigrateCni]),
            Self::Rotation(rotated) => (rotated.procedure(), &[Deploy, Upgrade, Maintain, MigrateCni, RotateKeys]),
            Self::EncryptionKeyRotation => (RotateKeys, &[]),
            Self::ControlPlaneUpgrade | Self::Trial(_) => (Upgrade, &[Deploy, MigrateCni]),
            Self::UpgradeTurn => (Upgrade, &[Maintain, MigrateCni]),
            Self::Init | Self::Join | Self::Restart | Self::Encryption | Self::Settings(_) | Self::JoinToken => {
                (Deploy, &[])
            }
            Self::KubeletUpgrade => (Upgrade, &[]),
            Self::Maintenance => (Maintain, &[]),
            Self::BetweenStages => (MigrateCni, &[]),
        }
    }
}

impl Resume {
    pub fn procedure(&self) -> Procedure {
        match self {
            Self::Deploy => Procedure::Deploy,
            Self::Upgrade | Self::Rollback(_) => Procedure::Upgrade,
            Self::Maintain(_) => Procedure::Maintain,
            Self::MigrateCni | Self::RollBackMigration => Procedure::MigrateCni,
            Self::RemoveNode(_) => Procedure::RemoveNode,
            Self::RenewCertificates => Procedure::RenewCertificates,
            Self::RotateKeys => Procedure::RotateKeys,
            Self::Rotate(rotated) => rotated.procedure(),
            Self::Restore | Self::RecoverQuorum(_) => Procedure::Restore,
            Self::Reset => Procedure::Reset,
        }
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reset => "the reset of the cluster",
            Self::QuorumRecovery => "the rebuilding of etcd from this member's data",
            Self::Restore => "a restore",
            Self::ControlPlaneLost => "the recovery of the lost control plane",
            Self::UpgradeRestart => "the restart that upgrades the control plane",
            Self::Certificates => "the renewal of the certificates",
            Self::Removal => "the node's removal",
            Self::RemovalDrain => "the node's removal, which `kubectl uncordon` cancels,",
            Self::Migration(stage) => return write!(f, "{stage} of a migration to Cilium"),
            Self::ControlPlaneAbsent => "the joining of this control plane",
            Self::MaintenanceTurn => "the node's maintenance",
            Self::Rotation(Rotated::Cas) => "the rotation of the CAs",
            Self::Rotation(Rotated::TokenKey) => "the rotation of the key that signs tokens",
            Self::EncryptionKeyRotation => "the rotation of the encryption key",
            Self::ControlPlaneUpgrade => "an upgrade of the control plane",
            Self::UpgradeTurn => "the node's upgrade",
            Self::Trial(version) => return write!(f, "the trial of {version}"),
            Self::Init => "kubeadm init",
            Self::Join => "kubeadm join",
            Self::Restart => "the restart of the control plane",
            Self::Encryption => "the encryption of the stored data",
            Self::Settings(service) => return write!(f, "loading the new settings of {service}"),
            Self::JoinToken => "a deploy, whose join token is still there,",
            Self::KubeletUpgrade => "an upgrade of the nodes",
            Self::Maintenance => "a maintenance",
            Self::BetweenStages => "a migration to Cilium, after its stage 1,",
        })
    }
}

impl fmt::Display for Resume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arguments = match self {
            Self::Deploy => "deploy",
            Self::Upgrade => "upgrade",
            Self::Rollback(version) => &format!("upgrade --rollback --to {version}"),
            Self::Maintain(Some(arguments)) => &format!("maintain {arguments}"),
            Self::Maintain(None) => return f.write_str("the same `kubelift maintain` again"),
            Self::MigrateCni => "migrate-cni",
            Self::RollBackMigration => "migrate-cni --rollback",
            Self::RemoveNode(node) => &format!("remove-node {node}"),
            Self::RenewCertificates => "certs renew",
            Self::RotateKeys => "keys rotate",
            Self::Rotate(Rotated::Cas) => "certs rotate",
            Self::Rotate(Rotated::TokenKey) => "keys rotate --service-accounts",
            Self::Restore => {
                return f.write_str(
                    "`kubelift restore` with the backup, or `kubelift upgrade --rollback` if a rollback was \
                     interrupted",
                );
            }
            Self::RecoverQuorum(node) => &format!("restore --from-node {node}"),
            Self::Reset => "reset",
        };
        write!(f, "`kubelift {arguments}`")
    }
}
