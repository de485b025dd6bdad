//! Other systems than the default, and hosts that have a past.

use crate::scenario::{Check, Scenario, scenario};
use crate::{access, certificates, checks, deploy, firewalls, reset, upgrade};
use anyhow::{Result, ensure};
use lab::{Host, Layout, Os, Stack, eventually};
use std::thread;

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

pub fn reach_in_both_families(s: &Scenario, client: &str, server: &str) -> Result<()> {
    s.lab.check_pod_network(client, server)?;
    let own = s.kubectl(&format!("get node {client} -o 'jsonpath={{.status.addresses[*].address}}'"))?;
    ensure!(own.contains("192.0.2.") && own.contains("2001:db8::"), "{client} has the addresses {own}");
    eventually("a pod to reach another over IPv6", 60, || {
        let pods = s.kubectl("get pods -l app=server -o 'jsonpath={.items[*].status.podIPs[1].ip}'")?;
        let answer = s.kubectl(&format!("exec deploy/client -- curl -6 -gfsS -m 3 'http://[{pods}]:8080'"))?;
        ensure!(answer == server, "the answer came from {answer:?}");
        Ok(())
    })
}

/// The usual way to prepare a host, after which the next boot would bring swap back.
fn swap_is_turned_off_by_hand(s: &Scenario) -> Result<()> {
    let had = s.lab.host("vm-1")?.sh("cat /proc/swaps && swapoff --all")?;
    ensure!(had.contains("/dev/vdb"), "it had no swap: {had}");
    Ok(())
}

fn runs_on_its_own_kernel(s: &Scenario) -> Result<()> {
    let look = "stat -f -c %T /sys/fs/cgroup; tail -n +2 /proc/swaps; ls /sys/module/br_netfilter/initstate; \
        grep -o cri-containerd.apparmor.d /sys/kernel/security/apparmor/profiles; ufw status | head -n 1";
    let said = s.lab.host("vm-1")?.sh(look)?;
    let right = "cgroup2fs\n/sys/module/br_netfilter/initstate\ncri-containerd.apparmor.d\nStatus: active";
    ensure!(said == right, "{said}");
    Ok(())
}

/// Only permissive, because Debian's policy lets no kubelet write its kubeconfig.
fn loads_selinux(s: &Scenario) -> Result<()> {
    let host = s.lab.host("vm-2")?;
    firewalls::install(&host, "debian-vm", "selinux-policy-default policycoreutils")?;
    host.sh("sync").and_then(|_| host.boot_with("security=selinux enforcing=0")).and_then(|()| host.reboot())?;
    host.sh("restorecon -RFx /").map(drop)
}

fn selinux_lets_haproxy_bind(s: &Scenario) -> Result<()> {
    let said = s.lab.host("vm-2")?.sh("getenforce && getsebool haproxy_bind_all_tcp_ports")?;
    ensure!(said == "Permissive\nhaproxy_bind_all_tcp_ports --> on", "{said}");
    Ok(())
}

fn workers(s: &Scenario) -> Result<Vec<Host<'_>>> {
    Ok(s.lab.nodes()?.into_iter().filter(|host| !host.name.starts_with("master")).collect())
}

/// Side by side, because a virtual machine takes minutes to boot.
fn workers_survive_a_reboot(s: &Scenario) -> Result<()> {
    let workers = workers(s)?;
    thread::scope(|scope| {
        let reboots = Vec::from_iter(workers.iter().map(|host| scope.spawn(|| deploy::reboot_and_wait(s, host))));
        reboots.into_iter().try_for_each(|reboot| reboot.join().expect("a reboot does not panic"))
    })
}

/// `deployed` comes after the deploy, and `rebooted` after the upgrade and the workers' reboot.
fn life(layout: Layout, before: &[Check], deployed: &[Check], rebooted: &[Check]) -> Result<()> {
    let deploy: &[Check] = &[
        ("the hosts are bare", reset::note_bare_hosts),
        ("it deploys", checks::deploys),
        ("a second deploy does nothing", checks::nothing_to_deploy),
    ];
    let upgrade: &[Check] = &[
        ("it upgrades", |s| upgrade::upgrades_with(s, "--max-unavailable 100%")),
        ("the workers survive a reboot", workers_survive_a_reboot),
        ("pods reach each other by name", |s| {
            workers(s)?.iter().try_for_each(|worker| s.lab.check_pod_network(&worker.name, "master-1"))
        }),
    ];
    let end: &[Check] = &[
        ("certificates are renewed", certificates::are_renewed),
        ("a reset leaves the hosts bare", reset::leaves_them_bare),
    ];
    scenario(layout, &[before, deploy, deployed, upgrade, rebooted, end].concat())
}

fn life_on(os: Os) -> Result<()> {
    life(
        Layout { os, ..Layout::new(1, 1) },
        &[("the login needs a password for sudo", needs_a_password)],
        &[("a runtime that another tool adds to containerd stays", an_added_runtime_stays)],
        &[],
    )
}

/// Left out of CI, and run by `tests/run --long`.
mod long {
    use super::*;

    #[test]
    #[ignore = "needs root and the lab"]
    fn on_debian12() -> Result<()> {
        life_on(Os::Debian12)
    }

    #[test]
    #[ignore = "needs root and the lab"]
    fn on_debian14() -> Result<()> {
        life_on(Os::Debian14)
    }

    #[test]
    #[ignore = "needs root and the lab"]
    fn on_ipv6() -> Result<()> {
        let deployed: &[Check] = &[("the kubeconfig works", checks::kubeconfig_works)];
        life(Layout { ip: Stack::Ipv6, ..Layout::new(2, 1) }, &[], deployed, &[])
    }

    #[test]
    #[ignore = "needs root and the lab"]
    fn on_dual_stack() -> Result<()> {
        let rebooted: &[Check] = &[("and in both families", |s| reach_in_both_families(s, "worker-1", "master-1"))];
        life(Layout { ip: Stack::Dual, ..Layout::new(1, 1) }, &[], &[], rebooted)
    }

    #[test]
    #[ignore = "needs root and the lab"]
    fn on_virtual_machines() -> Result<()> {
        let before: &[Check] = &[
            ("the first one's swap is turned off by hand", swap_is_turned_off_by_hand),
            ("it runs ufw", |s| firewalls::turn_ufw_on(&s.lab.host("vm-1")?).and_then(|()| firewalls::manage(s))),
            ("the second loads SELinux", loads_selinux),
        ];
        let rebooted: &[Check] = &[
            ("the first has cgroup v2, its modules, AppArmor, ufw and no swap", runs_on_its_own_kernel),
            ("the second has kept its booleans", selinux_lets_haproxy_bind),
        ];
        life(Layout { vms: 2, ..Layout::new(1, 0) }, before, &[], rebooted)
    }
}
