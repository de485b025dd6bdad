//! Hides possible secrets in data read from a host or the cluster. The inventory's secrets are known and masked by
//! value, but these can only be guessed. Text that the plan shows anyway is never hidden.

use std::collections::BTreeMap;

use serde_json::Value;

use super::secrets::revealed;

const SENSITIVE: [&str; 9] = ["pass", "auth", "token", "secret", "key", "data", "env", "credential", "header"];
const HIDDEN: &str = "(hidden)";

/// Hides suspect lines of `old`. A file that kubelift did not write may hold a password even if it is world-readable.
pub fn lines(old: &str, shown: &str) -> String {
    let hide =
        |line| if is_sensitive(line) && !shown.contains(line) { "(a line that may hold a secret)\n" } else { line };
    old.split_inclusive('\n').map(hide).collect()
}

/// Redacts `old` for a diff against `shown`, and orders its keys like those of `shown` to keep the diff short. Text is
/// hidden whatever its key if `shown` lacks it or has a secret in its place.
pub fn document(old: &Value, shown: &Value, secrets: &BTreeMap<String, String>) -> Value {
    Redaction { public: shown.to_string(), secrets: Some(secrets) }.within(old, shown, false)
}

/// Redacts a document that a host has built from `settings` and from the operator's own patches.
pub fn guessing(made: &Value, settings: &Value) -> Value {
    Redaction { public: settings.to_string(), secrets: None }.within(made, &Value::Null, false)
}

/// Copies the placeholders of `shown` to the same places in `stored`, which may hold older values of those secrets.
pub fn like(stored: &mut Value, shown: &Value) {
    match stored {
        Value::Object(map) => map.iter_mut().for_each(|(key, value)| like(value, &shown[key])),
        Value::Array(items) => {
            let count = items.len();
            for (index, item) in items.iter_mut().enumerate() {
                like(item, counterpart(item, (index, count), shown));
            }
        }
        _ if has_secret(shown) => stored.clone_from(shown),
        _ => {}
    }
}

struct Redaction<'a> {
    public: String,
    /// `None` when a single document is redacted, rather than compared with a newer version.
    secrets: Option<&'a BTreeMap<String, String>>,
}

impl Redaction<'_> {
    fn within(&self, old: &Value, shown: &Value, is_secret: bool) -> Value {
        match old {
            Value::Object(map) => {
                let ordered = shown.as_object().into_iter().flat_map(|shown| shown.keys()).chain(map.keys());
                let entry = |key: &String| {
                    let is_secret = match key.as_str() {
                        "name" | "fieldPath" if old[key].is_string() && !has_secret(&shown[key]) => {
                            return Some((key.clone(), map.get(key)?.clone()));
                        }
                        "value" => is_secret || old["name"].as_str().is_none_or(is_sensitive),

                        _ => is_secret || is_sensitive(key) || key.to_lowercase().contains("value"),
                    };
                    Some((key.clone(), self.within(map.get(key)?, &shown[key], is_secret)))
                };
                Value::Object(ordered.filter_map(entry).collect())
            }
            Value::Array(items) => {
                let within =
                    |(index, item)| self.within(item, counterpart(item, (index, items.len()), shown), is_secret);
                items.iter().enumerate().map(within).collect()
            }
            _ if old == shown => shown.clone(),
            _ if has_secret(shown) && self.secrets.is_some_and(|secrets| revealed(secrets, shown) == *old) => {
                shown.clone()
            }
            Value::String(_) if self.public.contains(&old.to_string()) || has_secret(old) => old.clone(),
            Value::String(text) => {
                let flag = text.split_once('=').map(|(flag, _)| flag).filter(|flag| flag.starts_with("--"));
                let has_gone = self.secrets.is_some() && (has_secret(shown) || shown.is_null());
                let is_suspect = text.replace("@sha256:", "").contains(['\n', '@'])
                    || flag.is_some_and(|flag| ["secret", "password", "token"].iter().any(|word| flag.ends_with(word)));
                match is_secret || has_gone || is_suspect {
                    true => format!("{}{HIDDEN}", flag.map(|flag| format!("{flag}=")).unwrap_or_default()).into(),
                    false => old.clone(),
                }
            }
            Value::Number(_) if is_secret || has_secret(shown) => HIDDEN.into(),
            _ => old.clone(),
        }
    }
}

