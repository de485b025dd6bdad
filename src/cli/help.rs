//! Examples for `--help`, `kubelift completions` and `kubelift man`

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::{Cli, Exit};
use crate::ui;

/// Each of `lines` is a command line without the leading `kubelift`.
pub fn examples_of(lines: &[&str]) -> String {
    lines.iter().fold("Examples:".to_owned(), |text, line| format!("{text}\n  kubelift {line}"))
}

pub fn completions(shell: Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kubelift", &mut script);
    ui::print(&String::from_utf8_lossy(&script));
    Exit::Done
}

/// One page, with a section for each command.
pub fn man() -> Result<Exit> {
    let (cli, mut page) = (Cli::command().disable_help_subcommand(true), Vec::new());
    let top = Man::new(cli.clone());
    for section in
        [Man::render_title, Man::render_name_section, Man::render_synopsis_section, Man::render_options_section]
    {
        section(&top, &mut page)?;
    }
    let mut text = String::from_utf8(page)? + &examples(&cli);
    for command in cli.get_subcommands() {
        text += &section("kubelift", command)?;
    }
    ui::print(&text);
    Ok(Exit::Done)
}

fn section(parent: &str, command: &Command) -> Result<String> {
    let name = format!("{parent} {}", command.get_name());
    if command.has_subcommands() {
        return command.get_subcommands().map(|inner| section(&name, inner)).collect();
    }
    let (man, mut body) = (Man::new(command.clone().disable_help_flag(true)), Vec::new());
    man.render_description_section(&mut body)?;
    man.render_options_section(&mut body)?;
    let body =
        String::from_utf8(body)?.replace(".SH DESCRIPTION\n", "").replace(".SH OPTIONS\n", "").replace(".SH ", ".SS ");
    Ok(format!(".SH \"{}\"\n{body}{}", name.to_uppercase(), examples(command)))
}

fn examples(command: &Command) -> String {
    let verbatim = |text: String| format!(".PP\n.nf\n{}\n.fi\n", text.replace('\\', "\\e").replace('-', "\\-"));
    command.get_after_help().map(|text| verbatim(text.to_string())).unwrap_or_default()
}
