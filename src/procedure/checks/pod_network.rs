//! Checks the inventory's pod network against the hosts, and against the running pod network.

use crate::action::addons::{helm, plugins};
use crate::action::{Target, network};
use crate::facts::Facts;
use crate::model::{Addon, Cilium, Cluster, Cni, OsFamily, minors, version_in};
use crate::plan::Finding;

const CILIUM_KERNEL: (u32, u32) = (5, 10);
/// RHEL 8 backports what Cilium needs to its 4.18 kernel.
const CILIUM_RHEL_KERNEL: (u32, u32) = (4, 18);

/// Whether the inventory may install a pod network. With Cilium turned off, any add-on or plugin could be one.
pub fn is_expected(cluster: &Cluster) -> bool {
    cluster.network.cni.is_some() || !cluster.addons.is_empty() || !cluster.plugins.is_empty()
}

pub fn for_deploy(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let network = &cluster.network;
    let mut findings = Vec::new();
    if !is_expected(cluster) {
        let message = "the inventory turns Cilium off and names no other pod network, so the nodes will stay NotReady";
        findings.push(Finding::warning(message).fix("add a pod network under `plugins`"));
    }
    let is_migrating = facts.api.as_ref().is_some_and(|api| api.migration.is_some());
    if network.cni == Some(Cni::Cilium) || is_migrating {
        let new =
            Target::all(cluster, facts).filter(|target| target.node.runs_kubernetes() && !target.host.is_member());
        findings.extend(new.filter_map(old_kernel));
    }
    let can_announce = network.cilium.announces_addresses() && network::managed(cluster, facts) == Some(Cni::Cilium);
    if !network.cilium.load_balancer_addresses.is_empty() && !can_announce {
        let message = "plugins.cilium.loadBalancerAddresses is not applied: it needs a Cilium that kubelift has \
            installed and that replaces kube-proxy";
        findings.push(
            Finding::warning(message).fix("on a running cluster, complete all three stages of `kubelift migrate-cni`"),
        );
    }
    if is_migrating {
        let message = "the cluster is between stages 1 and 2 of a migration, so its pod networks and Kubernetes' \
            settings are left as they are";
        findings.push(
            Finding::warning(message)
                .fix("run `kubelift migrate-cni` to continue; it moves any new node to Cilium first"),
        );
        return findings;
    }
    let (Some(running), Some(wanted)) = (network.cni, network.wanted) else { return findings };
    let is_own_release = network::addons(cluster, facts).iter().any(|addon| addon.is_cni)
        || plugins::all(cluster, facts).any(|plugin| plugin.is_cni);
    if running != wanted && !is_own_release && (network.is_named || running != Cni::Other) {
        let fix = match (running, wanted) {
            (Cni::Calico | Cni::Flannel, Cni::Cilium) => "to move it to Cilium, run `kubelift migrate-cni`",
            _ => {
                "name the running pod network in the inventory: `kubelift migrate-cni` moves only from Calico or \
                 Flannel to Cilium"
            }
        };
        let wanted = if wanted == Cni::Other { "the inventory's own".to_owned() } else { wanted.to_string() };
        findings.push(
            Finding::warning(format!("the cluster runs {running} and keeps it; {wanted} is not installed")).fix(fix),
        );
    } else if network.is_named && !is_own_release {
        findings.push(Finding::warning(format!("kubelift did not install {running} here, so it is left as it is")));
    }
    if network::managed(cluster, facts) == Some(Cni::Cilium)
        && let Some(addon) = network::addon(cluster, facts, Cni::Cilium, None)
    {
        findings.extend(version_jump(cluster, facts));
        let is_current = helm::is_current(cluster, facts, &addon);
        if !is_current {
            findings.extend(conflicts(&addon));
            findings.extend(super::companions::of_cilium(cluster, &addon));
        }
        let is_moving =
            facts.release(&addon).is_none_or(|release| Some(&release.chart_version) != addon.version.as_ref());
        let nodes = Target::all(cluster, facts)
            .filter(|target| target.node.runs_kubernetes() && (is_moving || !target.host.is_member()));
        findings.extend(nodes.filter_map(|target| lack_of_btf(target, &addon)));
    }
    findings.extend(super::companions::of_other_networks(cluster, facts));
    let cilium = &network.cilium;
    findings.extend(match (running, cilium.asked_replacement, cilium.replaces_kube_proxy) {
        (Cni::Cilium, Some(true), false) => {
            Some(Finding::warning("kube-proxy runs, and deploy does not replace it").fix("run `kubelift migrate-cni`"))
        }
        (Cni::Cilium, Some(false), true) => Some(Finding::error(
            "plugins.cilium.kubeProxyReplacement is false, but the cluster has no kube-proxy to serve its Services",
            "set it to true, or leave it out",
        )),
        _ => None,
    });
    findings
}

