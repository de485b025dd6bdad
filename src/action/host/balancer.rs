//! haproxy in front of the API servers, and keepalived in front of that.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde_json::{Value, json};

use crate::action::host::service;
use crate::action::{Target, render};
use crate::facts::marks::HEADER;
use crate::facts::{API_PORT, Facts, HAPROXY_CONFIG};
use crate::model::{Daemon, Route, VirtualIp, VrrpHost};
use crate::plan::{Step, Transition, Write};
use crate::support::shell::{Script, template};

pub const KEEPALIVED_CONFIG: &str = "/etc/keepalived/keepalived.conf";
/// When every node health-checks every API server, this limits how many checks a second one server gets.
const CHECKS_A_SECOND: usize = 250;

pub fn runs_haproxy(target: Target<'_>) -> bool {
    !binds(target).is_empty()
}

pub fn runs_keepalived(target: Target<'_>) -> bool {
    virtual_ips(target).next().is_some()
}

/// Where this node's haproxy listens. On a control plane, the node's own address must stay free for the API server.
pub fn binds(target: Target<'_>) -> Vec<SocketAddr> {
    let (node, endpoint) = (target.node, &target.cluster.endpoint);
    let addresses: Vec<IpAddr> = match endpoint.route {
        _ if node.balancer && node.control_plane => virtual_ips(target).map(|(virtual_ip, _)| virtual_ip.ip).collect(),
        _ if node.balancer && node.internal_address.is_ipv4() => vec![Ipv4Addr::UNSPECIFIED.into()],
        _ if node.balancer => vec![Ipv6Addr::UNSPECIFIED.into()],
        Route::Local(loopback) => vec![loopback],
        _ => return Vec::from_iter(local_proxy(target)),
    };
    addresses.into_iter().map(|address| SocketAddr::new(address, endpoint.address.port)).collect()
}

/// If the existing nodes use another tool's local API proxy, a new node gets kubelift's haproxy at the same address.
pub fn local_proxy(target: Target<'_>) -> Option<SocketAddr> {
    let (proxy, host) = (target.facts.local_proxy.filter(|_| !target.node.balancer)?, target.host);
    let mut paths = target.node.select(&target.cluster.files).map(|file| &file.path).chain(host.files.keys());
    let has_its_own = paths.any(|path| path.starts_with("/etc/kubernetes/manifests/") && path.contains("proxy"))
        || host.network.is_taken(proxy)
        || target.node.control_plane && proxy.port() == API_PORT;
    (host.is_our_file(HAPROXY_CONFIG) || !host.is_member() && !has_its_own).then_some(proxy)
}

/// The API address for a new node in a cluster with local proxies. There, the endpoint names only a single control
/// plane.
pub fn api_address_for_join(target: Target<'_>) -> Option<SocketAddr> {
    let proxy = target.facts.local_proxy?;
    Some(if target.node.control_plane { target.host.api_address(target.node) } else { proxy })
}

pub fn haproxy(target: Target<'_>) -> Vec<Step> {
    if !runs_haproxy(target) {
        return Vec::new();
    }
    let cluster = target.cluster;
    let checkers = if target.node.balancer { 1 } else { cluster.nodes.len() };
    let check_ms = 1000 * checkers.div_ceil(CHECKS_A_SECOND);
    let servers: Vec<_> =
        cluster.masters().map(|node| (&node.name, SocketAddr::new(node.internal_address, API_PORT))).collect();
    let own = target.node.balancer.then_some(&cluster.balancing.haproxy);
    let values = json!({
        "binds": binds(target),
        "servers": servers,
        "is_local": !target.node.balancer,
        "global": own.map(|own| &own.global),
        "defaults": own.map(|own| &own.defaults),
        "ingress": ingress(target),
        "check_ms": check_ms,
        "recheck_ms": check_ms / 4,
    });
    let file = file(target, own, HAPROXY_CONFIG, render(template!("files/haproxy.cfg"), values));
    let check =
        Script::new().include(template!("host/selinux.sh")).command(["haproxy", "-c", "-q", "-f", HAPROXY_CONFIG]);
    let mut steps = service::configure(target, "haproxy", file, (check, "reload-or-restart", &[]));
    steps.extend((!steps.is_empty()).then(|| listens(target)));
    steps
}

pub fn keepalived(target: Target<'_>) -> Vec<Step> {
    if !runs_keepalived(target) {
        return Vec::new();
    }
    let source = target.node.internal_address;
    let instance = |(virtual_ip, host): (&VirtualIp, &VrrpHost)| -> Value {
        let others = virtual_ip.hosts.iter().filter(|other| other.node != host.node);
        let peers = others.filter_map(|other| Some(target.cluster.node(&other.node)?.internal_address));
        json!({
            "id": virtual_ip.id,
            "ip": virtual_ip.ip,
            "router_id": virtual_ip.router_id,
            "password": virtual_ip.password,
            "priority": host.priority,
            "interface": interface(target, host),
            "source": source,
            // Unicast works where multicast is filtered, but only within one address family.
            "peers": peers.filter(|peer| peer.is_ipv4() == virtual_ip.ip.is_ipv4()).collect::<Vec<_>>(),
        })
    };
    let own = &target.cluster.balancing.keepalived;
    let values = json!({ "global": own.global, "instances": virtual_ips(target).map(instance).collect::<Vec<_>>() });
    let file = file(target, Some(own), KEEPALIVED_CONFIG, render(template!("files/keepalived.conf"), values));
    service::configure(target, "keepalived", file, (Script::new(), "reload-or-restart", &[]))
}

