//! Facts for offline plans.

use std::net::SocketAddr;

use super::{ApiFacts, Arch, Facts, HostFacts, Member, Membership, NodeFacts, Platform, Probe, Workload, host, marks};
use crate::model::{Cluster, ClusterId, Cni, Node, OsFamily};

const ID: &str = "ID-OF-THE-CLUSTER";
const PLATFORM: Platform = Platform { family: OsFamily::Debian, arch: Arch::Amd64 };

impl Facts {
    pub const BARE: &str = "Every host is a bare Debian or Ubuntu machine: amd64, enough CPU and memory, no swap, \
                            its address on eth0, and every download within reach.";
    pub const HEALTHY: &str = "kubelift deployed this inventory at the version that it names, on amd64. Every node and \
         etcd member is healthy, no removed API is in use, and no budget blocks a drain.";

    pub const ON_CALICO: &str = "Unless the inventory names Flannel, the cluster runs Calico from its operator, with \
         kube-proxy, and has no network policy and no BGP peer.";

    /// `cluster` must have been enriched as a cluster that runs Calico or Flannel.
    pub fn of_cluster_to_migrate(cluster: &Cluster) -> Self {
        let mut facts = Self::of_healthy_cluster(cluster);
        if cluster.network.cni == Some(Cni::Calico) {
            let pool = |range: &_| super::Pool {
                name: "default".into(),
                range: *range,
                is_tunnelled: true,
                serves_pods: true,
            };
            facts.survey.old_network.pools = cluster.kubernetes.pod_subnets.iter().map(pool).collect();
            facts.survey.old_network.installation = Some(serde_json::json!({}));
        }
        facts
    }

    pub fn of_bare_hosts(cluster: &Cluster) -> Self {
        let hosts = cluster.nodes.iter().map(|node| (node.name.clone(), HostFacts::bare(node, PLATFORM)));
        Self { hosts: hosts.collect(), ..Self::default() }
    }

    pub fn of_healthy_cluster(cluster: &Cluster) -> Self {
        let kubernetes = &cluster.kubernetes;
        let node = |node: &Node| NodeFacts {
            ready: true,
            kubelet: Some(kubernetes.version),
            addresses: vec![node.internal_address],
            labels: node.labels.clone(),
            owned: node.owned(),
            ..NodeFacts::default()
        };
        let workload = |name: &str| Workload {
            namespace: "kube-system".into(),
            name: name.into(),
            replicas: 2,
            ..Workload::default()
        };
        let agents = match cluster.network.cni {
            Some(Cni::Cilium) => Some(workload("cilium")),
            Some(Cni::Calico) => Some(Workload { namespace: "calico-system".into(), ..workload("calico-node") }),
            Some(Cni::Flannel) => Some(Workload { namespace: "kube-flannel".into(), ..workload("kube-flannel-ds") }),
            Some(Cni::Other) | None => None,
        };
        let api = cluster.masters().next().map(|master| ApiFacts {
            via: master.name.clone(),
            nodes: cluster.kubernetes_nodes().map(|each| (each.name.clone(), node(each))).collect(),
            cluster_configuration: kubernetes.cluster_configuration.clone(),
            kubelet: kubernetes.kubelet.clone(),
            kube_proxy: Some(kubernetes.kube_proxy.clone()),
            daemon_sets: agents
                .into_iter()
                .chain((!cluster.network.cilium.replaces_kube_proxy).then(|| workload("kube-proxy")))
                .collect(),
            kube_proxy_server: None,
            migration: None,
            maintenance: None,
            applied: [(marks::ID_ANNOTATION.into(), id(cluster).0)].into(),
            coredns: Some(workload("coredns")),
            lacks_dns_service: false,
            lacks_corefile: false,
            has_token: false,
            has_dns_budget: false,
            releases: Vec::new(),
        });
        let hosts = cluster.nodes.iter().map(|node| (node.name.clone(), member(cluster, node)));
        let etcd = Membership { members: cluster.masters().map(Member::assumed).collect(), alarms: Default::default() };
        Self { hosts: hosts.collect(), api, etcd: Some(etcd), ..Self::default() }
    }
}

fn id(cluster: &Cluster) -> ClusterId {
    cluster.id.clone().unwrap_or(ClusterId(ID.into()))
}

fn member(cluster: &Cluster, node: &Node) -> HostFacts {
    let (mut host, version) = (HostFacts::bare(node, PLATFORM), cluster.kubernetes.version);
    let mark = serde_json::json!(marks::Mark::of(cluster, &node.name, Some(id(cluster)))).to_string() + "\n";
    host.files.insert(marks::MARK.into(), host::File { content: mark, private: false });
    if node.runs_kubernetes() {
        (host.ca, host.has_kubelet_conf, host.has_curl) = (Some("the cluster's".into()), true, true);
        host.binaries = ["kubeadm", "kubelet", "kubectl"].map(|name| (name.to_owned(), version)).into();
        host.units =
            ["kubelet", "haproxy"].map(|name| (name.to_owned(), host::Unit { active: true, enabled: true })).into();
        host.cni_plugins = ["bridge", "portmap"].map(String::from).into();
    }
    if node.control_plane {
        host.etcd.health = Probe::Up(());
        host.binaries.insert("helm".into(), cluster.downloads.helm_version);
        (host.api_server, host.uses_external_etcd) = (Probe::Up(version), cluster.kubernetes.external_etcd().is_some());
        match host.uses_external_etcd {
            true => {
                _ = host
                    .files
                    .insert(host::manifest_path("kube-apiserver"), host::File { content: String::new(), private: true })
            }
            false => host.etcd_entries = vec!["member".into()],
        }
    }
    host
}

impl Member {
    pub fn assumed(node: &Node) -> Self {
        let urls = |port| vec![format!("https://{}", SocketAddr::new(node.internal_address, port))];
        let (id, name) = (format!("ID-OF-{}", node.name), node.name.to_string());
        Self { id, name, peer_urls: urls(2380), client_urls: urls(2379), learner: false, healthy: true }
    }
}
