//! Labels and taints, by Kubernetes' rules.

use std::collections::BTreeMap;

use crate::inventory::yaml::field::Field;
use crate::model::{Taint, is_dns_name, is_word};
use crate::support::yaml::error::suggest;

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
const NAME_RULE: &str = "up to 63 letters and digits, with `-`, `_` or `.` between them";

pub(crate) fn labels(field: &Field) -> BTreeMap<String, String> {
    let label = |(key, field): (&str, Field)| {
        if !is_key(key) {
            field.fail_key(format!("a label's key is an optional `dns.name/`, then {NAME_RULE}"));
        }
        (key.to_owned(), field.text_if(is_value, NAME_RULE).unwrap_or_default().to_owned())
    };
    field.entries().into_iter().map(label).collect()
}

/// Returns the taints to add and the taints to remove. A taint replaces any taint of an earlier layer that has the same
/// key and effect.
pub(crate) fn taints(layers: &[Field]) -> (Vec<Taint>, Vec<Taint>) {
    let overlaps =
        |a: &Taint, b: &Taint| a.key == b.key && a.effect.as_ref().zip(b.effect.as_ref()).is_none_or(|(a, b)| a == b);
    let (mut added, mut removed) = (Vec::new(), Vec::new());
    for layer in layers {
        let (to_add, to_remove) = taints_of_one(layer);
        added.retain(|earlier| !to_add.iter().chain(&to_remove).any(|later| overlaps(earlier, later)));
        removed.retain(|earlier| !to_add.iter().any(|later| overlaps(earlier, later)));
        added.extend(to_add);
        removed.extend(to_remove);
    }
    (added, removed)
}

fn taints_of_one(field: &Field) -> (Vec<Taint>, Vec<Taint>) {
    let (mut added, mut removed) = (Vec::<Taint>::new(), Vec::new());
    for item in field.items() {
        let Some(text) = item.text() else { continue };
        match taint(text.strip_suffix('-').unwrap_or(text)) {
            Err(problem) => item.fail(problem),
            Ok(taint) if text.ends_with('-') => removed.push(taint),
            Ok(Taint { effect: None, .. }) => item.fail("a taint needs an effect, as in key=value:NoSchedule"),
            Ok(taint) if added.iter().any(|other| (&other.key, &other.effect) == (&taint.key, &taint.effect)) => {
                item.fail("the node already has a taint with this key and effect; keep one of them");
            }
            Ok(taint) => added.push(taint),
        }
    }
    (added, removed)
}

fn taint(text: &str) -> Result<Taint, String> {
    let (pair, effect) = text.split_once(':').map_or((text, None), |(pair, effect)| (pair, Some(effect)));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    if !is_key(key) || !is_value(value) {
        return Err(format!("expected key=value:Effect, where key and value are {NAME_RULE}"));
    }
    if let Some(effect) = effect.filter(|effect| !EFFECTS.contains(effect)) {
        return Err(format!("unknown effect; {}", suggest(effect, &EFFECTS)));
    }
    // kubectl takes a value only together with an effect.
    let value = (!value.is_empty() && effect.is_some()).then(|| value.to_owned());
    Ok(Taint { key: key.to_owned(), value, effect: effect.map(str::to_owned) })
}

fn is_key(key: &str) -> bool {
    key.split_once('/').map_or(is_name(key), |(prefix, name)| is_dns_name(prefix) && is_name(name))
}

fn is_value(value: &str) -> bool {
    value.is_empty() || is_name(value)
}

fn is_name(name: &str) -> bool {
    name.len() <= 63 && is_word(name, "-_.") && name.trim_matches(['-', '_', '.']) == name
}
