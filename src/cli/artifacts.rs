//! `kubelift artifacts`

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;

use super::{Common, Exit, Output, Usage};
use crate::artifacts::{self, LocalTools};
use crate::facts::Arch;
use crate::inventory::{Inventory, Live};
use crate::model::{Cluster, Version};
use crate::procedure::artifacts::{of_deploy, of_upgrade};
use crate::procedure::upgrade::{self, route};
use crate::ui::{self, Level, Log, artifacts_text};

#[derive(Args)]
pub struct Artifacts {
    /// List what an upgrade from the inventory's version to VERSION needs, including the versions in between, instead
    /// of what a deploy needs
    #[arg(long, value_name = "VERSION")]
    to: Option<Version>,
    /// The hosts' CPU architectures
    #[arg(long, value_name = "ARCH,…", value_delimiter = ',', default_value = "amd64")]
    arch: Vec<Arch>,
    /// Download the files and charts into this directory, and write the lists for `skopeo sync`
    #[arg(long, value_name = "DIR", value_parser = super::local_path())]
    save: Option<PathBuf>,
    /// Connect to nothing, and leave out checksums and the images that only kubeadm or a chart names
    #[arg(long, conflicts_with = "save")]
    offline: bool,
}

impl Artifacts {
    pub fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let inventory = Inventory::read(common.inventory())?;
        let cluster = inventory.enrich(&Live::default())?;
        cluster.unset.check_sections(&["registry", "services.thirdparties", "plugins"])?;
        if !cluster.unsafe_downloads.is_empty() {
            bail!(Usage(cluster.unsafe_downloads.join("\n")));
        }
        let hops = self.to.map(|to| hops(&inventory, &cluster, to)).transpose()?;
        let needs = hops
            .as_ref()
            .map_or_else(|| of_deploy(&cluster, &self.arch), |hops| of_upgrade(&cluster, hops, &self.arch));
        let tools = LocalTools::new(&cluster)?;
        let charts = self.save.as_ref().map(|dir| dir.join("charts"));
        let list = artifacts::Artifacts::list(&cluster, needs, (!self.offline).then_some(&tools), charts.as_deref());
        match common.output {
            Output::Json => ui::print_json(&list)?,
            Output::Text | Output::Prometheus | Output::Markdown => ui::print(&artifacts_text::of(&list)),
        }
        list.gaps.iter().for_each(|gap| log.say(Level::Warning, &format!("warning: {gap}")));
        if !list.gaps.is_empty() && !self.offline {
            bail!(
                "the list is not complete\n  \
                 fix: run this on a machine that can reach the servers in the warnings above"
            );
        }
        if let Some(dir) = &self.save {
            let name = self.to.map_or("deploy".into(), |to| format!("upgrade-{to}"));
            artifacts::save(&list, &cluster, &tools, dir, &name)
                .with_context(|| format!("cannot save the artifacts in {}", dir.display()))?;
            log.info(&format!(
                "Saved the files and charts in {0}. To copy the images, run {0}/images/{name}.sh",
                dir.display()
            ));
        }
        Ok(Exit::Done)
    }
}

fn hops(inventory: &Inventory, from: &Cluster, to: Version) -> Result<Vec<Cluster>> {
    if to <= from.kubernetes.version {
        bail!(Usage(format!("--to: the inventory is at {} already", from.kubernetes.version)));
    }
    let facts = upgrade::assumed(from);
    let hops = route::hops(from, &facts, &[to]).into_iter().map(|version| inventory.enrich_at(&facts.live(), version));
    Ok(hops.collect::<Result<_, _>>()?)
}
