//! `cargo lab bench commands`: every command on recorded hosts at two sizes. See docs/benchmarks.md.

#![allow(dead_code, unused_imports, reason = "the benchmark needs only a part of the tests' modules")]

mod answer;
mod backups;
mod hosts;
mod large;
mod ssh;
#[path = "../lab/src/usage.rs"]
mod usage;

use anyhow::{Context, Result};
use clap::Parser;
use hosts::Hosts;
use std::fs::File;
use usage::Usage;

/// The nodes of the two clusters. Each cluster has 25 times as many pods, and as many Secrets as pods.
const SIZES: [usize; 2] = [200, 2000];

#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Time only the commands that start with this
    #[arg(long, default_value = "")]
    only: String,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let Options { seed, only, .. } = Options::parse();
    let clusters = SIZES.map(|nodes| large::cluster(nodes, seed));
    let mut worst: f64 = 0.0;
    println!("{:66}{:>22}{:>22}{:>22}", "small, large, growth", "seconds", "processor seconds", "MB");
    for command in large::COMMANDS.into_iter().filter(|command| command.starts_with(&only)) {
        let [small, large] = clusters.each_ref().map(|hosts| Usage::quickest((0..2).map(|_| run(hosts, command))));
        let [small, large] = [small?, large?].map(|it| [it.seconds, it.processor_seconds, it.peak_megabytes]);
        print!("{command:66}");
        for (small, large) in small.into_iter().zip(large) {
            worst = worst.max(large / small);
            print!("{small:8.2}{large:8.2}{:6.1}", large / small);
        }
        println!();
    }
    println!("worst_growth {worst:.1}");
    Ok(())
}

fn run(hosts: &Hosts, command: &str) -> Result<Usage> {
    // An import replaces no file.
    let _ = std::fs::remove_file(hosts.path("imported.yaml"));
    hosts.forget_what_was_received();
    let output = File::create(hosts.path("output"))?;
    Usage::of(hosts.kubelift(command).stdout(output.try_clone()?).stderr(output))
        .with_context(|| format!("{command}: {:.3000}", hosts.read("output")))
}
