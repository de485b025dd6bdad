//! Runs a plan. This module knows nothing about what the steps mean to Kubernetes.

mod lease;
#[cfg(test)]
mod scale_tests;
pub mod schedule;
mod wire;

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use tempfile::SpooledTempFile;

pub use lease::{Busy, Lease};
use schedule::StepError;
pub use schedule::Stop;

use crate::drain::{Drains, Remote, Work};
use crate::plan::{Edit, Job, NEW_CLUSTER_ID, Op, Plan, PodWork, Step, Task};
use crate::ssh::{Fleet, Output, Place, SshError};
use crate::support::digest::Digest;
use crate::support::secrets::{Secrets, captured};
use crate::support::{encryption, text};

const RECONNECT_TIME: Duration = Duration::from_secs(120);
const RECONNECT_INTERVAL: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_POLL_INTERVAL: Duration = Duration::from_secs(5);
const STABLE_CONNECTION_TIME: Duration = Duration::from_secs(30);
const KEPT_IN_MEMORY: usize = 16 << 20;
/// The shell on the host holds one piece of an upload in memory.
const PIECE: u64 = 2 << 20;

/// What happens during a run. No text in it holds a secret.
pub enum Event<'a> {
    Started,
    Output(&'a str),
    Reconnecting(&'a SshError),
    Finished(Duration),
    Failed,
}

#[derive(Debug)]
pub struct Failure {
    pub step: Step,
    /// `None` where the step gave no result.
    pub status: Option<i32>,
    pub last_lines: Vec<String>,
    /// Set if the step failed because of SSH or sudo.
    pub ssh: Option<SshError>,
}

pub struct Runner<'a, P> {
    /// Names this run's logs and locks on the hosts.
    pub id: &'a str,
    /// A local directory for large step output.
    pub dir: &'a Path,
    pub fleet: &'a Fleet,
    pub lease: &'a Lease,
    pub secrets: RefCell<Secrets>,
    pub stop: &'a Stop,
    pub report: &'a dyn Fn(&Job, &Step, Event<'_>),
    /// Does a step's task with what the step fetched.
    pub perform: P,
    pub transform: &'a Transform<'a>,
    pub drains: &'a Drains,
}

/// Returns a release's objects as they are to be installed, or the reason why they cannot be installed.
pub type Transform<'a> = dyn Fn(&Step, &str) -> Result<String, String> + 'a;

/// One step as it is being run.
#[derive(Clone, Copy)]
struct StepRun<'a, 'p> {
    job: &'a Job,
    step: &'a Step,
    number: usize,
    /// How long the step's host may stay unreachable. The step keeps running on the host meanwhile.
    patience: Duration,
    /// The place for the step's first script. It is released after that script, so that an unreachable host blocks no
    /// other step.
    place: &'a Cell<Option<Place<'p>>>,
}

