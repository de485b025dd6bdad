//! containerd's configuration. Settings have moved between tables from one version of its format to the next. kubelift
//! stores and compares configurations in the newest format, and writes the newest format that the host's containerd
//! supports.

use std::collections::BTreeMap;

use toml::{Table, Value};

use super::{Node, Version};

pub const SOCKET: &str = "/run/containerd/containerd.sock";
/// Where pod networks put their plugins and their configuration.
pub const CNI_PLUGINS: &str = "/opt/cni/bin";
pub const CNI_CONFIGS: &str = "/etc/cni/net.d";

pub const RUNTIME: &str = "io.containerd.cri.v1.runtime";
pub const IMAGES: &str = "io.containerd.cri.v1.images";
pub const GRPC: &str = "io.containerd.server.v1.grpc";
pub const CRI: &str = "io.containerd.grpc.v1.cri";
pub const PAUSE: Path<'static> = &["plugins", IMAGES, "pinned_images", "sandbox"];
pub const REGISTRY: Path<'static> = &["plugins", IMAGES, "registry"];
pub const RUNTIMES: Path<'static> = &["plugins", RUNTIME, "containerd", "runtimes"];
pub const DEFAULT_RUNTIME: Path<'static> = &["plugins", RUNTIME, "containerd", "default_runtime_name"];
pub const BIN_DIRS: Path<'static> = &["plugins", RUNTIME, "cni", "bin_dirs"];
/// A path relative to one runtime's table.
pub const PROGRAM: [&str; 2] = ["options", "BinaryName"];
const BIN_DIR: Path<'static> = &["plugins", RUNTIME, "cni", "bin_dir"];
pub const CONF_DIR: Path<'static> = &["plugins", RUNTIME, "cni", "conf_dir"];

/// Format 3 moves these keys from `CRI` to `IMAGES`.
const IMAGE_KEYS: [&str; 6] = [
    "registry",
    "image_decryption",
    "max_concurrent_downloads",
    "image_pull_progress_timeout",
    "image_pull_with_sync_fs",
    "stats_collect_period",
];
/// These keys stay in `CRI`. Any other key that `moves` does not list goes to `RUNTIME`.
const STREAM_SERVER_KEYS: [&str; 6] = [
    "disable_tcp_service",
    "stream_server_address",
    "stream_server_port",
    "stream_idle_timeout",
    "enable_tls_streaming",
    "x509_key_pair_streaming",
];

pub type Path<'a> = &'a [&'a str];

#[derive(Debug, Clone)]
pub struct Containerd {
    /// config.toml in the newest format. It has no pause image unless the user set one, because that follows the
    /// Kubernetes version.
    pub config: Table,
    /// The same as `config`, for each pool that has settings of its own.
    pub of_pools: BTreeMap<String, Table>,
    /// Each registry's hosts.toml. The names are safe as one path component.
    pub registries: BTreeMap<String, Table>,
}

/// The `version` of a configuration.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Two = 2,
    Three = 3,
    Four = 4,
}

impl Containerd {
    pub fn config_of(&self, node: &Node) -> &Table {
        node.pool.as_ref().and_then(|pool| self.of_pools.get(pool)).unwrap_or(&self.config)
    }

    pub fn cni_plugin_dirs(&self) -> Vec<&str> {
        let dirs = find(&self.config, BIN_DIRS).and_then(Value::as_array);
        dirs.map_or(vec![CNI_PLUGINS], |dirs| dirs.iter().filter_map(Value::as_str).collect())
    }

    /// Each runtime that names runc by a path, and that path.
    pub fn paths_of_runc(&self, node: &Node) -> impl Iterator<Item = (&str, &str)> {
        let programs = runtimes(self.config_of(node))
            .filter_map(|(name, runtime)| Some((name.as_str(), text(runtime, &PROGRAM)?)));
        programs.filter(|(_, path)| path.ends_with("/runc"))
    }

    pub fn cni_config_dir(&self) -> &str {
        text(&self.config, CONF_DIR).unwrap_or(CNI_CONFIGS)
    }
}

impl Format {
    pub const ALL: [Self; 3] = [Self::Two, Self::Three, Self::Four];

    /// `None` for the first format, which names no version, and for one that is newer than kubelift.
    pub fn of(config: &Table) -> Option<Self> {
        Self::ALL.into_iter().find(|format| config.get("version") == Some(&format.number().into()))
    }

    /// `containerd config` prints this format, so other programs write their drop-ins in it. The main file must use it
    /// too, because no drop-in may be newer than the main file.
    pub fn newest_for(containerd: Version) -> Self {
        match (containerd.major, containerd.minor) {
            (..2, _) => Self::Two,
            (2, ..3) => Self::Three,
            _ => Self::Four,
        }
    }

