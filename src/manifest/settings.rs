//! Documents of settings, compared as Kubernetes reads them.

use jiff::SignedDuration;
use serde_json::Value;

use crate::model::Passthrough;

/// For these keys an empty value is meaningful, and kubeadm never writes one by itself.
const MEANINGFUL_WHEN_EMPTY: [&str; 3] = ["resolvConf", "tcpEstablishedTimeout", "tcpCloseWaitTimeout"];

/// Sorts the keys, and drops the empty values that kubeadm writes for unset settings.
pub fn plain(document: &Passthrough) -> Passthrough {
    let is_empty = |value: &Value| {
        *value == "" || *value == "0s" || [Value::from_iter([0; 0]), Passthrough::new().into()].contains(value)
    };
    let is_set = |(key, value): &(String, Value)| {
        !value.is_null() && (!is_empty(value) || MEANINGFUL_WHEN_EMPTY.contains(&key.as_str()))
    };
    let inner = |value: &Value| value.as_object().map_or(value.clone(), |map| plain(map).into());
    let mut plain: Passthrough =
        document.iter().map(|(key, value)| (key.clone(), inner(value))).filter(is_set).collect();
    plain.sort_keys();
    plain
}

/// The paths of the settings in `wanted` that `actual` lacks. `actual` may have more, and may spell durations
/// differently.
pub fn lacking(wanted: &Passthrough, actual: &Value) -> Vec<String> {
    wanted.iter().flat_map(|(key, value)| differences(key.clone(), value, &actual[key])).collect()
}

fn differences(path: String, wanted: &Value, actual: &Value) -> Vec<String> {
    let duration = |value: &Value| value.as_str()?.parse::<SignedDuration>().ok();
    let same = match wanted {
        Value::Object(map) => return lacking(map, actual).iter().map(|inner| format!("{path}.{inner}")).collect(),
        Value::Array(items) => {
            items.iter().all(|item| super::each(actual).any(|other| differences(String::new(), item, other).is_empty()))
        }
        _ if actual.is_null() => *wanted == false || *wanted == 0 || *wanted == "" || wanted.is_null(),
        _ => wanted == actual || duration(wanted).is_some_and(|wanted| Some(wanted) == duration(actual)),
    };
    Vec::from_iter((!same).then_some(path))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn another_spelling_is_no_difference() {
        let wanted =
            json!({ "wait": "90s", "off": false, "list": [{ "name": "a" }], "in": { "changed": 1 }, "new": "x" });
        let actual =
            json!({ "wait": "1m30s", "list": [{ "name": "b" }, { "name": "a", "more": 1 }], "in": { "changed": 2 } });
        assert_eq!(lacking(wanted.as_object().unwrap(), &actual), ["in.changed", "new"]);
    }

    #[test]
    fn an_empty_value_that_means_something_stays() {
        let document = json!({ "conntrack": { "tcpCloseWaitTimeout": "0s" }, "resolvConf": "" });
        assert_eq!(Value::from(plain(document.as_object().unwrap())), document);
    }

    #[test]
    fn false_and_zero_are_values() {
        let document = json!({ "b": false, "a": 0, "c": { "d": "0s", "e": null }, "f": [], "g": "" });
        assert_eq!(Value::from(plain(document.as_object().unwrap())).to_string(), r#"{"a":0,"b":false}"#);
    }
}
