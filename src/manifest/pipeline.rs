//! The transformations that `kubelift manifests` applies, and that every add-on's objects go through.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::TextDiff;

use super::kruise::Conversion;
use super::scheduling::{Placements, Policy, Surroundings};
use super::selector::Labels;
use super::{convert, each_mut, stream};
use crate::support::yaml;
use crate::support::yaml::parse::Expansion;

/// Every API removed up to this minor has its replacement in the oldest Kubernetes that kubelift supports. So add-ons
/// are converted in advance, and never block an upgrade.
const CONVERTED_AHEAD: u32 = 34;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Pipeline {
    /// APIs that this Kubernetes minor does not serve are converted.
    pub minor: u32,
    pub assume_no_side_effects: bool,
    /// The default for objects that name no namespace.
    pub namespace: String,
    pub policies: Vec<Policy>,
    pub daemon_sets: Option<Conversion>,
    /// The placements of the objects that were applied before. `None` if they are unknown.
    #[serde(skip)]
    pub placed: Option<Placements>,
}

#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub text: String,
    /// A diff for each object that changed, under its name.
    pub changes: String,
    pub warnings: Vec<String>,
    /// If there are any errors, `text` must not be used.
    pub errors: Vec<String>,
}

impl Pipeline {
    pub fn for_addons(minor: u32, namespace: &str, policies: &[Policy]) -> Self {
        Self {
            minor: minor.max(CONVERTED_AHEAD),
            namespace: namespace.into(),
            policies: policies.into(),
            placed: Some(Placements::default()),
            ..Self::default()
        }
    }

    pub fn run(&self, input: &str) -> Outcome {
        self.run_next(input, &mut Expansion::default())
    }

    /// Like `run`, for one of several inputs that share one limit on alias expansion.
    pub fn run_next(&self, input: &str, expansion: &mut Expansion) -> Outcome {
        let (documents, mut outcome) = (stream::documents(input), Outcome::default());
        let read: Vec<Value> = documents
            .iter()
            .map(|document| document.read(expansion).map_err(|error| outcome.errors.push(error)).unwrap_or_default())
            .collect();
        let is_namespace = |object: &&Value| object["apiVersion"] == "v1" && object["kind"] == "Namespace";
        let labelled = |object: &Value| {
            Some((
                object["metadata"]["name"].as_str()?.to_owned(),
                Labels::deserialize(&object["metadata"]["labels"]).unwrap_or_default(),
            ))
        };
        let namespaces: BTreeMap<String, Labels> = read.iter().filter(is_namespace).filter_map(labelled).collect();
        let surroundings = Surroundings { default_namespace: &self.namespace, namespaces: &namespaces };
        for (document, before) in documents.iter().zip(&read) {
            let mut after = before.clone();
            if stream::is_list(before) {
                each_mut(after.get_mut("items")).for_each(|object| self.change(object, &surroundings, &mut outcome));
            } else {
                self.change(&mut after, &surroundings, &mut outcome);
            }
            outcome.text += &if after == *before { document.unchanged() } else { document.with(&after) };
        }
        outcome
    }

    fn change(&self, object: &mut Value, surroundings: &Surroundings<'_>, outcome: &mut Outcome) {
        let (Some(kind), true) = (object["kind"].as_str(), object["apiVersion"].is_string()) else { return };
        let names = ["namespace", "name"].iter().filter_map(|key| object["metadata"][key].as_str());
        let name = format!("{kind} {}", Vec::from_iter(names).join("/")).replace(char::is_control, "?");
        let (before, mut warnings) = (object.clone(), Vec::new());
        let mut policies: Vec<&Policy> = self.policies.iter().collect();
        policies.sort_by_key(|policy| &policy.name);
        let done = convert::to(self.minor, object, self.assume_no_side_effects, &mut warnings)
            .and_then(|()| self.daemon_sets.iter().try_for_each(|conversion| conversion.apply(object)))
            .and_then(|()| policies.iter().try_for_each(|policy| policy.apply(object, surroundings, &mut warnings)));
        match &self.placed {
            Some(placed) => warnings.extend(placed.keep(object)),
            None => warnings.extend(Placements::caution(&before, object)),
        }
        outcome.errors.extend(done.err().map(|error| format!("{name}: {error}")));
        outcome.warnings.extend(warnings.iter().map(|warning| format!("{name}: {warning}")));
        if *object != before {
            // No context lines, because they might show a secret.
            let (old, new) = (yaml::emit(&before), yaml::emit(object));
            let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&old, &new);
            outcome.changes += &format!("--- {name}\n+++ {name}\n{}", diff.unified_diff().context_radius(0));
        }
    }
}