    pub fn number(self) -> i64 {
        self as i64
    }

    /// Converts `config` from the newest format to this one.
    pub fn write(self, config: &Table) -> Table {
        let mut config = config.clone();
        // Before 2.1, containerd knows only one directory.
        let dirs = find(&config, BIN_DIRS).and_then(Value::as_array).cloned().unwrap_or_default();
        if let Some(first) = dirs.first().filter(|_| self == Self::Two || self == Self::Three && dirs.len() == 1) {
            take(&mut config, BIN_DIRS);
            set_unless_given(&mut config, BIN_DIR, first.clone());
        }
        for (_, old, new) in moves(&config).iter().rev().filter(|(since, ..)| *since > self) {
            relocate(&mut config, new, old);
        }
        config.insert("version".into(), self.number().into());
        config
    }
}

/// Converts a configuration of any format to the newest. If a setting appears under both names, the newer name wins.
pub fn in_newest_format(mut config: Table) -> Table {
    for (_, old, new) in moves(&config) {
        relocate(&mut config, &old, &new);
    }
    let dir = take(&mut config, BIN_DIR).filter(|dir| dir.as_str() != Some(""));
    let dirs = find(&config, BIN_DIRS).and_then(Value::as_array);
    if let Some(dir) = dir.filter(|_| dirs.is_none_or(|dirs| dirs.iter().all(|dir| dir.as_str() == Some(CNI_PLUGINS))))
    {
        take(&mut config, BIN_DIRS);
        set_unless_given(&mut config, BIN_DIRS, vec![dir].into());
    }
    if find(&config, &["plugins", "io.containerd.runtime.v2.task", "sched_core"]) == Some(&true.into()) {
        set_unless_given(
            &mut config,
            &["plugins", "io.containerd.shim.v1.manager", "env"],
            vec!["SCHED_CORE=1"].into(),
        );
    }
    config.insert("version".into(), Format::Four.number().into());
    config
}

/// Each moved setting: the format that moved it, its old path and its new path. The moves must be applied in order.
fn moves(config: &Table) -> Vec<(Format, Vec<String>, Vec<String>)> {
    let mut moves = Vec::new();
    let mut add = |since, old: Path<'_>, new: Path<'_>| {
        let [old, new] = [old, new].map(|path| Vec::from_iter(path.iter().map(|key| key.to_string())));
        moves.push((since, old, new));
    };
    let keys = |path: Path<'_>| find(config, path).and_then(Value::as_table).into_iter().flat_map(Table::keys);
    add(Format::Three, &["plugins", CRI, "sandbox_image"], PAUSE);
    for key in IMAGE_KEYS {
        add(Format::Three, &["plugins", CRI, key], &["plugins", IMAGES, key]);
    }
    for key in ["snapshotter", "disable_snapshot_annotations", "discard_unpacked_layers"] {
        add(Format::Three, &["plugins", CRI, "containerd", key], &["plugins", IMAGES, key]);
    }
    for key in keys(&["plugins", CRI])
        .chain(keys(&["plugins", RUNTIME]))
        .filter(|key| !STREAM_SERVER_KEYS.contains(&key.as_str()))
    {
        add(Format::Three, &["plugins", CRI, key], &["plugins", RUNTIME, key]);
    }
    for name in keys(&["plugins", CRI, "containerd", "runtimes"]).chain(keys(RUNTIMES)) {
        add(Format::Three, &[RUNTIMES, &[name, "sandbox_mode"]].concat(), &[RUNTIMES, &[name, "sandboxer"]].concat());
    }
    add(
        Format::Three,
        &["plugins", "io.containerd.monitor.v1.cgroups"],
        &["plugins", "io.containerd.monitor.task.v1.cgroups"],
    );
    add(
        Format::Three,
        &["plugins", "io.containerd.internal.v1.restart"],
        &["plugins", "io.containerd.monitor.container.v1.restart"],
    );

    for (table, server) in
        [("debug", "io.containerd.server.v1.debug"), ("ttrpc", "io.containerd.server.v1.ttrpc"), ("grpc", GRPC)]
    {
        for key in ["address", "uid", "gid", "max_recv_message_size", "max_send_message_size"] {
            add(Format::Four, &[table, key], &["plugins", server, key]);
        }
    }
    for key in ["address", "tls_ca", "tls_cert", "tls_key", "tls_common_name"] {
        add(Format::Four, &["grpc", &format!("tcp_{key}")], &["plugins", "io.containerd.server.v1.grpc-tcp", key]);
    }
    add(Format::Four, &["metrics", "address"], &["plugins", "io.containerd.server.v1.metrics", "address"]);
    add(
        Format::Four,
        &["metrics", "grpc_histogram"],
        &["plugins", "io.containerd.metrics.v1.grpc-prometheus", "grpc_histogram"],
    );
    moves
}

