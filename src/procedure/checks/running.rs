//! The inventory against a cluster that runs already.

use std::collections::BTreeSet;

use crate::component::{Target, policies};
use crate::facts::{Facts, Standing, marks};
use crate::inventory::{Cluster, NGINX, NodeName, POLICY_FOLDER, Version};
use crate::plan::Finding;

pub fn running_cluster(cluster: &Cluster, facts: &Facts, asked: Version) -> Vec<Finding> {
    let mut findings = Vec::from_iter(api_is_down(cluster, facts));
    findings.extend(fixed_settings(cluster, facts));
    findings.extend(unlisted_nodes(cluster, facts));
    findings.extend(facts.api.as_ref().and_then(|api| super::stored::unapplied(cluster, api)));
    let half_made = Target::all(cluster, facts).filter(|target| target.host.standing() == Standing::PartialInit);
    findings.extend(half_made.filter(|_| facts.api.is_some()).map(|target| {
        let fix = format!("if that was finished by hand, remove {} there", marks::pending("init"));
        Finding::error("its kubeadm init is marked as unfinished, yet other control planes serve the cluster", fix)
            .on(target.name())
    }));
    let stale = Target::all(cluster, facts)
        .filter(|target| target.host.is_member() && policies::write(*target).next().is_some());
    findings.extend(stale.map(|target| {
        Finding::warning("services.audit or rbac.pss differs from what this API server has, and is not applied")
            .fix("deploy does not reconfigure a running control plane: undo the change, or make it by hand")
            .on(target.name())
    }));
    findings.extend(missing_policies(cluster, facts));
    findings.extend(other_ingress(cluster, facts));
    // Without the list of members, the data of one that still counts for the quorum could be cleared.
    let rejoins = Target::all(cluster, facts)
        .find(|target| target.host.standing() == Standing::PartialJoin && target.host.has_etcd_data());
    if let Some(target) = rejoins.filter(|_| facts.etcd_members().is_empty()) {
        findings.push(
            Finding::error(
                "its join is unfinished, and no healthy etcd member answers",
                "try again when etcd is healthy",
            )
            .on(target.name()),
        );
    }
    let version = cluster.kubernetes.version;
    if asked != version {
        let message = format!("the cluster runs {version} and the inventory says {asked}; deploy keeps {version}");
        findings.push(Finding::warning(message).fix("to change the version, run `kubelift upgrade`"));
    }
    if facts.hosts.values().filter_map(|host| host.api_server).any(|running| running != version) {
        findings.push(Finding::error("an upgrade of the control plane is unfinished", "run `kubelift upgrade` first"));
    }
    findings
}

/// A joining control plane takes its flags from the cluster, and its files from the inventory.
fn missing_policies(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let joins = Target::all(cluster, facts).any(|target| target.node.control_plane && !target.host.is_member());
    let flags = facts
        .api
        .iter()
        .filter(|_| joins)
        .filter_map(|api| api.cluster_configuration.get("apiServer")?["extraArgs"].as_array());
    let files =
        flags.flatten().filter_map(|flag| flag["value"].as_str()?.strip_prefix(POLICY_FOLDER)?.strip_prefix('/'));
    let missing = files.filter(|file| cluster.policies.files.iter().all(|(name, _)| name != file));
    let finding = |file| {
        let message =
            format!("the cluster's API servers read {file}, which the inventory no longer gives a new control plane");
        Finding::error(message, "put services.audit.cluster_policy or rbac.pss back")
    };
    missing.map(finding).collect()
}

/// A second one would want the first one's ports and class.
fn other_ingress(cluster: &Cluster, facts: &Facts) -> Option<Finding> {
    let (api, addon) = (facts.api.as_ref()?, cluster.addons.iter().find(|addon| addon.name == NGINX)?);
    let is_there = api.releases.iter().any(|release| release.chart == "ingress-nginx")
        || api.daemon_sets.iter().any(|set| set.name == "ingress-nginx-controller");
    (is_there && api.release(&addon.namespace, NGINX).is_none()).then(|| {
        let fix = "remove that one; or, if it is a Helm release, name it under `plugins` with its chart, values and `workload: kruise`";
        Finding::error(format!("the cluster has an ingress-nginx that is not plugins.{NGINX}"), fix)
    })
}

pub fn no_cluster(facts: &Facts) -> Option<Finding> {
    (facts.unusable.is_empty() && !facts.hosts.values().any(|host| host.is_control_plane()))
        .then(|| Finding::error("there is no cluster on these hosts", "run `kubelift deploy`"))
}

pub fn api_is_down(cluster: &Cluster, facts: &Facts) -> Option<Finding> {
    let exists = Target::all(cluster, facts).any(|target| target.host.is_control_plane());
    (exists && facts.api.is_none()).then(|| {
        let reason = facts.api_error.as_deref().unwrap_or("no API server is ready");
        Finding::error(
            format!("the cluster exists, but its API does not answer: {reason}"),
            "if its hosts have just started, try again in a minute; else see `journalctl -u kubelet` and /var/log/pods there",
        )
    })
}

pub fn fixed_settings(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    fn list<T: ToString>(items: &[T]) -> String {
        items.iter().map(T::to_string).collect::<Vec<_>>().join(",")
    }
    let (live, kubernetes) = (facts.live(), &cluster.kubernetes);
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
            live.endpoint.map(|endpoint| endpoint.to_string()),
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
            .fix("add it to `nodes`, or remove it")
            .on(name)
    })
}
