//! What every command that connects starts from: the inventory, and the hosts as they are.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use similar::TextDiff;

use super::Common;
use crate::facts::Facts;
use crate::inventory::{Cluster, Inventory, Live};
use crate::plan::{Edit, Holes};
use crate::ssh::{Fleet, HostKeys};
use crate::ui::Log;

/// Longer than any one step may take.
const BUSY_TIME: Duration = Duration::from_secs(45 * 60);
const BUSY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Session<'a> {
    pub common: &'a Common,
    pub log: &'a Log,
    pub inventory: Inventory,
    /// With defaults for what the inventory leaves unset, whatever a running cluster has.
    pub described: Cluster,
    pub fleet: Fleet,
}

impl<'a> Session<'a> {
    pub fn open(common: &'a Common, log: &'a Log) -> Result<Self> {
        let inventory = Inventory::read(common.inventory())?;
        let described = inventory.enrich(&Live::default())?;
        let host_keys = if common.accept_new_host_keys { HostKeys::AcceptNew } else { HostKeys::Verify };
        let fleet = Fleet::new(&described.nodes, host_keys)?;
        Ok(Self { common, log, inventory, described, fleet })
    }

    /// At the version that the cluster runs, whichever the inventory names.
    pub fn as_it_runs(&self, inventory: &Inventory, facts: &Facts) -> Result<Cluster> {
        let live = facts.live();
        Ok(inventory.enrich_at(&live, live.version.unwrap_or(self.described.kubernetes.version))?)
    }

    pub fn backups(&self) -> PathBuf {
        self.inventory.folder().join(".kubelift/backups")
    }

    /// With no context lines, because those may hold anything.
    pub fn edit(&self, after: &Inventory) -> Edit {
        let before = &self.inventory;
        let diff = TextDiff::from_lines(before.text(), after.text());
        let diff = diff.unified_diff().context_radius(0).missing_newline_hint(false).to_string();
        let diff = Holes::of_secrets(&self.described.secrets).mask(&diff);
        Edit { path: before.path().into(), diff, before: before.bytes().into(), after: after.bytes().into() }
    }

    pub async fn observe(&self) -> Facts {
        Facts::observe(&self.described, &self.fleet).await
    }

    /// Observes the hosts once no step of an earlier run is going on any of them.
    pub async fn observe_at_rest(&self) -> Result<Facts> {
        let (start, mut announced) = (Instant::now(), String::new());
        loop {
            let facts = self.observe().await;
            let Some(busy) = facts.busy().next().map(|(node, step)| format!("{node}: {step}")) else {
                return Ok(facts);
            };
            if start.elapsed() > BUSY_TIME {
                bail!("a step of another run does not end ({busy}); its log is under /var/log/kubelift on that node");
            }
            if busy != announced {
                self.log.info(&format!("Waiting for a step of an earlier run ({busy})"));
                announced = busy;
            }
            tokio::time::sleep(BUSY_INTERVAL).await;
        }
    }
}
