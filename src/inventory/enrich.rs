//! The order of enrichment: defaults, names, templates, secrets, then each section's reader.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use super::sections::files::Files;
use super::sections::registry::Registry;
use super::sections::scope::Roster;
use super::sections::{
    accounts, addons, backups, balancing, containerd, coredns, downloads, endpoint, hardening, host_files, hosts,
    ingress, kernel, kubeadm, load_balancers, maintenance, network, nodes, packages, policies, scheduling, steps,
};
use super::yaml::field::{Field, Notes};
use super::yaml::template::{self, Templates};
use super::yaml::{merge, secrets};
use super::{Inventory, InventoryErrors, Live, VERSION_PATH, replaced};
use crate::manifest::Pipeline;
use crate::model::{Cluster, Cni, Hardening, IgnoredChecks, Measure, Unset, Version};
use crate::support::yaml::error::InventoryError;
use crate::support::yaml::parse;
use crate::support::yaml::tree::{Kind, Tree};

const DEFAULTS: &str = include_str!("../../defaults.yaml");
const FORMAT: u32 = 1;

/// In the order of the finalized inventory.
const SECTIONS: [&str; 20] = [
    "format",
    "cluster_name",
    "cluster_id",
    "values",
    "gateway_nodes",
    "node_defaults",
    "pools",
    "nodes",
    "control_plane",
    "control_plain",
    "public_cluster_ip",
    "vrrp_ips",
    "registry",
    "services",
    "rbac",
    "hardening",
    "backups",
    "maintenance",
    "scheduling_policies",
    "plugins",
];
const UNAPPLIED_SECTIONS: [&str; 4] = ["plugin_defaults", "patches", "globals", "procedure_history"];
const SERVICES: [&str; 21] = [
    "kubeadm",
    "kubeadm_kubelet",
    "kubeadm_kube-proxy",
    "kubeadm_flags",
    "kubeadm_patches",
    "cri",
    "downloads",
    "helm",
    "thirdparties",
    "files",
    "packages",
    "sysctl",
    "modprobe",
    "etc_hosts",
    "resolv.conf",
    "ntp",
    "firewall",
    "loadbalancer",
    "audit",
    "encryption",
    "coredns",
];
const UNAPPLIED_SERVICES: [&str; 3] = ["etc_hosts_generated", "kernel_security", "zram"];

/// The inventory merged over the defaults, with its templates rendered and its secrets replaced by markers.
pub struct Merged {
    pub tree: Tree,
    files: Files,
    hardening: Hardening,
    default_checks: String,
    replaced: Vec<&'static [&'static str]>,
    errors: Vec<InventoryError>,
    unset: BTreeMap<String, InventoryError>,
}

pub fn cluster(inventory: &Inventory, user: Tree, live: &Live, notes: &Notes) -> Result<Cluster, InventoryErrors> {
    let Merged { tree, mut files, hardening, default_checks, replaced, errors, unset } = merged(inventory, user, live)?;
    let (errors, in_defaults): (Vec<_>, Vec<_>) = errors.into_iter().partition(|error| error.line.is_some());
    notes.secrets.get_or_init(|| files.secrets.clone());
    notes.unset.replace(unset);
    notes.errors.borrow_mut().extend(errors);
    notes.finalized.replace(tree.to_json());
    notes.replaced.replace(replaced.iter().map(|path| path.join(".")).collect());
    let cluster = read(Field::root(&tree, notes), &default_checks, &mut files, hardening, live);
    if notes.is_strict {
        notes.errors.borrow_mut().extend(notes.unset.take().into_values());
    }
    // A template in the defaults fails only because of an error in the inventory, and that error is the clearer one to
    // show.
    if notes.errors.borrow().is_empty() {
        notes.errors.borrow_mut().extend(in_defaults);
    }
    let mut cluster = notes.to_result(inventory.path(), cluster)?;
    cluster.warnings = notes.warnings.take().into_iter().collect();
    let with_file = |error: &InventoryError| format!("{}{error}", inventory.path().display());
    cluster.unfit = notes.unfit.take().iter().map(with_file).collect();
    cluster.unsafe_downloads = notes.unsafe_downloads.take().iter().map(with_file).collect();
    cluster.unset = Unset { file: inventory.path().into(), values: notes.unset.take() };
    cluster.finalized = notes.finalized.take();
    cluster.secrets = files.into_secrets(&cluster.finalized);
    template::escape(&mut cluster.finalized);
    replaced.iter().for_each(|path| replaced::mark(&mut cluster.finalized, path));
    Ok(cluster)
}

