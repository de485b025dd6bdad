//! Building kubelift, and running it against the lab as an operator would.

use crate::{Host, Lab, Run};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// A run that takes longer is taken to hang.
const DEADLINE: Duration = Duration::from_secs(900);

pub struct Kubelift {
    binary: PathBuf,
}

pub struct Outcome {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Kubelift {
    /// Builds it with a cargo profile such as `dev` or `release`, unless `KUBELIFT_BIN` names a binary.
    pub fn build(profile: &str) -> Result<Self> {
        if let Some(binary) = std::env::var_os("KUBELIFT_BIN") {
            return Ok(Self { binary: Path::new(&binary).canonicalize().context("KUBELIFT_BIN")? });
        }
        let messages = Command::new(env!("CARGO"))
            .args(["build", "--package=kubelift", "--message-format=json-render-diagnostics", "--profile", profile])
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .stderr(Stdio::inherit())
            .run()?;
        let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let binary = messages.find_map(|message| message["executable"].as_str().map(PathBuf::from));
        Ok(Self { binary: binary.context("cargo built no kubelift binary")? })
    }

    /// Builds it once as it was at a commit of this repository, in the lab's cache.
    pub fn of_commit(commit: &str) -> Result<Self> {
        let folder = Lab::locate()?.cache.join(format!("kubelift-{commit}"));
        let binary = folder.join("target/debug/kubelift");
        if !binary.exists() {
            fs::create_dir_all(&folder)?;
            let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
            let archive = folder.join("source.tar");
            Command::new("git").args(["-C", root, "archive", commit, "--output"]).arg(&archive).run()?;
            Command::new("tar").arg("-xf").arg(archive).current_dir(&folder).run()?;
            let build = ["build", "--locked", "--package=kubelift", "--target-dir=target"];
            Command::new(env!("CARGO")).args(build).current_dir(&folder).run()?;
        }
        Ok(Self { binary })
    }

    pub fn binary(&self) -> &Path {
        &self.binary
    }

    /// Starts `kubelift ARGUMENTS -c cluster.yaml` on the lab's network, in the inventory's folder.
    pub fn spawn(&self, lab: &Lab, arguments: &str) -> Result<Running> {
        let logs = lab.state().join("kubelift").join(format!("{:02}", lab.names_in("kubelift")?.len()));
        fs::create_dir_all(&logs)?;
        eprintln!("$ kubelift {arguments}    (output in {})", logs.display());
        let child = lab
            .command(&self.binary)
            .args(shlex::split(arguments).context("unbalanced quotes")?)
            .arg("-c")
            .arg(lab.inventory())
            .current_dir(lab.folder())
            .stdin(Stdio::null())
            .stdout(File::create(logs.join("stdout"))?)
            .stderr(File::create(logs.join("stderr"))?)
            .spawn()?;
        Ok(Running { child, logs, started: Instant::now() })
    }

    /// Runs to the end, which must be the exit code `code`.
    pub fn expect(&self, lab: &Lab, arguments: &str, code: i32) -> Result<Outcome> {
        let outcome = self.spawn(lab, arguments)?.wait()?;
        let wrong = format!("`kubelift {arguments}` ended with {:?}, not {code}", outcome.code);
        ensure!(outcome.code == Some(code), "{wrong}\n{}", outcome.text());
        Ok(outcome)
    }
}

impl Lab {
    /// The command lines of the ssh processes on the lab's network that kubelift has started.
    pub fn kubelifts_ssh(&self) -> Result<Vec<String>> {
        let line = |pid: &String| fs::read_to_string(format!("/proc/{pid}/cmdline")).ok();
        let lines = crate::teardown::processes_in(&self.network())?.iter().filter_map(line).collect::<Vec<_>>();
        Ok(lines.into_iter().filter(|line| line.contains("/tmp/kubelift-") || line.contains("BatchMode=no")).collect())
    }

    /// What every kubelift run on this lab wrote to stderr, oldest first.
    pub fn kubelift_output(&self) -> String {
        let read = |run: &String| fs::read_to_string(self.state().join("kubelift").join(run).join("stderr"));
        let runs = self.names_in("kubelift").unwrap_or_default();
        runs.iter().map(|run| format!("--- kubelift run {run}\n{}", read(run).unwrap_or_default())).collect()
    }
}

impl Outcome {
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

pub struct Running {
    child: Child,
    logs: PathBuf,
    started: Instant,
}

impl Running {
    pub fn wait(mut self) -> Result<Outcome> {
        while self.is_running()? {
            std::thread::sleep(Duration::from_millis(20));
        }
        self.outcome()
    }

    /// Sends SIGKILL as soon as a shell condition holds on one of `hosts`. Ending before that is an error.
    pub fn kill_when(mut self, hosts: &[Host], condition: &str) -> Result<Outcome> {
        self.until(hosts, condition)?;
        self.kill()
    }

    pub fn kill(mut self) -> Result<Outcome> {
        self.child.kill()?;
        self.outcome()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `name` is as `kill` takes it.
    pub fn signal(&self, name: &str) -> Result<()> {
        Command::new("kill").args(["-s", name, &self.id().to_string()]).run().map(drop)
    }

    /// Its standard error so far.
    pub fn said(&self) -> String {
        fs::read_to_string(self.logs.join("stderr")).unwrap_or_default()
    }

    /// From the last line of the plan, once it has printed that.
    pub fn planned_steps(&self) -> Option<u32> {
        let plan = fs::read_to_string(self.logs.join("stdout")).ok()?;
        plan.lines().last()?.split_once(" step")?.0.parse().ok()
    }

    /// Ending before that is an error.
    pub fn until_it_says(&mut self, words: &str) -> Result<()> {
        while !self.said().contains(words) {
            ensure!(
                self.is_running()? || self.said().contains(words),
                "kubelift ended without saying {words:?}\n{}",
                self.said()
            );
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Waits until a shell condition holds on one of `hosts`, and returns its index. Ending before that is an error.
    pub fn until(&mut self, hosts: &[Host], condition: &str) -> Result<usize> {
        // The watchers poll on the hosts, where it is cheap, and end with their connection.
        let watch = format!("until {{ {condition}; }} >/dev/null 2>&1; do echo || exit 1; sleep 0.1; done");
        let mut watchers = Vec::new();
        for host in hosts {
            watchers.push(Watcher(host.ssh(&watch).stdin(Stdio::null()).stdout(Stdio::null()).spawn()?));
        }
        while self.is_running()? {
            for (index, Watcher(watcher)) in watchers.iter_mut().enumerate() {
                if let Some(status) = watcher.try_wait()? {
                    ensure!(status.success(), "watching for `{condition}` ended with {status}");
                    return Ok(index);
                }
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        bail!("kubelift ended before `{condition}` held\n{}", self.outcome()?.text())
    }

    pub fn is_running(&mut self) -> Result<bool> {
        if self.started.elapsed() > DEADLINE {
            self.child.kill()?;
            bail!("kubelift still ran after {DEADLINE:?}\n{}", self.outcome()?.text());
        }
        Ok(self.child.try_wait()?.is_none())
    }

    fn outcome(&mut self) -> Result<Outcome> {
        let code = self.child.wait()?.code();
        let read = |name| fs::read(self.logs.join(name)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Outcome { code, stdout: read("stdout")?, stderr: read("stderr")? })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        end(&mut self.child);
    }
}

struct Watcher(Child);

impl Drop for Watcher {
    fn drop(&mut self) {
        end(&mut self.0);
    }
}

fn end(child: &mut Child) {
    // Either fails only for a process that is already gone.
    let _ = child.kill();
    let _ = child.wait();
}
