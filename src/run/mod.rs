//! Runs a plan. Knows nothing of Kubernetes.

mod schedule;
mod wire;

use std::cell::RefCell;
use std::convert::Infallible;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::SpooledTempFile;

pub use schedule::Stop;

use crate::digest::Digest;
use crate::plan::{Edit, Holes, Job, Op, Plan, Step, Task, captured};
use crate::ssh::{Fleet, Output, SshError};

/// How long a step's host may stay out of reach. The step goes on there meanwhile.
const RECONNECT_TIME: Duration = Duration::from_secs(120);
const RECONNECT_INTERVAL: Duration = Duration::from_secs(2);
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
}

pub struct Runner<'a> {
    /// Names this run's logs and locks on the hosts.
    pub id: &'a str,
    /// Has room for what a step fetches.
    pub folder: &'a Path,
    pub fleet: &'a Fleet,
    pub holes: RefCell<Holes>,
    pub stop: &'a Stop,
    pub report: &'a dyn Fn(&Job, &Step, Event<'_>),
    pub perform: &'a Perform<'a>,
    pub transform: &'a Transform<'a>,
}

/// Does a step's task with what the step fetched.
pub type Perform<'a> = dyn Fn(&Step, &Task, &mut dyn Read) -> Result<()> + 'a;

/// Gives a release's objects as they are to be installed, or the reason why they cannot be.
pub type Transform<'a> = dyn Fn(&Step, &str) -> Result<String, String> + 'a;

impl Runner<'_> {
    pub async fn run(&self, plan: &Plan) -> Vec<Failure> {
        schedule::run(&plan.jobs, self.stop, async |job, step, number| self.step(job, step, number).await).await
    }

    async fn step(&self, job: &Job, step: &Step, number: usize) -> Result<(), Failure> {
        let start = Instant::now();
        (self.report)(job, step, Event::Started);
        let (status, lines) = match self.attempt(job, step, number).await {
            Ok(Output { status: 0, .. }) => {
                (self.report)(job, step, Event::Finished(start.elapsed()));
                return Ok(());
            }
            Ok(output) => (Some(output.status), output.last_lines),
            Err(error) => (None, format!("{error:#}").lines().map(str::to_owned).collect()),
        };
        let last_lines = lines.iter().map(|line| self.holes.borrow().mask(line)).collect();
        let failure = Failure { step: step.clone(), status, last_lines };
        (self.report)(job, step, Event::Failed);
        Err(failure)
    }

    async fn attempt(&self, job: &Job, step: &Step, number: usize) -> Result<Output> {
        if let Op::Edit(edit) = &step.op {
            return replace(edit).map(|()| Output::default());
        }
        if let Op::Upload { source, digest, path } = &step.op
            && source.metadata().is_ok_and(|file| file.is_file() && file.len() > PIECE)
        {
            return self.send_in_pieces(job, step, File::open(source)?, digest, path).await;
        }
        let script = wire::encode(step, self.id, number, &self.holes.borrow())?;
        let (output, mut stdout) = tokio::select! {
            sent = self.send(job, step, &script) => sent?,
            never = self.serve(step) => match never {},
        };
        stdout.rewind()?;
        match &step.op {
            _ if output.status != 0 => {}
            Op::Run { capture: Some(name), .. } => {
                self.holes.borrow_mut().set(captured(name), std::io::read_to_string(stdout)?.trim())
            }
            Op::Fetch { task, .. } => (self.perform)(step, task, &mut stdout)?,
            _ => {}
        }
        Ok(output)
    }

    async fn send_in_pieces(&self, job: &Job, step: &Step, file: File, digest: &Digest, path: &str) -> Result<Output> {
        let (size, mut output) = (file.metadata()?.len(), Output::default());
        for offset in (0..size.div_ceil(PIECE)).map(|number| number * PIECE) {
            let mut bytes = Vec::new();
            (&file).take(PIECE).read_to_end(&mut bytes)?;
            let script = wire::piece(path, offset, &bytes, (offset + PIECE >= size).then_some(digest));
            output = self.send(job, step, &script).await?.0;
            if output.status != 0 {
                break;
            }
        }
        Ok(output)
    }

    /// Answers a release for as long as it runs. Whatever goes wrong here, the release says so when it gives up.
    async fn serve(&self, step: &Step) -> Infallible {
        let Op::Release { folder, .. } = &step.op else { return std::future::pending().await };
        loop {
            let round = async {
                let objects = self.fleet.read(&step.on, &wire::collect(folder)).await?;
                let answer = (self.transform)(step, &String::from_utf8_lossy(&objects));
                self.fleet.read(&step.on, &wire::answer(folder, &answer)).await
            };
            if round.await.is_err() {
                tokio::time::sleep(RECONNECT_INTERVAL).await;
            }
        }
    }

    /// Sending a step again is safe: a detached one is only followed, and the others can be repeated.
    async fn send(&self, job: &Job, step: &Step, script: &str) -> Result<(Output, SpooledTempFile), SshError> {
        let on_line = |line: &str| (self.report)(job, step, Event::Output(&self.holes.borrow().mask(line)));
        let mut lost_since = None;
        // What a step waits for may be its own host's reboot.
        let patience = match step.op {
            Op::Wait { seconds, .. } => RECONNECT_TIME.max(Duration::from_secs(seconds.into())),
            _ => RECONNECT_TIME,
        };
        loop {
            let mut stdout = tempfile::spooled_tempfile_in(KEPT_IN_MEMORY, self.folder);
            match self.fleet.run(&step.on, script, &mut stdout, on_line).await {
                Err(error @ (SshError::Lost(_) | SshError::Connect(_))) => {
                    if lost_since.get_or_insert_with(Instant::now).elapsed() > patience || self.stop.is_set() {
                        return Err(error);
                    }
                    (self.report)(job, step, Event::Reconnecting(&error));
                    tokio::time::sleep(RECONNECT_INTERVAL).await;
                }
                outcome => return Ok((outcome?, stdout)),
            }
        }
    }
}

fn replace(edit: &Edit) -> Result<()> {
    ensure!(std::fs::read(&edit.path)? == edit.before, "{} has changed since the plan was made", edit.path.display());
    crate::files::replace(&edit.path, &edit.after, None)
}
