//! containerd's settings and registry mirrors.

use toml::{Table, Value};

use super::os::HEADER;
use super::{Target, minors};
use crate::inventory::Cluster;
use crate::plan::{Step, Write};
use crate::shell::Script;

pub const SOCKET: &str = "unix:///run/containerd/containerd.sock";
const CONFIG: &str = "/etc/containerd/config.toml";

pub fn configure(target: Target<'_>) -> Vec<Step> {
    let file = |path: String, table: &Table| Write::new(path, format!("{HEADER}{table}"));
    // containerd reads these at every pull, so they need no restart.
    let mirrors = target.cluster.containerd.registries.iter();
    let mirrors = mirrors
        .filter_map(|(name, hosts)| target.write(file(format!("/etc/containerd/certs.d/{name}/hosts.toml"), hosts)));
    let mut config = target.cluster.containerd.config.clone();
    set_unless_given(&mut config, pause_key(target.cluster), pause_image(target).into());
    mirrors.chain(target.service("containerd", [file(CONFIG.into(), &config)], "restart", Script::new())).collect()
}

/// The one that kubeadm expects. A member keeps the one it has: a newer pause is not worth a restart of containerd.
fn pause_image(target: Target<'_>) -> String {
    let kubernetes = &target.cluster.kubernetes;
    let untagged = format!("{}/pause:", kubernetes.image_repository);
    let present = on_host(target, pause_key(target.cluster))
        .filter(|image| target.host.is_member() && image.starts_with(&untagged));
    present.unwrap_or(untagged + minors::of(kubernetes.version).pause)
}

pub fn state_folder(target: Target<'_>) -> String {
    on_host(target, &["state"]).unwrap_or("/run/containerd".into())
}

fn on_host(target: Target<'_>, path: &[&str]) -> Option<String> {
    let config = Value::Table(target.host.content(CONFIG)?.parse().ok()?);
    Some(path.iter().try_fold(&config, |table, key| table.get(key))?.as_str()?.to_owned())
}

/// The servers that containerd asks for the images of `registry`, in order.
pub fn servers(cluster: &Cluster, registry: &str) -> Vec<String> {
    let hosts = cluster.containerd.registries.get(registry);
    let mirrors = hosts.and_then(|hosts| hosts.get("host")?.as_table()).into_iter().flatten();
    let api = |server: &str, whole_path: bool| {
        let server = if server.contains("://") { server.to_owned() } else { format!("https://{server}") };
        let server = server.trim_end_matches('/');
        if whole_path || server.ends_with("/v2") { server.to_owned() } else { format!("{server}/v2") }
    };
    let mirrors: Vec<String> =
        mirrors.map(|(url, options)| api(url, options.get("override_path") == Some(&Value::Boolean(true)))).collect();
    let origin = hosts.and_then(|hosts| hosts.get("server")?.as_str());
    let default = if registry == "docker.io" { "registry-1.docker.io" } else { registry };
    // A name that has mirrors is often no server at all, so it is only asked where it is the only one.
    let last = origin.or(mirrors.is_empty().then_some(default)).map(|server| api(server, false));
    mirrors.into_iter().chain(last).collect()
}

fn pause_key(cluster: &Cluster) -> &'static [&'static str] {
    match cluster.containerd.config.get("version").and_then(Value::as_integer) {
        Some(3..) => &["plugins", "io.containerd.cri.v1.images", "pinned_images", "sandbox"],
        _ => &["plugins", "io.containerd.grpc.v1.cri", "sandbox_image"],
    }
}

fn set_unless_given(table: &mut Table, path: &[&str], value: Value) {
    match path {
        [] => {}
        [key] => drop(table.entry(*key).or_insert(value)),
        [key, rest @ ..] => {
            if let Value::Table(inner) = table.entry(*key).or_insert(Table::new().into()) {
                set_unless_given(inner, rest, value);
            }
        }
    }
}
