//! Whether nodes can leave, and whether their hosts are ours to reset.

use std::collections::BTreeSet;

use super::membership::CLEAR_IT;
use crate::action::Target;
use crate::facts::{Facts, Member, Standing};
use crate::model::{Cluster, Host, Node, Route};
use crate::plan::Finding;
use crate::procedure::remove_node::Removal;

pub fn all(removal: &Removal<'_>) -> Vec<Finding> {
    let Removal { before, after, facts, .. } = *removal;
    let mut findings = super::access_to(facts, |_| false, before);
    for finding in
        findings.iter_mut().filter(|finding| finding.nodes.iter().all(|node| facts.unusable.contains_key(node)))
    {
        finding.fix = Some(match finding.nodes.iter().any(|node| removal.names.contains(node)) {
            true => "it leaves the cluster all the same, and its host keeps its keys and data: wipe it before it is on the network again".into(),
            false => "run `kubelift deploy` once it is back".into(),
        });
    }
    findings.extend(super::running::needs_api(before, facts));
    findings.extend(super::membership(after, facts));
    findings.extend(super::adoption(after, facts, false));
    findings.extend(super::pod_network::unfinished_migration(facts));
    findings.extend(quorum(removal));
    findings.extend(endpoint(removal));
    if facts.api.is_some() && removal.api_node().is_none() {
        let message = "no control-plane node that stays has a ready API server";
        findings.push(Finding::error(message, "add one with `kubelift deploy`, or bring one back, first"));
    }
    let ca = removal.api_node().and_then(|api_node| api_node.host.ca.as_deref());
    let others = removal.leaving().filter_map(|target| Some((target, not_ours(target, ca)?)));
    findings.extend(
        others.map(|(target, why)| Finding::warning(format!("{why}, so the host is left as it is")).on(target.name())),
    );
    let drained: Vec<Target<'_>> =
        removal.leaving().filter(|target| facts.node(target.name()).is_some_and(|node| node.ready)).collect();
    findings.extend(super::drains::obstacles(&facts.survey, &drained, removal.drain));
    if !after.nodes.iter().any(|node| node.worker) && before.nodes.iter().any(|node| node.worker) {
        findings.push(Finding::warning("no worker stays, so ordinary pods will not run"));
    }
    findings.extend(super::gaps(facts));
    findings
}

fn quorum(removal: &Removal<'_>) -> Option<Finding> {
    let all = removal.facts.etcd_members();
    if all.is_empty() && removal.facts.api.is_some() {
        return Some(Finding::error("no healthy etcd member answers", "try again when etcd is healthy"));
    }
    let staying: Vec<&Member> = removal.staying_members().filter(|member| !member.learner).collect();
    let down: Vec<&str> =
        staying.iter().filter(|member| !removal.is_healthy(member)).map(|member| member.name.as_str()).collect();
    (removal.staying_members().count() < all.len() && 2 * down.len() >= staying.len()).then(|| {
        let message = format!(
            "etcd would lose its quorum: of the {} members that stay, these are not healthy: {}",
            staying.len(),
            down.join(", ")
        );
        Finding::error(message, "bring those back, or remove them first")
    })
}

fn endpoint(removal: &Removal<'_>) -> Vec<Finding> {
    let endpoint = &removal.after.endpoint;
    let gone = removal.before.nodes.iter().filter(|node| removal.names.contains(&node.name));
    let is_it = |node: &&Node| {
        let host = &endpoint.address.host;
        endpoint.route == Route::Given(node.internal_address)
            || [Host::from(node.internal_address), node.address.clone()].contains(host)
            || endpoint.route == Route::Unmanaged && host.to_string() == node.name.as_str()
    };
    let fix =
        "point control_plane.internal elsewhere and deploy; an endpoint that is the node's own address cannot move";
    gone.filter(is_it)
        .map(|node| Finding::error("every node reaches the API through this one", fix).on(&node.name))
        .collect()
}

/// Why the host must not be reset. `ca` is the cluster's, where that is known.
pub fn not_ours(target: Target<'_>, ca: Option<&str>) -> Option<String> {
    let (host, name) = (target.host, target.cluster.name.to_string());
    match (host.mark(), host.standing()) {
        (Some(mark), _) if mark.cluster != name => Some(format!("it is part of another cluster, {}", mark.cluster)),
        (_, Standing::Foreign) => Some("it holds the files or the etcd data of another cluster".into()),
        (None, Standing::Clean) => None,
        (None, _) => Some("it is part of a cluster that kubelift did not deploy".into()),
        _ if host.ca.is_some() && ca.is_some() && host.ca.as_deref() != ca => {
            Some("it is part of another cluster of the same name".into())
        }
        _ => None,
    }
}

pub fn for_reset(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let mut findings = super::access_to(facts, |_| false, cluster);
    // With two CAs among the hosts there is no telling which of them the operator means.
    let ca = facts.hosts.values().filter_map(|host| host.ca.as_deref()).collect::<BTreeSet<_>>().first().copied();
    let fix = format!("take it out of the inventory, or adopt its cluster with `kubelift deploy --adopt`; {CLEAR_IT}");
    let refused = Target::all(cluster, facts)
        .filter_map(|target| Some(Finding::error(not_ours(target, ca)?, &fix).on(target.name())));
    findings.extend(refused);
    let unrecorded = Target::all(cluster, facts).filter(|target| {
        target.host.mark().is_some() && target.host.is_member() && target.host.ledger("created").is_empty()
    });
    findings.extend(unrecorded.map(|target| {
        Finding::warning("it has no record of the programs and packages that kubelift installed, so those stay")
            .on(target.name())
    }));
    let unlisted = super::running::unlisted(cluster, facts).into_iter();
    findings.extend(
        unlisted
            .map(|name| Finding::warning("this Node is not in the inventory, and its host is left as it is").on(name)),
    );
    findings
}
