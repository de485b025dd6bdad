//! `nodes` and `node_defaults`.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::path::Path;
use std::time::Duration;

use super::pools::Pools;
use super::{labels, scope};
use crate::inventory::yaml::field::Field;
use crate::model::{Host, Login, Node, Scope, WORKER_LABEL, is_word};
use crate::support::yaml::error::suggest;
use crate::support::yaml::tree::{Kind, Tree};

const MOST_NODES: usize = 20_000;
const OWN_KEYS: [&str; 7] = ["name", "roles", "pool", "internal_address", "address", "connect_to", "control_endpoint"];
const SHARED_KEYS: [&str; 9] = [
    "username",
    "password",
    "keyfile",
    "known_hosts",
    "connection_port",
    "connection_timeout",
    "gateway",
    "labels",
    "taints",
];
const UNAPPLIED_KEYS: [&str; 1] = ["boot"];

/// `node_defaults` do not apply to gateways.
const GATEWAY_TIMEOUT: Duration = Duration::from_secs(10);

/// The value is `None` for a gateway whose entry has an error.
type Gateways<'a> = BTreeMap<&'a str, Option<Login>>;

/// Gives each unnamed node a name from its first role. Every node with a role advances that role's counter, as in
/// KubeMarine.
pub fn generate_names(root: &mut Tree) {
    let nodes = root.entries_mut(&[]).and_then(|sections| sections.get_mut("nodes"));
    let Some(Tree { kind: Kind::List(nodes), .. }) = nodes else { return };
    let mut counters = [("control-plane", 0), ("worker", 0), ("balancer", 0)];
    for node in nodes {
        let written = node.get("roles");
        let mut roles = Scope::default();
        for role in if let Kind::List(roles) = &written.kind { roles } else { std::slice::from_ref(written) } {
            if role.is_template() {
                return;
            }
            roles.add_role(role.as_text().unwrap_or_default());
        }
        for ((role, count), held) in counters.iter_mut().zip([roles.control_plane, roles.worker, roles.balancer]) {
            *count += usize::from(held);
            if held && node.get("name").is_null() {
                node.set(&["name"], Tree::text(format!("{role}-{count}")));
            }
        }
    }
}

pub fn read<'a>(root: &Field<'a>, pools: &Pools<'a>, dir: &Path) -> Vec<Node> {
    let defaults = root.get("node_defaults").keys(&SHARED_KEYS, &UNAPPLIED_KEYS);
    let list = root.get("nodes").required("list the machines, each with `internal_address` and `roles`");
    let items = list.items();
    if items.len() > MOST_NODES {
        return list.refuse(format!("more than the limit of {MOST_NODES} nodes")).unwrap_or_default();
    }
    let gateways = gateways(&root.get("gateway_nodes"), dir);
    let (mut names, mut addresses, mut logins) = (HashMap::new(), HashMap::new(), HashMap::new());
    let mut nodes = Vec::new();
    for item in &items {
        let Some(node) = node(item, &defaults, pools, &gateways, dir) else { continue };
        unique(&mut names, node.name.clone(), item.get("name"));
        if unique(&mut addresses, node.internal_address, item.get("internal_address")) {
            let target = item.get("connect_to").or(item.get("address")).or(item.get("internal_address"));
            unique(
                &mut logins,
                (
                    node.login.host.clone(),
                    node.login.port.unwrap_or(22),
                    node.login.gateway.as_ref().map(|gateway| gateway.host.clone()),
                ),
                target,
            );
        }
        nodes.push(node);
    }
    match items.iter().filter(|item| scope::roles(&item.get("roles")).control_plane).count() {
        0 if list.is_set() => list.fail_key("no node is a control plane; add `control-plane` to a node's `roles`"),
        count if count > 0 && count % 2 == 0 => list.warn(format!(
            "{count} control planes survive no more failures than {} would; etcd wants an odd number",
            count - 1
        )),
        _ => {}
    }
    nodes
}

/// Reports `field` and returns false if an earlier field had the same value.
pub fn unique<T: Eq + Hash>(seen: &mut HashMap<T, String>, value: T, field: Field) -> bool {
    if let Some(first) = seen.get(&value) {
        field.fail(format!("already used by {first}; each needs its own"));
        return false;
    }
    seen.insert(value, field.path());
    true
}

