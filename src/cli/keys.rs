//! `kubelift keys`

use anyhow::Result;
use clap::Subcommand;

use super::change::{Change, Kind, Rolling};
use super::rotating::Rotating;
use super::{Common, Exit};
use crate::action::control_plane::encryption;
use crate::facts::Rotated;
use crate::procedure::keys;
use crate::ui::Log;

#[derive(Subcommand)]
pub enum Keys {
    /// Make a new encryption key, re-encrypt the data in etcd with it, and remove the old key
    #[command(after_help = super::help::examples_of(&["keys rotate --dry-run", "keys rotate", "keys rotate --service-accounts"]))]
    #[command(mut_arg("pause", |arg| arg.requires("service_accounts")), mut_arg("max_unavailable", |arg| arg.requires("service_accounts")))]
    Rotate {
        /// Replace the key that signs service accounts' tokens instead, so that no earlier token works
        #[arg(long)]
        service_accounts: bool,
        #[command(flatten)]
        rotating: Rotating,
        #[command(flatten)]
        rolling: Rolling,
        #[command(flatten)]
        change: Change,
    },
}

impl Keys {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let Self::Rotate { service_accounts, rotating, rolling, change } = self;
        if service_accounts {
            return rotating.run(Rotated::TokenKey, &rolling, &change, common, log).await;
        }
        let session = change.open(Some(&rolling), common, log)?;
        let mut facts = change.observe_or_assume(&session).await?;
        if change.offline {
            encryption::assume(&session.described, &mut facts);
        }
        change.carry_out(&session, &facts, keys::propose(&session, &facts)?, Kind::Ordinary).await
    }
}
