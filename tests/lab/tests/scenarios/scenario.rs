//! A scenario is one lab and a list of named checks, each building on the ones before.

use anyhow::{Context, Result, ensure};
use lab::chaos::Chaos;
use lab::{Kubelift, Lab, Layout, Outcome, Probes, Run};
use std::fmt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

pub struct Scenario {
    pub lab: Lab,
    pub kubelift: Kubelift,
}

pub type Check = (&'static str, fn(&Scenario) -> Result<()>);

#[derive(Debug)]
struct StandIn(&'static str);

impl std::error::Error for StandIn {}

impl fmt::Display for StandIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it needs the real {}: see `tests/run --images`", self.0)
    }
}

/// Set once a failed scenario's lab is kept, so that no later one replaces it.
static KEPT: AtomicBool = AtomicBool::new(false);

pub fn scenario(layout: Layout, checks: &[Check]) -> Result<()> {
    let lab = Lab::locate()?;
    let _reservation = lab.reserve()?;
    ensure!(!KEPT.load(Ordering::SeqCst), "not run: the lab is kept for an earlier failure");
    let scenario = Scenario { lab, kubelift: Kubelift::build("dev")? };

    let resumed = std::env::var("KUBELIFT_LAB_FROM").ok();
    let first = resumed.as_ref().map(|start| checks.iter().position(|(name, _)| name.starts_with(start)));
    let checks = &checks[first.unwrap_or(Some(0)).context("no check's name starts with KUBELIFT_LAB_FROM")?..];
    let settings = lab::machine::Settings::read()?;
    let up = if resumed.is_some() { Ok(()) } else { scenario.lab.up(&layout) };
    let result = up.and_then(|()| checks.iter().try_for_each(|check| scenario.check(check)));
    let result = settings.are_unchanged().and(result);
    if result.is_err() {
        eprint!("{}", scenario.lab.kubelift_output());
        if std::env::var_os("KUBELIFT_LAB_KEEP").is_some() {
            KEPT.store(true, Ordering::SeqCst);
            eprintln!("the lab is kept: {}", scenario.lab.inventory().display());
            return result;
        }
    }
    result.and(scenario.lab.down())
}

impl Scenario {
    fn check(&self, (name, check): &Check) -> Result<()> {
        let start = Instant::now();
        match check(self) {
            Ok(()) => eprintln!("ok: {name} ({:.0} s)", start.elapsed().as_secs_f64()),
            Err(error) if error.is::<StandIn>() => eprintln!("skipped: {name} ({error})"),
            Err(error) => return Err(error.context(format!("check failed: {name}"))),
        }
        Ok(())
    }

    /// Ends a check as skipped where that chart is a stand-in, which could only agree with us.
    pub fn needs_real(&self, chart: &'static str) -> Result<()> {
        if self.lab.chart(chart)?.is_real { Ok(()) } else { self.lacks(chart) }
    }

    /// Ends a check as skipped.
    pub fn lacks<T>(&self, what: &'static str) -> Result<T> {
        Err(StandIn(what).into())
    }

    /// Runs kubelift, which must exit with `code`.
    pub fn run(&self, arguments: &str, code: i32) -> Result<Outcome> {
        self.kubelift.expect(&self.lab, arguments, code)
    }

    /// Runs kubelift, which must refuse with all of `naming`, and leave what `probe` prints as it was.
    pub fn refused(&self, arguments: &str, probe: &str, naming: &[&str]) -> Result<String> {
        let text = self.unchanged(probe, || self.run(arguments, 1))?.stderr;
        ensure!(naming.iter().all(|word| text.contains(word)), "the refusal does not name {naming:?}:\n{text}");
        Ok(text)
    }

    /// Runs kubelift, which must succeed and print JSON.
    pub fn json(&self, arguments: &str) -> Result<serde_json::Value> {
        Ok(serde_json::from_str(&self.run(arguments, 0)?.stdout)?)
    }

    pub fn chaos(&self) -> Chaos<'_> {
        Chaos::new(&self.lab, &self.kubelift, 1)
    }

    /// Does `work`, which must fail no request and lose no write.
    pub fn is_unnoticed(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        Probes::install(&self.lab)?.notice_nothing(&self.lab, work)
    }

    pub fn kubectl(&self, arguments: &str) -> Result<String> {
        self.lab.host("master-1")?.kubectl(arguments)
    }

    /// Does `work`, which must change nothing in the inventory's folder.
    pub fn folder_unchanged<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let list = || Command::new("find").arg(self.lab.folder()).args(["-printf", "%p %s %C@\\n"]).run();
        let before = list()?;
        let result = work()?;
        let after = list()?;
        ensure!(before == after, "the inventory's folder changed from\n{before}to\n{after}");
        Ok(result)
    }

    /// Does `work`, after which a shell line must print what it printed before, on every host.
    pub fn unchanged<T>(&self, probe: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let hosts = self.lab.hosts("")?;
        let before = hosts.iter().map(|host| host.sh(probe)).collect::<Result<Vec<_>>>()?;
        let result = work()?;
        for (host, before) in hosts.iter().zip(before) {
            let after = host.sh(probe)?;
            let (gone, new) = (lines_missing(&before, &after), lines_missing(&after, &before));
            ensure!(gone.is_empty() && new.is_empty(), "{} changed from {gone:#?} to {new:#?}", host.name);
        }
        Ok(result)
    }
}

fn lines_missing<'a>(of: &'a str, from: &str) -> Vec<&'a str> {
    let present: std::collections::HashSet<_> = from.lines().collect();
    of.lines().filter(|line| !present.contains(line)).collect()
}
