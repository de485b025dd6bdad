//! What containerd's configuration says on a host.

use toml::{Table, Value};

use crate::action::Target;
use crate::facts::Standing;
use crate::model::containerd::{self, Format, Path, in_newest_format};

pub const SOCKET: &str = "unix:///run/containerd/containerd.sock";

pub const CONFIG: &str = "/etc/containerd/config.toml";

/// The keys of containerd's directories, and their defaults.
const ROOT: (&str, &str) = ("root", "/var/lib/containerd");

const STATE: (&str, &str) = ("state", "/run/containerd");

pub fn state_dir(target: Target<'_>) -> String {
    let wanted = target.containerd().get(STATE.0).and_then(Value::as_str).map(str::to_owned);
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
        let wanted = target.containerd().get(key).and_then(Value::as_str).unwrap_or(default);
        (wanted != present).then_some((key, present))
    })
}

pub fn on_host(target: Target<'_>, path: Path<'_>) -> Option<String> {
    containerd::text(&config_on_host(target), path).map(str::to_owned)
}

/// The host's configuration, converted to the newest format.
pub fn config_on_host(target: Target<'_>) -> Table {
    as_written(target).map(in_newest_format).unwrap_or_default()
}

pub fn format_on_host(target: Target<'_>) -> Option<Format> {
    Format::of(&as_written(target)?)
}

/// Whether a joined node's configuration is in a format that kubelift does not know. Replacing it would lose its
/// settings.
pub fn is_unreadable(target: Target<'_>) -> bool {
    target.host.is_member()
        && format_on_host(target).is_none()
        && as_written(target).is_some_and(|config| config.contains_key("plugins"))
}

fn as_written(target: Target<'_>) -> Option<Table> {
    target.host.content(CONFIG)?.parse().ok()
}
