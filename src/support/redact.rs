//! Hides what may be a secret in what a host or the cluster holds. The inventory's secrets are known, and masked by
//! value; these can only be guessed at. Whatever the plan shows anyway is never hidden.

use serde_json::Value;

const SENSITIVE: [&str; 9] = ["pass", "auth", "token", "secret", "key", "data", "env", "credential", "header"];
const HIDDEN: &str = "(hidden)";

/// A file that someone else wrote may hold a password although everyone can read it.
pub fn lines(old: &str, shown: &str) -> String {
    let hide =
        |line| if is_sensitive(line) && !shown.contains(line) { "(a line that may hold a secret)\n" } else { line };
    old.split_inclusive('\n').map(hide).collect()
}

/// Its keys come in the order of those in `shown`, so that a diff of the two is short.
pub fn document(old: &Value, shown: &Value) -> Value {
    within(old, shown, &shown.to_string(), false)
}

fn within(old: &Value, shown: &Value, public: &str, is_secret: bool) -> Value {
    match old {
        Value::Object(map) => {
            let ordered = shown.as_object().into_iter().flat_map(|shown| shown.keys()).chain(map.keys());
            let entry = |key: &String| {
                let is_secret = match key.as_str() {
                    "name" | "fieldPath" => false,
                    "value" => is_secret || old["name"].as_str().is_none_or(is_sensitive),
                    _ => is_secret || is_sensitive(key) || key.to_lowercase().contains("value"),
                };
                Some((key.clone(), within(map.get(key)?, &shown[key], public, is_secret)))
            };
            Value::Object(ordered.filter_map(entry).collect())
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| within(item, &shown[index], public, is_secret)).collect()
        }
        _ if old == shown || shown.as_str().is_some_and(|text| text.starts_with("<secret:")) => shown.clone(),
        Value::String(_) if public.contains(&old.to_string()) => old.clone(),
        Value::String(text) if is_secret || text.replace("@sha256:", "").contains(['\n', '@']) => HIDDEN.into(),
        Value::String(text) => match text.split_once('=') {
            Some((flag, _)) if ["secret", "password", "token"].iter().any(|word| flag.ends_with(word)) => {
                format!("{flag}={HIDDEN}").into()
            }
            _ => old.clone(),
        },
        Value::Number(_) if is_secret => HIDDEN.into(),
        _ => old.clone(),
    }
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
            document(&old, &wanted).to_string(),
            r#"{"b":"x","db":{"password":"<secret:db>"},"a":1,"tokens":["(hidden)"],"url":"(hidden)"}"#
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
        let shown = document(&old, &json!({ "extraEnvs": [{ "value": "50" }] })).to_string();
        assert!(
            !shown.contains("planted") && ["GOGC", "50", "--v=2", "7"].iter().all(|part| shown.contains(part)),
            "{shown}"
        );
        assert_eq!(lines("auth_pass planted\nauth on\n", "auth on\n"), "(a line that may hold a secret)\nauth on\n");
    }
}
