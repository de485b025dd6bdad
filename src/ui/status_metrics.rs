//! The cluster's status in Prometheus' text format. Names and versions need no escaping.

use crate::procedure::status::{NodeStatus, Status};
use serde_json::json;

pub fn status(status: &Status) -> String {
    let cluster = format!("cluster=\"{}\"", status.cluster);
    let gauge = |name: &str, help: &str, samples: Vec<(String, i64)>| {
        let samples = samples.iter().map(|(labels, value)| format!("kubelift_{name}{{{cluster}{labels}}} {value}\n"));
        format!("# HELP kubelift_{name} {help}\n# TYPE kubelift_{name} gauge\n{}", samples.collect::<String>())
    };
    let one = |value: i64| vec![(String::new(), value)];
    let count = |items: usize| one(items.try_into().unwrap_or(i64::MAX));
    let each = |value: fn(&NodeStatus) -> Option<i64>| {
        Vec::from_iter(status.nodes.iter().filter_map(|node| Some((format!(",node=\"{}\"", node.name), value(node)?))))
    };
    let unfinished = status.unfinished.len() + status.nodes.iter().map(|node| node.unfinished.len()).sum::<usize>();
    let newest_backup = status.newest_backup.as_ref().and_then(|time| time.parse().ok());
    let backup_age =
        newest_backup.map(|time| one(jiff::Timestamp::now().duration_since(time).as_secs())).unwrap_or_default();
    let mut problems = std::collections::BTreeMap::<String, i64>::new();
    for problem in &status.problems {
        let node = problem.node.as_ref().map(|node| format!(",node=\"{node}\"")).unwrap_or_default();
        let fix = problem.command().unwrap_or("a person");
        *problems.entry(format!(",cause={}{node},fix={}", json!(problem.cause), json!(fix))).or_default() += 1;
    }
    let version = Vec::from_iter(status.version.map(|version| (format!(",version=\"{version}\""), 1)));
    [
        gauge("healthy", "1 if all is well, as `status --check` judges it.", one(status.healthy.into())),
        gauge("problem", "How many problems have this cause, on this node if any.", problems.into_iter().collect()),
        gauge("api_up", "1 if an API server answers.", one(status.version.is_some().into())),
        gauge("kubernetes_info", "The version that kubeadm has stored.", version),
        gauge("on_trial", "1 while the next minor is on trial.", one(status.trial.is_some().into())),
        gauge("etcd_faults", "Alarms, unhealthy members, and a lost quorum.", count(status.etcd_faults.len())),
        gauge("unfinished", "Pieces of work that a run has left unfinished.", count(unfinished)),
        gauge("newest_backup_age_seconds", "Age of the newest scheduled backup on the control planes.", backup_age),
        gauge(
            "node_up",
            "1 if the host answers, is part of the cluster, and has no stopped service or damaged file.",
            each(|it| Some(it.error.is_none().into())),
        ),
        gauge("node_ready", "1 if the Node is Ready.", each(|it| it.ready.map(Into::into))),
        gauge("node_cordoned", "1 if the Node is cordoned.", each(|it| it.cordoned.map(Into::into))),
        gauge("node_needs_reboot", "1 if the host needs a reboot.", each(|it| it.needs_reboot.map(Into::into))),
        gauge("node_etcd_healthy", "1 if its etcd member is healthy.", each(|it| it.etcd_healthy.map(Into::into))),
        gauge(
            "node_certificates_expiry_timestamp_seconds",
            "When the first of the node's control-plane certificates expires.",
            each(|it| Some(it.certificates_expire.as_ref()?.parse::<jiff::Timestamp>().ok()?.as_second())),
        ),
    ]
    .concat()
}
