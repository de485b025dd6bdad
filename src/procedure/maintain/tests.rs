use super::*;
use crate::facts::{DisruptionBudget, Pod, marks};
use crate::manifest::selector::Selector;
use crate::model::Hook;
use crate::plan::Severity::{Error, Warning};
use crate::plan::{Op, PodWork};
use crate::procedure::fixture::{self, host, live, name, said, stage};

fn plan(arrange: impl FnOnce(&mut Cluster, &mut Facts, &mut Request)) -> Plan {
    let (mut cluster, mut facts) = fixture::healthy("");
    let window = "1".parse().unwrap();
    let mut request = Request {
        nodes: Vec::new(),
        upgrade_packages: false,
        defrag: false,
        script: None,
        reboot: Reboot::Always,
        window,
    };
    arrange(&mut cluster, &mut facts, &mut request);
    Maintain { cluster: &cluster, facts: &facts, request: &request }.plan()
}

fn record(facts: &mut Facts, request: String, done: &[&str]) {
    let done = done.iter().copied().map(name).collect();
    facts.api.as_mut().unwrap().maintenance = Some(MaintenanceRecord { request, done, arguments: None });
}

fn hold(facts: &mut Facts, node: &str) {
    fixture::take_out(facts, node, Procedure::Maintain);
}

fn titles(plan: &Plan, node: &str) -> Vec<String> {
    let job = plan.jobs.iter().find(|job| job.id.to_string() == format!("maintain/{node}")).unwrap();
    job.steps.iter().map(|step| step.title.clone()).collect()
}

#[test]
fn only_the_same_request_skips_the_nodes_that_are_done() {
    let resumed = plan(|_, facts, request| record(facts, request.digest(), &["m1", "m2"]));
    assert_eq!(stage(&resumed, "maintain"), ["m3", "w1", "w2"]);
    let other = plan(|_, facts, _| record(facts, "another".into(), &["m1", "m2"]));
    assert_eq!(stage(&other, "maintain").len(), 5);
}

#[test]
fn with_no_other_work_only_a_host_that_needs_a_reboot_is_drained() {
    let if_needed = |needing: &[&str]| {
        plan(|_, facts, request| {
            request.reboot = Reboot::IfNeeded;
            needing.iter().for_each(|node| host(facts, node).needs_reboot = true);
        })
    };
    assert!(if_needed(&[]).jobs.is_empty());
    assert_eq!(stage(&if_needed(&["w2"]), "maintain"), ["w2"]);
}

#[test]
fn a_node_that_has_not_come_back_stops_the_next_run_and_another_is_left_out() {
    let lost = plan(|_, facts, _| {
        hold(facts, "w1");
        fixture::kill(facts, "w1");
    });
    assert_eq!(said(&lost, Error), ["w1: kubelift has taken this node out of service, and it has not come back"]);
    let down = plan(|_, facts, _| fixture::kill(facts, "w1"));
    assert_eq!((&down.left_out[..], stage(&down, "end").len()), (&[name("w1")][..], 0));
}

