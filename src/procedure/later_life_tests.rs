//! The checks and the order of remove-node, reset, certs renew and reconfiguring.

use serde_json::json;

use super::fixture::{self, commands, healthy, host, kill, live, name, put, reconfigured, removal, said, stage};
use super::{certs, reset};
use crate::facts::{Facts, Probe, manifest_path, marks};
use crate::plan::Plan;
use crate::plan::Severity::{Error, Warning};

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
        (host(facts, "w1").ca, live(facts, "w1").ready) = (Some("another".into()), false);
    });
    assert!(plan.steps().all(|step| !["m1", "w1"].contains(&step.on.as_str())));
    assert!(
        commands(&plan, "m2").contains("kubectl delete node m1") && commands(&plan, "m2").contains("remove_member")
    );
}

#[test]
fn the_node_that_is_the_endpoint_stays() {
    let plan = removal("kubeadm: {controlPlaneEndpoint: 203.0.113.1}", &["m1"], |_| {});
    assert_eq!(said(&plan, Error), ["m1: every node reaches the API through this node"]);
}

#[test]
fn a_reset_takes_no_host_that_is_not_ours() {
    let (cluster, mut facts) = healthy("");
    host(&mut facts, "w1").files.remove(marks::MARK);
    put(&mut facts, "w2", marks::MARK, r#"{"format": 1, "cluster": "other.example.com"}"#);
    host(&mut facts, "m3").has_kubelet_conf = false;
    host(&mut facts, "m3").files.remove(marks::MARK);
    assert_eq!(
        said(&reset::plan(&cluster, &facts), Error),
        [
            "m3: /var/lib/etcd/member holds the etcd data of another cluster",
            "w1: the host is part of a cluster that kubelift did not deploy",
            "w2: the host is part of another cluster, other.example.com"
        ]
    );
}

#[test]
fn a_reset_that_was_cut_off_goes_on_and_stops_a_deploy() {
    let (cluster, mut facts) = healthy("");
    put(&mut facts, "m3", &marks::pending(marks::RESET), "");
    (host(&mut facts, "m3").ca, host(&mut facts, "m3").has_kubelet_conf) = (None, false);
    assert!(commands(&reset::plan(&cluster, &facts), "m3").contains("/var/lib/etcd/member"));
    assert_eq!(said(&fixture::deploy(&cluster, &facts), Error), ["m3: the node's removal is unfinished"]);
}

#[test]
fn a_roll_is_printed_in_the_order_in_which_it_runs() {
    let text = crate::ui::plan_text::plan(&reconfigured("kube-scheduler", &[], &["--v=2"], |_| {}), false);
    assert!(text.contains("control-plane on m2, then m3, then m1"), "{text}");
}

#[test]
fn a_renewal_restarts_no_etcd_while_a_member_is_out_of_reach() {
    let (cluster, mut facts) = healthy("");
    let restarts = |facts: &Facts| {
        let plan = certs::renew(&cluster, facts);
        assert_eq!(said(&plan, Error), [""; 0]);
        plan.steps().filter(|step| step.title.starts_with("Restart etcd")).count()
    };
    assert_eq!(restarts(&facts), 3);
    kill(&mut facts, "m3");
    assert_eq!((restarts(&facts), certs::renew(&cluster, &facts).left_out), (0, vec![name("m3")]));

    // A restart that was cut off is finished without the etcd that it had left running.
    put(&mut facts, "m1", &marks::pending(marks::SWAP), "");
    put(&mut facts, "m1", &manifest_path("etcd"), "");
    assert_eq!(restarts(&facts), 0);
}

#[test]
fn only_what_a_setting_affects_is_restarted() {
    let restarts = |plan: Plan| {
        let steps = plan.jobs.iter().filter(|job| job.id.stage() == "control-plane").flat_map(|job| &job.steps);
        steps
            .filter_map(|step| Some(format!("{}: {}", step.on, step.title.strip_prefix("Restart ")?)))
            .collect::<Vec<_>>()
    };
    assert_eq!(restarts(reconfigured("kube-scheduler", &["--v=1"], &["--v=2"], |_| {}))[2], "m1: kube-scheduler");
    assert_eq!(restarts(reconfigured("etcd", &[], &["--v=2"], |_| {}))[0], "m2: etcd, kube-apiserver");
    let joined = ["--b=1", "--a=1", "--initial-cluster=all", "--initial-cluster-state=existing"];
    assert_eq!(restarts(reconfigured("etcd", &joined, &["--a=1", "--b=1", "--initial-cluster=own"], |_| {})), [""; 0]);
}

#[test]
fn an_issuer_may_be_added_but_not_dropped() {
    let (old, new) = ("--service-account-issuer=old", "--service-account-issuer=new");
    assert_eq!(said(&reconfigured("kube-apiserver", &[old], &[new, old], |_| {}), Error), [""; 0]);
    assert!(
        said(&reconfigured("kube-apiserver", &[old], &[new], |_| {}), Error)[0].contains("every pod's token names it")
    );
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
    let backup = fixture::backup(&cluster, &mut facts);
    assert_eq!(said(&super::restore::plan(&cluster, &facts, &backup), Error), [""; 0]);
    facts.etcd.as_mut().unwrap().members.push(crate::facts::Member { name: "m4".into(), ..Default::default() });
    assert!(said(&super::restore::plan(&cluster, &facts, &backup), Error)[0].contains("member m4 is on none"));
}

#[test]
fn the_control_plane_that_we_stopped_comes_back_before_those_that_only_lack_their_quorum() {
    let (cluster, mut facts) = healthy("");
    (facts.api, facts.etcd) = (None, None);
    facts.hosts.values_mut().for_each(|host| (host.etcd.health, host.api_server) = (Probe::Down, Probe::Down));
    put(&mut facts, "m3", &marks::pending(marks::SWAP), "");
    assert_eq!(stage(&certs::renew(&cluster, &facts), "restart"), ["m3", "m1", "m2"]);
}

#[test]
fn a_move_of_etcd_begins_with_a_backup() {
    let moved = reconfigured("etcd", &[], &[], |facts| {
        let manifests = facts.generated.manifests.values_mut().flat_map(|manifests| manifests.values_mut());
        manifests.for_each(|manifest| *manifest = manifest.replace(":3.5.21", ":3.5.24"));
    });
    let has_backup = |plan: &Plan| !stage(plan, "backup").is_empty();
    assert!(has_backup(&moved), "{:?}", moved.findings);
    assert!(!has_backup(&reconfigured("etcd", &[], &["--v=2"], |_| {})));
}

#[test]
fn a_larger_host_reserves_more() {
    let mut cluster = healthy("").0;
    cluster.hardening.scales_reservation = true;
    let mut facts = Facts::of_bare_hosts(&cluster);
    (host(&mut facts, "w1").memory_mib, host(&mut facts, "w1").cpus) = (63_000, 16);
    let plan = fixture::deploy(&cluster, &facts);
    let patches = plan.steps().filter_map(|step| match &step.op {
        crate::plan::Op::Write(file) if file.path.contains("kubeletconfiguration") => {
            Some(format!("{}: {}", step.on, file.content))
        }
        _ => None,
    });
    assert_eq!(Vec::from_iter(patches), ["w1: systemReserved:\n  cpu: \"250m\"\n  memory: \"3Gi\"\n"]);
}

#[test]
fn a_backup_from_before_encryption_leaves_that_work_unfinished() {
    let restored = |services: &str| {
        let mut facts = healthy("").1;
        let cluster = healthy(services).0;
        let backup = fixture::backup(&cluster, &mut facts);
        let plan = super::restore::plan(&cluster, &facts, &backup);
        let marks = |step: &&crate::plan::Step| step.title.ends_with(&marks::pending(marks::ENCRYPTION));
        (said(&plan, Warning).concat().contains("Secrets may be stored in clear"), plan.steps().filter(marks).count())
    };
    assert_eq!([restored("encryption: {resources: [secrets]}"), restored("")], [(true, 3), (false, 0)]);
}

#[test]
fn only_a_kubelets_own_settings_stay_pinned() {
    let (cluster, mut facts) = healthy("");
    let (path, shared) = (
        crate::action::host::kubelet::kept_file(),
        "authorization: {mode: Webhook, webhook: {cacheAuthorizedTTL: 0s}}\n",
    );
    facts.generated.shared = Some(Default::default());
    facts.api.as_mut().unwrap().kubelet = serde_yaml::from_str(shared).unwrap();
    put(&mut facts, "w1", &path, "authorization: {mode: Webhook}\n");
    put(&mut facts, "w2", &path, &format!("{shared}maxPods: 50\n"));
    let plan = fixture::deploy(&cluster, &facts);
    assert!(commands(&plan, "w1").contains(&format!("rm -f {path}")), "{}", commands(&plan, "w1"));
    let kept = plan.steps().filter_map(|step| match &step.op {
        crate::plan::Op::Write(file) if file.path == path => Some(format!("{}: {}", step.on, file.content)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(kept), ["w2: maxPods: 50\n"]);
}
