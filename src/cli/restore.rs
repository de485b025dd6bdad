//! `kubelift restore`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::change::{Change, Kind};
use super::session::Session;
use super::{Common, Exit};
use crate::backup::Verified;
use crate::facts::{Blocked, Facts};
use crate::inventory::Live;
use crate::model::{Cni, LiveNetwork};
use crate::procedure::ports;
use crate::procedure::restore;
use crate::ui::Log;

#[derive(Args)]
pub struct Restore {
    /// What `kubelift backup`, an upgrade or a migration wrote
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    pub change: Change,
}

impl Restore {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let (session, offline) = (Session::open(common, log)?, self.change.offline);
        let backup = Verified::read(&self.file)?;
        let cni = session.described.network.wanted.or(Some(Cni::Other));
        let network = Some(LiveNetwork { cni, has_kube_proxy: backup.has_kube_proxy, egress_gateway: false });
        let cluster = session.inventory.enrich_at(&Live { network, ..backup.live.clone() }, backup.version)?;
        let mut facts = if offline { Facts::of_bare_hosts(&cluster) } else { self.change.observe(&session).await? };
        if !offline {
            facts.look_for(&restore::wanted(&cluster, &facts), &session.fleet).await;
            facts.blocked = Blocked::find(&ports::trials(&cluster, &facts), &session.fleet).await;
        }
        let mut plan = restore::plan(&cluster, &facts, &backup);
        plan.assumptions.extend(offline.then(|| Facts::BARE.to_owned()));
        self.change.carry_out(&session, &cluster, &facts, plan, Kind::Ordinary).await
    }
}
