//! The systemd timer with which an unattended control plane takes backups, renews its own certificates, and approves
//! the kubelets' certificate renewals.

use jiff::SignedDuration;
use serde_json::json;

use super::{certificates, static_pods};
use crate::action::etcd::backup;
use crate::action::{Target, render};
use crate::facts::{BACKUP_FAILURE, SCHEDULED_BACKUPS, marks};
use crate::manifest::StaticPod;
use crate::plan::{Step, Write};
use crate::support::shell::{Script, template};

pub const TIMER: &str = "kubelift-upkeep.timer";
pub const SERVICE: &str = "kubelift-upkeep.service";
const SCRIPT: &str = "/etc/kubelift/upkeep.sh";
/// Later than `status --check` starts to fail, so that an operator has had the chance to renew first.
const RENEWED_WITHIN: SignedDuration = SignedDuration::from_hours(14 * 24);

pub fn install(target: Target<'_>) -> Vec<Step> {
    let (every, validity) = (target.cluster.backups.every, target.cluster.kubernetes.certificate_validity());
    // Often enough that every control plane can renew, one at a time, before even a short-lived certificate expires.
    let tick = every.map_or(validity, |every| every / 4).min(validity / 24).as_secs().clamp(10, 3600);
    let approves =
        target.cluster.kubernetes_nodes().any(|node| target.cluster.kubernetes.asks_for_serving_certificates(node));
    let unit = |name: &str, template| {
        Write::new(
            format!("/etc/systemd/system/{name}"),
            render(template, json!({ "script": SCRIPT, "tick": tick, "approves": approves })),
        )
    };
    let files = [
        Write::new(SCRIPT, script(target, validity).to_string()).private(),
        unit(SERVICE, template!("files/upkeep.service")),
        unit(TIMER, template!("files/upkeep.timer")),
    ];
    // Enabling a unit reloads systemd too.
    let start =
        Script::new().command(["systemctl", "enable", "--quiet", TIMER]).command(["systemctl", "restart", TIMER]);
    target.configure("upkeep", files, false, "Start the timer for backups and certificates", start)
}

pub fn is_installed(target: Target<'_>) -> bool {
    target.host.content(&format!("/etc/systemd/system/{TIMER}")).is_some()
}

/// The script names no version and no other node, so only a change to the inventory makes it outdated.
fn script(target: Target<'_>, validity: SignedDuration) -> Script {
    let backups = &target.cluster.backups;
    static_pods::swapping(target, &target.among(&StaticPod::COMPONENTS))
        .set_lines("PATHS", backup::paths(target))
        .set("BACKUPS", SCHEDULED_BACKUPS)
        .set("FAILURE", BACKUP_FAILURE)
        .set("EVERY", backups.every.map_or(0, |every| every.as_secs()))
        .set("KEEP", backups.keep)
        .set("MARGIN", RENEWED_WITHIN.min(validity / 2).as_secs())
        .set("RENEWAL", marks::pending(marks::CERTIFICATES))
        .set("TURN", marks::RENEWAL_ANNOTATION)
        .set("SETTINGS", certificates::renewal_settings(target, "VERSION"))
        .include(template!("cluster/backup.sh"))
        .include("ready_manifests() {\n")
        .include(template!("cluster/next-manifests.sh"))
        .include("same_manifests\n}\n")
        .include(template!("cluster/scheduled-backup.sh"))
        .include(template!("cluster/chain.sh"))
        .include(template!("cluster/renewing.sh"))
        .include(template!("cluster/scheduled-renewal.sh"))
        .include(template!("cluster/approve.sh"))
        .include("\"$1\"\n")
}
