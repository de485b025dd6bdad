//! Runs a maintenance hook on the operator's machine.

use std::io::{Read, Seek, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::process::Command;

use super::session::Session;
use crate::model::NodeName;
use crate::support::secrets::Secrets;
use crate::support::{shell, yaml};
use crate::ui::Level;

const LAST_LINES: usize = 10;

/// Without a `kubeconfig`, the hook inherits kubelift's own KUBECONFIG.
pub async fn run(
    session: &Session<'_>,
    line: &str,
    node: &NodeName,
    kubeconfig: Option<&Value>,
    seconds: u32,
) -> Result<()> {
    let (mut credentials, mut output) = (tempfile::NamedTempFile::new()?, tempfile::tempfile()?);

    let mut shell = Command::new("sh");
    shell
        .args(["-c", shell::RUN_LINE])
        .env(shell::LINE, session.described.revealed(line))
        .current_dir(session.inventory.dir());
    shell.env("KUBELIFT_NODE", node.as_str());
    if let Some(kubeconfig) = kubeconfig {
        credentials.write_all(yaml::emit(kubeconfig).as_bytes())?;
        shell.env("KUBECONFIG", credentials.path());
    }
    shell.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
    // In its own process group the hook survives a first Ctrl-C, like any step, and a timeout can kill its children
    // too.
    let mut shell = shell.process_group(0).kill_on_drop(true).spawn().context("cannot start sh")?;
    let ended = tokio::time::timeout(Duration::from_secs(seconds.into()), shell.wait()).await;
    if let Some(group) = shell.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        kill_process_group(group, Signal::KILL)?;
    }
    output.rewind()?;
    let mut said = Vec::new();
    output.read_to_end(&mut said)?;
    let said = Secrets::new(&session.described.secrets).mask(&String::from_utf8_lossy(&said));
    let lines = Vec::from_iter(said.lines());
    let verdict = match ended {
        Ok(Ok(status)) if status.success() => {
            let shown = lines.iter().filter(|_| session.common.verbose > 0);
            shown.for_each(|line| session.log.say(Level::Debug, &format!("{node}: {line}")));
            return Ok(());
        }
        Ok(status) => format!("the hook ended with {}", status?),
        Err(_) => format!("the hook did not end within {seconds} s"),
    };
    bail!([&lines[lines.len().saturating_sub(LAST_LINES)..], &[&verdict]].concat().join("\n"))
}
