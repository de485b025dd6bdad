//! What differs between Kubernetes minors. `cargo lab refresh` raises the patches here. A new minor needs a new entry,
//! and its lines in `manifest/removed_apis.rs`.

use std::ops::RangeInclusive;

use jiff::civil::{Date, date};

use super::{Cni, Version};

/// A major and a minor.
pub type Series = (u32, u32);

pub struct Minor {
    /// The patch release that an upgrade passes through, if the mirror does not say which patch is the latest.
    pub patch: Version,
    pub end_of_life: Date,
    /// The tag of the pause image that this kubeadm pulls.
    pub pause: &'static str,
    /// Flags that this minor has removed, by component. Needed only for minors newer than those in `known.txt`.
    pub removed_flags: &'static [(&'static str, &'static [&'static str])],
}

/// The first minor whose kubeadm reads v1beta4.
pub const OLDEST: u32 = 31;
/// `kubeadm upgrade apply` has phases that can be skipped.
pub const UPGRADE_PHASES_FROM: u32 = 32;
/// kubeadm waits for every static pod that it makes.
pub const AWAITS_ALL_PODS_FROM: u32 = 33;
/// A kubelet's restart no longer makes its pods unready (KEP-4781).
pub const KEEPS_PODS_READY_FROM: u32 = 35;
/// This version's kubeadm fails at the end of an upgrade on a node whose kubelet has no flags left.
pub const UNFIT_FOR_UPGRADES: Version = Version::new(1, 35, 0);
/// Each minor whose kubeadm moves etcd to its next minor, with the etcd version that every member must run first.
pub const ETCD_MOVES: [(u32, Version); 2] = [(34, Version::new(3, 5, 32)), (ETCD_3_7_FROM, Version::new(3, 6, 11))];
pub const ETCD_3_7_FROM: u32 = 37;
/// kubeadm writes the flags of etcd 3.6, whatever the tag of the etcd image.
pub const ETCD_3_6_FLAGS_FROM: u32 = 36;
/// The kubelet refuses `--pod-infra-container-image`, which earlier kubeadms wrote.
pub const NO_PAUSE_FLAG_FROM: u32 = 35;
/// From this minor on, kubeadm no longer mounts this directory into the controller manager.
pub const NO_FLEXVOLUME_FROM: (u32, &str) = (36, "/usr/libexec/kubernetes/kubelet-plugins/volume/exec");
/// The kubelet refuses cgroup v1 unless `failCgroupV1` is false.
pub const CGROUP_V2_FROM: u32 = 35;
/// containerd 1.x is deprecated from the first of these minors, and stops working at the second.
pub const CONTAINERD_2_FROM: (u32, u32) = (35, 38);
/// From each of these Kubernetes minors on: the oldest and the newest containerd series that containerd's project lists
/// for it.
const CONTAINERD_SERIES: [(u32, Series, Series); 4] =
    [(OLDEST, (1, 6), (2, 1)), (35, (1, 7), (2, 2)), (36, (2, 2), (2, 3)), (37, (2, 3), (2, 4))];
/// Pods with different SELinux labels can no longer share a volume on one node (KEP-1710).
pub const SELINUX_MOUNT_FROM: u32 = 37;
/// Once any admission policy has evaluated a condition, a patch cannot contain a list or map copied from the object.
pub const LITERAL_PATCHES_FROM: u32 = 37;
/// Cilium needs the kernel's BTF.
pub const CILIUM_BTF_FROM: Version = Version::new(1, 19, 3);
/// MutatingAdmissionPolicy is beta and off by default from the first of these minors, and stable from the second.
pub const ADMISSION_POLICIES_FROM: (u32, u32) = (34, 36);
/// How many minors a kubelet may be behind the API servers.
pub const KUBELET_LAG: u32 = 3;

/// The last Kubernetes minor on which upstream tests one release series of a chart.
pub struct Tested {
    pub chart: &'static str,
    pub series: Series,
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
    Tested { chart: "tigera-operator", series: (3, 33), up_to: 37 },
    Tested { chart: "ingress-nginx", series: (4, 15), up_to: 35 },
];

