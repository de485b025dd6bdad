//! The kubelet's settings that have to agree with those of other programs.

use std::net::IpAddr;

use ipnet::IpNet;

use super::settings::Settings;
use crate::inventory::yaml::field::Field;
use crate::model::{DNS_DOMAIN, Node, containerd};
use crate::support::yaml::tree::truth;

const MANIFESTS: &str = "/etc/kubernetes/manifests";

/// `nodes` are the nodes that get these settings, and `services` are the Service CIDRs.
pub fn check(kubelet: &Settings, nodes: &[&Node], kubeadm: &Field, services: &[IpNet]) {
    dns(kubelet, kubeadm, services);
    kubelet.refuse_if(
        kubelet.text("containerRuntimeEndpoint").is_some_and(|socket| !containerd::is_default_socket(socket)),
        "containerRuntimeEndpoint",
        "kubelift works only with containerd, at its usual socket; leave this out",
    );
    let is_elsewhere = kubelet.text("staticPodPath").is_some_and(|path| path.trim_end_matches('/') != MANIFESTS);
    let problem = format!(
        "kubeadm puts the control plane's manifests in {MANIFESTS}; set this only for workers, in kubeadm_patches"
    );
    kubelet.refuse_if(is_elsewhere && nodes.iter().any(|node| node.control_plane), "staticPodPath", problem);
    kubelet.refuse_if(
        kubelet.is_on("registerNode") == Some(false),
        "registerNode",
        "the kubelet would not register its Node; leave this out",
    );
    let is_loopback =
        kubelet.text("address").and_then(|text| text.parse::<IpAddr>().ok()).is_some_and(|ip| ip.is_loopback());
    kubelet.warn_if(
        is_loopback,
        "address",
        "the API servers cannot reach the kubelet on a loopback address, so `kubectl logs` and `exec` would fail",
    );
    let uses_swap = kubelet.text("memorySwap.swapBehavior") == Some("LimitedSwap");
    let problem = "kubelift turns swap off unless failSwapOn is false";
    kubelet.warn_if(uses_swap && kubelet.is_on("failSwapOn") != Some(false), "memorySwap.swapBehavior", problem);
}

fn dns(kubelet: &Settings, kubeadm: &Field, services: &[IpNet]) {
    let domain = kubeadm.tree.find(&["networking", "dnsDomain"]).as_text().unwrap_or(DNS_DOMAIN);
    kubelet.warn_if(
        kubelet.text("clusterDomain").is_some_and(|own| own.trim_end_matches('.') != domain),
        "clusterDomain",
        format!(
            "the cluster's DNS serves {domain}, so pods would not find Services; set \
             services.kubeadm.networking.dnsDomain instead"
        ),
    );
    let is_kubeadms = kubeadm.tree.find(&["dns", "disabled"]).as_text().and_then(truth) != Some(true);
    let Some(coredns) = services.first().and_then(tenth_address).filter(|_| is_kubeadms) else { return };
    let mut servers =
        kubelet.items("clusterDNS").into_iter().flatten().filter_map(|text| text.parse::<IpAddr>().ok()).peekable();
    // A node-local DNS cache has a link-local address.
    let serves = |server: IpAddr| server == coredns || matches!(server, IpAddr::V4(ip) if ip.is_link_local());
    kubelet.warn_if(
        servers.peek().is_some() && !servers.any(serves),
        "clusterDNS",
        format!(
            "CoreDNS is at {coredns}, so pods would not find Services unless you run a server at this address; leave \
             this out"
        ),
    );
}

/// kubeadm gives CoreDNS the tenth address of the Service CIDR.
fn tenth_address(range: &IpNet) -> Option<IpAddr> {
    range.hosts().filter(|ip| *ip != range.network()).nth(9)
}
