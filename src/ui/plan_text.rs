//! A plan as text for review. Everything shown is read from the steps that will run.

use std::collections::HashMap;
use std::hash::Hash;

use similar::TextDiff;

use super::{count, indent, node_list, nodes_in_order};
use crate::model::NodeName;
use crate::plan::{Finding, Job, Op, Plan, Severity, Step, Write};
use crate::support::shell::Script;

pub fn plan(plan: &Plan, verbose: bool) -> String {
    let mut text = format!("{}\n", plan.summary);
    text +=
        &section("Assumed, without connecting", plan.assumptions.iter().map(|line| format!("- {line}\n")).collect());
    text += &section("Findings", findings(&plan.findings));
    if plan.jobs.is_empty() {
        return text + "\nNothing to do.\n";
    }
    let stages = group(plan.jobs.iter().map(|job| (job.id.stage(), job)));
    for (name, jobs) in &stages {
        text += &section(&heading(name, jobs), steps(jobs, |job| &job.steps, verbose));
    }
    let last: Vec<&Job> = plan.jobs.iter().rev().filter(|job| !job.finally.is_empty()).collect();
    text += &section("at the end, even after a failure", steps(&last, |job| &job.finally, verbose));
    let impacts = group(plan.jobs.iter().filter_map(|job| Some((job.impact.as_deref()?, &job.node))));
    text += &section(
        "Users will notice",
        impacts.iter().map(|(impact, nodes)| format!("- {impact} ({})\n", node_list(nodes))).collect(),
    );
    text += &section("Afterwards", plan.next.iter().map(|next| format!("{next}\n")).collect());
    let nodes = group(plan.steps().map(|step| (&step.on, ()))).len();
    let hint = if verbose { "" } else { " -v shows every script and file." };
    text + &format!("\n{} on {}.{hint}\n", count(plan.steps().count(), "step"), count(nodes, "node"))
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

fn heading(stage: &str, jobs: &[&Job]) -> String {
    let before = group(jobs.iter().flat_map(|job| &job.after).map(|id| (id.stage(), ())));
    let others: Vec<&str> = before.iter().map(|(name, _)| *name).filter(|name| *name != stage).collect();
    let in_a_row = jobs.windows(2).all(|pair| matches!(pair, [a, b] if b.after.contains(&a.id)));
    let limit = jobs.iter().find_map(|job| Some(job.budget.as_ref()?.limit)).or(in_a_row.then_some(1));
    let nodes: Vec<&NodeName> = jobs.iter().map(|job| &job.node).collect();
    let nodes = if in_a_row { nodes_in_order(&nodes) } else { node_list(&nodes) };
    let pace =
        limit.filter(|limit| *limit < jobs.len()).map(|limit| format!(", {limit} at a time")).unwrap_or_default();
    let after = if others.is_empty() { String::new() } else { format!(" (after {})", others.join(", ")) };
    format!("{stage} on {nodes}{pace}{after}")
}

/// The same step in several jobs is shown once.
fn steps(jobs: &[&Job], of: fn(&Job) -> &Vec<Step>, verbose: bool) -> String {
    let all = jobs
        .iter()
        .flat_map(|job| of(job).iter().map(move |step| ((&step.title, details(step, verbose)), (&job.node, &step.on))));
    let (mut folded, order) = (group(all), titles_in_order(jobs.iter().map(|job| of(job))));
    folded.sort_by_key(|((title, _), _)| order.iter().position(|each| each == title));
    let show = |((title, details), uses): &((&String, String), Vec<(&NodeName, &NodeName)>)| {
        let (nodes, hosts): (Vec<&NodeName>, Vec<&NodeName>) = uses.iter().copied().unzip();
        let notes = [
            (nodes.len() != jobs.len()).then(|| node_list(&nodes)),
            (hosts != nodes).then(|| format!("from {}", node_list(&hosts))),
        ];
        let notes: Vec<String> = notes.into_iter().flatten().collect();
        let notes = if notes.is_empty() { String::new() } else { format!("  [{}]", notes.join("; ")) };
        format!("- {title}{notes}\n{}", indent(details, 4))
    };
    folded.iter().map(show).collect()
}

/// One order that holds for every job: a title that only some have goes right after the one before it there.
fn titles_in_order<'a>(jobs: impl Iterator<Item = &'a Vec<Step>>) -> Vec<&'a String> {
    let mut order = Vec::new();
    for steps in jobs {
        let mut next = 0;
        for Step { title, .. } in steps {
            let known = order.iter().position(|each| *each == title);
            if known.is_none() {
                order.insert(next, title);
            }
            next = known.unwrap_or(next) + 1;
        }
    }
    order
}

fn details(step: &Step, verbose: bool) -> String {
    let own = match &step.op {
        Op::Run { script, .. } | Op::Release { script, .. } | Op::Wait { script, .. } | Op::Fetch { script, .. }
            if verbose =>
        {
            script.to_string()
        }
        Op::Run { script, .. } | Op::Release { script, .. } => {
            commands(script).map(|command| format!("$ {command}\n")).collect()
        }
        Op::Write(Write { previous, content, .. }) => {
            let change = previous.as_ref().map(|previous| diff(previous, content)).unwrap_or_default();
            if verbose {
                change + &content.lines().map(|line| format!("| {line}\n")).collect::<String>()
            } else {
                change
            }
        }
        Op::Edit(edit) => edit.diff.clone(),
        Op::Wait { .. } | Op::Upload { .. } | Op::Fetch { .. } => String::new(),
    };
    own + &step.changes
}

/// All but the removal of kubelift's own markers and scratch files.
pub fn commands(script: &Script) -> impl Iterator<Item = &String> {
    let is_ours = |word: &str| {
        word.starts_with('-')
            || ["/run", "/var/lib", "/var/cache"].iter().any(|top| word.starts_with(&format!("{top}/kubelift/")))
    };
    script
        .commands
        .iter()
        .filter(move |command| !command.strip_prefix("rm ").is_some_and(|words| words.split(' ').all(is_ours)))
}

fn diff(old: &str, new: &str) -> String {
    TextDiff::from_lines(old, new).unified_diff().context_radius(1).missing_newline_hint(false).to_string()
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
