//! What every command that changes the cluster does with its plan: show it, ask, run it and report.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use clap::Args;

use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::history::Entry;
use super::saved::Saved;
use super::session::Session;
use super::{Common, Exit, Output, Usage, goal, operator, record, tasks};
use crate::action::control_plane::{encryption, kubeadm_config};
use crate::drain::Drains;
use crate::facts::{Facts, RunOutcome as Outcome};
use crate::model::{Cluster, NodeName};
use crate::plan::{Finding, Plan};
use crate::procedure::Proposal;
use crate::run::{Failure, Runner, Stop};
use crate::support::secrets::Secrets;
use crate::support::{shell, terminal};
use crate::ui::{self, Level, Log, Progress, failure, forecast_text, plan_markdown, plan_text};

#[derive(Args, Default)]
pub struct Change {
    /// Check the hosts and print the plan; change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not connect to the hosts. Plan from assumptions, which the plan lists
    #[arg(long, requires = "dry_run")]
    pub offline: bool,
    /// Write each host's files to DIR/NODE/PATH
    #[arg(long, requires = "dry_run", value_name = "DIR", value_parser = super::local_path())]
    render_dir: Option<PathBuf>,
    /// Write the plan to FILE, for `kubelift apply`
    #[arg(long, requires = "dry_run", value_name = "FILE", value_parser = super::local_path())]
    save_plan: Option<PathBuf>,
    /// Exit with 3 when the plan is not empty
    #[arg(long, requires = "dry_run")]
    exit_code: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// If another run is changing the cluster, wait until it has ended
    #[arg(long)]
    wait: bool,
    /// Set by `kubelift apply`. The run is refused unless its plan matches this saved plan.
    #[arg(skip)]
    saved: Option<Saved>,
}

/// Flags shared by the commands that work node by node.
#[derive(Args)]
pub struct Rolling {
    /// Stop once this node is back in service. Run the command without this flag to do the rest
    #[arg(long, value_name = "NODE")]
    stop_after: Option<NodeName>,
}

/// Flags shared by the commands that drain nodes.
#[derive(Args)]
pub struct Draining {
    /// Let a drain delete pods that have no controller or are not safe to evict, end Jobs that outlast the drain
    /// timeout, and leave local volumes behind
    #[arg(long)]
    allow_pod_loss: bool,
}

impl Draining {
    pub fn applied_to<'a>(&self, mut session: Session<'a>) -> Session<'a> {
        session.described.maintenance.allows_pod_loss = self.allow_pod_loss;
        session
    }
}

/// What a run does to the cluster as a whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Changes nothing, so it needs no confirmation.
    Reading,
    Creation,
    Ordinary,
    /// The operator confirms it by typing the cluster's name.
    Destruction,
}

impl Change {
    pub fn open<'a>(&self, rolling: Option<&Rolling>, common: &'a Common, log: &'a Log) -> Result<Session<'a>> {
        let (session, stop_after) =
            (Session::open(common, log)?, rolling.and_then(|rolling| rolling.stop_after.clone()));
        if let Some(name) = stop_after.as_ref().filter(|name| session.described.node(name).is_none()) {
            bail!(Usage(format!("--stop-after: {name} is not in the inventory")));
        }
        Ok(Session { is_offline: self.offline, stop_after, ..session })
    }

    pub async fn observe(&self, session: &Session<'_>) -> Result<Facts> {
        self.observe_among(session, &Vec::from_iter(session.described.masters().map(|node| &node.name))).await
    }

    /// Unless this is a dry run, first takes the lease on a majority of `holders`.
    pub async fn observe_among(&self, session: &Session<'_>, holders: &[&NodeName]) -> Result<Facts> {
        if self.dry_run { Ok(session.observe().await) } else { session.observe_for_a_change(holders, self.wait).await }
    }

    /// With `--offline`, assumes a healthy cluster.
    pub async fn observe_or_assume(&self, session: &Session<'_>) -> Result<Facts> {
        if self.offline { Ok(Facts::of_healthy_cluster(&session.described)) } else { self.observe(session).await }
    }

    pub fn applying(saved: Saved, dry_run: bool, yes: bool, wait: bool) -> Self {
        Self { saved: Some(saved), dry_run, yes, wait, ..Self::default() }
    }

