//! The config.toml that a host should have, and whether it differs from the current file.

use toml::{Table, Value};

use super::containerd_additions;
use super::containerd_config::{config_on_host, is_unreadable, on_host};
use crate::action::Target;
use crate::facts::Standing;
use crate::model::containerd::{
    BIN_DIRS, CNI_PLUGINS, DEFAULT_RUNTIME, PAUSE, PROGRAM, RUNTIMES, find, runtimes, set_unless_given, take, text,
};
use crate::model::minors;
use crate::support::secrets;

/// The wanted configuration, in the newest format.
pub fn wanted(target: Target<'_>) -> Table {
    let mut config = given(target);
    set_unless_given(&mut config, PAUSE, pause_image(target).into());
    config
}

/// False if another tool has written the same settings in a different way, which is not worth a restart.
pub fn is_changed(target: Target<'_>) -> bool {
    let (config, present) = (wanted(target), config_on_host(target));
    let is_present = |config: &Table| {
        let filled =
            secrets::fill(&target.cluster.secrets, &config.to_string()).ok().and_then(|text| text.parse().ok());
        filled.is_some_and(|filled| own_settings(target, &filled) == own_settings(target, &present))
    };
    // A joined node that names no pause image already works with containerd's default image.
    let is_same = config == present || target.host.is_member() && (is_present(&config) || is_present(&given(target)));
    !is_same && !is_unreadable(target)
}

/// The inventory's settings, fitted to this host.
fn given(target: Target<'_>) -> Table {
    let mut config = target.containerd().clone();
    containerd_additions::keep(target, &mut config);
    // Set the CNI directory even if the inventory drops kubelift's defaults, because Debian's build looks elsewhere.
    let plugins = match target.host.is_member() {
        true => find(&config_on_host(target), BIN_DIRS).cloned(),
        false => Some(vec![CNI_PLUGINS].into()),
    };
    plugins.into_iter().for_each(|dirs| set_unless_given(&mut config, BIN_DIRS, dirs));
    // Drop a runc path that this host lacks. Its package may install runc elsewhere than the cluster's first installer
    // did.
    for (name, path) in target.cluster.containerd.paths_of_runc(target.node) {
        let is_delivered = target.node.select(&target.cluster.downloads.files).any(|file| file.destination == path);
        if !target.host.present.contains(path) && !is_delivered {
            take(&mut config, &[RUNTIMES, &[name], &PROGRAM].concat());
        }
    }
    config
}

/// `config` without containerd's defaults, which many files spell out in full.
pub fn own_settings(target: Target<'_>, config: &Table) -> Table {
    // Keep these even at their defaults: a runtime's table replaces the whole default table.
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
    without(config, Some(&target.host.containerd_defaults))
}

/// The default runtime, if neither the configuration nor any file that it imports can define it.
pub fn undefined_runtime(target: Target<'_>) -> Option<String> {
    let name = text(target.containerd(), DEFAULT_RUNTIME).filter(|name| *name != "runc")?;
    let config = given(target);
    (!config.contains_key("imports") && runtimes(&config).all(|(defined, _)| defined != name)).then(|| name.to_owned())
}

/// Other tools' imports in a configuration that is about to change. Imports override the main file, and on containerd
/// 1.x they replace whole sections.
pub fn overriding_imports(target: Target<'_>) -> Option<String> {
    let imports =
        config_on_host(target).remove("imports").filter(|list| list.as_array().is_some_and(|list| !list.is_empty()))?;
    (!target.containerd().contains_key("imports") && is_changed(target)).then(|| imports.to_string())
}

/// The pause image that kubeadm expects. A joined node keeps its current image: a newer tag is not worth a restart.
fn pause_image(target: Target<'_>) -> String {
    let kubernetes = &target.cluster.kubernetes;
    let untagged = format!("{}/pause:", kubernetes.image_repository);
    let has_pods = matches!(target.host.standing(), Standing::Member | Standing::PartialRestore);
    let present = on_host(target, PAUSE).filter(|image| has_pods && image.starts_with(&untagged));
    present.unwrap_or(untagged + minors::of(kubernetes.version).pause)
}
