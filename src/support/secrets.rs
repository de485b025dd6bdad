//! Values that a plan names but does not hold: secrets, and what is known only at run time.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::digest::Digest;
use super::redact::is_sensitive;
use super::shell::{self, Script};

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

/// The name prefix of a secret that is a user's file, or comes from one. Most of such a secret is ordinary text.
pub const FILE_SECRET_PREFIX: &str = "file-";

/// Values by their placeholders.
#[derive(Clone, Default)]
pub struct Secrets {
    values: BTreeMap<String, String>,
    /// Matches every form of every secret, and lists the placeholder for each form.
    finder: OnceCell<Option<(AhoCorasick, Vec<String>)>>,
}

/// Like [`Secrets::fill`], with secrets by their names.
pub fn fill(secrets: &BTreeMap<String, String>, text: &str) -> Result<String> {
    fill_with(text, |placeholder| reveal(secrets, placeholder))
}

pub fn reveal<'a>(secrets: &'a BTreeMap<String, String>, placeholder: &str) -> Option<&'a str> {
    secrets.get(placeholder.strip_prefix("<secret:")?.strip_suffix('>')?).map(String::as_str)
}

/// Puts the placeholders back into a document that a host has derived from ours. Replaces each value, or flag value,
/// that equals a secret.
pub fn conceal(secrets: &BTreeMap<String, String>, document: &mut Value) {
    match document {
        Value::Object(map) => map.values_mut().for_each(|value| conceal(secrets, value)),
        Value::Array(items) => items.iter_mut().for_each(|item| conceal(secrets, item)),
        Value::String(text) => {
            let start = text.find('=').filter(|_| text.starts_with("--")).map_or(0, |at| at + 1);
            let mut own =
                secrets.iter().filter(|(name, _)| name.starts_with("services.kubeadm") || name.starts_with("pools."));
            if let Some((name, _)) = own.find(|(_, value)| **value == text[start..]) {
                text.replace_range(start.., &secret(name));
            }
        }
        _ => {}
    }
}

/// `document` with its placeholders filled. If any placeholder has no value, the document is returned unchanged.
pub fn revealed(secrets: &BTreeMap<String, String>, document: &Value) -> Value {
    let filled = fill(secrets, &document.to_string()).ok().and_then(|text| serde_json::from_str(&text).ok());
    filled.unwrap_or_else(|| document.clone())
}

/// The values of the secrets whose placeholders appear in `text`.
pub fn named_in<'a>(secrets: &'a BTreeMap<String, String>, text: &str) -> Vec<&'a String> {
    let names = BTreeSet::from_iter(text.split("<secret:").skip(1).filter_map(|rest| Some(rest.split_once('>')?.0)));
    names.into_iter().filter_map(|name| secrets.get(name)).collect()
}

/// A digest that changes when `text`, or a secret that it names, changes. With secrets it is deliberately slow, so that
/// it cannot be used to guess them.
pub fn fingerprint(secrets: &BTreeMap<String, String>, text: &str, salt: &str) -> Digest {
    let values = named_in(secrets, text);
    if values.is_empty() { Digest::of(text) } else { Digest::slow(json!([text, values]).to_string(), salt) }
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

    /// Fills a file's placeholders. A placeholder alone on its line is replaced verbatim. Any other is escaped for
    /// double quotes, which YAML and TOML treat alike, so it must be in double quotes or have a value that needs no
    /// escapes.
    pub fn fill(&self, text: &str) -> Result<String> {
        fill_with(text, |placeholder| self.get(placeholder))
    }

    /// The script with each quoted placeholder replaced by its quoted secret.
    pub fn filled(&self, script: &Script) -> Result<Script> {
        let mut filled = script.clone();
        for text in filled.commands.iter_mut().chain([&mut filled.prelude]) {
            *text = self.fill_quoted(text)?;
        }
        Ok(filled)
    }

    fn fill_quoted(&self, text: &str) -> Result<String> {
        let mut parts = text.split("'<secret:");
        let start = parts.next().unwrap_or_default().to_owned();
        parts.try_fold(start, |filled, part| {
            let (name, rest) = part.split_once(">'").context("a secret's marker has no end")?;
            let value = self.get(&secret(name)).with_context(|| format!("{} has no value", secret(name)))?;
            Ok(filled + &shell::quote_whole(value) + rest)
        })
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

/// The forms in which a secret may appear in output. Output arrives line by line, so each line of a secret is a form.
/// For a secret file, a message may also quote a single value from it.
fn forms<'a>(placeholder: &str, value: &'a str) -> impl Iterator<Item = String> + use<'a> {
    let is_file = placeholder.starts_with(&format!("<secret:{FILE_SECRET_PREFIX}"));
    let is_random = |word: &&str| {
        word.len() >= SHORTEST_KEY && word.contains(char::is_numeric) && word.contains(char::is_alphabetic)
    };
    let words = value.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c)).filter(is_random);
    let lines = value.lines().filter(move |line| !is_file || is_sensitive(line) && line.trim().len() >= SHORTEST_KEY);
    let parts = lines.map(move |line| if is_file { line.trim() } else { line }).chain(words.filter(move |_| is_file));
    let whole = Some(escape(value)).filter(|whole| !is_file || whole.len() >= SHORTEST_KEY && value.len() < 1 << 10);
    let encoded = (!is_file && value.len() >= SHORTEST_MASKED).then(|| BASE64_STANDARD.encode(value));
    parts.map(str::to_owned).chain(whole).chain(encoded).filter(|form| form.len() >= SHORTEST_MASKED)
}

fn fill_with<'a>(text: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> Result<String> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some(start) = OPENINGS.iter().filter_map(|opening| rest.find(opening)).min() {
        let (before, from_placeholder) = rest.split_at(start);
        let (placeholder, after) =
            from_placeholder.split_at(from_placeholder.find('>').map_or(from_placeholder.len(), |end| end + 1));
        filled += before;
        let value = value_of(placeholder).ok_or_else(|| anyhow!("{placeholder} has no value"))?;
        let is_alone = (after.is_empty() || after.starts_with('\n')) && (filled.is_empty() || filled.ends_with('\n'));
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
