//! Runs a plan. Knows nothing of Kubernetes.

mod schedule;
mod wire;

use std::cell::RefCell;
use std::time::{Duration, Instant};

pub use schedule::Stop;

use crate::plan::{Holes, Job, Op, Plan, Step};
use crate::ssh::{Fleet, Output, SshError};

/// How long a step's host may stay out of reach. The step goes on there meanwhile.
const RECONNECT_TIME: Duration = Duration::from_secs(120);
const RECONNECT_INTERVAL: Duration = Duration::from_secs(2);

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
    pub fleet: &'a Fleet,
    pub holes: RefCell<Holes>,
    pub stop: &'a Stop,
    pub report: &'a dyn Fn(&Job, &Step, Event<'_>),
}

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
            Err(error) => (None, vec![format!("{error:#}")]),
        };
        let last_lines = lines.iter().map(|line| self.holes.borrow().mask(line)).collect();
        let failure = Failure { step: step.clone(), status, last_lines };
        (self.report)(job, step, Event::Failed);
        Err(failure)
    }

    async fn attempt(&self, job: &Job, step: &Step, number: usize) -> anyhow::Result<Output> {
        let script = wire::encode(step, self.id, number, &self.holes.borrow())?;
        let output = self.send(job, step, &script).await?;
        if let Op::Run { capture: Some(name), .. } = step.op {
            self.holes.borrow_mut().set(crate::plan::captured(name), String::from_utf8_lossy(&output.stdout).trim());
        }
        Ok(output)
    }

    /// Sending a step again is safe: a detached one is only followed, and the others can be repeated.
    async fn send(&self, job: &Job, step: &Step, script: &str) -> Result<Output, SshError> {
        let on_line = |line: &str| (self.report)(job, step, Event::Output(&self.holes.borrow().mask(line)));
        let mut lost_since = None;
        loop {
            match self.fleet.run(&step.on, script, on_line).await {
                Err(error @ (SshError::Lost(_) | SshError::Connect(_))) => {
                    if lost_since.get_or_insert_with(Instant::now).elapsed() > RECONNECT_TIME || self.stop.is_set() {
                        return Err(error);
                    }
                    (self.report)(job, step, Event::Reconnecting(&error));
                    tokio::time::sleep(RECONNECT_INTERVAL).await;
                }
                outcome => return outcome,
            }
        }
    }
}
