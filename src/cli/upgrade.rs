//! `kubelift upgrade`

use std::path::PathBuf;
use std::slice::from_ref;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::change::{Change, Kind};
use super::rolling::Rolling;
use super::session::Session;
use super::{Common, Exit, Usage, restore};
use crate::action::addons::helm;
use crate::action::api::drain::Drain;
use crate::backup::{Shelf, Verified};
use crate::facts::Facts;
use crate::inventory::UpgradeProcedure;
use crate::model::{Cluster, NodeName, Version};
use crate::plan::{Finding, Plan};
use crate::procedure::Window;
use crate::procedure::upgrade::{self, Mode, Options, rollback, route};
use crate::ui::Log;

#[derive(Args)]
pub struct Upgrade {
    /// A KubeMarine procedure file, with upgrade_plan and drain settings
    #[arg(value_name = "PROCEDURE.yaml", conflicts_with = "to")]
    procedure: Option<PathBuf>,
    /// The version to move to, which is also written into the inventory [default: the inventory's]
    #[arg(long, value_name = "VERSION")]
    to: Option<Version>,
    /// Run the next minor version's control plane, emulating the current version. Nothing else changes, so it can be undone
    #[arg(long, conflicts_with_all = ["procedure", "nodes"])]
    trial: bool,
    /// Undo the last upgrade, or go back to the version named with --to
    #[arg(long, conflicts_with_all = ["procedure", "trial"])]
    rollback: bool,
    /// Undo a completed minor upgrade by restoring its first backup, which loses all that was written since
    #[arg(long, requires = "rollback")]
    allow_data_loss: bool,
    /// How many workers may be out of service at once: a count or a percentage
    #[arg(long, value_name = "N", default_value = "10%")]
    max_unavailable: Window,
    /// Canaries: no other node is drained until these workers are upgraded and Ready
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    nodes: Vec<NodeName>,
    /// Continue even if something uses an API that the target does not serve
    #[arg(long)]
    allow_removed_apis: bool,
    #[command(flatten)]
    rolling: Rolling,
    #[command(flatten)]
    pub change: Change,
}

