use super::*;
use crate::facts::{HostFacts, Probe};
use crate::plan::Severity::Error;
use crate::procedure::fixture::{self, host, name, said, stage};

/// No member has a leader, and those of m1, m2 and m3 are at these revisions.
fn stranded(revisions: [u64; 3]) -> (Cluster, Facts) {
    let (cluster, mut facts) = fixture::healthy("");
    (facts.api, facts.etcd) = (None, None);
    for (master, revision) in ["m1", "m2", "m3"].into_iter().zip(revisions) {
        let host = host(&mut facts, master);
        (host.api_server, host.etcd.health, host.etcd.revision_without_leader) =
            (Probe::Down, Probe::Down, Some(revision));
        host.etcd.peers = cluster.masters().map(Member::assumed).collect();
    }
    (cluster, facts)
}

fn from_m3(cluster: &Cluster, facts: &Facts, allow_unreachable: bool) -> Plan {
    QuorumRecovery { cluster, facts, survivor: &name("m3"), allow_unreachable }.plan()
}

#[test]
fn a_quorum_is_never_replaced() {
    let (cluster, facts) = fixture::healthy("");
    assert_eq!(
        said(&from_m3(&cluster, &facts, true), Error),
        ["m3: etcd has a quorum, so there is nothing to rebuild"]
    );
}

#[test]
fn newer_data_is_never_given_up_and_unknown_data_only_when_confirmed() {
    let (cluster, mut facts) = stranded([7, 9, 8]);
    assert_eq!(
        said(&from_m3(&cluster, &facts, true), Error),
        ["m2: its etcd has newer data than that of m3, at revision 9"]
    );
    host(&mut facts, "m2").etcd.revision_without_leader = None;
    assert_eq!(
        said(&from_m3(&cluster, &facts, false), Error),
        ["m2: its etcd does not answer, and may have newer data"]
    );
    assert_eq!(stage(&from_m3(&cluster, &facts, true), "retire"), ["m1", "m2"]);
}

#[test]
fn a_majority_that_is_out_of_reach_has_to_be_confirmed_as_gone() {
    let (cluster, mut facts) = stranded([1, 1, 1]);
    ["m1", "m2"].into_iter().for_each(|master| fixture::cut_off(&mut facts, master));
    assert!(said(&from_m3(&cluster, &facts, false), Error)[0].starts_with(": m1, m2 are out of reach"));
    assert_eq!(stage(&from_m3(&cluster, &facts, true), "rebuild"), ["m3"]);

    let mut edited = cluster.clone();
    edited.nodes.drain(..2);
    assert!(said(&from_m3(&edited, &facts, false), Error)[0].starts_with(": m1, m2 are out of reach"));
    host(&mut facts, "m3").etcd.peers.clear();
    assert!(said(&from_m3(&edited, &facts, false), Error)[0].contains("m3 does not report the other etcd members"));
}

#[test]
fn with_two_masters_wiped_every_command_says_what_to_run() {
    let (cluster, mut facts) = stranded([1, 1, 5]);
    for node in cluster.masters().take(2) {
        let platform = host(&mut facts, "m3").platform;
        *host(&mut facts, node.name.as_str()) = HostFacts::bare(node, platform);
    }
    let backup = crate::procedure::backup::plan(
        &cluster,
        &facts,
        &crate::procedure::backup::Request::dated_in("a".as_ref()),
        Default::default(),
    );
    let plans = [fixture::deploy(&cluster, &facts), crate::procedure::certs::renew(&cluster, &facts), backup];
    // These two wait for absent control planes to join, which none can without a quorum.
    let waiting = [Procedure::Upgrade, Procedure::MigrateCni].map(|procedure| {
        Guard::new(&cluster, &facts, procedure).plan(String::new(), Findings::default(), Jobs::default)
    });
    for plan in plans.into_iter().chain(waiting) {
        let text = crate::ui::plan_text::findings(&plan.findings);
        assert!(text.contains("lost its quorum: of 3 control planes, these answer: m3 (revision 5)"), "{text}");
        assert!(plan.is_refused() && text.contains("kubelift restore --from-node m3"), "{text}");
    }
    let status = crate::procedure::status::of(&cluster, &facts);
    assert!(!status.healthy && status.etcd_faults[0].contains("--from-node m3"));
    assert!(status.nodes[0].error.as_ref().unwrap().contains("wiped"));
    assert!(!from_m3(&cluster, &facts, false).is_refused());
}
