//! Steps for add-ons and plugins.

pub mod charts;
pub mod daemon_sets;
pub mod helm;
pub mod plugins;
