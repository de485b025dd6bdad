//! Makes a v1beta1 schema structural. It may accept more than before, but never less, and never loses a field.

use serde_json::{Value, json};

use crate::manifest::{at, each, each_mut, or_set, take};

/// This setting is not inherited: pruning starts again in every declared property.
const KEEP: &str = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const JUNCTORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];
const REFUSED: [&str; 7] =
    ["$ref", "$schema", "definitions", "dependencies", "id", "patternProperties", "additionalItems"];

pub fn make_structural(root: &mut Value, keeps_unknown: bool, warnings: &mut Vec<String>) {
    let keeps_unknown = keeps_unknown || root.is_null();
    *at(root, &["type"]) = "object".into();
    take(root, "additionalProperties");
    for key in ["apiVersion", "kind"] {
        root.pointer_mut(&format!("/properties/{key}"))
            .into_iter()
            .for_each(|field| or_set(field, &["type"], "string"));
    }
    node(root, "", keeps_unknown, warnings);
    // The API server validates an object's metadata itself, and allows schema rules only for `name` and `generateName`.
    if let Some(metadata) = root.pointer_mut("/properties/metadata") {
        let mut names = take(metadata, "properties").unwrap_or_default();
        *metadata = json!({ "type": "object" });
        for key in ["name", "generateName"] {
            take(&mut names, key).into_iter().for_each(|name| *at(metadata, &["properties", key]) = name);
        }
    }
}

fn node(schema: &mut Value, path: &str, keeps_unknown: bool, warnings: &mut Vec<String>) {
    if !schema.is_object() {
        *schema = json!({});
    }
    let mut drop = |schema: &mut Value, key: &str| {
        if take(schema, key).is_some() {
            warnings.push(format!(
                "v1 cannot express `{key}` as written at {}, so that rule is dropped",
                if path.is_empty() { "the top" } else { path }
            ));
        }
    };
    REFUSED.iter().for_each(|key| drop(schema, key));
    for (key, is_refused) in [("uniqueItems", schema["uniqueItems"] == true), ("items", schema["items"].is_array())] {
        is_refused.then(|| drop(schema, key));
    }
    for key in JUNCTORS {
        let mut branches =
            schema[key].as_array().cloned().unwrap_or_else(|| schema.get(key).cloned().into_iter().collect());
        let kinds = [json!({ "type": "integer" }), json!({ "type": "string" })];
        if key.ends_with("Of")
            && key != "allOf"
            && branches.len() == 2
            && kinds.iter().all(|kind| branches.contains(kind))
        {
            take(schema, key);
            take(schema, "type");
            schema[INT_OR_STRING] = true.into();
        } else if !branches.iter_mut().all(strip) {
            // v1 forbids `type` in a branch. Without it the branch would match more, and `oneOf` or `not` would reject
            // valid objects, so the whole rule is dropped.
            drop(schema, key);
        } else if !branches.is_empty() {
            branches.iter().for_each(|branch| declare(schema, branch));
            schema[key] = if key == "not" { branches.remove(0) } else { branches.into() };
        }
    }
    if schema["additionalProperties"].is_boolean() && keeps_unknown
        || schema["additionalProperties"].is_object() && schema["properties"].is_object()
    {
        take(schema, "additionalProperties");
    }
    let is_untyped = schema["type"].as_str().is_none_or(str::is_empty) && schema[INT_OR_STRING] != true;
    if is_untyped {
        take(schema, "type");
        // v1beta1 kept a null in an untyped field, but v1 prunes it unless the field is nullable.
        or_set(schema, &["nullable"], true);
    }
    if is_untyped || keeps_unknown && schema["type"] == "object" && !schema["additionalProperties"].is_object() {
        schema[KEEP] = true.into();
    }
    if schema["type"] == "array" {
        or_set(schema, &["items"], json!({}));
    }
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        node(property, &format!("{path}.{name}"), keeps_unknown, warnings);
    }
    for key in ["items", "additionalProperties"] {
        schema
            .get_mut(key)
            .into_iter()
            .filter(|inner| inner.is_object())
            .for_each(|inner| node(inner, &format!("{path}[]"), keeps_unknown, warnings));
    }
}

/// Removes descriptions from a branch of `allOf`, `anyOf`, `oneOf` or `not`, and returns whether v1 allows the rest.
fn strip(branch: &mut Value) -> bool {
    ["description", "title"].iter().for_each(|key| drop(take(branch, key)));
    let Some(map) = branch.as_object_mut() else { return false };
    map.iter_mut().all(|(key, inner)| match key.as_str() {
        "type" | "default" | "nullable" | "additionalProperties" => false,
        "properties" => {
            inner.as_object_mut().into_iter().flatten().all(|(name, property)| name != "metadata" && strip(property))
        }
        "items" | "not" => strip(inner),
        "allOf" | "anyOf" | "oneOf" => each_mut(Some(inner)).all(strip),
        other => !other.starts_with("x-kubernetes-") && !REFUSED.contains(&other),
    })
}

/// A field that a branch names must be declared outside it too.
fn declare(schema: &mut Value, branch: &Value) {
    for (name, property) in branch["properties"].as_object().into_iter().flatten() {
        or_set(schema, &["properties", name], json!({}));
        declare(at(schema, &["properties", name]), property);
    }
    if branch["items"].is_object() {
        or_set(schema, &["items"], json!({}));
        declare(at(schema, &["items"]), &branch["items"]);
    }
    JUNCTORS
        .iter()
        .flat_map(|key| each(&branch[key]).chain(branch.get(key).filter(|one| one.is_object())))
        .for_each(|inner| declare(schema, inner));
}
