//! The pod network as an add-on, and the parts of a migration to Cilium.

pub mod agents;
pub mod calico;
pub mod cilium;
pub mod flannel;
pub mod kube_proxy;
pub mod load_balancers;
pub mod probe;
pub mod record;
pub mod switch;

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use serde_json::Value;

use super::addons::helm;
use super::host::images;
use super::{Target, with_clients};
use crate::facts::{Facts, Release, Wanted};
use crate::model::{Addon, Cluster, Cni, Node, Passthrough, Version, minors, version_in};
use crate::plan::{Step, Transition};
use crate::support::shell::{Script, template};
use crate::support::yaml::overlay;

/// The pod network where kubelift installs it, and then the user's add-ons. Never a second pod network.
pub fn addons(cluster: &Cluster, facts: &Facts) -> Vec<Addon> {
    let has_one = facts.has_pod_network();
    let is_ours = |addon: &Addon| facts.release(addon).is_some_and(Release::is_ours);
    let own = cluster.addons.iter().filter(|addon| !addon.is_cni || !has_one || is_ours(addon));
    managed(cluster, facts).and_then(|cni| addon(cluster, facts, cni, None)).into_iter().chain(own.cloned()).collect()
}

/// The pod network that kubelift manages. `None` if a manifest or someone else's Helm installed it, and during a
/// migration.
pub fn managed(cluster: &Cluster, facts: &Facts) -> Option<Cni> {
    let network = &cluster.network;
    let cni = network.cni.filter(|cni| network.wanted == Some(*cni) && *cni != Cni::Other)?;
    let Some(api) = &facts.api else { return Some(cni) };
    let is_ours = match api.release_of(cni) {
        Some(release) => release.is_ours(),
        None => api.agents(cni).is_none(),
    };
    (is_ours && api.migration.is_none()).then_some(cni)
}

/// The pod network's versions to install, in order, before the cluster becomes `next`: the latest patch of the current
/// minor, and then one minor at a time.
pub fn moves(next: &Cluster, facts: &Facts) -> Vec<Version> {
    let found = managed(next, facts).and_then(|cni| Some((cni, next.network.chart(cni)?, release(facts, cni)?)));
    let Some((cni, chart, release)) = found else { return Vec::new() };
    let present = version_in(&release.chart_version);
    let Some(present) = present.filter(|_| chart.version.is_none() && chart.chart.has_versions()) else {
        return Vec::new();
    };
    let later = minors::cni_series(cni, next.kubernetes.version).filter(|version| *version > present);
    (!release.is_deployed()).then_some(present).into_iter().chain(later).collect()
}

/// The pod network as an add-on. `version` defaults to the inventory's, then the running one, then kubelift's default.
pub fn addon(cluster: &Cluster, facts: &Facts, cni: Cni, version: Option<Version>) -> Option<Addon> {
    let (chart, release) = (cluster.network.chart(cni)?, release(facts, cni));
    let running = release.and_then(|release| version_in(&release.chart_version));
    let version = version.or(chart.version).or(running).or(minors::cni_series(cni, cluster.kubernetes.version).last());
    let version = version.filter(|_| chart.chart.has_versions());
    let ours = match cni {
        Cni::Cilium => cilium::values(cluster, release, version),
        Cni::Calico => calico::values(cluster, release),
        Cni::Flannel | Cni::Other => flannel::values(cluster),
    };
    let mut values = Passthrough::new();
    overlay(&mut values, ours);
    overlay(&mut values, chart.values.clone().into());
    if cni == Cni::Flannel {
        overlay(&mut values, flannel::interfaces(cluster, facts, release));
    }
    let spelled =
        |version: Version| if cni == Cni::Cilium { version.to_string().replace('v', "") } else { version.to_string() };
    let (name, namespace) =
        release.map_or((cni.key(), &chart.namespace), |release| (&release.name, &release.namespace));
    let addon = Addon::new(name, chart.chart.clone(), namespace);
    Some(Addon {
        version: version.map(spelled),
        values,
        priority: i64::MIN,
        is_cni: true,
        access: chart.access.clone(),
        ..addon
    })
}

/// The agent's image, which every node pulls.
pub fn wanted(cluster: &Cluster, addon: &Addon) -> Option<Wanted> {
    let image = addon.values.get("image").unwrap_or(&Value::Null);
    let tag =
        addon.version.as_ref().filter(|_| addon.network() == Some(Cni::Cilium)).map(|version| format!("v{version}"))?;
    let repository = image["repository"].as_str().unwrap_or("quay.io/cilium/cilium");
    let name = image["override"]
        .as_str()
        .map_or(format!("{repository}:{}", image["tag"].as_str().unwrap_or(&tag)), str::to_owned);
    images::image(cluster, &name, "plugins.cilium.values.image")
}

