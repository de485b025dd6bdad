//! What plans say and do about users' workloads.

use serde_json::{Value, json};

use super::fixture::{self, host, live, name, said};
use super::maintain::{Maintain, Request};
use crate::action::host::reboot::Reboot;
use crate::facts::{Controller, Facts, Pod, Rotated, Volume};
use crate::model::Cluster;
use crate::plan::{Plan, Severity};
use crate::ui::plan_text;

/// A ready pod of `KIND NAME`, as the API gives it.
fn pod(workload: &str, node: &str, mut spec: Value) -> Pod {
    let (kind, name) = workload.split_once(' ').unwrap();
    let owners = match kind {
        "Pod" => json!([]),
        "Deployment" => json!([{ "kind": "ReplicaSet", "name": format!("{name}-5d"), "controller": true }]),
        _ => json!([{ "kind": kind, "name": name, "controller": true }]),
    };
    let labels = json!({ "pod-template-hash": "5d" });
    let metadata = json!({ "namespace": "shop", "name": name, "labels": labels, "ownerReferences": owners });
    spec["nodeName"] = node.into();
    let status = json!({ "conditions": [{ "type": "Ready", "status": "True" }] });
    serde_json::from_value(json!({ "metadata": metadata, "spec": spec, "status": status })).unwrap()
}

fn deployment(facts: &mut Facts, name: &str, strategy: Value, spec: Value) {
    let object = json!({ "metadata": { "namespace": "shop", "name": name }, "spec": { "strategy": strategy } });
    let controller = Controller::from(object);
    facts.survey.deployments.insert(controller.as_deployment(), controller);
    facts.survey.pods.extend([pod(&format!("Deployment {name}"), "w1", spec)]);
}

fn volume(facts: &mut Facts, claim: &str, mode: &str, affinity: Value) -> Value {
    let spec =
        json!({ "claimRef": { "namespace": "shop", "name": claim }, "accessModes": [mode], "nodeAffinity": affinity });
    facts.survey.volumes.extend(Volume::parse(&json!({ "spec": spec, "status": { "phase": "Bound" } })));
    json!({ "volumes": [{ "persistentVolumeClaim": { "claimName": claim } }] })
}

fn only_on_w1(facts: &mut Facts) -> Value {
    live(facts, "w1").labels.insert("disk".into(), "big".into());
    json!({ "required": { "nodeSelectorTerms": [{ "matchExpressions": [{ "key": "disk", "operator": "Exists" }] }] } })
}

fn cluster_of(workers: usize) -> (Cluster, Facts) {
    let cluster = fixture::at(&fixture::inventory(workers, ""), "1.34.3");
    let facts = Facts::of_healthy_cluster(&cluster);
    (cluster, facts)
}

fn reboot(workers: usize, arrange: impl FnOnce(&mut Cluster, &mut Facts)) -> Plan {
    let (mut cluster, mut facts) = cluster_of(workers);
    arrange(&mut cluster, &mut facts);
    let window = "3".parse().unwrap();
    let request = Request {
        nodes: Vec::new(),
        upgrade_packages: false,
        defrag: false,
        script: None,
        reboot: Reboot::Always,
        window,
    };
    Maintain { cluster: &cluster, facts: &facts, request: &request }.plan()
}

fn lines(plan: &Plan, start: &str) -> String {
    Vec::from_iter(plan_text::plan(plan, false).lines().map(str::trim).filter(|line| line.contains(start))).join("\n")
}

