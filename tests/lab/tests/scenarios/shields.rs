//! Shows from inside a pod that a network agent cannot reach the machine's kernel. It only looks, and writes nothing there.

use crate::scenario::Scenario;
use anyhow::{Context, Result, ensure};
use lab::Run;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

/// What Cilium's agent and Calico's Felix write outside `net`.
const WRITTEN: [&str; 2] = ["unprivileged_bpf_disabled", "timer_migration"];

pub fn hold(s: &Scenario) -> Result<()> {
    let master = s.lab.host("master-1")?;
    master.apply(include_str!("files/look.yaml"))?;
    s.kubectl("wait -n kube-system pod/look --for=condition=Ready --timeout=120s")?;
    let look = |container: &str, line: &str| {
        s.kubectl(&format!("exec -n kube-system look -c {container} -- sh -ec {}", shlex::try_quote(line)?))
    };
    for name in WRITTEN {
        let kind = look("mounted", &format!("stat -f -c %T /host/proc/sys/kernel/{name}"))?;
        ensure!(kind == "tmpfs", "through a hostPath, {name} is on {kind}");
    }
    let mounts = look("privileged", "cat /proc/mounts")?;
    for path in ["/proc/sys/kernel", "/proc/sys/vm", "/proc/sys/fs", "/sys/module"] {
        let is_read_only = |line: &str| matches!(line.split(' ').collect::<Vec<_>>()[..], [_, at, _, options, ..] if at == path && options.starts_with("ro,"));
        ensure!(mounts.lines().any(is_read_only), "a privileged container may write to {path}:\n{mounts}");
    }

    // Mounted as the agents mount it, and as a pod could by itself.
    let cgroup = master.cgroup()?;
    let own = cgroup.ancestors().find(|folder| folder.to_string_lossy().ends_with("master-1"));
    let own = own.context("the host is in no cgroup of its name")?;
    let root = "mkdir -p /tmp/root && mount -t cgroup2 none /tmp/root && stat -c %i /tmp/root && umount /tmp/root";
    let as_agent = master.sh(&format!("nsenter --target 1 --cgroup unshare --mount sh -ec '{root}'"))?;
    ensure!(as_agent == own.metadata()?.ino().to_string(), "the host's cgroup2 root is not {}", own.display());
    let in_pod = look("privileged", root)?;
    let below = Command::new("find").arg(own).args(["-ignore_readdir_race", "-inum", &in_pod]).run()?;
    ensure!(!below.is_empty(), "a pod's cgroup2 root, inode {in_pod}, is outside its host's");

    let seen = look("privileged", "stat -f -c %t /sys/fs/bpf; stat -c %d /sys/fs/bpf")?;
    let device = |path: &Path| Ok::<_, anyhow::Error>(path.metadata()?.dev());
    ensure!(seen == format!("cafe4a11\n{}", device(&master.path("/sys/fs/bpf")?)?), "a pod's /sys/fs/bpf is {seen}");
    let mut devices = vec![device(Path::new("/sys/fs/bpf"))?];
    for host in s.lab.hosts("")? {
        let own = device(&host.path("/sys/fs/bpf")?)?;
        ensure!(!devices.contains(&own), "{} shares its BPF file system", host.name);
        devices.push(own);
    }
    s.kubectl("delete -n kube-system pod look").map(drop)
}
