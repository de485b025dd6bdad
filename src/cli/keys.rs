//! `kubelift keys`

use anyhow::Result;
use clap::Subcommand;

use super::change::{Change, Kind};
use super::rolling::Rolling;
use super::session::Session;
use super::{Common, Exit};
use crate::action::control_plane::encryption;
use crate::procedure::keys;
use crate::ui::Log;

#[derive(Subcommand)]
pub enum Keys {
    /// Make a new key, encrypt the stored data with it, and remove the old one
    #[command(after_help = super::help::examples_of(&["keys rotate --dry-run", "keys rotate"]))]
    Rotate {
        #[command(flatten)]
        rolling: Rolling,
        #[command(flatten)]
        change: Change,
    },
}

impl Keys {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let (Self::Rotate { rolling, change }, session) = (self, Session::open(common, log)?);
        let mut facts = change.observe_or_assume(&session).await?;
        rolling.prepare(&session, &mut facts)?;
        let cluster = session.as_it_runs(&session.inventory, &facts)?;
        if change.offline {
            encryption::assume(&cluster, &mut facts);
        }
        let plan = change.noting_assumptions(rolling.cut(keys::rotate(&cluster, &facts)));
        change.carry_out(&session, &cluster, &facts, plan, Kind::Ordinary).await
    }
}
