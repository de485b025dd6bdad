//! Approves the serving certificates that kubelets ask for with `serverTLSBootstrap`. Kubernetes itself never does.

use std::net::IpAddr;

use crate::action::{Target, with_clients};
use crate::facts::Facts;

use crate::plan::Step;
use crate::support::digest::hex;
use crate::support::shell::template;

pub fn are_asked_for(target: Target<'_>) -> bool {
    target.cluster.kubernetes.asks_for_serving_certificates(target.node)
}

/// Approves only requests that name nothing but the node's own name and addresses.
pub fn approve(api_node: Target<'_>, target: Target<'_>, facts: &Facts) -> Option<Step> {
    let has_one = target.host.is_member() && target.host.has_serving_certificate;
    if !are_asked_for(target) || has_one && !facts.node(target.name()).is_some_and(|live| live.awaits_approval) {
        return None;
    }
    let (name, addresses) = (target.name().as_str(), addresses(target));
    let octets = |address: &IpAddr| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    // The DER encodings of a dNSName (tag 0x82) and an iPAddress (tag 0x87).
    let entries = [("82", name.as_bytes().to_vec())].into_iter().chain(addresses.iter().map(|it| ("87", octets(it))));
    let entries = entries.map(|(tag, bytes)| format!("{tag}{:02x}{}", bytes.len(), hex(&bytes)).to_uppercase());
    let shown = Vec::from_iter(addresses.iter().map(IpAddr::to_string)).join(", ");
    let script = with_clients()
        .include(template!("cluster/approve.sh"))
        .note(format!("Approves that kubelet's own requests, if they name nothing but {name}, {shown}"))
        .command(["approve_until_served".to_owned(), name.into()].into_iter().chain(entries));
    let fix = "see `kubectl get csr`; if the request has other names or addresses that do belong to the node, \
        approve it yourself";
    Some(api_node.run("Approve the kubelet's serving certificate", script).fix(fix))
}

pub fn addresses(target: Target<'_>) -> Vec<IpAddr> {
    let addresses = [Some(target.node.internal_address), target.node.address.ip(), target.second_address()];
    Vec::from_iter(indexmap::IndexSet::<IpAddr>::from_iter(addresses.into_iter().flatten()))
}
