//! `services.cri`, turned into containerd's TOML.

use std::collections::BTreeMap;

use serde_json::json;
use toml::{Table, Value};

use super::pools::Pools;
use super::registry::{Registry, is_registry_name};
use crate::inventory::components::runtime as runtime_rules;
use crate::inventory::yaml::field::Field;
use crate::model::containerd::{
    BIN_DIRS, CONF_DIR, REGISTRY, find, in_newest_format, runtimes, set_unless_given, take, text,
};
use crate::model::{Containerd, MIRROR_CA, NamedFile, Scope, Scoped};
use crate::support::yaml::tree::{Kind, Step, Tree, dotted};

const MOST_KEY_PARTS: usize = 16;

/// Keeps the defaults of the configuration version that the inventory names.
pub fn choose_defaults(defaults: &mut Tree, user: &Tree) {
    let Some(cri) = defaults.entries_mut(&["services", "cri"]) else { return };
    let version_3 = cri.shift_remove("containerdConfigVersion3").unwrap_or_default();
    if matches!(user.find(&["services", "cri", "containerdConfig", "version"]).as_text(), Some("3" | "4")) {
        cri.insert("containerdConfig".to_owned(), version_3);
    }
    // containerd accepts either inline mirrors and their TLS settings, or a `config_path`. `config_path` is needed only
    // for `registry` and `containerdRegistriesConfig`.
    let (mut own, mut has_mirrors) = (user.find(&["services", "cri", "containerdConfig"]).clone(), false);
    own.walk(&mut Vec::new(), &mut |path, tree| {
        let name = dotted(path);
        let is_inline = name.contains("registry.mirrors") || name.contains("registry.configs") && name.contains(".tls");
        has_mirrors |= is_inline && tree.as_text().is_some();
    });
    let has_others = [&["registry"][..], &["services", "cri", "containerdRegistriesConfig"]].map(|it| user.find(it));
    if has_mirrors && has_others.iter().all(|section| section.is_null()) {
        defaults.walk(&mut Vec::new(), &mut |path, tree| {
            if matches!(path.last(), Some(Step::Key("config_path"))) {
                *tree = Tree::text("");
            }
        });
    }
}

pub fn read(section: Field, pools: &Pools, registry: &Registry, kubelets_driver: Option<&str>) -> Containerd {
    let section = section.keys(&["containerRuntime", "containerdConfig", "containerdRegistriesConfig"], &[]);
    section.get("containerRuntime").one_of(&["containerd"]);
    let field = section.get("containerdConfig");
    field.get("version").number(2..=4_i64);
    let mut config = in_newest_format(document(&field));
    runtime_rules::check(&field, &mut config, kubelets_driver);
    for (host, (username, password)) in registry.hosts().into_iter().zip(registry.access.login.iter().cycle()) {
        for (key, value) in [("username", username), ("password", password)] {
            let path = [REGISTRY, &["configs", host, "auth", key]].concat();
            take(&mut config, &path);
            set_unless_given(&mut config, &path, value.as_str().into());
        }
    }

    let hosts = section.get("containerdRegistriesConfig");
    let mut registries = BTreeMap::new();
    for (name, field) in hosts.entries() {
        if !is_registry_name(name) {
            field.fail_key("expected a registry's host, with or without a port");
        }
        registries.insert(name.to_owned(), document(&field));
    }
    let has_authority = registry.access.authority.is_some();
    if let Some(name) = registry.name.as_ref().filter(|_| !registry.endpoints.is_empty() || has_authority) {
        registries.entry(name.clone()).or_insert_with(|| {
            let document = of_endpoints(&registry.endpoints, has_authority);
            hosts.get(name).finalize(json!(document));
            document
        });
    }
    for (name, document) in &mut registries {
        // containerd 1.x ignores a hosts.toml that has no `host` table. An empty table is enough.
        let mirrors = document.entry("host").or_insert(Table::new().into()).as_table();
        if let Some(url) = mirrors.into_iter().flat_map(Table::keys).find(|url| is_ipv6_url(url)) {
            hosts.warn(format!(
                "containerd 1.x ignores all settings of {name}, because its mirror {url} is an IPv6 address; give that \
                 address a name in services.etc_hosts"
            ));
        }
    }
    let of_pools = pools
        .settings("containerdConfig")
        .map(|(name, own)| (name.to_owned(), of_pool(&config, &own, kubelets_driver)));
    Containerd { of_pools: of_pools.collect(), config, registries }
}

