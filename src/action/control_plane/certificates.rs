//! The control plane's certificates.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

use super::{kubeadm_config, manifests};

use crate::action::{Target, with_clients};
use crate::facts::{Interrupted, marks};
use crate::manifest::each;
use crate::model::Cluster;
use crate::model::kubeadm_files::CA_CHAIN;
use crate::plan::{Step, Write};

use crate::support::shell::{Script, template};
use jiff::{SignedDuration, Timestamp};

const RENEWED_WITHIN: SignedDuration = SignedDuration::from_hours(90 * 24);

/// The names that the inventory asks for, beyond kubeadm's own.
pub fn extra_names(cluster: &Cluster) -> Vec<String> {
    let server = cluster.kubernetes.cluster_configuration.get("apiServer").unwrap_or(&Value::Null);
    each(&server["certSANs"]).filter_map(Value::as_str).map(str::to_owned).collect()
}

/// Gives the API server a certificate with the inventory's names, which it loads without a restart.
pub fn rename(target: Target<'_>) -> Vec<Step> {
    let (present, wanted) = (&target.host.api_names, names(target));
    if present.is_empty() || *present == wanted {
        return Vec::new();
    }
    let lines = |sign: char, of: &BTreeSet<String>, but: &BTreeSet<String>| {
        of.difference(but).map(|name| format!("{sign}{name}\n")).collect::<String>()
    };
    let issue =
        ["beside_the_ca", "kubeadm", "init", "phase", "certs", "apiserver", "--config", manifests::CONFIGURATION];
    let changes = lines('-', present, &wanted) + &lines('+', &wanted, present);
    vec![
        manifests::write_configuration(target),
        Step {
            changes,
            ..target.run(
                "Issue the API server's certificate with other names",
                tools()
                    .note(format!("Replaces apiserver.crt and apiserver.key in {}", target.certificates_dir()))
                    .command(issue),
            )
        },
        are_served(target, false),
    ]
}

/// Renews the files only. The pending marker stays until the control plane has loaded the new certificates.
pub fn renew(target: Target<'_>) -> [Step; 2] {
    let start = with_clients().include(template!("cluster/certificates.sh")).command(["ca_is_valid"]);
    let (file, script) = renewal(target, start);
    let file = Write { marker: Some(marks::pending(marks::CERTIFICATES)), ..file };
    [Step::write(target.name(), file), target.run("Renew the certificates and the kubeconfigs", script)]
}

/// kubeadm's configuration file, and `start` with the renewal commands appended.
pub(super) fn renewal(target: Target<'_>, start: Script) -> (Write, Script) {
    const FILE: &str = "/run/kubelift/renewal.yaml";
    let version = target.host.binary("kubeadm").unwrap_or(target.cluster.kubernetes.version);
    let script =
        renew_all(start, FILE).command(["sync", "--file-system", "/etc/kubernetes", target.certificates_dir()]);
    (Write::new(FILE, renewal_settings(target, &version.to_string())), script)
}

pub(super) fn renew_all(script: Script, configuration: &str) -> Script {
    with_renewing(script)
        .command(["renewing", "kubeadm", "certs", "renew", "all", "--config", configuration])
        .note("Renews /root/.kube/config too, if that is a copy of admin.conf")
}

pub(super) fn with_renewing(script: Script) -> Script {
    script.include(template!("cluster/chain.sh")).include(template!("cluster/renewing.sh"))
}

/// Appends the CA chain to apiserver.crt. For a script in which kubeadm has just reissued that certificate.
pub fn add_chain(script: Script, target: Target<'_>) -> Script {
    script
        .include(template!("cluster/chain.sh"))
        .command(["add_chain", &format!("{}/apiserver.crt", target.certificates_dir())])
}

/// Copies the CA chain to a control plane that joins a cluster whose CA has been rotated.
pub fn copy_chain(target: Target<'_>) -> Option<Step> {
    let mut masters = target.facts.masters_of(target.cluster).filter(|(_, host)| host.is_control_plane());
    let chain = masters.find_map(|(_, host)| host.ca_chain.as_ref()).filter(|_| target.node.control_plane)?;
    Some(Step::write(
        target.name(),
        Write::new(format!("{}/{CA_CHAIN}", target.certificates_dir()), format!("{chain}\n")),
    ))
}

/// Whether a run that changes the node anyway should renew its certificates. Short-lived certificates are not renewed
/// in the first third of their validity.
pub fn are_due(target: Target<'_>) -> bool {
    let margin = RENEWED_WITHIN.min(target.cluster.kubernetes.certificate_validity() / 3 * 2);
    target.host.renewable_expiry.is_some_and(|end| Timestamp::now().duration_until(end) < margin)
        || target.host.is_interrupted(&Interrupted::Certificates)
}

/// Takes a `version` because kubeadm would otherwise look one up online, and the cluster's is unknown while the API is
/// down.
pub(super) fn renewal_settings(target: Target<'_>, version: &str) -> String {
    let mut configuration = target.cluster.kubernetes.cluster_configuration.clone();
    configuration.retain(|key, _| {
        ["apiVersion", "kind", "encryptionAlgorithm", "certificateValidityPeriod"].contains(&key.as_str())
    });
    // With an external etcd declared, kubeadm leaves etcd's certificates alone.
    configuration.extend(
        target
            .has_external_etcd()
            .then(|| ("etcd".into(), json!({ "external": { "endpoints": ["https://localhost:2379"] } }))),
    );
    configuration.insert("certificatesDir".into(), target.certificates_dir().into());
    configuration.insert("kubernetesVersion".into(), version.into());
    kubeadm_config::for_phases(target, configuration.into())
}

pub fn are_served(target: Target<'_>, by_etcd_too: bool) -> Step {
    let server = target.host.api_address(target.node);
    let etcd = [(2379, "etcd/server.crt"), (2380, "etcd/peer.crt")]
        .map(|(port, file)| (SocketAddr::new(server.ip(), port), file));
    let served = [(server, "apiserver.crt")]
        .into_iter()
        .chain(etcd.into_iter().filter(|_| by_etcd_too && !target.has_external_etcd()));
    let script = served.fold(tools(), |script, (address, file)| script.command(["serves", &address.to_string(), file]));
    Step::wait("the new certificate is the one served", target.name(), 120, script)
}

pub fn note_loaded(target: Target<'_>) -> Step {
    target.finish(marks::CERTIFICATES, "Note that they are loaded", Script::new())
}

/// The names in the API server's certificate, as kubeadm derives them.
fn names(target: Target<'_>) -> BTreeSet<String> {
    let (cluster, kubernetes) = (target.cluster, &target.cluster.kubernetes);

    let service = kubernetes.service_subnets.first().and_then(|range| range.hosts().find(|ip| *ip != range.network()));
    let own = ["kubernetes", "kubernetes.default", "kubernetes.default.svc", target.name().as_str()].map(String::from);
    let derived = [
        Some(format!("kubernetes.default.svc.{}", kubernetes.dns_domain())),
        Some(cluster.endpoint.address.host.to_string()),
        Some(target.host.api_address(target.node).ip().to_string()),
        service.map(|ip| ip.to_string()),
    ];
    let normal = |name: String| name.parse::<IpAddr>().map_or(name.to_lowercase(), |ip| ip.to_string());
    own.into_iter().chain(derived.into_iter().flatten()).chain(extra_names(cluster)).map(normal).collect()
}

pub(super) fn tools() -> Script {
    with_clients().include(template!("cluster/chain.sh")).include(template!("cluster/certificates.sh"))
}
