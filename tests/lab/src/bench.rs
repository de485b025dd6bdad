//! kubelift against the serial procedure, on like hosts in one run.

use crate::{Kubelift, Lab, Layout, NEXT_VERSION, Probes, Report, Run, serial};
use anyhow::{Context, Result};
use std::num::NonZeroUsize;
use std::process::Command;
use std::time::Instant;

/// The two sides take turns, because the machine's speed drifts.
pub fn deploy(lab: &Lab, own_cpu: bool, rounds: NonZeroUsize) -> Result<()> {
    let kubelift = Kubelift::build("release")?;
    let _reservation = lab.reserve()?;

    let round = |_| {
        let by_hand = time_deploy("serial", lab, own_cpu, || serial::deploy(lab, crate::DEFAULT_VERSION))?;
        Ok(time_deploy("kubelift", lab, own_cpu, || until_ready(&kubelift, lab, "deploy -y"))? / by_hand)
    };
    let mut ratios = (0..rounds.get()).map(round).collect::<Result<Vec<f64>>>()?;
    ratios.sort_by(f64::total_cmp);
    let (least, most) = (ratios[0], ratios[ratios.len() - 1]);
    println!("ratio {:.2} range {least:.2} to {most:.2}", median(ratios));
    Ok(())
}

pub fn upgrade(lab: &Lab) -> Result<()> {
    let kubelift = Kubelift::build("release")?;
    let _reservation = lab.reserve()?;

    let by_hand =
        time_upgrade(&kubelift, lab, &Layout::new(3, 2), Probes::install, || serial::upgrade(lab, NEXT_VERSION))?;
    println!("serial   {by_hand}");
    let arguments = format!("upgrade --to {NEXT_VERSION} -y");
    let ours =
        time_upgrade(&kubelift, lab, &Layout::new(3, 2), Probes::install, || until_ready(&kubelift, lab, &arguments))?;
    println!("kubelift {ours}");
    println!("ratio {:.2} {}", ours.seconds / by_hand.seconds, ours.failures());
    Ok(())
}

/// The same on 3 + 3 nodes, under workloads that have no budget and are slow to start.
pub fn workloads(lab: &Lab) -> Result<()> {
    let kubelift = Kubelift::build("release")?;
    let _reservation = lab.reserve()?;

    let (layout, probes) = (Layout::new(3, 3), |lab: &Lab| Probes::install(lab)?.of_applications(lab));
    let arguments = format!("upgrade --to {NEXT_VERSION} -y");
    let ours = time_upgrade(&kubelift, lab, &layout, probes, || until_ready(&kubelift, lab, &arguments))?;
    println!("kubelift {ours}");
    let by_hand = time_upgrade(&kubelift, lab, &layout, probes, || serial::upgrade(lab, NEXT_VERSION))?;
    println!("serial   {by_hand}");
    println!("ratio {:.2} {} (serial: {})", ours.seconds / by_hand.seconds, ours.outages(), by_hand.outages());
    Ok(())
}

/// How long the API is away while its only server is upgraded.
pub fn outage(lab: &Lab) -> Result<()> {
    let kubelift = Kubelift::build("release")?;
    let _reservation = lab.reserve()?;

    let arguments = format!("upgrade --to {NEXT_VERSION} -y");
    let report =
        time_upgrade(&kubelift, lab, &Layout::new(1, 2), Probes::install, || until_ready(&kubelift, lab, &arguments))?;
    println!("kubelift {report}\noutage {:.1}", report.seconds_without_api());
    Ok(())
}

fn until_ready(kubelift: &Kubelift, lab: &Lab, arguments: &str) -> Result<()> {
    let said = kubelift.expect(lab, &format!("{arguments} -v"), 0)?.stderr;
    eprint!("{}", &said[said.rfind("Critical path").context("the run printed no critical path")?..]);
    lab.wait_until_ready()
}

fn time_deploy(name: &str, lab: &Lab, own_cpu: bool, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    on_fresh_lab(lab, &Layout::new(3, 2), || {
        if own_cpu {
            divide_the_processor(lab)?;
        }
        sync()?;
        let (start, busy_before) = (Instant::now(), busy_seconds()?);
        work()?;
        let (seconds, busy) = (start.elapsed().as_secs_f64(), busy_seconds()? - busy_before);
        println!("{name:8} {seconds:6.1} s, {busy:.0} core-seconds on {} cores", std::thread::available_parallelism()?);
        Ok(seconds)
    })
}

fn time_upgrade(
    kubelift: &Kubelift,
    lab: &Lab,
    layout: &Layout,
    probes: fn(&Lab) -> Result<Probes>,
    work: impl FnOnce() -> Result<()>,
) -> Result<Report> {
    on_fresh_lab(lab, layout, || {
        kubelift.expect(lab, "deploy -y", 0)?;
        lab.wait_until_ready()?;
        let probes = probes(lab)?;
        sync()?;
        let report = probes.during(work)?;
        lab.check_version(NEXT_VERSION)?;
        Ok(report)
    })
}

/// Each host gets an equal share, and cannot borrow what another leaves idle.
fn divide_the_processor(lab: &Lab) -> Result<()> {
    let (hosts, period) = (lab.hosts("")?, 100_000);
    let quota = period * std::thread::available_parallelism()?.get() / hosts.len();
    let limit = [format!("--cpu-period={period}"), format!("--cpu-quota={quota}")];
    hosts.iter().try_for_each(|host| lab.runc().arg("update").args(&limit).arg(&host.name).run().map(drop))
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
fn on_fresh_lab<T>(lab: &Lab, layout: &Layout, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = lab.up(layout).and_then(|()| work());
    if result.is_err() && std::env::var_os("KUBELIFT_LAB_KEEP").is_some() {
        return result;
    }
    let down = lab.down();
    result.and_then(|value| down.map(|()| value))
}

pub(crate) fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
