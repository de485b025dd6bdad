//! Procedures: pure functions from the cluster and the facts to a plan.

mod checks;
pub mod deploy;
#[cfg(test)]
mod fixture;
pub mod migrate_cni;
pub mod status;
pub mod upgrade;
mod window;

pub use checks::upgrade::removed_apis;
pub use window::Window;

use crate::component::Target;
use crate::facts::{Facts, Standing};
use crate::inventory::Cluster;

/// The control-plane node on which kubectl and Helm run: one whose API answers, else where the cluster is to begin.
fn driver<'a>(cluster: &'a Cluster, facts: &'a Facts) -> Option<Target<'a>> {
    let masters = Target::all(cluster, facts).filter(|target| target.node.control_plane);
    let answered = masters.clone().find(|target| facts.api.as_ref().is_some_and(|api| api.via == *target.name()));
    let begun = masters.clone().find(|target| target.host.standing() == Standing::PartialInit);
    answered.or(begun).or_else(|| masters.clone().next())
}
