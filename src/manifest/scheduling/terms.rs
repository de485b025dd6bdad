//! Required node affinity. A node must match one of the terms, and all of that term's requirements.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::cel::{all, any, fail, literal, sum};
use crate::manifest::selector::Labels;

const MOST_TERMS: usize = 256;
/// CEL that rebuilds the requirement `it` from its scalars, because a patch cannot copy it whole.
const REBUILT: &str =
    "dyn({'key': dyn(it.key), 'operator': dyn(it.operator), 'values': dyn(it.?values.orValue([]).map(value, value))})";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Required {
    node_selector_terms: Vec<Term>,
}

/// An empty term matches no node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Term {
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_empty")]
    match_expressions: Vec<Requirement>,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_empty")]
    match_fields: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "or_empty")]
    values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

fn or_empty<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl Required {
    pub fn check(&self) -> Result<(), String> {
        if self.node_selector_terms.iter().all(Term::is_empty) {
            return Err(
                "its nodeSelectorTerms are empty, and so match no node; give it a term, or leave them out".into()
            );
        }
        let mut requirements =
            self.node_selector_terms.iter().flat_map(|term| term.match_expressions.iter().chain(&term.match_fields));
        requirements.try_for_each(|Requirement { key, operator, values }| match (operator, &values[..]) {
            (Operator::In | Operator::NotIn, []) => Err(format!("`{key} {operator:?}` needs values")),
            (Operator::Exists | Operator::DoesNotExist, [_, ..]) => {
                Err(format!("`{key} {operator:?}` takes no values"))
            }
            (Operator::Gt | Operator::Lt, _) if !matches!(&values[..], [one] if one.parse::<i64>().is_ok()) => {
                Err(format!("`{key} {operator:?}` takes one whole number"))
            }
            _ => Ok(()),
        })
    }

    /// The cartesian product of the policy's terms and the pod's `own`, so that both hold. Terms are alternatives, so
    /// merely appending would let the scheduler satisfy either side.
    pub fn times(&self, own: &[Term]) -> Result<Vec<Term>, String> {
        let ours = self.terms();
        if own.is_empty() {
            return Ok(ours.into_iter().cloned().collect());
        }
        let mut product = Vec::new();
        for term in own {
            if term.is_empty() || ours.iter().any(|policy| term.contains(policy)) {
                product.push(term.clone());
            } else {
                product.extend(ours.iter().map(|policy| policy.and(term)));
            }
            if product.len() > MOST_TERMS.max(own.len()) {
                let counts = format!("{} nodeSelectorTerms times the policy's {}", own.len(), ours.len());
                return Err(format!(
                    "the pod's {counts} pass the limit of {MOST_TERMS}; join terms with `In` and several values"
                ));
            }
        }
        Ok(product)
    }

    /// CEL that tests whether `times` would leave the variable `term` unchanged.
    pub fn is_kept_in_cel(&self) -> String {
        let contains = |ours: &Term| {
            all(ours.lists().into_iter().flat_map(|(key, list)| {
                list.iter().map(move |it| format!("{} in {}", literal(&json!(it)), of_term(key)))
            }))
        };
        let is_empty = all(Term::default().lists().map(|(key, _)| format!("size({}) == 0", of_term(key))));
        any([is_empty].into_iter().chain(self.terms().into_iter().map(contains)))
    }

    /// `times` in CEL, for the list `own`. `open` lists the terms of `own` that change. CEL cannot flatten lists, so
    /// each of the policy's terms gets its own `map`.
    pub fn times_in_cel(&self, own: &str, open: &str) -> String {
        let ours = self.terms();
        let and = |terms: &str, ours: &Term| {
            let lists = ours.lists().map(|(key, list)| {
                format!(
                    "'{key}': dyn({0} + {1}.filter(it, !(it in {0})).map(it, {REBUILT}))",
                    literal(&json!(list)),
                    of_term(key)
                )
            });
            format!("{terms}.map(term, dyn({{{}}}))", lists.join(", "))
        };
        let kept = and(&format!("{own}.filter(term, {})", self.is_kept_in_cel()), &Term::default());
        let product = sum([kept].into_iter().chain(ours.iter().map(|ours| and(open, ours))));
        let more = ours.len().saturating_sub(1);
        let is_too_many = format!("{more} > 0 && size({own}) + size({open}) * {more} > {MOST_TERMS}");
        let refusal = fail(&format!(
            "the pod's nodeSelectorTerms times those of a scheduling policy pass the limit of {MOST_TERMS}; join terms with `In` and several values"
        ));
        format!("size({own}) == 0 ? dyn({}) : {is_too_many} ? {refusal} : dyn({product})", literal(&json!(ours)))
    }

    fn terms(&self) -> Vec<&Term> {
        self.node_selector_terms.iter().filter(|term| !term.is_empty()).collect()
    }
}

