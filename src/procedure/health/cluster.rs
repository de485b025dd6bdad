//! What is wrong with the cluster as a whole.

use super::{Cause, Problem};
use crate::action::api::built_in;
use crate::facts::{ApiFacts, Facts, HostFacts, Interrupted, Resume, State, Unfinished, Workload};
use crate::model::{Cluster, Cni, Procedure};
use crate::procedure::checks::running;

pub fn unfinished(cluster: &Cluster, facts: &Facts, state: &State) -> Vec<Problem> {
    let is_only_a_trial = matches!(state.unfinished[..], [Unfinished { work: Interrupted::Trial(_), .. }]);
    if let Some(version) = facts.trial_version().filter(|_| is_only_a_trial && state.next == Some(Resume::Upgrade)) {
        // Once a trial has reached every control plane, it is a normal state and not a fault.
        let left = facts.masters_of(cluster).filter(|(_, host)| host.trial_version().is_none());
        let problem = Problem::repaired(
            Cause::Unfinished,
            format!("the trial of {version} has not reached this control plane"),
            Procedure::Upgrade,
            "upgrade --rollback",
        );
        let fix =
            format!("{} to end the trial, or `kubelift upgrade --trial --to {version}` to go on with it", problem.fix);
        return left.map(|(node, _)| Problem { fix: fix.clone(), ..problem.clone() }.on(&node.name)).collect();
    }
    let of_work = state.unfinished.iter().map(|Unfinished { work, node }| Problem {
        cause: Cause::Unfinished,
        node: node.clone(),
        message: format!("unfinished: {}", work.to_string().trim_end_matches(',')),
        fix: state.advice(),
        repaired_by: state.next.as_ref().map(Resume::procedure),
    });
    let of_steps = facts.busy().map(|(node, step)| {
        Problem::for_a_person(
            Cause::Unfinished,
            format!("unfinished: a step that is still running: {step}"),
            "wait until it has ended",
        )
        .on(node)
    });
    of_work.chain(of_steps).collect()
}

/// `known` holds the problems found so far: those of the nodes, and unfinished work.
pub fn problems(cluster: &Cluster, facts: &Facts, known: &[Problem]) -> Vec<Problem> {
    use Cause::*;
    let explains = |problem: &&Problem| {
        !matches!(problem.cause, CertificateExpiry | EtcdQuota | BackupFailed | DiskFull | ClockSkew)
    };
    let is_explained = known.iter().any(|problem| explains(&problem));
    if !facts.hosts.values().any(HostFacts::is_control_plane) {
        return Vec::from_iter(
            (!is_explained).then(|| Problem::deploy(NoCluster, "there is no cluster on these hosts")),
        );
    }
    let mut problems = Vec::from_iter(running::lost_quorum(cluster, facts).map(|lost| Problem::of(EtcdMember, lost)));
    if problems.is_empty() && !is_explained {
        problems.extend(running::api_is_down(cluster, facts).map(|down| Problem::of(ApiDown, down)));
    }
    let Some(api) = &facts.api else { return problems };
    for member in facts.etcd.iter().flat_map(|etcd| &etcd.members) {
        let node = cluster.masters().find(|node| member.is_on(node));
        let is_known =
            node.is_some_and(|node| known.iter().filter(explains).any(|it| it.node.as_ref() == Some(&node.name)));
        let fault = member.fault().filter(|_| !is_known);
        problems.extend(
            fault.map(|fault| Problem::for_a_person(EtcdMember, fault, running::advice_on(member, cluster, facts))),
        );
    }
    match &facts.etcd {
        Some(etcd) => problems.extend(etcd.alarms.iter().map(|name| alarm(name, facts.has_external_etcd(cluster)))),
        None if is_explained => {}
        None if facts.has_external_etcd(cluster) && facts.hosts.values().any(|host| host.etcd.health.is_up()) => {
            let message = "etcd is healthy, but its JSON gateway does not answer, so kubelift can neither check its \
                           members nor back it up";
            let what = "give etcd's server certificates the usage clientAuth too, and turn enable-grpc-gateway on";
            problems.push(Problem::for_a_person(EtcdGateway, message, what));
        }
        None => problems.push(Problem::for_a_person(
            EtcdMember,
            "no etcd member returns the member list",
            "see the etcd members' logs",
        )),
    }
    problems.extend(running::unlisted(cluster, facts).into_iter().map(|name| {
        let message = "this Node is not in the inventory";
        match facts.node(name).is_some_and(|live| live.ready) {
            true => Problem::for_a_person(UnlistedNode, message, "add it to `nodes`"),
            false => Problem::repaired(
                UnlistedNode,
                format!("{message}, and is not Ready"),
                Procedure::RemoveNode,
                &format!("remove-node {name}"),
            ),
        }
        .on(name)
    }));
    let drift = facts.drift.iter().filter(|drift| built_in::is_wanted(cluster, facts, drift));
    let mut gone = Vec::from_iter(drift.map(|drift| Problem::deploy(AddonDrift, drift.to_string())));
    let unread = facts.drift_error.iter().filter(|_| !is_explained);
    gone.extend(unread.map(|error| Problem::for_a_person(AddonDrift, error, "see why the API refuses that request")));
    gone.extend(built_in::dns_loss(cluster, facts).map(|loss| Problem::deploy(Dns, loss)));
    gone.extend(
        built_in::lacks_proxy(cluster, facts)
            .then(|| Problem::deploy(NetworkAgents, "the DaemonSet kube-proxy was deleted")),
    );
    // Report unready pods only if nothing else explains them, such as a node that is down or a deleted object.
    let has_no_other_cause =
        gone.is_empty() && problems.is_empty() && known.iter().filter(explains).all(|it| it.cause == NodeNotReady);
    problems.extend(
        gone.into_iter()
            .chain(unready(api).filter(|_| has_no_other_cause && api.nodes.values().any(|node| node.ready))),
    );
    problems
}

