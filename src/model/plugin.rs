//! A plugin that is a list of steps.

use super::{Addon, Scope};
use crate::manifest::Outcome;

#[derive(Debug, Clone)]
pub struct Plugin {
    pub name: String,
    pub priority: i64,
    pub is_cni: bool,
    pub steps: Vec<PluginStep>,
}

#[derive(Debug, Clone)]
pub enum PluginStep {
    Helm(Addon),
    File(PluginFile),
}

#[derive(Debug, Clone)]
pub struct PluginFile {
    pub content: String,
    pub destination: String,
    pub on: Scope,
    pub apply: Option<Apply>,
    /// The manifest pipeline's changes, warnings and errors for this file. Its `text` is not kept.
    pub outcome: Outcome,
}

#[derive(Debug, Clone)]
pub struct Apply {
    /// A shell command to run instead of `kubectl apply`.
    pub command: Option<String>,
    /// `None` for any one control-plane node.
    pub on: Option<Scope>,
}

impl Plugin {
    pub fn files(&self) -> impl Iterator<Item = &PluginFile> {
        self.steps.iter().filter_map(|step| if let PluginStep::File(file) = step { Some(file) } else { None })
    }
}
