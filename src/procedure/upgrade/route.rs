//! Which versions an upgrade passes through.

use crate::action::Target;
use crate::facts::{Facts, Interrupted};
use crate::model::{Cluster, Version, minors};

/// A version that is this many minors ahead is taken to be a typo.
const MOST_MINORS: u32 = 10;

/// The newest version that runs anywhere, including the kubelets and a trial.
pub fn newest(cluster: &Cluster, facts: &Facts) -> Option<Version> {
    let kubelets = facts.hosts.values().filter(|host| host.is_member()).filter_map(|host| host.binary("kubelet"));
    facts.control_plane_versions(cluster).into_iter().chain(kubelets).chain(facts.trial_version()).max()
}

/// The versions to upgrade to, in order. Always ends at the last of `stops`, and includes the other stops that are
/// still ahead. An unfinished upgrade is finished before the next minor begins.
pub fn hops(cluster: &Cluster, facts: &Facts, stops: &[Version]) -> Vec<Version> {
    let versions = facts.control_plane_versions(cluster);
    let (Some(&target), Some(&newest)) = (stops.last(), versions.iter().max()) else { return stops.to_vec() };
    let nodes = Target::all(cluster, facts)
        .filter_map(|target| facts.node(target.name()).filter(|node| node.ready || node.is_in_turn()));
    let unfinished = versions.iter().any(|version| *version != newest)
        || facts
            .hosts
            .values()
            .any(|host| host.has_interrupted_restart() || host.is_interrupted(&Interrupted::ControlPlaneUpgrade))
        || nodes
            .into_iter()
            .any(|node| node.is_in_turn() || node.kubelet.is_some_and(|kubelet| kubelet.minor < newest.minor));
    // During a trial, any unfinished work belongs to the next minor.
    let first = (unfinished && newest.minor < target.minor && facts.trial_version().is_none()).then_some(newest);
    let stop_in = |minor: u32| {
        let asked = stops.iter().rev().find(|stop| stop.minor == minor).or(facts.survey.stable.get(&minor)).copied();
        let first_patch = Version::new(target.major, minor, 0);
        asked.unwrap_or(if minors::is_known(first_patch) { minors::of(first_patch).patch } else { first_patch })
    };
    let asked_patch = stops
        .iter()
        .copied()
        .filter(|stop| stop.minor == newest.minor && newest < *stop && stop.minor < target.minor)
        .max();
    let between = (newest.minor + 1..target.minor.min(newest.minor + MOST_MINORS)).map(stop_in);
    asked_patch.or(first).into_iter().chain(between).chain([target]).collect()
}
