//! One host: its disk, its power switch and a root login.

use crate::addresses::Link;
use crate::command::{Run, eventually};
use crate::{Lab, Node, container, machine};
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub struct Host<'a> {
    pub(crate) lab: &'a Lab,
    pub name: String,
    pub address: String,
}

impl<'a> Host<'a> {
    pub(crate) fn create(lab: &'a Lab, node: &Node) -> Result<Self> {
        let host = Self { lab, name: node.name.clone(), address: node.address.clone() };
        let folder = host.folder();
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("address"), &host.address)?;
        let config = container::config(&host.name, &folder, &(lab.cgroup_prefix() + &host.name))?;
        fs::write(folder.join("config.json"), config.to_string())?;
        let rootfs = fs::read_link(lab.state().join(if host.is_vm() { "vm-rootfs" } else { "rootfs" }))?;
        Command::new("bash")
            .args(["-c", include_str!("../host/create.sh"), "create", &host.name, &host.address])
            .arg(lab.stack()?.address(1))
            .args([rootfs, lab.folder().join("key.pub")])
            .env("RUNC", include_str!("../host/runc.sh"))
            .current_dir(folder)
            .run()?;
        if host.is_vm() {
            host.make_disks()?;
        }
        Ok(host)
    }

    pub(crate) fn open(lab: &'a Lab, name: &str) -> Result<Self> {
        let address = lab.state().join("hosts").join(name).join("address");
        ensure!(address.exists(), "the lab has no host named {name}");
        Ok(Self { lab, name: name.into(), address: fs::read_to_string(address)? })
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.lab.state().join("hosts").join(&self.name)
    }

    fn number(&self) -> Result<u8> {
        Ok(self.address.rsplit(['.', ':']).next().unwrap_or_default().parse()?)
    }

    pub(crate) fn links(&self) -> Result<Vec<Link>> {
        Ok(self.lab.stack()?.links(self.number()?))
    }

    /// A fixed one keeps the other hosts' neighbour tables right across a reboot.
    pub(crate) fn mac_address(&self) -> Result<String> {
        Ok(format!("02:00:00:00:00:{:02x}", self.number()?))
    }

    pub(crate) fn known_hosts_line(&self) -> Result<String> {
        let key = fs::read_to_string(self.folder().join("root/etc/ssh/ssh_host_ed25519_key.pub"))?;
        Ok(format!("{} {}\n", self.address, key.trim()))
    }

    pub(crate) fn power_on(&self) -> Result<()> {
        if self.is_vm() { self.start_vm() } else { self.start_container() }
    }

    /// In new namespaces, so that no route or firewall rule survives from before.
    fn start_container(&self) -> Result<()> {
        let (console, pid_file) = (self.folder().join("console.log"), self.folder().join("pid"));
        let log = File::create(&console)?;
        let mut create = self.lab.runc();
        create.args(["create", "--bundle"]).arg(self.folder()).arg("--pid-file").arg(&pid_file).arg(&self.name);
        let status = create.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).status()?;
        ensure!(status.success(), "runc cannot create {}: {}", self.name, fs::read_to_string(console)?);
        ensure!(
            self.cgroup()?.ends_with(self.lab.cgroup_prefix() + &self.name),
            "{} has no cgroup2 subtree of its own, so a network agent on it would catch this machine's sockets",
            self.name
        );
        let commands = |Link { address, prefix, gateway }| {
            let at_once = if prefix > 32 { "nodad" } else { "" };
            format!("address add {address}/{prefix} dev eth0 {at_once}\nroute add default via {gateway}\n")
        };
        self.lab
            .command("bash")
            .args(["-c", include_str!("../host/plug.sh"), "plug", &self.init()?])
            .args([&self.name, &self.mac_address()?, &self.links()?.into_iter().map(commands).collect()])
            .run()?;
        self.lab.runc().args(["start", &self.name]).run().map(drop)
    }

    pub(crate) fn wait_for_login(&self) -> Result<()> {
        let what = format!("{} to boot (see {})", self.name, self.folder().join("console.log").display());
        // Other users than root are kept out until /run/nologin is gone.
        eventually(&what, if self.is_vm() { 600 } else { 90 }, || {
            self.sh("systemctl is-active multi-user.target && test ! -e /run/nologin")
        })
        .map(drop)
    }

    /// The id that its first process has on this machine.
    pub(crate) fn init(&self) -> Result<String> {
        Ok(fs::read_to_string(self.folder().join("pid"))?.trim().to_owned())
    }

    /// The folder of its first process in this machine's cgroup2 tree.
    pub fn cgroup(&self) -> Result<PathBuf> {
        machine::cgroup_of(&self.init()?)
    }

    /// The network namespace of a process, by the id that it has on this host.
    pub(crate) fn network_of(&self, pid: &str) -> Result<File> {
        let path = self.path(&format!("/proc/{pid}/ns/net"))?;
        File::open(&path).with_context(|| format!("cannot open {}", path.display()))
    }

    /// A file as the host sees it, without a login.
    pub fn path(&self, path: &str) -> Result<PathBuf> {
        Ok(format!("/proc/{}/root{path}", self.init()?).into())
    }

    /// Runs a shell line with this machine's programs on the host's network. A bare host has no `ip` of its own.
    pub fn on_its_network(&self, line: &str) -> Result<Command> {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.init()?, "--net", "sh", "-ec", line]);
        Ok(command)
    }

    /// One command a line.
    pub fn ip(&self, commands: &str) -> Result<()> {
        self.on_its_network("ip -batch -")?.run_with(commands.as_bytes()).map(drop)
    }

    /// Stops or resumes all of its processes. Its kernel still takes connections.
    pub fn freeze(&self, frozen: bool) -> Result<()> {
        self.lab.runc().args([if frozen { "pause" } else { "resume" }, &self.name]).run().map(drop)
    }

    /// Cuts or mends its link to the operator and the mirrors. It still reaches the other hosts.
    pub fn cut_off(&self, cut: bool) -> Result<()> {
        self.lab
            .command("ip")
            .args(["route", if cut { "add" } else { "delete" }, "blackhole", &self.address])
            .run()
            .map(drop)
    }

    /// Whether it has shut itself down.
    pub(crate) fn has_halted(&self) -> bool {
        let state = || self.lab.runc().args(["state", &self.name]).run();
        !self.path("/").is_ok_and(|root| root.exists()) && state().is_ok_and(|state| state.contains("\"stopped\""))
    }

    /// Cuts the power. The cable goes first, so that peers get no goodbye from closing sockets.
    pub fn power_off(&self) -> Result<()> {
        // The link of a host that has halted goes away by itself, at any moment.
        let link = |verb| self.lab.command("ip").args(["link", verb, &self.name]).run();
        if let Err(error) = link("delete")
            && link("show").is_ok()
        {
            return Err(error);
        }
        if self.is_vm() { self.stop_vm() } else { self.lab.delete_container(&self.name) }
    }

    pub(crate) fn discard(&self) -> Result<()> {
        self.power_off()?;
        Command::new("umount").arg("--lazy").arg(self.folder().join("root")).run()?;
        Ok(fs::remove_dir_all(self.folder())?)
    }

    /// Cuts the power if it is on, boots, and waits for sshd. The disk stays.
    pub fn reboot(&self) -> Result<()> {
        self.power_off()?;
        self.power_on()?;
        self.wait_for_login()
    }

    /// A command that runs a shell line as root on the host.
    pub fn ssh(&self, line: &str) -> Command {
        let folder = self.lab.folder();
        let mut ssh = self.lab.command("ssh");
        ssh.args(["-F", "none", "-i"]).arg(folder.join("key"));
        ssh.arg(format!("-oUserKnownHostsFile=\"{}\"", folder.join("known_hosts").display()));
        ssh.args(["-oBatchMode=yes", "-oIdentitiesOnly=yes", "-oConnectTimeout=10", "-oServerAliveInterval=10"]);
        ssh.arg("-oKexAlgorithms=curve25519-sha256"); // the default costs several times the CPU
        ssh.arg(format!("root@{}", self.address)).args(["--", line]);
        ssh
    }

    /// Runs a shell line as root, and returns its stdout without the last newline.
    pub fn sh(&self, line: &str) -> Result<String> {
        Ok(self.ssh(line).run()?.trim_end().to_owned())
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, path: &str, text: &str) -> Result<()> {
        let line = format!("install -D -m 644 /dev/stdin {}", shlex::try_quote(path)?);
        self.ssh(&line).run_with(text.as_bytes()).map(drop)
    }
}