/// Any add-on, with what the chart of a pod network needs before and after it.
pub fn install(api_node: Target<'_>, facts: &Facts, addon: &Addon) -> Vec<Step> {
    let steps = helm::install(api_node, facts, addon);
    if addon.network() != Some(Cni::Calico) {
        return steps;
    }
    if steps.is_empty() {
        return Vec::from_iter(calico::await_unfinished_rollout(api_node, facts));
    }
    calico::definitions(api_node, addon)
        .into_iter()
        .flatten()
        .chain(steps)
        .chain(calico::await_components(api_node, facts, addon))
        .collect()
}

/// Updates `facts` as if the add-on were installed, for planning the steps that follow.
pub fn assume_installed(cluster: &Cluster, facts: &mut Facts, cni: Cni, addon: &Addon) {
    let release = helm::projected(cluster, facts, addon, cni.chart_name());
    if let Some(api) = &mut facts.api {
        api.releases.retain(|other| other.chart != release.chart);
        api.releases.push(release);
    }
}

/// Removes the pod network's objects, and waits until no agent is left that could write to a host again.
pub fn remove(api_node: Target<'_>, facts: &Facts, cni: Cni) -> [Step; 3] {
    let (namespace, name) = release(facts, cni).map_or(("", ""), |release| (&release.namespace, &release.name));
    let script =
        || with_clients().include(template!("cluster/gone.sh")).include(template!("cluster/remove-network.sh"));
    let call = |verb: &str| format!("{verb}_{}", cni.key());
    let fix = "`kubectl describe` on what is named above shows what blocks its deletion; a finalizer has to be \
        removed by the operator that set it";
    [
        api_node
            .run(format!("Remove {cni}"), script().command([&call("remove"), namespace, name]))
            .fix(fix)
            .destroys(format!("{cni}, with its settings and policies"))
            .leaves(Transition::NetworkRemoved(cni)),
        Step::wait(format!("no agent of {cni} is left"), api_node.name(), 300, script().command([call("gone")])),
        api_node
            .run(format!("Remove {cni}'s definitions, and its marks on the Nodes"), script().command([call("forget")]))
            .destroys(format!("{cni}, with its settings and policies"))
            .leaves(Transition::NetworkRemoved(cni)),
    ]
}

/// `range` is that network's pod range.
pub fn clear_host(target: Target<'_>, cni: Cni, range: IpNet) -> Step {
    let script = clear(Script::new().include(template!("host/clear-network.sh")), cni, Some(&range));
    let what = format!("{cni}'s files, links, routes and rules");
    target
        .run(format!("Clear {what}"), remove_routes(script, target, &[range]))
        .destroys(what)
        .leaves(Transition::NetworkCleared)
}

pub fn clear(script: Script, cni: Cni, range: Option<&IpNet>) -> Script {
    let paths = match cni {
        Cni::Calico => "/var/lib/calico, /run/calico, /var/log/calico, /sys/fs/bpf/calico",
        Cni::Cilium => {
            "/run/cilium, /sys/fs/bpf/cilium, /sys/fs/bpf/tc/globals/cilium_*, /etc/sysctl.d/99-zzz-override_cilium.conf"
        }
        Cni::Flannel | Cni::Other => "/run/flannel, /var/lib/cni/flannel, /var/lib/cni/networks/cbr0",
    };
    let script = script.note(format!("Deletes {paths}, and {cni}'s files in /etc/cni/net.d and /opt/cni/bin"));
    script.command([format!("clear_{}", cni.key())].into_iter().chain(range.map(IpNet::to_string)))
}

/// Removes the routes to pod ranges through other nodes. The network's other routes disappear with its interfaces, and
/// routes through any other gateway are not the cluster's.
pub fn remove_routes(mut script: Script, target: Target<'_>, ranges: &[IpNet]) -> Script {
    let addresses = |node: &Node| [Some(node.internal_address), node.address.ip()];
    let nodes: BTreeSet<IpAddr> = target.cluster.kubernetes_nodes().flat_map(addresses).flatten().collect();
    for node in nodes.iter().filter(|node| node.is_ipv6() || target.host.network.gateways.contains(node)) {
        for range in ranges.iter().filter(|range| range.addr().is_ipv6() == node.is_ipv6()) {
            let family = if node.is_ipv6() { "-6" } else { "-4" };
            script =
                script.command(["ip", family, "route", "flush", "root", &range.to_string(), "via", &node.to_string()]);
        }
    }
    script
}

fn release(facts: &Facts, cni: Cni) -> Option<&Release> {
    facts.api.as_ref()?.release_of(cni)
}
