//! The files that kubeadm makes on a control plane. `pki` is its `certificatesDir`.

use crate::manifest::StaticPod;

pub const COREDNS_PATCH: &str = "/etc/kubernetes/patches/corednsdeployment-0-kubelift.yaml";
/// In `pki`, once a CA rotation has begun: the new CA's certificate, cross-signed by the previous CA.
pub const CA_CHAIN: &str = "ca-chain.pem";
/// In `pki`, during a rotation: the one CA with which the controller manager signs.
pub const CA_SIGNER: &str = "ca-signer.crt";
pub const AUTHORITIES: [&str; 3] = ["etcd/ca", "front-proxy-ca", "ca"];
pub const ISSUED: [&str; 7] = [
    "apiserver",
    "apiserver-etcd-client",
    "apiserver-kubelet-client",
    "front-proxy-client",
    "etcd/healthcheck-client",
    "etcd/peer",
    "etcd/server",
];
const KUBECONFIGS: [&str; 6] =
    ["admin", "super-admin", "controller-manager", "scheduler", "kubelet", "bootstrap-kubelet"];

pub fn all(pki: &str) -> impl Iterator<Item = String> {
    of_a_node(pki).chain(of_the_cluster(pki))
}

pub fn of_a_node(pki: &str) -> impl Iterator<Item = String> {
    let manifests = StaticPod::COMPONENTS.map(manifest_path).into_iter();
    manifests.chain(kubeconfigs()).chain(pairs(pki, &ISSUED)).chain([format!("{pki}/{CA_SIGNER}")])
}

/// The CA comes last.
pub fn of_the_cluster(pki: &str) -> impl Iterator<Item = String> {
    [CA_CHAIN, "sa.key", "sa.pub"].map(|file| format!("{pki}/{file}")).into_iter().chain(pairs(pki, &AUTHORITIES))
}

pub fn kubeconfigs() -> impl Iterator<Item = String> {
    KUBECONFIGS.into_iter().map(|name| format!("/etc/kubernetes/{name}.conf"))
}

pub fn pairs(pki: &str, names: &[&str]) -> impl Iterator<Item = String> {
    names.iter().flat_map(move |name| ["key", "crt"].map(|ending| format!("{pki}/{name}.{ending}")))
}

pub fn manifest_path(component: &str) -> String {
    format!("/etc/kubernetes/manifests/{component}.yaml")
}

/// The CA that signs one of `ISSUED`.
pub fn authority_of(certificate: &str) -> &'static str {
    match certificate {
        "front-proxy-client" => "front-proxy-ca",
        name if name.contains("etcd") => "etcd/ca",
        _ => "ca",
    }
}
