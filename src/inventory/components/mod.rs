//! Validates the settings that the inventory passes to Kubernetes' components: against what the chosen version accepts,
//! against each other, and against what kubelift sets up. The lab scenario `compared` checks these rules against the
//! real programs.

mod api_server;
mod companions;
mod controllers;
mod etcd;
mod files;
mod kube_proxy;
mod kubeadm;
mod kubelet;
mod ranges;
pub mod runtime;
mod settings;
mod types;
mod values;
mod volumes;

use indexmap::IndexMap;

pub use ranges::Ranges;
use settings::Settings;
pub use settings::flags;
pub use volumes::Volume;

use super::sections::scope::Roster;
use super::yaml::field::Field;
use super::yaml::secrets::{Secrets, reveal};
use crate::manifest;
use crate::manifest::scheduling::Policy;
use crate::model::{
    Endpoint, Host, HostFile, IgnoredChecks, NamedFile, Network, Node, Policies, Scope, Scoped, Version,
};

/// Each static pod's key in the inventory, and the name of its program.
pub const STATIC_PODS: [(&str, &str); 4] = [
    ("apiServer", "kube-apiserver"),
    ("controllerManager", "kube-controller-manager"),
    ("scheduler", "kube-scheduler"),
    ("etcd", "etcd"),
];

/// Returns the files that the settings refer to. Also updates the finalized inventory: converts values to their types,
/// and adds volumes to the static pods.
pub fn check(root: &Field, context: &Context, version: Version, ranges: Ranges) -> Vec<Scoped<NamedFile>> {
    let (services, minor, mut named) = (root.get("services"), version.minor, Vec::new());
    let section = services.get("kubeadm");
    kubeadm::check(&section, minor);
    for (key, program) in STATIC_PODS {
        let (own, minor) = match program {
            "etcd" => (section.get(key).get("local"), etcd::series(&section, version)),
            _ => (section.get(key), minor),
        };
        let mut mounts = volumes::Mounts::of(program, &own, &section, context);
        for (nodes, patches) in group_by_patches(&services, key, context, Scope::CONTROL_PLANES) {
            let flags = Settings::of_flags(program, minor, [own.get("extraArgs")].into_iter().chain(patches));
            match program {
                "kube-apiserver" => api_server::check(&flags, &nodes, &services, context),
                "kube-controller-manager" => {
                    controllers::check_manager(&flags);
                    ranges::check(root, ranges, &flags, context);
                }
                "kube-scheduler" => controllers::check_scheduler(&flags),
                _ => etcd::check(&flags),
            }
            named.extend(scoped(&nodes, mounts.named_files(&flags, context)));
        }
        let plugins = mounts.files_of_plugins(&root.get("rbac").get("admission_plugins"), context);
        named.extend(plugins.into_iter().map(|item| Scoped { scope: Scope::CONTROL_PLANES, item }));
        mounts.finalize();
    }
    for (nodes, patches) in group_by_patches(&services, "kubelet", context, Scope::KUBERNETES) {
        let settings =
            Settings::of_keys("kubelet", minor, [services.get("kubeadm_kubelet")].into_iter().chain(patches));
        kubelet::check(&settings);
        companions::check(&settings, &nodes, &section, ranges.services);
        named.extend(scoped(&nodes, kubelet::named_files(&settings)));
    }
    kube_proxy::check(&services, minor, context);
    let masters = Vec::from_iter(context.nodes.iter().filter(|node| node.control_plane));
    named.extend(scoped(&masters, etcd::client_files(&section)));
    named
}

/// Groups the nodes by the patches that apply to them, so that each combination is checked once.
fn group_by_patches<'a>(
    services: &Field<'a>,
    key: &'a str,
    context: &Context<'a>,
    default: Scope,
) -> Vec<(Vec<&'a Node>, Vec<Field<'a>>)> {
    let patches = context.roster.patches(services, key, &default);
    let mut groups = IndexMap::<Vec<usize>, Vec<&Node>>::new();
    for node in context.nodes.iter().filter(|node| default.holds(node)) {
        groups.entry((0..patches.len()).filter(|at| patches[*at].scope.holds(node)).collect()).or_default().push(node);
    }
    groups.into_iter().map(|(held, nodes)| (nodes, held.iter().map(|at| patches[*at].item.clone()).collect())).collect()
}

fn scoped(nodes: &[&Node], files: Vec<NamedFile>) -> impl Iterator<Item = Scoped<NamedFile>> {
    let scope = || Scope { nodes: nodes.iter().map(|node| node.name.clone()).collect(), ..Scope::default() };
    files.into_iter().map(move |item| Scoped { scope: scope(), item })
}

/// What these checks need from the other sections of the inventory.
pub struct Context<'a> {
    pub network: Option<&'a Network>,
    pub files: &'a [Scoped<HostFile>],
    pub secrets: &'a Secrets,
    pub policies: &'a Policies,
    pub keeps_node_restriction: bool,
    pub scheduling: &'a [Policy],
    pub nodes: &'a [Node],
    pub roster: &'a Roster<'a>,
    pub endpoint: Option<&'a Endpoint>,
    pub endpoint_names: Vec<Host>,
    pub mirror: Option<&'a str>,
    pub ignored_checks: IgnoredChecks,
}

impl Context<'_> {
    /// The first document of the file that `services.files` puts at `path`.
    fn delivered(&self, path: &str) -> Option<serde_json::Value> {
        let content = &self.files.iter().find(|file| file.item.path == path)?.item.content;
        manifest::objects(reveal(self.secrets, content).unwrap_or(content)).ok()?.into_iter().next()
    }
}