fn file(target: Target<'_>, own: Option<&Daemon>, path: &str, ours: String) -> Option<Write> {
    let is_left = own.is_some_and(|own| !own.is_kept_updated) && target.host.is_our_file(path);
    let file = own
        .and_then(|own| own.config.clone())
        .map_or(Write::new(path, ours), |config| Write::new(path, format!("{HEADER}{config}")).private());
    (!is_left).then_some(file)
}

/// Ports 80 and 443 of a balancer, which lead to the workers.
fn ingress(target: Target<'_>) -> Vec<Value> {
    let listener = |(port, to): &(u16, u16)| {
        let binds: Vec<SocketAddr> = binds(target).iter().map(|bind| SocketAddr::new(bind.ip(), *port)).collect();
        let workers = target.cluster.nodes.iter().filter(|node| node.worker);
        let servers: Vec<_> = workers.map(|node| (&node.name, SocketAddr::new(node.internal_address, *to))).collect();
        json!({ "port": port, "binds": binds, "servers": servers })
    };
    target.cluster.balancing.ingress.iter().filter(|_| target.node.balancer).map(listener).collect()
}

pub fn lacks_interface(target: Target<'_>) -> bool {
    virtual_ips(target).any(|(_, host)| interface(target, host).is_none())
}

fn interface<'a>(target: Target<'a>, host: &'a VrrpHost) -> Option<&'a str> {
    host.interface.as_deref().or_else(|| target.host.network.interface_of(target.node.internal_address))
}

fn virtual_ips<'a>(target: Target<'a>) -> impl Iterator<Item = (&'a VirtualIp, &'a VrrpHost)> {
    let all = target.cluster.endpoint.virtual_ips.iter();
    all.filter_map(move |virtual_ip| {
        Some((virtual_ip, virtual_ip.hosts.iter().find(|host| host.node == target.node.name)?))
    })
}

/// Whether the node's keepalived is enabled but stopped.
pub fn has_keepalived_stopped(target: Target<'_>) -> bool {
    runs_keepalived(target) && target.host.unit("keepalived").enabled && !target.host.unit("keepalived").active
}

/// Whether the inventory lists another host for each of this node's virtual IPs.
pub fn has_failover_hosts(target: Target<'_>) -> bool {
    runs_keepalived(target) && virtual_ips(target).all(|(virtual_ip, _)| virtual_ip.hosts.len() > 1)
}

/// For each of this node's virtual IPs, another host that can take it over.
pub fn failover_hosts<'a>(target: Target<'a>, facts: &'a Facts) -> Option<Vec<Target<'a>>> {
    let failover_host = |(virtual_ip, _): (&VirtualIp, _)| {
        let shares = |other: &Target<'_>| virtual_ip.hosts.iter().any(|host| host.node == *other.name());
        let is_set_up = |other: &Target<'_>| other.host.unit("haproxy").active && other.host.unit("keepalived").enabled;
        Target::all(target.cluster, facts).filter(shares).filter(is_set_up).find(|other| other.name() != target.name())
    };
    virtual_ips(target).map(failover_host).collect()
}

/// Stops keepalived. It notifies its peers, so another host takes the address at once. The pause lets open requests
/// finish.
pub fn release_virtual_ips(target: Target<'_>, facts: &Facts) -> Vec<Step> {
    if !has_failover_hosts(target) || has_keepalived_stopped(target) {
        return Vec::new();
    }
    let can_take_over = |other: Target<'_>| {
        let units = ["haproxy", "keepalived"].map(|unit| ["systemctl", "is-active", unit]);
        let script = units.into_iter().fold(Script::new(), Script::command);
        Step::wait("another balancer can take over", other.name(), 60, script)
    };
    let script = Script::new().command(["systemctl", "stop", "keepalived"]).command(["sleep", "3"]);
    let stop = target
        .run("Hand the virtual IPs to another host", script)
        .disrupts("connections through a virtual IP break as it moves")
        .leaves(Transition::Keepalived(false));
    failover_hosts(target, facts).into_iter().flatten().map(can_take_over).chain([stop]).collect()
}

/// Starts keepalived, and pauses. keepalived takes no address until it has checked haproxy and heard from its peers,
/// and it does not report when that is done.
pub fn return_to_service(target: Target<'_>) -> Vec<Step> {
    let script = Script::new().command(["systemctl", "start", "keepalived"]).command(["sleep", "5"]);
    let start = target.run("Start keepalived", script).leaves(Transition::Keepalived(true));
    [listens(target)].into_iter().chain(runs_keepalived(target).then_some(start)).collect()
}

fn listens(target: Target<'_>) -> Step {
    let port = binds(target).first().map_or(target.cluster.endpoint.address.port, SocketAddr::port);
    let script = Script::new().set("PORT", port).include(template!("host/listening.sh"));
    Step::wait("haproxy listens", target.name(), 20, script).fix("see `journalctl -u haproxy` on the node")
}
