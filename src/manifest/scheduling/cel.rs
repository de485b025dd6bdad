//! Pieces of CEL, the language of admission policies.

use serde_json::Value;

/// Kubernetes' CEL requires all items of a list or map to have one type, so each item is wrapped in `dyn`.
pub fn literal(value: &Value) -> String {
    match value {
        Value::Array(items) => list(items.iter().map(|item| format!("dyn({})", literal(item)))),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, value)| format!("{}: dyn({})", text(key), literal(value)));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
        single => single.to_string(),
    }
}

/// Every escape that serde_json writes is also valid in CEL.
pub fn text(text: &str) -> String {
    Value::from(text).to_string()
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

pub fn all(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " && ", "true")
}

pub fn any(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " || ", "false")
}

/// Concatenates CEL lists.
pub fn sum(lists: impl IntoIterator<Item = String>) -> String {
    joined(lists, " + ", "[]")
}

fn joined(parts: impl IntoIterator<Item = String>, operator: &str, neutral: &str) -> String {
    match &Vec::from_iter(parts)[..] {
        [] => neutral.into(),
        [one] => format!("({one})"),
        parts => format!("(({}))", parts.join(&format!("){operator}("))),
    }
}

/// The field at `path` below `start`, as an optional value.
pub fn optional(start: &str, path: &[&str]) -> String {
    path.iter().fold(start.into(), |parent, key| format!("{parent}.?{key}"))
}

/// Ends the evaluation with an error that quotes `message`. CEL has no function for that, so this looks up a missing
/// key.
pub fn fail(message: &str) -> String {
    format!("dyn({{}})[{}]", text(message))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(
            literal(&json!({ "a\"": ["\") || (\"\\\n", 1] })),
            r#"{"a\"": dyn([dyn("\") || (\"\\\n"), dyn(1)])}"#
        );
    }
}
