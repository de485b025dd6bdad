//! `kubelift upgrade`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::change::{Change, Kind};
use super::session::Session;
use super::{Common, Exit, Usage};
use crate::action::addons::helm;
use crate::action::api::drain::Drain;
use crate::facts::Facts;
use crate::inventory::UpgradeProcedure;
use crate::model::{Cluster, NodeName, Version};
use crate::procedure::Window;
use crate::procedure::upgrade::{self, Options, route};
use crate::ui::Log;

#[derive(Args)]
pub struct Upgrade {
    /// A KubeMarine procedure file, with upgrade_plan and drain settings
    #[arg(value_name = "PROCEDURE.yaml", conflicts_with = "to")]
    procedure: Option<PathBuf>,
    /// The version to move to, which is also written into the inventory [default: the inventory's]
    #[arg(long, value_name = "VERSION")]
    to: Option<Version>,
    /// How many workers may be out of service at once: a count or a percentage
    #[arg(long, value_name = "N", default_value = "10%")]
    max_unavailable: Window,
    /// Canaries: no other node is drained until these workers are upgraded and Ready
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    nodes: Vec<NodeName>,
    /// Go on although something uses an API that the target does not serve
    #[arg(long)]
    allow_removed_apis: bool,
    #[command(flatten)]
    pub change: Change,
}

impl Upgrade {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let (session, offline) = (Session::open(common, log)?, self.change.offline);
        let (inventory, described) = (&session.inventory, &session.described);
        let procedure = self.procedure.as_deref().map(UpgradeProcedure::read).transpose()?;
        let mut stops = procedure.as_ref().map_or(Vec::from_iter(self.to), |procedure| procedure.plan.clone());
        let options = self.options(&session, procedure.as_ref(), stops.last().copied())?;

        let mut facts = if offline { upgrade::assumed(described) } else { self.change.observe(&session).await? };
        let live = facts.live();
        if stops.is_empty() {
            let running = route::control_plane_versions(described, &facts).into_iter().max();
            stops.push(running.filter(|_| !inventory.sets_version()).unwrap_or(described.kubernetes.version));
        }
        let mut goal = inventory.enrich_at(&live, stops.last().copied().unwrap_or(described.kubernetes.version))?;
        goal.warnings.extend(procedure.into_iter().flat_map(|procedure| procedure.warnings));
        goal.warnings.extend(super::end_of_life(&goal));
        facts.read_charts(&goal).map_err(|error| Usage(format!("{error:#}")))?;
        if !offline {
            // An add-on that is installed as the inventory says shows in its release.
            let changed = goal.releases().filter(|addon| !helm::is_current(&goal, &facts, addon));
            let addons = helm::renderings(&goal, changed)?;
            facts.take_survey(&goal, goal.kubernetes.version, &addons, &session.fleet).await;
        }
        let hops = route::hops(&goal, &facts, &stops).into_iter().map(|version| inventory.enrich_at(&live, version));
        let hops: Vec<Cluster> = hops.collect::<Result<_, _>>()?;
        if !offline {
            let wanted = upgrade::Upgrade { hops: &hops, goal: &goal, facts: &facts, options: &options }.wanted();
            facts.look_for(&wanted, &session.fleet).await;
        }
        let mut plan = upgrade::Upgrade { hops: &hops, goal: &goal, facts: &facts, options: &options }.plan();
        plan.assumptions.extend(offline.then(|| Facts::HEALTHY.to_owned()));
        self.change.carry_out(&session, &goal, &facts, plan, Kind::Ordinary).await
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
        let default = Drain::default();
        let drain = procedure.map_or(default, |procedure| Drain {
            timeout_seconds: procedure.drain_timeout.unwrap_or(default.timeout_seconds),
            grace_seconds: procedure.grace_period,
            bypass_budgets: procedure.disable_eviction,
            ..default
        });
        let new = to.filter(|to| !inventory.sets_version() || *to != cluster.kubernetes.version);
        Ok(Options {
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