pub fn merged(inventory: &Inventory, mut user: Tree, live: &Live) -> Result<Merged, InventoryErrors> {
    check_format(inventory.path(), &user)?;
    let mut defaults = built_in().clone();
    containerd::choose_defaults(&mut defaults, &user);
    live.replace_defaults(&mut defaults);
    let replaced = replaced::apply(&user, &mut defaults);
    let hardening = hardening::choose_defaults(&mut defaults, &user, live);
    choose_defaults_of_set_sections(&mut defaults, &user);
    hardening::keep_audit_rules(&mut defaults, &hardening, live);
    replaced.iter().for_each(|path| replaced::unmark(&mut user, path));
    let default_checks = defaults.find(&["services", "kubeadm_flags", "ignorePreflightErrors"]);
    let default_checks = default_checks.as_text().unwrap_or_default().to_owned();
    let mut tree = merge::merge(defaults, user);
    for (path, order) in [(&[][..], &SECTIONS[..]), (&["services"], &SERVICES)] {
        let place = |key: &String| order.iter().position(|known| known == key).unwrap_or(order.len());
        tree.entries_mut(path).into_iter().for_each(|entries| entries.sort_by_cached_key(|key, _| place(key)));
    }

    // Templates may use generated node names, so names are generated first. If the roles are templates themselves, the
    // second call generates the names.
    nodes::generate_names(&mut tree);
    let templates = Templates::new(&tree);
    let mut rendered = templates.render_all(&mut tree);
    nodes::generate_names(&mut tree);
    let from_files = steps::take_in_values_files(&mut tree, inventory.dir(), &mut rendered.errors);
    let secrets = secrets::extract(&mut tree, &from_files, &mut rendered);
    let files = Files::new(inventory.dir(), templates, secrets);
    Ok(Merged { tree, files, hardening, default_checks, replaced, errors: rendered.errors, unset: rendered.unset })
}

/// The base URL of `kubernetes`, `helm` or `cni-plugins`.
pub fn official_downloads(name: &str) -> String {
    built_in().find(&["services", "downloads", name]).as_text().unwrap_or_default().to_owned()
}

pub fn default_version() -> Version {
    built_in().find(&VERSION_PATH).as_text().and_then(|text| text.parse().ok()).expect("defaults.yaml names a version")
}

/// The hardening measures that a new cluster would get, and that this cluster's kubeadm configuration lacks.
pub fn lacking_measures(live: &Live) -> Vec<Measure> {
    hardening::lacking(built_in(), live)
}

/// The parsed defaults. Line numbers are removed, because errors would show them as lines of the inventory.
fn built_in() -> &'static Tree {
    static BUILT_IN: LazyLock<Tree> = LazyLock::new(|| {
        let mut defaults = parse::document(Path::new("defaults.yaml"), DEFAULTS).expect("defaults.yaml is well-formed");
        defaults.walk(&mut Vec::new(), &mut |_, tree| tree.origin = None);
        defaults
    });
    &BUILT_IN
}

/// Runs before all other checks, because an inventory in a newer format would otherwise give many misleading errors.
fn check_format(file: &Path, user: &Tree) -> Result<(), InventoryErrors> {
    let notes = Notes::default();
    let root = Field::root(user, &notes);
    if !matches!(user.kind, Kind::Map(_) | Kind::Null) {
        root.fail_key("expected an inventory: `key: value` pairs with `cluster_name` and `nodes`");
    }
    if root.get("format").number(1..=u32::MAX).is_some_and(|format| format > FORMAT) {
        root.get("format").fail(format!("this kubelift reads format {FORMAT}; use a newer kubelift"));
    }
    notes.to_result(file, Some(()))
}

fn choose_defaults_of_set_sections(defaults: &mut Tree, user: &Tree) {
    let when_set = defaults.entries_mut(&[]).and_then(|sections| sections.shift_remove("when_set"));
    let Some(Kind::Map(sections)) = when_set.map(|tree| tree.kind) else { return };
    for (path, section) in sections {
        let path: Vec<&str> = path.split('/').collect();
        if !user.find(&path).is_null() {
            defaults.set(&path, section);
        }
    }
}

