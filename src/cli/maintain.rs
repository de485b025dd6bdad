//! `kubelift maintain`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::change::{Change, Draining, Kind, Rolling};
use super::session::Session;
use super::{Common, Exit, Usage};
use crate::model::{LocalScript, NodeName};
use crate::procedure::Window;
use crate::procedure::maintain::{self, Reboot, Request};
use crate::ui::Log;

#[derive(Args)]
pub struct Maintain {
    /// The nodes to work on [default: all, balancers too]
    #[arg(value_name = "NODE")]
    nodes: Vec<NodeName>,
    /// Work on the nodes of this pool, in addition to any named nodes. May be given several times
    #[arg(long, value_name = "NAME")]
    pool: Vec<String>,
    /// Upgrade the OS packages. containerd is upgraded only as far as the Kubernetes version supports
    #[arg(long)]
    upgrade_packages: bool,
    /// Run this file as root on each node, while it is out of service
    #[arg(long, value_name = "SCRIPT")]
    run: Option<PathBuf>,
    /// Compact etcd, defragment its members one at a time, and clear its NOSPACE alarm
    #[arg(long)]
    defrag: bool,
    /// When to reboot a node [default: if-needed, or never with --defrag alone]
    #[arg(long, value_name = "WHEN")]
    reboot: Option<Reboot>,
    /// How many workers may be out of service at once: a count or a percentage
    #[arg(long, value_name = "N", default_value = "10%")]
    max_unavailable: Window,
    #[command(flatten)]
    rolling: Rolling,
    #[command(flatten)]
    draining: Draining,
    #[command(flatten)]
    pub change: Change,
}

impl Maintain {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let session = self.draining.applied_to(self.change.open(Some(&self.rolling), common, log)?);
        let request = self.request(&session)?;
        let mut facts = self.change.observe_or_assume(&session).await?;
        let proposal = maintain::propose(&session, &mut facts, &request).await?;
        self.change.carry_out(&session, &facts, proposal, Kind::Ordinary).await
    }

    fn request(&self, session: &Session<'_>) -> Result<Request> {
        if let Some(name) = self.nodes.iter().find(|name| session.described.node(name).is_none()) {
            bail!(Usage(format!("{name} is not in the inventory; `kubelift status` lists the nodes")));
        }
        let mut nodes = BTreeSet::from_iter(self.nodes.iter().cloned());
        for pool in &self.pool {
            let members =
                Vec::from_iter(session.described.nodes.iter().filter(|node| node.pool.as_ref() == Some(pool)));
            if members.is_empty() {
                bail!(Usage(format!("--pool: no node of the inventory has `pool: {pool}`")));
            }
            nodes.extend(members.into_iter().map(|node| node.name.clone()));
        }
        let works_on_hosts = self.upgrade_packages || self.run.is_some();
        let reboot =
            self.reboot.unwrap_or(if self.defrag && !works_on_hosts { Reboot::Never } else { Reboot::IfNeeded });
        if !works_on_hosts && !self.defrag && reboot == Reboot::Never {
            bail!(Usage("with --reboot never there is nothing to do; add --upgrade-packages or --run".into()));
        }
        let script = self.run.clone().map(LocalScript::read);
        if let Some(script) = script.as_ref().filter(|script| script.digest.is_none()) {
            bail!(Usage(format!("--run: {} is not a readable file of at most 64 MiB", script.path.display())));
        }
        Ok(Request {
            nodes: nodes.into_iter().collect(),
            upgrade_packages: self.upgrade_packages,
            script,
            reboot,
            defrag: self.defrag,
            window: self.max_unavailable,
        })
    }
}
