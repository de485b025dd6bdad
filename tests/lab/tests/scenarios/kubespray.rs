//! New nodes for a cluster that Kubespray has made.

use crate::checks;
use crate::scenario::Scenario;
use crate::{late_runtime, switching};
use anyhow::{Result, ensure};
use lab::{DEFAULT_VERSION, ETCD_TAG, HELM_VERSION, Layout, Probes, Run, eventually};
use std::fs;
use std::process::Command;

const KUBESPRAY: &str = include_str!("files/kubespray.sh");
const NEW: [&str; 2] = ["master-4", "worker-3"];

pub fn lay_out(s: &Scenario) -> Result<()> {
    lab::serial::prepare(&s.lab, DEFAULT_VERSION)?;
    let (ssl, first) = (s.lab.folder().join("ssl"), s.lab.host("master-1")?);
    fs::create_dir(&ssl)?;
    Command::new("bash").args(["-c", KUBESPRAY, "kubespray", "certificates"]).current_dir(&ssl).run()?;
    for host in s.lab.nodes()? {
        for file in fs::read_dir(&ssl)?.flatten().filter(|_| host.name.starts_with("master")) {
            host.write(
                &format!("/etc/ssl/etcd/ssl/{}", file.file_name().display()),
                &fs::read_to_string(file.path())?,
            )?;
        }
        late_runtime::put_archive(s, &host)?;
        host.write("/root/kubespray.sh", KUBESPRAY)?;
        host.sh(&format!("bash kubespray.sh host {} {ETCD_TAG}", host.address))?;
    }
    first.sh(&format!("bash kubespray.sh init {DEFAULT_VERSION} && bash network.sh {HELM_VERSION}"))?;
    s.lab.nodes()?[1..].iter().try_for_each(|host| host.sh("bash kubespray.sh join").map(drop))?;
    switching::has_settled(s, "node-master-2")
}

/// Each has only what any Debian has: a repository.
fn add_bare_host(s: &Scenario, name: &str) -> Result<()> {
    let node = Layout::new(4, 3).nodes()?.into_iter().find(|node| node.name == name);
    s.lab.add(&node.expect("the layout has that node"))?;
    s.lab.host(name)?.write("/etc/apt/sources.list.d/lab.list", "deb [trusted=yes] http://192.0.2.1:8080/debian ./\n")
}

/// Its kubelet gets a certificate, and then exits over a kernel parameter that something else sets back.
pub fn a_failed_join_is_named_and_resumed(s: &Scenario) -> Result<()> {
    add_bare_host(s, NEW[1])?;
    let worker = s.lab.host(NEW[1])?;
    let unit = "/etc/systemd/system/kubelet.service.d/set-back.conf";
    worker.write(unit, "[Service]\nExecStartPre=/bin/sh -c 'echo 0 >/proc/sys/kernel/panic'\n")?;
    let said = s.run("deploy -y", 1)?.stderr;
    ensure!(said.contains("kernel/panic") && said.contains(NEW[1]) && !said.contains("label"), "{said}");
    worker.sh(&format!("rm {unit} && systemctl daemon-reload"))?;
    s.run("deploy -y", 0).map(drop)
}

pub fn a_master_joins(s: &Scenario) -> Result<()> {
    add_bare_host(s, NEW[0])?;
    let said = s.run("deploy -y", 0)?.text();
    ensure!(said.contains("add the new control plane to its upstream servers"), "{said}");
    checks::nothing_to_deploy(s)?;
    s.run("status --check", 0).map(drop)
}

pub fn new_nodes_are_like_their_siblings(s: &Scenario) -> Result<()> {
    let shared = "cat /etc/containerd/cri-base.json /proc/sys/kernel/panic; containerd config dump 2>/dev/null | grep -o 'base_runtime_spec = ./.*json\\|line_size.*' | tr -d \"\\\"'\"";
    for (new, sibling, more) in
        [(NEW[0], "master-2", "cat /etc/kubernetes/kubescheduler-config.yaml"), (NEW[1], "worker-1", "true")]
    {
        let look = |name| s.lab.host(name)?.sh(&format!("{shared} | sort; {more}"));
        ensure!(look(new)? == look(sibling)?, "{new} has {}\nand {sibling} has {}", look(new)?, look(sibling)?);
        s.lab.host(new)?.sh(
            "containerd --version | grep -F ' 1.7.' && grep 'protectKernelDefaults: true' /var/lib/kubelet/config.yaml",
        )?;
    }
    s.lab.check_pod_network(NEW[1], NEW[0])
}

pub fn new_nodes_outlive_the_first_master(s: &Scenario) -> Result<()> {
    let (first, second) = (s.lab.host("master-1")?, s.lab.host("master-2")?);
    let own = "kubectl --kubeconfig /etc/kubernetes/admin.conf --server https://127.0.0.1:6443";
    let renewals = || {
        second.sh(&format!(
            "{own} -n kube-node-lease get lease {} -o 'jsonpath={{.items[*].spec.renewTime}}'",
            NEW.join(" ")
        ))
    };
    first.power_off()?;
    let before = eventually("the API to answer", 60, renewals)?;
    eventually("both to renew their leases", 90, || {
        let now = renewals()?;
        ensure!(now.split(' ').zip(before.split(' ')).all(|(now, before)| now != before), "{now}");
        Ok(())
    })?;
    first.reboot()?;
    eventually("the cluster to be well", 240, || s.run("status --check", 0)).map(drop)
}

pub fn roots_copy_is_renewed(s: &Scenario) -> Result<()> {
    let first = s.lab.host("master-1")?;
    let certificate = |path: &str| first.sh(&format!("grep client-certificate-data {path}"));
    let before = certificate("/root/.kube/config")?;
    s.run("certs renew -y", 0)?;
    let after = certificate("/root/.kube/config")?;
    ensure!(after != before && after == certificate("/etc/kubernetes/admin.conf")?, "root's copy was not renewed");
    first.sh("kubectl --kubeconfig /root/.kube/config get nodes").map(drop)
}

/// The first upgrade still stops servers that lack the flags. The counts of both are printed.
pub fn graceful_restarts_come_with_an_upgrade(s: &Scenario) -> Result<()> {
    let plan = s.run("upgrade --to 1.34.0 --dry-run", 0)?.stdout;
    ensure!(plan.contains("pass --graceful-restarts") && !plan.contains("CoreDNS's pods"), "{plan}");
    let report =
        Probes::install(&s.lab)?.during(|| s.run("upgrade --to 1.34.0 --graceful-restarts -y", 0).map(drop))?;
    eprintln!("{report}");
    for master in s.lab.hosts("master")? {
        master.sh("pgrep -f -- '--shutdown-delay-duration=15[s]' && pgrep -f -- '--shutdown-watch-termination-grace-period=2[s]'")?;
    }
    checks::nothing_to_deploy(s)
}

pub fn new_nodes_leave(s: &Scenario) -> Result<()> {
    s.run(&format!("remove-node {} -y", NEW.join(" ")), 0)?;
    NEW.iter().try_for_each(|name| s.lab.remove(name))
}
