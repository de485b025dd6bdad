//! Where the API endpoint leads: `cluster_name`, `control_plane`, `vrrp_ips` and the balancers.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::nodes::unique;
use super::scope::Roster;
use crate::inventory::yaml::field::Field;

use crate::model::{ClusterId, Endpoint, Host, HostPort, Node, Route, VirtualIp, VrrpHost, is_dns_name, is_word};
use crate::support::yaml::tree::{Kind, Tree};

const VRRP_KEYS: [&str; 9] =
    ["ip", "floating_ip", "hosts", "interface", "id", "router_id", "password", "control_endpoint", "params"];

/// A `vrrp_ips` entry.
struct Candidate {
    vip: VirtualIp,
    floating: Option<Host>,
    serves_api: bool,
    preferred: bool,
}

pub fn cluster_name(root: &Field) -> Option<Host> {
    let field = root.get("cluster_name").required("name the API endpoint, as in `cluster_name: k8s.example.com`");
    let name: Host = field.parse()?;
    if name.ip().is_none() && !is_dns_name(&name.to_string()) {
        return field.refuse("expected a DNS name in lower case, without `_`");
    }
    Some(name)
}

pub fn cluster_id(root: &Field) -> Option<ClusterId> {
    let id = root
        .get("cluster_id")
        .text_if(|id| id.len() <= 64 && is_word(id, "-"), "the id that `kubelift deploy` wrote here");
    id.map(|id| ClusterId(id.into()))
}

/// Sets `control_plain` and `control_plane` for templates. KubeMarine's templates expect these values, even where the
/// inventory uses the other spelling or leaves them to be derived.
pub fn show_to_templates(root: &mut Tree) {
    let all = |tree: &Tree| if let Kind::List(items) = &tree.kind { items.clone() } else { vec![tree.clone()] };
    let first_with = |roles: &[&str]| {
        let Kind::List(nodes) = &root.get("nodes").kind else { return None };
        nodes
            .iter()
            .find(|node| all(node.get("roles")).iter().any(|role| roles.contains(&role.as_text().unwrap_or_default())))
    };
    let node =
        first_with(&["balancer"]).or_else(|| first_with(&["control-plane", "master"])).cloned().unwrap_or_default();
    let vip = all(root.get("vrrp_ips")).into_iter().next().unwrap_or_default();
    let written = |key| [root.find(&["control_plane", key]).clone(), root.find(&["control_plain", key]).clone()];
    let first = |choices: Vec<Tree>| choices.into_iter().find(|tree| tree.as_text().is_some()).unwrap_or_default();
    let internal = first(
        [&written("internal")[..], &[vip.get("ip").clone(), vip.clone(), node.get("internal_address").clone()]]
            .concat(),
    );
    let external = first(
        [&written("external")[..], &[vip.get("floating_ip").clone(), node.get("address").clone(), internal.clone()]]
            .concat(),
    );
    for section in ["control_plane", "control_plain"] {
        root.set(&[section, "internal"], internal.clone());
        root.set(&[section, "external"], external.clone());
    }
}

/// The endpoint, and the names and addresses by which clients may know it.
pub fn read(root: &Field, name: Option<&Host>, nodes: &[Node], roster: &Roster) -> (Option<Endpoint>, Vec<Host>) {
    if root.get("control_plane").is_set() && root.get("control_plain").is_set() {
        root.get("control_plain").fail_key("another spelling of `control_plane`; keep one of them");
    }
    let section = root.get("control_plane").or(root.get("control_plain")).keys(&["internal", "external"], &[]);
    let given = section.get("internal").ip();
    let external: Option<Host> = section.get("external").parse();
    let public_ip: Option<Host> = root.get("public_cluster_ip").parse();
    let candidates = virtual_ips(&root.get("vrrp_ips"), nodes, roster);
    let vip = choose(candidates.iter().filter(|candidate| candidate.serves_api), |candidate| candidate.preferred);
    let balancer = balancer(root, nodes);

    let managed = given
        .map(Route::Given)
        .or(vip.map(|candidate| Route::VirtualIp(candidate.vip.ip)))
        .or(balancer.map(|node| Route::Balancer(node.internal_address)));
    let address: Option<HostPort> = root.get("services").get("kubeadm").get("controlPlaneEndpoint").parse();
    let route = match (&address, managed) {
        (Some(address), _) if address.host.ip().is_some() => Route::Unmanaged,
        (_, Some(route)) => route,
        (Some(address), None) if Some(&address.host) != name => Route::Unmanaged,
        _ if nodes.first().is_some_and(|node| node.internal_address.is_ipv6()) => {
            Route::Local(Ipv6Addr::LOCALHOST.into())
        }
        _ => Route::Local(Ipv4Addr::LOCALHOST.into()),
    };
    let public = public_ip
        .or(external.clone())
        .or(vip.map(|candidate| candidate.floating.clone().unwrap_or(candidate.vip.ip.into())))
        .or(balancer.map(|node| node.address.clone()))
        .or(given.map(Host::from))
        .or(address.as_ref().filter(|_| route == Route::Unmanaged).map(|address| address.host.clone()));

    let vips = candidates.iter().flat_map(|candidate| [Some(candidate.vip.ip.into()), candidate.floating.clone()]);
    let names = vips.chain([public.clone(), external, name.cloned()]).flatten().collect();
    let virtual_ips = candidates.into_iter().map(|candidate| candidate.vip).collect();
    (address.map(|address| Endpoint { address, route, public, virtual_ips }), names)
}

