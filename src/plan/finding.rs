//! What the checks found.

use std::collections::HashMap;

use serde::Serialize;

use crate::model::NodeName;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// Empty where it concerns the whole cluster.
    pub nodes: Vec<NodeName>,
    pub message: String,
    pub fix: Option<String>,
    /// The cluster is not as it should be, and no step can change that.
    #[serde(skip)]
    pub is_drift: bool,
}

#[derive(Debug, Default)]
pub struct Findings(Vec<Finding>);

impl Finding {
    pub fn error(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Error, ..Self::warning(message).fix(fix) }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, nodes: Vec::new(), message: message.into(), fix: None, is_drift: false }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn on(self, node: &NodeName) -> Self {
        Self { nodes: vec![node.clone()], ..self }
    }
}

impl Findings {
    pub fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.0.extend(findings);
    }

    pub fn stop(&self) -> bool {
        self.0.iter().any(|finding| finding.severity == Severity::Error)
    }

    /// Puts errors first, and merges a finding that repeats on several nodes into one.
    pub fn folded(self) -> Vec<Finding> {
        let mut folded: Vec<Finding> = Vec::new();
        let mut positions = HashMap::new();
        for finding in self.0 {
            let key = (finding.severity, finding.message.clone(), finding.fix.clone());
            let position = *positions.entry(key).or_insert(folded.len());
            match folded.get_mut(position) {
                Some(first) if first.nodes.last() == finding.nodes.last() => {}
                Some(first) => first.nodes.extend(finding.nodes),
                None => folded.push(finding),
            }
        }
        folded.sort_by_key(|finding| finding.severity);
        folded
    }
}