fn of_term(list: &str) -> String {
    format!("term.?{list}.orValue([])")
}

impl Term {
    pub fn matches(&self, node: &str, labels: &Labels) -> bool {
        let has_name = self.match_fields.iter().all(|requirement| requirement.holds(Some(&node.to_owned())));
        !self.is_empty() && has_name && self.match_expressions.iter().all(|it| it.holds(labels.get(&it.key)))
    }

    fn lists(&self) -> [(&'static str, &[Requirement]); 2] {
        [("matchExpressions", &self.match_expressions), ("matchFields", &self.match_fields)]
    }

    fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }

    fn contains(&self, other: &Term) -> bool {
        other.match_expressions.iter().all(|requirement| self.match_expressions.contains(requirement))
            && other.match_fields.iter().all(|requirement| self.match_fields.contains(requirement))
    }

    fn and(&self, other: &Term) -> Term {
        let both = |first: &[Requirement], second: &[Requirement]| {
            first.iter().chain(second.iter().filter(|requirement| !first.contains(requirement))).cloned().collect()
        };
        Term {
            match_expressions: both(&self.match_expressions, &other.match_expressions),
            match_fields: both(&self.match_fields, &other.match_fields),
        }
    }
}

pub fn match_no_node(terms: &[Term], node_selector: &Labels) -> bool {
    let selected = node_selector.iter().map(|(key, value)| Requirement {
        key: key.clone(),
        operator: Operator::In,
        values: vec![value.clone()],
    });
    let selected: Vec<Requirement> = selected.collect();
    let is_possible = |term: &Term| {
        !term.is_empty() && can_hold(&[&term.match_expressions[..], &selected].concat()) && can_hold(&term.match_fields)
    };
    !terms.is_empty() && !terms.iter().any(is_possible)
}

/// Whether any labels can satisfy all requirements. For each key, tries no value, each named value, the numbers next to
/// those, and one unrelated value.
fn can_hold(requirements: &[Requirement]) -> bool {
    requirements.iter().all(|Requirement { key, .. }| {
        let of_key: Vec<&Requirement> = requirements.iter().filter(|other| other.key == *key).collect();
        let named: Vec<String> = of_key.iter().flat_map(|requirement| requirement.values.clone()).collect();
        let near = named
            .iter()
            .filter_map(|value| value.parse::<i64>().ok())
            .flat_map(|n| [n.saturating_sub(1), n.saturating_add(1)]);
        let mut values = named
            .iter()
            .cloned()
            .chain(near.map(|number| number.to_string()))
            .chain(["(another)".into()])
            .map(Some)
            .chain([None]);
        values.any(|value| of_key.iter().all(|requirement| requirement.holds(value.as_ref())))
    })
}

impl Requirement {
    fn holds(&self, value: Option<&String>) -> bool {
        let numbers = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            Operator::In => value.is_some_and(|value| self.values.contains(value)),
            Operator::NotIn => value.is_none_or(|value| !self.values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}
