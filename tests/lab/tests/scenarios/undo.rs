//! Checks of `kubelift upgrade --trial` and `--rollback`.

use crate::scenario::Scenario;
use crate::{backup, checks, maintenance, upgrade};
use anyhow::{Result, ensure};
use lab::{DEFAULT_VERSION, NEXT_VERSION};
use serde_json::Value;
use std::fs;

const KUBELETS: &str = "systemctl show -p InvocationID kubelet && kubelet --version";

fn every_api_server_says(s: &Scenario, version: &str, emulated_minor: &str) -> Result<()> {
    for master in s.lab.hosts("master")? {
        let own = format!("--server https://{}:6443 get --raw /version", master.address);
        let said: Value = serde_json::from_str(&master.kubectl(&own)?)?;
        let is_right = said["gitVersion"] == format!("v{version}") && said["emulationMinor"] == emulated_minor;
        ensure!(is_right, "{} says {said:#}", master.name);
    }
    Ok(())
}

fn is_back_at(s: &Scenario, version: &str) -> Result<()> {
    let inventory = fs::read_to_string(s.lab.inventory())?;
    ensure!(inventory.contains(&format!("kubernetesVersion: v{version}\n")), "cluster.yaml says:\n{inventory}");
    s.lab.check_version(version)?;
    s.chaos().is_sound("upgrade")?;
    s.run("upgrade --rollback --dry-run --exit-code", 0)?;
    maintenance::is_healthy(s)
}

/// These plans have so few steps that chance alone would miss the restarts.
fn through_kills(s: &Scenario, command: &str) -> Result<()> {
    s.kubelift.spawn(&s.lab, &format!("{command} -y"))?.kill_when(&s.lab.hosts("master")?, upgrade::SWAPPING)?;
    s.chaos().finishes(command, 2, 0)
}

pub fn trial(s: &Scenario) -> Result<()> {
    let (worker, command) = (s.lab.host("worker-2")?, format!("upgrade --to {NEXT_VERSION} --trial"));
    let before = worker.sh(KUBELETS)?;
    s.is_unnoticed(|| through_kills(s, &command))?;
    ensure!(worker.sh(KUBELETS)? == before, "a kubelet has moved");
    upgrade::refused(s, &format!("upgrade --to {DEFAULT_VERSION} -y"), &["is on trial", "--rollback"])?;
    s.kubectl("create configmap in-the-trial")?;
    every_api_server_says(s, NEXT_VERSION, "33")
}

pub fn rollback_of_the_trial(s: &Scenario) -> Result<()> {
    s.is_unnoticed(|| through_kills(s, "upgrade --rollback"))?;
    s.kubectl("get configmap in-the-trial")?;
    every_api_server_says(s, DEFAULT_VERSION, "33").and_then(|()| is_back_at(s, DEFAULT_VERSION))
}

/// Without kills and probes, so that CI has time for it.
pub fn a_trial_is_rolled_back(s: &Scenario) -> Result<()> {
    s.run(&upgrade::command("--trial -y"), 0)?;
    every_api_server_says(s, NEXT_VERSION, "33")?;
    s.kubectl("create configmap in-the-trial")?;
    s.run("upgrade --rollback -y", 0)?;
    s.kubectl("get configmap in-the-trial")?;
    every_api_server_says(s, DEFAULT_VERSION, "33")?;
    s.run("upgrade --rollback --dry-run --exit-code", 0).map(drop)
}

pub fn second_trial_is_completed(s: &Scenario) -> Result<()> {
    s.is_unnoticed(|| {
        s.run(&upgrade::command("--trial -y"), 0)?;
        s.chaos().finishes("upgrade", 2, 0)
    })?;
    every_api_server_says(s, NEXT_VERSION, "34")?;
    upgrade::is_complete(s).and_then(|()| backup::is_whole(s))
}

pub fn full_rollback(s: &Scenario) -> Result<()> {
    s.kubectl("create configmap after-the-upgrade")?;
    upgrade::refused(s, &format!("upgrade --to {DEFAULT_VERSION} -y"), &["upgrade --rollback"])?;
    upgrade::refused(s, "upgrade --rollback -y", &["loses every write since", "--allow-data-loss"])?;
    let command = "upgrade --rollback --allow-data-loss";
    let start = || s.kubelift.spawn(&s.lab, &format!("{command} -y"));
    start()?.kill_when(&s.lab.hosts("master")?, "test -e /var/lib/kubelift/pending/restore")?;
    let (workers, is_back) = (s.lab.hosts("worker")?, format!("kubelet --version | grep {DEFAULT_VERSION}"));
    // If the kill has left the API down, the plan cannot announce that the client, which is pinned to its node, stops.
    if let Err(stopped) = start()?.kill_when(&workers, &is_back) {
        let said = format!("{stopped:#}");
        ensure!(said.contains("cannot say what the workers' drains do") && said.contains("has room for"), "{said}");
        let plan = start()?.kill_when(&workers, &is_back)?.stdout;
        ensure!(plan.contains("down: Deployment default/client"), "{plan}");
    }
    s.chaos().finishes(command, 1, 0)?;
    let maps = s.kubectl("get configmaps -o name")?;
    ensure!(maps.contains("in-the-trial") && !maps.contains("after-the-upgrade"), "{maps}");
    is_back_at(s, DEFAULT_VERSION).and_then(|()| s.lab.check_pod_network("worker-1", "master-2"))
}

pub fn patch_rollback(s: &Scenario) -> Result<()> {
    upgrade::refused(s, &upgrade::command("--trial -y"), &["a patch release needs no trial"])?;
    upgrade::upgrades(s)?;
    s.kubectl("create configmap after-the-upgrade")?;
    s.run("upgrade --rollback -y", 0)?;
    s.kubectl("get configmap after-the-upgrade")?;
    is_back_at(s, "1.34.0").and_then(|()| checks::every_master_votes(s))
}
