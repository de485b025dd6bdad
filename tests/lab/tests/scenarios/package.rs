//! The Debian package, on a host that has neither Rust nor this repository.

use crate::scenario::Scenario;
use anyhow::{Result, ensure};
use lab::Run;
use std::fs;
use std::process::Command;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub fn build() -> Result<()> {
    Command::new(format!("{ROOT}/packaging/build")).run().map(drop)
}

pub fn is_installed(s: &Scenario) -> Result<()> {
    let (host, package) =
        (s.lab.host("worker-1")?, Command::new("sh").args(["-c", "ls $0/dist/*_amd64.deb", ROOT]).run()?);
    host.ssh("cat >kubelift.deb && dpkg --install kubelift.deb").run_with(&fs::read(package.trim())?)?;
    let files = host.sh("dpkg --listfiles kubelift")?;
    ensure!(["man1/kubelift.1.gz", "completions/kubelift", "_kubelift"].iter().all(|it| files.contains(it)), "{files}");
    Ok(())
}

pub fn deploys_from_that_host(s: &Scenario) -> Result<()> {
    let (host, folder) = (s.lab.host("worker-1")?, s.lab.folder().display().to_string());
    for file in ["cluster.yaml", "key", "known_hosts"] {
        host.write(
            &format!("/root/{file}"),
            &fs::read_to_string(s.lab.folder().join(file))?.replace(&folder, "/root"),
        )?;
    }
    host.sh("chmod 600 key && kubelift deploy -y && kubelift status --check && kubelift deploy --dry-run --exit-code")?;
    s.lab.check_pod_network("worker-1", "master-1")
}
