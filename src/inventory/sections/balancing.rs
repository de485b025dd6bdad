//! `services.loadbalancer`.

use super::files::Files;
use crate::inventory::yaml::field::Field;
use crate::model::{Balancing, Daemon, Node, is_word};

const COMMON_KEYS: [&str; 4] = ["global", "config", "config_file", "keep_configs_updated"];
const TIMEOUTS: [(&str, &str); 5] = [
    ("timeout_connect", "timeout connect"),
    ("timeout_client", "timeout client"),
    ("timeout_server", "timeout server"),
    ("timeout_tunnel", "timeout tunnel"),
    ("timeout_client_fin", "timeout client-fin"),
];
/// For each ingress backend: the keys for its HTTP and HTTPS ports on the workers, with KubeMarine's default ports.
const NGINX_PORTS: [(&str, u16); 2] = [("http", 20080), ("https", 20443)];
const ENVOY_PORTS: [(&str, u16); 2] = [("envoy_http", 21080), ("envoy_https", 21443)];

pub fn read(section: Field, nodes: &[Node], has_nginx: bool, files: &mut Files) -> Balancing {
    let section = section.keys(&["haproxy", "keepalived", "target_backend", "target_ports"], &[]);
    let has_balancer = nodes.iter().any(|node| node.balancer);
    if !has_balancer {
        section.not_applied();
    }
    let number = |section: &Field, key: &'static str| Some(format!("{key} {}", section.get(key).number(1..=u32::MAX)?));
    let haproxy = section
        .get("haproxy")
        .keys(&[&COMMON_KEYS[..], &["defaults"]].concat(), &["maintenance_mode", "mntc_config_location"]);
    let defaults = haproxy.get("defaults").keys(&[&TIMEOUTS.map(|(key, _)| key)[..], &["maxconn"]].concat(), &[]);
    let is_time = |text: &str| is_word(text, "") && text.starts_with(|c: char| c.is_ascii_digit());
    let timeouts = TIMEOUTS.iter().filter_map(|(key, words)| {
        Some(format!("{words} {}", defaults.get(key).text_if(is_time, "a time, such as 10s")?))
    });
    let keepalived = section.get("keepalived").keys(&COMMON_KEYS, &[]);
    let global = |daemon: &Field, key| Vec::from_iter(number(&daemon.get("global").keys(&[key], &[]), key));
    Balancing {
        haproxy: Daemon {
            defaults: timeouts.chain(number(&defaults, "maxconn")).collect(),
            ..daemon(&haproxy, global(&haproxy, "maxconn"), files)
        },
        keepalived: daemon(&keepalived, global(&keepalived, "vrrp_garp_master_refresh"), files),
        ingress: ingress(&section, has_nginx).into_iter().filter(|_| has_balancer).collect(),
    }
}

fn daemon(section: &Field, global: Vec<String>, files: &mut Files) -> Daemon {
    let (inline, file) = (section.get("config"), section.get("config_file"));
    let config = inline.text().map(|marker| match inline.revealed() {
        Some(text) => files.conceal(format!("{}\n", text.trim_end()), inline.is_secret()),
        None => marker.to_owned(),
    });
    let from_file = file.local_path(&files.dir).and_then(|path| files.read(&file, &path));
    if config.is_some() {
        file.not_applied();
    }
    let is_kept_updated = section.get("keep_configs_updated").flag().unwrap_or(true);
    Daemon { global, defaults: Vec::new(), config: config.or(from_file), is_kept_updated }
}

/// The ingress ports to forward. Empty unless the inventory asks for ingress, because no ingress controller is
/// installed by default.
fn ingress(section: &Field, has_nginx: bool) -> Vec<(u16, u16)> {
    let backend = Some(section.get("target_backend")).filter(|field| field.tree.as_text() != Some(""));
    let backend = backend.and_then(|field| field.one_of(&["nginx", "envoy"]));
    let ports = section.get("target_ports").keys(&["http", "https", "envoy_http", "envoy_https"], &[]);
    let (chosen, other) =
        if backend == Some("envoy") { (ENVOY_PORTS, NGINX_PORTS) } else { (NGINX_PORTS, ENVOY_PORTS) };
    other.iter().for_each(|(key, _)| ports.get(key).not_applied());
    let targets = chosen.map(|(key, default)| ports.get(key).number(1..=u16::MAX).unwrap_or(default));
    [80, 443].into_iter().zip(targets).filter(|_| has_nginx || backend.is_some() || ports.is_set()).collect()
}
