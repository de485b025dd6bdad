//! What would block a rotation, or be locked out by it.

use crate::action::Target;
use crate::facts::{Facts, NodeFacts, Rotated};
use crate::model::{CONTROL_PLANE_LABEL, Cluster, NodeName};
use crate::plan::Finding;
use crate::procedure::checks::{self, drains, running};
use crate::procedure::health;
use crate::support::certificate::Certificate;

/// The rotation, a component, its flag, and the file in the certificates directory that the rotation replaces for it.
const FLAGS: [(Rotated, &str, &str, &str); 11] = [
    (Rotated::Cas, "kube-apiserver", "client-ca-file", "ca.crt"),
    (Rotated::Cas, "kube-apiserver", "kubelet-certificate-authority", "ca.crt"),
    (Rotated::Cas, "kube-apiserver", "requestheader-client-ca-file", "front-proxy-ca.crt"),
    (Rotated::Cas, "kube-apiserver", "tls-cert-file", "apiserver.crt"),
    (Rotated::Cas, "kube-controller-manager", "cluster-signing-cert-file", "ca.crt"),
    (Rotated::Cas, "kube-controller-manager", "root-ca-file", "ca.crt"),
    (Rotated::Cas, "etcd", "trusted-ca-file", "etcd/ca.crt"),
    (Rotated::Cas, "etcd", "peer-trusted-ca-file", "etcd/ca.crt"),
    (Rotated::TokenKey, "kube-apiserver", "service-account-key-file", "sa.pub"),
    (Rotated::TokenKey, "kube-apiserver", "service-account-signing-key-file", "sa.key"),
    (Rotated::TokenKey, "kube-controller-manager", "service-account-private-key-file", "sa.key"),
];

pub fn all(cluster: &Cluster, facts: &Facts, rotated: Rotated) -> Vec<Finding> {
    let mut findings =
        Vec::from_iter(running::no_cluster(cluster, facts).or_else(|| running::api_is_down(cluster, facts)));
    let Some(api) = &facts.api else { return findings };
    let masters = Target::all(cluster, facts).filter(|target| target.host.is_control_plane());
    let has_begun = masters.clone().any(|master| master.host.rotation_stage(rotated).is_some());
    for master in masters {
        let own = if has_begun { Vec::new() } else { foreign_keys(master, rotated) };
        let down = health::api_serving_fault(master).filter(|_| !master.host.has_interrupted_restart());
        let down = down
            .map(|(_, message)| Finding::error(message, "a rotation needs every control plane; see `kubelift status`"));
        findings.extend(own.into_iter().chain(down).map(|finding| finding.on(master.name())));
    }
    let is_reached = |name: &NodeName| facts.hosts.get(name).is_some_and(|host| host.is_member());
    let absent = api.nodes.iter().filter(|(name, _)| !is_reached(name));
    findings.extend(absent.filter_map(|(name, live)| Some(absence(cluster, name, live, rotated)?.on(name))));
    findings.extend((rotated == Rotated::Cas && facts.has_external_etcd(cluster)).then(|| {
        Finding::warning("etcd is external, so its CA and the API servers' certificate for it stay as they are")
            .fix("replace those with the tool that manages etcd")
    }));
    findings.extend(drains::hooks(cluster).chain(checks::gaps(facts)));
    findings
}

/// Finds keys and CAs that kubelift must not replace.
fn foreign_keys(master: Target<'_>, rotated: Rotated) -> Vec<Finding> {
    let pki = master.certificates_dir();
    let moved = FLAGS.iter().filter(|(of, ..)| *of == rotated).filter_map(|(_, component, flag, file)| {
        let pod = master.host.static_pod(component)?;
        let own = pod.flag(flag).filter(|own| !own.is_empty() && *own != format!("{pki}/{file}"))?;
        let message = format!("{component}'s --{flag} is {own}, and a rotation replaces only {pki}/{file}");
        Some(Finding::error(message, "take that flag out of the inventory, or replace these files yourself"))
    });
    let mut findings = Vec::from_iter(moved);
    if rotated == Rotated::Cas {
        let fix = "have that CA's owner issue the new certificates";
        let keyless = master.damage().keyless.into_iter();
        findings.extend(
            keyless.map(|name| Finding::error(format!("{pki}/{name}.key is not there, so that CA is external"), fix)),
        );
        let all = Certificate::all_in(master.host.ca_certificates.as_deref().unwrap_or_default().as_bytes());
        findings.extend((all.len() > 1 || all.iter().any(|ca| !ca.is_self_issued)).then(|| {
            Finding::error(
                format!("{pki}/ca.crt is from another CA or holds several, and a rotation would drop those CAs"),
                fix,
            )
        }));
    }
    findings
}

/// A node that is off can be brought back later, but a running node would be locked out with its pods still running.
fn absence(cluster: &Cluster, name: &NodeName, live: &NodeFacts, rotated: Rotated) -> Option<Finding> {
    let why = if cluster.node(name).is_some() { "is out of reach over SSH" } else { "is not in the inventory" };
    if live.ready || live.is_in_turn() || live.labels.contains_key(CONTROL_PLANE_LABEL) {
        let fix =
            "add the node to the inventory and make it reachable over SSH, or take it out with `kubelift remove-node`";
        return Some(Finding::error(format!("this node {why}, and the rotation would lock it out"), fix));
    }
    (rotated == Rotated::Cas).then(|| {
        Finding::warning("this node is down, and keeps its certificate from the old CA")
            .fix("once it is up, `kubelift certs renew` brings it back")
    })
}
