//! `kubelift deploy` on real hosts. Run by tests/run.

mod support;

use anyhow::{Context, Result, ensure};
use lab::{Host, Layout, Run, VIP, eventually};
use std::process::Command;
use support::checks::{self, DISK};
use support::{Check, Scenario, scenario};

const DEFAULT_IGNORED: &str = "Port-6443,CoreDNSUnsupportedPlugins";
const CUSTOM_IGNORED: &str = "Port-6443,CoreDNSUnsupportedPlugins,DirAvailable--var-lib-etcd,Swap,blah-blah-blah";
const STRAY: &str = "/var/lib/etcd/stray";

#[test]
#[ignore = "needs root and the lab"]
fn three_masters_by_default() -> Result<()> {
    scenario(
        Layout::new(3, 1),
        &[
            ("a dry run changes no disk", dry_run_changes_nothing),
            ("killed during init", |s| kill_during(s, "init", &["master-1"])),
            ("killed during a master's join", |s| kill_during(s, "join", &["master-2", "master-3"])),
            ("the same command finishes the job", checks::deploys),
            ("every master votes in etcd", checks::every_master_votes),
            ("no join secret is left", checks::no_join_secret_is_left),
            ("the default errors are ignored", |s| checks::finalized_ignores(s, DEFAULT_IGNORED)),
            ("pods reach each other by name", |s| s.lab.check_pod_network("worker-1", "master-2")),
            ("the kubeconfig works", checks::kubeconfig_works),
            ("a second deploy does nothing", checks::second_deploy_does_nothing),
            ("a worker survives a reboot", worker_survives_reboot),
            ("the API outlives a master", api_outlives_a_master),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn three_masters_with_custom_ignored_errors() -> Result<()> {
    scenario(
        Layout::new(3, 1),
        &[
            ("a stray file stops the run", stray_file_is_refused),
            ("foreign etcd data is refused even with `all`", foreign_etcd_is_refused),
            ("the setting lets it deploy", |s| ignore(s, CUSTOM_IGNORED).and_then(|()| checks::deploys(s))),
            ("the merged list is recorded", |s| checks::finalized_ignores(s, CUSTOM_IGNORED)),
            ("the stray files are still there", stray_files_remain),
            ("every master votes in etcd", checks::every_master_votes),
            ("pods reach each other by name", |s| s.lab.check_pod_network("worker-1", "master-2")),
            ("the API outlives a master", api_outlives_a_master),
        ],
    )
}

#[test]
#[ignore = "needs root and the lab"]
fn single_node() -> Result<()> {
    scenario(
        Layout::new(1, 0),
        &[
            ("it deploys", checks::deploys),
            ("it takes ordinary pods", takes_ordinary_pods),
            ("pods reach each other by name", |s| s.lab.check_pod_network("master-1", "master-1")),
            ("a second deploy does nothing", checks::second_deploy_does_nothing),
        ],
    )
}

const KEEPALIVED: &[Check] = &[
    ("it deploys", checks::deploys),
    ("the kubeconfig works", checks::kubeconfig_works),
    ("a second deploy does nothing", checks::second_deploy_does_nothing),
    ("the virtual IP fails over", vip_fails_over),
];

#[test]
#[ignore = "needs root and the lab"]
fn keepalived_on_balancers() -> Result<()> {
    scenario(Layout { balancers: 2, vip: true, ..Layout::new(1, 0) }, KEEPALIVED)
}

#[test]
#[ignore = "needs root and the lab"]
fn keepalived_on_masters() -> Result<()> {
    scenario(Layout { vip: true, ..Layout::new(3, 0) }, KEEPALIVED)
}

#[test]
#[ignore = "needs root and the lab"]
fn rendered_files_are_valid() -> Result<()> {
    scenario(
        Layout::new(3, 1),
        &[
            ("kubeadm 1.31 accepts them", |s| kubeadm_accepts(s, "1.31.4")),
            ("kubeadm 1.32 accepts them", |s| kubeadm_accepts(s, "1.32.3")),
            ("kubeadm 1.33 accepts them", |s| kubeadm_accepts(s, "1.33.4")),
            ("kubeadm 1.34 accepts them", |s| kubeadm_accepts(s, "1.34.3")),
        ],
    )
}

fn dry_run_changes_nothing(s: &Scenario) -> Result<()> {
    let local = || Command::new("find").arg(s.lab.folder()).args(["-printf", "%p %s %C@\\n"]).run();
    let before = local()?;
    s.unchanged(DISK, || s.run("deploy --dry-run --exit-code", 3))?;
    let after = local()?;
    ensure!(before == after, "the inventory's folder changed from\n{before}to\n{after}");
    Ok(())
}

/// Kills at the worst moment: the etcd member is declared, and kubeadm has not finished.
fn kill_during(s: &Scenario, verb: &str, names: &[&str]) -> Result<()> {
    let hosts = names.iter().map(|name| s.lab.host(name)).collect::<Result<Vec<_>>>()?;
    let condition = format!("test -e /etc/kubernetes/manifests/etcd.yaml && pgrep -f '^[^ ]*kubeadm {verb}'");
    s.kubelift.spawn(&s.lab, "deploy -y")?.kill_when(&hosts, &condition).map(drop)
}

fn worker_survives_reboot(s: &Scenario) -> Result<()> {
    reboot_and_wait(s, &s.lab.host("worker-1")?)?;
    s.lab.check_pod_network("worker-1", "master-2")
}

/// The Node stays Ready for a while after a power cut: only the new boot's report counts.
fn reboot_and_wait(s: &Scenario, host: &Host) -> Result<()> {
    host.reboot()?;
    let boot = host.sh("cat /proc/sys/kernel/random/boot_id")?;
    let wait = format!("wait node {} '--for=jsonpath={{.status.nodeInfo.bootID}}={boot}' --timeout=10s", host.name);
    eventually("the node to report its new boot", 180, || s.kubectl(&wait))?;
    eventually("the cluster to be ready", 120, || s.lab.wait_until_ready())
}

fn api_outlives_a_master(s: &Scenario) -> Result<()> {
    let first = s.lab.host("master-1")?;
    first.power_off()?;
    for host in s.lab.hosts("")?.iter().filter(|host| host.name != first.name) {
        // Several in a row, so that a balancer that still sends some to the dead master fails.
        let probe = "for _ in 1 2 3 4 5 6; do curl -fsS -m 3 --cacert /etc/kubernetes/pki/ca.crt \
                     https://k8s.lab.test:6443/readyz || exit; done";
        eventually(&format!("the API to answer on {}", host.name), 60, || host.sh(probe))?;
    }
    let second = s.lab.host("master-2")?;
    eventually("a write", 60, || second.kubectl("label --overwrite --request-timeout=5s namespace default write=ok"))?;
    reboot_and_wait(s, &first)?;
    eventually("etcd to be whole", 60, || checks::every_master_votes(s))
}

fn flags(ignored: &str) -> String {
    format!("services:\n  kubeadm_flags:\n    ignorePreflightErrors: {ignored}\n")
}

fn ignore(s: &Scenario, ignored: &str) -> Result<()> {
    s.lab.edit_inventory("services:\n", &flags(ignored))
}

fn refused(s: &Scenario, naming: &[&str]) -> Result<()> {
    let text = s.unchanged(DISK, || s.run("deploy -y", 1))?.text();
    ensure!(naming.iter().all(|word| text.contains(word)), "the refusal does not name {naming:?}:\n{text}");
    Ok(())
}

fn stray_file_is_refused(s: &Scenario) -> Result<()> {
    s.lab.hosts("master")?.iter().try_for_each(|master| master.write(STRAY, "not etcd's\n"))?;
    refused(s, &["ignorePreflightErrors"])
}

fn stray_files_remain(s: &Scenario) -> Result<()> {
    s.lab.hosts("master")?.iter().try_for_each(|master| master.sh(&format!("test -s {STRAY}")).map(drop))
}

fn foreign_etcd_is_refused(s: &Scenario) -> Result<()> {
    let master = s.lab.host("master-2")?;
    master.write("/var/lib/etcd/member/snap/db", "another cluster's\n")?;
    master.write("/var/lib/etcd/member/wal/0000000000000000-0000000000000000.wal", "another cluster's\n")?;
    ignore(s, "all")?;
    refused(s, &["master-2", "/var/lib/etcd"])?;
    master.sh("rm -r /var/lib/etcd/member")?;
    s.lab.edit_inventory(&flags("all"), "services:\n")
}

fn takes_ordinary_pods(s: &Scenario) -> Result<()> {
    let taints = s.kubectl("get node master-1 -o jsonpath={.spec.taints}")?;
    ensure!(taints.is_empty(), "the node is tainted: {taints}");
    Ok(())
}

fn vip_fails_over(s: &Scenario) -> Result<()> {
    let api_answers = || {
        let mut kubectl = checks::operator_kubectl(s);
        kubectl.arg(format!("--server=https://{VIP}:6443"));
        kubectl.args(["--tls-server-name=k8s.lab.test", "get", "node", "master-1"]).run()
    };
    let mut hosts = s.lab.hosts("")?;
    api_answers()?;
    let holder = hosts.remove(vip_holder(&hosts)?);
    holder.power_off()?;
    eventually("another host to take the address", 30, || vip_holder(&hosts))?;
    eventually("the API to answer there", 60, api_answers).map(drop)
}

/// The index of the only host that has the virtual IP.
fn vip_holder(hosts: &[Host]) -> Result<usize> {
    let mut holders = Vec::new();
    for (index, host) in hosts.iter().enumerate() {
        if host.sh("hostname --all-ip-addresses")?.split(' ').any(|address| address == VIP) {
            holders.push(index);
        }
    }
    ensure!(holders.len() <= 1, "{} hosts hold {VIP}", holders.len());
    holders.pop().with_context(|| format!("no host holds {VIP}"))
}

fn kubeadm_accepts(s: &Scenario, version: &str) -> Result<()> {
    let setting = |version| format!("kubernetesVersion: v{version}");
    s.lab.edit_inventory(&setting(lab::DEFAULT_VERSION), &setting(version))?;
    s.run(&format!("deploy --dry-run --offline --render-dir {version}"), 0)?;
    s.lab.edit_inventory(&setting(version), &setting(lab::DEFAULT_VERSION))?;

    for host in s.lab.hosts("")? {
        let folder = s.lab.folder().join(version).join(&host.name);
        let files = Command::new("grep").args(["-rlF", "kubeadm.k8s.io/v1beta4"]).arg(folder).run();
        for file in files.with_context(|| format!("no kubeadm configuration for {}", host.name))?.lines() {
            s.lab.command(s.lab.binary("kubeadm", version)).args(["config", "validate", "--config", file]).run()?;
        }
    }
    Ok(())
}
