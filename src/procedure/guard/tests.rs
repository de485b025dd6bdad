use super::*;
use crate::action::etcd;
use crate::action::host::reset;
use crate::facts::marks::HEADER;
use crate::facts::{HAPROXY_CONFIG, Member, Probe, Records, Unit, marks};
use crate::inventory::Inventory;
use crate::plan::Severity::Error;
use crate::plan::{ConcurrencyLimit, Effect, Job, Step, Transition};
use crate::procedure::fixture::{self, commands, cut_off, deploy, healthy, host, kill, live, name, put, removal, said};
use crate::procedure::{self, restore};
use crate::support::shell::Script;

fn worst(plan: &Plan) -> Option<Effect> {
    plan.steps().map(|step| step.effect).max()
}

fn marked_as_joining(nodes: &[&str], arrange: impl FnOnce(&mut Facts)) -> Plan {
    let (cluster, mut facts) = healthy("");
    nodes.iter().for_each(|node| put(&mut facts, node, &marks::pending(marks::JOIN), ""));
    arrange(&mut facts);
    facts.reconcile(&cluster);
    deploy(&cluster, &facts)
}

fn member<'a>(facts: &'a mut Facts, node: &str) -> &'a mut Member {
    facts.etcd.as_mut().unwrap().members.iter_mut().find(|member| member.name == node).unwrap()
}

#[test]
fn the_api_and_etcd_outrank_a_mark_of_a_join() {
    for nodes in [&["w1"][..], &["m2"], &["m2", "m3"], &["m1", "m2", "m3", "w1", "w2"]] {
        let plan = marked_as_joining(nodes, |_| {});
        assert!(!plan.is_refused() && worst(&plan) < Some(Effect::Destroys), "{nodes:?}");
        for node in nodes {
            assert!(commands(&plan, node).contains("rm -f /var/lib/kubelift/pending/join"), "{node}");
        }
    }
}

#[test]
fn a_marked_node_that_has_joined_is_spared_however_ill_it_is() {
    let plan = marked_as_joining(&["m2", "m3", "w1"], |facts| {
        for node in ["m2", "m3", "w1"] {
            live(facts, node).ready = false;
            host(facts, node).units.clear();
        }
        (host(facts, "m3").etcd.health, member(facts, "m3").healthy) = (Probe::Down, false);
    });
    assert!(!plan.is_refused() && worst(&plan) < Some(Effect::Destroys), "{:?}", plan.findings);
}

#[test]
fn the_mark_of_a_reset_that_has_not_begun_is_only_cleared() {
    let (cluster, mut facts) = healthy("");
    put(&mut facts, "m2", &marks::pending(marks::RESET), "");
    facts.reconcile(&cluster);
    assert!(commands(&deploy(&cluster, &facts), "m2").contains("rm -f /var/lib/kubelift/pending/reset"));
}

#[test]
fn a_worker_keeps_files_that_only_a_control_planes_join_makes() {
    let all = commands(&removal("", &["w1"], |_| {}), "w1");
    assert!(
        all.contains("rm -f /etc/kubernetes/pki/ca.crt /etc/systemd/") && !all.contains("pki/etcd/ca.crt"),
        "{all}"
    );
}

#[test]
fn the_guard_alone_saves_a_node_that_a_planner_takes_for_unfinished() {
    for node in ["m2", "w1"] {
        let (cluster, mut facts) = healthy("");
        put(&mut facts, node, &marks::pending(marks::JOIN), "");
        let plan = deploy(&cluster, &facts);
        assert!(said(&plan, Error).concat().contains("is not safe") && plan.jobs.is_empty(), "{node}");
    }
}

#[test]
fn undoing_a_join_takes_only_the_files_that_it_made() {
    let plan = marked_as_joining(&["m2"], |facts| {
        (host(facts, "m2").etcd.health, member(facts, "m2").learner) = (Probe::Down, true);
    });
    let all = commands(&plan, "m2");
    let removed = Vec::from_iter(all.lines().filter(|line| line.starts_with("rm ")).flat_map(|line| line.split(' ')));
    assert!(removed.contains(&"/etc/kubernetes/pki/ca.crt") && removed.contains(&"/var/lib/etcd/member"), "{all}");
    let is_whole = |path: &&str| path.ends_with(['*', '/']) || path.ends_with("/pki") || path.ends_with("/manifests");
    assert!(!removed.iter().any(is_whole) && !all.contains("kubeadm reset -f"), "{all}");
}

