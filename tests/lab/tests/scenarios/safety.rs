//! Checks that nothing healthy or foreign is destroyed, whatever the marks, etcd or the network say.

use crate::checks::{self, PROCESSES, items};
use crate::scenario::Scenario;
use crate::upgrade::{self, refused};
use anyhow::{Result, ensure};
use lab::eventually;
use serde_json::json;

const JOIN: &str = "/var/lib/kubelift/pending/join";
const OWN_FILES: [&str; 2] = ["/etc/kubernetes/pki/own.key", "/etc/kubernetes/manifests/.own.yaml"];
const ETCD: &str = "      local:\n";

pub fn put_own_files(s: &Scenario, name: &str) -> Result<()> {
    OWN_FILES.iter().try_for_each(|path| s.lab.host(name)?.write(path, "the operator's\n"))
}

pub fn own_files_remain(s: &Scenario, name: &str) -> Result<()> {
    s.lab.host(name)?.sh(&format!("rm {}", OWN_FILES.join(" "))).map(drop)
}

pub fn stale_marks_are_only_cleared(s: &Scenario) -> Result<()> {
    let hosts = s.lab.nodes()?;
    hosts.iter().try_for_each(|host| host.write(JOIN, ""))?;
    put_own_files(s, "master-2")?;
    let run = s.unchanged(PROCESSES, || s.json("deploy -y -o json"))?;
    let mut steps = items(&run["plan"]["jobs"]).flat_map(|job| items(&job["steps"]));
    ensure!(steps.all(|step| step["effect"] == "changes"), "{run:#}");
    hosts.iter().try_for_each(|host| host.sh(&format!("test ! -e {JOIN}")).map(drop))?;
    own_files_remain(s, "master-2")
}

pub fn an_unstarted_voter_stops_a_restart(s: &Scenario) -> Result<()> {
    let (master, flag) = (s.lab.host("master-1")?, format!("{ETCD}        extraArgs: {{snapshot-count: '9000'}}\n"));
    let add = || master.etcd("cluster/member/add", &json!({ "peerURLs": ["https://127.0.0.1:2390"] }));
    let added = eventually("etcd to take a member", 30, add)?;
    s.lab.edit_inventory(ETCD, &flag)?;
    refused(s, "deploy -y", &["127.0.0.1:2390 has never started", "etcdctl member remove"])?;
    s.lab.edit_inventory(&flag, ETCD)?;
    let status = s.run("status", 0)?.stdout;
    ensure!(status.contains("127.0.0.1:2390 has never started"), "{status}");
    master.etcd("cluster/member/remove", &json!({ "ID": added["member"]["ID"] })).map(drop)
}

/// Does `work` while etcd says that it is out of space.
pub fn under_an_alarm(s: &Scenario, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let master = s.lab.host("master-1")?;
    let id = master.etcd("maintenance/status", &json!({}))?["header"]["member_id"].take();
    let alarm =
        |action| master.etcd("maintenance/alarm", &json!({ "action": action, "memberID": id, "alarm": "NOSPACE" }));
    alarm("ACTIVATE")?;
    let said = [s.run("status", 0)?.stdout, s.run(&upgrade::command("--dry-run"), 1)?.stderr];
    ensure!(said.iter().all(|text| text.contains("alarm NOSPACE")), "{said:#?}");
    work()?;
    alarm("DEACTIVATE").map(drop)
}

pub fn a_restore_into_another_directory_is_refused(s: &Scenario) -> Result<()> {
    let moved = format!("{ETCD}        dataDir: /srv/elsewhere\n");
    s.lab.edit_inventory(ETCD, &moved)?;
    refused(s, "restore backup.tar.gz -y", &["dataDir cannot change"])?;
    s.lab.edit_inventory(&moved, ETCD)
}

pub fn an_unreachable_master_is_not_taken_for_dead(s: &Scenario) -> Result<()> {
    let master = s.lab.host("master-3")?;
    master.cut_off(true)?;
    let said = s.run("remove-node master-3 -y", 1)?.stderr;
    let plan = s.json("remove-node master-3 --allow-unreachable --dry-run -o json")?;
    master.cut_off(false)?;
    ensure!(said.contains("--allow-unreachable"), "{said}");
    ensure!(items(&plan["jobs"]).any(|job| job["steps"][0]["op"]["task"]["type"] == "backup"), "{plan:#}");
    checks::every_master_votes(s)
}

pub fn a_lost_canary_stops_the_roll(s: &Scenario) -> Result<()> {
    let (canary, command) = (s.lab.host("worker-1")?, upgrade::command("--nodes worker-1 -y"));
    canary.cut_off(true)?;
    let absent = s.run(&command, 1)?.stderr;
    ensure!(absent.contains("canary") && absent.contains("Nothing was changed"), "{absent}");
    canary.cut_off(false)?;

    let mut run = s.kubelift.spawn(&s.lab, &command)?;
    run.until_it_says("as the cluster's version")?;
    canary.cut_off(true)?;
    let failed = run.wait()?;
    canary.cut_off(false)?;
    let other = upgrade::node(s, "worker-2")?;
    ensure!(failed.code == Some(1) && failed.stderr.contains("error: worker-1"), "{}", failed.stderr);
    ensure!(!upgrade::is_finished(&other) && other["spec"]["unschedulable"] != true, "worker-2 was touched: {other:#}");
    Ok(())
}

pub fn deploys_with_own_directories(s: &Scenario) -> Result<()> {
    s.lab.edit_inventory("  kubeadm:\n", "  kubeadm:\n    certificatesDir: /srv/pki\n")?;
    s.lab.edit_inventory(ETCD, &format!("{ETCD}        dataDir: /srv/etcd\n"))?;
    checks::deploys(s)?;
    s.lab
        .nodes()?
        .iter()
        .try_for_each(|host| host.sh("test -s /srv/pki/ca.crt -a ! -e /etc/kubernetes/pki/ca.crt").map(drop))?;
    checks::nothing_to_deploy(s)?;
    // Left out of the inventory, it keeps the cluster's value, which the workers have to show by themselves.
    s.lab.edit_inventory("    certificatesDir: /srv/pki\n", "")?;
    checks::nothing_to_deploy(s)?;
    s.lab.edit_inventory("  kubeadm:\n", "  kubeadm:\n    certificatesDir: /srv/pki\n")
}
