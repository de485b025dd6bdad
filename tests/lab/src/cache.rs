//! What the lab fetches and builds once. An entry's name holds a digest of its recipe and inputs.
//! Several labs may share the cache, also with different recipes.

use crate::{ETCD_TAG, HELM_VERSION, Layout, Os, VERSIONS};
use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

const KEPT_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);

/// Files by name. The first is the script; it finds the others in `$SOURCES`.
type Recipe = &'static [(&'static str, &'static str)];

macro_rules! recipe {
    ($($file:literal),+) => { &[$(($file, include_str!(concat!("../recipes/", $file)))),+] };
}

const DEBIAN: Recipe = recipe!("debian.sh");
const KUBERNETES: Recipe = recipe!("kubernetes.sh");
const ADDONS: Recipe = recipe!("addons.sh");
const CONTAINERD: Recipe = recipe!("containerd.sh");
const ETCD: Recipe = recipe!("etcd.sh", "images.sh");
const MIRROR: Recipe = recipe!("mirror.sh", "images.sh", "pause.c", "filter.c", "start-coredns.sh", "registry.yaml");

pub struct Artifacts {
    /// The disk of a bare host.
    pub rootfs: PathBuf,
    /// That of a virtual machine, if the lab has one.
    pub vm_rootfs: Option<PathBuf>,
    /// The root folder of the file server and the registry, in layers from the top.
    pub served: Vec<String>,
    pub helm: PathBuf,
}

/// Builds whatever is missing.
pub fn build(folder: &Path, layout: &Layout) -> Result<Artifacts> {
    let cache = Cache::open(folder)?;
    let system = |os: Os| cache.entry(os.suite(), DEBIAN, &[os.suite().into()]);
    let (debian, hosts) = (system(Os::Debian13)?, system(layout.os)?);
    let suite = layout.os.suite();
    let vm = (layout.vms > 0).then(|| cache.entry(&format!("{suite}-vm"), DEBIAN, &[suite.into(), "vm".into()]));
    let vm = vm.transpose()?;
    let addons = cache.entry("addons", ADDONS, &[HELM_VERSION.into()])?;
    let mut inputs = vec![debian, addons.clone(), HELM_VERSION.into(), ETCD_TAG.into()];
    for version in VERSIONS {
        let binaries = cache.kubernetes(version)?;
        inputs.push(format!("{version}={binaries}"));
    }
    let mut served = Vec::from_iter([&hosts].into_iter().chain(&vm).map(|entry| format!("{entry}/served")));
    if matches!(layout.os, Os::Debian14) {
        served.push(cache.entry("late-etcd", ETCD, std::slice::from_ref(&hosts))?);
    }
    served.push(cache.entry("mirror", MIRROR, &inputs)?);
    Ok(Artifacts {
        rootfs: Path::new(&hosts).join("rootfs"),
        vm_rootfs: vm.map(|entry| Path::new(&entry).join("rootfs")),
        served,
        helm: Path::new(&addons).join("helm"),
    })
}

/// The folder of one version's binaries.
pub fn kubernetes(folder: &Path, version: &str) -> Result<PathBuf> {
    Ok(Cache::open(folder)?.kubernetes(version)?.into())
}

/// An archive of Debian 14's containerd.
pub fn late_containerd(folder: &Path) -> Result<PathBuf> {
    let (cache, suite) = (Cache::open(folder)?, Os::Debian14.suite());
    let entry = cache.entry("late-containerd", CONTAINERD, &[cache.entry(suite, DEBIAN, &[suite.into()])?])?;
    Ok(Path::new(&entry).join("containerd.tar.gz"))
}

struct Cache<'a> {
    folder: &'a Path,
    lock: File,
}

impl<'a> Cache<'a> {
    fn open(folder: &'a Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let cache = Self { folder, lock: File::create(folder.join("lock"))? };
        cache.lock.lock()?;
        Ok(cache)
    }

    fn kubernetes(&self, version: &str) -> Result<String> {
        self.entry(&format!("kubernetes-{version}"), KUBERNETES, &[version.into()])
    }

    /// The entry's path, after running its recipe if need be. It appears only when complete.
    fn entry(&self, name: &str, recipe: Recipe, arguments: &[String]) -> Result<String> {
        // Some arguments are other entries, which are the same wherever the cache lies.
        let folder = self.folder.to_str().context("the cache's path is not UTF-8")?;
        let digest = Sha256::digest(format!("{recipe:?}{arguments:?}").replace(folder, ""));
        let key: String = digest[..6].iter().map(|byte| format!("{byte:02x}")).collect();
        let versions = self.folder.join(name);
        let entry = versions.join(key);
        if !entry.exists() {
            eprintln!("lab: building {name} (once)");
            remove_unused(&versions)?;
            let (sources, partial) = (versions.join("sources"), versions.join("partial"));
            fs::create_dir_all(&sources)?;
            fs::create_dir(&partial)?;
            for (file, text) in recipe {
                fs::write(sources.join(file), text)?;
            }
            // In a mount namespace of its own, a killed recipe leaves no mount behind.
            let status = Command::new("unshare")
                .args(["--mount", "sh", "-c", r#"umask 022 && exec bash "$@""#, "-"])
                .arg(sources.join(recipe[0].0))
                .args(arguments)
                .env("SOURCES", &sources)
                .current_dir(&partial)
                .stdin(self.lock.try_clone()?) // a recipe that outlives us keeps the lock
                .stdout(std::io::stderr())
                .status()?;
            ensure!(status.success(), "building {name} failed (tests/lab/setup installs what the lab needs)");
            fs::rename(partial, &entry)?;
        }
        File::open(&entry)?.set_modified(SystemTime::now())?;
        Ok(entry.display().to_string())
    }
}

/// Removes what an unfinished build has left, and old entries. Another lab may be serving an entry that was used lately.
fn remove_unused(versions: &Path) -> Result<()> {
    for entry in fs::read_dir(versions).into_iter().flatten() {
        let entry = entry?;
        let is_old = entry.metadata()?.modified()?.elapsed().is_ok_and(|unused| unused > KEPT_UNUSED);
        if is_old || ["sources", "partial"].iter().any(|name| entry.file_name() == *name) {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_miss_keeps_the_entries_that_were_used_lately() {
        let versions = tempfile::tempdir().unwrap();
        let path = |name| versions.path().join(name);
        ["served", "old", "partial"].into_iter().for_each(|name| fs::create_dir(path(name)).unwrap());
        File::open(path("old")).unwrap().set_modified(SystemTime::now() - 2 * KEPT_UNUSED).unwrap();
        remove_unused(versions.path()).unwrap();
        assert_eq!(["served", "old", "partial"].map(|name| path(name).exists()), [true, false, false]);
    }
}
