//! Starts each job as soon as the jobs that it waits for are done and its concurrency limit allows.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet, VecDeque};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{Semaphore, watch};

use crate::plan::{ConcurrencyLimit, Job, JobId, Step};

/// Set by Ctrl-C: no further step starts, and waits end.
#[derive(Default)]
pub struct Stop(watch::Sender<bool>);

impl Stop {
    pub fn set(&self) {
        self.0.send_replace(true);
    }

    pub fn is_set(&self) -> bool {
        *self.0.borrow()
    }

    pub(super) async fn wait(&self) {
        let _ = self.0.subscribe().wait_for(|set| *set).await;
    }
}

pub struct StepError<E> {
    pub error: E,
    /// Only this step's node is abandoned. Other nodes continue as if that node's jobs were done.
    pub spares_others: bool,
}

/// After a failure no new job starts, but running jobs finish, so that no drained node is left out of service. A job
/// has not started while its first step is a wait, or is still waiting for its `place`.
pub async fn run<P, E>(
    jobs: &[Job],
    stop: &Stop,
    place: impl AsyncFn(&Step) -> P,
    execute: impl AsyncFn(&Job, &Step, usize, P) -> Result<(), StepError<E>>,
) -> Vec<E> {
    let limits: HashMap<&ConcurrencyLimit, Semaphore> =
        jobs.iter().flat_map(|job| &job.limit).map(|limit| (limit, Semaphore::new(limit.max))).collect();
    let (failed, sent, given_up) = (Stop::default(), Cell::new(0), RefCell::new(HashSet::new()));
    let execute = async |job: &Job, step: &Step, place| execute(job, step, sent.replace(sent.get() + 1), place).await;
    let work = async |job: &Job| -> Outcome<E> {
        let _slot = match job.limit.as_ref().and_then(|limit| limits.get(limit)) {
            Some(limit) => limit.acquire().await.ok(),
            None => None,
        };
        if failed.is_set() || stop.is_set() {
            return Outcome::NotStarted;
        }
        if given_up.borrow().contains(&job.node) {
            return Outcome::Done;
        }
        for (index, step) in job.steps.iter().enumerate() {
            let place = place(step).await;
            if index == 0 && (failed.is_set() || stop.is_set()) {
                return Outcome::NotStarted;
            }
            tokio::select! {
                biased;
                () = stop.wait(), if stop.is_set() || step.waits().is_some() => return Outcome::Stopped,
                () = failed.wait(), if index == 0 && step.waits().is_some() => return Outcome::NotStarted,
                result = execute(job, step, place) => if let Err(failure) = result {
                    match failure.spares_others {
                        true => drop(given_up.borrow_mut().insert(job.node.clone())),
                        false => failed.set(),
                    }
                    return Outcome::Failed(failure);
                }
            }
        }
        Outcome::Done
    };

    let mut graph = Graph::new(jobs);
    let (mut running, mut started, mut failures) = (FuturesUnordered::new(), Vec::new(), Vec::new());
    loop {
        running.extend(graph.ready.drain(..).map(async |job| (job, work(job).await)));
        let Some((job, outcome)) = running.next().await else { break };
        match outcome {
            Outcome::NotStarted => continue,
            Outcome::Done => graph.finish(job),
            Outcome::Failed(StepError { error, spares_others }) => {
                failures.push(error);
                if spares_others {
                    graph.finish(job);
                }
            }
            Outcome::Stopped => {}
        }
        started.push(job);
    }
    for job in started.into_iter().rev() {
        for step in &job.finally {
            failures.extend(execute(job, step, place(step).await).await.err().map(|failure| failure.error));
        }
    }
    failures
}

enum Outcome<E> {
    NotStarted,
    Done,
    Failed(StepError<E>),
    Stopped,
}

struct Graph<'a> {
    ready: VecDeque<&'a Job>,
    unfinished_before: HashMap<&'a JobId, usize>,
    followers: HashMap<&'a JobId, Vec<&'a Job>>,
}

impl<'a> Graph<'a> {
    fn new(jobs: &'a [Job]) -> Self {
        let mut followers: HashMap<&JobId, Vec<&Job>> = HashMap::new();
        for job in jobs {
            job.after.iter().for_each(|before| followers.entry(before).or_default().push(job));
        }
        Self {
            ready: jobs.iter().filter(|job| job.after.is_empty()).collect(),
            unfinished_before: jobs.iter().map(|job| (&job.id, job.after.len())).collect(),
            followers,
        }
    }

