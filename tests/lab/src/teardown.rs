//! Removing a lab, whole or as a kill left it. Nothing is ended by name: runc checks the ids that it
//! recorded, and any other process is ours only if it sits in the lab's network namespace or cgroups.

use crate::Lab;
use crate::command::{Run, eventually};
use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

impl Lab {
    /// Leaves nothing but the build cache.
    pub fn down(&self) -> Result<()> {
        for name in self.names_in("runc")? {
            self.delete_container(&name)?;
        }
        remove_cgroups(&format!("{}*", self.cgroup_prefix()))?;
        eventually("the lab's servers to end", 30, || kill(&processes_in(&self.network())?))?;
        for mount in mounts_under(&self.state())?.iter().rev() {
            Command::new("umount").arg("--lazy").arg(mount).run()?;
        }
        if self.state().exists() {
            fs::remove_dir_all(self.state())?;
        }
        Ok(())
    }

    pub(crate) fn delete_container(&self, name: &str) -> Result<()> {
        // runc gives up on a host that is slow to die.
        eventually(&format!("{name} to stop"), 60, || self.runc().args(["delete", "--force", name]).run())?;
        remove_cgroups(&(self.cgroup_prefix() + name))
    }

    /// Tells this lab's cgroups from those of a lab in another folder.
    pub(crate) fn cgroup_prefix(&self) -> String {
        let digest = Sha256::digest(self.home.as_os_str().as_encoded_bytes());
        format!("kubelift-lab-{}-", digest[..4].iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    }
}

/// Succeeds once there is nothing left to kill.
pub(crate) fn kill(pids: &[String]) -> Result<()> {
    if !pids.is_empty() {
        Command::new("kill").arg("-KILL").args(pids).run()?;
    }
    ensure!(pids.is_empty(), "processes {pids:?} were still there");
    Ok(())
}

pub(crate) fn processes_in(namespace: &Path) -> Result<Vec<String>> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let Some(ours) = identity(namespace) else { return Ok(Vec::new()) };
    let names = fs::read_dir("/proc")?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    Ok(names
        .filter(|name| name.parse::<u32>().is_ok_and(|pid| pid != std::process::id()))
        .filter(|pid| identity(&Path::new("/proc").join(pid).join("ns/net")) == Some(ours))
        .collect())
}

/// Removes what runc did not get to record, or failed to remove.
fn remove_cgroups(name: &str) -> Result<()> {
    eventually("the lab's cgroups to empty", 30, || {
        let (top, below) = (format!("*/{name}"), format!("*/{name}/*"));
        let mut find = Command::new("find");
        find.args(["/sys/fs/cgroup", "-ignore_readdir_race", "-depth", "-type", "d"]);
        for cgroup in find.args(["(", "-path", &top, "-o", "-path", &below, ")"]).run()?.lines() {
            let members = fs::read_to_string(Path::new(cgroup).join("cgroup.procs"))?;
            // A member in another PID namespace is listed as 0, which `kill` takes for our own group.
            kill(&members.lines().filter(|pid| *pid != "0").map(String::from).collect::<Vec<_>>())?;
            fs::remove_dir(cgroup)?;
        }
        Ok(())
    })
}

fn mounts_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let table = fs::read_to_string("/proc/self/mounts")?;
    let points = table.lines().filter_map(|line| line.split(' ').nth(1));
    Ok(points.map(|point| PathBuf::from(point.replace("\\040", " "))).filter(|path| path.starts_with(folder)).collect())
}
