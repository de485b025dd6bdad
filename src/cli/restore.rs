//! `kubelift restore`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::change::{Change, Kind};
use super::session::Session;
use super::{Common, Exit, Usage, latest_backup};
use crate::backup::Verified;
use crate::facts::Facts;
use crate::model::NodeName;

use crate::procedure::{quorum, restore};
use crate::ui::Log;

#[derive(Args)]
pub struct Restore {
    /// A backup written by `kubelift backup`, an upgrade or a migration
    #[arg(value_name = "FILE", required_unless_present_any = ["from_node", "latest"])]
    file: Option<PathBuf>,
    /// Restore the newest scheduled backup found on the control planes
    #[arg(long, conflicts_with_all = ["file", "from_node", "offline", "allow_unreachable"])]
    latest: bool,
    /// The age identity file that decrypts the backup
    #[arg(long, value_name = "FILE", conflicts_with = "from_node")]
    identity: Option<PathBuf>,
    /// Recover a lost etcd quorum from this member's own data, instead of from a backup
    #[arg(long, value_name = "NODE", conflicts_with_all = ["file", "offline"])]
    from_node: Option<NodeName>,
    /// Confirm that the etcd members which do not answer are gone for good, along with any newer data on them
    #[arg(long, conflicts_with = "file")]
    allow_unreachable: bool,
    #[command(flatten)]
    pub change: Change,
}

impl Restore {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let session = self.change.open(None, common, log)?;
        match &self.from_node {
            Some(survivor) => self.use_member(&session, survivor).await,
            None => self.use_backup(&session).await,
        }
    }

    async fn use_backup(&self, session: &Session<'_>) -> Result<Exit> {
        let (keys, offline) = (self.identity.as_deref(), self.change.offline);
        let named = self.file.as_deref().map(|file| Verified::read(file, keys)).transpose()?;
        let mut facts =
            if offline { Facts::of_bare_hosts(&session.described) } else { self.change.observe(session).await? };
        let backup = match named {
            Some(backup) => backup,
            None => latest_backup::fetch(session, &facts, keys).await?,
        };
        let mut proposal = restore::propose(session, &mut facts, &backup).await?;
        proposal.plan.assumptions.extend(offline.then(|| Facts::BARE.to_owned()));
        self.change.carry_out(session, &facts, proposal, Kind::Ordinary).await
    }

    /// Most control planes may be lost here, so the lease needs only a majority of those that are still reachable.
    async fn use_member(&self, session: &Session<'_>, survivor: &NodeName) -> Result<Exit> {
        let cluster = &session.described;
        if !cluster.masters().any(|node| node.name == *survivor) {
            bail!(Usage(format!("--from-node: {survivor} is not a control plane of the inventory")));
        }
        let reached = session.observe().await.hosts;
        let left =
            cluster.masters().map(|node| &node.name).filter(|name| reached.contains_key(name) || *name == survivor);
        let facts = self.change.observe_among(session, &Vec::from_iter(left)).await?;
        let proposal = quorum::propose(session, &facts, survivor, self.allow_unreachable);
        self.change.carry_out(session, &facts, proposal, Kind::Ordinary).await
    }
}