impl Upgrade {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let (session, offline) = (Session::open(common, log)?, self.change.offline);
        let procedure = self.procedure.as_deref().map(UpgradeProcedure::read).transpose()?;
        let stops = procedure.as_ref().map_or(Vec::from_iter(self.to), |procedure| procedure.plan.clone());
        let options = self.options(&session, procedure.as_ref(), stops.last().copied())?;
        let mut facts =
            if offline { upgrade::assumed(&session.described) } else { self.change.observe(&session).await? };
        self.rolling.prepare(&session, &mut facts)?;
        let (goal, plan) = match self.rollback {
            true => self.plan_rollback(&session, &mut facts).await?,
            false => {
                let warnings = procedure.map(|procedure| procedure.warnings).unwrap_or_default();
                self.plan(&session, &mut facts, stops, &options, warnings).await?
            }
        };
        let plan = self.change.noting_assumptions(self.rolling.cut(plan));
        self.change.carry_out(&session, &goal, &facts, plan, Kind::Ordinary).await
    }

    async fn plan(
        &self,
        session: &Session<'_>,
        facts: &mut Facts,
        mut stops: Vec<Version>,
        options: &Options,
        warnings: Vec<String>,
    ) -> Result<(Cluster, Plan)> {
        let (inventory, described, live) = (&session.inventory, &session.described, facts.live());
        if stops.is_empty() {
            let running = route::control_plane_versions(described, facts).into_iter().max();
            stops.push(running.filter(|_| !inventory.sets_version()).unwrap_or(described.kubernetes.version));
        }
        let mut goal = inventory.enrich_at(&live, stops.last().copied().unwrap_or(described.kubernetes.version))?;
        goal.warnings.extend(warnings.into_iter().chain(super::end_of_life(&goal)));
        facts.read_charts(&goal).map_err(|error| Usage(format!("{error:#}")))?;
        if !self.change.offline {
            // An add-on that is installed as the inventory says shows in its release.
            let changed = goal.releases().filter(|addon| !helm::is_current(&goal, facts, addon));
            let addons = helm::renderings(&goal, facts, changed)?;
            facts.take_survey(&goal, goal.kubernetes.version, &addons, &session.fleet).await;
        }
        let hops = if options.mode == Mode::Forward { route::hops(&goal, facts, &stops) } else { stops };
        let hops: Vec<Cluster> = hops.into_iter().map(|it| inventory.enrich_at(&live, it)).collect::<Result<_, _>>()?;
        if !self.change.offline {
            let wanted = upgrade::Upgrade { hops: &hops, goal: &goal, facts, options }.wanted();
            facts.look_for(&goal, &wanted, &session.fleet).await;
        }
        let plan = upgrade::Upgrade { hops: &hops, goal: &goal, facts, options }.plan();
        Ok((goal, plan))
    }

    async fn plan_rollback(&self, session: &Session<'_>, facts: &mut Facts) -> Result<(Cluster, Plan)> {
        let described = &session.described;
        let refused = |facts: &Facts, refusal| Ok((described.clone(), rollback::refused(described, facts, refusal)));
        let version = match rollback::destination(described, facts, self.to) {
            Ok(version) => version,
            Err(refusal) => return refused(facts, refusal),
        };
        let options = &self.options(session, None, Some(version))?;
        if !rollback::needs_restore(described, facts, version) {
            return self.plan(session, facts, vec![version], options, Vec::new()).await;
        }
        let backup = match last_backup_at(session, version) {
            Ok(backup) => backup,
            Err(error) => {
                let fix =
                    format!("run `kubelift restore` with one, and then `kubelift upgrade --rollback --to {version}`");
                return refused(
                    facts,
                    Finding::error(format!("going back needs a backup of {version}: {error:#}"), fix),
                );
            }
        };
        let goal = restore::cluster_of(session, &backup)?;
        if !self.change.offline {
            facts.survey_workloads(&session.fleet).await;
            restore::look(session, &goal, facts).await;
            let restored = &rollback::as_restored(&goal, facts);
            let wanted = upgrade::Upgrade { hops: from_ref(&goal), goal: &goal, facts: restored, options }.wanted();
            facts.look_for(&goal, &wanted, &session.fleet).await;
        }
        let upgrade = upgrade::Upgrade { hops: from_ref(&goal), goal: &goal, facts, options };
        let plan = rollback::by_restore(&upgrade, &backup, self.allow_data_loss);
        Ok((goal, plan))
    }

    fn options(
        &self,
        session: &Session<'_>,
        procedure: Option<&UpgradeProcedure>,
        to: Option<Version>,
    ) -> Result<Options> {
        let (inventory, cluster) = (&session.inventory, &session.described);
        let only = procedure.map(|procedure| procedure.nodes.clone()).unwrap_or_default();
        if let Some(name) = self.nodes.iter().find(|name| !cluster.node(name).is_some_and(|node| node.worker)) {
            bail!(Usage(format!("--nodes: {name} is not a worker of the inventory")));
        }
        if let Some(name) = only.iter().find(|name| cluster.node(name).is_none()) {
            bail!(Usage(format!("upgrade_nodes: {name} is not in the inventory")));
        }
        let default = Drain::of(cluster);
        let drain = procedure.map_or(default, |procedure| Drain {
            timeout_seconds: procedure.drain_timeout.unwrap_or(default.timeout_seconds),
            grace_seconds: procedure.grace_period,
            bypass_budgets: procedure.disable_eviction,
            ..default
        });
        let new = to.filter(|to| !inventory.sets_version() || *to != cluster.kubernetes.version);
        Ok(Options {
            mode: match (self.trial, self.rollback) {
                (true, _) => Mode::Trial,
                (_, true) => Mode::Back,
                _ => Mode::Forward,
            },
            window: self.max_unavailable,
            canaries: self.nodes.clone(),
            only,
            drain,
            allow_removed_apis: self.allow_removed_apis,
            backups: session.backups(),
            edit: new.map(|version| inventory.with_version(version)).transpose()?.map(|edited| session.edit(&edited)),
        })
    }
}

fn last_backup_at(session: &Session<'_>, version: Version) -> Result<Verified> {
    let dir = session.backups();
    let none = || format!("{} has none", dir.display());
    let shelf = Shelf::read(&dir, &session.described.name.to_string()).with_context(none)?;
    let backup = Verified::read(shelf.last_at(version).with_context(none)?, None)?;
    ensure!(backup.version == version, "{} is of {}", backup.path.display(), backup.version);
    Ok(backup)
}
