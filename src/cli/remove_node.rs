//! `kubelift remove-node`

use anyhow::Result;
use clap::Args;
use indexmap::IndexSet;

use super::change::{Change, Draining, Kind};
use super::{Common, Exit};
use crate::model::NodeName;
use crate::procedure::remove_node;
use crate::ui::Log;

#[derive(Args)]
pub struct RemoveNode {
    /// The nodes to remove. A node may be missing from the inventory, and its host may be dead
    #[arg(value_name = "NAME", required = true)]
    names: Vec<NodeName>,
    /// Remove a node that is Ready but unreachable over SSH. Its kubelet and control plane keep running
    #[arg(long)]
    allow_unreachable: bool,
    #[command(flatten)]
    draining: Draining,
    #[command(flatten)]
    pub change: Change,
}

impl RemoveNode {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let (session, names) = (
            self.draining.applied_to(self.change.open(None, common, log)?),
            Vec::from_iter(IndexSet::<NodeName>::from_iter(self.names)),
        );
        let edited = remove_node::inventory_without(&session, &names)?;
        let mut facts = self.change.observe_or_assume(&session).await?;
        let proposal = remove_node::propose(&session, &mut facts, &names, &edited, self.allow_unreachable).await?;
        self.change.carry_out(&session, &facts, proposal, Kind::Ordinary).await
    }
}