    fn finish(&mut self, job: &Job) {
        for follower in self.followers.get(&job.id).into_iter().flatten() {
            let unfinished = self.unfinished_before.entry(&follower.id).or_insert(1);
            *unfinished -= 1;
            if *unfinished == 0 {
                self.ready.push_back(follower);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::support::shell::Script;

    fn steps(titles: &[&str]) -> Vec<Step> {
        titles.iter().map(|title| Step::run(*title, &"node".parse().unwrap(), Script::new())).collect()
    }

    fn job(stage: &str, titles: &[&str]) -> Job {
        Job::new(stage, &"node".parse().unwrap(), steps(titles))
    }

    /// `+a` is the start of step a and `-a` its end. A step named `fail` fails, and `ctrl-c` sets the stop.
    async fn trace(jobs: &[Job]) -> String {
        trace_with(jobs, 9).await
    }

    async fn trace_with(jobs: &[Job], places: usize) -> String {
        let (seen, stop, places) = (RefCell::new(Vec::new()), Stop::default(), Semaphore::new(places));
        let failures = run(
            jobs,
            &stop,
            async |_| places.acquire().await,
            async |_, step, _, _place| {
                seen.borrow_mut().push(format!("+{}", step.title));
                for _ in 0..step.title.len() {
                    tokio::task::yield_now().await;
                }
                seen.borrow_mut().push(format!("-{}", step.title));
                match step.title.as_str() {
                    "fail" | "vanish" => return Err(StepError { error: (), spares_others: step.title == "vanish" }),
                    "ctrl-c" => stop.set(),
                    _ => {}
                }
                Ok(())
            },
        )
        .await;
        format!("{} ({} failed)", seen.take().join(" "), failures.len())
    }

    #[tokio::test]
    async fn a_job_waits_for_its_own_predecessors_only() {
        let (a, slow) = (job("a", &["a"]), job("slow", &["very-slow"]));
        let (b, c) = (job("b", &["b"]).after([&a.id]), job("c", &["c"]).after([&a.id, &slow.id]));
        assert_eq!(trace(&[a, slow, b, c]).await, "+a +very-slow -a +b -b -very-slow +c -c (0 failed)");
    }

    #[tokio::test]
    async fn a_limit_is_a_sliding_window() {
        let jobs =
            ["very-slow", "a", "b"].map(|name| job(name, &[name]).within(ConcurrencyLimit { name: "window", max: 2 }));
        assert_eq!(trace(&jobs).await, "+very-slow +a -a +b -b -very-slow (0 failed)");
    }

    #[tokio::test]
    async fn a_failure_starts_no_new_job_but_lets_others_and_finally_finish() {
        let window = || ConcurrencyLimit { name: "window", max: 1 };
        let jobs = [
            job("a", &["fail", "never"]).within(window()).finally(steps(&["undo"])),
            job("b", &["never"]).within(window()).finally(steps(&["never"])),
            job("c", &["very-slow", "c"]),
        ];
        assert_eq!(trace(&jobs).await, "+fail +very-slow -fail -very-slow +c -c +undo -undo (1 failed)");
    }

    #[tokio::test]
    async fn a_node_that_is_given_up_holds_up_no_other() {
        let (gone, other) = (job("a", &["vanish", "never"]), "other".parse().unwrap());
        let (own, others) = (job("b", &["never"]).after([&gone.id]), Job::new("c", &other, steps(&["c"])));
        let others = others.after([&own.id]);
        assert_eq!(trace(&[gone, own, others]).await, "+vanish -vanish +c -c (1 failed)");
    }

    #[tokio::test]
    async fn a_step_that_waits_for_a_place_does_not_start_after_a_stop_or_a_failure() {
        let behind = |first| [job("a", &[first]), job("b", &["never"])];
        assert_eq!(trace_with(&behind("ctrl-c"), 1).await, "+ctrl-c -ctrl-c (0 failed)");
        assert_eq!(trace_with(&behind("fail"), 1).await, "+fail -fail (1 failed)");
    }

    #[tokio::test]
    async fn a_failure_ends_the_wait_with_which_a_job_begins_and_no_later_wait() {
        let wait = || Step::wait("a-very-long-wait", &"node".parse().unwrap(), 9, Script::new());
        let (mut unstarted, mut started) = (job("b", &["never"]), job("c", &["c"]));
        unstarted.steps.insert(0, Step { title: "an-abandoned-wait".into(), ..wait() });
        started.steps.push(Step { title: "a-later-wait".into(), ..wait() });
        assert_eq!(
            trace(&[job("a", &["fail"]), unstarted, started]).await,
            "+fail +an-abandoned-wait +c -c +a-later-wait -fail -a-later-wait (1 failed)"
        );
    }

    #[tokio::test]
    async fn a_stop_ends_jobs_between_steps() {
        let jobs = [job("a", &["ctrl-c", "never"]).finally(steps(&["undo"]))];
        assert_eq!(trace(&jobs).await, "+ctrl-c -ctrl-c +undo -undo (0 failed)");
    }
}
