//! A systemd service and the files that configure it.

use super::files;
use crate::action::Target;
use crate::plan::{Step, Write};
use crate::support::shell::{Script, template};

/// Keeps `service` enabled, running, and loaded with `files`. If the service was running, its previous files are
/// restored when the `before` commands, the `reload` or the `after` functions fail.
pub fn configure(
    target: Target<'_>,
    service: &str,
    files: impl IntoIterator<Item = Write>,
    (before, reload, after): (Script, &str, &[&str]),
) -> Vec<Step> {
    let unit = target.host.unit(service);
    // Most packages enable their service themselves, and enabling it again reloads all of systemd.
    let enable = "systemctl is-enabled --quiet \"$SERVICE\" || systemctl enable --quiet \"$SERVICE\"\n";
    // systemd refuses to start a service that has just failed too often.
    let forgive = (unit.enabled && !unit.active).then_some(["systemctl", "reset-failed", service]);
    let load = forgive.into_iter().fold(before.set("SERVICE", service).include(enable), Script::command);
    let mut load = load.command(["systemctl", reload, service]);
    if unit.active {
        load = load.set("RELOAD", reload).include(template!("host/put-back.sh")).include(template!("host/or-undo.sh"));
        load = after.iter().fold(load, |load, function| load.command([function]));
    }
    let title = format!("{} {service}", if unit.active { "Load the new settings of" } else { "Start" });
    let is_due = !unit.active || !unit.enabled || files::is_changed_for(target, service);
    let mut steps = target.configure(service, files, is_due, &title, load);
    if let Some(load) = steps.last_mut() {
        load.fix = Some(format!("see `journalctl -u {service}` on the node"));
    }
    steps
}
