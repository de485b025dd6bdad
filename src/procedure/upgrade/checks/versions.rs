//! The skew policy, and what the target asks of a host.

use std::collections::BTreeSet;

use crate::action::Target;
use crate::action::host::{binaries, kubelet};
use crate::model::{Patch, minors};
use crate::plan::Finding;
use crate::procedure::upgrade::{Upgrade, route};

pub fn skew(upgrade: &Upgrade<'_>) -> Vec<Finding> {
    let (facts, goal) = (upgrade.facts, upgrade.goal.kubernetes.version);
    let versions = route::control_plane_versions(upgrade.goal, facts);
    let (Some(oldest), Some(newest)) = (versions.iter().min(), versions.iter().max()) else { return Vec::new() };
    if goal < *newest {
        let message = format!("the control plane is at {newest}, and kubeadm cannot downgrade it to {goal}");
        return vec![Finding::error(
            message,
            format!("set services.kubeadm.kubernetesVersion to {newest} or later, or pass --to"),
        )];
    }
    let mut findings = Vec::new();
    if oldest.minor < minors::OLDEST {
        findings.push(Finding::error(
            format!("the cluster runs {oldest}"),
            format!("bring it to 1.{} with kubeadm first", minors::OLDEST),
        ));
    }
    let mut reached = *oldest;
    for hop in upgrade.hops.iter().map(|hop| hop.kubernetes.version) {
        if hop.major != reached.major || hop.minor > reached.minor + 1 {
            findings.push(Finding::error(format!("there is no step from {reached} to {hop}"), "check the version"));
        }
        reached = hop;
    }
    let rolled: BTreeSet<_> = upgrade.rolled().map(Target::name).collect();
    for (name, kubelet) in
        facts.api.iter().flat_map(|api| &api.nodes).filter_map(|(name, node)| Some((name, node.kubelet?)))
    {
        if kubelet.minor > goal.minor {
            findings.push(
                Finding::error(format!("its kubelet, {kubelet}, is newer than {goal}"), "choose a later version")
                    .on(name),
            );
        } else if kubelet.minor.saturating_add(minors::KUBELET_LAG) < goal.minor && !rolled.contains(name) {
            let message =
                format!("its kubelet would stay at {kubelet}, more than {} minors behind {goal}", minors::KUBELET_LAG);
            findings.push(
                Finding::error(message, "upgrade or remove that node first, or choose an earlier version").on(name),
            );
        }
    }
    findings
}

pub fn host_limits(upgrade: &Upgrade<'_>) -> Vec<Finding> {
    let goal = upgrade.goal.kubernetes.version;
    let mut findings = Vec::new();
    for target in upgrade.rolled() {
        let mut found = Vec::new();
        if goal.minor >= minors::CGROUP_V2_FROM && !target.host.cgroup_v2 && !accepts_cgroup_v1(target) {
            found.push(Finding::error(
                format!("it uses cgroup v1, which Kubernetes refuses from 1.{}", minors::CGROUP_V2_FROM),
                "move it to cgroup v2; or set failCgroupV1 to false in services.kubeadm_patches.kubelet, \
                 and add SystemVerification to services.kubeadm_flags.ignorePreflightErrors",
            ));
        }
        let (deprecated, removed) = minors::CONTAINERD_2_FROM;
        if let Some(containerd) =
            target.host.binary("containerd").filter(|version| version.major < 2 && goal.minor >= deprecated)
        {
            let (message, fix) = (
                format!("its containerd is {containerd}, and 1.x does not work from Kubernetes 1.{removed}"),
                "install containerd 2",
            );
            found.push(if goal.minor >= removed {
                Finding::error(message, fix)
            } else {
                Finding::warning(message).fix(fix)
            });
        }
        if target.host.packages.contains("kubelet") {
            let message =
                "its kubelet came from a package, whose files will be replaced without the package manager's knowledge";
            found.push(Finding::warning(message).fix("hold the packages kubeadm, kubelet and kubectl"));
        }
        let pinned = upgrade.hops.iter().flat_map(|cluster| {
            binaries::unversioned_sources(Target { cluster, ..target }).map(|file| (file, cluster.kubernetes.version))
        });
        found.extend(pinned.map(|(file, version)| {
            let message = format!(
                "services.thirdparties gets {} from {}, which does not name {version}",
                file.destination, file.source
            );
            Finding::error(
                message,
                "write {{ services.kubeadm.kubernetesVersion }} in that source, or use registry.thirdparties",
            )
        }));
        findings.extend(found.into_iter().map(|finding| finding.on(target.name())));
    }
    findings
}

fn accepts_cgroup_v1(target: Target<'_>) -> bool {
    let opts_in =
        |settings: &crate::model::Passthrough| settings.get("failCgroupV1").is_some_and(|fail| *fail == false);
    let patched = target
        .node
        .select(&target.cluster.kubernetes.patches)
        .any(|patch| matches!(patch, Patch::Kubelet(settings) if opts_in(settings)));
    (patched || opts_in(&kubelet::settings(target)))
        && target.cluster.kubernetes.ignored_checks.covers("SystemVerification")
}