#[test]
fn each_workload_is_foretold_with_its_reason() {
    let plan = reboot(2, |cluster, facts| {
        cluster.maintenance.allows_pod_loss = true;
        live(facts, "w2").allocatable = serde_json::from_value(json!({ "cpu": "2" })).unwrap();
        let cpu = |amount| json!({ "containers": [{ "resources": { "requests": { "cpu": amount } } }] });
        let affinity = only_on_w1(facts);
        let specs = [
            ("small", cpu("500m")),
            ("large", cpu("1500m")),
            ("pinned", json!({ "nodeSelector": { "disk": "big" } })),
            ("local", volume(facts, "a", "ReadWriteOnce", affinity)),
            ("block", volume(facts, "b", "ReadWriteOnce", Value::Null)),
            ("shared", volume(facts, "c", "ReadWriteMany", Value::Null)),
        ];
        specs.into_iter().for_each(|(name, spec)| deployment(facts, name, json!({}), spec));
        deployment(facts, "recreated", json!({ "type": "Recreate" }), json!({}));
        deployment(facts, "unsurged", json!({ "rollingUpdate": { "maxSurge": 0 } }), json!({}));
        facts.survey.pods.extend([
            pod("StatefulSet pair", "w1", json!({})),
            pod("StatefulSet pair", "w2", cpu("1")),
            pod("StatefulSet one", "w1", json!({})),
            pod("DaemonSet agent", "w1", json!({})),
            pod("Job report", "w1", json!({})),
            pod("Pod bare", "w1", json!({})),
        ]);
    });
    insta::assert_snapshot!(lines(&plan, " shop/"), @r"
    - lost: Pod shop/bare (it has no controller)
    - lost: Job shop/report (unless it finishes within 600 s)
    - down: Deployment shop/block (it has one ready pod, and only one node can mount the volume of shop/b)
    - down: Deployment shop/large (no other node has room for its resource requests)
    - down: Deployment shop/local (the volume of shop/a is local to w1)
    - down: StatefulSet shop/one (it has one ready pod, and a StatefulSet cannot start a replacement while the old pod runs)
    - down: Deployment shop/pinned (its selectors and the nodes' taints allow no other node)
    - down: Deployment shop/recreated (it has one ready pod, and its strategy is Recreate)
    - down: Deployment shop/unsurged (it has one ready pod, and its strategy is maxSurge: 0)
    - keeps serving: StatefulSet shop/pair
    - keeps serving: Deployment shop/shared
    - keeps serving: Deployment shop/small
    ");
}

#[test]
fn of_many_workloads_only_those_that_suffer_are_named() {
    let plan = reboot(2, |_, facts| {
        (0..30).for_each(|number| deployment(facts, &format!("web{number}"), json!({}), json!({})));
        deployment(facts, "recreated", json!({ "type": "Recreate" }), json!({}));
    });
    assert_eq!(lines(&plan, "31 workloads"), "31 workloads on the drained nodes: 30 kept serving, 1 down");
    assert_eq!(lines(&plan, " shop/").lines().count(), 1);
}

#[test]
fn what_would_be_lost_is_refused_before_any_change() {
    let plan = reboot(2, |_, facts| {
        let precious = Pod { is_unsafe_to_evict: true, ..pod("Deployment precious", "w2", json!({})) };
        facts.survey.pods = vec![pod("Pod bare", "w1", json!({})), precious].into();
    });
    assert_eq!(
        said(&plan, Severity::Error),
        [
            ": the pod shop/bare on w1 has no controller, so nothing would replace it",
            ": the pod shop/precious on w2 is annotated safe-to-evict: \"false\""
        ]
    );
    let removal = |node| {
        fixture::removal("", &[node], |facts| {
            let affinity = only_on_w1(facts);
            volume(facts, "data", "ReadWriteOnce", affinity);
        })
    };
    assert_eq!(
        said(&removal("w1"), Severity::Error),
        [": no node that stays can mount the volume of the claim shop/data"]
    );
    assert!(!removal("w2").is_refused());
}

#[test]
fn the_budget_that_an_earlier_release_left_for_coredns_is_removed() {
    let removes_it = |is_left| {
        let plan = reboot(2, |_, facts| facts.api.as_mut().unwrap().has_dns_budget = is_left);
        fixture::commands(&plan, "m1").contains("delete poddisruptionbudget kubelift-coredns")
    };
    assert_eq!([true, false].map(removes_it), [true, false]);
}

#[test]
fn deploy_takes_back_the_drain_of_a_removal_that_was_called_off() {
    let (cluster, mut facts) = fixture::healthy("");
    let takes_back = |facts: &Facts| lines(&fixture::deploy(&cluster, facts), "left of the drain");
    assert_eq!(takes_back(&facts), "");
    live(&mut facts, "w1").turn = Some(crate::model::Procedure::RemoveNode);
    assert_eq!(takes_back(&facts), "- Take back what is left of the drain of w1");
}

#[test]
fn the_window_holds_one_zone_at_a_time() {
    let plan = reboot(6, |_, facts| {
        for number in 1..=6 {
            let zone = ["east", "west"][number % 2].into();
            live(facts, &format!("w{number}")).labels.insert("topology.kubernetes.io/zone".into(), zone);
        }
    });
    assert!(
        lines(&plan, "maintain on").contains("w1 (canary), then w2, w4, w6, then w3, w5"),
        "{}",
        lines(&plan, "maintain on")
    );
}

#[test]
fn the_kubelets_that_hold_all_replicas_restart_one_after_another_where_pods_blink() {
    let renewal = |version: &str| {
        let cluster = fixture::at(&fixture::inventory(30, ""), version);
        let mut facts = Facts::of_healthy_cluster(&cluster);
        (1..=30).for_each(|number| host(&mut facts, &format!("w{number}")).kubelet_is_expiring = true);
        let probed = |workload, node| pod(workload, node, json!({ "containers": [{ "readinessProbe": {} }] }));
        facts.survey.pods =
            vec![probed("StatefulSet pair", "w2"), probed("StatefulSet pair", "w3"), probed("StatefulSet one", "w4")]
                .into();
        let plan = super::certs::renew(&cluster, &facts);
        let third = plan.jobs.iter().find(|job| job.node == name("w3")).unwrap();
        (third.after.iter().any(|id| id.to_string() == "kubelet/w2"), lines(&plan, " shop/"))
    };
    let warning = "- the pods of StatefulSet shop/one are unready for a moment, and it has no other ready pods (w4)";
    assert_eq!(renewal("1.34.3"), (true, warning.into()));
    assert_eq!(renewal("1.35.0"), (false, String::new()));
}

#[test]
fn a_rotation_moves_only_the_workloads_that_would_be_unready_and_can_move() {
    let rotation = |version: &str| {
        let cluster = fixture::at(&fixture::inventory(3, ""), version);
        let (mut facts, probed) =
            (Facts::of_healthy_cluster(&cluster), json!({ "containers": [{ "readinessProbe": {} }] }));
        deployment(&mut facts, "single", json!({}), probed.clone());
        deployment(&mut facts, "unprobed", json!({}), json!({}));
        for (workload, node) in
            [("StatefulSet pair", "w1"), ("StatefulSet pair", "w2"), ("StatefulSet one", "w1"), ("Pod bare", "w1")]
        {
            facts.survey.pods.extend([pod(workload, node, probed.clone())]);
        }
        let request =
            super::rotation::Request { rotated: Rotated::TokenKey, pauses: false, window: super::Window::Percent(10) };
        let plan = super::rotation::plan(&cluster, &facts, request, "backups".as_ref());
        let moved = Vec::from_iter(plan.workloads.0.keys().map(ToString::to_string));
        (fixture::stage(&plan, "drained-kubelet").join(" "), moved.join(", "), lines(&plan, "has no other ready pods"))
    };
    let (drained, moved, unready) = rotation("1.34.3");
    assert_eq!((drained.as_str(), moved.as_str()), ("w1", "Deployment shop/single"));
    assert!(
        unready.contains("shop/one") && unready.contains("shop/bare") && !unready.contains("shop/single"),
        "{unready}"
    );
    assert_eq!(rotation("1.35.0"), Default::default());
}
