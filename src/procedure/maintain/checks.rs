//! What is checked before a maintenance.

use super::{Maintain, Reboot};
use crate::action::Target;
use crate::action::control_plane::static_pods;
use crate::action::host::balancer;
use crate::model::{Procedure, Route};
use crate::plan::{Drain, Finding};
use crate::procedure::checks::{self, drains, running};

pub fn all(maintain: &Maintain<'_>) -> Vec<Finding> {
    let (cluster, facts) = (maintain.cluster, maintain.facts);
    let mut findings =
        Vec::from_iter(running::no_cluster(cluster, facts).or_else(|| running::api_is_down(cluster, facts)));

    let Some(api) = &facts.api else { return findings };

    findings.extend(out_of_service(maintain));
    findings.extend((maintain.request.defrag && facts.has_external_etcd(cluster)).then(|| {
        Finding::error(
            "the cluster's etcd is external, and kubelift does not change it",
            "defragment its members with etcdctl",
        )
    }));
    findings.extend((maintain.request.defrag && maintain.chosen().all(|target| !target.node.control_plane)).then(
        || {
            Finding::error(
                "none of these nodes has a member of etcd to defragment",
                "name a control plane, or name no nodes to maintain all of them",
            )
        },
    ));
    findings.extend(maintain.left_out().filter(|node| !maintain.is_in_turn(node)).map(|node| {
        Finding::warning("the node is unreachable, not Ready or not deployed, and is left out")
            .fix("bring it back, and run this again")
            .on(&node.name)
    }));
    if let Some(record) = api.maintenance.as_ref().filter(|record| !record.done.is_empty()) {
        findings.push(Finding::warning(match maintain.record() {
            Some(_) => format!("this resumes an earlier run, which finished {} of the nodes", record.done.len()),
            None => "an earlier maintenance is unfinished, and this one replaces it".into(),
        }));
    }
    findings.extend(maintain.due().filter_map(|target| Some(outage(maintain, target)?.on(target.name()))));
    findings.extend(drains::obstacles(
        &facts.survey,
        &Vec::from_iter(maintain.drained()),
        Drain::of(cluster, Procedure::Maintain),
    ));
    findings.extend(drains::hooks(cluster).chain(checks::gaps(facts)));
    findings
}

/// A node that is still out of service stops every later run. Otherwise each run could take one more node down.
fn out_of_service(maintain: &Maintain<'_>) -> Vec<Finding> {
    let chosen = Vec::from_iter(maintain.chosen().map(Target::name));
    let is_down = |name| maintain.members().any(|target| target.name() == name && maintain.is_out(target));
    let others = maintain.cluster.nodes.iter().filter(|node| !chosen.contains(&&node.name));
    let out = others.filter(|node| maintain.is_in_turn(node) || is_down(&node.name)).map(|node| {
        let fix = match maintain.request.names(node) {
            true => {
                "if it is rebooting, run this again once it is up; else bring it back, or run `kubelift remove-node`"
            }
            false => &format!("add this node to the command, or {}", running::advice(maintain.cluster, maintain.facts)),
        };
        Finding::error("kubelift has taken this node out of service, and it has not come back", fix).on(&node.name)
    });
    out.collect()
}

fn outage(maintain: &Maintain<'_>, target: Target<'_>) -> Option<Finding> {
    let may_reboot = maintain.request.reboot != Reboot::Never;
    let is_the_way_in =
        matches!(maintain.cluster.endpoint.route, Route::Balancer(_) | Route::VirtualIp(_) | Route::Given(_));
    let holds_the_address = balancer::has_failover_hosts(target) && !balancer::has_keepalived_stopped(target);
    if holds_the_address && balancer::failover_hosts(target, maintain.facts).is_none() {
        let message = "no other balancer runs that could take its virtual IP";
        return Some(Finding::error(message, "bring another balancer back with `kubelift deploy`"));
    }
    if target.node.balancer && is_the_way_in && !balancer::has_failover_hosts(target) {
        let message =
            "no other host takes this balancer's address, so traffic through the balancer fails while it restarts";
        return Some(Finding::warning(message).fix("add a second balancer and a virtual IP in vrrp_ips"));
    }
    let message = "its API server stops without failing /readyz first, so some requests may fail when it reboots";
    (target.node.control_plane && may_reboot && !static_pods::shuts_down_gracefully(target))
        .then(|| Finding::warning(message))
}
