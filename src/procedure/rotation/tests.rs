use super::*;
use crate::facts::marks;
use crate::plan::{Effect, Severity};
use crate::procedure::fixture::{self, put, said, stage};

fn planned(pauses: bool, arrange: impl FnOnce(&mut Facts)) -> Plan {
    let (cluster, mut facts) = fixture::healthy("");
    arrange(&mut facts);
    plan(&cluster, &facts, Request { rotated: Rotated::Cas, pauses, window: Window::Percent(10) }, "backups".as_ref())
}

fn mark(facts: &mut Facts, stages: [&str; 3]) {
    for (node, stage) in ["m1", "m2", "m3"].into_iter().zip(stages).filter(|(_, stage)| !stage.is_empty()) {
        put(facts, node, &marks::pending(marks::CA_ROTATION), stage);
    }
}

#[test]
fn a_pause_destroys_nothing() {
    let plan = planned(true, |_| {});
    assert_eq!(stage(&plan, "prove").len(), 5);
    assert!(plan.steps().all(|step| step.effect < Effect::Destroys));
}

#[test]
fn a_run_that_resumes_makes_no_other_keys_and_repeats_no_restart() {
    let plan = planned(false, |facts| mark(facts, ["", "shared", ""]));
    assert_eq!(Vec::from_iter(plan.jobs[0].steps.iter().map(|step| step.on.as_str())), ["m2"]);
    assert_eq!(stage(&plan, "share"), ["m1", "m3"]);

    let plan = planned(false, |facts| {
        mark(facts, ["dropped", "issued", "issued"]);
        facts.api.iter_mut().flat_map(|api| api.nodes.values_mut()).for_each(|live| live.is_rotated = true);
    });
    assert_eq!(
        [stage(&plan, "issue"), stage(&plan, "kubelet"), stage(&plan, "drop-old")],
        [vec![], vec![], vec!["m2", "m3"]]
    );

    let plan = planned(false, |facts| mark(facts, ["", "", "dropped"]));
    assert_eq!(
        [stage(&plan, "share"), stage(&plan, "worker-drops-old"), stage(&plan, "end")],
        [vec![], vec![], vec!["m3"]]
    );
}

#[test]
fn a_worker_that_is_off_is_left_for_later_and_one_that_serves_is_not_locked_out() {
    let off = planned(false, |facts| fixture::kill(facts, "w2"));
    assert!(!off.is_refused() && off.left_out.is_empty());
    assert!(
        said(&off, Severity::Warning)
            .contains(&"w2: this node is down, and keeps its certificate from the old CA".into())
    );
    let serving = planned(false, |facts| fixture::cut_off(facts, "w2"));
    assert_eq!(
        said(&serving, Severity::Error),
        ["w2: this node is out of reach over SSH, and the rotation would lock it out"]
    );
}

#[test]
fn an_external_etcd_keeps_its_ca() {
    let external = "kubeadm: {etcd: {external: {endpoints: ['https://203.0.113.50:2379']}}}";
    let cluster = fixture::at(&fixture::inventory(1, external), "1.33.4");
    let request = Request { rotated: Rotated::Cas, pauses: false, window: Window::Percent(10) };
    let plan = plan(&cluster, &Facts::of_healthy_cluster(&cluster), request, "backups".as_ref());
    let commands = fixture::commands(&plan, "m1");
    assert!(commands.contains("make_ca front-proxy-ca") && !commands.contains("etcd/ca"), "{:?}", plan.findings);
}

#[test]
fn a_restart_that_was_cut_off_is_finished_before_the_rotation_begins() {
    let plan = planned(false, |facts| put(facts, "m2", &marks::pending(marks::SWAP), ""));
    assert_eq!((plan.jobs[0].id.stage(), plan.jobs[0].node.as_str()), ("repair", "m2"));
    assert_eq!(stage(&plan, "drop-old").len(), 3);
}
