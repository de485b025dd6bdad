//! What a plan's drains mean for the workloads, as text.

use super::count;
use crate::plan::{Drain, Fate, Forecast, PodWork};

/// With more workloads than this, only those that go down or are lost are named.
const MOST_NAMED: usize = 20;

/// One line, such as `12 workloads on the drained nodes: 10 kept serving, 1 down, 1 lost`.
pub fn summary(forecast: &Forecast) -> String {
    let label_of = |fate: &Fate| match fate {
        Fate::KeepsServing => "kept serving",
        Fate::Finishes => "waited for",
        Fate::Down(_) => "down",
        Fate::Lost(_) => "lost",
    };
    let part = |label: &str| {
        let number = forecast.0.values().filter(|fate| label_of(fate) == label).count();
        (number > 0).then(|| format!("{number} {label}"))
    };
    let parts = Vec::from_iter(["kept serving", "waited for", "down", "lost"].into_iter().filter_map(part));
    format!("{} on the drained nodes: {}\n", count(forecast.0.len(), "workload"), parts.join(", "))
}

pub fn workloads(forecast: &Forecast, verbose: bool) -> String {
    if forecast.is_empty() {
        return String::new();
    }
    let is_short = verbose || forecast.0.len() <= MOST_NAMED;
    let unharmed = forecast.0.iter().filter(|_| is_short).filter_map(|(name, fate)| match fate {
        Fate::KeepsServing => Some(format!("- keeps serving: {name}\n")),
        Fate::Finishes => Some(format!("- waited for: {name}\n")),
        Fate::Down(_) | Fate::Lost(_) => None,
    });
    summary(forecast) + &down(forecast) + &unharmed.collect::<String>()
}

pub fn down(forecast: &Forecast) -> String {
    let line = |(name, fate): (_, &Fate)| match fate {
        Fate::Down(reason) => Some(format!("- down: {name} ({reason})\n")),
        _ => None,
    };
    forecast.0.iter().filter_map(line).collect()
}

pub fn lost(forecast: &Forecast) -> String {
    let line = |(name, fate): (_, &Fate)| match fate {
        Fate::Lost(reason) => Some(format!("- lost: {name} ({reason})\n")),
        _ => None,
    };
    forecast.0.iter().filter_map(line).collect()
}

/// The rules by which a step decides on each pod.
pub fn rules(work: &PodWork) -> String {
    let PodWork::Drain { rules, only, .. } = work else { return String::new() };
    let Drain { timeout_seconds, grace_seconds, bypass_budgets, may_surge, allow_pod_loss, .. } = *rules;
    let lines = [
        only.as_ref().map(|only| {
            // With -v, the plan's section on workloads lists them all.
            let named = Vec::from_iter(only.iter().take(MOST_NAMED).map(ToString::to_string)).join(", ");
            let more = (only.len() > MOST_NAMED).then(|| format!(", and {} more", only.len() - MOST_NAMED));
            format!("Moves only the pods of {named}{}", more.unwrap_or_default())
        }),
        Some(match bypass_budgets {
            true => "Deletes one ready pod of a workload at a time, without asking any budget".into(),
            false => "Evicts one ready pod of a workload at a time, or as many as its budget allows".into(),
        }),
        may_surge.then(|| "Starts the replacement first for a Deployment that can spare no pod".into()),
        grace_seconds.map(|seconds| format!("Gives each pod {seconds} s to end")),
        Some(match allow_pod_loss {
            true => format!("Waits {timeout_seconds} s for a Job, then ends it; deletes pods that have no controller"),
            false => format!("Waits for Jobs, and stops the run once nothing has moved for {timeout_seconds} s"),
        }),
    ];
    lines.into_iter().flatten().map(|line: String| line + "\n").collect()
}
