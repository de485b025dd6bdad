//! Kills deploy, upgrade and migrate-cni at seeded moments, cuts links under them, and runs them again until they are done.

use crate::{Cni, Host, Kubelift, Lab, Layout, NEXT_VERSION, Running, eventually};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::thread::sleep;
use std::time::Duration;

/// Longer than ssh takes to give a connection up.
const CUT: Duration = Duration::from_secs(25);
const BESIDE: &str = "migrate-cni --stage 1 --pod-subnet 10.132.0.0/14";
const FINISH: &str = "migrate-cni --stage 2";
const EBPF: &str = "migrate-cni --stage 3";
const WITNESS: &str = "get configmap,secret witness -o 'jsonpath={.items[*].metadata.uid} {.items[*].data}'";

#[derive(clap::Args)]
pub struct Options {
    /// Chooses the moments, the signals and the links
    #[arg(long)]
    seed: u64,
    /// Shared among deploy, upgrade and the three stages of migrate-cni
    #[arg(long, default_value_t = 30)]
    kills: u32,
}

pub struct Chaos<'a> {
    lab: &'a Lab,
    kubelift: &'a Kubelift,
    state: u64,
    pub kills: u32,
    pub recovered: u32,
    pub cuts: u32,
}

pub fn run(lab: &Lab, options: &Options) -> Result<()> {
    let kubelift = Kubelift::build("dev")?;
    let _reservation = lab.reserve()?;
    let mut chaos = Chaos::new(lab, &kubelift, options.seed);
    let mut result = Ok(());
    // A command may end before its last kill, and then another cluster makes up for it.
    while result.is_ok() && chaos.kills < options.kills {
        result =
            lab.up(&Layout { cni: Cni::Calico, ..Layout::new(3, 1) }).and_then(|()| chaos.whole_life(options.kills));
    }
    if result.is_ok() || std::env::var_os("KUBELIFT_LAB_KEEP").is_none() {
        lab.down()?;
    }
    result.iter().for_each(|()| println!("links cut {}", chaos.cuts));
    if let Err(error) = &result {
        eprintln!("{error:?}");
    }
    println!("kills {} recovered {}", chaos.kills, chaos.recovered);
    std::process::exit(i32::from(result.is_err()))
}

impl<'a> Chaos<'a> {
    pub fn new(lab: &'a Lab, kubelift: &'a Kubelift, seed: u64) -> Self {
        Self { lab, kubelift, state: seed, kills: 0, recovered: 0, cuts: 0 }
    }

    fn whole_life(&mut self, total: u32) -> Result<()> {
        let upgrade = format!("upgrade --to {NEXT_VERSION}");
        let commands = ["deploy", &upgrade, BESIDE, FINISH, EBPF];
        let (master, mut witness) = (self.lab.host("master-1")?, String::new());
        for (command, left) in commands.into_iter().zip([5, 4, 3, 2, 1]) {
            if self.kills >= total {
                break;
            }
            if command == EBPF {
                self.lab.edit_inventory("kubeProxyReplacement: false", "kubeProxyReplacement: true")?;
            }
            self.survives(command, (total - self.kills).div_ceil(left), 1)?;
            if witness.is_empty() {
                master.kubectl("create configmap witness --from-literal=a=b")?;
                master.kubectl("create secret generic witness --from-literal=a=b")?;
                witness = master.kubectl(WITNESS)?;
            }
            ensure!(master.kubectl(WITNESS)? == witness, "`{command}` has changed stored objects");
            self.lab.check_pod_network("worker-1", "master-2")?;
            self.recovered = self.kills;
        }
        Ok(())
    }

    /// The command finishes, and the cluster is sound afterwards.
    pub fn survives(&mut self, command: &str, kills: u32, cuts: u32) -> Result<()> {
        self.finishes(command, kills, cuts)?;
        self.is_sound(command).with_context(|| format!("after `{command}`"))
    }