    pub async fn carry_out(
        &self,
        session: &Session<'_>,
        facts: &Facts,
        Proposal { ref cluster, mut plan }: Proposal,
        kind: Kind,
    ) -> Result<Exit> {
        session.stop_after.iter().for_each(|name| plan.stop_after(name));
        cluster.unset.check_against(&plan.jobs)?;
        plan.mask(&Secrets::new(&cluster.secrets));
        if self.offline && plan.assumptions.is_empty() {
            plan.assumptions.push(Facts::HEALTHY.into());
        }
        let (log, as_json) = (session.log, session.common.output == Output::Json);
        self.saved.iter().for_each(|saved| saved.spare_unlisted_backups(&mut plan));
        let changed = self.saved.iter().flat_map(|saved| saved.differences(&plan, &session.described, facts));
        let changed: String = changed.map(|difference| format!("\n    {difference}")).collect();
        if !changed.is_empty() {
            let message = format!("the saved plan is stale, because these have changed since it was made:{changed}");
            plan.refuse(Finding::error(message, "save a new plan with --dry-run --save-plan"));
        }
        if !plan.jobs.is_empty() && session.lease.get().is_some_and(|lease| !lease.has_majority()) {
            let message =
                "too few control-plane hosts answer to take the lease, so another run may be changing the cluster";
            plan.refuse(Finding::error(
                message,
                "bring a majority of the control-plane hosts back, \
                 or delete the permanently lost ones from the inventory",
            ));
        }

        let is_verbose = session.common.verbose > 0;
        match session.common.output {
            Output::Markdown => ui::print(&plan_markdown::plan(&plan, is_verbose)),
            Output::Text if !plan.is_refused() && (self.dry_run || !plan.writes_to_stdout()) => {
                ui::print(&plan_text::plan(&plan, is_verbose))
            }
            _ => {}
        }
        if plan.is_refused() {
            log.say(Level::Error, &(plan_text::findings(&plan.findings) + "Nothing was changed."));
        }
        if self.dry_run {
            if let Some(path) = self.save_plan.as_ref().filter(|_| !plan.is_refused()) {
                Saved::write(path, &plan, &session.described, facts)?;
            }
            return self.finish_dry_run(&plan, as_json);
        }
        let agreed = self.consent(session, &plan, kind).await?;
        let (start, id) = (Instant::now(), record::run_id()?);
        let mut entry = None;
        let (mut outcome, failures) = if agreed {
            record::begin(session, &id, cluster, &plan)?;
            if kind != Kind::Reading && !plan.jobs.is_empty() {
                entry = Some(Entry::begin(session, facts, Some(&plan), id.clone(), plan.summary.clone()).await);
            }
            execute(session, &id, cluster, facts, &plan).await?
        } else {
            (Outcome::Refused, Vec::new())
        };
        failures.iter().for_each(|failure| log.say(Level::Error, &failure::describe(failure, cluster)));
        let mut missed = Vec::new();
        if outcome == Outcome::Done {
            tokio::select! {
                seen = goal::remaining_problems(session, cluster, facts, &plan) => missed = seen,
                _ = tokio::signal::ctrl_c() => outcome = Outcome::Interrupted,
            }
        }
        if !missed.is_empty() {
            log.say(
                Level::Error,
                &(plan_text::findings(&missed) + "Every step succeeded, but the final check found the problems above."),
            );
            outcome = Outcome::Failed;
        }
        if outcome == Outcome::Incomplete {
            log.say(Level::Error, &format!("error: not done on {}", ui::node_list(&Vec::from_iter(&plan.left_out))));
        }
        if let Some(entry) = entry {
            entry.end(outcome).await;
        }
        // A new cluster is usable even if a worker was left out, so the operator still gets a kubeconfig.
        let serves = outcome == Outcome::Done
            || (outcome == Outcome::Incomplete || !missed.is_empty()) && kind == Kind::Creation;
        let kubeconfig = match kind {
            Kind::Creation | Kind::Ordinary if serves => keep_kubeconfig(session, cluster).await,
            Kind::Destruction if serves => record::remove_kubeconfig(session, facts).map(|()| String::new()),
            _ => Ok(String::new()),
        };
        // The work on the cluster is done, so trouble with the local kubeconfig is only a warning.
        let kubeconfig = kubeconfig.unwrap_or_else(|error| {
            log.say(
                Level::Warning,
                &format!("warning: {error:#}\n  fix: `kubelift kubeconfig` prints this cluster's kubeconfig"),
            );
            String::new()
        });
        if outcome == Outcome::Done {
            log.info(&format!("Done in {} s.{kubeconfig}", start.elapsed().as_secs()));
            plan.next.iter().for_each(|next| log.info(next));
        } else if agreed {
            log.info(&format!("To resume, run: {}", self.command_line()));
            if kind == Kind::Creation && outcome == Outcome::Failed && !serves {
                let inventory = session.inventory.path().to_string_lossy();
                log.info(&format!(
                    "To wipe the hosts and start over instead, run: kubelift reset -c {}",
                    shell::quote(&inventory)
                ));
            }
        }
        if as_json {
            ui::print_json(
                &json!({ "outcome": outcome, "failures": failures.iter().map(as_value).collect::<Vec<_>>(), "problems": missed, "plan": plan }),
            )?;
        }
        Ok(match outcome {
            Outcome::Done => Exit::Done,
            Outcome::Interrupted => Exit::Interrupted,
            _ => Exit::Failed,
        })
    }

    /// The command that resumes this run. A saved plan is stale once any of it has run, so after `apply` this is the
    /// command that made the plan.
    fn command_line(&self) -> String {
        match &self.saved {
            Some(saved) => {
                format!("cd {} && kubelift {}", shell::quote(&saved.dir.to_string_lossy()), shell::join(&saved.command))
            }
            None => shell::join(std::env::args_os().map(|word| word.to_string_lossy().into_owned())),
        }
    }

