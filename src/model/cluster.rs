//! The typed cluster that an inventory describes. All code after inventory parsing reads this.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::SignedDuration;
use serde_json::Value;

use super::{
    Access, Addon, Backups, Balancing, Chart, Containerd, Dns, ExternalEtcd, Hardening, Host, HostFile, HostPort,
    HostSettings, IgnoredChecks, Maintenance, NamedFile, Network, Node, NodeName, Plugin, PluginStep, Policies, Scoped,
    Unset, Version,
};
use crate::manifest::scheduling::Policy;
use crate::model::{ClusterId, Passthrough};
use crate::support::secrets::reveal;

/// kubeadm's default.
pub const CERTIFICATES_DIR: &str = "/etc/kubernetes/pki";

#[derive(Debug, Clone)]
pub struct Cluster {
    /// `cluster_name`, which is also the default name of the API endpoint.
    pub name: Host,
    /// `cluster_id`: the one cluster that commands with this inventory may act on.
    pub id: Option<ClusterId>,
    /// In file order. At least one is a control plane.
    pub nodes: Vec<Node>,
    /// Copies of the control planes in `nodes`. Every node's haproxy needs them, so they are filtered only once.
    pub(crate) masters: Vec<Node>,
    pub endpoint: Endpoint,
    pub kubernetes: Kubernetes,
    pub containerd: Containerd,
    pub downloads: Downloads,
    pub packages: Packages,
    pub sysctls: Vec<Scoped<Sysctl>>,
    /// Kernel modules by OS family.
    pub modules: BTreeMap<OsFamily, Vec<Scoped<String>>>,
    pub network: Network,
    /// The prefix of image names, if `registry` replaces the public registries.
    pub mirror: Option<String>,
    pub mirror_access: Access,
    pub files: Vec<Scoped<HostFile>>,
    /// The add-ons with `install: true`, by priority and then name. Cilium, Calico and Flannel are in `network`.
    pub addons: Vec<Addon>,
    /// The plugins that are a list of steps, also by priority and then name.
    pub plugins: Vec<Plugin>,
    /// The names of add-ons that are to be removed, in that order.
    pub retired: Vec<String>,
    pub scheduling: Vec<Policy>,
    pub hosts: HostSettings,
    pub balancing: Balancing,
    pub policies: Policies,
    pub hardening: Hardening,
    pub backups: Backups,
    pub maintenance: Maintenance,
    /// `None` leaves CoreDNS as it is.
    pub dns: Option<Dns>,
    /// The objects of `rbac.accounts`.
    pub accounts: Vec<Passthrough>,
    /// Secret values by name. The fields above hold the placeholder `<secret:NAME>` instead of the value.
    pub secrets: BTreeMap<String, String>,
    pub unset: Unset,
    /// What is legal but probably not meant, or accepted but not applied.
    pub warnings: Vec<String>,
    /// Settings that cannot work, each with its line. They block a deploy, but not a backup or a reset.
    pub unfit: Vec<String>,
    /// Downloads that would use plain HTTP without permission, each with its line. They block any command that
    /// downloads.
    pub unsafe_downloads: Vec<String>,
    /// The whole enriched inventory, secrets masked.
    pub finalized: Value,
}

#[derive(Debug, Clone)]
pub struct Endpoint {
    /// kubeadm's `controlPlaneEndpoint`.
    pub address: HostPort,
    pub route: Route,
    /// The address for clients outside the cluster. `None` where only the control-plane nodes themselves serve them.
    pub public: Option<Host>,
    /// Every `vrrp_ips` entry, whether or not the route uses it.
    pub virtual_ips: Vec<VirtualIp>,
}

/// What the API endpoint's name resolves to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// `control_plane.internal`: an external load balancer, unless the address is that of one of our balancers.
    Given(IpAddr),
    VirtualIp(IpAddr),
    Balancer(IpAddr),
    /// A haproxy on this loopback address of every node.
    Local(IpAddr),
    /// `controlPlaneEndpoint` is an address, or a name other than the cluster's that the user's DNS resolves.
    Unmanaged,
}

#[derive(Debug, Clone)]
pub struct VirtualIp {
    pub ip: IpAddr,
    /// keepalived's instance name.
    pub id: String,
    pub router_id: u8,
    /// A secret's placeholder. The value has at most 8 letters and digits.
    pub password: Option<String>,
    pub hosts: Vec<VrrpHost>,
}

#[derive(Debug, Clone)]
pub struct VrrpHost {
    pub node: NodeName,
    pub priority: u8,
    /// `None`: the interface that holds the node's internal address.
    pub interface: Option<String>,
}

