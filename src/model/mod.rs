//! The cluster as types, and the data for each Kubernetes minor.

mod cluster;
mod cni;
pub mod minors;
mod names;
mod plugin;
mod preflight;
mod settings;
mod version;

pub use cluster::*;
pub use cni::*;
pub use names::*;
pub use plugin::*;
pub use preflight::*;
pub use settings::*;
pub use version::*;