#[test]
fn a_join_is_not_undone_while_etcd_gives_no_answer() {
    let plan = marked_as_joining(&["m2"], |facts| facts.etcd = None);
    assert!(plan.is_refused() && plan.jobs.is_empty(), "{:?}", plan.findings);
}

#[test]
fn a_voter_that_never_started_stops_a_restart_of_etcd() {
    let plan = fixture::reconfigured("etcd", &[], &["--v=2"], |facts| {
        let voter =
            Member { id: "255".into(), peer_urls: vec!["https://203.0.113.9:2380".into()], ..Member::default() };
        facts.etcd.as_mut().unwrap().members.push(voter);
    });
    assert_eq!(said(&plan, Error), [": the etcd member at https://203.0.113.9:2380 has never started"]);
    assert!(plan.findings.iter().flat_map(|it| &it.fix).any(|fix| fix.contains("member remove ff")));
}

#[test]
fn a_node_that_only_ssh_cannot_reach_is_removed_only_when_allowed() {
    for node in ["m3", "w1"] {
        let refused = removal("", &[node], |facts| cut_off(facts, node));
        assert!(said(&refused, Error).concat().contains("is Ready but unreachable over SSH"), "{node}");
        assert!(!fixture::removal_with("", &[node], true, |facts| cut_off(facts, node)).is_refused());
        assert!(removal("", &[node], |facts| drop(host(facts, node).files.remove(marks::MARK))).is_refused());
        assert!(!removal("", &[node], |facts| kill(facts, node)).is_refused());
    }
}

#[test]
fn a_removal_begins_with_a_backup_and_marks_the_reset_once_etcd_has_agreed() {
    let plan = removal("", &["m3"], |_| {});
    let steps = &plan.jobs.iter().find(|job| job.id.stage() == "remove").unwrap().steps;
    let removed = steps.iter().position(|step| matches!(step.leaves[..], [Transition::MemberRemoved(_)])).unwrap();
    let marked = steps.iter().position(|step| step.title == "Write /var/lib/kubelift/pending/reset").unwrap();
    assert!(matches!(steps[0].task(), Some(crate::plan::Task::Backup { .. })) && removed < marked);
}

/// A master, and a balancer that runs under this mark.
fn with_balancer(mark: &str) -> (Cluster, Facts) {
    let text = "cluster_name: k8s.example.com\nnodes:
        - {name: m1, internal_address: 203.0.113.1, roles: [master, worker]}
        - {name: b1, internal_address: 203.0.113.2, roles: [balancer]}";
    let cluster = fixture::at(&Inventory::parse("cluster.yaml".as_ref(), text.as_bytes()).unwrap(), "1.33.4");
    let mut facts = Facts::of_healthy_cluster(&cluster);
    put(&mut facts, "b1", marks::MARK, mark);
    put(&mut facts, "b1", HAPROXY_CONFIG, &format!("{HEADER}\nfrontend api\n    bind 0.0.0.0:6443\n"));
    host(&mut facts, "b1").units.insert("haproxy".into(), Unit { active: true, enabled: true });
    (cluster, facts)
}

