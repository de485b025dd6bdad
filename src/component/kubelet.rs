//! The kubelet's systemd unit.

use serde_json::json;

use super::{Target, endpoint, render};
use crate::plan::{Step, Write};
use crate::shell::{Script, template};

pub fn unit(target: Target<'_>) -> Vec<Step> {
    let values =
        json!({ "bin_folder": target.host.bin_folder, "restores_hosts": endpoint::leads_to(target.cluster).is_some() });
    let file = Write::new("/etc/systemd/system/kubelet.service", render(template!("files/kubelet.service"), values));
    let unit = target.host.unit("kubelet");
    let stopped = target.host.is_member() && !unit.active;
    let enable = ["systemctl", "enable", "--quiet"].into_iter().chain(stopped.then_some("--now")).chain(["kubelet"]);
    let load = Script::new().command(["systemctl", "daemon-reload"]).command(enable);
    target.configure("kubelet-unit", [file], stopped || !unit.enabled, "Enable the kubelet", load)
}
