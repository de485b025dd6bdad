//! Shell scripts as values, and the one way in which text gets into them.

use std::borrow::Cow;
use std::fmt::{self, Display};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

/// A file of `templates/`, compiled in.
macro_rules! template {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/templates/", $path))
    };
}
pub(crate) use template;

/// One shell word that stands for exactly `text`.
pub fn quote(text: &str) -> Cow<'_, str> {
    // shlex also quotes `=` and `,`, which would put every long flag in quotes.
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_@%+=:,./-".contains(&byte)) {
        return text.into();
    }
    // NUL is the only thing that cannot be quoted, and the inventory refuses it.
    shlex::try_quote(text).unwrap_or(Cow::Borrowed("''"))
}

pub fn join(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref()).into_owned()).collect::<Vec<_>>().join(" ")
}

/// What runs is `prelude` and then `commands`, under `set -eu`. A plan always shows the commands.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Script {
    pub prelude: String,
    pub commands: Vec<String>,
}

impl Script {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn set(mut self, variable: &'static str, value: impl Display) -> Self {
        self.prelude += &format!("{variable}={}\n", quote(&value.to_string()));
        self
    }

    /// Sets a variable to one item a line.
    pub fn set_lines(self, variable: &'static str, items: impl IntoIterator<Item = impl Display>) -> Self {
        self.set(variable, items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join("\n"))
    }

    pub fn include(mut self, template: &'static str) -> Self {
        self.prelude += template.strip_prefix("#!/bin/sh\n").unwrap_or(template);
        self
    }

    /// Defines `payload`, which prints `content`. A here-document keeps it out of every process's arguments.
    pub fn payload(mut self, content: &[u8]) -> Self {
        self.prelude +=
            &format!("payload() {{ base64 -d <<'PAYLOAD'\n{}\nPAYLOAD\n}}\n", BASE64_STANDARD.encode(content));
        self
    }

    pub fn file(self, path: &str, content: &[u8]) -> Self {
        self.payload(content).set("FILE", path).include("payload >\"$FILE\"\n")
    }

    pub fn command(mut self, words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.commands.push(join(words));
        self
    }
}

impl Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "set -eu\n{}", self.prelude)?;
        self.commands.iter().try_for_each(|command| writeln!(f, "{command}"))
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_reaches_the_shell_unchanged(text in r#"([ -~\n\t]|['"$`\\!*~#]|\PC){0,24}"#) {
            let script = Script::new().set("TEXT", &text).include("printf '%s|' \"$TEXT\"\n").command(["printf", "%s", &text]);
            let output = Command::new("sh").arg("-c").arg(script.to_string()).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{text}|{text}"));
        }
    }

    #[test]
    fn flags_stay_readable() {
        assert_eq!(join(["kubeadm", "--ignore=a,b", "two words"]), "kubeadm --ignore=a,b 'two words'");
    }
}