pub fn alarm(name: &str, is_external: bool) -> Problem {
    let message = format!("etcd has raised the alarm {name}, and takes no writes");
    match name {
        "NOSPACE" if is_external => {
            Problem::for_a_person(Cause::EtcdAlarm, message, "compact and defragment its members, and disarm the alarm")
        }
        "NOSPACE" => out_of_space(Cause::EtcdAlarm, message),
        _ => Problem::for_a_person(
            Cause::EtcdAlarm,
            message,
            "the etcd members' logs say which member's data differs; replace that node, or restore a backup",
        ),
    }
}

pub fn out_of_space(cause: Cause, message: String) -> Problem {
    Problem::repaired(cause, message, Procedure::Maintain, "maintain --defrag")
        .or_else("raise etcd's quota-backend-bytes, or delete objects")
}

fn unready(api: &ApiFacts) -> impl Iterator<Item = Problem> {
    let is_of_a_network = |set: &&Workload| {
        let is_known = Cni::KNOWN
            .into_iter()
            .chain([Cni::Other])
            .any(|cni| api.agents(cni).is_some_and(|it| std::ptr::eq(it, *set)));
        is_known
            || set.name == "kube-proxy"
            || api.releases.iter().any(|it| it.is_cni && set.release.as_ref() == Some(&it.name))
    };
    // For minutes after a Node is deleted, a DaemonSet's status may still count that Node's pod.
    let lacks_a_node = |set: &&Workload| set.available < api.nodes.len() as u64;
    let agents = api
        .daemon_sets
        .iter()
        .filter(is_of_a_network)
        .filter(lacks_a_node)
        .map(|set| (Cause::NetworkAgents, "DaemonSet", set));
    let workloads = agents.chain(api.coredns.iter().map(|dns| (Cause::Dns, "Deployment", dns)));
    workloads.filter(|(.., workload)| workload.unavailable > 0).map(
        |(cause, kind, Workload { namespace, name, unavailable, .. })| {
            let message = format!("{unavailable} of the pods of the {kind} {namespace}/{name} are not ready");
            Problem::for_a_person(
                cause,
                message,
                format!("`kubectl -n {namespace} describe pods {name}` and their logs say why"),
            )
        },
    )
}
