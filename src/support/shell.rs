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

/// Any user can read a process's arguments, so a command line that holds a secret is passed in this variable.
pub const LINE: &str = "KUBELIFT_LINE";
pub const RUN_LINE: &str = r#"eval "$KUBELIFT_LINE""#;

/// One shell word that stands for exactly `text`.
pub fn quote(text: &str) -> Cow<'_, str> {
    // shlex also quotes `=` and `,`, which would put every long flag in quotes.
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_@%+=:,./-".contains(&byte)) {
        return text.into();
    }
    // Quote a secret's placeholder separately, so that the quoted secret can replace it later.
    if let Some((before, rest)) = text.split_once("<secret:")
        && let Some((name, after)) = rest.split_once('>')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    {
        let [before, after] = [before, after].map(|part| if part.is_empty() { part.into() } else { quote(part) });
        return format!("{before}'<secret:{name}>'{after}").into();
    }
    quote_whole(text)
}

/// Like [`quote`], but treats nothing in `text` as a placeholder.
pub fn quote_whole(text: &str) -> Cow<'_, str> {
    // NUL is the only thing that cannot be quoted, and the inventory refuses it.
    shlex::try_quote(text).unwrap_or(Cow::Borrowed("''"))
}

pub fn join(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref()).into_owned()).collect::<Vec<_>>().join(" ")
}

/// What runs is `prelude` and then `commands`, under `set -eu`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Script {
    pub prelude: String,
    pub commands: Vec<String>,
    /// Descriptions of what the prelude's functions do, each with the number of commands before it.
    #[serde(skip)]
    notes: Vec<(usize, String)>,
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

    /// Runs a command line of the user's with `sh`, under the command `wrapper`.
    pub fn shell(self, wrapper: &[&str], line: &str) -> Self {
        match line.starts_with("<secret:") {
            true => self
                .set(LINE, line)
                .include("export KUBELIFT_LINE\n")
                .note(format!("Runs {line}"))
                .command([wrapper, &["sh", "-c", RUN_LINE]].concat()),
            false => self.command([wrapper, &["sh", "-c", line]].concat()),
        }
    }

    /// Describes, for the plan, what a function of the prelude does. It should name each path that is edited or
    /// deleted.
    pub fn note(mut self, sentence: impl Into<String>) -> Self {
        self.notes.push((self.commands.len(), sentence.into()));
        self
    }

    /// The script as the plan shows it: the notes, and each call of a real program after a `$`.
    pub fn outline(&self) -> Vec<String> {
        let commands = self.commands.iter().enumerate();
        let commands = commands.filter_map(|(at, command)| Some((at, format!("$ {}", self.program_in(command)?))));
        let mut lines: Vec<_> = self.notes.iter().cloned().chain(commands).collect();
        lines.sort_by_key(|(at, _)| *at);
        lines.into_iter().map(|(_, line)| line).collect()
    }

    /// The part of `command` to show: all of it for a real program, or the kubeadm, kubectl or helm call that is passed
    /// to one of our functions. The removal of our own marks and scratch files is not shown.
    fn program_in<'a>(&self, command: &'a str) -> Option<&'a str> {
        const CLIENTS: [&str; 3] = ["kubeadm", "kubectl", "helm"];
        let (name, arguments) = command.split_once(' ').unwrap_or((command, ""));
        let is_function = self.prelude.lines().any(|line| line.starts_with(&format!("{name}() ")));
        if is_function && !CLIENTS.contains(&name) {
            let start = CLIENTS.iter().filter_map(|client| command.find(&format!(" {client} "))).min()?;
            return command.get(start + 1..);
        }
        let ours =
            ["-", "/run/kubelift/", "/var/lib/kubelift/pending/", "/var/lib/kubelift/loaded/", "/var/cache/kubelift/"];
        let is_scratch = |word: &str| ours.iter().any(|start| word.starts_with(start));
        (name != "rm" || !arguments.split(' ').all(is_scratch)).then_some(command)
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
    fn an_outline_has_real_programs_and_sentences() {
        let script =
            Script::new().include("wipe() { rm \"$1\"; }\nwatch() (\n\"$@\"\n)\nkubectl() { command kubectl; }\n");
        let script = script.command(["kubectl", "get"]).note("Deletes /a").command(["wipe", "/a"]);
        let script = script.command(["watch", "helm", "list"]).command(["rm", "-f", "/run/kubelift/a"]);
        let lines = script.command(["rm", "/run/kubelift/a", "/b"]).outline();
        assert_eq!(lines, ["$ kubectl get", "Deletes /a", "$ helm list", "$ rm /run/kubelift/a /b"]);
    }

    #[test]
    fn flags_stay_readable() {
        assert_eq!(join(["kubeadm", "--ignore=a,b", "two words"]), "kubeadm --ignore=a,b 'two words'");
    }
}
