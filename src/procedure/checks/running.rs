//! Checks the inventory against a running cluster.

use std::collections::BTreeSet;

use crate::action::Target;
use crate::action::host::balancer;
use crate::facts::{Facts, Member, Standing, State, marks};
use crate::inventory::{FIXED, Live, NGINX, fixed_values};
use crate::model::{Cluster, NodeName, Procedure, Version};
use crate::plan::Finding;

pub fn running_cluster(cluster: &Cluster, facts: &Facts, asked: Version) -> Vec<Finding> {
    let mut findings = Vec::from_iter(api_is_down(cluster, facts));
    findings.extend(fixed_settings(cluster, &facts.live()));
    findings.extend(unlisted_nodes(cluster, facts));
    let half_made = Target::all(cluster, facts).filter(|target| target.host.standing() == Standing::PartialInit);
    findings
        .extend(half_made.clone().filter(|target| target.host.has_etcd_data()).flat_map(ranges_changed_during_init));
    findings.extend(half_made.filter(|_| facts.api.is_some()).map(|target| {
        let fix = format!("if you finished it by hand, remove {} there", marks::pending(marks::INIT));
        Finding::error("its kubeadm init is marked as unfinished, yet other control planes serve the cluster", fix)
            .on(target.name())
    }));

    findings.extend(other_ingress(cluster, facts));
    let adds_master = Target::all(cluster, facts).any(|target| target.node.control_plane && !target.host.is_member());
    findings.extend(
        foreign_proxies(cluster, facts, "add the new control plane to its upstream servers").filter(|_| adds_master),
    );
    let stale =
        Target::all(cluster, facts).flat_map(|target| target.host.stale_marks.iter().map(move |work| (target, work)));
    findings.extend(stale.map(|(target, work)| {
        Finding::warning(format!("its kubeadm {work} is marked as unfinished, but the node serves the cluster"))
            .on(target.name())
    }));
    let version = cluster.kubernetes.version;
    if asked != version {
        let message = format!("the cluster runs {version} and the inventory says {asked}; deploy keeps {version}");
        findings.push(Finding::warning(message).fix("to change the version, run `kubelift upgrade`"));
    }

    findings
}

/// A resumed init keeps etcd's data, in which Services and the Node may have addresses from the first ranges.
fn ranges_changed_during_init(target: Target<'_>) -> impl Iterator<Item = Finding> {
    let kubernetes = &target.cluster.kubernetes;
    let ranges = [
        ("podSubnet", "cluster-cidr", &kubernetes.pod_subnets),
        ("serviceSubnet", "service-cluster-ip-range", &kubernetes.service_subnets),
    ];
    ranges.into_iter().filter_map(move |(key, flag, wanted)| {
        let first = target.host.static_pod("kube-controller-manager")?.flag(flag)?.to_owned();
        let is_the_same = first.split(',').map(|range| range.parse().ok()).eq(wanted.iter().copied().map(Some));
        let message = format!("its unfinished kubeadm init began with services.kubeadm.networking.{key} {first}");
        let fix = format!("set {key} to {first} again; or run `kubelift reset`, and then deploy with the new range");
        (!is_the_same).then(|| Finding::error(message, fix).on(target.name()))
    })
}

/// A second ingress-nginx would conflict with the first over its ports and its ingress class.
fn other_ingress(cluster: &Cluster, facts: &Facts) -> Option<Finding> {
    let (api, addon) = (facts.api.as_ref()?, cluster.addons.iter().find(|addon| addon.name == NGINX)?);
    let is_there = api.releases.iter().any(|release| release.chart == "ingress-nginx")
        || api.daemon_sets.iter().any(|set| set.name == "ingress-nginx-controller");
    (is_there && api.release(&addon.namespace, NGINX).is_none()).then(|| {
        let fix = "remove the existing ingress-nginx; or, if it is a Helm release, name it under `plugins` with its \
            chart, values and `workload: kruise`";
        Finding::error(format!("the cluster has an ingress-nginx that is not plugins.{NGINX}"), fix)
    })
}

pub fn no_cluster(cluster: &Cluster, facts: &Facts) -> Option<Finding> {
    (facts.unusable.is_empty() && !facts.hosts.values().any(|host| host.is_control_plane()))
        .then(|| Finding::error("there is no cluster on these hosts", advice(cluster, facts)))
}

