//! A plan as text for review. Everything shown is read from the steps that will run.

use std::collections::HashMap;
use std::hash::Hash;

use super::{count, forecast_text, indent, node_list};
use crate::model::NodeName;
use crate::plan::{Effect, Finding, Job, JobId, Op, Plan, Severity, Step, Task, Write};
use crate::support::diff;

const MOST_IMPACTS: usize = 50;

pub fn plan(plan: &Plan, verbose: bool) -> String {
    let overview: String = overview(plan, verbose).into_iter().map(|(title, body)| section(title, body)).collect();
    let hint = if verbose { "" } else { " -v shows every script and file." };
    let end = if plan.jobs.is_empty() { "Nothing to do.".into() } else { format!("{}.{hint}", size(plan)) };
    format!("{}\n{overview}{}\n{end}\n", plan.summary, work(plan, verbose))
}

/// The sections that a reviewer sees before the steps, as titles and bodies.
pub(super) fn overview(plan: &Plan, verbose: bool) -> [(&'static str, String); 5] {
    [
        ("Assumed, without connecting", plan.assumptions.iter().map(|line| format!("- {line}\n")).collect()),
        ("Destroys", impacts(plan, Effect::Destroys, verbose) + &forecast_text::lost(&plan.workloads)),
        ("Workloads", forecast_text::workloads(&plan.workloads, verbose)),
        ("Users will notice", impacts(plan, Effect::Disrupts, verbose)),
        ("Findings", findings(&plan.findings)),
    ]
}

pub(super) fn work(plan: &Plan, verbose: bool) -> String {
    let mut text: String =
        stages(plan).into_iter().map(|(name, jobs)| section(&heading(name, &jobs), stage(&jobs, verbose))).collect();
    let last: Vec<&Job> = plan.jobs.iter().rev().filter(|job| !job.finally.is_empty()).collect();
    text += &section("at the end, even after a failure", steps(&last, |job| &job.finally, verbose));
    text + &section(
        "Afterwards",
        plan.next.iter().filter(|_| !plan.jobs.is_empty()).map(|next| format!("{next}\n")).collect(),
    )
}

pub(super) fn size(plan: &Plan) -> String {
    let nodes = group(plan.steps().map(|step| (&step.on, ()))).len();
    format!("{} on {}", count(plan.steps().count(), "step"), count(nodes, "node"))
}

fn impacts(plan: &Plan, effect: Effect, verbose: bool) -> String {
    let steps = plan.jobs.iter().flat_map(|job| job.steps.iter().map(move |step| (job, step)));
    let steps = steps.filter(|(_, step)| step.effect == effect);
    let impacts = steps.flat_map(|(job, step)| {
        step.impacts.iter().map(|impact| (impact, (!step.concerns_the_cluster()).then_some(&job.node)))
    });
    let line = |(impact, nodes): (&String, Vec<Option<&NodeName>>)| match &Vec::from_iter(nodes.into_iter().flatten())[..]
    {
        [] => format!("- {impact}\n"),
        nodes => format!("- {impact} ({})\n", node_list(nodes)),
    };
    let mut lines: Vec<String> = group(impacts).into_iter().map(line).collect();
    // Lines about single pods can be many, so they go last and are cut first.
    lines.sort_by_key(|line| line.starts_with("- the pod"));
    if !verbose && lines.len() > MOST_IMPACTS {
        let more = lines.split_off(MOST_IMPACTS).len();
        lines.push(format!("- and {more} more, which -v lists\n"));
    }
    lines.concat()
}

/// Orders the stages so that each comes after the stages that it waits for.
fn stages(plan: &Plan) -> Vec<(&str, Vec<&Job>)> {
    let (mut left, mut ordered) = (group(plan.jobs.iter().map(|job| (job.id.stage(), job))), Vec::new());
    while !left.is_empty() {
        let is_left = |stage: &str| left.iter().any(|(name, _)| *name == stage);
        let next = left.iter().position(|(name, jobs)| !stages_before(name, jobs).into_iter().any(is_left));
        ordered.push(left.remove(next.unwrap_or_default()));
    }
    ordered
}

fn stages_before<'a>(stage: &str, jobs: &[&'a Job]) -> Vec<&'a str> {
    let before = group(jobs.iter().flat_map(|job| &job.after).map(|id| (id.stage(), ())));
    before.into_iter().map(|(name, _)| name).filter(|name| *name != stage).collect()
}

/// Such as `worker on w2 (canary), then w1, w3, w4, 2 at a time (after apply)`.
fn heading(stage: &str, jobs: &[&Job]) -> String {
    let mut depths = HashMap::<&JobId, usize>::new();
    let waves = group(jobs.iter().map(|job| {
        let depth = job.after.iter().filter_map(|id| depths.get(id)).max().map_or(0, |depth| depth + 1);
        depths.insert(&job.id, depth);
        (depth, *job)
    }));
    let wave = |(_, wave): &(usize, Vec<&Job>)| {
        let nodes = node_list(&Vec::from_iter(wave.iter().map(|job| &job.node)));
        match wave.iter().find_map(|job| job.limit.as_ref()).map(|limit| limit.max).filter(|max| *max < wave.len()) {
            _ if wave.len() < jobs.len() && wave.iter().all(|job| job.is_canary) => format!("{nodes} (canary)"),
            Some(1) => format!("{nodes}, one at a time"),
            Some(max) => format!("{nodes}, {max} at a time"),
            None => nodes,
        }
    };
    let others = stages_before(stage, jobs);
    let after = if others.is_empty() { String::new() } else { format!(" (after {})", others.join(", ")) };
    format!("{stage} on {}{after}", Vec::from_iter(waves.iter().map(wave)).join(", then "))
}

