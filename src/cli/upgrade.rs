//! `kubelift upgrade`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::change::{Change, Draining, Kind, Rolling};
use super::session::Session;
use super::{Common, Exit, Usage};
use crate::model::{NodeName, Procedure, Version};
use crate::plan::Drain;

use crate::inventory::UpgradeProcedure;
use crate::procedure::upgrade::{self, Mode, Options, Request};
use crate::procedure::{Site, Window};
use crate::ui::Log;

#[derive(Args)]
pub struct Upgrade {
    /// A KubeMarine procedure file, with upgrade_plan and drain settings
    #[arg(value_name = "PROCEDURE.yaml", conflicts_with = "to")]
    procedure: Option<PathBuf>,
    /// The version to move to, which is also written into the inventory [default: the inventory's]
    #[arg(long, value_name = "VERSION")]
    to: Option<Version>,
    /// Try the next minor version on the control plane only, emulating the current version. --rollback can undo a trial
    #[arg(long, conflicts_with_all = ["procedure", "nodes"])]
    trial: bool,
    /// Undo the last upgrade, or go back to the version named with --to
    #[arg(long, conflicts_with_all = ["procedure", "trial"])]
    rollback: bool,
    /// Undo a completed minor upgrade by restoring the backup taken before it. Everything written since then is lost
    #[arg(long, requires = "rollback")]
    allow_data_loss: bool,
    /// The age identity file that decrypts that backup
    #[arg(long, value_name = "FILE", requires = "rollback")]
    identity: Option<PathBuf>,
    /// How many workers may be out of service at once: a count or a percentage
    #[arg(long, value_name = "N", default_value = "10%")]
    max_unavailable: Window,
    /// Canaries: no other node is drained until these workers are upgraded and Ready
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    nodes: Vec<NodeName>,
    /// Continue even if something uses an API that the target version does not serve
    #[arg(long)]
    allow_removed_apis: bool,
    /// While upgrading, add the two flags for graceful restarts to API servers that lack them
    #[arg(long, conflicts_with_all = ["trial", "rollback"])]
    graceful_restarts: bool,
    #[command(flatten)]
    rolling: Rolling,
    #[command(flatten)]
    draining: Draining,
    #[command(flatten)]
    pub change: Change,
}

impl Upgrade {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let session = self.draining.applied_to(self.change.open(Some(&self.rolling), common, log)?);
        let procedure = self.procedure.as_deref().map(UpgradeProcedure::read).transpose()?;
        let options = self.options(&session, procedure.as_ref())?;
        let (stops, warnings) = procedure.map_or((Vec::from_iter(self.to), Vec::new()), |it| (it.plan, it.warnings));
        let mut facts = if self.change.offline {
            upgrade::assumed(&session.described)
        } else {
            self.change.observe(&session).await?
        };
        let request =
            Request { stops, options, allow_data_loss: self.allow_data_loss, identity: self.identity, warnings };
        let proposal = upgrade::propose(&session, &mut facts, request).await?;
        self.change.carry_out(&session, &facts, proposal, Kind::Ordinary).await
    }

    fn options(&self, session: &Session<'_>, procedure: Option<&UpgradeProcedure>) -> Result<Options> {
        let cluster = &session.described;
        let only = procedure.map(|procedure| procedure.nodes.clone()).unwrap_or_default();
        if let Some(name) = self.nodes.iter().find(|name| !cluster.node(name).is_some_and(|node| node.worker)) {
            bail!(Usage(format!("--nodes: {name} is not a worker of the inventory")));
        }
        if let Some(name) = only.iter().find(|name| cluster.node(name).is_none()) {
            bail!(Usage(format!("upgrade_nodes: {name} is not in the inventory")));
        }
        let default = Drain::of(cluster, Procedure::Upgrade);
        let drain = procedure.map_or(default, |procedure| Drain {
            timeout_seconds: procedure.drain_timeout.unwrap_or(default.timeout_seconds),
            grace_seconds: procedure.grace_period,
            bypass_budgets: procedure.disable_eviction,
            ..default
        });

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
            adds_graceful_restarts: self.graceful_restarts,
            backups: session.backups(),
            edit: None,
        })
    }
}
