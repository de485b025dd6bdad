//! How far the replacement of the CAs, or of the key that signs tokens, has come.

use super::{Facts, HostFacts, marks};
use crate::model::Procedure;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rotated {
    Cas,
    TokenKey,
}

/// Every control plane completes one stage before any begins the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RotationStage {
    /// The host has the new keys, and uses none of them.
    Shared,
    /// The host trusts the old and the new keys, and signs with the old.
    Trusted,
    /// The host signs with the new keys.
    Issued,
    /// The host trusts only the new keys.
    Dropped,
}

impl Rotated {
    pub fn mark(self) -> &'static str {
        match self {
            Self::Cas => marks::CA_ROTATION,
            Self::TokenKey => marks::TOKEN_KEY_ROTATION,
        }
    }

    pub fn procedure(self) -> Procedure {
        match self {
            Self::Cas => Procedure::RotateCas,
            Self::TokenKey => Procedure::RotateTokenKey,
        }
    }
}

impl RotationStage {
    /// The name that is stored in the pending mark.
    pub fn name(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::Trusted => "trusted",
            Self::Issued => "issued",
            Self::Dropped => "dropped",
        }
    }
}

impl HostFacts {
    /// The last stage that the host has completed.
    pub fn rotation_stage(&self, rotated: Rotated) -> Option<RotationStage> {
        use RotationStage::*;
        let mark = self.content(&marks::pending(rotated.mark()))?.trim();
        [Shared, Trusted, Issued, Dropped].into_iter().find(|stage| stage.name() == mark)
    }

    pub fn needs_a_kubelet_certificate(&self) -> bool {
        self.kubelet_is_expiring || self.has_outdated_ca
    }
}

impl Facts {
    /// Finds the workers that missed a CA rotation, or missed the restore of a backup from before a rotation.
    pub(super) fn find_outdated_cas(&mut self) {
        let is_rotating = self.hosts.values().any(|host| host.is_pending(marks::CA_ROTATION));
        let reference = self.hosts.values().find(|host| host.is_control_plane() && !is_rotating);
        let Some((ca, Some(current))) = reference.map(|host| (host.ca.clone(), host.ca_certificates.clone())) else {
            return;
        };
        for host in self.hosts.values_mut().filter(|host| host.is_member() && !host.is_control_plane() && host.ca == ca)
        {
            host.has_outdated_ca = host.ca_certificates.as_ref().is_some_and(|own| *own != current);
        }
    }
}
