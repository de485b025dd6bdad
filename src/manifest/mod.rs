//! Pure functions of Kubernetes objects.

mod convert;
pub mod difference;
pub mod kinds;
pub mod kruise;
mod pipeline;
pub mod references;
pub mod removed_apis;
pub mod scheduling;
pub mod selector;
pub mod settings;
mod static_pod;
mod stream;

use serde_json::Value;

pub use pipeline::{Outcome, Pipeline};
pub use static_pod::StaticPod;
pub use stream::{each_object, objects};

/// The `apiVersion`, `kind` and name of each object in a stream of YAML documents.
pub fn identities(stream: &str) -> Vec<(String, String, String)> {
    each_object(stream).iter().flatten().filter_map(identity).collect()
}

pub fn identity(object: &Value) -> Option<(String, String, String)> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    Some((object["apiVersion"].as_str()?.to_owned(), object["kind"].as_str()?.to_owned(), name.to_owned()))
}

/// The items of a list, or nothing if the value is not a list.
pub fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn each_mut(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

/// The value at `path`. Anything along the path that is not a map is replaced by one.
fn at<'a>(object: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(object, |parent, key| {
        if !parent.is_object() {
            *parent = Value::Object(Default::default());
        }
        &mut parent[*key]
    })
}

fn or_set(object: &mut Value, path: &[&str], default: impl Into<Value>) {
    let place = at(object, path);
    if place.is_null() {
        *place = default.into();
    }
}

/// Removes a key and returns its value. A null counts as absent.
fn take(map: &mut Value, key: &str) -> Option<Value> {
    map.as_object_mut()?.shift_remove(key).filter(|value| !value.is_null())
}

fn rename(map: &mut Value, old: &str, new: &[&str]) {
    if let Some(value) = take(map, old) {
        *at(map, new) = value;
    }
}

/// Empty for anything but a string.
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_objects_in_lists_and_past_a_broken_document() {
        let stream = "---\n# empty\n---\n{ broken\n--- # next\r\napiVersion: \"a/v1\"\r\nkind: A\r\nmetadata: {name: x}\r\n---\n\
                      apiVersion: v1\nkind: List\nitems: [{apiVersion: b/v1, kind: B, metadata: {name: z}}]\n";
        let expected = [("a/v1", "A", "x"), ("b/v1", "B", "z")].map(|(a, b, c)| (a.into(), b.into(), c.into()));
        assert_eq!(super::identities(stream), expected);
    }
}
