//! kubelift against the serial procedure, on like hosts in one run.

use crate::{Kubelift, Lab, Layout, NEXT_VERSION, Probes, Report, serial};
use anyhow::Result;
use std::process::Command;
use std::time::Instant;

pub fn deploy(lab: &Lab) -> Result<()> {
    let kubelift = Kubelift::build("release")?;
    let _reservation = lab.reserve()?;

    let by_hand = time_deploy("serial", lab, || serial::deploy(lab, crate::DEFAULT_VERSION))?;
    let ours = time_deploy("kubelift", lab, || until_ready(&kubelift, lab, "deploy -y"))?;
    println!("ratio {:.2}", ours / by_hand);
    Ok(())
}

pub fn upgrade(lab: &Lab) -> Result<()> {
    let kubelift = Kubelift::build("release")?;
    let _reservation = lab.reserve()?;

    let by_hand = time_upgrade(&kubelift, lab, || serial::upgrade(lab, NEXT_VERSION))?;
    println!("serial   {by_hand}");
    let arguments = format!("upgrade --to {NEXT_VERSION} -y");
    let ours = time_upgrade(&kubelift, lab, || until_ready(&kubelift, lab, &arguments))?;
    println!("kubelift {ours}");
    println!("ratio {:.2} {}", ours.seconds / by_hand.seconds, ours.failures());
    Ok(())
}

fn until_ready(kubelift: &Kubelift, lab: &Lab, arguments: &str) -> Result<()> {
    eprint!("{}", kubelift.expect(lab, arguments, 0)?.stderr);
    lab.wait_until_ready()
}

fn time_deploy(name: &str, lab: &Lab, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    on_fresh_lab(lab, || {
        sync()?;
        let (start, busy_before) = (Instant::now(), busy_seconds()?);
        work()?;
        let (seconds, busy) = (start.elapsed().as_secs_f64(), busy_seconds()? - busy_before);
        println!("{name:8} {seconds:6.1} s, {busy:.0} core-seconds on {} cores", std::thread::available_parallelism()?);
        Ok(seconds)
    })
}

fn time_upgrade(kubelift: &Kubelift, lab: &Lab, work: impl FnOnce() -> Result<()>) -> Result<Report> {
    on_fresh_lab(lab, || {
        kubelift.expect(lab, "deploy -y", 0)?;
        lab.wait_until_ready()?;
        let probes = Probes::install(lab)?;
        sync()?;
        let report = probes.during(work)?;
        lab.check_version(NEXT_VERSION)?;
        Ok(report)
    })
}

/// The processor time that the whole machine has used. The hosts share it, so it bounds what parallel work can save.
fn busy_seconds() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/stat")?;
    let hundredths = stat.split_whitespace().skip(1).take(7).map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    // The fourth and fifth are idle and waiting for the disk.
    Ok((hundredths.iter().sum::<f64>() - hundredths[3] - hundredths[4]) / 100.0)
}

/// Neither side pays for what was written before it.
fn sync() -> Result<()> {
    Ok(Command::new("sync").status().map(drop)?)
}

/// The lab is taken down afterwards, unless it failed and is to be kept.
fn on_fresh_lab<T>(lab: &Lab, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = lab.up(&Layout::new(3, 2)).and_then(|()| work());
    if result.is_err() && std::env::var_os("KUBELIFT_LAB_KEEP").is_some() {
        return result;
    }
    let down = lab.down();
    result.and_then(|value| down.map(|()| value))
}