fn node<'a>(
    item: &Field<'a>,
    defaults: &Field<'a>,
    pools: &Pools<'a>,
    gateways: &Gateways,
    dir: &Path,
) -> Option<Node> {
    if !item.is_map() {
        return item.refuse("expected a node: a map with `internal_address` and `roles`");
    }
    let item = item.clone().keys(&[&OWN_KEYS[..], &SHARED_KEYS].concat(), &UNAPPLIED_KEYS);
    let setting = |key| item.get(key).or(defaults.get(key));
    if item.get("roles").items().is_empty() {
        item.get("roles").fail("missing; give the node at least one of control-plane, worker and balancer");
    }
    let Scope { control_plane, worker, balancer, .. } = scope::roles(&item.get("roles"));
    let name = item.get("name").parse();
    let internal_address = item.get("internal_address").required("give the node's IP address in the cluster").ip();
    let address = item.get("address").parse().or(internal_address.map(Host::from));
    let host = item.get("connect_to").parse().or(address.clone());
    let login = login(host, setting, dir);
    let gateway = setting("gateway").text().and_then(|name| match gateways.get(name) {
        Some(gateway) => gateway.clone(),
        None if gateways.is_empty() => setting("gateway").refuse("no gateway has this name; add it to `gateway_nodes`"),
        None => setting("gateway")
            .refuse(format!("no gateway has this name; {}", suggest(name, &Vec::from_iter(gateways.keys().copied())))),
    });

    let pool = pools.named(&item.get("pool"));
    let (mut labels, mut taints, mut removed_taints): (BTreeMap<String, String>, _, _) = Default::default();
    if control_plane || worker {
        let layers = |key| {
            Vec::from_iter(
                [defaults].into_iter().chain(pool.map(|(_, pool)| pool)).chain([&item]).map(|layer| layer.get(key)),
            )
        };
        labels = layers("labels").iter().flat_map(labels::labels).collect();
        // A taint may evict pods. So if a node is in no pool and lists its own taints, it gets none from
        // `node_defaults`.
        (taints, removed_taints) =
            labels::taints(&if pool.is_some() { layers("taints") } else { vec![setting("taints")] });
        if worker {
            labels.entry(WORKER_LABEL.to_owned()).or_insert_with(|| "worker".to_owned());
        }
        if !labels.is_empty() {
            item.get("labels").finalize(serde_json::Value::from_iter(labels.clone()));
        }
    } else if let Some(field) =
        Some(item.get("labels").or(item.get("taints")).or(item.get("pool"))).filter(|f| balancer && f.is_set())
    {
        field.fail(
            "a node that is only a balancer is not in Kubernetes, so it has no labels or taints, and no pool; remove \
             them",
        );
    }
    Some(Node {
        name: name?,
        control_plane,
        worker,
        balancer,
        pool: pool.map(|(name, _)| name.to_owned()),
        internal_address: internal_address?,
        address: address?,
        login: login.map(|login| through(gateway, login))?,
        labels,
        taints,
        removed_taints,
    })
}

fn gateways<'a>(list: &Field<'a>, dir: &Path) -> Gateways<'a> {
    let (mut names, mut gateways) = (HashMap::new(), Gateways::new());
    for item in list.items() {
        let item = item.keys(&[&["name", "address"], &SHARED_KEYS[..6]].concat(), &[]);
        let login =
            login(item.get("address").required("give the gateway's SSH address").parse(), |key| item.get(key), dir);
        if let Some(name) = item.get("name").required("name the gateway, so that nodes can refer to it").line() {
            unique(&mut names, name, item.get("name"));
            gateways.insert(name, login);
        }
    }
    gateways
}

fn login<'a>(host: Option<Host>, setting: impl Fn(&'a str) -> Field<'a>, dir: &Path) -> Option<Login> {
    Some(Login {
        port: setting("connection_port").number(1..=u16::MAX),
        username: setting("username").text_if(|name| is_word(name, "._-@\\$"), "a user name").map(str::to_owned),
        password: setting("password").text().filter(|text| !text.is_empty()).map(str::to_owned),
        keyfile: setting("keyfile").local_path(dir),
        known_hosts: setting("known_hosts").local_path(dir),
        timeout: setting("connection_timeout").number(1..=3600).map_or(GATEWAY_TIMEOUT, Duration::from_secs),
        gateway: None,
        host: host?,
    })
}

/// A gateway uses the node's `known_hosts` file, unless it names its own.
fn through(gateway: Option<Login>, login: Login) -> Login {
    let gateway = gateway
        .map(|gateway| Login { known_hosts: gateway.known_hosts.clone().or(login.known_hosts.clone()), ..gateway });
    Login { gateway: gateway.map(Box::new), ..login }
}
