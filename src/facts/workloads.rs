//! The controllers, disruption budgets and volumes that a drain would meet.

use serde::Deserialize;
use serde_json::Value;

use super::marks::SURGE_ANNOTATION;
use super::pods::Pod;
use crate::manifest::selector::Selector;
use crate::manifest::{each, text};
use crate::model::{BudgetName, Cluster, WorkloadName};

/// A Deployment or the like.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Controller {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub replicas: usize,
    /// The rollout strategy, if it forbids starting a replacement while the old pod runs.
    pub strategy_without_surge: Option<String>,
    pub opts_out_of_surge: bool,
}

/// A PersistentVolume that is bound.
#[derive(Debug, Clone, Default)]
pub struct Volume {
    /// As `NAMESPACE/NAME`.
    pub claim: String,
    /// Several nodes can mount it at once.
    pub is_shared: bool,
    /// Selects the nodes that can mount the volume. Null if all nodes can.
    pub node_affinity: Value,
}

#[derive(Debug, Clone, Default)]
pub struct DisruptionBudget {
    pub namespace: String,
    pub name: String,
    /// `None` selects nothing.
    pub selector: Option<Selector>,
    /// How many disruptions the budget allows when all its pods are healthy.
    pub spare: i64,
    pub allowed_now: i64,
}

impl From<Value> for Controller {
    fn from(object: Value) -> Self {
        let (metadata, strategy) = (&object["metadata"], &object["spec"]["strategy"]);
        let max_surge = &strategy["rollingUpdate"]["maxSurge"];
        Self {
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"]),
            uid: text(&metadata["uid"]),
            replicas: usize::deserialize(&object["spec"]["replicas"]).unwrap_or(1),
            strategy_without_surge: if strategy["type"] == "Recreate" {
                Some("Recreate".into())
            } else {
                (*max_surge == 0 || *max_surge == "0%").then(|| "maxSurge: 0".into())
            },
            opts_out_of_surge: metadata["annotations"][SURGE_ANNOTATION] == "false",
        }
    }
}

impl Controller {
    pub fn as_deployment(&self) -> WorkloadName {
        WorkloadName { kind: "Deployment".into(), namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

impl Volume {
    pub fn parse(object: &Value) -> Option<Self> {
        let (spec, claim) = (&object["spec"], &object["spec"]["claimRef"]);
        (object["status"]["phase"] == "Bound").then(|| Self {
            claim: format!("{}/{}", text(&claim["namespace"]), text(&claim["name"])),
            is_shared: each(&spec["accessModes"]).any(|mode| mode == "ReadWriteMany")
                || each(&spec["accessModes"]).all(|mode| mode == "ReadOnlyMany"),
            node_affinity: spec["nodeAffinity"]["required"].clone(),
        })
    }
}

impl DisruptionBudget {
    pub fn parse(object: &Value) -> Self {
        let number = |name: &str| object["status"][name].as_i64().unwrap_or_default();
        Self {
            namespace: text(&object["metadata"]["namespace"]),
            name: text(&object["metadata"]["name"]),
            selector: Option::deserialize(&object["spec"]["selector"]).unwrap_or_default(),
            spare: number("expectedPods").saturating_sub(number("desiredHealthy")),
            allowed_now: number("disruptionsAllowed"),
        }
    }

    pub fn is_named(&self, name: &BudgetName) -> bool {
        self.namespace == name.namespace && self.name == name.name
    }

    /// The budget is listed in `delete_despite_budget`, so its pods are deleted instead of evicted.
    pub fn is_excepted(&self, cluster: &Cluster) -> bool {
        cluster.maintenance.delete_despite.iter().any(|name| self.is_named(name))
    }

    pub fn covers(&self, pod: &Pod) -> bool {
        self.namespace == pod.namespace && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }
}