/// Reads every section before it returns a failure, so that all errors are reported at once.
fn read(root: Field, default_checks: &str, files: &mut Files, hardening: Hardening, live: &Live) -> Option<Cluster> {
    let dir = &files.dir.clone();
    let root = root.keys(&SECTIONS, &UNAPPLIED_SECTIONS);
    root.get("format").number(1..=FORMAT);
    let services = root.get("services").keys(&SERVICES, &UNAPPLIED_SERVICES);
    let name = endpoint::cluster_name(&root);
    let roster = Roster::new(&root);
    let nodes = nodes::read(&root, &roster.pools, dir);
    let registry = Registry::read(root.get("registry"), dir);
    let (endpoint, endpoint_names) = endpoint::read(&root, name.as_ref(), &nodes, &roster);
    let network = network::read(&root, dir, &nodes, live.network.as_ref());
    let rbac = root.get("rbac").keys(
        &["accounts", "account_defaults", "admission", "admission_plugins", "pss"],
        &["authenticated-issuer-discovery"],
    );
    let policies = policies::read(&services, &rbac);
    hardening::check(root.get("hardening"), &hardening);
    let backups = backups::read(root.get("backups"));
    let host_files = host_files::read(&services, &roster, files);
    let hosts = hosts::read(&services);
    let scheduling = scheduling::read(&root.get("scheduling_policies"), dir);
    let context = super::components::Context {
        scheduling: &scheduling,
        policies: &policies,
        keeps_node_restriction: hardening::keeps_node_restriction(&hardening, live),
        network: network.as_ref(),
        files: &host_files,
        secrets: &files.secrets,
        nodes: &nodes,
        roster: &roster,
        endpoint: endpoint.as_ref(),
        endpoint_names,
        mirror: registry.name.as_deref(),
        ignored_checks: IgnoredChecks::read(services.get("kubeadm_flags"), default_checks),
    };
    let mut kubernetes = kubeadm::read(&root, context);
    let driver = services.tree.find(&["kubeadm_kubelet", "cgroupDriver"]).as_text();
    let containerd = containerd::read(services.get("cri"), &roster.pools, &registry, driver);
    kubernetes.iter_mut().for_each(|kubernetes| kubernetes.named_files.extend(containerd::named_files(&containerd)));
    if let Some((network, kubernetes)) = network.as_ref().zip(kubernetes.as_ref())
        && root.is_strict()
        && !kubernetes.pod_subnets.is_empty()
        && (network.cni, network.wanted) == (Some(Cni::Cilium), Some(Cni::Cilium))
    {
        network.cilium.check(&root.get("plugins").get("cilium").get("values"), &kubernetes.pod_subnets);
    }
    if let Some((network, kubernetes)) = network.as_ref().zip(kubernetes.as_ref()) {
        load_balancers::check(&root, &network.cilium, &nodes, endpoint.as_ref(), kubernetes);
    }
    let downloads = downloads::read(&services, &registry, &roster);
    let has_nginx = root.get("plugins").get(ingress::NGINX).get("install").flag() == Some(true);
    let balancing = balancing::read(services.get("loadbalancer"), &nodes, has_nginx, files);
    let context = ingress::Context { mirror: registry.name.as_deref(), ports: &balancing.ingress };
    let addons = addons::read(&root.get("plugins"), dir, &context);
    let minor = kubernetes.as_ref().map_or(0, |kubernetes| kubernetes.version.minor);
    files.pipeline = Pipeline::for_addons(minor, "default", &scheduling);
    Some(Cluster {
        containerd,
        packages: packages::read(services.get("packages")),
        sysctls: kernel::sysctls(&services.get("sysctl"), &roster, &nodes, kubernetes.as_ref()),
        modules: kernel::modules(services.get("modprobe"), &roster),
        retired: addons::retired(&root.get("plugins"), &addons),
        addons,
        scheduling,
        plugins: steps::read(&root.get("plugins"), &roster, files),
        balancing,
        dns: coredns::read(services.get("coredns"), &nodes, name.as_ref(), &hosts, files),
        accounts: accounts::read(&rbac),
        maintenance: maintenance::read(root.get("maintenance"), dir),
        hosts,
        policies,
        hardening,
        backups: backups?,
        network: network?,
        mirror: registry.name,
        mirror_access: registry.access,
        files: host_files,
        name: name?,
        id: endpoint::cluster_id(&root),
        endpoint: endpoint?,
        kubernetes: kubernetes?,
        downloads: downloads?,
        masters: nodes.iter().filter(|node| node.control_plane).cloned().collect(),
        nodes,
        secrets: BTreeMap::new(),
        unset: Unset::default(),
        warnings: Vec::new(),
        unfit: Vec::new(),
        unsafe_downloads: Vec::new(),
        finalized: serde_json::Value::Null,
    })
}