pub const DNS_DOMAIN: &str = "cluster.local";

#[derive(Debug, Clone)]
pub struct Kubernetes {
    pub version: Version,
    pub pod_subnets: Vec<IpNet>,
    pub service_subnets: Vec<IpNet>,
    pub image_repository: String,
    /// A complete v1beta4 ClusterConfiguration, with `apiVersion`, `kind` and list-style `extraArgs`.
    pub cluster_configuration: Passthrough,
    /// A complete KubeletConfiguration, with `apiVersion` and `kind`.
    pub kubelet: Passthrough,
    /// A complete KubeProxyConfiguration, with `apiVersion` and `kind`.
    pub kube_proxy: Passthrough,
    pub ignored_checks: IgnoredChecks,
    /// Pools' kubelet settings, and then `kubeadm_patches`.
    pub patches: Vec<Scoped<Patch>>,
    pub named_files: Vec<Scoped<NamedFile>>,
}

#[derive(Debug, Clone)]
pub enum Patch {
    /// Flags appended to a static pod's command. The component is named as in its manifest, such as `kube-apiserver`.
    Flags {
        component: &'static str,
        flags: Vec<(String, String)>,
    },
    Kubelet(Passthrough),
}

#[derive(Debug, Clone)]
pub struct Downloads {
    /// `registry.thirdparties`. No trailing slash.
    pub mirror: Option<String>,
    /// Holds `VERSION/bin/linux/ARCH/kubeadm` and so on. No trailing slash.
    pub kubernetes: String,
    /// Holds `helm-VERSION-linux-ARCH.tar.gz`. No trailing slash.
    pub helm: String,
    pub helm_version: Version,
    /// Holds `VERSION/cni-plugins-linux-ARCH-VERSION.tgz`. No trailing slash.
    pub cni_plugins: String,
    /// `services.thirdparties`. An entry for `/usr/bin/kubeadm`, `kubelet`, `kubectl` or `helm` replaces our source.
    pub files: Vec<Scoped<Thirdparty>>,
}

#[derive(Debug, Clone)]
pub struct Thirdparty {
    /// An absolute, normalized path.
    pub destination: String,
    /// An http or https URL.
    pub source: String,
    pub checksum: Option<Checksum>,
    pub owner: String,
    pub mode: u32,
    /// The directory into which the archive is unpacked.
    pub unpack: Option<String>,
}

/// Lower-case hex of the right length.
#[derive(Debug, Clone)]
pub enum Checksum {
    Sha1(String),
    Sha256(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum OsFamily {
    Debian,
    Rhel,
}

#[derive(Debug, Clone)]
pub struct Packages {
    /// One-line apt sources.
    pub apt_repositories: Vec<String>,
    /// dnf repositories: id, then options. No text here has a line break.
    pub dnf_repositories: BTreeMap<String, Vec<(String, String)>>,
    /// Use only the repositories above when installing.
    pub replace_repositories: bool,
    /// Packages that are upgraded on a host before it joins.
    pub upgraded: Vec<String>,
    pub removed: Vec<String>,
    pub by_family: BTreeMap<OsFamily, PackageSet>,
}

/// Package names as the package manager takes them. None starts with `-` or holds white space.
#[derive(Debug, Clone, Default)]
pub struct PackageSet {
    /// For every Kubernetes node: the mandatory ones and the `containerd` association.
    pub kubernetes: Vec<String>,
    pub haproxy: Vec<String>,
    pub keepalived: Vec<String>,
    /// `packages.install`, for every node.
    pub extra: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Sysctl {
    pub name: String,
    /// One line.
    pub value: String,
}

impl Cluster {
    pub fn node(&self, name: &NodeName) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name == *name)
    }

    /// Every Helm release of the user's, also those among a plugin's steps.
    pub fn releases(&self) -> impl Iterator<Item = &Addon> {
        self.addons.iter().chain(self.releases_of_plugins())
    }

    pub fn releases_of_plugins(&self) -> impl Iterator<Item = &Addon> {
        let steps = self.plugins.iter().flat_map(|plugin| &plugin.steps);
        steps.filter_map(|step| if let PluginStep::Helm(addon) = step { Some(addon) } else { None })
    }

    /// If `text` is a placeholder, returns its secret. Otherwise returns `text`.
    pub fn revealed<'a>(&'a self, text: &'a str) -> &'a str {
        reveal(&self.secrets, text).unwrap_or(text)
    }

    pub fn masters(&self) -> impl Iterator<Item = &Node> + Clone {
        self.masters.iter()
    }

    pub fn kubernetes_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.runs_kubernetes())
    }
}

