//! Reduces a section to what differs from kubelift's defaults (`ours`) and the component's own defaults (`theirs`).

use serde_json::Value;

use crate::inventory::REPLACE;
use crate::model::Passthrough;

pub fn marker() -> Passthrough {
    [(REPLACE.0.to_owned(), REPLACE.1.into())].into_iter().collect()
}

/// `found` without its default values. A key's default comes from `ours`, or else from `theirs`.
pub fn against(found: &Value, theirs: &Value, ours: &Value) -> Value {
    let Value::Object(map) = found else { return found.clone() };
    let own = |(key, value): (&String, &Value)| {
        let default = if ours[key].is_null() { &theirs[key] } else { &ours[key] };
        let own = if value.is_object() && default.is_object() {
            against(value, &theirs[key], &ours[key])
        } else {
            value.clone()
        };
        let is_left = own.as_object().is_none_or(|own| !own.is_empty() || !default.is_object());
        (is_left && !is_same(value, default)).then(|| (key.clone(), own))
    };
    Value::Object(map.iter().filter_map(own).collect())
}

/// Like `against`, but adds the replace marker if `found` lacks a key that `ours` would add.
pub fn replacing(found: &Value, theirs: &Value, ours: &Value) -> Value {
    if has_each_key(found, ours) {
        return against(found, theirs, ours);
    }
    let mut own = marker();
    own.extend(against(found, theirs, &Value::Null).as_object().cloned().unwrap_or_default());
    own.into()
}

pub fn without_empty(value: Value) -> Value {
    let Value::Object(map) = value else { return value };
    let is_empty = |value: &Value| value.is_null() || value.as_object().is_some_and(Passthrough::is_empty);
    Value::Object(map.into_iter().filter(|(_, value)| !is_empty(value)).collect())
}

fn has_each_key(found: &Value, ours: &Value) -> bool {
    ours.as_object().map_or(!found.is_null(), |ours| ours.iter().all(|(key, inner)| has_each_key(&found[key], inner)))
}

/// A default that comes from a template is a string, so "true" also matches `true`.
fn is_same(found: &Value, default: &Value) -> bool {
    let as_text = default.as_str().and_then(|text| text.to_lowercase().parse().ok());
    found == default || as_text.is_some_and(|on: bool| *found == on)
}
