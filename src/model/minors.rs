//! What differs between Kubernetes minors. Supporting a new one is a new entry here, and its lines in
//! `manifest/removed_apis.rs`.

use super::{Cni, Version};

pub struct Minor {
    /// The patch that an upgrade passes through where the mirror does not say which is the latest.
    pub patch: Version,
    /// The tag of the pause image that this kubeadm pulls.
    pub pause: &'static str,
    /// Flags that this minor no longer takes, by program.
    pub removed_flags: &'static [(&'static str, &'static [&'static str])],
    /// Of Kubernetes, or of kubeadm.
    pub removed_gates: &'static [&'static str],
}

/// The first whose kubeadm reads v1beta4.
pub const OLDEST: u32 = 31;
/// `kubeadm upgrade apply` has phases that can be skipped.
pub const UPGRADE_PHASES_FROM: u32 = 32;
/// kubeadm brings etcd 3.6, before which etcd wants every member on this 3.5.
pub const ETCD_3_6_FROM: u32 = 34;
pub const LAST_ETCD_3_5: Version = Version::new(3, 5, 26);
/// The kubelet refuses cgroup v1 unless `failCgroupV1` is false.
pub const CGROUP_V2_FROM: u32 = 35;
/// containerd 1.x is deprecated from the first, and stops working at the second.
pub const CONTAINERD_2_FROM: (u32, u32) = (35, 38);
/// How many minors a kubelet may be behind the API servers.
pub const KUBELET_LAG: u32 = 3;

/// The last Kubernetes minor on which a chart's makers test one series of it.
pub struct Tested {
    pub chart: &'static str,
    pub series: (u32, u32),
    pub up_to: u32,
}

pub const TESTED_ADDONS: &[Tested] = &[
    Tested { chart: "cilium", series: (1, 16), up_to: 30 },
    Tested { chart: "cilium", series: (1, 17), up_to: 32 },
    Tested { chart: "cilium", series: (1, 18), up_to: 33 },
    Tested { chart: "cilium", series: (1, 19), up_to: 34 },
    Tested { chart: "cilium", series: (1, 20), up_to: 36 },
    Tested { chart: "tigera-operator", series: (3, 29), up_to: 32 },
    Tested { chart: "tigera-operator", series: (3, 30), up_to: 35 },
    Tested { chart: "tigera-operator", series: (3, 31), up_to: 35 },
    Tested { chart: "tigera-operator", series: (3, 32), up_to: 36 },
    Tested { chart: "ingress-nginx", series: (4, 15), up_to: 35 },
];

/// The release that kubelift takes from each series of a pod network, and the Kubernetes minor from which that is the
/// default. Its makers also test it on the minor before, so an upgrade moves it first.
pub const CNI_SERIES: &[(Cni, Version, u32)] = &[
    (Cni::Cilium, Version::new(1, 17, 18), 30),
    (Cni::Cilium, Version::new(1, 18, 12), 31),
    (Cni::Cilium, Version::new(1, 19, 6), 31),
    (Cni::Cilium, Version::new(1, 20, 0), 35),
    (Cni::Calico, Version::new(3, 30, 7), 31),
    (Cni::Calico, Version::new(3, 31, 7), 33),
    (Cni::Calico, Version::new(3, 32, 1), 36),
    (Cni::Flannel, Version::new(0, 28, 9), 31),
];

/// Oldest first. The last is the default.
pub fn cni_series(cni: Cni, kubernetes: Version) -> impl Iterator<Item = Version> {
    CNI_SERIES
        .iter()
        .filter(move |(of, _, from)| *of == cni && *from <= kubernetes.minor)
        .map(|(_, version, _)| *version)
}

const OLDER: [Minor; 5] = [
    Minor { patch: Version::new(1, 31, 14), pause: "3.10", removed_flags: &[], removed_gates: &[] },
    Minor {
        patch: Version::new(1, 32, 11),
        pause: "3.10",
        removed_flags: &[],
        removed_gates: &[
            "AllowServiceLBStatusOnNonLB",
            "CloudDualStackNodeIPs",
            "DRAControlPlaneController",
            "HPAContainerMetrics",
            "KMSv2",
            "KMSv2KDF",
            "LegacyServiceAccountTokenCleanUp",
            "MinDomainsInPodTopologySpread",
            "NewVolumeManagerReconstruction",
            "NodeOutOfServiceVolumeDetach",
            "ServerSideApply",
            "ServerSideFieldValidation",
            "StableLoadBalancerNodeSet",
            "ValidatingAdmissionPolicy",
            "ZeroLimitedNominalConcurrencyShares",
        ],
    },
    Minor {
        patch: Version::new(1, 33, 7),
        pause: "3.10",
        removed_flags: &[("kube-apiserver", &["cloud-config", "cloud-provider"])],
        removed_gates: &[
            "AppArmor",
            "AppArmorFields",
            "CPUManager",
            "DisableCloudProviders",
            "DisableKubeletCloudCredentialProviders",
            "EtcdLearnerMode",
            "JobPodFailurePolicy",
            "KubeProxyDrainingTerminatingNodes",
            "PDBUnhealthyPodEvictionPolicy",
            "PersistentVolumeLastPhaseTransitionTime",
            "VolumeCapacityPriority",
        ],
    },
    Minor {
        patch: Version::new(1, 34, 3),
        pause: "3.10.1",
        removed_flags: &[("kubelet", &["cloud-config", "register-schedulable"])],
        removed_gates: &["DevicePluginCDIDevices", "LegacySidecarContainers", "PodDisruptionConditions"],
    },
    Minor {
        patch: Version::new(1, 35, 0),
        pause: "3.10.1",
        removed_flags: &[("kubelet", &["pod-infra-container-image"])],
        removed_gates: &["SizeMemoryBackedVolumes"],
    },
];

const NEWEST: Minor = Minor {
    patch: Version::new(1, 36, 0),
    pause: "3.10.2",
    removed_flags: &[],
    removed_gates: &["CSIMigrationPortworx", "HonorPVReclaimPolicy", "InTreePluginPortworxUnregister"],
};

/// A minor newer than this data is taken to be like the newest.
pub fn of(version: Version) -> &'static Minor {
    OLDER.iter().find(|known| known.patch.minor >= version.minor).unwrap_or(&NEWEST)
}

pub fn is_known(version: Version) -> bool {
    version.minor <= NEWEST.patch.minor
}

/// The minors that an upgrade from `from` to `to` enters.
pub fn entered(from: Version, to: Version) -> impl Iterator<Item = &'static Minor> {
    OLDER.iter().chain([&NEWEST]).filter(move |known| from.minor < known.patch.minor && known.patch.minor <= to.minor)
}