impl Endpoint {
    /// How long a stopping API server fails /readyz before it stops listening. Our own haproxy notices that sooner than
    /// most load balancers.
    pub fn shutdown_delay(&self) -> &'static str {
        if matches!(self.route, Route::Given(_) | Route::Unmanaged) { "15s" } else { "3s" }
    }
}

impl Kubernetes {
    /// The inventory's value for this node: from the last patch that sets it, or else from the shared configuration.
    pub fn kubelet_setting<'a>(&'a self, node: &'a Node, key: &str) -> Option<&'a serde_json::Value> {
        let patched = node
            .select(&self.patches)
            .filter_map(|patch| if let Patch::Kubelet(settings) = patch { settings.get(key) } else { None });
        patched.last().or(self.kubelet.get(key))
    }

    pub fn asks_for_serving_certificates(&self, node: &Node) -> bool {
        node.runs_kubernetes() && self.kubelet_setting(node, "serverTLSBootstrap").is_some_and(|on| *on == true)
    }

    pub fn api_server_flag(&self, name: &str) -> Option<&str> {
        api_server_flag(&self.cluster_configuration, name)
    }

    pub fn dns_domain(&self) -> &str {
        self.cluster_configuration
            .get("networking")
            .and_then(|networking| networking["dnsDomain"].as_str())
            .unwrap_or(DNS_DOMAIN)
    }

    pub fn is_dual_stack(&self) -> bool {
        self.pod_subnets.len() > 1
    }

    pub fn certificates_dir(&self) -> &str {
        certificates_dir(&self.cluster_configuration)
    }

    /// The validity of the certificates that kubeadm issues and renews.
    pub fn certificate_validity(&self) -> SignedDuration {
        self.period("certificateValidityPeriod").unwrap_or(SignedDuration::from_hours(365 * 24))
    }

    pub fn ca_validity(&self) -> SignedDuration {
        self.period("caCertificateValidityPeriod").unwrap_or(SignedDuration::from_hours(3650 * 24))
    }

    fn period(&self, key: &str) -> Option<SignedDuration> {
        self.cluster_configuration.get(key)?.as_str()?.parse().ok()
    }

    pub fn external_etcd(&self) -> Option<ExternalEtcd> {
        ExternalEtcd::of(&self.cluster_configuration)
    }

    pub fn etcd_dir(&self) -> &str {
        let etcd = self.cluster_configuration.get("etcd");
        etcd.and_then(|etcd| etcd["local"]["dataDir"].as_str()).map_or("/var/lib/etcd", |dir| dir.trim_end_matches('/'))
    }
}

/// Looks a flag up in a ClusterConfiguration's `apiServer.extraArgs`.
pub fn api_server_flag<'a>(configuration: &'a Passthrough, name: &str) -> Option<&'a str> {
    configuration.get("apiServer")?["extraArgs"].as_array()?.iter().rfind(|flag| flag["name"] == name)?["value"]
        .as_str()
}

/// Reads `certificatesDir` from a ClusterConfiguration, or gives kubeadm's default.
pub fn certificates_dir(configuration: &Passthrough) -> &str {
    let set = configuration.get("certificatesDir").and_then(Value::as_str);
    set.map_or(CERTIFICATES_DIR, |dir| dir.trim_end_matches('/'))
}

impl Cluster {
    /// The login and CA needed for `url`, if it is below the mirror or a chart's address.
    pub fn access_to(&self, url: &str) -> Option<&Access> {
        let (network, url) = (&self.network, self.revealed(url));
        let of_network = [&network.cilium.chart, &network.calico, &network.flannel].map(|it| (&it.chart, &it.access));
        let charts = self.releases().map(|addon| (&addon.chart, &addon.access)).chain(of_network);
        let charts = charts.filter_map(|(chart, access)| match chart {
            Chart::Repository { url, .. } | Chart::Address(url) => {
                Some((self.revealed(url).replace("oci://", "https://"), access))
            }
            Chart::Local(_) => None,
        });
        let mirror = self.downloads.mirror.clone().map(|base| (base, &self.mirror_access));
        let is_below = |base: &str| url.strip_prefix(base).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        let guarding = charts.chain(mirror).filter(|(base, access)| access.is_needed() && is_below(base));
        guarding.max_by_key(|(base, _)| base.len()).map(|(_, access)| access)
    }
}
