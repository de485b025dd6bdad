//! A host that is a virtual machine. It is emulated in software, which any machine can do, and so is slow.

use crate::Host;
use crate::command::{Run, eventually};
use crate::teardown::{kill, processes_in};
use anyhow::{Context, Result};
use std::fs;
use std::process::Command;

const KERNEL_ARGUMENTS: &str = "kernel-arguments";

impl Host<'_> {
    pub fn is_vm(&self) -> bool {
        self.name.starts_with("vm-")
    }

    /// Packs the files that a container would have.
    pub(crate) fn make_disks(&self) -> Result<()> {
        let links = self.links()?;
        let network = links.iter().map(|it| format!("Address={}/{}\nGateway={}\n", it.address, it.prefix, it.gateway));
        Command::new("bash")
            .args(["-c", include_str!("../host/disks.sh"), "disks", &network.collect::<String>()])
            .current_dir(self.folder())
            .run()?;
        self.boot_with("")
    }

    /// Adds to its kernel's command line, from the next time that the power comes on.
    pub fn boot_with(&self, arguments: &str) -> Result<()> {
        Ok(fs::write(self.folder().join(KERNEL_ARGUMENTS), arguments)?)
    }

    pub(crate) fn start_vm(&self) -> Result<()> {
        let arguments = fs::read_to_string(self.folder().join(KERNEL_ARGUMENTS))?;
        self.lab
            .command("bash")
            .args(["-c", include_str!("../host/qemu.sh"), "qemu", &self.name, &self.mac_address()?, &arguments])
            .current_dir(self.folder())
            .run()
            .map(drop)
            .context("QEMU does not start (`tests/lab/setup --vms` installs it)")
    }

    pub(crate) fn stop_vm(&self) -> Result<()> {
        // QEMU removes the file when it ends by itself, and after a kill the id may be another process's.
        let pid = self.init().unwrap_or_default();
        eventually(&format!("{} to stop", self.name), 30, || {
            kill(&Vec::from_iter(processes_in(&self.lab.network())?.into_iter().filter(|ours| *ours == pid)))
        })?;
        Ok(fs::write(self.folder().join("pid"), "")?)
    }
}