/// The command that resumes what is unfinished, or else a deploy.
pub fn advice(cluster: &Cluster, facts: &Facts) -> String {
    State::of(cluster, facts, Procedure::Read).advice()
}

pub fn api_is_down(cluster: &Cluster, facts: &Facts) -> Option<Finding> {
    let exists = Target::all(cluster, facts).any(|target| target.host.is_control_plane());
    (exists && facts.api.is_none()).then(|| {
        if let Some(lost) = lost_quorum(cluster, facts) {
            return lost;
        }
        if facts.needs_repair() {
            let message = "the API is down, and a control plane's restart was cut off: this plan only finishes \
                that restart";
            return Finding::warning(message).fix("run this again afterwards");
        }

        if facts.hosts.values().any(|host| host.has_expired) {
            return Finding::error("the control plane's certificates have expired", "run `kubelift certs renew`");
        }
        if facts.has_external_etcd(cluster) && !facts.hosts.values().any(|host| host.etcd.health.is_up()) {
            return Finding::error("no member of the external etcd answers as healthy", "see its members' logs");
        }
        let reason = facts.api_error.as_deref().unwrap_or("no API server is ready");
        Finding::error(
            format!("the cluster exists, but its API does not answer: {reason}"),
            "if its hosts have just started, try again in a minute; else see `journalctl -u kubelet` and \
             /var/log/pods there",
        )
    })
}

/// `None` if expired certificates or an interrupted restart explain the lost quorum, because those have other fixes.
pub fn lost_quorum(cluster: &Cluster, facts: &Facts) -> Option<Finding> {
    let answering = Target::all(cluster, facts)
        .filter_map(|target| Some((target.name(), target.host.etcd.revision_without_leader?)));
    let answering = Vec::from_iter(answering);
    let (newest, _) = answering.iter().rev().max_by_key(|(_, revision)| revision)?;
    let could_vote = facts
        .hosts
        .values()
        .filter(|host| host.etcd.revision_without_leader.is_some() || host.has_interrupted_restart());
    let is_repairable = facts.needs_repair() && 2 * could_vote.count() > cluster.masters().count();
    if is_repairable || facts.hosts.values().any(|host| host.etcd.health.may_serve() || host.has_expired) {
        return None;
    }
    let members = Vec::from_iter(answering.iter().map(|(name, revision)| format!("{name} (revision {revision})")));
    Some(Finding::error(
        format!(
            "etcd has lost its quorum: of {} control planes, these answer: {}",
            cluster.masters().count(),
            members.join(", ")
        ),
        format!(
            "start the other control planes, and check that they reach each other; if they are gone for good, run \
             `kubelift restore --from-node {newest}`, and then `kubelift deploy`"
        ),
    ))
}

/// The fix for a faulty etcd member.
pub fn advice_on(member: &Member, cluster: &Cluster, facts: &Facts) -> String {
    let id = member.id.parse::<u64>().map_or(member.id.clone(), |id| format!("{id:x}"));
    match cluster.masters().find(|node| member.is_on(node)) {
        _ if facts.has_external_etcd(cluster) => "see that etcd member's log".into(),
        Some(node) => format!("see /var/log/pods/kube-system_etcd-* on {}, or remove that node", node.name),
        None => format!("start that member, or run `etcdctl member remove {id}` in an etcd pod"),
    }
}

/// Requires a working API, for the commands that cannot finish an interrupted restart themselves.
pub fn needs_api(cluster: &Cluster, facts: &Facts) -> Option<Finding> {
    if facts.needs_repair() && lost_quorum(cluster, facts).is_none() {
        let fix = advice(cluster, facts);
        return Some(Finding::error("the API is down, and a control plane's restart was cut off", fix));
    }
    no_cluster(cluster, facts).or_else(|| api_is_down(cluster, facts))
}

