//! The machine's lab: where it lives, bringing it up, and running commands on its network.

use crate::command::Run;
use crate::{Host, Layout, Node, cache, inventory};
use anyhow::{Context, Result, anyhow, ensure};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

pub struct Lab {
    pub(crate) home: PathBuf,
    pub(crate) cache: PathBuf,
}

impl Lab {
    /// The lab in `KUBELIFT_LAB_DIR` or `~/.cache/kubelift-lab`, running or not.
    pub fn locate() -> Result<Self> {
        ensure!(
            fs::metadata("/proc/self")?.uid() == 0,
            "the lab needs root: run `tests/lab/as-root target/debug/lab` in place of `cargo lab`"
        );
        let home: PathBuf = match std::env::var_os("KUBELIFT_LAB_DIR") {
            Some(folder) => folder.into(),
            None => std::env::home_dir().context("no home folder")?.join(".cache/kubelift-lab"),
        };
        let cache = std::env::var_os("KUBELIFT_LAB_CACHE").map_or_else(|| home.join("cache"), PathBuf::from);
        fs::create_dir_all(&home)?;
        fs::create_dir_all(&cache)?;
        Ok(Self { home: home.canonicalize()?, cache: cache.canonicalize()? })
    }

    /// The lab that an earlier `up` left running.
    pub fn running() -> Result<Self> {
        let lab = Self::locate()?;
        ensure!(lab.command("true").run().is_ok(), "no lab is running: start one with `cargo lab up`");
        Ok(lab)
    }

    /// Waits until no other test or benchmark uses the lab. It is ours until the file is dropped.
    pub fn reserve(&self) -> Result<File> {
        let lock = File::create(self.home.join("reserved"))?;
        lock.lock()?;
        Ok(lock)
    }

    /// Replaces whatever ran before with bare hosts, and waits until they accept logins.
    pub fn up(&self, layout: &Layout) -> Result<()> {
        let nodes = layout.nodes()?;
        self.down()?;
        let artifacts = cache::build(&self.cache, layout)?;

        fs::create_dir_all(self.folder())?;
        self.set_stack(layout.ip)?;
        self.serve(&artifacts, layout.images.as_deref())?;
        std::os::unix::fs::symlink(self.mirror().join("www"), self.state().join("www"))?;
        std::os::unix::fs::symlink(&artifacts.rootfs, self.state().join("rootfs"))?;
        if let Some(rootfs) = &artifacts.vm_rootfs {
            std::os::unix::fs::symlink(rootfs, self.state().join("vm-rootfs"))?;
        }
        Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(self.folder().join("key"))
            .run()?;
        File::create(self.network())?;
        Command::new("unshare").arg(format!("--net={}", self.network().display())).arg("true").run()?;
        self.command("bash")
            .args(["-c", include_str!("../host/gateway.sh"), "gateway"])
            .arg(self.mirror())
            .args(layout.ip.links(1).iter().map(|link| format!("{}/{}", link.address, link.prefix)))
            .current_dir(self.state())
            .run()?;

        eprintln!("lab: booting {}", nodes.iter().map(|node| &*node.name).collect::<Vec<_>>().join(", "));
        let hosts = nodes.iter().map(|node| Host::create(self, node)).collect::<Result<Vec<_>>>()?;
        let known_hosts = hosts.iter().map(Host::known_hosts_line).collect::<Result<String>>()?;
        fs::write(self.folder().join("known_hosts"), known_hosts)?;
        hosts.iter().try_for_each(Host::power_on)?;
        hosts.iter().try_for_each(Host::wait_for_login)?;
        inventory::write(self, layout)
    }

    /// Boots one more bare worker, and adds it to cluster.yaml.
    pub fn add_worker(&self) -> Result<()> {
        let workers = u8::try_from(self.hosts("worker")?.len() + 1)?;
        self.add(&Layout { ip: self.stack()?, ..Layout::new(1, workers) }.nodes()?.pop().context("no worker")?)
    }

    /// Boots one more bare host, and adds it to cluster.yaml.
    pub fn add(&self, node: &Node) -> Result<()> {
        self.install(node)?;
        self.list(node)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.host(name)?.discard()
    }

    /// Gives a host a bare disk and a new host key, as a reinstallation does.
    pub fn wipe(&self, name: &str) -> Result<()> {
        let host = self.host(name)?;
        host.discard()?;
        self.install(&Node { name: host.name, address: host.address, roles: Vec::new() })
    }

