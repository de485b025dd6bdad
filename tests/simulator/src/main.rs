use anyhow::{Result, anyhow};
use clap::Parser;
use simulator::{Case, KINDS, Tally, explore};
use std::process::ExitCode;
use std::thread;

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
        let round = KINDS.map(|kind| {
            let mut random = random.fork();
            thread::spawn(move || -> Result<_> {
                let case = Case::generate(kind, &mut random)?;
                Ok((explore(&case, 1, &mut random)?, case.name))
            })
        });
        for case in round {
            let (tally, name) = case.join().map_err(|_| anyhow!("a case has panicked"))??;
            println!("{name}: {tally}");
            tally.failures.iter().take(3).for_each(|failure| println!("  {failure}"));
            all.kills += tally.kills;
            all.recovered += tally.recovered;
        }
    }
    println!("{all}");
    Ok(if all.kills == all.recovered { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
