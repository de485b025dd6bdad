//! Many hosts that are nothing but an sshd: each has its own, and its own address, on the disk and kernel of one lab host.

use crate::bench::median;
use crate::{Host, Kubelift, Lab, Layout, Run, Usage, eventually};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

/// Set aside for benchmarks, and not routed anywhere.
pub const RANGE: &str = "198.18.0.0/16";
const LOG: &str = "/run/fleet.log";
const HOSTS: usize = 200;
const ROUNDS: usize = 3;

pub fn address(number: usize) -> String {
    format!("198.18.{}.{}", number / 250, number % 250 + 1)
}

/// Starts `count` of them on `host`, and returns the `nodes` of an inventory.
pub fn start(lab: &Lab, host: &Host, count: usize) -> Result<String> {
    let addresses: Vec<String> = (0..count).map(address).collect();
    host.ip(&addresses.iter().map(|address| format!("address add {address}/32 dev lo\n")).collect::<String>())?;
    let sshd = format!(
        "/usr/sbin/sshd -E {LOG} -o LogLevel=VERBOSE -o PidFile=none -o UsePAM=no -o ListenAddress=$address:2200"
    );
    host.sh(&format!("for address in {}; do systemd-run --quiet --scope {sshd}; done", addresses.join(" ")))?;
    let known_hosts = lab.folder().join("known_hosts");
    let key = host.sh("cat /etc/ssh/ssh_host_ed25519_key.pub")?;
    fs::write(&known_hosts, format!("{}[198.18.*]:2200 {key}\n", fs::read_to_string(&known_hosts)?))?;
    let node = |(number, address): (usize, &String)| {
        let role = if number == 0 { "control-plane" } else { "worker" };
        format!("- {{name: host-{number}, internal_address: {address}, connection_port: 2200, roles: [{role}]}}\n")
    };
    Ok(format!("nodes:\n{}", addresses.iter().enumerate().map(node).collect::<String>()))
}

/// Fails unless `status -o json` shows that many nodes, each of them read.
pub fn all_answered(status: &str, count: usize) -> Result<()> {
    let status: Value = serde_json::from_str(status).with_context(|| format!("no status in {status:?}"))?;
    let nodes = status["nodes"].as_array().context("no nodes")?;
    let errors: Vec<&Value> = nodes.iter().map(|node| &node["error"]).filter(|error| !error.is_null()).collect();
    ensure!(nodes.len() == count && errors.is_empty(), "of {} nodes, these failed: {errors:#?}", nodes.len());
    Ok(())
}

pub fn bench(lab: &Lab) -> Result<()> {
    let kubelift = Kubelift::build("release")?;
    let _reservation = lab.reserve()?;
    let ratio = lab.up(&Layout::new(1, 0)).and_then(|()| observe(lab, &kubelift));
    let idle = ratio.as_ref().ok().map(|_| lab.up(&Layout::new(3, 2)).and_then(|()| deploy_nothing(lab, &kubelift)));
    lab.down()?;
    idle.transpose()?;
    println!("ratio {:.2}", ratio?);
    Ok(())
}

fn observe(lab: &Lab, kubelift: &Kubelift) -> Result<f64> {
    let host = lab.host("master-1")?;
    let nodes = start(lab, &host, HOSTS)?;
    lab.command("ip").args(["route", "add", RANGE, "via", &host.address]).run()?;
    let inventory = lab.folder().join("fleet.yaml");
    fs::write(
        &inventory,
        format!(
            "cluster_name: fleet.lab.test\nnode_defaults: {{username: root, keyfile: key, known_hosts: known_hosts}}\n{nodes}"
        ),
    )?;
    let sessions = || Ok::<f64, anyhow::Error>(host.sh(&format!("grep -c 'Starting session' {LOG} || true"))?.parse()?);

    let (mut bare, mut ours, mut scripts, mut megabytes) = (Vec::new(), Vec::new(), 0.0, 0.0);
    for _ in 0..ROUNDS {
        bare.push(timed(|| bare_ssh(lab))?);
        let before = sessions()?;
        let usage = status(lab, kubelift, &inventory)?;
        ours.push(usage.seconds);
        megabytes = usage.peak_megabytes.max(megabytes);
        scripts = (sessions()? - before) / HOSTS as f64;
    }
    let (bare, ours) = (median(bare), median(ours));
    println!("bare ssh {bare:6.1} s for {HOSTS} hosts");
    println!("kubelift {ours:6.1} s, {scripts:.1} round trips a host, {megabytes:.0} MB, under a limit of 1024 files");
    Ok(ours / bare)
}

fn bare_ssh(lab: &Lab) -> Result<()> {
    let ssh =
        "ssh -p 2200 -l root -i key -o IdentitiesOnly=yes -o BatchMode=yes -o UserKnownHostsFile=known_hosts {} true";
    let addresses = (0..HOSTS).map(address).collect::<Vec<_>>().join("\n");
    let mut xargs = lab.command("xargs");
    xargs
        .args(["-P", "0", "-I", "{}"])
        .args(ssh.split(' '))
        .current_dir(lab.folder())
        .run_with(addresses.as_bytes())
        .map(drop)
}

fn status(lab: &Lab, kubelift: &Kubelift, inventory: &Path) -> Result<Usage> {
    let output = lab.folder().join("status.json");
    let mut command = lab.command("prlimit");
    command.arg("--nofile=1024:1024").arg(kubelift.binary()).args(["status", "-o", "json", "-c"]).arg(inventory);
    let usage = Usage::of(command.stdin(Stdio::null()).stdout(fs::File::create(&output)?))?;
    all_answered(&fs::read_to_string(output)?, HOSTS).map(|()| usage)
}

fn deploy_nothing(lab: &Lab, kubelift: &Kubelift) -> Result<()> {
    kubelift.expect(lab, "deploy -y", 0)?;
    eventually("the cluster to be ready", 60, || lab.wait_until_ready())?;
    let idle = || {
        let said = kubelift.expect(lab, "deploy -y", 0)?.stdout;
        ensure!(said.contains("Nothing to do"), "{said}");
        Ok(())
    };
    let times = (0..5).map(|_| timed(idle)).collect::<Result<_>>()?;
    println!("a deploy with nothing to do on 3 + 2: {:.1} s", median(times));
    Ok(())
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}
