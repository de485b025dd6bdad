//! Checks of OpenKruise, and of a DaemonSet that it runs on two workers.

use crate::checks::{self, items, text};
use crate::scenario::Scenario;
use anyhow::{Result, ensure};
use lab::eventually;
use serde_json::Value;
use std::fs;

const IMAGES: [&str; 2] = ["lab/busybox:1", "e2e-test-images/busybox:1.36.1-1"];

#[derive(Debug)]
struct Pod {
    uid: String,
    owner: String,
    is_new: bool,
}

/// By node.
fn pods(s: &Scenario) -> Result<Vec<Pod>> {
    let list: Value = serde_json::from_str(&s.kubectl("get pods -n web --sort-by .spec.nodeName -o json")?)?;
    let pod = |pod: &Value| Pod {
        uid: text(&pod["metadata"]["uid"]).into(),
        owner: text(&pod["metadata"]["ownerReferences"][0]["apiVersion"]).into(),
        is_new: text(&pod["status"]["containerStatuses"][0]["image"]).ends_with(IMAGES[1]),
    };
    Ok(items(&list["items"]).map(pod).collect())
}

pub fn deploys(s: &Scenario) -> Result<()> {
    let chart = s.lab.folder().join("web");
    fs::create_dir_all(chart.join("templates"))?;
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: web, version: 1.0.0}")?;
    fs::write(chart.join("templates/web.yaml"), include_str!("files/web.yaml"))?;
    let kruise = s.lab.chart("kruise")?.keys();
    let web = format!("  web:\n    chart: web\n    workload: builtin\n    values: {{image: '{}'}}\n", IMAGES[0]);
    s.lab.edit_inventory("\nplugins:\n", &format!("\nplugins:\n  kruise:\n    {kruise}\n{web}"))?;
    checks::deploys(s)
}

pub fn takes_over(s: &Scenario) -> Result<()> {
    s.lab.edit_inventory("workload: builtin", "workload: kruise")?;
    s.run("deploy -y", 0)?;
    eventually("Kruise to own both pods", 20, || {
        let pods = pods(s)?;
        ensure!(pods.len() == 2 && pods.iter().all(|pod| pod.owner == "apps.kruise.io/v1alpha1"), "{pods:?}");
        Ok(())
    })?;
    checks::nothing_to_deploy(s)
}

/// Its manager has written into the chart's webhook configurations by then.
pub fn takes_a_changed_value(s: &Scenario) -> Result<()> {
    let get = |what: &str, path: &str| s.kubectl(&format!("get {what} -o 'jsonpath={{{path}}}'"));
    let has_written = || {
        let template = get(
            "mutatingwebhookconfiguration kruise-mutating-webhook-configuration",
            ".metadata.annotations.template",
        )?;
        ensure!(!template.is_empty(), "it has not");
        Ok(())
    };
    eventually("the manager to write its annotation", 60, has_written)?;
    s.lab.edit_inventory("  kruise:\n", "  kruise:\n    values: {manager: {replicas: 1}}\n")?;
    s.run("deploy -y", 0)?;
    let replicas = get("deployment -A -l control-plane=controller-manager", ".items[0].spec.replicas")?;
    ensure!(replicas == "1", "the manager has {replicas} replicas");
    eventually("the manager to write it again", 60, has_written)?;
    let webhooks = get("mutatingwebhookconfiguration kruise-mutating-webhook-configuration", ".webhooks[*].name")?;
    ensure!(!webhooks.split(' ').any(|name| name == "mpod.kb.io"), "its webhook for pods is back: {webhooks}");
    checks::nothing_to_deploy(s)
}

pub fn rolls_as_planned(s: &Scenario) -> Result<()> {
    s.needs_real("kruise")?;
    let change = |old: &str, new: &str, shown: &str| {
        s.lab.edit_inventory(old, new)?;
        let plan = s.run("deploy -y", 0)?.stdout;
        ensure!(plan.contains(shown), "the plan does not show {shown}:\n{plan}");
        pods(s)
    };
    let replaced =
        |before: &[Pod], after: &[Pod]| before.iter().zip(after).filter(|(old, new)| old.uid != new.uid).count();
    let updated = |pods: &[Pod]| pods.iter().filter(|pod| pod.is_new).count();

    let before = change("workload: kruise\n", "workload: kruise\n    rollout: {partition: 1}\n", "partition: 1")?;
    let half = change(IMAGES[0], IMAGES[1], IMAGES[1])?;
    ensure!((updated(&half), replaced(&before, &half)) == (1, 1), "with a partition, {before:?} became {half:?}");
    let whole = change("{partition: 1}", "{inPlace: true}", "InPlaceIfPossible")?;
    ensure!(updated(&whole) == 2, "without it, {half:?} became {whole:?}");
    // The pod from before `inPlace` lacks Kruise's readiness gate.
    let back = change(IMAGES[1], IMAGES[0], IMAGES[0])?;
    ensure!((updated(&back), replaced(&whole, &back)) == (0, 1), "at first, {whole:?} became {back:?}");
    let again = change(IMAGES[0], IMAGES[1], IMAGES[1])?;
    ensure!((updated(&again), replaced(&back, &again)) == (2, 0), "in place, {back:?} became {again:?}");
    s.lab
        .hosts("worker")?
        .iter()
        .try_for_each(|host| host.sh(&format!("curl -fsS -m 2 {}:8088", host.address)).map(drop))
}