    /// A container that reboots only halts, so this boots it. Returns the hosts that did, in their order.
    pub fn reboots_during(&self, work: impl FnOnce() -> Result<()>) -> Result<Vec<String>> {
        let (hosts, has_ended) = (self.hosts("")?, AtomicBool::new(false));
        let boot = || {
            let mut booted = Vec::new();
            while !has_ended.load(Ordering::Relaxed) {
                for host in hosts.iter().filter(|host| host.has_halted()) {
                    host.reboot()?;
                    booted.push(host.name.clone());
                }
                thread::sleep(Duration::from_millis(300));
            }
            Ok(booted)
        };
        thread::scope(|scope| {
            let (booter, result) = (scope.spawn(boot), work());
            has_ended.store(true, Ordering::Relaxed);
            result.and(booter.join().map_err(|_| anyhow!("booting a host panicked"))?)
        })
    }

    fn install(&self, node: &Node) -> Result<()> {
        let host = Host::create(self, node)?;
        let known_hosts = self.folder().join("known_hosts");
        let (known, own) = (fs::read_to_string(&known_hosts)?, format!("{} ", host.address));
        let others: String = known.split_inclusive('\n').filter(|line| !line.starts_with(&own)).collect();
        fs::write(&known_hosts, others + &host.known_hosts_line()?)?;
        host.power_on()?;
        host.wait_for_login()
    }

    /// Puts a node at the top of the list in cluster.yaml.
    pub fn list(&self, node: &Node) -> Result<()> {
        self.edit_inventory("\nnodes:\n", &format!("\nnodes:\n{}", inventory::entry(node)))
    }

    pub fn unlist(&self, node: &Node) -> Result<()> {
        self.edit_inventory(&inventory::entry(node), "")
    }

    pub fn host(&self, name: &str) -> Result<Host<'_>> {
        Host::open(self, name)
    }

    /// The hosts whose names start with `prefix`, in order.
    pub fn hosts(&self, prefix: &str) -> Result<Vec<Host<'_>>> {
        let mut names = self.names_in("hosts")?;
        names.retain(|name| name.starts_with(prefix));
        names.iter().map(|name| self.host(name)).collect()
    }

    /// A command that runs on the lab's network. No process stands between it and the caller.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.network().display())).arg("--").arg(program);
        command
    }

    /// Holds cluster.yaml, the SSH key, and whatever kubelift writes beside them.
    pub fn folder(&self) -> PathBuf {
        self.state().join("cluster")
    }

    pub fn inventory(&self) -> PathBuf {
        self.folder().join("cluster.yaml")
    }

    /// Replaces the one occurrence of `old` in cluster.yaml.
    pub fn edit_inventory(&self, old: &str, new: &str) -> Result<()> {
        let text = fs::read_to_string(self.inventory())?;
        ensure!(text.matches(old).count() == 1, "cluster.yaml does not hold {old:?} exactly once:\n{text}");
        Ok(fs::write(self.inventory(), text.replace(old, new))?)
    }

    /// The path on this machine of kubeadm, kubelet or kubectl of a version such as `1.33.4`.
    pub fn binary(&self, name: &str, version: &str) -> PathBuf {
        self.state().join(format!("www/files/kubernetes/v{version}/bin/linux/amd64/{name}"))
    }

    /// The folder of all of that version's binaries.
    pub fn binaries(&self, version: &str) -> Result<PathBuf> {
        cache::kubernetes(&self.cache, version)
    }

    /// Everything that `down` removes.
    pub(crate) fn state(&self) -> PathBuf {
        self.home.join("run")
    }

    /// The mount that keeps the lab's network namespace alive.
    pub(crate) fn network(&self) -> PathBuf {
        self.state().join("network")
    }

    /// An archive of containerd 2: the one that `KUBELIFT_LAB_CONTAINERD` names, or else Debian 14's.
    pub fn late_containerd(&self) -> Result<PathBuf> {
        std::env::var_os("KUBELIFT_LAB_CONTAINERD")
            .map_or_else(|| cache::late_containerd(&self.cache), |path| Ok(path.into()))
    }

    pub(crate) fn runc(&self) -> Command {
        let mut runc = Command::new("runc");
        runc.arg("--root").arg(self.state().join("runc"));
        runc
    }

    /// The sorted entries of a state folder, which may be absent.
    pub(crate) fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.state().join(folder)).into_iter().flatten() {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.sort();
        Ok(names)
    }
}
