//! Where containerd asks for an image.

use toml::{Table, Value};

use crate::model::Cluster;
use crate::model::containerd::{REGISTRY, find, text};

pub const DOCKER_HUB: (&str, &str) = ("docker.io", "registry-1.docker.io");

/// Expands a short image name as containerd does.
pub fn qualified(image: &str) -> String {
    let tag = if image.rsplit('/').next().is_some_and(|last| last.contains([':', '@'])) { "" } else { ":latest" };
    let (registry, path) = match image.split_once('/') {
        Some(("index.docker.io", path)) => (DOCKER_HUB.0, path),
        Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (host, path),
        _ => (DOCKER_HUB.0, image),
    };
    let library = if registry == DOCKER_HUB.0 && !path.contains('/') { "library/" } else { "" };
    format!("{registry}/{library}{path}{tag}")
}

/// The URLs at which containerd looks for the manifest of `image`, in order.
pub fn manifest_urls(cluster: &Cluster, image: &str) -> Option<Vec<String>> {
    let image = qualified(image);
    let (registry, tagged) = image.split_once('/')?;
    let (name, tag) = tagged.split_once('@').or_else(|| tagged.rsplit_once(':'))?;
    let name = name.split(':').next()?;
    let url = |server: String| {
        let host = server.split('/').nth(2).unwrap_or_default();
        // This tells a mirror of several registries which one is meant.
        let namespace =
            if host == registry || (registry, host) == DOCKER_HUB { String::new() } else { format!("?ns={registry}") };
        format!("{server}/{name}/manifests/{tag}{namespace}")
    };
    Some(servers(cluster, registry).into_iter().map(url).collect())
}

/// The API roots that containerd asks for a tag of `registry`, in order.
pub fn servers(cluster: &Cluster, registry: &str) -> Vec<String> {
    let registries = &cluster.containerd.registries;
    let (mut servers, origin) = match registries.get(registry).or(registries.get("_default")) {
        Some(hosts) => (mirrors(hosts), text(hosts, &["server"]).map(|server| root(server, hosts))),
        None => (inline_mirrors(cluster, registry), None),
    };
    match origin {
        Some(origin) => servers.push(origin),
        // The name of the inventory's mirror is often only an alias, with no server behind it.
        None if cluster.mirror.as_deref() == Some(registry) && !servers.is_empty() => {}
        None => servers.extend(own_servers(registry)),
    }
    servers
}

fn mirrors(hosts: &Table) -> Vec<String> {
    let resolves = |options: &Table| {
        let capabilities = options.get("capabilities").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        capabilities.is_empty()
            || capabilities.iter().filter_map(Value::as_str).any(|it| it.eq_ignore_ascii_case("resolve"))
    };
    let mirrors = hosts.get("host").and_then(Value::as_table).into_iter().flatten();
    mirrors
        .filter_map(|(url, options)| Some(root(url, options.as_table().filter(|options| resolves(options))?)))
        .collect()
}

/// The mirrors in config.toml's older `registry.mirrors` form. A URL with a path is used as it is, without `/v2`.
fn inline_mirrors(cluster: &Cluster, registry: &str) -> Vec<String> {
    let of =
        |name: &str| find(&cluster.containerd.config, &[REGISTRY, &["mirrors", name, "endpoint"]].concat())?.as_array();
    let urls = of(registry).or_else(|| of("*")).into_iter().flatten().filter_map(Value::as_str).map(with_scheme);
    urls.map(|url| if url.matches('/').count() > 2 { url } else { format!("{url}/v2") }).collect()
}

fn own_servers(registry: &str) -> Vec<String> {
    let host = if registry == DOCKER_HUB.0 { DOCKER_HUB.1 } else { registry };
    let is_local = ["localhost:", "127.0.0.1:", "[::1]:"].iter().any(|start| host.starts_with(start));
    ["https"].into_iter().chain(is_local.then_some("http")).map(|scheme| format!("{scheme}://{host}/v2")).collect()
}

fn root(server: &str, options: &Table) -> String {
    let server = with_scheme(server);
    let is_api_root = options.get("override_path") == Some(&true.into())
        || server.matches('/').count() > 2 && server.ends_with("/v2");
    if is_api_root { server } else { format!("{server}/v2") }
}

fn with_scheme(server: &str) -> String {
    let server = server.trim_end_matches('/');
    if server.contains("://") { server.to_owned() } else { format!("https://{server}") }
}
