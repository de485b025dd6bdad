//! What every command that connects starts from: the inventory, and the hosts as they are.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::{Common, whoami};
use crate::facts::Facts;
use crate::inventory::{Inventory, Live};
use crate::model::{Cluster, NodeName, Version};
use crate::procedure::{Site, backup, wrong_hosts};
use crate::run::{Busy, Lease};
use crate::ssh::{Fleet, HostKeys};
use crate::ui::{Level, Log, plan_text};

/// Longer than any one step may take.
const BUSY_TIME: Duration = Duration::from_secs(45 * 60);
const BUSY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Session<'a> {
    pub common: &'a Common,
    pub log: &'a Log,
    pub inventory: Inventory,

    pub described: Cluster,
    pub fleet: Rc<Fleet>,
    /// Empty for a command that only reads.
    pub lease: OnceCell<Lease>,
    /// Nothing may connect.
    pub is_offline: bool,
    pub stop_after: Option<NodeName>,
}

impl<'a> Session<'a> {
    pub fn open(common: &'a Common, log: &'a Log) -> Result<Self> {
        Self::of(Inventory::read(common.inventory())?, common, log)
    }

    pub fn of(inventory: Inventory, common: &'a Common, log: &'a Log) -> Result<Self> {
        let described = inventory.enrich(&Live::default())?;
        let host_keys = if common.accept_new_host_keys { HostKeys::AcceptNew } else { HostKeys::Verify };
        let fleet = Rc::new(Fleet::new(&described, host_keys, common.parallel)?);
        Ok(Self {
            common,
            log,
            inventory,
            described,
            fleet,
            lease: OnceCell::new(),
            is_offline: false,
            stop_after: None,
        })
    }

    pub async fn observe(&self) -> Facts {
        let mut facts = Facts::observe(&self.described, &self.fleet).await;
        facts.surplus_backups = backup::automatic_surplus(self, &facts);
        facts
    }

    /// Checks the hosts' identity for commands that have no plan, and so bypass the guard. If the hosts cannot be
    /// trusted, logs why and returns `None`.
    pub async fn observe_trusted(&self) -> Option<Facts> {
        let facts = self.observe().await;
        let wrong = wrong_hosts(&self.described, &facts);
        if !wrong.is_empty() {
            self.log.say(Level::Error, plan_text::findings(&wrong).trim_end());
        }
        wrong.is_empty().then_some(facts)
    }

    /// Takes the lease, and then observes the hosts. If another run holds the lease, fails unless `wait` is set.
    pub async fn observe_for_a_change(&self, holders: &[&NodeName], wait: bool) -> Result<Facts> {
        let (owner, mut tries) = (owner(), 0);
        loop {
            let lease = self.take_lease(holders, &owner, wait).await?;
            let facts = self.observe_when_idle().await?;
            // A host that has only just come back may hold another run's lease.
            let mut reached = holders.iter().filter(|name| facts.hosts.contains_key(name));
            match reached.find(|name| !lease.covers(name)) {
                Some(_) if tries < 2 => tries += 1,
                Some(name) => {
                    bail!(
                        "cannot take the lease on {name}\n  \
                         fix: check that flock is installed there, and that /run has free space"
                    )
                }
                None => {
                    self.lease.get_or_init(|| lease);
                    return Ok(facts);
                }
            }
        }
    }

    async fn take_lease(&self, holders: &[&NodeName], owner: &str, wait: bool) -> Result<Lease> {
        let (mut announced, mut is_first) = (String::new(), true);
        loop {
            let Busy(other) = match Lease::take(&self.fleet, holders.iter().copied(), owner).await {
                Ok(lease) => return Ok(lease),
                Err(busy) => busy,
            };
            // Two runs that start together may each win some of the hosts, so retry once even without `wait`.
            if !wait && !std::mem::take(&mut is_first) {
                bail!(
                    "another run holds the cluster's lease: {other}\n  \
                     fix: retry after that run has ended, or pass --wait"
                );
            }
            if wait && other != announced {
                self.log.info(&format!("Waiting for the lease, which is held by {other}"));
                announced = other;
            }
            tokio::time::sleep(Duration::from_millis(getrandom::u64().unwrap_or_default() % 1500)).await;
        }
    }

    /// Observes the hosts once no step of an earlier run is still running on any of them.
    async fn observe_when_idle(&self) -> Result<Facts> {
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

impl Site for Session<'_> {
    fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    fn described(&self) -> &Cluster {
        &self.described
    }

    fn fleet(&self) -> Option<&Fleet> {
        (!self.is_offline).then_some(&self.fleet)
    }

    fn enrich(&self, inventory: &Inventory, live: &Live, version: Option<Version>) -> Result<Cluster> {
        let mut cluster =
            version.map_or_else(|| inventory.enrich(live), |version| inventory.enrich_at(live, version))?;
        cluster.maintenance.has_fixed_node_order = self.stop_after.is_some();
        cluster.maintenance.allows_pod_loss = self.described.maintenance.allows_pod_loss;
        Ok(cluster)
    }
}

/// Identifies this run as the lease's holder. An operator whose run it blocks sees this text.
fn owner() -> String {
    format!(
        "{} on {}, process {}, since {:.0}",
        whoami::operator(),
        whoami::machine(),
        std::process::id(),
        jiff::Timestamp::now()
    )
}
