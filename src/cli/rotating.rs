//! What `certs rotate` and `keys rotate --service-accounts` share.

use anyhow::Result;
use clap::Args;

use super::change::{Change, Kind, Rolling};
use super::{Common, Exit};
use crate::facts::Rotated;
use crate::procedure::Window;
use crate::procedure::rotation::{self, Request};
use crate::ui::Log;

#[derive(Args)]
pub struct Rotating {
    /// Stop while both the old and the new CAs or keys are trusted, so that clients outside the cluster can switch
    #[arg(long)]
    pause: bool,
    /// How many workers' kubelets may restart at once: a count or a percentage
    #[arg(long, value_name = "N", default_value = "10%")]
    max_unavailable: Window,
}

impl Rotating {
    pub async fn run(
        self,
        rotated: Rotated,
        rolling: &Rolling,
        change: &Change,
        common: &Common,
        log: &Log,
    ) -> Result<Exit> {
        let session = change.open(Some(rolling), common, log)?;
        let mut facts = change.observe_or_assume(&session).await?;
        let request = Request { rotated, pauses: self.pause, window: self.max_unavailable };
        let proposal = rotation::propose(&session, &mut facts, request).await?;
        change.carry_out(&session, &facts, proposal, Kind::Ordinary).await
    }
}