/// The last option with `control_endpoint: true`, or else the first option.
fn choose<T: Copy>(mut options: impl Iterator<Item = T> + Clone, is_preferred: impl Fn(T) -> bool) -> Option<T> {
    options.clone().filter(|option| is_preferred(*option)).last().or_else(|| options.next())
}

/// The dedicated balancer that serves the API endpoint if the inventory gives no address for the endpoint.
fn balancer<'n>(root: &Field, nodes: &'n [Node]) -> Option<&'n Node> {
    let has_vip = !root.get("vrrp_ips").items().is_empty();
    let by_name: HashMap<&str, &Node> = nodes.iter().map(|node| (node.name.as_str(), node)).collect();
    let mut preferred = HashSet::new();
    for item in root.get("nodes").items() {
        let Some(node) = item.tree.get("name").as_text().and_then(|name| by_name.get(name)) else { continue };
        if node.balancer && node.control_plane && !has_vip {
            item.get("roles").fail_key("a balancer on a control plane needs an address of its own; add `vrrp_ips`");
        } else if node.balancer && node.worker && !has_vip {
            item.get("roles")
                .warn("without `vrrp_ips`, a balancer that is also a worker does not take the API endpoint's traffic");
        }
        match item.get("control_endpoint").flag() {
            Some(true) if node.balancer && !node.runs_kubernetes() => drop(preferred.insert(&node.name)),
            Some(true) => item.get("control_endpoint").not_applied(),
            _ => {}
        }
    }
    choose(nodes.iter().filter(|node| node.balancer && !node.runs_kubernetes()), |node| preferred.contains(&node.name))
}

fn virtual_ips(list: &Field, nodes: &[Node], roster: &Roster) -> Vec<Candidate> {
    let balancers: Vec<&Node> = nodes.iter().filter(|node| node.balancer).collect();
    let mut addresses = nodes.iter().map(|node| (node.internal_address, format!("node {}", node.name))).collect();
    let (mut ids, mut router_ids) = (HashMap::new(), HashMap::new());
    let mut candidates = Vec::new();
    for item in list.items() {
        let item = if item.is_map() { item.keys(&VRRP_KEYS, &[]) } else { item };
        let ip_field =
            if item.is_map() { item.get("ip").required("give the virtual IP address") } else { item.clone() };
        let hosts = hosts(&item, &balancers, roster);
        let id = item.get("id").text_if(|id| is_word(id, "_-."), "letters, digits, `_`, `-` and `.`");
        let router_id = item.get("router_id").number(1..=u8::MAX);
        let is_password = |text: &str| item.get("password").is_secret() && text.len() <= 8 && is_word(text, "");
        let password = item.get("password").text_if(is_password, "1 to 8 letters and digits").map(str::to_owned);
        let floating = item.get("floating_ip").parse();
        let preferred = item.get("control_endpoint").flag() == Some(true);
        let params = item.get("params").keys(&["maintenance-type"], &[]);
        let serves_api = params.get("maintenance-type").one_of(&["not bind"]).is_none();
        let Some(ip) = ip_field.ip() else { continue };

        let id = id.map_or_else(|| format!("vip_{ip}").replace(['.', ':'], "_"), str::to_owned);
        let router_id = router_id.unwrap_or(last_byte(ip).max(1));
        if unique(&mut addresses, ip, ip_field) {
            unique(&mut ids, id.clone(), item.get("id"));
            unique(&mut router_ids, router_id, item.get("router_id"));
        }
        let vip = VirtualIp { ip, id, router_id, password, hosts };
        candidates.push(Candidate { vip, floating, serves_api, preferred });
    }
    candidates
}

fn hosts(entry: &Field, balancers: &[&Node], roster: &Roster) -> Vec<VrrpHost> {
    if balancers.is_empty() {
        entry.fail(
            "no node can hold this address; add `balancer` to the roles of the nodes that should hold it. If you \
             choose the control planes, the address floats between them, as with kube-vip",
        );
    }
    let interface = |owner: &Field| {
        let name =
            owner.get("interface").text_if(|name| name.len() <= 15 && is_word(name, "_-.:"), "an interface name");
        name.map(|name| (name != "auto").then(|| name.to_owned()))
    };
    let shared = interface(entry).flatten();
    let priorities = (1..=254).rev().chain(std::iter::repeat(1));
    let listed = entry.get("hosts").items();
    if listed.is_empty() {
        let host =
            |(node, priority): (&&Node, u8)| VrrpHost { node: node.name.clone(), priority, interface: shared.clone() };
        return balancers.iter().zip(priorities).map(host).collect();
    }
    let mut seen = HashMap::new();
    let host = |(item, by_order): (Field, u8)| {
        let name = match item.is_map() {
            true => item.clone().keys(&["name", "priority", "interface"], &[]).get("name").required("name a balancer"),
            false => item.clone(),
        };
        let priority = item.get("priority").number(1..=u8::MAX).unwrap_or(by_order);
        let interface = interface(&item).unwrap_or_else(|| shared.clone());
        let node = roster.name(&name)?;
        if !balancers.iter().any(|balancer| balancer.name == node) {
            return name.refuse("this node is not a balancer; add `balancer` to its roles");
        }
        unique(&mut seen, node.clone(), name).then_some(VrrpHost { node, priority, interface })
    };
    listed.into_iter().zip(priorities).filter_map(host).collect()
}

fn last_byte(ip: IpAddr) -> u8 {
    match ip {
        IpAddr::V4(ip) => ip.octets()[3],
        IpAddr::V6(ip) => ip.octets()[15],
    }
}