pub fn fixed_settings(cluster: &Cluster, live: &Live) -> Vec<Finding> {
    fn list<T: ToString>(items: &[T]) -> String {
        items.iter().map(T::to_string).collect::<Vec<_>>().join(",")
    }
    let kubernetes = &cluster.kubernetes;
    let settings = [
        (
            "networking.podSubnet",
            live.pod_subnets.as_deref().map(list),
            list(&kubernetes.pod_subnets),
            "pods have addresses in it",
        ),
        (
            "networking.serviceSubnet",
            live.service_subnets.as_deref().map(list),
            list(&kubernetes.service_subnets),
            "Services have addresses in it",
        ),
        (
            "controlPlaneEndpoint",
            live.endpoint.as_ref().map(|endpoint| endpoint.to_string()),
            cluster.endpoint.address.to_string(),
            "every node's credentials name it",
        ),
    ];
    let changed = settings.into_iter().filter_map(|(key, live, wanted, reason)| {
        let live = live.filter(|live| *live != wanted)?;
        let message =
            format!("services.kubeadm.{key} cannot change from {live} to {wanted} on a running cluster: {reason}");
        Some(Finding::error(message, format!("set it to {live}, or leave it out")))
    });
    changed.collect()
}

pub fn unlisted<'a>(cluster: &Cluster, facts: &'a Facts) -> Vec<&'a NodeName> {
    let listed: BTreeSet<&NodeName> = cluster.kubernetes_nodes().map(|node| &node.name).collect();
    facts.api.iter().flat_map(|api| api.nodes.keys()).filter(|name| !listed.contains(name)).collect()
}

fn unlisted_nodes(cluster: &Cluster, facts: &Facts) -> impl Iterator<Item = Finding> {
    unlisted(cluster, facts).into_iter().map(|name| {
        Finding::warning("this Node is not in the inventory, and is left alone")
            .fix("add it to `nodes`, or remove it with `kubelift remove-node`")
            .on(name)
    })
}

/// More settings that cannot change after init. An upgrade skips this check, because it uses the stored configuration.
pub fn fixed_at_init(cluster: &Cluster, live: &Live) -> Vec<Finding> {
    let wanted = fixed_values(&cluster.kubernetes.cluster_configuration, &cluster.kubernetes.kubelet);
    let changed = FIXED.iter().zip(live.fixed.iter().zip(wanted)).filter(|(_, (live, wanted))| *live != wanted);
    let refuse = |((path, _, reason), (live, wanted)): (&(&str, &str, &str), (&String, String))| {
        let message = format!("services.{path} cannot change from {live} to {wanted} on a running cluster: {reason}");
        Finding::error(message, format!("set it to {live}, or leave it out"))
    };
    changed.map(refuse).chain(moved_etcd(cluster, live)).collect()
}

pub fn moved_etcd(cluster: &Cluster, live: &Live) -> Option<Finding> {
    let (message, fix) = match (live.has_external_etcd?, cluster.kubernetes.external_etcd().is_some()) {
        (true, false) => (
            "the cluster's etcd is external, and the inventory does not say so",
            "copy etcd.external from the ConfigMap kubeadm-config to services.kubeadm, as \
             `kubelift config import` does",
        ),
        (false, true) => {
            ("the cluster's etcd runs on its control planes, and cannot move", "remove services.kubeadm.etcd.external")
        }
        _ => return None,
    };
    Some(Finding::error(message, fix))
}

/// Warns of workers whose local API proxy another tool configures. `change` is what the operator must do to each proxy.
pub fn foreign_proxies(cluster: &Cluster, facts: &Facts, change: &str) -> Option<Finding> {
    let proxy = facts.local_proxy?;
    let is_foreign = |target: Target<'_>| {
        target.node.is_only_a_worker() && target.host.is_member() && balancer::local_proxy(target).is_none()
    };
    Target::all(cluster, facts).any(is_foreign).then(|| {
        Finding::warning(format!(
            "some workers reach the API through a proxy at {proxy} that kubelift does not configure"
        ))
        .fix(format!(
            "afterwards, edit the proxy on each of those workers: {change}. Kubespray's proxy is configured \
            in /etc/nginx/nginx.conf"
        ))
    })
}

/// Refuses other runtimes: kubelift would install, configure and query a containerd that runs none of the node's pods.
pub fn other_runtimes(facts: &Facts) -> impl Iterator<Item = Finding> {
    facts.api.iter().flat_map(|api| &api.nodes).filter_map(|(name, node)| {
        let message = format!(
            "its containers run with {}, and kubelift works only with containerd",
            node.other_runtime.as_ref()?
        );
        Some(Finding::error(message, "move the node to containerd first").on(name))
    })
}
