//! Checks of the lease and of Ctrl-C. A package manager that never ends keeps each deploy at its first long step.

use crate::scenario::Scenario;
use anyhow::{Result, ensure};
use lab::{Running, eventually};

const BLOCKED: &str = "waiting for the package manager";
const AT_REST: &str = "Waiting for a step of an earlier run";

fn start(s: &Scenario, flags: &str, until: &str) -> Result<Running> {
    let mut run = s.kubelift.spawn(&s.lab, &format!("deploy -y {flags}"))?;
    run.until_it_says(until)?;
    Ok(run)
}

fn no_ssh_is_left(s: &Scenario) -> Result<()> {
    eventually("every ssh to end", 2, || {
        let left = s.lab.kubelifts_ssh()?;
        ensure!(left.is_empty(), "{left:?}");
        Ok(())
    })
}

/// A stopped process is to the hosts what a closed laptop is.
pub fn one_run_at_a_time(s: &Scenario) -> Result<()> {
    let hosts = s.lab.hosts("")?;
    let hold = "systemd-run --quiet --unit updates apt-get -o 'APT::Update::Pre-Invoke::=sleep 900' update";
    hosts.iter().try_for_each(|host| host.sh(hold).map(drop))?;
    let mut first = start(s, "", BLOCKED)?;
    ensure!(first.said().contains("(apt-get)"), "the lock's holder is not named:\n{}", first.said());
    ensure!(!s.lab.kubelifts_ssh()?.is_empty(), "the check for ssh processes finds none");

    let (said, holder) = (s.run("deploy -y", 1)?.stderr, format!("process {},", first.id()));
    ensure!(said.contains(&holder), "{said}");
    s.run("deploy --dry-run", 0)?;
    s.run("status", 0)?;

    let mut second = start(s, "--wait", &holder)?;
    first.signal("STOP")?;
    second.until_it_says(AT_REST)?;
    second.kill()?;
    first.signal("CONT")?;
    let before = first.said().lines().count();
    // Only this host's step ends, so the others are still there to be interrupted.
    s.lab.host("master-3")?.sh("systemctl stop updates")?;
    first.until_it_says(": failed")?;

    first.signal("INT")?;
    first.until_it_says("no new step starts")?;
    ensure!(first.is_running()? && first.said().contains("\n  master-1: Install packages"), "{}", first.said());
    let started =
        first.said().lines().skip(before).any(|line| line.starts_with("master-3: Write") && !line.ends_with("failed"));
    ensure!(!started, "a step began without the lease:\n{}", first.said());
    first.signal("INT")?;
    ensure!(first.wait()?.code == Some(130), "the second Ctrl-C did not end it with 130");
    no_ssh_is_left(s)
}

pub fn a_kill_frees_it(s: &Scenario) -> Result<()> {
    for _ in 0..2 {
        start(s, "", AT_REST)?.kill()?;
    }
    no_ssh_is_left(s)
}
