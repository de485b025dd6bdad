//! Where a pod may run, by its placement alone: resources and other pods do not count.

use serde::Deserialize;
use serde_json::{Value, json};

use super::REQUIRED;
use super::terms::Term;
use crate::manifest::selector::Labels;
use crate::manifest::{each, each_mut, kinds, take};
use crate::model::Taint;

/// Kubernetes adds and removes taints with this prefix by itself, and gives pods tolerations for them.
const AUTOMATIC_TAINT_PREFIX: &str = "node.kubernetes.io/";

pub struct Candidate {
    pub name: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

impl Candidate {
    pub fn new(name: &str, labels: &Labels, taints: &[kinds::Taint]) -> Self {
        let taint = |it: &kinds::Taint| Taint {
            key: it.key.clone(),
            value: Some(it.value.clone()),
            effect: Some(it.effect.clone()),
        };
        Self { name: name.into(), labels: labels.clone(), taints: taints.iter().map(taint).collect() }
    }
}

pub fn fits(pod: &Value, node: &Candidate) -> bool {
    let terms =
        Vec::<Term>::deserialize(&pod["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]).unwrap_or_default();
    let selector = Labels::deserialize(&pod["nodeSelector"]).unwrap_or_default();
    let is_tolerated = |taint: &Taint| {
        let covers = |it: &Value| {
            let text = |key: &str| it[key].as_str().unwrap_or_default();
            let has_value = it["operator"] == "Exists" || text("value") == taint.value.as_deref().unwrap_or_default();
            ["", &taint.key].contains(&text("key"))
                && [Some(""), taint.effect.as_deref()].contains(&Some(text("effect")))
                && has_value
        };
        taint.key.starts_with(AUTOMATIC_TAINT_PREFIX)
            || taint.effect.as_deref() == Some("PreferNoSchedule")
            || each(&pod["tolerations"]).any(covers)
    };
    selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
        && (terms.is_empty() || terms.iter().any(|term| term.matches(&node.name, &node.labels)))
        && node.taints.iter().all(is_tolerated)
}

/// The pod's fields that policies set, normalized for comparison. Leaves out what Kubernetes adds: the automatic
/// tolerations, and the `matchFields` that pin a DaemonSet's pod to its node.
pub fn placement(pod: &Value, is_of_a_daemon_set: bool) -> Value {
    let is_own = |it: &&Value| !it["key"].as_str().is_some_and(|key| key.starts_with(AUTOMATIC_TAINT_PREFIX));
    let mut placement = json!({
        "affinity": pod["affinity"],
        "nodeSelector": pod["nodeSelector"],
        "schedulerName": pod["schedulerName"].as_str().filter(|name| *name != "default-scheduler"),
        "tolerations": Value::from_iter(each(&pod["tolerations"]).filter(is_own).cloned()),
    });
    placement.sort_all_objects();
    if let Some(terms) = placement.pointer_mut(&format!("/affinity/nodeAffinity/{REQUIRED}/nodeSelectorTerms")) {
        each_mut(Some(terms)).filter(|_| is_of_a_daemon_set).for_each(|term| _ = take(term, "matchFields"));
        terms.as_array_mut().into_iter().for_each(|terms| terms.sort_by_key(Value::to_string));
    }
    without_empty(placement)
}

fn without_empty(value: Value) -> Value {
    let is_set = |value: &Value| ![Value::Null, json!([]), json!({})].contains(value);
    match value {
        Value::Object(map) => {
            map.into_iter().map(|(key, it)| (key, without_empty(it))).filter(|(_, it)| is_set(it)).collect()
        }
        Value::Array(items) => items.into_iter().map(without_empty).filter(is_set).collect(),
        single => single,
    }
}