/// The release that kubelift uses from each series of a pod network, and the Kubernetes minor from which that release
/// is the default. Upstream also tests it on the previous minor, so an upgrade moves the pod network first.
pub const CNI_SERIES: &[(Cni, Version, u32)] = &[
    (Cni::Cilium, Version::new(1, 17, 18), 30),
    (Cni::Cilium, Version::new(1, 18, 17), 31),
    (Cni::Cilium, Version::new(1, 19, 11), 31),
    (Cni::Cilium, Version::new(1, 20, 5), 35),
    (Cni::Calico, Version::new(3, 30, 7), 31),
    (Cni::Calico, Version::new(3, 31, 7), 33),
    (Cni::Calico, Version::new(3, 32, 3), 36),
    (Cni::Flannel, Version::new(0, 28, 10), 31),
];

/// Oldest first. The last is the default.
pub fn cni_series(cni: Cni, kubernetes: Version) -> impl Iterator<Item = Version> {
    CNI_SERIES
        .iter()
        .filter(move |(of, _, from)| *of == cni && *from <= kubernetes.minor)
        .map(|(_, version, _)| *version)
}

const OLDER: [Minor; 6] = [
    Minor { patch: Version::new(1, 31, 14), end_of_life: date(2025, 11, 11), pause: "3.10", removed_flags: &[] },
    Minor { patch: Version::new(1, 32, 13), end_of_life: date(2026, 2, 28), pause: "3.10", removed_flags: &[] },
    Minor { patch: Version::new(1, 33, 13), end_of_life: date(2026, 6, 28), pause: "3.10", removed_flags: &[] },
    Minor { patch: Version::new(1, 34, 13), end_of_life: date(2026, 10, 27), pause: "3.10.1", removed_flags: &[] },
    Minor {
        patch: Version::new(1, 35, 11),
        end_of_life: date(2027, 2, 28),
        pause: "3.10.1",
        removed_flags: &[("kubelet", &["pod-infra-container-image"])],
    },
    Minor { patch: Version::new(1, 36, 7), end_of_life: date(2027, 6, 28), pause: "3.10.2", removed_flags: &[] },
];

const NEWEST: Minor = Minor {
    patch: Version::new(1, 37, 3),
    end_of_life: date(2027, 10, 28),
    pause: "3.10.2",
    removed_flags: &[
        ("kube-controller-manager", &["concurrent-service-syncs"]),
        (
            "kubelet",
            &[
                "application-metrics-count-limit",
                "boot-id-file",
                "container-hints",
                "containerd",
                "containerd-namespace",
                "enable-load-reader",
                "event-storage-age-limit",
                "event-storage-event-limit",
                "global-housekeeping-interval",
                "log-cadvisor-usage",
                "machine-id-file",
                "storage-driver-buffer-duration",
                "storage-driver-db",
                "storage-driver-host",
                "storage-driver-password",
                "storage-driver-secure",
                "storage-driver-table",
                "storage-driver-user",
            ],
        ),
    ],
};

/// A minor that is newer than this table is assumed to behave like the newest one in it.
pub fn of(version: Version) -> &'static Minor {
    OLDER.iter().find(|known| known.patch.minor >= version.minor).unwrap_or(&NEWEST)
}

pub fn is_known(version: Version) -> bool {
    version.minor <= NEWEST.patch.minor
}

pub fn up_to(minor: u32) -> impl Iterator<Item = &'static Minor> {
    OLDER.iter().chain([&NEWEST]).filter(move |known| known.patch.minor <= minor)
}

/// The minor of the etcd 3 that kubeadm of this version brings.
pub fn etcd_series(kubernetes: Version) -> u32 {
    let moves = ETCD_MOVES.into_iter().rfind(|(from, _)| *from <= kubernetes.minor);
    moves.map_or(5, |(_, before)| before.minor + 1)
}

/// A warning if this version's minor is past its end of life.
pub fn end_of_life(version: Version, today: Date) -> Option<String> {
    let end = of(version).end_of_life;
    (is_known(version) && end < today).then(|| {
        format!("Kubernetes 1.{} reached its end of life on {end}, and gets no more security fixes", version.minor)
    })
}

/// The etcd version that every member must reach before etcd can move from `present` to the minor of `wanted`. `None`
/// if no such step is needed.
pub fn etcd_before(present: Version, wanted: Version) -> Option<Version> {
    let mut latest = ETCD_MOVES.into_iter().map(|(_, latest)| latest);
    latest.find(|latest| present < *latest && latest.minor < wanted.minor)
}

/// The series of containerd that are listed for this version.
pub fn containerd_series(kubernetes: Version) -> RangeInclusive<Series> {
    let listed = CONTAINERD_SERIES.into_iter().rfind(|(from, ..)| *from <= kubernetes.minor);
    let (_, oldest, newest) = listed.unwrap_or(CONTAINERD_SERIES[0]);
    oldest..=newest
}