pub fn conflicts(cilium: &Addon) -> Vec<Finding> {
    let found = Cilium::conflicts(&cilium.values, cilium.version.as_deref().and_then(version_in)).into_iter();
    let fix = "change that value. A value that needs kubeProxyReplacement has to wait until `kubelift migrate-cni` \
        has replaced kube-proxy";
    found
        .map(|it| {
            Finding::error(format!("Cilium would not start: plugins.cilium.values.{} {}", it.key, it.problem), fix)
        })
        .collect()
}

/// Cilium's maintainers test upgrades and rollbacks only between consecutive minors.
pub fn version_jump(cluster: &Cluster, facts: &Facts) -> Option<Finding> {
    let (release, wanted) = (facts.api.as_ref()?.release_of(Cni::Cilium)?, cluster.network.cilium.chart.version?);
    let running = version_in(&release.chart_version).filter(|_| cluster.network.cilium.chart.chart.has_versions())?;
    let change = format!("Cilium would go from {running} to {wanted}");
    let through = |minor: u32| {
        format!("set plugins.cilium.version to the latest {}.{minor} first, and deploy that", running.major)
    };
    match i64::from(wanted.minor) - i64::from(running.minor) {
        2.. => {
            Some(Finding::error(format!("{change}, and may move only one minor at a time"), through(running.minor + 1)))
        }
        ..=-2 => {
            Some(Finding::error(format!("{change}, and may move only one minor at a time"), through(running.minor - 1)))
        }
        1 if !release.is_deployed() => {
            Some(Finding::error(format!("{change}, but its last change did not finish"), through(running.minor)))
        }
        -1 => Some(
            Finding::warning(format!("{change}, an older minor"))
                .fix("first remove anything that uses the newer minor's features"),
        ),
        _ => None,
    }
}

pub fn old_kernel(target: Target<'_>) -> Option<Finding> {
    let kernel = target.host.kernel;
    let is_backported = target.host.platform.family == OsFamily::Rhel && kernel == CILIUM_RHEL_KERNEL;
    (kernel < CILIUM_KERNEL && !is_backported).then(|| {
        let message = format!(
            "its kernel is {}.{}, and Cilium needs {}.{}",
            kernel.0, kernel.1, CILIUM_KERNEL.0, CILIUM_KERNEL.1
        );
        Finding::error(message, "boot a newer kernel, or use plugins.flannel").on(target.name())
    })
}

pub fn lack_of_btf(target: Target<'_>, cilium: &Addon) -> Option<Finding> {
    let version = version_in(cilium.version.as_deref()?).filter(|version| *version >= minors::CILIUM_BTF_FROM)?;
    (!target.host.has_btf).then(|| {
        let message = format!("its kernel has no BTF, which Cilium {version} needs");
        let fix = "boot a kernel with CONFIG_DEBUG_INFO_BTF; or name an earlier Cilium in plugins.cilium.version, \
            such as a 1.18";
        Finding::error(message, fix).on(target.name())
    })
}
