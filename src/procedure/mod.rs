//! The commands' procedures. Each has `propose`, which gathers the facts that it needs, and a pure `plan` function.

pub mod artifacts;
pub mod backup;
pub mod certs;
mod checks;
pub mod deploy;
#[cfg(test)]
mod external_etcd_tests;
#[cfg(test)]
pub(crate) mod fixture;
mod guard;
pub mod health;
pub mod import;
pub mod keys;
mod kubelets;
#[cfg(test)]
mod later_life_tests;
pub mod maintain;
pub mod migrate_cni;
#[cfg(test)]
mod network_tests;
mod prepare;
pub mod quorum;
mod readiness_gaps;
pub mod remove_node;
pub mod reset;
pub mod restore;
mod roll;
pub mod rotation;
mod site;
pub mod status;
pub mod upgrade;
#[cfg(test)]
mod workload_tests;

pub use roll::Window;
use roll::{Roll, Turn};
pub use site::{Proposal, Site, Usage};

pub use checks::end_of_life;
pub use checks::running::lost_quorum;

use crate::action::Target;
use crate::action::control_plane::static_pods;
use crate::facts::{Facts, Owner, Standing};
use crate::model::{Cluster, NodeName, Procedure};
use crate::plan::{Finding, Jobs};

/// The control-plane node that runs kubectl and Helm: one whose API answers, or else the node that runs `kubeadm init`.
fn api_node<'a>(cluster: &'a Cluster, facts: &'a Facts) -> Option<Target<'a>> {
    let masters = Target::masters(cluster, facts);
    let answered = masters.clone().find(|target| facts.api.as_ref().is_some_and(|api| api.via == *target.name()));
    let begun = masters.clone().find(|target| target.host.standing() == Standing::PartialInit);
    answered.or(begun).or_else(|| masters.clone().next())
}

/// Finishes each interrupted control-plane restart. With the API down, nothing else can be done.
fn repair(cluster: &Cluster, facts: &Facts) -> Jobs {
    let turn = |target| Turn::new(target, static_pods::finish_swap(target, facts));
    let (mut jobs, cut_off) =
        (Jobs::default(), Target::all(cluster, facts).filter(|target| target.host.has_interrupted_restart()));
    Roll::new(facts).add_to(&mut jobs, "repair", cut_off.map(turn), &[]);
    jobs
}

/// A plan that only repairs has done none of the work that was asked for.
fn left_out_by_repair(cluster: &Cluster, facts: &Facts) -> Vec<NodeName> {
    cluster.masters().filter(|_| facts.needs_repair()).map(|node| node.name.clone()).collect()
}

/// The reasons why no command, even a read-only one, may trust these hosts.
pub fn wrong_hosts(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let guard = guard::Guard::new(cluster, facts, Procedure::Read);
    let masters = Target::masters(cluster, facts);
    let foreign = masters.filter_map(|target| match guard.owner(target) {
        Owner::OtherCluster(why) => Some(Finding::error(why, "correct its address, or cluster_id").on(target.name())),
        _ => None,
    });
    guard.wrong_nodes().chain(foreign).collect()
}