#[test]
fn another_clusters_balancer_is_never_taken_over() {
    let errors = |mark: &str| {
        let (cluster, mut facts) = with_balancer(mark);
        let backup = fixture::backup(&cluster, &mut facts);
        let plans = [
            deploy(&cluster, &facts),
            restore::plan(&cluster, &facts, &backup),
            procedure::reset::plan(&cluster, &facts),
        ];
        plans.map(|plan| said(&plan, Error).concat())
    };
    assert_eq!(
        errors(r#"{"format":1, "cluster":"other.example.com"}"#),
        ["b1: the host is a balancer of another cluster, other.example.com"; 3]
    );
    assert_eq!(
        errors(r#"{"format":1, "cluster":"k8s.example.com", "id":"another"}"#),
        ["b1: the host is a balancer of another cluster of the same name"; 3]
    );
    assert_eq!(errors(r#"{"format":1, "cluster":"k8s.example.com"}"#), [""; 3]);
}

#[test]
fn nor_by_a_cluster_that_has_no_id_or_while_its_haproxy_is_down() {
    let (cluster, mut facts) = with_balancer(r#"{"format":1, "cluster":"k8s.example.com", "id":"another"}"#);
    put(&mut facts, "m1", marks::MARK, r#"{"format":1, "cluster":"k8s.example.com"}"#);
    facts.api.as_mut().unwrap().applied.clear();
    host(&mut facts, "b1").units.insert("haproxy".into(), Unit { active: false, enabled: true });
    for plan in [deploy(&cluster, &facts), procedure::reset::plan(&cluster, &facts)] {
        assert_eq!(said(&plan, Error), ["b1: the host is a balancer of another cluster of the same name"]);
    }
}

#[test]
fn a_mark_of_the_first_release_gains_the_id() {
    let (cluster, mut facts) = healthy("");
    put(&mut facts, "w1", marks::MARK, r#"{"format":1,"cluster":"k8s.example.com"}"#);
    let plan = deploy(&cluster, &facts);
    let mut written = plan.steps().filter(|step| step.title == format!("Write {}", marks::MARK));
    let step = written.next().unwrap();
    assert!(written.next().is_none() && step.on == name("w1") && step.effect == Effect::Changes);
    assert!(format!("{:?}", step.op).contains("ID-OF-THE-CLUSTER"));
}

#[test]
fn a_restore_needs_the_backups_directories_and_room() {
    let errors = |services: &str, arrange: fn(&mut Facts)| {
        let (cluster, mut facts) = healthy(services);
        let backup = fixture::backup(&cluster, &mut facts);
        arrange(&mut facts);
        said(&restore::plan(&cluster, &facts, &backup), Error).concat()
    };
    assert_eq!(errors("", |_| {}), "");
    let moved = "kubeadm: {etcd: {local: {dataDir: /srv/etcd}}}";
    assert!(errors(moved, |_| {}).contains("dataDir cannot change"));
    let runs_elsewhere = |facts: &mut Facts| host(facts, "m2").etcd_dir = Some("/srv/etcd".into());
    assert_eq!(errors("", runs_elsewhere), "m2: its control plane uses /srv/etcd in place of /var/lib/etcd");
    assert_eq!(
        errors("", |facts| host(facts, "m3").free_for_etcd_mib = 100),
        "m3: it has 100 MiB of free disk space, and the restore needs 256"
    );
}

#[test]
fn a_restore_is_confirmed_only_by_the_snapshots_revision_from_one_etcd() {
    let confirm = |served: &str, members| {
        let output = format!(
            "\0revision\x005000\0the API's revision\0{{\"metadata\":{{\"resourceVersion\":\"{served}\"}}}}\
             \0etcd's members\0{{\"members\":[{{\"ID\":\"1\"}}]}}\0etcd's alarms\0{{}}"
        );
        restore::confirm(&Records::parse(output.as_bytes()), members).is_ok()
    };
    assert_eq!(
        [confirm("5000", 1), confirm("4999", 1), confirm("", 1), confirm("5000", 3)],
        [true, false, false, false]
    );
}

#[test]
fn other_certificates_are_made_and_removed_in_their_own_directory() {
    let (cluster, facts) = healthy("kubeadm: {certificatesDir: /srv/pki}");
    let mut bare = Facts::of_bare_hosts(&cluster);
    assert!(!deploy(&cluster, &bare).is_refused());
    // An init that has failed, which both commands must accept.
    *host(&mut bare, "m1") = facts.hosts[&name("m1")].clone();
    host(&mut bare, "m1").api_server = Probe::Down;
    put(&mut bare, "m1", &marks::pending(marks::INIT), "");
    assert_eq!(said(&deploy(&cluster, &bare), Error), [""; 0]);
    let removal = commands(&procedure::reset::plan(&cluster, &bare), "m1");
    assert!(removal.contains("/srv/pki/ca.crt") && !removal.contains("/etc/kubernetes/pki/"), "{removal}");
}

/// Why the guard refuses a procedure that would run these steps for m2.
fn objection(is_alone: bool, arrange: fn(&mut Facts), steps: impl FnOnce(Target<'_>) -> Vec<Step>) -> String {
    let (cluster, mut facts) = healthy("");
    arrange(&mut facts);
    let target = Target::all(&cluster, &facts).nth(1).unwrap();
    let job = Job::new("work", target.name(), steps(target));
    let job = job.within(is_alone.then(|| ConcurrencyLimit::one_at_a_time("work")));
    let plan =
        Guard::new(&cluster, &facts, Procedure::Maintain).plan(String::new(), Findings::default(), || Jobs(vec![job]));
    assert_eq!(plan.jobs.is_empty(), plan.is_refused());
    said(&plan, Error).first().and_then(|said| said.rsplit(": ").next()).unwrap_or_default().to_owned()
}

#[test]
fn a_new_procedure_cannot_leave_out_a_safeguard() {
    let step = |target: Target<'_>, transition| target.run("Work", Script::new()).leaves(transition);
    let restart = |target: Target<'_>| step(target, Transition::Restarted(vec!["etcd"]));
    let gated = |target: Target<'_>| vec![etcd::is_healthy(target), restart(target)];
    assert_eq!(objection(true, |_| {}, gated), "");
    assert_eq!(
        objection(true, |_| {}, |it| vec![it.run("Work", Script::new()).disrupts("")]),
        "no rule says when such a step may run"
    );
    let unlisted = |it: Target<'_>| vec![step(it, Transition::Labelled(name("m2"))).destroys("")];
    assert_eq!(objection(true, |_| {}, unlisted), "no rule says when such a step may run");
    let slow = |facts: &mut Facts| host(facts, "m2").api_server = Probe::Unknown;
    assert_eq!(
        objection(true, slow, |it| vec![step(it, Transition::Restarted(vec!["kube-apiserver"]))]),
        "nothing checks first that the other API servers are ready"
    );
    assert_eq!(
        objection(true, |_| {}, |it| vec![restart(it)]),
        "nothing checks first that etcd keeps its quorum without this member"
    );
    assert_eq!(
        objection(false, |_| {}, |it| vec![step(it, Transition::Drained(name("m2"), Procedure::Maintain))]),
        "nothing limits how many nodes are drained at once"
    );
    assert_eq!(
        objection(true, |_| {}, |it| reset::host(it, Procedure::Reset)),
        "the node serves the cluster, and nobody has asked for its removal"
    );
    let dead = |facts: &mut Facts| (member(facts, "m2").healthy, live(facts, "m2").ready) = (false, false);
    let evict = |id: &str| Transition::MemberRemoved(format!("ID-OF-{id}"));
    assert_eq!(objection(true, |_| {}, |it| vec![step(it, evict("m2"))]), "that member is healthy");
    assert_eq!(objection(true, dead, |it| vec![step(it, evict("m2"))]), "no backup comes first");
    assert_eq!(objection(true, dead, |it| vec![step(it, evict("m3"))]), "that member is not known to be this node's");
}

#[test]
fn only_the_graph_or_one_shared_limit_makes_one_at_a_time() {
    let is_refused = |limits: [&'static str; 2], is_chained: bool| {
        let (cluster, facts) = healthy("");
        let mut jobs = Vec::from_iter(Target::all(&cluster, &facts).zip(limits).map(|(target, limit)| {
            let restart = target.run("Restart", Script::new()).leaves(Transition::Restarted(vec!["etcd"]));
            Job::new(limit, target.name(), [etcd::is_healthy(target), restart])
                .within(ConcurrencyLimit::one_at_a_time(limit))
        }));
        jobs[1].after = Vec::from_iter(is_chained.then(|| jobs[0].id.clone()));
        let plan =
            Guard::new(&cluster, &facts, Procedure::Deploy).plan(String::new(), Findings::default(), || Jobs(jobs));
        said(&plan, Error).concat().contains("another control plane may stop at the same time")
    };
    assert!(is_refused(["runtime", "control-plane"], false));
    assert!(!is_refused(["runtime", "control-plane"], true) && !is_refused(["runtime"; 2], false));
}
