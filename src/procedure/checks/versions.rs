//! What a Kubernetes version requires of a host and of etcd, for both deploys and upgrades.

use crate::action::Target;
use crate::action::control_plane::next_manifests::etcd_tag;
use crate::action::host::{kubelet, packages};
use crate::facts::pinned_etcd;
use crate::manifest::each;
use crate::model::{Passthrough, Patch, Version, minors};
use crate::plan::Finding;

/// Checks the host against the Kubernetes version of `target.cluster`.
pub fn of_host(target: Target<'_>) -> impl Iterator<Item = Finding> {
    cgroups(target).into_iter().chain(containerd(target))
}

fn cgroups(target: Target<'_>) -> Option<Finding> {
    let kubernetes = &target.cluster.kubernetes;
    let opts_in = |settings: &Passthrough| settings.get("failCgroupV1").is_some_and(|fail| *fail == false);
    let is_patched = |patch: &Patch| matches!(patch, Patch::Kubelet(settings) if opts_in(settings));
    // An upgrade goes by what the node has, and a join by the inventory.
    let settings = if target.host.is_member() { kubelet::settings(target) } else { kubernetes.kubelet.clone() };
    let is_accepted = (opts_in(&settings) || target.node.select(&kubernetes.patches).any(is_patched))
        && kubernetes.ignored_checks.covers("SystemVerification");
    (kubernetes.version.minor >= minors::CGROUP_V2_FROM && !target.host.cgroup_v2 && !is_accepted).then(|| {
        Finding::error(
            format!("it uses cgroup v1, which Kubernetes refuses from 1.{}", minors::CGROUP_V2_FROM),
            "move it to cgroup v2; or set failCgroupV1 to false in services.kubeadm_patches.kubelet, \
             and add SystemVerification to services.kubeadm_flags.ignorePreflightErrors",
        )
    })
}

fn containerd(target: Target<'_>) -> Option<Finding> {
    let (kubernetes, version) = (target.cluster.kubernetes.version, packages::containerd(target)?);
    let ((deprecated, removed), oldest) = (minors::CONTAINERD_2_FROM, *minors::containerd_series(kubernetes).start());
    let fix = "install a later containerd, such as Docker's package containerd.io, and name it in \
        services.packages.associations";
    if version.major < 2 && kubernetes.minor >= deprecated {
        let message = format!("its containerd is {version}, and 1.x does not work from Kubernetes 1.{removed}");
        return Some(if kubernetes.minor >= removed {
            Finding::error(message, fix)
        } else {
            Finding::warning(message).fix(fix)
        });
    }
    ((version.major, version.minor) < oldest).then(|| {
        let (major, minor) = oldest;
        Finding::warning(format!(
            "its containerd is {version}, and for Kubernetes 1.{} the containerd project lists only \
             {major}.{minor} and later",
            kubernetes.minor
        ))
        .fix(fix)
    })
}

/// `configuration` is the ClusterConfiguration from which kubeadm of `version` will write etcd's manifest.
pub fn of_etcd(configuration: &Passthrough, version: Version) -> Vec<Finding> {
    let (pinned, mut findings) = (pinned_etcd(configuration), Vec::new());
    if let Some(pinned) = pinned.filter(|pinned| pinned.minor < 6 && version.minor >= minors::ETCD_3_6_FLAGS_FROM) {
        findings.push(Finding::error(
            format!(
                "etcd is pinned to {}, which does not know the flags that kubeadm {version} writes",
                etcd_tag(pinned)
            ),
            "set services.kubeadm.etcd.local.imageTag to a 3.6 release; on a running cluster, deploy that first",
        ));
    }
    let flags = configuration.get("etcd").into_iter().flat_map(|etcd| each(&etcd["local"]["extraArgs"]));
    let experimental = flags.filter_map(|flag| flag["name"].as_str()).filter(|name| name.starts_with("experimental-"));
    let is_3_7 = pinned.map_or(version.minor >= minors::ETCD_3_7_FROM, |pinned| pinned.minor >= 7);
    findings.extend(experimental.filter(|_| is_3_7).map(|name| {
        let fix = "replace that flag in services.kubeadm.etcd.local.extraArgs; on a running cluster, deploy that first";
        Finding::error(format!("etcd 3.7 no longer takes the flag --{name}"), fix)
    }));
    findings
}