fn relocate(config: &mut Table, from: &[String], to: &[String]) {
    if let Some(value) = take(config, from) {
        set_unless_given(config, to, value);
    }
}

/// Removes and returns the value at `path`. Tables that become empty are removed too.
pub fn take(table: &mut Table, path: &[impl AsRef<str>]) -> Option<Value> {
    let (key, rest) = path.split_first()?;
    if rest.is_empty() {
        return table.remove(key.as_ref());
    }
    let inner = table.get_mut(key.as_ref())?.as_table_mut()?;
    let taken = take(inner, rest)?;
    if inner.is_empty() {
        table.remove(key.as_ref());
    }
    Some(taken)
}

/// If `value` is a table and a table exists at `path`, only the missing keys are added.
pub fn set_unless_given(table: &mut Table, path: &[impl AsRef<str>], value: Value) {
    let Some((key, rest)) = path.split_first() else { return };
    match (rest.is_empty(), value) {
        (true, Value::Table(entries)) if table.contains_key(key.as_ref()) => {
            entries.into_iter().for_each(|(inner, value)| set_unless_given(table, &[key.as_ref(), &inner], value));
        }
        (true, value) => drop(table.entry(key.as_ref()).or_insert(value)),
        (false, value) => {
            if let Value::Table(inner) = table.entry(key.as_ref()).or_insert(Table::new().into()) {
                set_unless_given(inner, rest, value);
            }
        }
    }
}

pub fn find<'a>(config: &'a Table, path: Path<'_>) -> Option<&'a Value> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(config.get(*first)?, |table, key| table.get(key))
}

/// containerd treats an empty string as unset.
pub fn text<'a>(config: &'a Table, path: Path<'_>) -> Option<&'a str> {
    find(config, path)?.as_str().filter(|text| !text.is_empty())
}

pub fn is_default_socket(address: &str) -> bool {
    let path = address.trim_start_matches("unix://");
    path.strip_prefix("/var").unwrap_or(path) == SOCKET
}

pub fn runtimes(config: &Table) -> impl Iterator<Item = (&String, &Table)> {
    let all = find(config, RUNTIMES).and_then(Value::as_table).into_iter().flatten();
    all.filter_map(|(name, runtime)| Some((name, runtime.as_table()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_configuration_is_the_same_in_every_format() {
        let second = toml::toml! {
            version = 2
            grpc = { max_recv_message_size = 7, tcp_address = "127.0.0.1:1" }
            debug = { level = "warn", address = "/run/debug.sock" }
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "a/pause:1"
            stream_server_port = "1"
            enable_selinux = true
            cni = { bin_dir = "/srv/cni" }
            registry = { config_path = "/etc/hosts.d" }
            containerd = { snapshotter = "native", runtimes = { kata = { sandbox_mode = "shim" } } }
        };
        let fourth = toml::toml! {
            version = 4
            debug = { level = "warn" }
            [plugins]
            "io.containerd.server.v1.grpc" = { max_recv_message_size = 7 }
            "io.containerd.server.v1.grpc-tcp" = { address = "127.0.0.1:1" }
            "io.containerd.server.v1.debug" = { address = "/run/debug.sock" }
            "io.containerd.grpc.v1.cri" = { stream_server_port = "1" }
            [plugins."io.containerd.cri.v1.images"]
            snapshotter = "native"
            pinned_images = { sandbox = "a/pause:1" }
            registry = { config_path = "/etc/hosts.d" }
            [plugins."io.containerd.cri.v1.runtime"]
            enable_selinux = true
            cni = { bin_dirs = ["/srv/cni"] }
            containerd = { runtimes = { kata = { sandboxer = "shim" } } }
        };
        assert_eq!(Format::Two.write(&fourth), second);
        assert_eq!(text(&Format::Three.write(&fourth), BIN_DIR), Some("/srv/cni"));
        for format in Format::ALL {
            assert_eq!(in_newest_format(format.write(&fourth)), fourth, "{format:?}");
        }
    }

    #[test]
    fn each_containerd_gets_the_format_that_it_prints() {
        let formats = ["1.7.24", "2.0.0", "2.2.7", "2.3.0", "2.4.2", "3.0.0"]
            .map(|it| Format::newest_for(it.parse().unwrap()).number());
        assert_eq!(formats, [2, 3, 3, 4, 4, 4]);
    }
}
