//! Backups as files, read with tar and age.

use crate::checks::sha256;
use crate::scenario::Scenario;
use anyhow::{Context, Result, ensure};
use lab::Run;
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn is_whole(s: &Scenario) -> Result<()> {
    let mut archives: Vec<PathBuf> = Vec::new();
    for entry in fs::read_dir(s.lab.folder().join(".kubelift/backups"))? {
        archives.push(entry?.path());
    }
    ensure!(!archives.is_empty(), "there is no backup");
    archives.iter().try_for_each(|archive| check(s, archive).with_context(|| archive.display().to_string()))
}

pub fn encrypted_and_pruned(s: &Scenario) -> Result<()> {
    let (identity, folder) = (s.lab.folder().join("identity"), s.lab.folder().join("nightly"));
    Command::new("age-keygen").arg("-o").arg(&identity).run()?;
    let recipient = Command::new("age-keygen").arg("-y").arg(&identity).run()?;
    s.kubectl("create configmap in-the-backup")?;
    fs::create_dir(&folder).and_then(|()| fs::write(folder.join("own.tar.gz"), ""))?;
    for _ in 0..3 {
        s.run(&format!("backup nightly --keep 2 --encrypt-to {recipient}"), 0)?;
    }
    let names = Command::new("ls").arg(&folder).run()?;
    let ours = Vec::from_iter(names.lines().filter(|name| name.ends_with(".tar.gz.age")));
    ensure!(ours.len() == 2 && names.lines().count() == 3, "{names}");
    let mut list = Command::new("sh");
    list.args(["-c", "age -d -i identity nightly/$0 | tar -tz etcd/snapshot.db", ours[1]]);
    list.current_dir(s.lab.folder()).run()?;

    s.kubectl("delete configmap in-the-backup")?;
    let said = s.kubelift.spawn(&s.lab, &format!("restore nightly/{} -y", ours[1]))?.wait()?;
    ensure!(said.code != Some(0) && said.stderr.contains("--identity"), "{}", said.text());
    s.run(&format!("restore nightly/{} --identity identity -y", ours[1]), 0)?;
    s.kubectl("get configmap in-the-backup").map(drop)
}

fn check(s: &Scenario, archive: &Path) -> Result<()> {
    let name = archive.strip_prefix(s.lab.folder())?.to_string_lossy();
    ensure!(name.ends_with(".tar.gz") && s.lab.kubelift_output().contains(&*name), "no run told of this file");
    let mode = fs::metadata(archive)?.permissions().mode() & 0o777;
    ensure!(mode == 0o600, "it has mode {mode:o}");

    let mut members = members(archive)?;
    let index: Value = serde_json::from_slice(&members.remove("backup.json").context("no backup.json")?)?;
    let sums: Value = members.iter().map(|(name, bytes)| (name.as_str(), sha256(bytes))).collect();
    ensure!(index["format"] == 1 && index["sha256"] == sums, "it holds {sums:#}, but says {index:#}");

    let member = |name: &str| members.get(name).with_context(|| format!("no {name}"));
    ensure!(String::from_utf8_lossy(member("cluster.yaml")?).contains("k8s.lab.test"), "not the inventory");
    // An upgrade that is resumed finds control planes of two versions.
    let manifest = String::from_utf8_lossy(member("files/etc/kubernetes/manifests/kube-apiserver.yaml")?);
    let version = manifest.split("/kube-apiserver:").nth(1).and_then(|rest| rest.lines().next()).context("no image")?;
    ensure!(name.contains(version), "its name does not say that it holds a manifest of {version}");
    let key = s.lab.host("master-1")?.sh("cat /etc/kubernetes/pki/ca.key")?;
    ensure!(member("files/etc/kubernetes/pki/ca.key")?.trim_ascii_end() == key.as_bytes(), "not the cluster's CA key");
    // etcd ends a snapshot with its hash, and restores none without.
    let (database, hash) = member("etcd/snapshot.db")?.split_last_chunk::<32>().context("the snapshot is empty")?;
    ensure!(Sha256::digest(database)[..] == hash[..], "the snapshot does not match its own hash");
    Ok(())
}

fn members(archive: &Path) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut members = BTreeMap::new();
    for name in Command::new("tar").arg("-tzf").arg(archive).run()?.lines().filter(|name| !name.ends_with('/')) {
        let output = Command::new("tar").arg("-xzOf").arg(archive).arg(name).output()?;
        ensure!(output.status.success(), "tar cannot read {name}");
        members.insert(name.to_owned(), output.stdout);
    }
    Ok(members)
}
