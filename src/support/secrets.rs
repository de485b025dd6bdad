//! Values that a plan names but does not hold: secrets, and what is known only at run time.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::{Result, anyhow};
use serde_json::Value;

use super::redact::is_sensitive;

const OPENINGS: [&str; 2] = ["<secret:", "<captured:"];
/// A shorter secret would be found in ordinary words, and masking those would give it away.
const SHORTEST_MASKED: usize = 4;
const SHORTEST_KEY: usize = 12;

pub fn secret(name: &str) -> String {
    format!("<secret:{name}>")
}

pub fn captured(name: &str) -> String {
    format!("<captured:{name}>")
}

/// Starts the name of a secret that is a user's file, or comes from one. Most of it is ordinary text.
pub const OF_A_FILE: &str = "file-";

/// Values by the text that stands for them.
#[derive(Clone, Default)]
pub struct Secrets {
    values: BTreeMap<String, String>,
    /// Finds any form of any secret, and has each form's placeholder.
    finder: OnceCell<Option<(AhoCorasick, Vec<String>)>>,
}

/// Like [`Secrets::fill`], with secrets by their names.
pub fn fill(secrets: &BTreeMap<String, String>, text: &str) -> Result<String> {
    fill_with(text, |placeholder| reveal(secrets, placeholder))
}

pub fn reveal<'a>(secrets: &'a BTreeMap<String, String>, placeholder: &str) -> Option<&'a str> {
    secrets.get(placeholder.strip_prefix("<secret:")?.strip_suffix('>')?).map(String::as_str)
}

/// For a document that a host has made of ours: each value that is a secret becomes its placeholder again.
pub fn conceal(secrets: &BTreeMap<String, String>, document: &mut Value) {
    match document {
        Value::Object(map) => map.values_mut().for_each(|value| conceal(secrets, value)),
        Value::Array(items) => items.iter_mut().for_each(|item| conceal(secrets, item)),
        Value::String(text) => {
            let mut own = secrets.iter().filter(|(name, _)| name.starts_with("services."));
            own.find(|(_, value)| *value == text).into_iter().for_each(|(name, _)| *text = secret(name));
        }
        _ => {}
    }
}

impl Secrets {
    pub fn new(secrets: &BTreeMap<String, String>) -> Self {
        Self { values: secrets.iter().map(|(name, value)| (secret(name), value.clone())).collect(), ..Self::default() }
    }

    pub fn set(&mut self, placeholder: String, value: impl Into<String>) {
        self.finder.take();
        self.values.insert(placeholder, value.into());
    }

    pub fn get(&self, placeholder: &str) -> Option<&str> {
        self.values.get(placeholder).map(String::as_str)
    }

    /// Fills a file's placeholders. Each stands in double quotes, where YAML and TOML take the same escapes, or has a value
    /// that needs none, or stands alone at the end for a whole file.
    pub fn fill(&self, text: &str) -> Result<String> {
        fill_with(text, |placeholder| self.get(placeholder))
    }

    /// The one place where secrets are taken out of text.
    pub fn mask(&self, text: &str) -> String {
        let finder = self.finder.get_or_init(|| {
            let secrets = self.values.iter().filter(|(placeholder, _)| placeholder.starts_with("<secret:"));
            let of_one = |(placeholder, value): (&String, &String)| {
                Vec::from_iter(forms(placeholder, value).map(|form| (form, placeholder.clone())))
            };
            let (forms, placeholders): (Vec<String>, _) = secrets.flat_map(of_one).unzip();
            Some((AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(forms).ok()?, placeholders))
        });
        finder.as_ref().map_or("(hidden)".into(), |(finder, placeholders)| finder.replace_all(text, placeholders))
    }
}

/// How a secret may show in output. That arrives line by line, so a secret of several lines is never seen whole. Of a
/// file, a message may also quote one value.
fn forms<'a>(placeholder: &str, value: &'a str) -> impl Iterator<Item = String> + use<'a> {
    let is_file = placeholder.starts_with(&format!("<secret:{OF_A_FILE}"));
    let is_random = |word: &&str| {
        word.len() >= SHORTEST_KEY && word.contains(char::is_numeric) && word.contains(char::is_alphabetic)
    };
    let words = value.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c)).filter(is_random);
    let lines = value.lines().filter(move |line| !is_file || is_sensitive(line) && line.trim().len() >= SHORTEST_KEY);
    let parts = lines.map(move |line| if is_file { line.trim() } else { line }).chain(words.filter(move |_| is_file));
    let whole = Some(escape(value)).filter(|whole| !is_file || whole.len() >= SHORTEST_KEY && value.len() < 1 << 10);
    parts.map(str::to_owned).chain(whole).filter(|form| form.len() >= SHORTEST_MASKED)
}

fn fill_with<'a>(text: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> Result<String> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some(start) = OPENINGS.iter().filter_map(|opening| rest.find(opening)).min() {
        let (before, from_placeholder) = rest.split_at(start);
        let (placeholder, after) =
            from_placeholder.split_at(from_placeholder.find('>').map_or(from_placeholder.len(), |end| end + 1));
        filled += before;
        let value = value_of(placeholder).ok_or_else(|| anyhow!("{placeholder} has no value"))?;
        let is_alone = after.is_empty() && (filled.is_empty() || filled.ends_with('\n'));
        filled += &if is_alone { value.to_owned() } else { escape(value) };
        rest = after;
    }
    Ok(filled + rest)
}

fn escape(value: &str) -> String {
    value
        .chars()
        .map(|c| match c {
            '"' | '\\' => format!("\\{c}"),
            c if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
                format!("\\u{:04x}", u32::from(c))
            }
            c => c.to_string(),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn secrets(value: &str) -> Secrets {
        Secrets::new(&BTreeMap::from([("key".to_owned(), value.to_owned())]))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_secret_reaches_yaml_and_toml_unchanged(value in r#"(.|["\\\n\t\x7f\x85]|<secret:key>){0,16}"#) {
            let yaml: BTreeMap<String, String> =
                serde_yaml::from_str(&secrets(&value).fill("a: \"<secret:key>\"").unwrap()).unwrap();
            let toml: BTreeMap<String, String> =
                toml::from_str(&secrets(&value).fill("a = \"<secret:key>\"").unwrap()).unwrap();
            prop_assert_eq!((&yaml["a"], &toml["a"]), (&value, &value));
        }
    }

    #[test]
    fn of_a_file_only_what_may_be_its_secret_is_masked() {
        let file = "kind: Configuration\nkeys:\n  - secret: c2VjcmV0LWtleS0xMjM0\n  - password: open sesame\n";
        let secrets = Secrets::new(&BTreeMap::from([("file-0".to_owned(), file.to_owned())]));
        assert_eq!(
            secrets.mask("kind: Configuration has bad keys: \"c2VjcmV0LWtleS0xMjM0\", - password: open sesame"),
            "kind: Configuration has bad keys: \"<secret:file-0>\", <secret:file-0>"
        );
    }

    #[test]
    fn an_unknown_hole_is_never_sent() {
        assert_eq!(secrets("x").fill("<captured:id>").unwrap_err().to_string(), "<captured:id> has no value");
    }

    #[test]
    fn secrets_are_masked_as_written_and_as_escaped() {
        assert_eq!(secrets("pa\"ss").mask(r#"1 pa"ss 2 pa\"ss"#), "1 <secret:key> 2 <secret:key>");
        assert_eq!(secrets("first\nsecond").mask("got second"), "got <secret:key>");
    }
}
