//! What a program uses of time and memory.

use anyhow::{Context, Result, ensure};
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub seconds: f64,
    /// Of its main thread, without the programs that it starts.
    pub processor_seconds: f64,
    pub peak_megabytes: f64,
}

impl Usage {
    /// Runs `command`, which has to succeed. The figures are the kernel's own, as last seen before the end.
    pub fn of(command: &mut Command) -> Result<Self> {
        let (start, mut child, mut usage) = (Instant::now(), command.spawn()?, Self::default());
        let pid = child.id();
        let number_after = |label: &str, file: &str| -> Option<f64> {
            let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
            text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
        };
        while child.try_wait()?.is_none() {
            std::thread::sleep(Duration::from_millis(1) + start.elapsed() / 500);
            usage.peak_megabytes = number_after("VmHWM:", "status").map_or(usage.peak_megabytes, |kib| kib / 1e3);
            usage.processor_seconds = number_after("", "schedstat").map_or(usage.processor_seconds, |ns| ns / 1e9);
        }
        ensure!(child.wait()?.success(), "{command:?} failed");
        Ok(Self { seconds: start.elapsed().as_secs_f64(), ..usage })
    }

    pub fn quickest(runs: impl Iterator<Item = Result<Self>>) -> Result<Self> {
        let runs = runs.collect::<Result<Vec<_>>>()?;
        runs.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).context("there was no run")
    }
}
