//! Checks of `kubelift reset`.

use crate::scenario::Scenario;
use anyhow::{Result, ensure};
use lab::{Host, Run};
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

const BARE: &str = include_str!("files/bare.sh");
/// What `kubeadm reset` would remove.
const STRAYS: [&str; 3] = ["/var/lib/etcd/stray", "/etc/kubernetes/pki/own.key", "/etc/kubernetes/manifests/.own.yaml"];

/// The operator's own, within the pod range.
const STATIC_ROUTE: &str = "10.129.7.0/24 via 192.0.2.1";

fn record(s: &Scenario, host: &Host) -> PathBuf {
    s.lab.folder().join(format!("../bare-{}", host.name))
}

pub fn note_bare_hosts(s: &Scenario) -> Result<()> {
    s.lab.hosts("")?.iter().try_for_each(|host| Ok(fs::write(record(s, host), host.sh(BARE)?)?))
}

pub fn is_bare(s: &Scenario, host: &Host) -> Result<()> {
    let (before, after) = (fs::read_to_string(record(s, host))?, host.sh(BARE)?);
    // A wiped host has the first two anew, and SELinux's booleans stay.
    let may_differ = |line: &&str| ["ssh_host_", "machine-id", "/etc/selinux/"].iter().any(|it| line.contains(it));
    let lines =
        |text: &str| -> BTreeSet<String> { text.lines().filter(|line| !may_differ(line)).map(String::from).collect() };
    let changed = Vec::from_iter(lines(&before).symmetric_difference(&lines(&after)).cloned());
    ensure!(changed.is_empty(), "{} differs from a bare host in {changed:#?}", host.name);
    Ok(())
}

pub fn leaves_them_bare(s: &Scenario) -> Result<()> {
    s.run("reset -y", 0)?;
    s.lab.hosts("")?.iter().try_for_each(|host| is_bare(s, host))
}

pub fn leaves_only_what_is_not_ours(s: &Scenario) -> Result<()> {
    let master = s.lab.host("master-1")?;
    STRAYS.iter().try_for_each(|path| master.write(path, "the operator's\n"))?;
    let said = s.run("reset", 2)?.stderr;
    ensure!(said.contains("nothing was changed"), "{said}");
    master.ip(&format!("route add {STATIC_ROUTE}\naddress add 10.130.0.1/24 dev eth0\n"))?;
    s.run("reset -y", 0)?;
    let routes = master.on_its_network("ip route show root 10.128.0.0/14")?.run()?;
    let left = Vec::from_iter(routes.lines().filter_map(|route| route.split(" dev ").next()));
    ensure!(left == [STATIC_ROUTE, "10.130.0.0/24"], "in the pod range these routes are left:\n{routes}");
    master.ip(&format!("route delete {STATIC_ROUTE}\naddress delete 10.130.0.1/24 dev eth0\n"))?;
    master.sh(&format!("rm {}", STRAYS.join(" ")))?;
    for host in s.lab.hosts("")? {
        host.sh(&format!("rm -rf {}", crate::settings::KEYS))?;
        is_bare(s, &host)?;
    }
    s.run("reset --dry-run --exit-code", 0).map(drop)
}

pub fn cleans_up_a_failed_deploy(s: &Scenario) -> Result<()> {
    // Only the host can show that this setting is wrong, so the deploy gets as far as `kubeadm init`.
    let (good, bad) = ("  kubeadm_kubelet:\n", "  kubeadm_kubelet:\n    reservedSystemCPUs: '999'\n");
    s.lab.edit_inventory(good, bad)?;
    let said = s.run("deploy -y", 1)?.stderr;
    ensure!(said.contains("kubelift reset"), "{said}");
    leaves_them_bare(s)?;
    s.lab.edit_inventory(bad, good)
}
