use anyhow::{Result, ensure};
use clap::Parser;
use lab::{Lab, Layout, Probes};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;

/// Real kubeadm hosts on one machine, on a network with no way out
#[derive(Parser)]
#[command(name = "cargo lab", bin_name = "cargo lab")]
enum Action {
    /// Boot bare hosts in place of any earlier lab, and print the path of their cluster.yaml
    Up(Layout),
    /// Run a command on the lab's network
    Exec {
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Run a command on the lab's network, and count the requests to the deployed cluster that fail meanwhile
    Probe {
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Run a command as root on a host; a single argument is a shell line, and none opens a shell
    Ssh {
        node: String,
        #[arg(trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Power-cycle a host, or boot one that is off, and wait for sshd
    Reboot { node: String },
    /// Cut a host's power
    Poweroff { node: String },
    /// Give a host a bare disk and a new host key, and boot it
    Wipe { node: String },
    /// Remove everything but the build cache
    Down,
    /// Deploy on the running lab with plain kubeadm, one node after another
    Serial {
        #[arg(long, default_value = lab::DEFAULT_VERSION, value_parser = lab::VERSIONS)]
        version: String,
    },
    /// Kill deploy, upgrade and migrate-cni at seeded moments and run them again, in place of any earlier lab
    Chaos(lab::chaos::Options),
    /// Kill every procedure at every step on a model of generated clusters. Needs neither root nor hosts
    Simulate {
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// At least this many
        #[arg(long, default_value_t = 10_000)]
        kills: usize,
    },
    /// Bring the default versions, and the settings that each version takes, up to date with upstream
    Refresh(lab::refresh::Refresh),
    /// Time kubelift against the serial procedure, in place of any earlier lab
    #[command(subcommand)]
    Bench(Bench),
}

#[derive(clap::Subcommand)]
enum Bench {
    /// Bare hosts to a ready cluster of 3 masters and 2 workers
    Deploy {
        /// Give each host a fixed share of the processor, which no other may borrow
        #[arg(long)]
        own_cpu: bool,
        /// How often the two sides take turns. The ratio is the median
        #[arg(long, default_value = "3")]
        rounds: NonZeroUsize,
    },
    /// Such a cluster to the next minor, counting failed requests
    Upgrade,
    /// An upgrade of 3 masters and 3 workers under ordinary workloads, counting their seconds with no ready pod
    Workloads,
    /// How long the API is away while a single master is upgraded
    Outage,
    /// Observing 200 hosts, against bare ssh; and a deploy with nothing to do
    Fleet,
    /// Every command on recorded hosts, at 200 and 2,000 nodes. Needs neither root nor hosts
    Commands {
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// Time only this command, such as `maintain`
        #[arg(long, default_value = "", hide_default_value = true)]
        only: String,
    },
    /// Reading and planning large inventories, against KubeMarine. Needs neither root nor hosts
    Inventory(lab::Oracle),
}

fn main() -> Result<()> {
    match Action::parse() {
        Action::Up(layout) => {
            let lab = Lab::locate()?;
            lab.up(&layout)?;
            println!("{}", lab.inventory().display());
            Ok(())
        }
        Action::Exec { command } => Err(Lab::running()?.command(&command[0]).args(&command[1..]).exec().into()),
        Action::Probe { command } => probe(&Lab::running()?, &command),
        Action::Ssh { node, command } => {
            let line = match command.as_slice() {
                [line] => line.clone(),
                words => shlex::try_join(words.iter().map(String::as_str))?,
            };
            Err(Lab::running()?.host(&node)?.ssh(&line).exec().into())
        }
        Action::Reboot { node } => Lab::running()?.host(&node)?.reboot(),
        Action::Poweroff { node } => Lab::running()?.host(&node)?.power_off(),
        Action::Wipe { node } => Lab::running()?.wipe(&node),
        Action::Down => Lab::locate()?.down(),
        Action::Serial { version } => lab::serial::deploy(&Lab::running()?, &version),
        Action::Chaos(options) => lab::chaos::run(&Lab::locate()?, &options),
        Action::Simulate { seed, kills } => {
            cargo(&format!("run --quiet --release --package=simulator -- --seed={seed} --kills={kills}"))
        }
        Action::Refresh(refresh) => refresh.run(&Lab::locate()?),
        Action::Bench(Bench::Fleet) => lab::fleet::bench(&Lab::locate()?),
        Action::Bench(Bench::Deploy { own_cpu, rounds }) => lab::bench::deploy(&Lab::locate()?, own_cpu, rounds),
        Action::Bench(Bench::Commands { seed, only }) => {
            cargo(&format!("bench --quiet --package=kubelift --bench=commands -- --seed={seed} --only={only}"))
        }
        Action::Bench(Bench::Workloads) => lab::bench::workloads(&Lab::locate()?),
        Action::Bench(Bench::Outage) => lab::bench::outage(&Lab::locate()?),
        Action::Bench(Bench::Inventory(oracle)) => oracle.bench(),
        Action::Bench(Bench::Upgrade) => lab::bench::upgrade(&Lab::locate()?),
    }
}

/// Goes on as cargo, with these arguments.
fn cargo(arguments: &str) -> Result<()> {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    Err(cargo.args(arguments.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR")).exec().into())
}

fn probe(lab: &Lab, command: &[OsString]) -> Result<()> {
    let report = Probes::install(lab)?.during(|| {
        let status = lab.command(&command[0]).args(&command[1..]).status()?;
        ensure!(status.success(), "the command ended with {status}");
        Ok(())
    })?;
    println!("{report}\n{}", report.failures());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_in_the_docs_parse() {
        let pages = [include_str!("../../../docs/lab.md"), include_str!("../../../docs/benchmarks.md")];
        let commands = pages.iter().flat_map(|page| page.split("cargo lab ").skip(1));
        let commands = Vec::from_iter(commands.filter_map(|rest| rest.split(['`', '\n', ')', '#']).next()));
        assert!(commands.len() > 10);
        for command in commands.into_iter().filter(|command| *command != "…") {
            let parsed = Action::try_parse_from(["lab"].into_iter().chain(command.split_whitespace()));
            assert!(parsed.is_ok(), "cargo lab {command}");
        }
    }
}
