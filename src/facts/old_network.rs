//! The additional facts that a migration reads: the pod network to be replaced, and what depends on it.

use std::net::IpAddr;

use anyhow::Result;
use ipnet::IpNet;
use serde_json::Value;

use super::records::{List, Records};
use crate::manifest::{each, text};

/// Each service mesh, with the part of its injection webhook's name that is the same in every revision.
const MESHES: [(&str, &str); 2] = [("Istio", "sidecar-injector.istio.io"), ("Linkerd", "proxy-injector.linkerd.io")];

#[derive(Debug, Clone, Default)]
pub struct OldNetwork {
    /// The spec of Calico's Installation, where its operator runs it.
    pub installation: Option<Value>,
    /// `IP_AUTODETECTION_METHOD` of a calico-node that came from a manifest.
    pub detection: Option<String>,
    pub pools: Vec<Pool>,
    /// The addresses of Calico's BGPPeers.
    pub peers: Vec<IpAddr>,
    pub policies: Vec<Policy>,
    /// Pods that have a hostPort.
    pub host_ports: Vec<String>,
    /// Objects of Calico's other products, which keep its Installation from being deleted.
    pub dependants: Vec<String>,
    /// The service mesh whose proxies intercept the pods' traffic.
    pub mesh: Option<&'static str>,
    pub uses_bpf: bool,
    pub is_encrypted: bool,
    pub flannel_uses_nftables: bool,
}

#[derive(Debug, Clone)]
pub struct Pool {
    pub name: String,
    pub range: IpNet,
    pub is_tunnelled: bool,
    /// False for a pool that exists only for NAT or for load balancers.
    pub serves_pods: bool,
}

#[derive(Debug, Clone)]
pub struct Policy {
    /// The policy's kind, namespace and name.
    pub name: String,
    /// The policy has one of Calico's own kinds, which Cilium does not read.
    pub is_calicos: bool,
    pub blocks: Vec<IpNet>,
}

impl OldNetwork {
    pub(super) fn parse(records: &Records) -> Result<Self> {
        let items = |name: &str| records.json::<List>(name).map(|list| list.items);
        let mut policies = Vec::new();
        for (kind, _) in records.under("policies ") {
            let objects = items(&format!("policies {kind}"))?;
            policies.extend(objects.iter().filter_map(|object| Policy::parse(kind, object)));
        }
        let pool = |object: &Value| {
            let spec = &object["spec"];
            let is_tunnelled = ["ipipMode", "vxlanMode"].iter().any(|mode| spec[mode] == "Always");
            Some(Pool {
                name: text(&object["metadata"]["name"]),
                range: spec["cidr"].as_str()?.parse().ok()?,
                is_tunnelled,
                serves_pods: spec["disabled"] != true
                    && (spec["allowedUses"].is_null() || each(&spec["allowedUses"]).any(|usage| usage == "Workload")),
            })
        };
        let peer = |object: &Value| {
            let address = object["spec"]["peerIP"].as_str()?;
            address.parse().ok().or_else(|| Some(address.parse::<std::net::SocketAddr>().ok()?.ip()))
        };
        let agents = items("calico-node")?;
        let mut variables =
            agents.iter().flat_map(|set| each(&set["spec"]["template"]["spec"]["containers"][0]["env"]));
        let with_port =
            records.text("host-ports").lines().filter_map(|line| match line.split('\t').collect::<Vec<_>>()[..] {
                [pod, "", ports] if !ports.is_empty() => Some(pod.to_owned()),
                _ => None,
            });
        let (felix, installations) = (items("felix")?, items("installations")?);
        let in_felix = |key: &str| felix.iter().any(|settings| settings["spec"][key] == true);
        let flannel = items("flannel")?
            .first()
            .and_then(|map| serde_json::from_str::<Value>(map["data"]["net-conf.json"].as_str()?).ok());
        let flannel = flannel.unwrap_or_default();
        let dependants =
            records.under("dependants ").map(|(kind, _)| Ok((kind, items(&format!("dependants {kind}"))?)));
        let dependants = dependants.collect::<Result<Vec<_>>>()?.into_iter().filter(|(_, objects)| !objects.is_empty());
        let injectors = records.text("webhooks");
        Ok(Self {
            mesh: MESHES.into_iter().find(|(_, webhook)| injectors.contains(webhook)).map(|(mesh, _)| mesh),
            dependants: dependants.map(|(kind, _)| kind.to_owned()).collect(),
            uses_bpf: in_felix("bpfEnabled")
                || installations.iter().any(|it| it["spec"]["calicoNetwork"]["linuxDataplane"] == "BPF"),
            is_encrypted: in_felix("wireguardEnabled")
                || ["wireguard", "ipsec"].iter().any(|kind| flannel["Backend"]["Type"] == *kind),
            flannel_uses_nftables: flannel["EnableNFTables"] == true,
            installation: installations.first().map(|installation| installation["spec"].clone()),
            detection: variables
                .find(|variable| variable["name"] == "IP_AUTODETECTION_METHOD")
                .map(|variable| text(&variable["value"])),
            pools: items("pools")?.iter().filter_map(pool).collect(),
            peers: items("peers")?.iter().filter_map(peer).collect(),
            policies,
            host_ports: with_port.collect(),
        })
    }
}

impl Policy {
    /// `None` for the policies that protect Calico's own components.
    fn parse(kind: &str, object: &Value) -> Option<Self> {
        let (namespace, name) = (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
        let rules = ["ingress", "egress"].into_iter().flat_map(|side| each(&object["spec"][side]));
        let peers = rules.flat_map(|rule| each(&rule["from"]).chain(each(&rule["to"])));
        let blocks = peers.filter_map(|peer| peer["ipBlock"]["cidr"].as_str()?.parse().ok()).collect();
        let is_own = ["calico-system", "calico-apiserver", "tigera-operator"].contains(&namespace.as_str());
        let name = if namespace.is_empty() { name } else { format!("{namespace}/{name}") };
        (!is_own).then(|| Self {
            name: format!("{kind} {name}"),
            is_calicos: kind != "networkpolicies.networking.k8s.io",
            blocks,
        })
    }
}
