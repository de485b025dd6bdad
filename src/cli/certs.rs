//! `kubelift certs`

use anyhow::Result;
use clap::Subcommand;

use super::change::{Change, Kind};
use super::rolling::Rolling;
use super::session::Session;
use super::{Common, Exit};
use crate::procedure::certs;
use crate::ui::Log;

#[derive(Subcommand)]
pub enum Certs {
    /// Renew the control plane's certificates and kubeconfigs, and those of kubelets that could not; also once they have expired
    #[command(after_help = super::help::examples_of(&["certs renew --dry-run", "certs renew"]))]
    Renew {
        #[command(flatten)]
        rolling: Rolling,
        #[command(flatten)]
        change: Change,
    },
}

impl Certs {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let (Self::Renew { rolling, change }, session) = (self, Session::open(common, log)?);
        let mut facts = change.observe_or_assume(&session).await?;
        rolling.prepare(&session, &mut facts)?;
        let cluster = session.as_it_runs(&session.inventory, &facts)?;
        let plan = change.noting_assumptions(rolling.cut(certs::renew(&cluster, &facts)));
        change.carry_out(&session, &cluster, &facts, plan, Kind::Ordinary).await
    }
}
