//! Label selectors.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub type Labels = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn of(key: &str, value: &str) -> Self {
        Self { match_labels: [(key.into(), value.into())].into(), match_expressions: Vec::new() }
    }

    /// Whether the selector requires some label, rather than only excluding objects.
    pub fn is_explicit(&self) -> bool {
        let mut operators = self.match_expressions.iter().map(|requirement| requirement.operator);
        !self.match_labels.is_empty() || operators.any(|operator| matches!(operator, Operator::In | Operator::Exists))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.match_labels.keys().chain(self.match_expressions.iter().map(|requirement| &requirement.key))
    }

    /// Each requirement as a key, its values (`None` for any value), and whether a match is required or forbidden.
    pub fn requirements(&self) -> impl Iterator<Item = (&String, Option<&[String]>, bool)> {
        let labels = self.match_labels.iter().map(|(key, value)| (key, Some(std::slice::from_ref(value)), true));
        labels.chain(self.match_expressions.iter().map(|Requirement { key, operator, values }| {
            let has_values = matches!(operator, Operator::In | Operator::NotIn);
            (key, has_values.then_some(&values[..]), matches!(operator, Operator::In | Operator::Exists))
        }))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.requirements().all(|(key, values, is_wanted)| {
            labels.get(key).is_some_and(|value| values.is_none_or(|values| values.contains(value))) == is_wanted
        })
    }
}

/// In the syntax of `kubectl --selector`.
impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(|Requirement { key, operator, values }| match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{key}"),
        });
        f.write_str(&Vec::from_iter(labels.chain(expressions)).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_written_as_kubectl_takes_it() {
        let text = "{matchLabels: {a: b}, matchExpressions: [{key: c, operator: NotIn, values: [x, y]}, {key: d, operator: DoesNotExist}]}";
        assert_eq!(serde_yaml::from_str::<Selector>(text).unwrap().to_string(), "a=b,c notin (x,y),!d");
    }

    #[test]
    fn every_part_must_hold() {
        let matches =
            |selector| serde_yaml::from_str::<Selector>(selector).unwrap().matches(&[("a".into(), "1".into())].into());
        assert!(matches("{}"));
        assert!(matches("{matchLabels: {a: '1'}, matchExpressions: [{key: b, operator: NotIn, values: [x]}]}"));
        assert!(!matches("{matchLabels: {a: '1'}, matchExpressions: [{key: b, operator: Exists}]}"));
        assert!(!matches("{matchExpressions: [{key: a, operator: In, values: ['2']}]}"));
    }
}
