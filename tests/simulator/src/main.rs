use anyhow::{Result, anyhow};
use clap::Parser;
use simulator::{Case, KINDS, Tally, explore};
use std::collections::VecDeque;
use std::process::ExitCode;
use std::thread;

const CASES_AT_ONCE: usize = 12;

#[derive(Parser)]
struct Options {
    #[arg(long)]
    seed: u64,
    #[arg(long)]
    kills: usize,
}

fn main() -> Result<ExitCode> {
    let Options { seed, kills } = Options::parse();
    let (mut random, mut all) = (fastrand::Rng::with_seed(seed), Tally::default());
    // In turn, so that every procedure has its share.
    let mut cases = KINDS.into_iter().cycle().map(|kind| {
        let mut random = random.fork();
        thread::spawn(move || -> Result<_> {
            let case = Case::generate(kind, &mut random)?;
            Ok((explore(&case, 1, &mut random)?, case.name))
        })
    });
    let mut running = VecDeque::from_iter(cases.by_ref().take(CASES_AT_ONCE));
    while let Some(case) = running.pop_front().filter(|_| all.kills < kills) {
        let (tally, name) = case.join().map_err(|_| anyhow!("a case has panicked"))??;
        running.extend(cases.next());
        println!("{name}: {tally}");
        tally.failures.iter().take(3).for_each(|failure| println!("  {failure}"));
        all.kills += tally.kills;
        all.recovered += tally.recovered;
    }
    println!("{all}");
    Ok(if all.kills == all.recovered { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
