//! containerd's settings and registry mirrors.

use toml::{Table, Value};

use super::containerd_additions;
use crate::action::{Target, control_plane};
use crate::facts::marks::HEADER;
use crate::facts::{Facts, Standing};
use crate::manifest::StaticPod;
use crate::model::{Cluster, MIRROR_CA, minors};
use crate::plan::{Step, Transition, Write};
use crate::support::secrets;
use crate::support::shell::{Script, template};

pub const SOCKET: &str = "unix:///run/containerd/containerd.sock";
const CONFIG: &str = "/etc/containerd/config.toml";
/// The keys of its directories, and their defaults.
const ROOT: (&str, &str) = ("root", "/var/lib/containerd");
const STATE: (&str, &str) = ("state", "/run/containerd");

pub fn configure(target: Target<'_>, facts: &Facts) -> Vec<Step> {
    let file = |path: String, table: &Table| Write::new(path, format!("{HEADER}{table}"));
    // containerd reads these at every pull, so they need no restart.
    let mirrors = target.cluster.containerd.registries.iter();
    let mirrors = mirrors
        .filter_map(|(name, hosts)| target.write(file(format!("/etc/containerd/certs.d/{name}/hosts.toml"), hosts)));
    let authority =
        target.cluster.mirror_access.authority.as_ref().and_then(|pem| target.write(Write::new(MIRROR_CA, pem)));
    let config = changed_config(target);
    let (unit, before) = proxy(target).map_or((None, Script::new()), |(unit, before)| (Some(unit), before));
    let files = || config.iter().map(|config| file(CONFIG.into(), config)).chain(unit.clone());
    let is_up = target.host.is_member() && target.host.unit("containerd").active;
    let withdraws = is_up && target.host.is_control_plane() && loses_pods(target);
    let load = match withdraws {
        true => {
            (control_plane::withdrawn(target, &StaticPod::COMPONENTS), "restart", &["runtime_serves", "bring_back"][..])
        }
        false => (before, "restart", &["runtime_serves"][..]),
    };
    let mut restart = target.service("containerd", files(), load);
    if let Some(load) = restart.pop_if(|_| is_up) {
        let pods = if loses_pods(target) { "on cgroup v1 some pods restart with it" } else { "pods keep running" };
        let load = load.disrupts(format!("containerd restarts, one node at a time; {pods}"));
        let whole = control_plane::can_spare(target, facts, &StaticPod::COMPONENTS);
        restart = match withdraws {
            true => {
                let load = load.leaves(Transition::Restarted(StaticPod::COMPONENTS.into()));
                [whole, vec![control_plane::keep_manifests(target)], restart, vec![load]].concat()
            }
            false => [restart, vec![load], whole].concat(),
        };
    }
    authority.into_iter().chain(mirrors).chain(restart).chain(containerd_additions::note_ours(target)).collect()
}

/// Nothing where another tool has only written the same settings in its own way, which is not worth a restart.
fn changed_config(target: Target<'_>) -> Option<Table> {
    let (given, present) = (&target.cluster.containerd.config, config_on_host(target));
    let mut with_pause = given.clone();
    set_unless_given(&mut with_pause, pause_key(target.cluster), pause_image(target).into());
    let [without_pause, config] = [given.clone(), with_pause].map(|mut config| {
        containerd_additions::keep(target, &mut config);
        config
    });
    let is_present = |config: &Table| {
        let filled =
            secrets::fill(&target.cluster.secrets, &config.to_string()).ok().and_then(|text| text.parse().ok());
        filled.is_some_and(|filled| own_settings(target, &filled) == own_settings(target, &present))
    };
    // A member that names no pause image has been doing well with containerd's.
    let is_same = config == present || target.host.is_member() && (is_present(&config) || is_present(&without_pause));
    (!is_same).then_some(config)
}

/// Without what containerd has by default, which many a file spells out in full.
pub fn own_settings(target: Target<'_>, config: &Table) -> Table {
    // A runtime's table replaces the default one whole.
    const NEEDED: [&str; 2] = ["version", "runtime_type"];
    fn without(config: &Table, defaults: Option<&Table>) -> Table {
        let own = |(key, value): (&String, &Value)| {
            let default = defaults.and_then(|defaults| defaults.get(key));
            let own = match (value, default) {
                (Value::Table(inner), Some(default)) => {
                    Some(without(inner, default.as_table())).filter(|it| !it.is_empty())?.into()
                }
                _ if default == Some(value) && (!NEEDED.contains(&key.as_str()) || value.as_str() == Some("")) => {
                    return None;
                }
                _ => value.clone(),
            };
            Some((key.clone(), own))
        };
        config.iter().filter_map(own).collect()
    }
    without(config, Some(&target.host.containerd_defaults).filter(|it| it.get("version") == config.get("version")))
}

