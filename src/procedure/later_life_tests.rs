//! The checks and the order of remove-node, reset, certs renew and reconfiguring.

use serde_json::json;

use super::fixture::{self, at, commands, host, live, name, put, said, stage};
use super::remove_node::Removal;
use super::{certs, reset};
use crate::facts::{Facts, manifest_path, marks};
use crate::model::{Cluster, NodeName};
use crate::plan::Plan;
use crate::plan::Severity::Error;
use crate::ssh::SshError;

fn healthy(services: &str) -> (Cluster, Facts) {
    let cluster = at(&fixture::inventory(2, services), "1.33.4");
    let facts = Facts::of_healthy_cluster(&at(&fixture::inventory(2, ""), "1.33.4"));
    (cluster, facts)
}

fn kill(facts: &mut Facts, node: &str) {
    facts.hosts.remove(&name(node));
    facts.unusable.insert(name(node), crate::facts::Unusable::Unreachable(SshError::Connect("timed out".into())));
    live(facts, node).ready = false;
}

fn removal(services: &str, names: &[&str], arrange: impl FnOnce(&mut Facts)) -> Plan {
    let (before, mut facts) = healthy(services);
    arrange(&mut facts);
    let names: Vec<NodeName> = names.iter().map(|each| name(each)).collect();
    let positions = (0..before.nodes.len()).rev().filter(|at| names.contains(&before.nodes[*at].name));
    let after = positions.fold(fixture::inventory(2, services), |inventory, at| inventory.without_node(at).unwrap());
    Removal {
        before: &before,
        after: &at(&after, "1.33.4"),
        facts: &facts,
        names: &names,
        allow_unreachable: false,
        backups: "backups".as_ref(),
    }
    .plan(None)
}

#[test]
fn a_removal_never_costs_the_quorum() {
    let errors = |names: &[&str]| said(&removal("", names, |facts| kill(facts, "m3")), Error);
    assert_eq!(
        errors(&["m1"]),
        [": etcd would lose its quorum: of the 2 members that stay, these are not healthy: m3"]
    );
    assert_eq!([errors(&["m3"]), errors(&["w1"])], [[""; 0]; 2]);
    assert_eq!(stage(&removal("", &["m1", "m3"], |facts| kill(facts, "m3")), "remove"), ["m3", "m1"]);
}

#[test]
fn nothing_is_asked_of_a_dead_host_or_done_to_a_foreign_one() {
    let plan = removal("", &["m1", "w1"], |facts| {
        kill(facts, "m1");
        host(facts, "w1").ca = Some("another".into());
    });
    assert!(plan.steps().all(|step| !["m1", "w1"].contains(&step.on.as_str())));
    assert!(
        commands(&plan, "m2").contains("kubectl delete node m1") && commands(&plan, "m2").contains("remove_member")
    );
}

#[test]
fn the_node_that_is_the_endpoint_stays() {
    let plan = removal("kubeadm: {controlPlaneEndpoint: 203.0.113.1}", &["m1"], |_| {});
    assert_eq!(said(&plan, Error), ["m1: every node reaches the API through this one"]);
}

