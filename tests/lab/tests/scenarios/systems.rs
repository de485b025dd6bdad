//! Other systems than the default, and hosts that have a past.

use crate::scenario::{Check, Scenario, scenario};
use crate::{access, certificates, checks, deploy, reset, upgrade};
use anyhow::{Result, ensure};
use lab::{Layout, Os};

const SWAP: &str = "/swap.img none swap sw 0 0";
const CONTAINERD: &str = "/etc/containerd/config.toml";

pub fn add_swap(s: &Scenario) -> Result<()> {
    s.lab.host("master-1")?.sh(&format!("echo '{SWAP}' >>/etc/fstab")).map(drop)
}

/// A container has no swap of its own, so this only looks at what a boot would do.
pub fn swap_stays_off(s: &Scenario) -> Result<()> {
    let said = s.lab.host("master-1")?.sh("grep swap.img /etc/fstab; systemctl show -p ExecStartPre kubelet")?;
    let ran = said.lines().any(|line| line.contains("swapoff --all") && line.contains("status=0"));
    ensure!(said.starts_with(&format!("# kubelift: {SWAP}\n")) && ran, "{said}");
    Ok(())
}

pub fn clones_are_named(s: &Scenario) -> Result<()> {
    let (worker, id) = (s.lab.host("worker-1")?, s.lab.host("master-2")?.sh("cat /etc/machine-id")?);
    let own = worker.sh(&format!("cat /etc/machine-id && echo {id} >/etc/machine-id"))?;
    s.refused("deploy -y", checks::DISK, &["master-2, worker-1: these hosts have the same /etc/machine-id"])?;
    worker.sh(&format!("echo {own} >/etc/machine-id")).map(drop)
}

/// As NVIDIA's toolkit does up to 1.17, which also drops the comments.
fn an_added_runtime_stays(s: &Scenario) -> Result<()> {
    let worker = s.lab.host("worker-1")?;
    let runtime =
        "[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.nvidia]\nruntime_type = \"io.containerd.runc.v2\"";
    worker.sh(&format!("sed -i '/^#/d' {CONTAINERD} && echo '{runtime}' >>{CONTAINERD}"))?;
    checks::nothing_to_deploy(s)?;
    worker.sh(&format!("sed -i '/restrict_oom_score_adj/d' {CONTAINERD}"))?;
    checks::deploys(s)?;
    let loaded = worker.sh("containerd config dump")?;
    ensure!(loaded.contains("runtimes.nvidia]") && loaded.contains("restrict_oom_score_adj = true"), "{loaded}");
    Ok(())
}

fn needs_a_password(s: &Scenario) -> Result<()> {
    s.lab.hosts("")?.iter().try_for_each(access::add_ops)?;
    s.lab.edit_inventory("username: lab", "username: ops\n  password: wrong")?;
    let said = s.run("deploy -y", 1)?.stderr;
    ensure!(said.contains("check KUBELIFT_SUDO_PASSWORD"), "{said}");
    s.lab.edit_inventory("password: wrong", &format!("password: '{}'", access::PASSWORD))
}

const LIFE: &[Check] = &[
    ("the login needs a password for sudo", needs_a_password),
    ("the hosts are bare", reset::note_bare_hosts),
    ("it deploys", checks::deploys),
    ("a second deploy does nothing", checks::second_deploy_does_nothing),
    ("a runtime that another tool adds to containerd stays", an_added_runtime_stays),
    ("it upgrades", upgrade::upgrades),
    ("the worker survives a reboot", |s| deploy::reboot_and_wait(s, &s.lab.host("worker-1")?)),
    ("pods reach each other by name", |s| s.lab.check_pod_network("worker-1", "master-1")),
    ("certificates are renewed", certificates::are_renewed),
    ("a reset leaves only what is not ours", reset::leaves_only_what_is_not_ours),
];

/// Left out of CI, and run by `tests/run --long`.
mod long {
    use super::*;

    #[test]
    #[ignore = "needs root and the lab"]
    fn on_debian12() -> Result<()> {
        scenario(Layout { os: Os::Debian12, ..Layout::new(1, 1) }, LIFE)
    }

    #[test]
    #[ignore = "needs root and the lab"]
    fn on_debian14() -> Result<()> {
        scenario(Layout { os: Os::Debian14, ..Layout::new(1, 1) }, LIFE)
    }
}
