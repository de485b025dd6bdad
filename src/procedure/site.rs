//! What a procedure plans with: the inventory, and access to the hosts for gathering further facts.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::backup::{DatedBackups, Verified};
use crate::facts::{Facts, Generated, GeneratorProbe, Identity};
use crate::inventory::{Inventory, Live};
use crate::model::{Cluster, Version};
use crate::plan::{Edit, Plan};
use crate::ssh::Fleet;
use crate::support::diff;
use crate::support::secrets::Secrets;

/// A plan, with the cluster as that plan leaves it.
pub struct Proposal {
    pub cluster: Cluster,
    pub plan: Plan,
}

/// A request that cannot be carried out as it was made.
#[derive(Debug)]
pub struct Usage(pub String);

#[allow(async_fn_in_trait, reason = "everything runs on one thread")]
pub trait Site {
    fn inventory(&self) -> &Inventory;

    /// The cluster as the inventory describes it, with defaults for unset values instead of a running cluster's values.
    fn described(&self) -> &Cluster;

    /// `None` where there are no hosts to ask.
    fn fleet(&self) -> Option<&Fleet>;

    /// Builds the cluster from `inventory` and the `live` settings. `version` defaults to the inventory's.
    fn enrich(&self, inventory: &Inventory, live: &Live, version: Option<Version>) -> Result<Cluster>;

    /// What kubeadm makes of `cluster`.
    async fn generate(&self, _cluster: &Cluster, probes: Vec<GeneratorProbe>) -> Generated {
        match self.fleet() {
            Some(fleet) => Generated::read(probes, fleet).await,
            None => Generated::default(),
        }
    }

    fn last_backup_at(&self, version: Version, cluster: &Identity, keys: Option<&Path>) -> Result<Verified> {
        let dir = self.backups();
        let none = || format!("{} has no such backup of this cluster", dir.display());
        let found = DatedBackups::read(&dir, &self.described().name.to_string(), cluster).with_context(none)?;
        let backup = Verified::read(found.last_at(version).with_context(none)?, keys)?;
        ensure!(backup.version == version, "{} is a backup of {}", backup.path.display(), backup.version);
        Ok(backup)
    }

    /// The cluster at its running version, whichever version the inventory names.
    fn as_it_runs(&self, inventory: &Inventory, facts: &Facts) -> Result<Cluster> {
        let live = facts.live();
        self.enrich(inventory, &live, live.version)
    }

    fn backups(&self) -> PathBuf {
        self.inventory().dir().join(".kubelift/backups")
    }

    /// `None` if nothing changes. The diff has no context lines, because they might hold secrets.
    fn edit(&self, after: &Inventory) -> Option<Edit> {
        let before = Some(self.inventory()).filter(|before| before.text() != after.text())?;
        let diff = Secrets::new(&self.described().secrets).mask(&diff::unified(before.text(), after.text(), 0));
        Some(Edit { path: before.path().into(), diff, before: before.bytes().into(), after: after.text().into() })
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}