/// Those of others in a configuration that is about to change. They outrank it, and on containerd 1.x by whole sections.
pub fn overriding_imports(target: Target<'_>) -> Option<String> {
    let config = changed_config(target).filter(|_| !target.cluster.containerd.config.contains_key("imports"))?;
    let imports = config.get("imports")?.to_string();
    target.write(Write::new(CONFIG, format!("{HEADER}{config}"))).map(|_| imports)
}

/// A new node's containerd pulls through the host's proxy. That of a member has been pulling somehow, and is left so.
fn proxy(target: Target<'_>) -> Option<(Write, Script)> {
    const SETTINGS: &str = "/etc/kubelift/proxy/containerd.env";
    let (kubernetes, endpoint) = (&target.cluster.kubernetes, &target.cluster.endpoint.address.host);
    let ranges = kubernetes.service_subnets.iter().chain(&kubernetes.pod_subnets).map(ToString::to_string);
    let direct: Vec<String> = ranges.chain([endpoint.to_string(), ".svc".into()]).collect();
    let give = Script::new()
        .include(template!("host/proxy.sh"))
        .command(["mkdir", "-p", "/etc/kubelift/proxy"])
        .note(format!("Writes the host's proxy into {SETTINGS}"))
        .command(["give_containerd", SETTINGS, &direct.join(",")])
        .command(["systemctl", "daemon-reload"]);
    let unit = format!("{HEADER}[Service]\nEnvironmentFile=-{SETTINGS}\n");
    (target.host.has_proxy && !target.host.is_member())
        .then(|| (Write::new("/etc/systemd/system/containerd.service.d/kubelift-proxy.conf", unit), give))
}

/// On cgroup v1, systemd moves some sandboxes out of their `devices` group, and a containerd that starts ends those
/// as leaked.
fn loses_pods(target: Target<'_>) -> bool {
    !target.host.cgroup_v2
}

/// The one that kubeadm expects. A member keeps the one it has: a newer pause is not worth a restart of containerd.
fn pause_image(target: Target<'_>) -> String {
    let kubernetes = &target.cluster.kubernetes;
    let untagged = format!("{}/pause:", kubernetes.image_repository);
    let has_pods = matches!(target.host.standing(), Standing::Member | Standing::PartialRestore);
    let present = on_host(target, pause_key(target.cluster)).filter(|image| has_pods && image.starts_with(&untagged));
    present.unwrap_or(untagged + minors::of(kubernetes.version).pause)
}

pub fn state_dir(target: Target<'_>) -> String {
    let wanted = target.cluster.containerd.config.get(STATE.0).and_then(Value::as_str).map(str::to_owned);
    if target.host.standing() == Standing::Clean { wanted } else { on_host(target, &[STATE.0]) }
        .unwrap_or(STATE.1.into())
}

pub fn root_dir(target: Target<'_>) -> String {
    on_host(target, &[ROOT.0]).unwrap_or(ROOT.1.into())
}

/// Each directory that the inventory would move: its key, and where it is now.
pub fn moved_dirs(target: Target<'_>) -> impl Iterator<Item = (&'static str, String)> {
    let dirs = [(ROOT, root_dir(target)), (STATE, state_dir(target))].into_iter();
    dirs.filter_map(move |((key, default), present)| {
        let wanted = target.cluster.containerd.config.get(key).and_then(Value::as_str).unwrap_or(default);
        (wanted != present).then_some((key, present))
    })
}

fn on_host(target: Target<'_>, path: &[&str]) -> Option<String> {
    Some(find(&config_on_host(target), path)?.as_str()?.to_owned())
}

pub fn config_on_host(target: Target<'_>) -> Table {
    target.host.content(CONFIG).and_then(|text| text.parse().ok()).unwrap_or_default()
}

pub fn find<'a>(config: &'a Table, path: &[&str]) -> Option<&'a Value> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(config.get(*first)?, |table, key| table.get(key))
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
    let mirrors = mirrors.map(|(url, options)| api(url, options.get("override_path") == Some(&Value::Boolean(true))));
    // The older form.
    let inline = find(
        &cluster.containerd.config,
        &["plugins", pause_key(cluster)[1], "registry", "mirrors", registry, "endpoint"],
    );
    let inline = inline.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    let mirrors: Vec<String> = mirrors.chain(inline.map(|url| api(url, false))).collect();
    let origin = hosts.and_then(|hosts| hosts.get("server")?.as_str());
    let default = if registry == "docker.io" { "registry-1.docker.io" } else { registry };
    // A name that has mirrors is often no server at all, so it is only asked where it is the only one.
    let last = origin.or(mirrors.is_empty().then_some(default)).map(|server| api(server, false));
    mirrors.into_iter().chain(last).collect()
}

pub fn pause_key(cluster: &Cluster) -> &'static [&'static str] {
    match cluster.containerd.config.get("version").and_then(Value::as_integer) {
        Some(3..) => &["plugins", "io.containerd.cri.v1.images", "pinned_images", "sandbox"],
        _ => &["plugins", "io.containerd.grpc.v1.cri", "sandbox_image"],
    }
}

pub fn set_unless_given(table: &mut Table, path: &[&str], value: Value) {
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
