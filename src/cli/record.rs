//! The files that a run leaves on the operator's machine.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::session::Session;
use crate::action::control_plane::{kubeadm_config, kubeconfig};
use crate::facts::{Facts, Identity};
use crate::inventory::read_text;
use crate::model::{Cluster, Procedure};
use crate::plan::{Op, Plan};
use crate::support::{digest, files, yaml};

const IGNORED: [&str; 3] = ["/.kubelift/", "/kubeconfig", "/cluster_finalized.yaml"];

/// Identifies a run in the local logs, the hosts' logs and the history.
pub fn run_id() -> Result<String> {
    Ok(format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"), digest::random(3)?))
}

/// Writes the finalized inventory and the plan, and opens the log.
pub fn begin(session: &Session<'_>, id: &str, cluster: &Cluster, plan: &Plan) -> Result<()> {
    let beside = session.inventory.dir();

    keep_out_of_git(session)?;
    let finalized = beside.join("cluster_finalized.yaml");
    // The operator may use cluster_finalized.yaml itself as the inventory. Never overwrite the inventory.
    if session.inventory.path().file_name() != finalized.file_name() {
        files::replace(&finalized, yaml::emit(&cluster.finalized).as_bytes(), Some(0o600))?;
    }
    if !plan.jobs.is_empty() {
        let dir = beside.join(".kubelift/runs").join(id);
        private_dir(&dir)?;
        files::replace(&dir.join("plan.json"), &serde_json::to_vec_pretty(plan)?, Some(0o600))?;
        session.log.copy_to(
            File::create(dir.join("log.jsonl")).with_context(|| format!("cannot write in {}", dir.display()))?,
        );
    }
    Ok(())
}

/// Adds the files that hold credentials to .gitignore, before any of them is written. Existing rules are kept.
pub fn keep_out_of_git(session: &Session<'_>) -> Result<()> {
    let path = session.inventory.dir().join(".gitignore");
    let present = match std::fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let text = String::from_utf8_lossy(&present);
    let is_there = |rule: &&str| text.lines().any(|line| line.trim().trim_matches('/') == rule.trim_matches('/'));
    let absent: String = IGNORED.into_iter().filter(|rule| !is_there(rule)).map(|rule| format!("{rule}\n")).collect();
    if absent.is_empty() {
        return Ok(());
    }
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    let rules = format!("{gap}# kubelift keeps the cluster's credentials and backups here.\n{absent}");
    files::replace(&path, &[&present, rules.as_bytes()].concat(), None)
}

/// Writes `kubeconfig` beside the inventory. If an unrelated file has that name, writes under .kubelift/ instead.
pub fn keep_kubeconfig(session: &Session<'_>, kubeconfig: &Value) -> Result<PathBuf> {
    let ca = kubeconfig::authority(kubeconfig, &session.described)
        .context("the kubeconfig names no certificate authority")?;
    let [usual, spare] = kubeconfig_paths(session, &ca);
    let is_free = usual.metadata().map_or(true, |file| file.is_file() && file.len() == 0)
        || is_our_kubeconfig(&usual, session, &ca);
    if !is_free {
        session
            .log
            .info(&format!("{} is not kubelift's kubeconfig for this cluster, and stays as it is", usual.display()));
        private_dir(&session.inventory.dir().join(".kubelift"))?;
    }
    let path = if is_free { usual } else { spare };
    files::replace(&path, yaml::emit(kubeconfig).as_bytes(), Some(0o600))?;
    Ok(path)
}

/// Every kubeconfig that `keep_kubeconfig` may have written here, for any cluster.
pub fn kubeconfigs(session: &Session<'_>) -> impl Iterator<Item = Value> {
    let dir = session.inventory.dir();
    let spares = dir.join(".kubelift").read_dir().into_iter().flatten().flatten();
    let spares = spares.filter(|entry| entry.file_name().to_string_lossy().starts_with("kubeconfig-"));
    [dir.join("kubeconfig")].into_iter().chain(spares.map(|entry| entry.path())).filter_map(|path| read_yaml(&path))
}

/// After a reset the kubeconfig is useless, and would keep the next cluster's kubeconfig from taking its name.
pub fn remove_kubeconfig(session: &Session<'_>, facts: &Facts) -> Result<()> {
    let Some(ca) = Identity::observed(&session.described, facts, Procedure::Reset).ca else { return Ok(()) };
    for path in kubeconfig_paths(session, &ca).iter().filter(|path| is_our_kubeconfig(path, session, &ca)) {
        std::fs::remove_file(files::follow_links(path)?)
            .with_context(|| format!("cannot delete {}", path.display()))?;
    }
    Ok(())
}

fn kubeconfig_paths(session: &Session<'_>, ca: &str) -> [PathBuf; 2] {
    ["kubeconfig".into(), format!(".kubelift/kubeconfig-{ca:.8}")].map(|name| session.inventory.dir().join(name))
}

fn is_our_kubeconfig(path: &Path, session: &Session<'_>, ca: &str) -> bool {
    read_yaml(path).and_then(|found| kubeconfig::authority(&found, &session.described)).is_some_and(|found| found == ca)
}

fn read_yaml(path: &Path) -> Option<Value> {
    path.is_file().then(|| serde_yaml::from_str(&read_text(path).ok()?).ok()).flatten()
}

pub fn render(plan: &Plan, dir: &Path) -> Result<()> {
    for step in plan.steps() {
        let Op::Write(file) = &step.op else { continue };
        let path = dir.join(step.on.as_str()).join(file.path.trim_start_matches('/'));
        private_dir(path.parent().unwrap_or(dir))?;
        let content = kubeadm_config::with_placeholders(&file.content);
        // Skips the fsync of `files::replace`, because there may be thousands of files.
        let write = || {
            let mut file = File::create(&path)?;
            file.set_permissions(Permissions::from_mode(0o600))?;
            file.write_all(content.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

pub fn private_dir(dir: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .with_context(|| format!("cannot create {}", dir.display()))
}
