//! A run's progress: one bar for each node on a terminal, and plain lines otherwise.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::critical_path::Timeline;
use super::log::{Entry, Level, Log};
use crate::model::NodeName;
use crate::plan::{Job, Plan, Step};
use crate::run::Event;

/// With more nodes than this, only some of the busy nodes get a bar, below the bar for the whole run.
const MOST_BARS: usize = 16;
const TICK: Duration = Duration::from_millis(500);
/// Once a wait has lasted this long, its output is shown, so that the operator sees what it is waiting for.
const EXPLAIN_WAIT_AFTER: Duration = Duration::from_secs(5);

pub struct Progress<'a> {
    log: &'a Log,
    whole: ProgressBar,
    nodes: RefCell<BTreeMap<NodeName, NodeProgress>>,
    shown: RefCell<BTreeMap<NodeName, ProgressBar>>,
    name_width: usize,
    began: Instant,
    timeline: RefCell<Timeline>,
}

#[derive(Default)]
struct NodeProgress {
    steps: u64,
    done: u64,
    running: Vec<(String, Instant)>,
}

impl<'a> Progress<'a> {
    pub fn new(plan: &Plan, log: &'a Log) -> Self {
        let mut nodes = BTreeMap::<NodeName, NodeProgress>::new();
        for job in &plan.jobs {
            nodes.entry(job.node.clone()).or_default().steps += (job.steps.len() + job.finally.len()) as u64;
        }
        let name_width = nodes.keys().map(|name| name.as_str().len()).max().unwrap_or_default().max(3);
        let whole = bar(log, "all", name_width, plan.steps().count() as u64, "{elapsed}");
        whole.enable_steady_tick(TICK);
        Self {
            log,
            whole,
            nodes: nodes.into(),
            shown: RefCell::default(),
            name_width,
            began: Instant::now(),
            timeline: RefCell::default(),
        }
    }

    pub fn report(&self, job: &Job, step: &Step, event: Event<'_>) {
        let mut nodes = self.nodes.borrow_mut();
        let crowded = nodes.len() > MOST_BARS;
        let node = nodes.entry(job.node.clone()).or_default();
        let position = node.running.iter().position(|(title, _)| *title == step.title);
        let waited =
            position.and_then(|at| node.running.get(at)).is_some_and(|(_, since)| since.elapsed() > EXPLAIN_WAIT_AFTER);
        let mut detail = "";
        let (level, message) = match event {
            Event::Started => {
                node.running.push((step.title.clone(), Instant::now()));
                (Level::Info, step.title.clone())
            }
            Event::Output(line) if is_json(line) => (Level::Debug, format!("  {line}")),
            Event::Output(line) => {
                detail = line;
                let explains = step.waits().is_some() && waited || line.starts_with("waiting");
                (if explains { Level::Info } else { Level::Debug }, format!("  {line}"))
            }
            Event::Reconnecting(error) => (Level::Warning, format!("{error}; trying again")),
            Event::Finished(took) => {
                self.timeline.borrow_mut().record(job, step, took, self.began.elapsed());
                node.done += 1;
                self.whole.inc(1);
                (Level::Debug, format!("{}: done in {:.1} s", step.title, took.as_secs_f64()))
            }
            Event::Failed => (Level::Error, format!("{}: failed", step.title)),
        };
        if let (Event::Finished(_) | Event::Failed, Some(position)) = (&event, position) {
            node.running.remove(position);
        }
        let on_screen = self.log.bars.is_hidden() || matches!(level, Level::Warning | Level::Error);
        self.log.write(&Entry::new(level, &message, Some(&job.node), Some(&step.title)), on_screen);
        self.draw(&job.node, node, detail, crowded);
    }

    /// Shown with `-v`, and always in the run's log.
    pub fn report_critical_path(&self, plan: &Plan) {
        self.timeline.borrow().critical_path(plan).iter().for_each(|path| self.log.say(Level::Debug, path));
    }

    /// Each step that has begun and not ended.
    pub fn running(&self) -> Vec<String> {
        let nodes = self.nodes.borrow();
        nodes
            .iter()
            .flat_map(|(name, node)| node.running.iter().map(move |(title, _)| format!("{name}: {title}")))
            .collect()
    }

    fn draw(&self, name: &NodeName, node: &NodeProgress, detail: &str, crowded: bool) {
        let mut shown = self.shown.borrow_mut();
        if crowded && node.running.is_empty() {
            shown.remove(name).into_iter().for_each(|bar| self.log.bars.remove(&bar));
        } else if shown.len() < MOST_BARS || shown.contains_key(name) {
            let new = || bar(self.log, name.as_str(), self.name_width, node.steps, "{wide_msg}");
            let bar = shown.entry(name.clone()).or_insert_with(new);
            bar.set_position(node.done);
            bar.set_message(match node.running.last() {
                Some((title, _)) if detail.is_empty() => title.clone(),
                Some((title, _)) => format!("{title}: {detail}"),
                None if node.done == node.steps => "done".into(),
                None => String::new(),
            });
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.shown.get_mut().values().chain([&self.whole]).for_each(ProgressBar::finish_and_clear);
    }
}

/// Raw JSON from a server is of no use in a progress line, so it is logged only at debug level.
fn is_json(line: &str) -> bool {
    let line = line.trim();
    line.starts_with(['{', '}', ']', '"']) || line == "[" || line.starts_with("[{") || line.starts_with("[\"")
}

fn bar(log: &Log, name: &str, width: usize, steps: u64, tail: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{prefix:{width}}} [{{bar:20}}] {{pos:>3}}/{{len:3}} {tail}"));
    let bar = log.bars.add(ProgressBar::new(steps)).with_prefix(name.to_owned());
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn json_is_told_from_what_programs_say() {
        let json = [r#"{"health":"true"}"#, r#"  "kind": "Status","#, "  ],", r#"[{"id":1}]"#];
        let said = ["[init] Using Kubernetes version: v1.33.4", r#"Waiting for deployment "coredns""#];
        assert!(json.into_iter().all(super::is_json) && !said.into_iter().any(super::is_json));
    }
}
