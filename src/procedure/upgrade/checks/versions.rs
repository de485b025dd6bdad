//! The version skew policy, and what the target version requires of a host.

use std::collections::BTreeSet;

use crate::action::Target;
use crate::action::host::binaries;
use crate::facts::Selinux;
use crate::manifest::scheduling::admission;
use crate::model::{Cni, containerd, minors};
use crate::plan::Finding;
use crate::procedure::checks::{pod_network, versions};
use crate::procedure::upgrade::Upgrade;

pub fn skew(upgrade: &Upgrade<'_>) -> Vec<Finding> {
    let (facts, goal) = (upgrade.facts, upgrade.goal.kubernetes.version);
    let versions = facts.control_plane_versions(upgrade.goal);
    let (Some(oldest), Some(newest)) = (versions.iter().min(), versions.iter().max()) else { return Vec::new() };
    if upgrade.is_back() {
        return Vec::new();
    }
    if let Some(trial) = facts.trial_version().filter(|trial| goal.minor < trial.minor) {
        let fix =
            format!("`kubelift upgrade --rollback` ends the trial, and `kubelift upgrade --to {trial}` completes it");
        return vec![Finding::error(format!("{trial} is on trial, and {goal} is an earlier minor"), fix)];
    }
    if goal < *newest {
        let message = format!("the control plane is at {newest}, and kubeadm cannot downgrade it to {goal}");
        let fix = format!(
            "`kubelift upgrade --rollback --to {goal}` goes back; \
             or set services.kubeadm.kubernetesVersion to {newest} or later"
        );
        return vec![Finding::error(message, fix)];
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
            findings
                .push(Finding::error(format!("there is no upgrade path from {reached} to {hop}"), "check the version"));
        }
        if hop == minors::UNFIT_FOR_UPGRADES && *newest < hop {
            let message =
                format!("kubeadm {hop} can fail at the end of an upgrade, after every control plane has been upgraded");
            findings.push(Finding::error(message, "choose a later patch, also in the mirror's stable-1.35.txt"));
        }
        reached = hop;
    }
    let rolled: BTreeSet<_> = upgrade.rolled().map(Target::name).collect();
    for (name, kubelet) in
        facts.api.iter().flat_map(|api| &api.nodes).filter_map(|(name, node)| Some((name, node.kubelet?)))
    {
        if kubelet.minor > goal.minor {
            let fix =
                format!("`kubelift upgrade --rollback --to {goal}` downgrades that kubelet; or choose a later version");
            findings.push(Finding::error(format!("its kubelet, {kubelet}, is newer than {goal}"), fix).on(name));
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
    let mut findings = Vec::new();
    for target in upgrade.rolled() {
        let mut found = Vec::from_iter(versions::of_host(target));
        if target.host.packages.contains("kubelet") {
            let message =
                "its kubelet came from a package, whose files will be replaced without the package manager's knowledge";
            found.push(Finding::warning(message).fix("hold the packages kubeadm, kubelet and kubectl"));
        }
        found.extend(selinux_mount(upgrade, target));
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
    let addons = upgrade.addons().concat();
    if let Some(cilium) = addons.iter().rfind(|addon| addon.network() == Some(Cni::Cilium)) {
        let nodes = Target::all(upgrade.goal, upgrade.facts).filter(|target| target.host.is_member());
        findings.extend(nodes.filter_map(|target| pod_network::lack_of_btf(target, cilium)));
    }
    findings
}

/// An upgrade does not apply the inventory's settings, but `containerRuntimeEndpoint` shows which runtime the nodes
/// use.
pub fn runtime(upgrade: &Upgrade<'_>) -> Option<Finding> {
    let socket = upgrade.goal.kubernetes.kubelet.get("containerRuntimeEndpoint")?.as_str()?;
    (!socket.is_empty() && !containerd::is_default_socket(socket)).then(|| {
        Finding::error(
            format!("the kubelets' runtime is at {socket}, and kubelift works only with containerd"),
            "move the nodes to containerd first",
        )
    })
}

fn selinux_mount(upgrade: &Upgrade<'_>, target: Target<'_>) -> Option<Finding> {
    let from = minors::SELINUX_MOUNT_FROM;
    let enters = target.host.binary("kubelet")?.minor < from && from <= upgrade.goal.kubernetes.version.minor;
    (enters && target.host.selinux != Selinux::Disabled).then(|| {
        let message = format!(
            "it has SELinux, and from 1.{from} pods with different SELinux labels cannot share a \
            volume on one node"
        );
        Finding::warning(message).fix(
            "give such pods `seLinuxChangePolicy: Recursive`; on 1.36, the controller \
            manager's selinux-warning-controller finds them",
        )
    })
}

pub fn scheduling_policy(upgrade: &Upgrade<'_>) -> Option<Finding> {
    let (from, stored) = (minors::LITERAL_PATCHES_FROM, upgrade.facts.admission.objects.get(admission::GATE)?);
    (upgrade.goal.kubernetes.version.minor >= from && admission::copies_from_the_pod(stored)).then(|| {
        let message = format!(
            "the enforced scheduling policies are stored in a form with which Kubernetes 1.{from} refuses new pods"
        );
        Finding::error(message, "run `kubelift deploy` first, which stores them in the new form")
    })
}
