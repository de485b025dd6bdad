//! Runs kubelift's own planners and scheduler on a model of a cluster's life cycle, with no root and no network.
//! It proves the planner, not the scripts. See docs/lab.md.

mod acts;
mod cases;
mod command;
mod kills;
mod pods;
mod run;
mod transitions;
mod trust;
mod world;

pub use cases::{Case, KINDS};
pub use command::Command;
pub use kills::{Tally, explore};
pub use pods::{App, PodModel, START_SECONDS};
pub use run::{Run, run_to_the_end};
pub use world::World;
