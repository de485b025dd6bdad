//! `kubelift reset`

use anyhow::Result;
use clap::Args;

use super::change::{Change, Kind};
use super::session::Session;
use super::{Common, Exit};
use crate::procedure::reset;
use crate::ui::Log;

#[derive(Args)]
pub struct Reset {
    #[command(flatten)]
    pub change: Change,
}

impl Reset {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let session = Session::open(common, log)?;
        let facts = self.change.observe_or_assume(&session).await?;
        let cluster = session.as_it_runs(&session.inventory, &facts)?;
        let plan = self.change.noting_assumptions(reset::plan(&cluster, &facts));
        self.change.carry_out(&session, &cluster, &facts, plan, Kind::Destruction).await
    }
}
