//! Reboots a host, and waits for it to come back.

use crate::action::Target;
use crate::action::control_plane::{next_manifests, static_pods};
use crate::action::host::containerd_config;
use crate::facts::{Facts, Records};
use crate::manifest::StaticPod;
use crate::plan::{Step, Task, Transition};
use crate::support::shell::{Script, template};

/// Servers with much memory take a quarter of an hour.
const BOOT_SECONDS: u32 = 1200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Reboot {
    Always,
    /// Where the system asks for it, or has got a new kernel
    IfNeeded,
    Never,
}

/// A control plane is stopped gracefully first, because a shutdown would cut off its clients.
pub fn host(target: Target<'_>, facts: &Facts, when: Reboot) -> Vec<Step> {
    let (word, title, impact) = match when {
        Reboot::Always => ("always", "Reboot the host", "the host reboots"),
        Reboot::IfNeeded => ("if-needed", "Reboot the host, if it needs that", "the host may reboot"),
        Reboot::Never => return Vec::new(),
    };
    let start = match target.node.control_plane {
        true => static_pods::withdrawn(target, &StaticPod::COMPONENTS)
            .note("Stops the kubelet, and puts them back for the next boot")
            .command(["park"]),
        false => Script::new(),
    };
    let script =
        start.set("WHEN", word).include(template!("host/needs-reboot.sh")).include(template!("host/reboot.sh"));
    let mut reboot = target.run(title, script.command(["reboot_soon"])).disrupts(impact).leaves(Transition::Rebooted);
    if target.node.control_plane {
        reboot = reboot.disrupts(static_pods::impact(facts));
    }
    // Poll from the operator's machine, because the shutdown would kill a wait that runs on the host.
    let look = Script::new().command(["find", "/run", "-maxdepth", "2", "-path", "/run/kubelift/rebooting"]);
    let has_booted = Step::fetch("Wait until the host is up", target.name(), BOOT_SECONDS, look, Task::ConfirmBoot)
        .fix("see the host's console");
    let keep = target.node.control_plane.then(|| next_manifests::keep_manifests(target));
    keep.into_iter().chain([reboot, has_booted]).collect()
}

pub fn node_is_back(target: Target<'_>) -> Step {
    let script = Records::script()
        .set("NODE", target.name())
        .set("CERTIFICATES_DIR", target.certificates_dir())
        .set("CONTAINERD_STATE", containerd_config::state_dir(target))
        .include(template!("probe/boot.sh"));
    Step::fetch("Wait until the node is Ready, with its critical pods", target.name(), 600, script, Task::ConfirmBack)
        .fix("see `journalctl -u kubelet` on the node, which stays cordoned")
        .leaves(Transition::NodeReady(target.name().clone()))
}
