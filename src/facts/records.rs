//! A probe's output: named pieces of text.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::support::shell::{Script, template};

pub struct Records(BTreeMap<String, String>);

#[derive(Deserialize)]
pub struct List {
    pub items: Vec<Value>,
}

impl Records {
    /// The start of a script that prints records.
    pub fn script() -> Script {
        Script::new().include(template!("probe/records.sh")).include(template!("cluster/clients.sh"))
    }

    pub fn parse(output: &[u8]) -> Self {
        let mut pieces =
            output.split(|byte| *byte == 0).skip(1).map(|piece| String::from_utf8_lossy(piece).into_owned());
        Self(std::iter::from_fn(|| Some((pieces.next()?, pieces.next()?))).collect())
    }

    /// Empty where the record is absent.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |text| text.trim())
    }

    pub fn has(&self, name: &str) -> bool {
        !self.text(name).is_empty()
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_str(self.text(name)).with_context(|| format!("cannot read the answer about {name}"))
    }

    /// The JSON values in the record `answers`, keyed by the corresponding line of the record `questions`.
    pub fn answers(&self) -> Result<BTreeMap<&str, Value>> {
        let mut answers = serde_json::Deserializer::from_str(self.text("answers")).into_iter();
        let answer = |name| {
            let answer = answers.next().with_context(|| format!("there is no answer about {name}"))?;
            Ok((name, answer.with_context(|| format!("cannot read the answer about {name}"))?))
        };
        self.text("questions").lines().map(answer).collect()
    }

    /// The records whose name starts with `prefix`, by the rest of their name.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(name, text)| Some((name.strip_prefix(prefix)?, text.as_str())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_are_matched_to_their_questions_or_refused() {
        let of = |answers: &str| Records::parse(format!("\0questions\0a\nb\n\0answers\0{answers}").as_bytes());
        assert_eq!(of("{\n \"n\": 1\n}{\"n\":2}\n").answers().unwrap()["b"]["n"], 2);
        assert_eq!(of("{}").answers().unwrap_err().to_string(), "there is no answer about b");
        assert_eq!(of("{} {\"n").answers().unwrap_err().to_string(), "cannot read the answer about b");
    }

    #[test]
    fn no_probe_ends_well_before_its_last_record() {
        for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/templates/probe")).unwrap() {
            let path = entry.unwrap().path();
            assert!(!std::fs::read_to_string(&path).unwrap().contains("exit 0"), "{}", path.display());
        }
    }
}
