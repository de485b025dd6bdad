//! Whether the cluster can do without these nodes.

use super::Removal;
use crate::action::Target;
use crate::model::{Host, Node, Procedure, Route};
use crate::plan::{Drain, Finding};
use crate::procedure::checks::{self, drains, running};

pub fn all(removal: &Removal<'_>) -> Vec<Finding> {
    let Removal { before, after, facts, .. } = *removal;
    let mut findings: Vec<Finding> = checks::inventory(after).chain(running::needs_api(before, facts)).collect();
    findings.extend(quorum(removal));
    findings.extend(endpoint(removal));
    let loses_master = after.masters().count() < before.masters().count();
    findings.extend(
        running::foreign_proxies(after, facts, "take the removed control plane out of its upstream servers")
            .filter(|_| loses_master),
    );
    if facts.api.is_some() && removal.api_node().is_none() {
        let message = "no control-plane node that stays has a ready API server";
        findings.push(Finding::error(message, "first add a control plane with `kubelift deploy`, or bring one back"));
    }
    let drained: Vec<Target<'_>> =
        removal.leaving().filter(|target| facts.node(target.name()).is_some_and(|node| node.ready)).collect();
    findings.extend(drains::obstacles(&facts.survey, &drained, Drain::of(before, Procedure::RemoveNode)));
    findings.extend(drains::stranded_volumes(before, facts, removal.names));
    if !after.nodes.iter().any(|node| node.worker) && before.nodes.iter().any(|node| node.worker) {
        findings.push(Finding::warning("no worker stays, so ordinary pods will not run"));
    }
    findings.extend(drains::hooks(before).filter(|_| !drained.is_empty()).chain(checks::gaps(facts)));
    findings
}

fn quorum(removal: &Removal<'_>) -> Option<Finding> {
    if removal.facts.has_external_etcd(removal.before) {
        return None;
    }
    let Some(etcd) = &removal.facts.etcd else {
        let unknown = Finding::error("no healthy etcd member answers", "try again when etcd is healthy");
        return removal.facts.api.as_ref().map(|_| unknown);
    };
    let leaving = removal.leaving_members();
    let error = etcd.check_quorum_without(&leaving).err().filter(|_| !leaving.is_empty())?;
    Some(Finding::error(error.to_string(), "bring the unhealthy etcd members back, or remove their nodes first"))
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
        .map(|node| Finding::error("every node reaches the API through this node", fix).on(&node.name))
        .collect()
}
