//! `kubelift remove-node`

use anyhow::{Result, bail};
use clap::Args;
use indexmap::IndexSet;

use super::change::{Change, Kind};
use super::session::Session;
use super::{Common, Exit, Usage};
use crate::inventory::Inventory;
use crate::model::{Node, NodeName};
use crate::procedure::remove_node::Removal;
use crate::ui::{self, Log};

#[derive(Args)]
pub struct RemoveNode {
    /// Nodes of the inventory, or Nodes that it does not list. Their hosts may be dead
    #[arg(value_name = "NAME", required = true)]
    names: Vec<NodeName>,
    /// Remove a node that is Ready although SSH does not reach it. Its kubelet and control plane keep running
    #[arg(long)]
    allow_unreachable: bool,
    #[command(flatten)]
    pub change: Change,
}

impl RemoveNode {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let (session, names) =
            (Session::open(common, log)?, Vec::from_iter(IndexSet::<NodeName>::from_iter(self.names)));
        let edited = without(&session, &names)?;
        let mut facts = self.change.observe_or_assume(&session).await?;
        let is_known = |name: &&NodeName| {
            session.described.node(name).is_some()
                || facts.node(name).is_some()
                || facts.etcd_members().iter().any(|member| member.name == name.as_str())
        };
        if let Some(name) = names.iter().find(|name| facts.api.is_some() && !is_known(name)) {
            bail!(Usage(format!(
                "{name} is neither in the inventory nor in the cluster; `kubelift status` lists the nodes"
            )));
        }
        if !self.change.offline {
            facts.survey_workloads(&session.fleet).await;
        }
        let (before, after) = (session.as_it_runs(&session.inventory, &facts)?, session.as_it_runs(&edited, &facts)?);
        let edit = (edited.bytes() != session.inventory.bytes()).then(|| session.edit(&edited));
        let removal = Removal {
            before: &before,
            after: &after,
            facts: &facts,
            names: &names,
            allow_unreachable: self.allow_unreachable,
            backups: &session.backups(),
        };
        let plan = self.change.noting_assumptions(removal.plan(edit.as_ref()));
        self.change.carry_out(&session, &after, &facts, plan, Kind::Ordinary).await
    }
}

/// The inventory without these nodes, in which every other node is as it was.
fn without(session: &Session<'_>, names: &[NodeName]) -> Result<Inventory> {
    let nodes = &session.described.nodes;
    let staying = || nodes.iter().filter(|node| !names.contains(&node.name));
    if !staying().any(|node| node.control_plane) {
        bail!("no control-plane node would stay, and etcd would lose its quorum; `kubelift reset` ends a cluster");
    }
    let positions = Vec::from_iter((0..nodes.len()).rev().filter(|at| names.contains(&nodes[*at].name)));
    let edited = positions.iter().try_fold(session.inventory.clone(), |inventory, at| inventory.without_node(*at))?;
    let after = session.inventory.enrich_without(&positions).map_err(|errors| {
        let names = ui::node_list(&Vec::from_iter(names));
        Usage(format!(
            "without {names} the inventory would be wrong. Change this, then run the command again:\n{errors}"
        ))
    })?;
    let identity = |node: &Node| (node.name.clone(), node.internal_address);
    if let Some((node, _)) = staying().zip(&after.nodes).find(|(before, after)| identity(before) != identity(after)) {
        let fix = format!("first write `name: {}` into its entry, and likewise for the nodes after it", node.name);
        bail!(Usage(format!(
            "the node at {} would change its name, which follows from its place in the list; {fix}",
            node.internal_address
        )));
    }
    Ok(edited)
}
