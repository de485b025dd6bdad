//! Scheduling policies: where pods may run, merged into their templates.

pub mod admission;
mod cel;
pub mod fit;
mod placements;
mod terms;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::selector::{Labels, Selector};
use super::{at, each};
pub use placements::Placements;
use terms::Term;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const AGENTS: [(&str, &[&str]); 2] = [
    ("k8s-app", &["cilium", "cilium-envoy", "calico-node", "canal", "flannel", "kube-proxy", "kube-router"]),
    ("app", &["flannel"]),
];

#[derive(Debug, Clone, Serialize)]
pub struct Policy {
    pub name: String,
    pub namespaces: Namespaces,
    pub pods: Selector,
    pub rules: Rules,
    /// The API servers also apply the policy to every new pod. This does not affect the objects of a release.
    #[serde(skip)]
    pub is_enforced: bool,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Namespaces {
    Named(Vec<String>),
    Labelled(Selector),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Rules {
    affinity: Affinity,
    node_selector: Labels,
    tolerations: Vec<Toleration>,
    scheduler_name: Option<String>,
    node_name: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Affinity {
    node_affinity: Lists<Option<terms::Required>>,
    pod_affinity: Lists<Vec<Map<String, Value>>>,
    pod_anti_affinity: Lists<Vec<Map<String, Value>>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Lists<R: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: R,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<Map<String, Value>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Toleration {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effect: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    toleration_seconds: Option<i64>,
}

pub struct Surroundings<'a> {
    pub default_namespace: &'a str,
    /// The labels of each Namespace object in the input.
    pub namespaces: &'a BTreeMap<String, Labels>,
}

impl Rules {
    pub fn read(mut rules: Value) -> Result<Self, String> {
        as_text(&mut rules, false);
        let rules = Self::deserialize(rules).map_err(|error| error.to_string())?;
        rules.affinity.node_affinity.required.iter().try_for_each(terms::Required::check)?;
        Ok(rules)
    }
}

pub fn selector(mut selector: Value) -> Result<Selector, String> {
    as_text(&mut selector, false);
    Selector::deserialize(selector).map_err(|error| error.to_string())
}

/// Drops null values, and turns a label value such as `true` or `1` into a string.
fn as_text(value: &mut Value, is_label: bool) {
    match value {
        Value::Object(map) => {
            map.retain(|_, inner| !inner.is_null());
            for (key, inner) in map {
                as_text(inner, is_label || ["nodeSelector", "matchLabels", "values", "value"].contains(&key.as_str()));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| as_text(item, is_label)),
        Value::Bool(_) | Value::Number(_) if is_label => *value = value.to_string().into(),
        _ => {}
    }
}

impl Policy {
    /// Reads a policy of Gardener's kupid. There an absent selector matches nothing, so such a policy gives `None`.
    fn of_kupid(mut object: Value, default_namespace: &str) -> Result<Option<Self>, String> {
        let name = object["metadata"]["name"].as_str().ok_or("a policy has no name")?.to_owned();
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(default_namespace).to_owned();
        let mut spec = super::take(&mut object, "spec").unwrap_or(Value::Object(Map::new()));
        let mut read = || {
            let mut selected = |key| super::take(&mut spec, key).map(selector).transpose();
            let namespaces = match object["kind"].as_str() {
                Some("PodSchedulingPolicy") => Some(Namespaces::Named(vec![namespace.clone()])),
                Some("ClusterPodSchedulingPolicy") => selected("namespaceSelector")?.map(Namespaces::Labelled),
                _ => return Err("it is neither a PodSchedulingPolicy nor a ClusterPodSchedulingPolicy".to_owned()),
            };
            let (pods, rules) = (selected("podSelector")?, Rules::read(spec.take())?);
            Ok(namespaces.zip(pods).map(|(namespaces, pods)| Self {
                name: name.clone(),
                namespaces,
                pods,
                rules,
                is_enforced: false,
            }))
        };
        read().map_err(|error| format!("{name}: {error}"))
    }

    /// Reads every kupid policy in `text`. Also returns a warning for each policy that matches nothing.
    pub fn all_of_kupid(text: &str, default_namespace: &str) -> Result<(Vec<Self>, Vec<String>), String> {
        let (mut policies, mut warnings) = (Vec::new(), Vec::new());
        for object in super::objects(text)? {
            let unused = format!(
                "the policy {} lacks a selector, and so matches nothing; `{{}}` matches all",
                object["metadata"]["name"]
            );
            match Self::of_kupid(object, default_namespace)? {
                Some(policy) => policies.push(policy),
                None => warnings.push(unused),
            }
        }
        Ok((policies, warnings))
    }

    pub fn apply(
        &self,
        object: &mut Value,
        around: &Surroundings<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<(), String> {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(around.default_namespace).to_owned();
        let is_daemon_set = object["kind"] == "DaemonSet";
        for pod in pods(object) {
            let labels = pod["metadata"]["labels"].as_object().into_iter().flatten();
            let labels: Labels = labels
                .map(|(key, value)| (key.clone(), value.as_str().map_or(value.to_string(), str::to_owned)))
                .collect();
            let is_spared = is_daemon_set && runs_everywhere(&labels, &pod["spec"]) && !self.pods.is_explicit();
            if self.pods.matches(&labels) && !is_spared && self.covers(&namespace, around, warnings) {
                let mut noted = Vec::new();
                self.rules
                    .merge(&mut pod["spec"], &mut noted)
                    .map_err(|error| format!("the policy {}: {error}", self.name))?;
                warnings.extend(noted.iter().map(|warning| format!("with the policy {}, {warning}", self.name)));
            }
        }
        Ok(())
    }

    fn covers(&self, namespace: &str, around: &Surroundings<'_>, warnings: &mut Vec<String>) -> bool {
        let selector = match &self.namespaces {
            Namespaces::Named(names) => return names.iter().any(|name| name == namespace),
            Namespaces::Labelled(selector) => selector,
        };
        let known = around.namespaces.get(namespace);
        if known.is_none() && selector.keys().any(|key| key != NAME_LABEL) {
            warnings.push(format!(
                "the policy {} selects namespaces by label, and {namespace} is taken to have none, \
                 because its Namespace object is not in the input",
                self.name
            ));
        }
        selector.matches(
            &known
                .into_iter()
                .flatten()
                .map(|(key, value)| (key.clone(), value.clone()))
                .chain([(NAME_LABEL.into(), namespace.into())])
                .collect(),
        )
    }
}

impl Rules {
    /// Where the pod and the policy set the same field, the pod's own value wins.
    fn merge(&self, pod: &mut Value, warnings: &mut Vec<String>) -> Result<(), String> {
        // A pod with a `nodeName` bypasses the scheduler, and its kubelet would reject it if the node broke one of our
        // rules.
        if pod["nodeName"].as_str().is_none_or(str::is_empty) {
            self.narrow(pod, warnings)?;
        }
        self.lists().into_iter().for_each(|(path, items)| append(pod, &path, items));
        for (key, wanted, unset) in self.names() {
            if pod[key].as_str().is_none_or(|own| own.is_empty() || own == unset) {
                *at(pod, &[key]) = wanted.into();
            }
        }
        Ok(())
    }

    /// Adds the rules that a node has to meet.
    fn narrow(&self, pod: &mut Value, warnings: &mut Vec<String>) -> Result<(), String> {
        let node_affinity = &self.affinity.node_affinity;
        for (key, value) in &self.node_selector {
            match at(pod, &["nodeSelector", key]) {
                own if own.is_null() => *own = value.as_str().into(),
                own if own != value => {
                    warnings.push(format!("its nodeSelector keeps {key}: {own}, and ignores the policy's {value}"))
                }
                _ => {}
            }
        }
        let path = ["affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];
        let mut terms: Vec<Term> = Option::deserialize(path.iter().fold(&*pod, |parent, key| &parent[key]))
            .map_err(|error| format!("cannot read the pod's nodeSelectorTerms: {error}"))?
            .unwrap_or_default();
        if let Some(required) = &node_affinity.required {
            let product = required.times(&terms)?;
            if product != terms {
                *at(pod, &path) = serde_json::json!(product);
            }
            terms = product;
        }
        let narrows = node_affinity.required.is_some() || !self.node_selector.is_empty();
        if narrows && terms::match_no_node(&terms, &Labels::deserialize(&pod["nodeSelector"]).unwrap_or_default()) {
            warnings.push("no node can satisfy its required affinity".into());
        }
        Ok(())
    }

    /// The pod's lists to which the policy appends, each with its items.
    fn lists(&self) -> Vec<(Vec<&'static str>, Vec<Value>)> {
        let Affinity { node_affinity, pod_affinity, pod_anti_affinity } = &self.affinity;
        let of = |items: &[Map<String, Value>]| Vec::from_iter(items.iter().cloned().map(Value::Object));
        let mut lists = vec![(vec!["affinity", "nodeAffinity", PREFERRED], of(&node_affinity.preferred))];
        for (key, both) in [("podAffinity", pod_affinity), ("podAntiAffinity", pod_anti_affinity)] {
            lists.push((vec!["affinity", key, REQUIRED], of(&both.required)));
            lists.push((vec!["affinity", key, PREFERRED], of(&both.preferred)));
        }
        lists.push((vec!["tolerations"], self.tolerations.iter().map(|item| serde_json::json!(item)).collect()));
        lists
    }

    /// The fields that are set only if the pod leaves them unset: the key, the policy's value, and the value that means
    /// unset.
    fn names(&self) -> impl Iterator<Item = (&'static str, &str, &'static str)> {
        let both = [("schedulerName", &self.scheduler_name, "default-scheduler"), ("nodeName", &self.node_name, "")];
        both.into_iter().filter_map(|(key, wanted, unset)| Some((key, wanted.as_deref()?, unset)))
    }
}

fn append(pod: &mut Value, path: &[&str], items: Vec<Value>) {
    for item in items {
        match at(pod, path) {
            Value::Array(list) if list.contains(&item) => {}
            Value::Array(list) => list.push(item),
            other => *other = Value::Array(vec![item]),
        }
    }
}

/// A Pod itself, or every `template` that has containers. This covers every workload kind, including Kruise's.
fn pods(object: &mut Value) -> Vec<&mut Value> {
    fn under(value: &mut Value) -> Vec<&mut Value> {
        let entries = value.as_object_mut().into_iter().flatten().filter(|(key, _)| *key != "status");
        entries
            .flat_map(|(key, inner)| {
                if key == "template" && inner["spec"]["containers"].is_array() { vec![inner] } else { under(inner) }
            })
            .collect()
    }
    if object["kind"] == "Pod" && object["apiVersion"] == "v1" && object["spec"].is_object() {
        vec![object]
    } else {
        under(object)
    }
}

/// Recognizes a node agent by its label, its priority class, or a toleration of every taint.
fn runs_everywhere(labels: &Labels, pod: &Value) -> bool {
    let is_blanket =
        |toleration: &Value| toleration["operator"] == "Exists" && toleration["key"].as_str().is_none_or(str::is_empty);
    AGENTS.iter().any(|(key, names)| labels.get(*key).is_some_and(|name| names.contains(&name.as_str())))
        || pod["priorityClassName"] == "system-node-critical"
        || each(&pod["tolerations"]).any(is_blanket)
}
