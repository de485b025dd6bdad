//! Whether the cluster is well enough to spare a node.

use crate::action::Target;
use crate::action::control_plane::static_pods;
use crate::facts::Standing;
use crate::model::NodeName;
use crate::plan::{Finding, Severity};
use crate::procedure::checks::running;
use crate::procedure::health;
use crate::procedure::upgrade::Upgrade;

/// Free space needed for one hop's binaries and images.
const MASTER_MIB: u64 = 1536;
const WORKER_MIB: u64 = 512;

pub fn hosts(upgrade: &Upgrade<'_>) -> Vec<Finding> {
    let (goal, facts) = (upgrade.goal, upgrade.facts);
    if facts.api.is_none() && upgrade.ends_a_trial() {
        return vec![
            Finding::warning("the API is down, so this plan only ends the trial").fix("run this again afterwards"),
        ];
    }
    let mut findings = Vec::from_iter(running::api_is_down(goal, facts));
    if facts.needs_repair() {
        return findings;
    }
    if let Some(none) = running::no_cluster(goal, facts) {
        return findings.into_iter().chain([none]).collect();
    }
    let new = |target: &Target<'_>| {
        target.node.runs_kubernetes() && matches!(target.host.standing(), Standing::Clean | Standing::PartialJoin)
    };
    let advice = running::advice(goal, facts);
    for target in Target::all(goal, facts).filter(new) {
        let finding = Finding::error("the host is not part of the cluster", &advice).on(target.name());
        findings.push(if target.node.control_plane && !upgrade.ends_a_trial() {
            finding
        } else {
            Finding { severity: Severity::Warning, ..finding }
        });
    }
    let left_out = goal
        .kubernetes_nodes()
        .filter(|node| facts.api.is_some() && !node.control_plane && upgrade.is_left_out(&node.name));
    findings.extend(left_out.map(|node| {
        Finding::warning("the node is unreachable or not Ready, and is left out")
            .fix("bring it back, and run this again")
            .on(&node.name)
    }));
    findings
}

pub fn control_plane(upgrade: &Upgrade<'_>) -> Vec<Finding> {
    let (goal, facts) = (upgrade.goal, upgrade.facts);
    let mut findings = Vec::new();
    for target in upgrade.masters().filter(|target| target.host.is_member() && !target.host.has_interrupted_restart()) {
        let is_ready = facts.node(target.name()).is_some_and(|node| node.ready || node.is_in_turn());
        let fault = health::api_serving_fault(target)
            .map(|(_, fault)| fault)
            .or((!is_ready).then_some("the node is not Ready"));
        findings.extend(fault.map(|fault| {
            Finding::error(fault, "an upgrade needs every control-plane node to be healthy").on(target.name())
        }));
        if !static_pods::shuts_down_gracefully(target)
            && target.host.control_plane_version() < Some(goal.kubernetes.version)
        {
            let message =
                "its API server stops without failing /readyz first, so some requests may fail while it restarts";
            let fix = match upgrade.options.adds_graceful_restarts {
                true => "this is its last such restart: the new version starts with the two graceful-shutdown flags",
                false => {
                    "pass --graceful-restarts: the API server then gets the two graceful-shutdown flags, with no \
                     extra restart"
                }
            };
            findings.push(Finding::warning(message).fix(fix).on(target.name()));
        }
    }
    let without_curl = upgrade.rolled().filter(|target| !target.host.has_curl);
    findings.extend(without_curl.map(|target| Finding::error("curl is not installed", "install it").on(target.name())));
    for member in facts.etcd_members().iter().filter(|member| !goal.masters().any(|node| member.is_on(node))) {
        let message = format!("the etcd member {member} is on none of the inventory's control-plane nodes");
        findings
            .push(Finding::error(message, "list its node in the inventory, or remove it with `kubelift remove-node`"));
    }
    let unlisted = running::unlisted(goal, facts).into_iter();
    findings.extend(
        unlisted.map(|name| Finding::warning("this Node is not in the inventory, and is not upgraded").on(name)),
    );
    findings
}

pub fn disks(upgrade: &Upgrade<'_>) -> impl Iterator<Item = Finding> {
    upgrade.rolled().filter_map(|target| {
        let needed = upgrade.hops.len() as u64 * if target.node.control_plane { MASTER_MIB } else { WORKER_MIB };
        let message = format!(
            "it has {} MiB of free disk space, and the new binaries and images need {needed}",
            target.host.free_mib
        );
        (target.host.free_mib < needed)
            .then(|| Finding::error(message, "free some space under /var and /usr").on(target.name()))
    })
}

/// Refuses an unavailable canary, because the other workers would be upgraded with no test before them.
pub fn canaries(upgrade: &Upgrade<'_>) -> Vec<Finding> {
    let canaries = &upgrade.options.canaries;
    let is_there = |name: &NodeName| {
        let is_back = upgrade.facts.node(name).is_some_and(|node| node.ready) && !upgrade.is_behind(name);
        is_back || upgrade.rolled().any(|target| target.name() == name)
    };
    let others_are_due = upgrade.rolled().any(|target| !target.node.control_plane && !canaries.contains(target.name()));
    let absent = canaries.iter().filter(|name| others_are_due && !is_there(name));
    let error =
        Finding::error("this canary is left out or not Ready", "bring it back, or name another canary with --nodes");
    absent.map(|name| error.clone().on(name)).collect()
}

/// All control planes must be upgraded before any worker, so a procedure file cannot name only some of them.
pub fn named_nodes(upgrade: &Upgrade<'_>) -> Vec<Finding> {
    let only = &upgrade.options.only;
    let unnamed = upgrade.rolled().filter(|target| target.node.control_plane && !only.contains(target.name()));
    let finding = if upgrade.masters().any(|target| only.contains(target.name())) {
        let message = "upgrade_nodes names other control planes and not this one, but control planes can only be \
            upgraded together";
        Finding::error(message, "name them all; to look at the first one before the others, pass --stop-after")
    } else {
        Finding::warning("upgrade_nodes does not name this control plane, which has to be upgraded before the workers")
    };
    unnamed.filter(|_| !only.is_empty()).map(|target| finding.clone().on(target.name())).collect()
}
