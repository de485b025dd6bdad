//! Writes YAML that YAML 1.1 readers, such as Go's, and YAML 1.2 readers understand alike.

pub mod error;
pub mod parse;
pub mod tree;

use serde_json::{Map, Value};

/// YAML parsers look only 1024 characters ahead for a key's colon. A longer key needs the explicit `? KEY` form.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// Block YAML that ends in a newline.
pub fn emit(value: &Value) -> String {
    with_comments(value, &mut std::iter::empty())
}

/// Appends the next of `comments` to each scalar or empty collection.
pub fn with_comments(value: &Value, comments: &mut dyn Iterator<Item = String>) -> String {
    let mut out = String::new();
    block(&mut out, value, 0, comments);
    out
}

/// Flow-style YAML, on one line.
pub fn flow(value: &Value) -> String {
    let word = |string: &str| if string.contains([',', ':']) { quoted(string) } else { text(string) };
    match value {
        Value::Object(map) => format!(
            "{{{}}}",
            Vec::from_iter(map.iter().map(|(key, it)| format!("{}: {}", word(key), flow(it)))).join(", ")
        ),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", ")),
        single => single.as_str().map_or_else(|| single.to_string(), word),
    }
}

pub fn documents(documents: impl IntoIterator<Item = Value>) -> String {
    documents.into_iter().map(|document| emit(&document)).collect::<Vec<_>>().join("---\n")
}

/// Merges maps by key, as Helm does.
pub fn overlay(below: &mut Map<String, Value>, above: Value) {
    let Value::Object(above) = above else { return };
    for (key, value) in above {
        match below.get_mut(&key) {
            Some(Value::Object(map)) if value.is_object() => overlay(map, value),
            _ => drop(below.insert(key, value)),
        }
    }
}

/// The caller has already indented the first line to column `indent`.
fn block(out: &mut String, value: &Value, indent: usize, comments: &mut dyn Iterator<Item = String>) {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            for (index, (key, value)) in entries.iter().enumerate() {
                if index > 0 {
                    out.push_str(&margin);
                }
                match text(key) {
                    key if key.len() > LONGEST_SIMPLE_KEY => out.push_str(&format!("? {key}\n{margin}:")),
                    key => out.push_str(&format!("{key}:")),
                }
                if has_children(value) {
                    out.push_str(&format!("\n{margin}  "));
                } else {
                    out.push(' ');
                }
                block(out, value, indent + 2, comments);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push_str(&margin);
                }
                out.push_str("- ");
                block(out, item, indent + 2, comments);
            }
        }
        single => {
            out.push_str(&single.as_str().map_or_else(|| single.to_string(), text));
            out.extend(comments.next().map(|comment| format!("  # {comment}")));
            out.push('\n');
        }
    }
}

pub fn has_children(value: &Value) -> bool {
    match value {
        Value::Object(entries) => !entries.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => false,
    }
}

fn text(string: &str) -> String {
    if is_safe_unquoted(string) { string.to_owned() } else { quoted(string) }
}

fn quoted(string: &str) -> String {
    let mut quoted = String::from('"');
    for c in string.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            '\t' => quoted.push_str("\\t"),
            c if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
                quoted.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            c => quoted.push(c),
        }
    }
    quoted + "\""
}

/// `<` is not safe, so text that holds a `<secret:…>` or `<captured:…>` marker is always in double quotes.
fn is_safe_unquoted(string: &str) -> bool {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    string.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && string.chars().all(|c| c.is_ascii_alphanumeric() || "._/-:,=@+".contains(c))
        && !string.ends_with(':')
        && !KEYWORDS.iter().any(|keyword| string.eq_ignore_ascii_case(keyword))
}
