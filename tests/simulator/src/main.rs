use anyhow::Result;
use clap::Parser;
use simulator::{Case, KINDS, Tally, explore};
use std::process::ExitCode;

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
    // Whole rounds, so that every procedure has its share.
    while all.kills < kills {
        for kind in KINDS {
            let case = Case::generate(kind, &mut random)?;
            let tally = explore(&case, 1, &mut random)?;
            println!("{}: {tally}", case.name);
            tally.failures.iter().take(3).for_each(|failure| println!("  {failure}"));
            all.kills += tally.kills;
            all.recovered += tally.recovered;
        }
    }
    println!("{all}");
    Ok(if all.kills == all.recovered { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
