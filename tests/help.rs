//! What a stranger meets first: help, completions, the manual page, colour and pipes.

use std::process::{Command, Stdio};

fn kubelift(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubelift"));
    command.args(arguments.split(' ')).env("PATH", "").env_remove("NO_COLOR");
    command
}

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn commands() -> Vec<String> {
    let help = stdout(&mut kubelift("--help"));
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").map(String::from).collect()
}

#[test]
fn subcommands_have_examples_too() {
    for name in ["config init", "config validate", "config show", "config schema", "certs renew"] {
        assert!(stdout(&mut kubelift(&format!("{name} --help"))).contains(&format!("Examples:\n  kubelift {name}")));
    }
}

#[test]
fn every_command_has_examples_and_is_in_the_manual_and_the_completions() {
    let (manual, reference) = (stdout(&mut kubelift("man")), include_str!("../docs/commands.md"));
    let scripts = ["bash", "zsh", "fish"].map(|shell| stdout(&mut kubelift(&format!("completions {shell}"))));
    assert!(commands().len() > 10);
    for name in commands() {
        let help = stdout(&mut kubelift(&format!("{name} --help")));
        assert!(
            help.split_once("Examples:").is_some_and(|(_, examples)| examples.contains(&format!("kubelift {name}"))),
            "{help}"
        );
        assert!(manual.contains(&format!(".SH \"KUBELIFT {}", name.to_uppercase())), "{name}");
        assert!(
            scripts.iter().all(|script| script.contains(&name)) && reference.contains(&format!("`{name}")),
            "{name}"
        );
    }
}

#[test]
fn no_color_is_honoured() {
    let has_colour = |command: &mut Command| stdout(command.env("CLICOLOR_FORCE", "1")).contains('\x1b');
    assert!(has_colour(&mut kubelift("--help")) && !has_colour(kubelift("--help").env("NO_COLOR", "1")));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let plan = "deploy --dry-run --offline -v -c examples/cluster.yaml";
    for (arguments, code) in
        [("--help", 0), ("man", 0), ("completions bash", 0), ("config schema", 0), (plan, 0), ("status -c absent", 2)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status =
            kubelift(arguments).stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer).status();
        assert_eq!(status.unwrap().code(), Some(code), "{arguments}");
    }
}