/// The item of the list `shown` that matches `item`: by name, or else by position if the lists have the same length.
fn counterpart<'a>(item: &Value, (index, count): (usize, usize), shown: &'a Value) -> &'a Value {
    fn name(item: &Value) -> Option<&str> {
        item["name"].as_str().or_else(|| item.as_str()?.strip_prefix("--")?.split('=').next())
    }
    let items = shown.as_array().map_or(&[][..], Vec::as_slice);
    let found = match name(item) {
        _ if items.get(index) == Some(item) => items.get(index),
        Some(own) => items.iter().rfind(|other| name(other) == Some(own)),
        None => items
            .get(index)
            .filter(|_| items.len() == count && !items.iter().any(|other| has_secret(other) && count > 1)),
    };
    found.or(items.iter().find(|other| *other == item)).unwrap_or(&Value::Null)
}

fn has_secret(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.contains("<secret:") || text.ends_with(HIDDEN))
}

pub(super) fn is_sensitive(text: &str) -> bool {
    let text = text.to_lowercase();
    SENSITIVE.iter().any(|word| text.contains(word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_diff_of_values_gives_no_old_secret_away() {
        let old = json!({ "a": 1, "db": { "password": "old" }, "tokens": ["gone"], "url": "https://u:p@h", "b": "x" });
        let wanted = json!({ "b": "y", "db": { "password": "<secret:db>" } });
        assert_eq!(
            document(&old, &wanted, &BTreeMap::new()).to_string(),
            r#"{"b":"x","db":{"password":"(hidden)"},"a":1,"tokens":["(hidden)"],"url":"(hidden)"}"#
        );
    }

    #[test]
    fn an_old_value_is_hidden_wherever_a_secret_may_have_stood() {
        let secrets = BTreeMap::from([("kept".to_owned(), "same".to_owned()), ("new".to_owned(), "other".to_owned())]);
        let old = json!({ "a": "same", "b": "planted", "gone": "planted", "list": ["planted", "x"], "args": ["--a=planted", "--b=1"] });
        let wanted =
            json!({ "a": "<secret:kept>", "b": "<secret:new>", "list": ["x", "<secret:new>"], "args": ["--b=2"] });
        assert_eq!(
            document(&old, &wanted, &secrets),
            json!({ "a": "<secret:kept>", "b": HIDDEN, "list": [HIDDEN, "x"], "args": ["--a=(hidden)", "--b=1"], "gone": HIDDEN })
        );
    }

    #[test]
    fn variables_headers_and_flags_are_hidden_unless_the_plan_shows_them_anyway() {
        let env = [("DB", "planted"), ("GOGC", "50")].map(|(name, value)| json!({ "name": name, "value": value }));
        let old = json!({
            "env": env,
            "staticPodURLHeader": { "a": ["planted"] },
            "stringData": { "dsn": "planted" },
            "command": ["--client-secret=planted", "--v=2"],
            "extraArgs": [{ "name": "v", "value": "7" }, { "name": "oidc-secret", "value": "planted" }],
        });
        let shown = guessing(&old, &json!({ "extraEnvs": [{ "value": "50" }] })).to_string();
        assert!(
            !shown.contains("planted") && ["GOGC", "50", "--v=2", "7"].iter().all(|part| shown.contains(part)),
            "{shown}"
        );
        assert_eq!(lines("auth_pass planted\nauth on\n", "auth on\n"), "(a line that may hold a secret)\nauth on\n");
    }
}
