//! What the operator sees: results on stdout, progress and logs on stderr.

pub mod access_text;
pub mod artifacts_text;
mod critical_path;
pub mod failure;
pub mod forecast_text;
mod log;
pub mod plan_markdown;
pub mod plan_text;
mod progress;
pub mod status_metrics;
pub mod status_text;

use std::io::Write;

pub use log::{Level, Log, LogFormat};
pub use progress::Progress;

pub use crate::support::text::count;

use crate::model::NodeName;

/// Ignores write errors: a closed pipe must not fail a run halfway.
pub fn print(text: &str) {
    let _ = std::io::stdout().lock().write_all(text.as_bytes());
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"));
    Ok(())
}

fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = [headings.map(String::from)].into_iter().chain(rows).collect();
    let widths = rows.iter().fold([0; N], |mut widths, row| {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        widths
    });
    let line = |row: &[String; N]| {
        let cells: Vec<String> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.chars().count())))
            .collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

fn indent(text: &str, spaces: usize) -> String {
    let line = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("{:spaces$}{line}\n", "") };
    text.lines().map(line).collect()
}

fn numbered(name: &NodeName) -> Option<(&str, u64)> {
    let stem = name.as_str().trim_end_matches(|c: char| c.is_ascii_digit());
    Some((stem, name.as_str().strip_prefix(stem)?.parse().ok()?))
}

/// Four or more names that count up are folded: `worker-1 … worker-200`.
pub fn node_list(nodes: &[&NodeName]) -> String {
    let mut nodes = nodes.to_vec();
    nodes.sort_by_key(|name| numbered(name).unwrap_or((name.as_str(), 0)));
    nodes.dedup();
    let follows = |a: &&NodeName, b: &&NodeName| {
        numbered(a).zip(numbered(b)).is_some_and(|(a, b)| a.0 == b.0 && a.1.checked_add(1) == Some(b.1))
    };
    let runs = nodes.chunk_by(follows).map(|run| match run {
        [first, _, _, .., last] => format!("{first} … {last}"),
        short => short.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", "),
    });
    runs.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unbroken_runs_are_folded() {
        let names = ["w-10", "w-8", "w-9", "w-11", "w-13", "lb", "m1", "m2", "m3"].map(|name| name.parse().unwrap());
        assert_eq!(node_list(&names.iter().collect::<Vec<_>>()), "lb, m1, m2, m3, w-8 … w-11, w-13");
    }
}
