//! The measures that make a cluster harder to break into or to break.

use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Encryption,
    Audit,
    PodSecurity,
    NodeRestriction,
    NoProfiling,
    StrongCiphers,
    PrivateKubeletFiles,
    EtcdCorruptionChecks,
    SystemReservation,
    GracefulShutdown,
}

#[derive(Debug, Clone, Default)]
pub struct Hardening {
    /// The measures that the inventory turns on or off. Any other measure is on in a new cluster, and unchanged in a
    /// running cluster.
    pub switches: BTreeMap<Measure, bool>,
    /// The kubelets use kubelift's own `systemReserved`, which scales with the host's size.
    pub scales_reservation: bool,
}

impl Measure {
    pub const ALL: [Self; 10] = [
        Self::Encryption,
        Self::Audit,
        Self::PodSecurity,
        Self::NodeRestriction,
        Self::NoProfiling,
        Self::StrongCiphers,
        Self::PrivateKubeletFiles,
        Self::EtcdCorruptionChecks,
        Self::SystemReservation,
        Self::GracefulShutdown,
    ];

    /// The measure's key under `hardening`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Encryption => "encryption",
            Self::Audit => "audit",
            Self::PodSecurity => "pod_security",
            Self::NodeRestriction => "node_restriction",
            Self::NoProfiling => "no_profiling",
            Self::StrongCiphers => "strong_ciphers",
            Self::PrivateKubeletFiles => "private_kubelet_files",
            Self::EtcdCorruptionChecks => "etcd_corruption_checks",
            Self::SystemReservation => "system_reservation",
            Self::GracefulShutdown => "graceful_shutdown",
        }
    }
}

impl Hardening {
    /// `is_kept` is the answer if the inventory does not mention the measure.
    pub fn has(&self, measure: Measure, is_kept: bool) -> bool {
        self.switches.get(&measure).copied().unwrap_or(is_kept)
    }
}
