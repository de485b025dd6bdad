//! A release's old values, as a plan may show them.

use serde_json::Value;

const SENSITIVE: [&str; 9] = ["pass", "auth", "token", "secret", "key", "value", "data", "env", "credential"];

/// A release's values for a diff: in the order of the `wanted` ones, and without what may be a secret.
pub fn comparable(stored: &Value, wanted: &Value, is_sensitive: bool) -> Value {
    match stored {
        Value::Object(map) => {
            let ordered = wanted.as_object().into_iter().flat_map(|wanted| wanted.keys()).chain(map.keys());
            let entry = |key: &String| {
                let word = key.to_lowercase();
                let names_a_secret = SENSITIVE.iter().any(|part| word.contains(part));
                Some((key.clone(), comparable(map.get(key)?, &wanted[key], is_sensitive || names_a_secret)))
            };
            Value::Object(ordered.filter_map(entry).collect())
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| comparable(item, &wanted[index], is_sensitive)).collect()
        }
        _ if stored == wanted || wanted.as_str().is_some_and(|text| text.starts_with("<secret:")) => wanted.clone(),
        Value::String(text) if is_sensitive || text.contains(['\n', '@']) => "(hidden)".into(),
        Value::Number(_) if is_sensitive => "(hidden)".into(),
        _ => stored.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_diff_of_values_gives_no_old_secret_away() {
        let stored =
            json!({ "a": 1, "db": { "password": "old" }, "tokens": ["gone"], "url": "https://u:p@h", "b": "x" });
        let wanted = json!({ "b": "y", "db": { "password": "<secret:db>" } });
        assert_eq!(
            comparable(&stored, &wanted, false).to_string(),
            r#"{"b":"x","db":{"password":"<secret:db>"},"a":1,"tokens":["(hidden)"],"url":"(hidden)"}"#
        );
        let removed = json!({ "extraEnv": [{ "name": "DB", "value": "old" }], "stringData": { "dsn": "old" } });
        assert!(!comparable(&removed, &json!({}), false).to_string().contains("old"));
    }
}