    fn finish_dry_run(&self, plan: &Plan, as_json: bool) -> Result<Exit> {
        if as_json {
            ui::print_json(plan)?;
        }
        if plan.is_refused() {
            return Ok(Exit::Failed);
        }
        if let Some(dir) = &self.render_dir {
            record::render(plan, dir)?;
        }
        Ok(if self.exit_code && plan.finds_changes_due() { Exit::ChangesDue } else { Exit::Done })
    }

    async fn consent(&self, session: &Session<'_>, plan: &Plan, kind: Kind) -> Result<bool> {
        if plan.is_refused() || plan.jobs.is_empty() || self.yes || kind == Kind::Reading {
            return Ok(!plan.is_refused());
        }
        if !terminal::can_ask() {
            bail!(Usage(
                "there is no terminal to confirm on, and nothing was changed; pass --yes to run this plan".into()
            ));
        }
        if session.common.output == Output::Json || !std::io::stdout().is_terminal() {
            session.log.info(&plan_text::plan(plan, session.common.verbose > 0));
        }
        if !plan.workloads.is_empty() {
            let parts = [forecast_text::summary, forecast_text::down, forecast_text::lost];
            session.log.say(Level::Warning, parts.map(|part| part(&plan.workloads)).concat().trim_end());
        }
        let name = session.described.name.to_string();
        let (question, answers) = match kind {
            Kind::Destruction => {
                (format!("This destroys the cluster {name}. Type its name to go on"), [name.as_str(); 2])
            }
            _ => ("Run this plan? [y/N]".to_owned(), ["y", "yes"]),
        };
        // Ask on another thread, so that the lease's heartbeat continues during the prompt.
        let ask = || dialoguer::Input::<String>::new().with_prompt(question).allow_empty(true).interact_text();
        let answer = tokio::task::spawn_blocking(ask).await??;
        let agreed = answers.contains(&answer.trim().to_lowercase().as_str());
        if !agreed {
            session.log.info("Nothing was changed.");
        }
        Ok(agreed)
    }
}

/// Returns a sentence that says where the kubeconfig is.
async fn keep_kubeconfig(session: &Session<'_>, cluster: &Cluster) -> Result<String> {
    let operators = operator::list(session, cluster).await?;
    let Some(kubeconfig) = operator::kubeconfig(session, cluster, &operators).await? else { return Ok(String::new()) };
    Ok(format!(" The kubeconfig is {}", record::keep_kubeconfig(session, &kubeconfig)?.display()))
}

async fn execute(
    session: &Session<'_>,
    id: &str,
    cluster: &Cluster,
    facts: &Facts,
    plan: &Plan,
) -> Result<(Outcome, Vec<Failure>)> {
    let mut secrets = Secrets::new(&cluster.secrets);
    encryption::keys(cluster, facts).for_each(|(placeholder, key)| secrets.set(placeholder, key));
    kubeadm_config::fresh_secrets(&mut secrets)
        .map_err(|error| anyhow::anyhow!("no random numbers for a token: {error}"))?;
    let (progress, stop) = (Progress::new(plan, session.log), Stop::default());
    let report = |job: &_, step: &_, event: crate::run::Event<'_>| progress.report(job, step, event);
    let perform =
        async |step: &_, task: &_, fetched: &mut dyn std::io::Read| tasks::perform(session, step, task, fetched).await;
    let transform = |step: &_, objects: &str| tasks::transform(session, step, objects);
    let (dir, fleet, drains) = (session.inventory.dir(), &session.fleet, Drains::new(&plan.workloads));
    let runner = Runner {
        id,
        dir,
        fleet,
        lease: session.lease.get_or_init(Default::default),
        secrets: secrets.into(),
        stop: &stop,
        report: &report,
        perform,
        transform: &transform,
        drains: &drains,
    };

    let mut interrupts = signal(SignalKind::interrupt()).context("cannot listen for Ctrl-C")?;
    let interrupted_twice = async {
        interrupts.recv().await;
        stop.set();
        let running = progress.running().iter().take(20).map(|step| format!("\n  {step}")).collect::<String>();
        let message = format!(
            "Interrupted: no new step starts. \
             Press Ctrl-C again to exit while these steps finish on their hosts:{running}"
        );
        session.log.say(Level::Warning, &message);
        interrupts.recv().await;
    };
    let failures = tokio::select! {
        failures = runner.run(plan) => failures,
        () = interrupted_twice => Vec::new(),
    };
    progress.report_critical_path(plan);
    drains.summary().iter().for_each(|line| session.log.info(line));
    let outcome = match (failures.is_empty(), plan.left_out.is_empty()) {
        _ if stop.is_set() => Outcome::Interrupted,
        (true, true) => Outcome::Done,
        (true, false) => Outcome::Incomplete,
        (false, _) => Outcome::Failed,
    };
    Ok((outcome, failures))
}

fn as_value(failure: &Failure) -> Value {
    let Failure { step, status, last_lines, .. } = failure;
    json!({ "node": step.on, "step": step.title, "status": status, "output": last_lines, "fix": failure::fix(failure) })
}
