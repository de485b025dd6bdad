//! `kubelift certs`

use anyhow::Result;
use clap::Subcommand;

use super::change::{Change, Kind, Rolling};
use super::rotating::Rotating;
use super::{Common, Exit};
use crate::facts::Rotated;
use crate::procedure::certs;
use crate::ui::Log;

#[derive(Subcommand)]
pub enum Certs {
    /// Renew the control plane's certificates and kubeconfigs, even expired ones, and any kubelet certificate that its
    /// kubelet could not renew
    #[command(after_help = super::help::examples_of(&["certs renew --dry-run", "certs renew"]))]
    Renew {
        #[command(flatten)]
        rolling: Rolling,
        #[command(flatten)]
        change: Change,
    },
    /// Replace the cluster's, etcd's and the front proxy's CAs, so that no earlier certificate or kubeconfig works
    #[command(after_help = super::help::examples_of(&["certs rotate --dry-run", "certs rotate --pause   then `certs rotate` drops the old CAs"]))]
    Rotate {
        #[command(flatten)]
        rotating: Rotating,
        #[command(flatten)]
        rolling: Rolling,
        #[command(flatten)]
        change: Change,
    },
}

impl Certs {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let (rolling, change) = match self {
            Self::Renew { rolling, change } => (rolling, change),
            Self::Rotate { rotating, rolling, change } => {
                return rotating.run(Rotated::Cas, &rolling, &change, common, log).await;
            }
        };
        let session = change.open(Some(&rolling), common, log)?;
        let mut facts = change.observe_or_assume(&session).await?;
        let proposal = certs::propose(&session, &mut facts).await?;
        change.carry_out(&session, &facts, proposal, Kind::Ordinary).await
    }
}
