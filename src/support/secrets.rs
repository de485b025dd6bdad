//! Values that a plan names but does not hold: secrets, and what is known only at run time.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};

const OPENINGS: [&str; 2] = ["<secret:", "<captured:"];
/// A shorter secret would be found in ordinary words, and masking those would give it away.
const SHORTEST_MASKED: usize = 4;

pub fn secret(name: &str) -> String {
    format!("<secret:{name}>")
}

pub fn captured(name: &str) -> String {
    format!("<captured:{name}>")
}

/// Values by the text that stands for them.
#[derive(Clone, Default)]
pub struct Secrets(BTreeMap<String, String>);

impl Secrets {
    pub fn new(secrets: &BTreeMap<String, String>) -> Self {
        Self(secrets.iter().map(|(name, value)| (secret(name), value.clone())).collect())
    }

    pub fn set(&mut self, placeholder: String, value: impl Into<String>) {
        self.0.insert(placeholder, value.into());
    }

    pub fn get(&self, placeholder: &str) -> Option<&str> {
        self.0.get(placeholder).map(String::as_str)
    }

    /// Fills a file's placeholders. Each stands in double quotes, where YAML and TOML take the same escapes, or has a value
    /// that needs none, or stands alone at the end for a whole file.
    pub fn fill(&self, text: &str) -> Result<String> {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some(start) = OPENINGS.iter().filter_map(|opening| rest.find(opening)).min() {
            let (before, from_placeholder) = rest.split_at(start);
            let (placeholder, after) =
                from_placeholder.split_at(from_placeholder.find('>').map_or(from_placeholder.len(), |end| end + 1));
            filled += before;
            let value = self.0.get(placeholder).ok_or_else(|| anyhow!("{placeholder} has no value"))?;
            let is_alone = after.is_empty() && (filled.is_empty() || filled.ends_with('\n'));
            filled += &if is_alone { value.clone() } else { escape(value) };
            rest = after;
        }
        Ok(filled + rest)
    }

    /// The one place where secrets are taken out of text.
    pub fn mask(&self, text: &str) -> String {
        let mut secrets: Vec<_> =
            self.0.iter().filter(|(placeholder, _)| placeholder.starts_with("<secret:")).collect();
        secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        let mut text = text.to_owned();
        for (placeholder, value) in secrets {
            // Output arrives line by line, so a secret of several lines is never seen whole.
            for form in [escape(value).as_str()].into_iter().chain(value.lines()) {
                if form.len() >= SHORTEST_MASKED {
                    text = text.replace(form, placeholder);
                }
            }
        }
        text
    }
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
    fn an_unknown_hole_is_never_sent() {
        assert_eq!(secrets("x").fill("<captured:id>").unwrap_err().to_string(), "<captured:id> has no value");
    }

    #[test]
    fn secrets_are_masked_as_written_and_as_escaped() {
        assert_eq!(secrets("pa\"ss").mask(r#"1 pa"ss 2 pa\"ss"#), "1 <secret:key> 2 <secret:key>");
        assert_eq!(secrets("first\nsecond").mask("got second"), "got <secret:key>");
    }
}
