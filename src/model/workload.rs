//! The name of a workload.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A top-level controller, such as a Deployment, or a pod without a controller. Written as `KIND NAMESPACE/NAME`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct WorkloadName {
    pub namespace: String,
    pub name: String,
    pub kind: String,
}

impl WorkloadName {
    /// Whether this is a built-in kind whose `spec.replicas` sets its number of pods.
    pub fn is_scalable(&self) -> bool {
        matches!(self.kind.as_str(), "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController")
    }
}

impl fmt::Display for WorkloadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl From<WorkloadName> for String {
    fn from(name: WorkloadName) -> Self {
        name.to_string()
    }
}

impl TryFrom<String> for WorkloadName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parts = text.split_once(' ').and_then(|(kind, rest)| Some((kind, rest.split_once('/')?)));
        let (kind, (namespace, name)) = parts.ok_or("expected KIND NAMESPACE/NAME")?;
        Ok(Self { kind: kind.into(), namespace: namespace.into(), name: name.into() })
    }
}
