//! `kubelift deploy`

use anyhow::Result;
use clap::Args;

use super::change::Change;
use super::session::Session;
use super::{Common, Exit, Usage};
use crate::component::helm;
use crate::facts::Facts;
use crate::procedure::deploy;
use crate::ui::Log;

#[derive(Args)]
pub struct Deploy {
    #[command(flatten)]
    change: Change,
}

impl Deploy {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let (session, offline) = (Session::open(common, log)?, self.change.offline);
        let mut facts =
            if offline { Facts::of_bare_hosts(&session.described) } else { self.change.observe(&session).await? };
        let live = facts.live();
        let mut cluster = session.inventory.enrich(&live)?;
        let asked = cluster.kubernetes.version;
        if let Some(running) = live.version.filter(|running| *running != asked) {
            cluster = session.inventory.enrich_at(&live, running)?;
        }
        facts.read_charts(&cluster).map_err(|error| Usage(format!("{error:#}")))?;
        if !offline {
            facts.look_for(&deploy::wanted(&cluster, &facts), &session.fleet).await;
            let addons =
                helm::renderings(&cluster, deploy::due(&cluster, &facts).iter().filter(|_| facts.api.is_some()))?;
            facts.preview(&cluster, addons, &session.fleet).await;
        }
        let mut plan = deploy::plan(&cluster, &facts, asked);
        plan.assumptions.extend(offline.then(|| Facts::BARE.to_owned()));
        self.change.carry_out(&session, &cluster, plan).await
    }
}
