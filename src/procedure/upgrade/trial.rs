//! An upgrade that can be undone: only the control plane's images change, and they emulate the current minor.

use super::{Mode, Upgrade};
use crate::action::Target;
use crate::action::control_plane::{static_pods, trial};
use crate::facts::{EMULATION_FLAG, Interrupted};
use crate::manifest::StaticPod;
use crate::model::Version;
use crate::plan::{Finding, Job, JobId, Jobs, StageName};
use crate::procedure::roll::{Roll, Turn};

/// The control planes that are to begin their trial, or in a rollback to end it.
pub fn due<'a>(upgrade: &Upgrade<'a>) -> impl Iterator<Item = Target<'a>> + Clone + use<'a> {
    let (mode, goal) = (upgrade.options.mode, upgrade.goal.kubernetes.version);
    let upgrade_was_interrupted =
        upgrade.masters().any(|target| target.host.is_interrupted(&Interrupted::UpgradeRestart));
    upgrade.masters().filter(move |target| match mode {
        Mode::Forward => false,
        Mode::Trial => target.host.trial_version() != Some(goal) || target.host.has_interrupted_restart(),
        Mode::Back => {
            target.host.trial_version().is_some() || target.host.has_interrupted_restart() && !upgrade_was_interrupted
        }
    })
}

/// No node is drained, and neither the API nor kubeadm is needed.
pub fn add_to(upgrade: &Upgrade<'_>, jobs: &mut Jobs, after: &[JobId]) -> Vec<JobId> {
    let (facts, version) = (upgrade.facts, upgrade.goal.kubernetes.version);
    let emulated = (upgrade.options.mode == Mode::Trial).then(|| version.minor.saturating_sub(1));
    let pull = |target: Target<'_>| {
        Job::new(StageName::in_phase(version, "images"), target.name(), [trial::pull(target, version)])
    };
    let pulled: Vec<JobId> = due(upgrade).flat_map(|target| jobs.add(pull(target).after(after))).collect();
    let turn = |target| {
        let restart = |target: Target<'_>| {
            let components =
                if target.host.has_interrupted_restart() { &StaticPod::COMPONENTS } else { StaticPod::KUBERNETES };
            static_pods::restart(target, facts, components)
        };
        Turn::new(target, [vec![trial::prepare(target, version, emulated)], restart(target)].concat())
    };
    let after = if pulled.is_empty() { after } else { &pulled };
    Roll::new(facts).add_to(jobs, StageName::in_phase(version, "trial"), due(upgrade).map(turn), after)
}

pub fn refusal(upgrade: &Upgrade<'_>) -> Option<Finding> {
    let (facts, goal, from) = (upgrade.facts, upgrade.goal.kubernetes.version, upgrade.origin()?);
    let versions = facts.control_plane_versions(upgrade.goal);
    let mut nodes = facts.api.iter().flat_map(|api| api.nodes.values());
    let is_unfinished = versions.iter().any(|version| *version != from)
        || upgrade.masters().any(|target| target.host.is_interrupted(&Interrupted::UpgradeRestart))
        || nodes.any(|node| node.is_in_turn() || node.kubelet.is_some_and(|kubelet| kubelet.minor != from.minor));
    let has_own_flag = |target: Target<'_>| {
        let mut pods = StaticPod::KUBERNETES.iter().filter_map(|name| target.host.static_pod(name));
        target.host.trial_version().is_none() && pods.any(|pod| pod.flag(EMULATION_FLAG).is_some())
    };
    let next = Version { minor: from.minor + 1, patch: 0, ..from };
    let (message, fix): (String, String) = if is_unfinished {
        (
            "a trial starts from a cluster that is all at one minor, with no work unfinished".into(),
            "finish the upgrade or the other unfinished work first; see `kubelift status`".into(),
        )
    } else if goal.minor <= from.minor {
        let message = format!("a trial is of the next minor, and the cluster runs {from}");
        (message, "pass --to; a patch release needs no trial, because `upgrade --rollback` always undoes it".into())
    } else if goal.minor > next.minor {
        (
            format!("a trial goes one minor ahead, and {goal} is further from {from}"),
            format!("try a 1.{} release first", next.minor),
        )
    } else if upgrade.masters().any(has_own_flag) {
        (
            format!("the control plane has an --{} of its own", EMULATION_FLAG),
            "remove that flag from the inventory, and run `kubelift deploy`".into(),
        )
    } else {
        return None;
    };
    Some(Finding::error(message, fix))
}
