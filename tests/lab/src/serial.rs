//! The kubeadm documentation's procedure, one node after another: the benchmark's baseline, and the
//! way to a cluster that kubelift did not make.

use crate::command::Run;
use crate::{ETCD_TAG, HELM_VERSION, Host, Lab};
use anyhow::{Context, Result};
use std::fs;
use std::process::Command;
use std::time::Instant;

macro_rules! files {
    ($($file:literal),+) => { [$(($file, include_str!(concat!("../serial/", $file)))),+] };
}

const FILES: [(&str, &str); 8] = files!(
    "install.sh",
    "prepare.sh",
    "network.sh",
    "containerd.toml",
    "hosts.toml",
    "haproxy.cfg",
    "kubelet.service",
    "kubeadm.yaml"
);

/// What `kubeadm upgrade` must be told on a cluster that kubelift deployed.
pub const UPGRADE_FLAGS: &str =
    "--patches /etc/kubernetes/patches --ignore-preflight-errors=Port-6443,CoreDNSUnsupportedPlugins";

/// Turns the lab's bare masters and workers into a ready cluster, with each step's time on stderr.
pub fn deploy(lab: &Lab, version: &str) -> Result<()> {
    let (masters, workers) = (lab.hosts("master")?, lab.hosts("worker")?);
    let first = masters.first().context("the lab has no master")?;
    prepare(lab, version)?;

    let printed = step("init", first, "kubeadm init --config kubeadm.yaml --upload-certs")?;
    step("network", first, &format!("bash network.sh {HELM_VERSION}"))?;

    let flag = |name: &str| {
        let value = printed.split_whitespace().skip_while(|word| *word != name).nth(1);
        value.map(|value| format!("{name} {value}")).with_context(|| format!("kubeadm init printed no {name}"))
    };
    let join = format!("kubeadm join 127.0.0.1:16443 {} {}", flag("--token")?, flag("--discovery-token-ca-cert-hash")?);
    for master in &masters[1..] {
        step("join", master, &format!("{join} --control-plane {}", flag("--certificate-key")?))?;
    }
    for worker in &workers {
        step("join", worker, &join)?;
    }
    if workers.is_empty() {
        first.kubectl("taint nodes --all node-role.kubernetes.io/control-plane-")?;
    }
    timed("ready", || lab.wait_until_ready())
}

/// All that comes before kubeadm, with the steps' files left in root's home.
pub fn prepare(lab: &Lab, version: &str) -> Result<()> {
    let addresses = lab.hosts("master")?.into_iter().map(|master| master.address).collect::<Vec<_>>().join(" ");
    let bundle = bundle(lab, version)?;
    for host in lab.nodes()? {
        let line = format!("tar -x && bash prepare.sh {version} {addresses}");
        timed(&format!("prepare {}", host.name), || host.ssh(&line).run_with(&fs::read(&bundle)?))?;
    }
    Ok(())
}

/// Upgrades a cluster that kubelift deployed by one minor, with each step's time on stderr.
pub fn upgrade(lab: &Lab, version: &str) -> Result<()> {
    let first = lab.host("master-1")?;
    for host in lab.nodes()? {
        let name = &host.name;
        let install = |programs: &str| {
            let script = include_bytes!("../serial/install.sh");
            timed(&format!("download {name}"), || host.ssh(&format!("bash -s {version} {programs}")).run_with(script))
        };
        install("kubeadm")?;
        let verb = if *name == first.name { format!("apply v{version} -y") } else { "node".into() };
        step("upgrade", &host, &format!("kubeadm upgrade {verb} {UPGRADE_FLAGS}"))?;
        timed(&format!("drain {name}"), || first.kubectl(&format!("drain {name} --ignore-daemonsets --timeout=300s")))?;
        install("kubelet kubectl")?;
        timed(&format!("kubelet {name}"), || {
            host.sh("systemctl daemon-reload && systemctl restart kubelet")?;
            for state in [&format!("jsonpath={{.status.nodeInfo.kubeletVersion}}=v{version}"), "condition=Ready"] {
                first.kubectl(&format!("wait node {name} '--for={state}' --timeout=300s"))?;
            }
            first.kubectl(&format!("uncordon {name}"))
        })?;
    }
    timed("ready", || lab.wait_until_ready())
}

/// An archive of the files that the steps need on a host.
fn bundle(lab: &Lab, version: &str) -> Result<std::path::PathBuf> {
    let (folder, archive) = (lab.state().join("serial"), lab.state().join("serial.tar"));
    fs::create_dir_all(&folder)?;
    for (name, text) in FILES {
        fs::write(folder.join(name), text.replace("{version}", version).replace("{etcd}", ETCD_TAG))?;
    }
    let mut tar = Command::new("tar");
    tar.arg("-cf").arg(&archive).arg("-C").arg(folder).args(FILES.map(|(name, _)| name));
    tar.arg("-C").arg(lab.folder()).arg("chart").run()?;
    Ok(archive)
}

fn step(title: &str, host: &Host, line: &str) -> Result<String> {
    timed(&format!("{title} {}", host.name), || host.sh(line))
}

fn timed<T>(title: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let result = work().with_context(|| title.to_owned())?;
    eprintln!("serial: {title:<18} {:5.1} s", start.elapsed().as_secs_f64());
    Ok(result)
}
