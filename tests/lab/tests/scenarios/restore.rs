//! Checks of `kubelift backup` and `kubelift restore`.

use crate::checks;
use crate::scenario::Scenario;
use crate::upgrade::refused;
use anyhow::{Result, ensure};
use lab::eventually;
use std::fs;
use std::process::Command;

const SECRET: &str = "only-in-etcd";

pub fn takes_a_backup(s: &Scenario) -> Result<()> {
    s.kubectl(&format!("create secret generic kept --from-literal=word={SECRET}"))?;
    // Enough that the archive goes to the hosts in several pieces.
    for number in 1..=4 {
        s.lab.host("master-1")?.sh("head -c 900000 /dev/urandom >/tmp/ballast")?;
        s.kubectl(&format!("create configmap ballast-{number} --from-file=/tmp/ballast"))?;
    }
    s.run("backup cluster.yaml", 2)?;
    crate::safety::under_an_alarm(s, || s.run("backup backup.tar.gz", 0).map(drop))?;
    let archive = s.lab.folder().join("backup.tar.gz");
    let snapshot = Command::new("tar").arg("-xzOf").arg(archive).arg("etcd/snapshot.db").output()?;
    let text = String::from_utf8_lossy(&snapshot.stdout);
    ensure!(
        snapshot.status.success() && text.contains("/registry/secrets/default/kept"),
        "the snapshot lacks the Secret"
    );
    ensure!(!text.contains(SECRET), "the Secret is not encrypted at rest");
    s.kubectl("create configmap later")?;
    s.kubectl("delete secret kept")?;
    checks::nothing_to_deploy(s)
}

pub fn damaged_backup_is_refused(s: &Scenario) -> Result<()> {
    let mut bytes = fs::read(s.lab.folder().join("backup.tar.gz"))?;
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(s.lab.folder().join("damaged.tar.gz"), bytes)?;
    refused(s, "restore damaged.tar.gz -y", &["damaged"]).map(drop)
}

pub fn onto_wiped_masters(s: &Scenario) -> Result<()> {
    let seen = last_revision(s)?;
    s.lab.hosts("master")?.iter().try_for_each(|master| s.lab.wipe(&master.name))?;
    let said = s.run("deploy -y", 1)?.stderr;
    ensure!(said.contains("kubelift restore"), "{said}");
    s.run("restore backup.tar.gz -y", 0)?;
    is_restored(s, seen)
}

pub fn in_place_after_a_kill(s: &Scenario) -> Result<()> {
    let (seen, masters) = (last_revision(s)?, s.lab.hosts("master")?);
    s.kubelift
        .spawn(&s.lab, "restore backup.tar.gz -y")?
        .kill_when(&masters, "test -e /var/lib/kubelift/pending/restore")?;
    s.run("restore backup.tar.gz -y", 0)?;
    masters.iter().try_for_each(|master| master.sh("ls /var/lib/kubelift/aside/*/member/snap/db").map(drop))?;
    is_restored(s, seen)
}

fn last_revision(s: &Scenario) -> Result<u64> {
    Ok(s.kubectl("get configmap later -o jsonpath={.metadata.resourceVersion}")?.parse()?)
}

fn is_restored(s: &Scenario, seen: u64) -> Result<()> {
    let word = s.kubectl("get secret kept -o jsonpath={.data.word} | base64 -d")?;
    let maps = s.kubectl("get configmaps -o name")?;
    ensure!(word == SECRET && maps.contains("ballast-4") && !maps.contains("later"), "{word}\n{maps}");
    let watch =
        s.kubectl(&format!("get --raw '/api/v1/configmaps?watch=1&timeoutSeconds=3&resourceVersion={seen}'"))?;
    ensure!(watch.contains("\"code\":410"), "a watcher from before would go on: {watch:.400}");
    eventually("the cluster to be ready", 180, || s.lab.wait_until_ready())?;
    checks::every_master_votes(s)?;
    checks::kubeconfig_works(s)?;
    checks::nothing_to_deploy(s)
}