/// A disruptive stage is shown as one node's steps from first to last. Nodes with different steps get their own list.
fn stage(jobs: &[&Job], verbose: bool) -> String {
    if jobs.iter().flat_map(|job| &job.steps).all(|step| step.effect < Effect::Disrupts) {
        return steps(jobs, |job| &job.steps, verbose);
    }
    let grouping_key = |job: &Job| Vec::from_iter(job.steps.iter().map(|step| grouping_key(job, step, verbose)));
    let alike = group(jobs.iter().map(|job| (grouping_key(job), *job)));
    let show = |(_, same): &(_, Vec<&Job>)| {
        let steps = steps(same, |job| &job.steps, verbose);
        let nodes = node_list(&Vec::from_iter(same.iter().map(|job| &job.node)));
        if alike.len() == 1 { steps } else { format!("On {nodes}:\n{}", indent(&steps, 2)) }
    };
    alike.iter().map(show).collect()
}

/// Steps with the same key are shown once. Unless `verbose` is set, the key ignores the node's name.
fn grouping_key(job: &Job, step: &Step, verbose: bool) -> String {
    let text = format!("{}\n{}", step.title, details(step, verbose));
    if verbose { text } else { text.replace(job.node.as_str(), "\0") }
}

/// A step that several jobs share is shown once, with the first job's details.
fn steps(jobs: &[&Job], of: fn(&Job) -> &Vec<Step>, verbose: bool) -> String {
    let mut folded = Vec::<Vec<(&NodeName, &Step)>>::new();
    let (mut order, mut places) = (Vec::new(), HashMap::new());
    for job in jobs {
        // Merge the jobs' steps into one order. A step that only some jobs have goes right after its predecessor in its
        // own job.
        let (mut next, mut seen) = (0, HashMap::<String, usize>::new());
        for step in of(job) {
            let text = grouping_key(job, step, verbose);
            let times = *seen.entry(text.clone()).and_modify(|times| *times += 1).or_default();
            let place = *places.entry((text, times)).or_insert(folded.len());
            if place == folded.len() {
                folded.push(Vec::new());
                order.insert(next, place);
            }
            folded[place].push((&job.node, step));
            next = order.iter().position(|each| *each == place).map_or(next, |at| at + 1);
        }
    }
    order.into_iter().filter_map(|place| show(&folded[place], jobs.len(), verbose)).collect()
}

fn show(uses: &[(&NodeName, &Step)], jobs: usize, verbose: bool) -> Option<String> {
    let ((first, step), nodes) = (uses.first()?, Vec::from_iter(uses.iter().map(|(node, _)| *node)));
    let text = format!("{}\n{}", step.title, details(step, verbose));
    let hosts = Vec::from_iter(uses.iter().map(|(_, step)| &step.on));
    let notes = [
        (nodes.len() != jobs).then(|| node_list(&nodes)),
        (nodes.len() > 1 && !verbose && text.contains(first.as_str())).then(|| format!("shown for {first}")),
        (hosts != nodes && !step.is_local()).then(|| format!("runs on {}", node_list(&hosts))),
    ];
    let notes: Vec<String> = notes.into_iter().flatten().collect();
    let notes = if notes.is_empty() { String::new() } else { format!("  [{}]", notes.join("; ")) };
    Some(format!("- {}{notes}\n{}", step.title, indent(&details(step, verbose), 4)))
}

fn details(step: &Step, verbose: bool) -> String {
    let own = match (&step.op, step.script()) {
        (Op::Fetch { task: Task::Hook { line, .. }, .. }, _) => format!("$ {line}\n"),
        (Op::Fetch { task: Task::Backup { delete, .. }, script, .. }, _) => {
            let script = verbose.then(|| script.to_string());
            script.into_iter().chain(delete.iter().map(|old| format!("Then deletes {}\n", old.display()))).collect()
        }
        (_, Some(script)) if verbose => script.to_string(),
        (Op::Run { .. } | Op::Release { .. }, Some(script)) => {
            script.outline().iter().map(|line| format!("{line}\n")).collect()
        }
        (Op::Write(Write { previous, content, .. }), _) => {
            let whole = content.lines().filter(|_| verbose).map(|line| format!("| {line}\n"));
            previous.iter().map(|previous| diff::unified(previous, content, 1)).chain(whole).collect()
        }
        (Op::Edit(edit), _) => edit.diff.clone(),
        (Op::Pods(work), _) => forecast_text::rules(work),
        _ => String::new(),
    };
    own + &step.changes
}

pub fn findings(findings: &[Finding]) -> String {
    let line = |finding: &Finding| {
        let severity = if finding.severity == Severity::Error { "error" } else { "warning" };
        let nodes =
            if finding.nodes.is_empty() { String::new() } else { node_list(&Vec::from_iter(&finding.nodes)) + ": " };
        let fix = finding.fix.as_ref().map(|fix| format!("  fix: {fix}\n")).unwrap_or_default();
        format!("{severity}: {nodes}{}\n{fix}", finding.message)
    };
    findings.iter().map(line).collect()
}

fn section(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("\n{title}:\n{}", indent(&body, 2)) }
}

/// Values by key, with the keys in the order in which they first appear.
fn group<K: Hash + Eq + Clone, V>(pairs: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let (mut groups, mut positions) = (Vec::<(K, Vec<V>)>::new(), HashMap::new());
    for (key, value) in pairs {
        let position = *positions.entry(key.clone()).or_insert(groups.len());
        match groups.get_mut(position) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}
