//! Describes a failed step so that the operator can act on it.

use indexmap::IndexSet;

use super::indent;
use crate::model::Cluster;
use crate::run::Failure;
use crate::ssh::{SshError, login_line};
use crate::support::shell::Script;

/// Phrases in any step's output that reveal the cause, each with its fix.
const CAUSES: [(&str, &str); 8] = [
    (
        "keeps crashing",
        "correct the setting or the file that the log lines above name; the whole log is under /var/log/pods",
    ),
    ("No space left on device", "free some disk space on the node"),
    ("no space left on device", "free some disk space on the node"),
    ("the host rebooted during", "nothing needs fixing; run the command again to resume"),
    ("no controller manager has", "see /var/log/pods/kube-system_kube-controller-manager-* on the control planes"),
    ("the lease went to", "run `kubelift status` to see what the other run has done, and then run this command again"),
    ("another kubelift run", "wait until that run has ended"),
    ("lost the SSH connection", "the step may still have finished on the host; the next run checks that"),
];

pub fn describe(failure: &Failure, cluster: &Cluster) -> String {
    let step = &failure.step;
    let status = failure.status.map_or("no result".to_owned(), |status| format!("exit status {status}"));
    let mut text = format!("error: {}: {} failed ({status})\n", step.on, step.title);
    text += &step.script().into_iter().flat_map(Script::outline).map(|line| indent(&line, 2)).collect::<String>();
    text += &failure.last_lines.iter().map(|line| format!("  | {line}\n")).collect::<String>();
    if let Some(fix) = fix(failure) {
        text += &format!("  fix: {fix}\n");
    }
    if let Some(node) = cluster.node(&step.on) {
        text += &format!("  log in: {}\n", login_line(&node.login));
    }
    text
}

pub fn fix(failure: &Failure) -> Option<String> {
    let lines = || failure.last_lines.iter();
    let checks: IndexSet<&str> =
        lines().filter_map(|line| Some(line.split_once("[ERROR ")?.1.split_once("]:")?.0)).collect();
    if !checks.is_empty() {
        let names = Vec::from_iter(checks).join(",");
        return Some(format!(
            "fix what kubeadm reports, or add {names} to services.kubeadm_flags.ignorePreflightErrors"
        ));
    }
    let cause = CAUSES.iter().find(|(words, _)| lines().any(|line| line.contains(words)));
    cause
        .map(|(_, fix)| *fix)
        .or(failure.ssh.as_ref().map(SshError::fix))
        .map(str::to_owned)
        .or_else(|| failure.step.fix.clone())
}
