//! Makes one etcd member a cluster of its own. Its database is restored like a snapshot, which gives the cluster a new
//! id that no old member can join, and makes every watcher list again.

use super::restore::{self, ASIDE};
use crate::action::Target;
use crate::facts::{manifest_path, marks};
use crate::manifest::StaticPod;
use crate::plan::{Step, Transition};
use crate::support::shell::{Script, template};

pub fn stop(target: Target<'_>) -> Step {
    let script = tools(target, marks::RESTORE).command(["begin_refounding"]).command(["stop_everything"]);
    target
        .run("Stop the kubelet and the control plane, unless etcd has its quorum again", script)
        .disrupts("the API stays down for about a minute more")
        .leaves(Transition::Begun(marks::QUORUM))
        .leaves(Transition::Stopped)
}

/// Stops another member, and marks its node as an interrupted join, so that `deploy` joins it again.
pub fn retire(target: Target<'_>) -> Step {
    let manifests = StaticPod::COMPONENTS.map(manifest_path);
    let script = tools(target, marks::JOIN)
        .command(["stop_everything"])
        .command(["rm", "-f"].into_iter().chain(manifests.iter().map(String::as_str)))
        .note(format!("Moves {}/member there", target.etcd_dir()))
        .command(["set_aside", ASIDE])
        .command(["rm", "-f", &marks::pending(marks::SWAP)]);
    target
        .run(format!("Stop the control plane, and set its etcd's data aside in {ASIDE}"), script)
        .destroys("its etcd member")
        .leaves(Transition::Retired)
}

pub fn from_own_data(target: Target<'_>) -> Vec<Step> {
    let flags = restore::membership_flags(target, [target.node].into_iter());
    let script = tools(target, marks::RESTORE)
        .command(["complete_manifests", marks::SWAP_DIR])
        .command(["copy_database"])
        .command(["restore_snapshot", "--skip-hash-check"].map(String::from).into_iter().chain(flags))
        .note(format!("Moves {}/member there, and puts the new data in its place", target.etcd_dir()))
        .command(["replace_data", ASIDE])
        .command(["systemctl", "enable", "--quiet", "--now", "kubelet"]);
    let rebuild = target
        .run(format!("Set etcd's data aside in {ASIDE}, and make a cluster of one from a copy"), script)
        .destroys("etcd's other members, and any write that only they had")
        .leaves(Transition::EtcdRebuilt);
    let mut steps = vec![restore::read_time(target), restore::write_time(target), rebuild];
    steps.extend(restore::start(target, restore::coming_up(tools(target, marks::RESTORE)), 1));
    steps.extend([restore::clear(target), finish(target)]);
    steps
}

pub fn finish(target: Target<'_>) -> Step {
    target.finish(marks::QUORUM, "Note that etcd is rebuilt", Script::new())
}

fn tools(target: Target<'_>, work: &str) -> Script {
    let image = target.host.static_pod("etcd").unwrap_or_default().image;
    restore::tools_with(target, &image, work)
        .set("REFOUNDING", marks::pending(marks::QUORUM))
        .include(template!("cluster/refound.sh"))
}