#[test]
fn a_reset_takes_no_host_that_is_not_ours() {
    let (cluster, mut facts) = healthy("");
    host(&mut facts, "w1").files.remove(marks::MARK);
    put(&mut facts, "w2", marks::MARK, r#"{"format": 1, "cluster": "other.example.com"}"#);
    host(&mut facts, "m3").has_kubelet_conf = false;
    assert_eq!(
        said(&reset::plan(&cluster, &facts), Error),
        [
            "m3: it holds the files or the etcd data of another cluster",
            "w1: it is part of a cluster that kubelift did not deploy",
            "w2: it is part of another cluster, other.example.com"
        ]
    );
}

#[test]
fn a_reset_that_was_cut_off_goes_on_and_stops_a_deploy() {
    let (cluster, mut facts) = healthy("");
    put(&mut facts, "m3", &marks::pending(marks::RESET), "");
    (host(&mut facts, "m3").ca, host(&mut facts, "m3").has_kubelet_conf) = (None, false);
    assert!(commands(&reset::plan(&cluster, &facts), "m3").contains("/var/lib/etcd/member"));
    assert_eq!(said(&fixture::deploy(&cluster, &facts), Error), ["m3: its reset is unfinished"]);
}

#[test]
fn a_roll_is_printed_in_the_order_in_which_it_runs() {
    let text = crate::ui::plan_text::plan(&reconfigured("kube-scheduler", &[], &["--v=2"]), false);
    assert!(text.contains("control-plane on m2, m3, m1, 1 at a time"), "{text}");
}

#[test]
fn a_renewal_restarts_no_etcd_while_a_member_is_out_of_reach() {
    let (cluster, mut facts) = healthy("");
    let restarts = |facts: &Facts| {
        certs::renew(&cluster, facts).steps().filter(|step| step.title.starts_with("Restart etcd")).count()
    };
    assert_eq!(restarts(&facts), 3);
    kill(&mut facts, "m3");
    assert_eq!((restarts(&facts), certs::renew(&cluster, &facts).left_out), (0, vec![name("m3")]));
}

/// Each master has a manifest of `component` with the flags `present`, where kubeadm would write `wanted`.
fn reconfigured(component: &'static str, present: &[&str], wanted: &[&str]) -> Plan {
    let (cluster, mut facts) = healthy("");
    let manifest =
        |flags: &[&str]| json!({ "spec": { "containers": [{ "image": "a:3.5.21", "command": flags }] } }).to_string();
    for master in ["m1", "m2", "m3"] {
        put(&mut facts, master, &manifest_path(component), &manifest(present));
        facts.generated.manifests.insert(name(master), [(component, manifest(wanted))].into());
    }
    host(&mut facts, "m1").etcd.leader = true;
    facts.generated.shared = Some(Default::default());
    fixture::deploy(&cluster, &facts)
}

#[test]
fn only_what_a_setting_affects_is_restarted() {
    let restarts = |plan: Plan| {
        let steps = plan.jobs.iter().filter(|job| job.id.stage() == "control-plane").flat_map(|job| &job.steps);
        steps
            .filter_map(|step| Some(format!("{}: {}", step.on, step.title.strip_prefix("Restart ")?)))
            .collect::<Vec<_>>()
    };
    assert_eq!(restarts(reconfigured("kube-scheduler", &["--v=1"], &["--v=2"]))[2], "m1: kube-scheduler");
    assert_eq!(restarts(reconfigured("etcd", &[], &["--v=2"]))[0], "m2: etcd, kube-apiserver");
    let joined = ["--b=1", "--a=1", "--initial-cluster=all", "--initial-cluster-state=existing"];
    assert_eq!(restarts(reconfigured("etcd", &joined, &["--a=1", "--b=1", "--initial-cluster=own"])), [""; 0]);
}

#[test]
fn an_issuer_may_be_added_but_not_dropped() {
    let (old, new) = ("--service-account-issuer=old", "--service-account-issuer=new");
    assert_eq!(said(&reconfigured("kube-apiserver", &[old], &[new, old]), Error), [""; 0]);
    assert!(said(&reconfigured("kube-apiserver", &[old], &[new]), Error)[0].contains("every pod's token names it"));
}

#[test]
fn only_labels_and_taints_of_ours_are_removed() {
    let (cluster, mut facts) = healthy("");
    let node = live(&mut facts, "w1");
    node.labels.extend([("ours", ""), ("theirs", "")].map(|(key, value)| (key.to_owned(), value.to_owned())));
    node.taints = serde_json::from_value(
        json!([{ "key": "ours", "effect": "NoSchedule" }, { "key": "theirs", "effect": "NoSchedule" }]),
    )
    .unwrap();
    node.owned = "ours,ours:NoSchedule".into();
    let all = commands(&fixture::deploy(&cluster, &facts), "m1");
    assert_eq!(
        Vec::from_iter(
            all.lines().filter_map(|line| line.split_once(" node w1 --overwrite ")).map(|(_, changes)| changes)
        ),
        ["ours-", "ours:NoSchedule-", "kubelift/owned="]
    );
}

#[test]
fn a_worker_that_is_down_is_left_out_and_a_master_stops_the_deploy() {
    let (cluster, mut facts) = healthy("");
    kill(&mut facts, "w1");
    let plan = fixture::deploy(&cluster, &facts);
    assert!(!plan.is_refused() && plan.left_out == [name("w1")]);
    kill(&mut facts, "m2");
    assert!(fixture::deploy(&cluster, &facts).is_refused());
}

#[test]
fn a_restore_leaves_no_etcd_member_running_on_with_the_present_data() {
    let (cluster, mut facts) = healthy("");
    let backup = crate::backup::Verified {
        path: "backup.tar.gz".into(),
        digest: crate::support::digest::Digest::of("archive"),
        cluster: cluster.name.to_string(),
        version: cluster.kubernetes.version,
        id: None,
        bytes: 0,
        node: name("m1"),
        created: "then".into(),
        files: Vec::new(),
        ca: crate::support::digest::Digest::of("ca"),
        etcd_image: "etcd:3.5.21".into(),
        live: Default::default(),
        has_kube_proxy: true,
    };
    facts.hosts.values_mut().for_each(|host| host.ca = Some(backup.ca.to_string()));
    assert_eq!(said(&super::restore::plan(&cluster, &facts, &backup), Error), [""; 0]);
    facts.etcd.as_mut().unwrap().members.push(crate::facts::Member { name: "m4".into(), ..Default::default() });
    assert!(said(&super::restore::plan(&cluster, &facts, &backup), Error)[0].contains("member m4 is on none"));
}
