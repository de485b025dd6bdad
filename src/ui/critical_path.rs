//! The steps that decided how long a run took.

use std::collections::HashMap;
use std::time::Duration;

use crate::plan::{Job, JobId, Plan, Step};

/// Shorter steps are only counted.
const LISTED_FROM: Duration = Duration::from_secs(1);

/// The finished steps, in the order in which they finished.
#[derive(Default)]
pub struct Timeline(Vec<Finished>);

struct Finished {
    job: JobId,
    title: String,
    /// A `finally` step, which waits for every earlier step.
    is_final: bool,
    took: Duration,
    /// Measured from the start of the run.
    end: Duration,
}

impl Timeline {
    pub fn record(&mut self, job: &Job, step: &Step, took: Duration, end: Duration) {
        let is_final = job.finally.iter().any(|last| std::ptr::eq(last, step));
        self.0.push(Finished {
            job: job.id.clone(),
            title: format!("{}: {}", job.node, step.title),
            is_final,
            took,
            end,
        });
    }

    pub fn critical_path(&self, plan: &Plan) -> Option<String> {
        let jobs: HashMap<&JobId, &Job> = plan.jobs.iter().map(|job| (&job.id, job)).collect();
        let limit = |id: &JobId| Some(jobs.get(id)?.limit.as_ref()?.name);
        // Of the steps that this one had to wait for, the last to finish is the one that delayed it.
        let held_up_by = |&(at, step): &(usize, &Finished)| {
            let mut earlier = self.0.iter().enumerate().take(at).rev().filter(|(_, other)| other.end <= step.start());
            let own = earlier.clone().find(|(_, other)| step.is_final || other.job == step.job);
            let after = &jobs.get(&step.job)?.after;
            let shares_limit = |other: &JobId| limit(other).is_some() && limit(other) == limit(&step.job);
            own.or_else(|| earlier.find(|(_, other)| after.contains(&other.job) || shares_limit(&other.job)))
        };
        let path = std::iter::successors(self.0.iter().enumerate().next_back(), held_up_by).map(|(_, step)| step);
        let (long, short): (Vec<_>, Vec<_>) = path.partition(|step| step.took >= LISTED_FROM);
        let line = |took: Duration, what: &str| format!("{:7.1} s  {what}\n", took.as_secs_f64());
        let listed: String = long.iter().rev().map(|step| line(step.took, &step.title)).collect();
        let rest = line(short.iter().map(|step| step.took).sum(), &super::count(short.len(), "shorter step"));
        Some(format!("Critical path, of {:.1} s:\n{listed}{rest}", self.0.last()?.end.as_secs_f64()))
    }
}

impl Finished {
    fn start(&self) -> Duration {
        self.end.saturating_sub(self.took)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::ConcurrencyLimit;
    use crate::support::shell::Script;

    #[test]
    fn it_follows_what_each_step_waited_for() {
        let node = "n".parse().unwrap();
        let step = |title: &str| Step::run(title, &node, Script::new());
        let job = |titles: &[&str]| Job::new(titles[0], &node, titles.iter().map(|title| step(title)));
        let (quick, slow) = (job(&["quick"]), job(&["slow", "brief"]).finally([step("tidy")]));
        let turn = |title| job(&[title]).after([&quick.id, &slow.id]).within(ConcurrencyLimit::one_at_a_time("window"));
        let (first, second) = (turn("first"), turn("second"));
        let jobs = vec![quick, slow, first, job(&["aside"]), second];
        let (summary, basis, assumptions, findings, left_out, dispensable, next, workloads) = Default::default();
        let plan = Plan {
            format: 1,
            procedure: crate::model::Procedure::Deploy,
            is_partial: false,
            summary,
            basis,
            assumptions,
            findings,
            left_out,
            dispensable,
            jobs,
            next,
            workloads,
        };

        let mut timeline = Timeline::default();
        for (title, start, end) in [
            ("quick", 0, 20),
            ("slow", 0, 50),
            ("brief", 50, 55),
            ("first", 55, 80),
            ("aside", 0, 80),
            ("second", 80, 100),
            ("tidy", 100, 110),
        ] {
            let step = plan.steps().find(|step| step.title == title).unwrap();
            let job = plan.jobs.iter().find(|job| job.steps.iter().chain(&job.finally).any(|it| it.title == title));
            timeline.record(
                job.unwrap(),
                step,
                Duration::from_millis(100 * (end - start)),
                Duration::from_millis(100 * end),
            );
        }
        insta::assert_snapshot!(timeline.critical_path(&plan).unwrap(), @r"
        Critical path, of 11.0 s:
            5.0 s  n: slow
            2.5 s  n: first
            2.0 s  n: second
            1.0 s  n: tidy
            0.5 s  1 shorter step
        ");
    }
}
