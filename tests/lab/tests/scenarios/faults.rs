//! One cluster, on hardened hosts with two interfaces behind a proxy, deployed through one fault after another.

use crate::access::{self, PASSWORD};
use crate::checks;
use crate::scenario::Scenario;
use anyhow::{Context, Result, ensure};
use lab::{Fault, GATEWAY, Proxy, Run};
use std::fs;
use std::sync::OnceLock;
use std::time::Duration;

pub const DEPLOY: &str = "deploy -y -vv";
static PROXY: OnceLock<Proxy> = OnceLock::new();

fn proxy() -> Result<&'static Proxy> {
    PROXY.get().context("the proxy is not running")
}

pub fn start_proxy(s: &Scenario) -> Result<()> {
    let proxy = Proxy::start(&s.lab)?;
    PROXY.get_or_init(|| proxy);
    Ok(())
}

pub fn set_up(s: &Scenario) -> Result<()> {
    for host in s.lab.hosts("")? {
        access::add_ops(&host)?;
        host.sh("rm -r ~ops/.ssh")?;
        host.ssh("sh -s ops").run_with(include_bytes!("files/harden.sh"))?;
        host.write(
            "/etc/environment",
            &format!("http_proxy=\"http://ops:planted-proxy@{GATEWAY}:{}\"\n", Proxy::PORT),
        )?;
        // The default route, by which kubeadm would choose the node's address, leads nowhere.
        host.ip("link add wan type veth peer name wan-end\naddress add 198.51.100.7/24 dev wan\nlink set wan up\nlink set wan-end up\n\
                 route replace default via 198.51.100.1\n")?;
    }
    let inventory = fs::read_to_string(s.lab.inventory())?
        .replace(&format!("http://{GATEWAY}"), &format!("http://{}", Proxy::MIRROR));
    fs::write(s.lab.inventory(), inventory)?;
    s.lab.edit_inventory("  username: lab\n", &format!("  username: ops\n  password: '{PASSWORD}'\n"))?;
    let registry = "      plugins.\"io.containerd.grpc.v1.cri\".registry.configs.\"private.lab.test\".auth: {username: u, password: planted-registry}\n";
    s.lab.edit_inventory("    containerdConfig:\n", &format!("    containerdConfig:\n{registry}"))?;
    s.lab.edit_inventory("    values:\n", "    values:\n      apiToken: planted-value\n")
}

fn fails(s: &Scenario, naming: &[&str]) -> Result<()> {
    let said = s.run(DEPLOY, 1)?.stderr;
    let report: String = said.split_inclusive('\n').skip_while(|line| !line.starts_with("error: ")).collect();
    ensure!(naming.iter().all(|words| report.contains(words)), "the failure does not name {naming:?}:\n{report}");
    Ok(())
}

pub fn corrupt_download(s: &Scenario) -> Result<()> {
    proxy()?.set(Fault::Corrupt);
    fails(s, &["kubelet does not have the checksum"])?;
    proxy()?.set(Fault::None);
    s.lab.host("master-1")?.sh("test ! -e /usr/bin/kubelet").map(drop)
}

pub fn full_disk(s: &Scenario) -> Result<()> {
    let master = s.lab.host("master-1")?;
    master.sh("mount -t tmpfs -o size=8m small /var/lib/containerd && systemctl restart containerd")?;
    fails(s, &["No space left on device", "/var/lib/containerd", "free some disk space"])?;
    master.sh("systemctl stop containerd && umount /var/lib/containerd && systemctl start containerd").map(drop)
}

/// One run meets all three, and leaves out only the frozen worker.
pub fn flaky_mirrors_a_cut_link_and_a_frozen_worker(s: &Scenario) -> Result<()> {
    let (master, frozen) = (s.lab.host("master-1")?, s.lab.host("worker-2")?);
    s.lab.hosts("worker")?.iter().try_for_each(|worker| worker.sh("rm -f /usr/bin/kubelet").map(drop))?;
    proxy()?.set(Fault::Flaky);
    let mut run = s.kubelift.spawn(&s.lab, DEPLOY)?;
    run.until_it_says("master-1: Pull the images")?;
    frozen.freeze(true)?;
    run.until_it_says("[init] Using Kubernetes")?;
    master.cut_off(true)?;
    std::thread::sleep(Duration::from_secs(30));
    master.cut_off(false)?;
    let outcome = run.wait()?;
    let said = &outcome.stderr;
    let errors: Vec<&str> = said.lines().filter(|line| line.starts_with("error: ")).collect();
    ensure!(
        outcome.code == Some(1) && errors.iter().all(|line| line.contains("worker-2")) && !errors.is_empty(),
        "{errors:#?}"
    );
    ensure!(
        said.contains("master-1: lost the SSH connection")
            && said.lines().filter(|line| *line == "master-1: Create the cluster").count() == 1,
        "{said}"
    );
    ensure!(
        said.find("worker-1: Join the cluster: done")
            < said.find("worker-2: Download binaries: failed").or(said.rfind(": failed")),
        "{said}"
    );
    ensure!(said.contains("fix: check that the host is up"), "{said}");
    ensure!(proxy()?.set(Fault::None) > 2, "the proxy spoiled next to nothing");
    s.kubectl("wait node master-1 worker-1 --for=condition=Ready --timeout=5s")?;

    fails(s, &["not done on worker-2"])?;
    frozen.freeze(false)
}

pub fn reboot_in_mid_run(s: &Scenario) -> Result<()> {
    let worker = s.lab.host("worker-2")?;
    let mut run = s.kubelift.spawn(&s.lab, DEPLOY)?;
    run.until_it_says("worker-2:   [preflight]")?;
    worker.reboot()?;
    let outcome = run.wait()?;
    ensure!(outcome.code == Some(1) && outcome.stderr.contains("| the host rebooted during"), "{}", outcome.stderr);
    checks::deploys(s)?;
    let addresses = s.kubectl("get nodes,endpointslices -o wide")?;
    ensure!(!addresses.contains("198.51.100."), "{addresses}");
    s.lab.check_pod_network("worker-1", "worker-2")?;
    checks::nothing_to_deploy(s)
}

/// The host passes for Rocky Linux, and gets containerd from an RPM.
pub fn dnf(s: &Scenario) -> Result<()> {
    let host = s.lab.host("master-1")?;
    host.ssh("bash -s").run_with(include_bytes!("files/rpm.sh"))?;
    s.lab.edit_inventory(
        &format!("        - deb [trusted=yes] http://{GATEWAY}:8080/debian ./\n"),
        "        lab: {name: lab, baseurl: 'file:///srv/rpm', gpgcheck: 0}\n    remove: [unwanted]\n",
    )?;
    let installed = || host.sh("rpm -qa --qf '%{NAME}\\n' | sort | xargs");
    checks::deploys(s)?;
    let names = installed()?;
    ensure!(
        ["containerd.io", "a-dependency"].iter().all(|name| names.contains(name)) && !names.contains("unwanted"),
        "{names}"
    );
    checks::second_deploy_does_nothing(s)?;
    s.run("reset -y", 0)?;
    ensure!(installed()? == "tar", "after a reset there are {}", installed()?);
    host.sh("test ! -e /usr/bin/containerd && test ! -e /etc/yum.repos.d/kubelift.repo").map(drop)
}
