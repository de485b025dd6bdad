//! What is checked before an upgrade.

mod addons;
mod apis;
mod health;
mod settings;
mod versions;

pub use apis::removed_apis;

use super::{Mode, Upgrade, trial};
use crate::plan::Finding;
use crate::procedure::checks;

pub fn all(upgrade: &Upgrade<'_>) -> Vec<Finding> {
    let (goal, facts) = (upgrade.goal, upgrade.facts);
    let mut findings =
        [health::hosts(upgrade), versions::skew(upgrade), checks::running::fixed_settings(goal, &facts.live())]
            .concat();
    findings.extend(versions::runtime(upgrade));
    findings.extend(trial::refusal(upgrade).filter(|_| upgrade.options.mode == Mode::Trial));
    let Some(api) = facts.api.as_ref().filter(|_| upgrade.has_work()) else { return findings };
    findings.extend(health::control_plane(upgrade));
    findings.extend(health::canaries(upgrade));
    findings.extend(health::named_nodes(upgrade));
    findings.extend(checks::drains::hooks(goal));
    findings.extend(health::disks(upgrade));
    findings.extend(checks::downloads(facts));
    findings.extend(versions::host_limits(upgrade));
    findings.extend(versions::scheduling_policy(upgrade));
    findings.extend(checks::versions::of_etcd(&api.cluster_configuration, goal.kubernetes.version));
    findings.extend(settings::removed(upgrade, api));
    findings.extend(settings::hand_edits(upgrade, api));
    findings.extend(addons::support(upgrade, api));
    findings.extend(checks::addons(goal, facts));
    findings.extend(checks::drains::obstacles(
        &facts.survey,
        &Vec::from_iter(upgrade.drained()),
        upgrade.options.drain,
    ));
    // Once every API server is at the goal, the removed APIs are already gone, and holding the kubelets back would not
    // help.
    if upgrade.origin() < Some(goal.kubernetes.version) && !upgrade.is_back() {
        let minors = (upgrade.origin().map_or(0, |origin| origin.minor), goal.kubernetes.version.minor);
        findings.extend(removed_apis(&facts.survey.api_uses, minors, upgrade.options.allow_removed_apis));
    }
    findings.extend(checks::gaps(facts));
    findings
}