#[test]
fn hooks_stand_around_a_turn_and_a_held_node_gets_only_what_is_left() {
    let with_hooks = |arrange: fn(&mut Facts, &Request)| {
        plan(|cluster, facts, request| {
            let hook =
                |on_node| vec![Hook { line: "true".into(), program: String::new(), on_node, seconds: 9, script: None }];
            let hooks = &mut cluster.maintenance;
            (hooks.healthy, hooks.before_node, hooks.after_node) = (hook(false), hook(true), hook(false));
            arrange(facts, request);
        })
    };
    let whole = titles(&with_hooks(|_, _| {}), "w1");
    insta::assert_snapshot!(whole.join("\n"), @r"
    Wait until the host answers
    Wait until maintenance.healthy succeeds on this machine
    Run maintenance.before_node on the node
    Cordon and drain the node
    Reboot the host
    Wait until the host is up
    Wait until the node is Ready, with its critical pods
    Record that the node is done
    Uncordon the node
    Wait until the workloads that were moved are ready
    Run maintenance.after_node on this machine
    Note that the node's turn is over
    ");
    let half_restarted = with_hooks(|facts, _| fixture::put(facts, "m2", &marks::pending(marks::SWAP), ""));
    assert_eq!(titles(&half_restarted, "m2")[0], "Wait until maintenance.healthy succeeds on this machine");
    let rest = with_hooks(|facts, request| {
        record(facts, request.digest(), &["w1"]);
        live(facts, "w1").turn = Some(Procedure::Maintain);
    });
    insta::assert_snapshot!(titles(&rest, "w1").join("\n"), @r"
    Wait until the host answers
    Wait until the node is Ready, with its critical pods
    Uncordon the node
    Wait until the workloads that were moved are ready
    Run maintenance.after_node on this machine
    Note that the node's turn is over
    ");
}

#[test]
fn a_budget_that_spares_nothing_is_waited_for_unless_it_is_excepted() {
    let with_budget = |excepted: bool| {
        plan(|cluster, facts, _| {
            let (namespace, labels) = ("db".to_owned(), [("role".into(), "primary".into())].into());
            let (node, owner) = ("w1".into(), "Cluster".into());
            facts.survey.pods =
                vec![Pod { namespace: namespace.clone(), name: "pg-1".into(), node, owner, labels, ..Pod::default() }]
                    .into();
            let selector = Some(Selector::of("role", "primary"));
            facts.survey.budgets = vec![DisruptionBudget {
                namespace: namespace.clone(),
                name: "pg".into(),
                selector,
                ..Default::default()
            }];
            cluster
                .maintenance
                .delete_despite
                .extend(excepted.then(|| crate::model::BudgetName { namespace, name: "pg".into() }));
        })
    };
    let (waits, deletes) = (with_budget(false), with_budget(true));
    assert!(!waits.is_refused() && said(&waits, Warning)[0].contains("db/pg spares none of its pods"));
    let names_it = |plan: &Plan| serde_json::to_string(plan).unwrap().contains(r#""despite_budgets":["db/pg"]"#);
    assert!(names_it(&deletes) && !names_it(&waits));
    assert_eq!(said(&deletes, Warning), [""; 0]);
}

#[test]
fn a_stop_keeps_the_turns_up_to_that_node_and_the_record() {
    let until = |node: &str, done: &'static [&str]| {
        let mut plan = plan(|_, facts, request| record(facts, request.digest(), done));
        plan.stop_after(&name(node));
        Vec::from_iter(plan.jobs.iter().map(|job| job.id.to_string())).join(" ")
    };
    assert_eq!(until("m2", &[]), "maintain-prefer/m2 maintain/m1 maintain/m2");
    assert_eq!(until("w1", &["m1", "m2"]), "maintain-prefer/m1 maintain/m3 maintain/w1");
    assert_eq!(until("m2", &["m1", "m2"]), "");
}

#[test]
fn packages_stay_within_what_kubernetes_and_the_inventory_allow() {
    let plan = plan(|cluster, _, request| {
        request.upgrade_packages = true;
        cluster
            .packages
            .by_family
            .values_mut()
            .for_each(|set| set.extra = vec!["jq=1.7*".into(), "iscsi-initiator".into()]);
    });
    let script = plan.steps().find(|step| step.title == "Upgrade the packages").unwrap().script().unwrap();
    assert_eq!(script.outline(), ["With apt, all but kubeadm, kubelet, kubectl, jq; containerd up to 2.1"]);
    assert!(script.prelude.contains("TOO_NEW='2.[2-9].* 2.[1-9][0-9].* [3-9].*'"));
}

#[test]
fn a_drain_that_fails_leaves_a_sign_that_hooks_are_due() {
    let release = |after_node: Vec<Hook>| {
        let plan = plan(|cluster, _, _| cluster.maintenance.after_node = after_node);
        plan.steps().any(|step| matches!(step.op, Op::Pods(PodWork::Drain { has_hooks_due: false, .. })))
    };
    let hook = Hook { line: "true".into(), program: String::new(), on_node: false, seconds: 9, script: None };
    assert_eq!([release(Vec::new()), release(vec![hook])], [true, false]);
}

#[test]
fn every_host_refreshes_its_package_lists_before_anything_begins() {
    let plan = plan(|_, _, request| request.upgrade_packages = true);
    let begin = plan.jobs.iter().find(|job| job.id.stage() == "begin").unwrap();
    assert_eq!(begin.after.iter().filter(|id| id.stage() == "refresh").count(), 5);
}

#[test]
fn the_leader_is_defragmented_last_and_no_node_is_drained() {
    let plan = plan(|_, facts, request| {
        (request.defrag, request.reboot) = (true, Reboot::IfNeeded);
        ["m1", "m2", "m3"].iter().for_each(|node| host(facts, node).etcd.leader = *node == "m2");
    });
    assert_eq!(stage(&plan, "defragment"), ["m1", "m3", "m2"]);
    assert!(stage(&plan, "maintain").is_empty());
}

#[test]
fn a_worker_has_nothing_to_defragment() {
    let plan = plan(|_, _, request| (request.defrag, request.nodes) = (true, vec![name("w1")]));
    assert_eq!(said(&plan, Error), [": none of these nodes has a member of etcd to defragment"]);
}