fn of_pool(shared: &Table, own: &Field, kubelets_driver: Option<&str>) -> Table {
    let mut config = shared.clone();
    overlay(&mut config, in_newest_format(document(own)));
    runtime_rules::check(own, &mut config, kubelets_driver);
    if [BIN_DIRS, CONF_DIR].iter().any(|path| find(&config, path) != find(shared, path)) {
        own.unfit(
            "the pod network uses the same directories on every node; set `cni` in services.cri.containerdConfig",
        );
    }
    config
}

/// The `base_runtime_spec` files. containerd's CRI plugin does not load if one is missing.
pub fn named_files(containerd: &Containerd) -> impl Iterator<Item = Scoped<NamedFile>> {
    let of_pools = containerd.of_pools.iter().map(|(name, config)| (Scope::of_pool(name), config));
    [(Scope::KUBERNETES, &containerd.config)].into_iter().chain(of_pools).flat_map(|(scope, config)| {
        runtimes(config).filter_map(|(_, runtime)| text(runtime, &["base_runtime_spec"])).map(move |path| {
            let item = NamedFile {
                program: "containerd",
                setting: "base_runtime_spec".into(),
                path: path.into(),
                is_shared: true,
            };
            Scoped { scope: scope.clone(), item }
        })
    })
}

/// Builds a hosts.toml. containerd 1.x cannot parse a table name with the brackets of an IPv6 URL, so if the last
/// endpoint is such a URL, it becomes the `server`.
fn of_endpoints(endpoints: &[String], has_authority: bool) -> Table {
    let trust = Table::from_iter(has_authority.then(|| ("ca".to_owned(), MIRROR_CA.into())));
    let mut pull = toml::toml! { capabilities = ["pull", "resolve"] };
    pull.extend(trust.clone());
    let pull = |url: &String| {
        // Without `override_path`, containerd would add another /v2 to a path that has one, such as the path of a
        // Harbor project.
        let has_api_path = url.splitn(4, '/').nth(3).is_some_and(|path| path.trim_end_matches('/').starts_with("v2/"));
        Table::from_iter(pull.clone().into_iter().chain(has_api_path.then(|| ("override_path".into(), true.into()))))
    };
    let (mut document, mirrors) = match endpoints.split_last() {
        Some((last, others)) if is_ipv6_url(last) => {
            (pull(last).into_iter().chain([("server".into(), last.as_str().into())]).collect(), others)
        }
        _ => (trust, endpoints),
    };
    let mirrors: Table = mirrors.iter().map(|url| (url.clone(), pull(url).into())).collect();
    document.insert("host".into(), mirrors.into());
    document
}

fn is_ipv6_url(url: &str) -> bool {
    url.contains('[')
}

/// A top-level key is a whole TOML name, such as `host."https://example.com"`. Deeper keys are taken literally.
fn document(field: &Field) -> Table {
    let mut document = Table::new();
    for (key, field) in field.entries() {
        let Some(parts) = key_parts(key) else {
            field.fail_key(
                "expected a TOML name: words with dots between them, and double quotes around any part that has other \
                 characters",
            );
            continue;
        };
        let Some(value) = value(key, &field) else { continue };
        let nest = |value, part| Value::Table(Table::from_iter([(part, value)]));
        if let Value::Table(table) = parts.into_iter().rev().fold(value, nest) {
            overlay(&mut document, table);
        }
    }
    document
}

fn key_parts(key: &str) -> Option<Vec<String>> {
    let mut table: Table = format!("{key} = 0").parse().ok().filter(|_| !key.contains(char::is_control))?;
    let mut parts = Vec::new();
    while parts.len() < MOST_KEY_PARTS {
        let (part, value) = table.into_iter().next()?;
        parts.push(part);
        match value {
            Value::Table(inner) => table = inner,
            _ => return Some(parts),
        }
    }
    None
}

fn overlay(base: &mut Table, top: Table) {
    for (key, value) in top {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(top)) => overlay(base, top),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

fn value(key: &str, field: &Field) -> Option<Value> {
    match &field.tree.kind {
        Kind::Null | Kind::Broken => None,
        Kind::List(_) => Some(Value::Array(field.items().iter().filter_map(|item| value(key, item)).collect())),
        Kind::Map(_) => {
            let entry = |(key, field): (&str, Field)| Some((key.to_owned(), value(key, &field)?));
            Some(Value::Table(field.entries().into_iter().filter_map(entry).collect()))
        }
        // The default of SystemdCgroup is a template, and a template yields text.
        Kind::Scalar { .. } if key == "SystemdCgroup" => field.flag().map(Value::Boolean),
        Kind::Scalar { .. } => {
            Value::try_from(field.tree.to_json()).ok().or_else(|| field.refuse("too large for TOML; put it in quotes"))
        }
    }
}
