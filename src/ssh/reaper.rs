//! Ensures that no ssh process outlives kubelift, even after SIGKILL.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// A shell that leads the process group of every ssh, and kills the group when its pipe from kubelift closes. The
/// separate group also shields the ssh processes from Ctrl-C.
pub struct Reaper {
    leader: Child,
    sockets: TempDir,
}

impl Reaper {
    pub fn new() -> Result<Self> {
        // Not $TMPDIR, which may be long: a socket's path is limited to about 100 bytes.
        let sockets = tempfile::Builder::new().prefix("kubelift-").tempdir_in("/tmp");
        let sockets = sockets.context("cannot make a directory for SSH sockets in /tmp")?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"trap '' TERM HUP TTIN TTOU; read -r _; kill 0; rm -rf "$0""#]).arg(sockets.path());
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { leader: shell.process_group(0).spawn().context("cannot run /bin/sh")?, sockets })
    }

    pub fn sockets(&self) -> &Path {
        self.sockets.path()
    }

    pub fn ssh(&self) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.process_group(self.leader.id().cast_signed());
        ssh
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // `wait` closes the shell's stdin first, which makes the shell kill the group.
        let _ = self.leader.wait();
    }
}
