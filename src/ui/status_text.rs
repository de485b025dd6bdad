//! The cluster's status as a table.

use super::{plan_text, table};
use crate::plan::{Findings, Severity};
use crate::procedure::status::{NodeStatus, Status};
use crate::support::text::roughly;
use jiff::Timestamp;

const HEADINGS: [&str; 9] =
    ["NODE", "ROLES", "STATE", "KUBELET", "API SERVER", "CONTAINERD", "NETWORK", "ETCD", "CERTIFICATES EXPIRE"];

pub fn status(status: &Status) -> String {
    let version = status.version.map_or("no API server answers".to_owned(), |version| format!("Kubernetes {version}"));
    let mut problems = Findings::default();
    problems.add(status.problems.iter().map(|problem| problem.finding(Severity::Error)));
    let age = |time: &String| Some(Timestamp::now().duration_since(time.parse().ok()?));
    let backup = status
        .newest_backup
        .as_ref()
        .and_then(age)
        .map(|age| format!("The newest scheduled backup is {} old.\n", roughly(age)));
    let lacks = (status.healthy && !status.lacks.is_empty()).then(|| {
        format!(
            "The cluster lacks {}: turn each on under `hardening`, or all with `hardening: true`, \
             and run `kubelift deploy`.\n",
            status.lacks.join(", ")
        )
    });
    let notes: String = [plan_text::findings(&problems.folded())]
        .into_iter()
        .chain(lines(&status.hints))
        .chain(backup)
        .chain(lacks)
        .collect();
    let gap = if notes.is_empty() { "" } else { "\n" };
    format!("{}: {version}\n\n{}{gap}{notes}", status.cluster, table(HEADINGS, status.nodes.iter().map(row)))
}

fn lines(texts: &[String]) -> impl Iterator<Item = String> {
    texts.iter().map(|text| format!("{text}\n"))
}

fn row(node: &NodeStatus) -> [String; 9] {
    fn cell(value: Option<impl ToString>) -> String {
        value.map_or("-".to_owned(), |value| value.to_string())
    }
    let state = node.ready.map(|ready| if ready { "Ready" } else { "NotReady" }).into_iter();
    let state = state
        .chain(node.cordoned.filter(|cordoned| *cordoned).map(|_| "cordoned"))
        .chain(node.error.as_ref().map(|_| if node.needs_reboot.is_some() { "failed" } else { "unreachable" }));
    [
        node.name.to_string(),
        node.roles.join(","),
        cell(Some(state.collect::<Vec<_>>().join(",")).filter(|state| !state.is_empty())),
        cell(node.kubelet),
        cell(node.api_server),
        cell(node.containerd),
        cell(node.network.map(|network| network.key())),
        cell(
            node.etcd_healthy
                .map(|healthy| if healthy { format!("{} healthy", cell(node.etcd)) } else { "unhealthy".to_owned() }),
        ),
        cell(node.certificates_expire.as_deref().and_then(|time| time.split('T').next())),
    ]
}
