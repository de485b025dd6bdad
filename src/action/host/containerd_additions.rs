//! Preserves what other tools, such as NVIDIA's toolkit, have added to containerd's configuration.

use toml::{Table, Value};

use super::containerd_config::config_on_host;
use crate::action::Target;
use crate::model::containerd::{DEFAULT_RUNTIME, RUNTIME, RUNTIMES, find, set_unless_given};
use crate::plan::{Step, Write};

/// Lists the additions that came from the inventory, so that they are removed when the inventory drops them.
const OURS: &str = "/etc/kubelift/containerd-additions";

struct Addition<'a> {
    /// Within the plugin's `containerd`, except for `imports`.
    path: Vec<&'a str>,
    value: &'a Value,
}

pub fn keep(target: Target<'_>, config: &mut Table) {
    let (present, ours) = (config_on_host(target), target.host.content(OURS).unwrap_or_default());

    for Addition { path, value } in additions(&present) {
        if !ours.lines().any(|line| line == path.join(".")) {
            let parent = if path == ["imports"] { &[][..] } else { &["plugins", RUNTIME, "containerd"] };
            set_unless_given(config, &[parent, &path].concat(), value.clone());
        }
    }
}

/// Records the inventory's own additions. Must run after the configuration itself is loaded.
pub fn note_ours(target: Target<'_>) -> Option<Step> {
    let ours = additions(target.containerd());
    let list: String = ours.iter().map(|addition| addition.path.join(".") + "\n").collect();
    (list != target.host.content(OURS).unwrap_or_default()).then(|| target.write(Write::new(OURS, list)))?
}

/// The imports, the runtimes other than runc, and the default runtime if it is not runc.
fn additions(config: &Table) -> Vec<Addition<'_>> {
    let imports = config.get("imports").filter(|list| list.as_array().is_some_and(|list| !list.is_empty()));
    let mut additions = Vec::from_iter(imports.map(|value| Addition { path: vec!["imports"], value }));
    let runtimes = find(config, RUNTIMES).and_then(Value::as_table).into_iter().flatten();
    let others = runtimes.filter(|(name, _)| *name != "runc");
    additions.extend(others.map(|(name, value)| Addition { path: vec!["runtimes", name], value }));
    let default = find(config, DEFAULT_RUNTIME).filter(|name| name.as_str() != Some("runc"));
    additions.extend(default.map(|value| Addition { path: vec!["default_runtime_name"], value }));
    additions
}