impl<P: AsyncFn(&Step, &Task, &mut dyn Read) -> Result<()>> Runner<'_, P> {
    pub async fn run(&self, plan: &Plan) -> Vec<Failure> {
        let execute = async |job: &Job, step: &Step, number, place| {
            let may_give_up = plan.may_give_up(job, step);
            // A step may be waiting for its own host to reboot, so allow an outage as long as the wait.
            let waits = Duration::from_secs(step.waits().unwrap_or_default().into());
            let patience = if may_give_up && job.limit.is_some() { Duration::ZERO } else { RECONNECT_TIME.max(waits) };
            self.step(StepRun { job, step, number, patience, place: &Cell::new(Some(place)) }, may_give_up).await
        };
        schedule::run(&plan.jobs, self.stop, async |step| self.fleet.place(&step.on).await, execute).await
    }

    async fn step(&self, run: StepRun<'_, '_>, may_give_up: bool) -> Result<(), StepError<Failure>> {
        let (StepRun { job, step, .. }, start) = (run, Instant::now());
        let attempt = async {
            self.confirm_lease(run.patience).await?;
            (self.report)(job, step, Event::Started);
            self.poll(run).await
        };
        let (status, lines, ssh) = match attempt.await {
            Ok(Output { status: 0, .. }) => {
                (self.report)(job, step, Event::Finished(start.elapsed()));
                return Ok(());
            }
            Ok(output) => (Some(output.status), output.last_lines, None),
            Err(error) => (None, format!("{error:#}").lines().map(str::to_owned).collect(), error.downcast().ok()),
        };
        let last_lines = lines.iter().map(|line| self.secrets.borrow().mask(line)).collect();
        (self.report)(job, step, Event::Failed);
        let spares_others = may_give_up && ssh.as_ref().is_some_and(SshError::is_outage);
        Err(StepError { error: Failure { step: step.clone(), status, last_lines, ssh }, spares_others })
    }

    async fn confirm_lease(&self, patience: Duration) -> Result<()> {
        tokio::select! {
            biased;
            confirmed = self.lease.confirm() => confirmed,
            () = self.stop.wait() => bail!("interrupted while the control-plane hosts were out of reach"),
            () = tokio::time::sleep(patience.max(RECONNECT_TIME)) => {
                bail!("lost the SSH connection to the control-plane hosts, so the run cannot start another step")
            }
        }
    }

    /// Repeats a `Fetch` step until its task succeeds. The host cannot do the polling, because the task runs locally.
    async fn poll(&self, run: StepRun<'_, '_>) -> Result<Output> {
        let Op::Fetch { seconds: seconds @ 1.., .. } = run.step.op else { return self.attempt(run).await };
        let (start, mut said) = (Instant::now(), Vec::new());
        loop {
            let output = self.attempt(run).await?;
            if output.status == 0 || start.elapsed().as_secs() >= seconds.into() {
                return Ok(output);
            }
            for line in output.last_lines.iter().filter(|line| !said.contains(*line)) {
                (self.report)(run.job, run.step, Event::Output(&self.secrets.borrow().mask(line)));
            }
            said = output.last_lines;
            tokio::time::sleep((start.elapsed() / 30).clamp(POLL_INTERVAL, LONGEST_POLL_INTERVAL)).await;
        }
    }

    async fn attempt(&self, run: StepRun<'_, '_>) -> Result<Output> {
        let StepRun { step, number, .. } = run;
        if let Op::Edit(edit) = &step.op {
            return replace(edit, &self.secrets.borrow()).map(|()| Output::default());
        }
        if let Op::Pods(work) = &step.op {
            return self.move_pods(run, work).await.map(|()| Output::default());
        }
        if let Op::Upload { source, digest, path, identity } = &step.op
            && (identity.is_some() || source.metadata().is_ok_and(|file| file.is_file() && file.len() > PIECE))
        {
            return self.send_in_pieces(run, encryption::open(source, identity.as_deref())?, digest, path).await;
        }
        let script = wire::encode(step, self.id, number, &self.secrets.borrow())?;
        let (output, mut stdout) = tokio::select! {
            sent = self.send(run, &script) => sent?,
            never = self.serve(step) => match never {},
        };
        stdout.rewind()?;
        match &step.op {
            _ if output.status != 0 => {}
            Op::Run { capture: Some(name), .. } => {
                self.secrets.borrow_mut().set(captured(name), std::io::read_to_string(stdout)?.trim())
            }
            Op::Fetch { task, seconds: 0, .. } => (self.perform)(step, task, &mut stdout).await?,
            Op::Fetch { task, .. } => {
                if let Err(unmet) = (self.perform)(step, task, &mut stdout).await {
                    return Ok(Output {
                        status: 1,
                        last_lines: format!("{unmet:#}").lines().map(str::to_owned).collect(),
                    });
                }
            }
            _ => {}
        }
        Ok(output)
    }

    async fn move_pods(&self, run: StepRun<'_, '_>, work: &PodWork) -> Result<()> {
        // Each API request takes its own place, so that a long wait holds none.
        drop(run.place.take());
        let api = Remote(async |script: &str| {
            let (output, mut stdout) = self.send(run, script).await?;
            stdout.rewind()?;
            Ok(if output.status == 0 { Ok(stdout) } else { Err(output.last_lines.join("\n")) })
        });
        let say = |line: &str| (self.report)(run.job, run.step, Event::Output(line));
        let work_on = Work { drains: self.drains, api: &api, say: &say, is_interrupted: &|| self.stop.is_set() };
        Box::pin(work_on.perform(work)).await
    }

    async fn send_in_pieces(
        &self,
        run: StepRun<'_, '_>,
        file: impl Read,
        digest: &Digest,
        path: &str,
    ) -> Result<Output> {
        let (mut file, mut offset) = (BufReader::new(file), 0);
        loop {
            let mut bytes = Vec::new();
            (&mut file).take(PIECE).read_to_end(&mut bytes)?;
            let is_last = file.fill_buf()?.is_empty();
            let output = self.send(run, &wire::piece(path, offset, &bytes, is_last.then_some(digest))).await?.0;
            if is_last || output.status != 0 {
                return Ok(output);
            }
            offset += PIECE;
        }
    }

    /// Transforms the objects of a Helm release for as long as its step runs. Errors are only retried here: the release
    /// reports them when it times out.
    async fn serve(&self, step: &Step) -> Infallible {
        let Op::Release { dir, .. } = &step.op else { return std::future::pending().await };
        loop {
            let round = async {
                let objects = self.fleet.read(&step.on, &wire::collect(dir)).await?;
                let answer = (self.transform)(step, &String::from_utf8_lossy(&objects));
                self.fleet.read(&step.on, &wire::answer(dir, &answer)).await
            };
            if round.await.is_err() {
                tokio::time::sleep(RECONNECT_INTERVAL).await;
            }
        }
    }

    /// Reconnects and resends after an outage. That is safe: a detached step is only reattached to, and other steps are
    /// idempotent.
    async fn send(&self, run: StepRun<'_, '_>, script: &str) -> Result<(Output, SpooledTempFile)> {
        let StepRun { job, step, patience, .. } = run;
        let on_line = |line: &str| (self.report)(job, step, Event::Output(&self.secrets.borrow().mask(line)));
        let mut lost_since = None;
        loop {
            let place = match run.place.take() {
                Some(place) => place,
                None => {
                    let place = self.fleet.place(&step.on).await;
                    // Confirm the lease again: the script may never have arrived, in which case it starts now.
                    self.confirm_lease(patience).await?;
                    place
                }
            };
            let (mut stdout, sent) = (tempfile::spooled_tempfile_in(KEPT_IN_MEMORY, self.dir), Instant::now());
            let error = match Box::pin(self.fleet.run(&step.on, script, &mut stdout, on_line)).await {
                Err(error) if error.is_outage() => error,
                outcome => return Ok((outcome?, stdout)),
            };
            drop(place);
            // If the connection held for a while, this is a new outage, with a new deadline.
            if matches!(error, SshError::Lost(_)) && sent.elapsed() > STABLE_CONNECTION_TIME {
                lost_since = None;
            }
            let is_first = lost_since.is_none();
            if !is_first && lost_since.is_some_and(|since: Instant| since.elapsed() > patience) || self.stop.is_set() {
                return Err(error.into());
            }
            if is_first {
                lost_since = Some(Instant::now());
                (self.report)(job, step, Event::Reconnecting(&error));
            }
            tokio::time::sleep(RECONNECT_INTERVAL).await;
        }
    }
}

fn replace(edit: &Edit, secrets: &Secrets) -> Result<()> {
    ensure!(std::fs::read(&edit.path)? == edit.before, "{} has changed since the plan was made", edit.path.display());
    let id = captured(NEW_CLUSTER_ID);
    let after = edit.after.replace(&id, secrets.get(&id).unwrap_or(&id));
    crate::support::files::replace(&edit.path, &text::encode_like(&edit.before, &after), None)
}