    /// Every run that is not killed has to succeed.
    pub fn finishes(&mut self, command: &str, mut kills: u32, mut cuts: u32) -> Result<()> {
        let (hosts, arguments) = (self.lab.nodes()?, format!("{command} -y --log-format json -v"));
        loop {
            let mut run = self.kubelift.spawn(self.lab, &arguments)?;
            if cuts > 0 && self.below(kills + 1) == 0 && self.until_a_moment(&mut run, kills + 1)? {
                let host = &hosts[self.below(u32::try_from(hosts.len())?) as usize];
                eprintln!("chaos: {} is cut off {}", host.name, doing(&run));
                cut(host)?;
                (cuts, self.cuts) = (cuts - 1, self.cuts + 1);
            }
            if kills == 0 || !self.until_a_moment(&mut run, kills)? {
                let outcome = run.wait()?;
                let errors: Vec<&str> =
                    outcome.stderr.lines().filter(|line| line.contains(r#""level":"error""#)).collect();
                ensure!(
                    outcome.code == Some(0),
                    "`{command}` ended with {:?}:\n{}",
                    outcome.code,
                    errors.join("\n").replace("\\n", "\n")
                );
                return Ok(());
            }
            let signal = ["KILL", "KILL", "TERM", "INT"][self.below(4) as usize];
            eprintln!("chaos: SIG{signal} {}", doing(&run));
            while run.is_running()? {
                // It may have ended just now.
                let _ = run.signal(signal);
                sleep(Duration::from_millis(200));
            }
            if run.wait()?.code != Some(0) {
                (kills, self.kills) = (kills - 1, self.kills + 1);
            }
            if command.contains("--reboot") {
                hosts.iter().try_for_each(is_up)?;
            }
        }
    }

    /// Moments are counted in the run's own steps, so that a seed means much the same on a slower machine. They spread
    /// the `faults` that are left over the steps that are left. False if the run has ended first.
    fn until_a_moment(&mut self, run: &mut Running, faults: u32) -> Result<bool> {
        let (begun, share, delay) = (steps_begun(run), self.below(1000), self.below(1500));
        while run.is_running()? {
            let due = run
                .planned_steps()
                .map(|planned| 1 + planned.saturating_sub(begun) * share * 7 / (4000 * (faults + 1)));
            if due.is_some_and(|due| steps_begun(run) >= begun + due) {
                sleep(Duration::from_millis(delay.into()));
                return run.is_running();
            }
            sleep(Duration::from_millis(100));
        }
        Ok(false)
    }

    pub fn is_sound(&self, command: &str) -> Result<()> {
        let (lab, master) = (self.lab, self.lab.host("master-1")?);
        eventually("the cluster to be ready", 120, || lab.wait_until_ready())?;
        let masters: Vec<String> = lab.hosts("master")?.into_iter().map(|host| host.name).collect();
        ensure!(master.etcd_voters()? == masters, "etcd's members are {:?}", master.etcd_voters()?);
        eventually("nothing of ours to be left", 20, || {
            let left = master.kubectl("get nodes,secrets,configmaps,poddisruptionbudgets,namespaces -n kube-system")?;
            // The migration's record stays until stage 2.
            let left = if command == BESIDE { left.replace("configmap/kubelift-migration ", "") } else { left };
            let ours = ["SchedulingDisabled", "bootstrap-token-", "kubeadm-certs", "kubelift-"];
            ensure!(!ours.iter().any(|name| left.contains(name)), "{left}");
            Ok(())
        })?;
        for command in [command, "deploy"] {
            self.kubelift.expect(lab, &format!("{command} --dry-run --exit-code"), 0)?;
        }
        let left = lab.kubelifts_ssh()?;
        ensure!(left.is_empty(), "ssh has outlived kubelift: {left:?}");
        Ok(())
    }

    /// splitmix64
    fn below(&mut self, limit: u32) -> u32 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb), (31, 1)];
        (mixed.iter().fold(self.state, |z, (shift, factor)| (z ^ (z >> shift)).wrapping_mul(*factor))
            % u64::from(limit)) as u32
    }
}

/// kubelift tells its operator to wait for a host that is rebooting.
fn is_up(host: &Host) -> Result<()> {
    let is_quiet = "find /run -path '/run/kubelift/runs/*/lock' -exec flock {} true ';' && \
                    test ! -e /run/kubelift/rebooting && test ! -e /run/nologin";
    eventually(&format!("{} to be up", host.name), 180, || host.sh(is_quiet)).map(drop)
}

fn cut(host: &Host) -> Result<()> {
    host.cut_off(true)?;
    sleep(CUT);
    host.cut_off(false)
}

fn starts(run: &Running) -> Vec<Value> {
    let said = run.said();
    let lines = said
        .lines()
        .filter(|line| line.contains(r#""level":"info""#))
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|entry| entry["message"] == entry["step"]).collect()
}

fn steps_begun(run: &Running) -> u32 {
    starts(run).len().try_into().unwrap_or(u32::MAX)
}

fn doing(run: &Running) -> String {
    starts(run)
        .last()
        .map(|entry| format!("at {}: {}", entry["node"], entry["step"]))
        .unwrap_or_default()
        .replace('"', "")
}
