//! etcd's moves from one version to the next.

use crate::scenario::{Scenario, scenario};
use crate::{checks, upgrade};
use anyhow::{Context, Result, ensure};
use lab::{Layout, Os, eventually};
use serde_json::json;

fn pinned(s: &Scenario) -> Result<String> {
    let inventory = std::fs::read_to_string(s.lab.inventory())?;
    Ok(inventory.lines().find(|line| line.contains("imageTag: ")).context("etcd is not pinned")?.trim().into())
}

/// The newest of a series that the lab serves.
fn pin(s: &Scenario, series: &str) -> Result<String> {
    let tag = s.lab.tags("etcd")?.into_iter().rfind(|tag| tag.starts_with(series));
    let tag = tag.map_or_else(|| s.lacks("etcd of that series"), Ok)?;
    s.lab.edit_inventory(&pinned(s)?, &format!("imageTag: {tag}"))?;
    Ok(tag)
}

fn every_member_runs(s: &Scenario, tag: &str) -> Result<()> {
    for master in s.lab.hosts("master")? {
        let version = master.etcd("maintenance/status", &json!({}))?["version"].clone();
        ensure!(version.as_str() == tag.strip_suffix("-0"), "{} runs etcd {version}", master.name);
    }
    Ok(())
}

fn is_backed_up_and_restored(s: &Scenario, tag: &str) -> Result<()> {
    s.kubectl(&format!("create configmap on-{tag}"))?;
    s.run(&format!("backup {tag}.tar.gz"), 0)?;
    s.kubectl(&format!("delete configmap on-{tag}"))?;
    s.run(&format!("restore {tag}.tar.gz -y"), 0)?;
    s.kubectl(&format!("get configmap on-{tag}"))?;
    eventually("the cluster to be ready", 180, || s.lab.wait_until_ready())?;
    every_member_runs(s, tag).and_then(|()| checks::nothing_to_deploy(s))
}

fn moves_to(s: &Scenario, series: &str) -> Result<()> {
    let tag = pin(s, series)?;
    checks::deploys(s)?;
    every_member_runs(s, &tag).and_then(|()| is_backed_up_and_restored(s, &tag))
}

/// Left out of CI, and run by `tests/run --long`.
mod long {
    use super::*;

    #[test]
    #[ignore = "needs root and the lab"]
    fn etcd_moves() -> Result<()> {
        scenario(
            Layout { os: Os::Debian14, ..Layout::new(3, 0) },
            &[
                ("it deploys", checks::deploys),
                ("etcd moves to a late 3.5, and is restored there", |s| moves_to(s, "3.5.")),
                ("Kubernetes is upgraded", upgrade::upgrades),
                ("etcd moves to 3.6, and is restored there", |s| moves_to(s, "3.6.")),
                ("etcd moves to 3.7, and is restored there", |s| moves_to(s, "3.7.")),
            ],
        )
    }
}
