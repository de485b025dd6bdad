//! What belongs to the machine itself, and so to no lab host.

use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The kernel counts this one up.
const MOVING: &str = "/proc/sys/kernel/ns_last_pid";

/// Every writable sysctl.
pub struct Settings(BTreeMap<PathBuf, String>);

impl Settings {
    pub fn read() -> Result<Self> {
        let (mut settings, mut folders) = (BTreeMap::new(), vec![PathBuf::from("/proc/sys")]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder)? {
                let path = entry?.path();
                if path.is_dir() {
                    folders.push(path);
                } else if !path.metadata()?.permissions().readonly() && path != Path::new(MOVING) {
                    // Some can only be written.
                    settings.insert(path.clone(), fs::read_to_string(path).unwrap_or_default());
                }
            }
        }
        Ok(Self(settings))
    }

    pub fn are_unchanged(&self) -> Result<()> {
        self.are_as_in(&Self::read()?)
    }

    fn are_as_in(&self, Self(later): &Self) -> Result<()> {
        let change = |(path, before): (&PathBuf, &String)| {
            let after = later.get(path).filter(|after| *after != before)?;
            Some(format!("{} from {} to {}", path.display(), before.trim(), after.trim()))
        };
        let changes: Vec<String> = self.0.iter().filter_map(change).collect();
        ensure!(changes.is_empty(), "the machine's own settings have changed: {}", changes.join("; "));
        Ok(())
    }
}

/// The folder of a process in the cgroup2 tree, which on cgroup v1 lies beside the controllers' trees.
pub fn cgroup_of(pid: &str) -> Result<PathBuf> {
    let (mounts, groups) =
        (fs::read_to_string("/proc/self/mounts")?, fs::read_to_string(format!("/proc/{pid}/cgroup"))?);
    let tree = mounts.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, point, "cgroup2", ..] if point.starts_with("/sys/fs/cgroup") => Some(Path::new(point)),
        _ => None,
    });
    let tree = tree.context("the lab needs cgroup2: mount it at /sys/fs/cgroup/unified")?;
    Ok(tree.join(groups.lines().find_map(|line| line.strip_prefix("0::/")).context("a process has no cgroup2")?))
}

/// This process is in another cgroup2 folder until it is dropped.
pub(crate) struct Visit {
    home: PathBuf,
}

impl Visit {
    pub fn to(cgroup: &Path) -> Result<Self> {
        let home = cgroup_of("self")?;
        enter(cgroup).map(|()| Self { home })
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        if let Err(error) = enter(&self.home) {
            eprintln!("lab: {error:#}");
        }
    }
}

fn enter(cgroup: &Path) -> Result<()> {
    fs::write(cgroup.join("cgroup.procs"), "0").with_context(|| format!("cannot enter {}", cgroup.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_setting_is_named() {
        let (before, mut after) = (Settings::read().unwrap(), Settings::read().unwrap());
        before.are_as_in(&after).unwrap();
        after.0.insert("/proc/sys/vm/swappiness".into(), "other".into());
        assert!(before.are_as_in(&after).unwrap_err().to_string().contains("vm/swappiness"));
    }
}
