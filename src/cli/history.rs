//! `kubelift history`, and the history entry that every run which changes the cluster writes.

use std::path::Path;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use jiff::Timestamp;
use serde_json::json;

use super::session::Session;
use super::{Common, Exit, Output, whoami};
use crate::facts::{Facts, Owner, Run, RunOutcome, State, marks};
use crate::model::{NodeName, Procedure};
use crate::plan::{Effect, Plan};
use crate::support::git;
use crate::support::secrets::Secrets;
use crate::support::shell::{self, Script, template};
use crate::ui::{self, Level, Log, access_text};

const LONGEST_TEXT: usize = 500;
/// An unreachable host must not delay the end of a run.
const WRITING_TIME: Duration = Duration::from_secs(10);

pub async fn show(common: &Common, log: &Log) -> Result<Exit> {
    let session = Session::open(common, log)?;
    let Some(facts) = session.observe_trusted().await else { return Ok(Exit::Failed) };
    let masters = Vec::from_iter(facts.masters_of(&session.described).map(|(node, _)| &node.name));
    ensure!(!masters.is_empty(), "no control-plane host answers\n  fix: run `kubelift status` to see why");
    let runs = Run::read_all(&session.fleet, &masters).await.context("cannot read the history")?;
    match common.output {
        Output::Text | Output::Prometheus | Output::Markdown => ui::print(&access_text::history(&runs)),
        Output::Json => ui::print_json(&runs)?,
    }
    Ok(Exit::Done)
}

pub struct Entry<'a> {
    session: &'a Session<'a>,
    hosts: Vec<&'a NodeName>,
    run: Run,
}

impl<'a> Entry<'a> {
    /// Records the run's start on each control plane that belongs to this cluster, or that `plan` changes.
    pub async fn begin(
        session: &'a Session<'a>,
        facts: &'a Facts,
        plan: Option<&Plan>,
        id: String,
        summary: String,
    ) -> Self {
        let cluster = &session.described;
        let owners = State::of(cluster, facts, plan.map_or(Procedure::Read, |plan| plan.procedure)).owners;
        let is_changed = |name: &NodeName| {
            plan.is_some_and(|plan| plan.steps().any(|step| step.on == *name && step.effect > Effect::Reads))
        };
        let masters = facts
            .masters_of(cluster)
            .filter(|(node, _)| owners.get(&node.name) == Some(&Owner::Us) || is_changed(&node.name));
        let (members, newcomers): (Vec<_>, Vec<_>) = masters.partition(|(_, host)| host.is_member());
        let [members, newcomers] =
            [members, newcomers].map(|hosts| Vec::from_iter(hosts.into_iter().map(|(node, _)| &node.name)));

        let secrets = Secrets::new(&cluster.secrets);
        let shown = |text: &str| secrets.mask(text).chars().take(LONGEST_TEXT).collect();
        let arguments = std::env::args_os().skip(1).map(|word| secrets.mask(&word.to_string_lossy()));
        let run = Run {
            id,
            started: Timestamp::now(),
            ended: None,
            operator: whoami::operator(),
            machine: whoami::machine(),
            process: std::process::id(),
            kubelift: env!("CARGO_PKG_VERSION").into(),
            command: shown(&shell::join(arguments)),
            commit: commit_of(session.inventory.path()),
            summary: shown(&summary),
            outcome: RunOutcome::Running,
        };
        // Copy earlier entries to new control planes, so that the history survives replacing all of them.
        if !newcomers.is_empty()
            && let Ok(earlier @ [_, ..]) = Run::read_all(&session.fleet, &members).await.as_deref()
        {
            append(session, &newcomers, earlier, true).await;
        }
        let hosts = [members, newcomers].concat();
        append(session, &hosts, std::slice::from_ref(&run), true).await;
        Self { session, hosts, run }
    }

    pub async fn end(self, outcome: RunOutcome) {
        append(self.session, &self.hosts, &[Run { ended: Some(Timestamp::now()), outcome, ..self.run }], false).await;
    }
}

/// A failure is only a warning, because the run may be repairing the very disk that is full.
async fn append(session: &Session<'_>, hosts: &[&NodeName], runs: &[Run], may_create: bool) {
    let script = Script::new()
        .set("FILE", marks::HISTORY)
        .set("KEPT", 2 * Run::KEPT)
        .set("MAY_CREATE", if may_create { "yes" } else { "" })
        .set_lines("ENTRIES", runs.iter().map(|run| json!(run)))
        .include(template!("run/history.sh"))
        .to_string();
    let written = join_all(hosts.iter().map(|host| session.fleet.read_within(host, &script, WRITING_TIME))).await;
    if written.iter().all(Result::is_err)
        && let Some(Err(error)) = written.first()
    {
        session
            .log
            .say(Level::Warning, &format!("warning: no control plane has recorded this run in its history: {error}"));
    }
}

fn commit_of(inventory: &Path) -> Option<String> {
    let inventory = inventory.canonicalize().ok()?;
    let ask = |arguments: &[&str]| git::ask(inventory.parent()?, arguments);
    let commit = ask(&["rev-parse", "--verify", "HEAD"])?;
    let changes = ask(&["status", "--porcelain", "--ignored", "--", inventory.file_name()?.to_str()?])?;
    Some(if changes.is_empty() { commit } else { format!("{commit}-dirty") })
}
