//! Converts a DaemonSet to OpenKruise's DaemonSet, which gives finer control over a rollout.

use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::selector::{Labels, Selector};
use super::{at, each};

/// Served by Kruise 1.8 and 1.9 alike.
pub const API: &str = "apps.kruise.io/v1alpha1";

#[derive(Debug, Clone, Serialize)]
pub struct Conversion {
    /// If false, the DaemonSet stays `apps/v1`, and only its rollout settings change.
    pub to_kruise: bool,
    pub rollout: Rollout,
    /// Selects DaemonSets by their own labels, not their pods'.
    pub only: Selector,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Rollout {
    pub max_unavailable: Option<Amount>,
    pub max_surge: Option<Amount>,
    /// How many pods stay at the old revision.
    pub partition: Option<u32>,
    pub paused: bool,
    pub in_place: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Amount {
    Count(u32),
    Percent(u8),
}

impl Rollout {
    /// Why these settings cannot work. Kubernetes or Kruise would refuse all but the last case, in which no pod would
    /// ever be replaced.
    pub fn objection(&self, on_kruise: bool, has_host_ports: bool) -> Option<&'static str> {
        let (unavailable, surges) = (self.amounts().0.is_some(), self.amounts().1.is_some());
        let objections = [
            (unavailable == surges, "exactly one of maxUnavailable and maxSurge must be above 0"),
            (surges && self.in_place, "an in-place update replaces no pod, so it cannot go with maxSurge"),
            (
                !on_kruise && (self.partition.is_some() || self.paused || self.in_place),
                "partition, paused and inPlace need the workload kruise",
            ),
            (
                surges && has_host_ports,
                "maxSurge cannot work with host ports, which the old pod still holds; use maxUnavailable",
            ),
        ];
        objections.into_iter().find(|(holds, _)| *holds).map(|(_, objection)| objection)
    }

    /// The effective `maxUnavailable` and `maxSurge`. Each is `None` if it is 0.
    fn amounts(&self) -> (Option<Amount>, Option<Amount>) {
        let above_0 = |amount: &Amount| !matches!(amount, Amount::Count(0) | Amount::Percent(0));
        let surge = self.max_surge.filter(above_0);
        (self.max_unavailable.or(surge.is_none().then_some(Amount::Count(1))).filter(above_0), surge)
    }
}

impl Conversion {
    pub fn apply(&self, object: &mut Value) -> Result<(), String> {
        let is_known = object["apiVersion"] == "apps/v1" || object["apiVersion"] == API;
        if object["kind"] != "DaemonSet"
            || !is_known
            || !self.only.matches(&Labels::deserialize(&object["metadata"]["labels"]).unwrap_or_default())
        {
            return Ok(());
        }
        if !self.to_kruise && object["apiVersion"] == API {
            return Err("it is a Kruise DaemonSet, which is not converted back; \
                 choose the workload kruise, or start from its apps/v1 form"
                .into());
        }
        let (pod, rollout) = (&object["spec"]["template"]["spec"], &self.rollout);
        let has_host_ports = each(&pod["containers"])
            .flat_map(|container| each(&container["ports"]))
            .any(|port| pod["hostNetwork"] == true || port["hostPort"].as_u64().is_some_and(|port| port > 0));
        if let Some(objection) = rollout.objection(self.to_kruise, has_host_ports) {
            return Err(objection.into());
        }
        if self.to_kruise {
            object["apiVersion"] = API.into();
        }
        if *rollout == Rollout::default() {
            return Ok(());
        }
        *at(object, &["spec", "updateStrategy", "type"]) = "RollingUpdate".into();
        let mut set = |key: &str, value: Value| *at(object, &["spec", "updateStrategy", "rollingUpdate", key]) = value;
        if rollout.max_unavailable.or(rollout.max_surge).is_some() || rollout.in_place {
            let (unavailable, surge) = rollout.amounts();
            set("maxUnavailable", json!(unavailable.unwrap_or(Amount::Count(0))));
            set("maxSurge", json!(surge.unwrap_or(Amount::Count(0))));
        }
        rollout.partition.into_iter().for_each(|partition| set("partition", partition.into()));
        rollout.paused.then(|| set("paused", true.into()));
        rollout.in_place.then(|| set("rollingUpdateType", "InPlaceIfPossible".into()));
        Ok(())
    }
}

impl FromStr for Amount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let amount = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(Self::Percent),
            None => text.parse().ok().filter(|count| i32::try_from(*count).is_ok()).map(Self::Count),
        };
        amount.ok_or("expected a count such as 1, or a percentage up to 100%")
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => serializer.serialize_u32(*count),
            Self::Percent(percent) => serializer.collect_str(&format_args!("{percent}%")),
        }
    }
}
