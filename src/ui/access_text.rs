//! The output of `kubeconfig --list` and `history`.

use serde_json::json;

use super::table;
use crate::facts::{Operator, Run};
use crate::manifest::text;
use crate::support::terminal::printable;
use crate::support::text::roughly;

pub fn operators(operators: &[Operator]) -> String {
    let row = |it: &Operator| {
        let [issued, expires] = [it.issued, it.expires].map(|time| time.strftime("%F").to_string());
        [it.name.clone(), it.id.clone(), it.machine.clone(), issued, expires]
    };
    printable(&table(["NAME", "ID", "MACHINE", "ISSUED", "EXPIRES"], operators.iter().map(row)))
}

pub fn history(runs: &[Run]) -> String {
    let entry = |run: &Run| {
        let Run { started, operator, machine, kubelift, command, summary, .. } = run;
        let time = run.ended.map(|ended| format!(" after {}", roughly(started.duration_until(ended))));
        let commit = run.commit.as_ref().map(|commit| format!(", inventory at {commit}"));
        format!(
            "{started:.0}  {operator} on {machine}: {}{}\n  kubelift {command}\n  {summary}\n  version {kubelift}{}\n",
            text(&json!(run.outcome)),
            time.unwrap_or_default(),
            commit.unwrap_or_default(),
        )
    };
    if runs.is_empty() {
        "No run is recorded.\n".into()
    } else {
        printable(&Vec::from_iter(runs.iter().map(entry)).join("\n"))
    }
}
