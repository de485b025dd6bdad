//! The state of each node, as `kubelift status` reports it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::health::{self, Cause, Problem};
use super::{Site, lost_quorum};
use crate::action::Target;
use crate::action::control_plane::timer;
use crate::action::host::kubelet;
use crate::facts::{Drift, Facts, HostFacts, Interrupted, Membership, Resume, Stage, State, Unfinished};
use crate::inventory::lacking_measures;
use crate::model::{Cluster, Cni, Measure, Node, NodeName, Procedure, Version};

use jiff::Timestamp;

#[derive(Serialize)]
pub struct Status {
    pub cluster: String,
    /// There is no problem.
    pub healthy: bool,
    pub problems: Vec<Problem>,
    /// The version in kubeadm's stored configuration. `None` if the API does not answer.
    pub version: Option<Version>,
    /// The next minor, while the control plane runs it on trial.
    pub trial: Option<Version>,
    /// The pod network. During a migration, the old network.
    pub network: Option<Cni>,
    pub migration: Option<MigrationStatus>,
    pub nodes: Vec<NodeStatus>,
    pub unfinished: Vec<String>,
    /// etcd's alarms, and each member that is not a healthy voter, including members on no known node.
    pub etcd_faults: Vec<String>,
    /// The time of the newest backup that a control plane's timer has taken.
    pub newest_backup: Option<String>,
    /// The `hardening` measures that this cluster lacks, although a new cluster with this inventory would have them.
    pub lacks: Vec<&'static str>,
    /// What the operator may want to do.
    pub hints: Vec<String>,
}

#[derive(Serialize)]
pub struct MigrationStatus {
    pub stage: Stage,
    pub complete: bool,
}

/// `None` stands for what a node does not have, or what could not be seen.
#[derive(Serialize)]
pub struct NodeStatus {
    pub name: NodeName,
    pub roles: Vec<&'static str>,
    /// Why the host could not be read, or does not do its part.
    pub error: Option<String>,
    pub ready: Option<bool>,
    pub cordoned: Option<bool>,
    pub needs_reboot: Option<bool>,
    pub kubelet: Option<Version>,
    pub api_server: Option<Version>,
    pub containerd: Option<Version>,
    /// The pod network that a new pod gets on this node.
    pub network: Option<Cni>,
    pub etcd: Option<Version>,
    pub etcd_healthy: Option<bool>,
    pub certificates_expire: Option<String>,
    pub unfinished: Vec<String>,
}

/// Also reads the add-ons' objects. Returns the cluster as it runs.
pub async fn look(site: &impl Site, facts: &mut Facts) -> anyhow::Result<Cluster> {
    if let Some(fleet) = site.fleet() {
        match Drift::read_all(facts.api.as_ref(), fleet).await {
            Ok(drift) => facts.drift = drift,
            Err(error) => facts.drift_error = Some(format!("{error:#}")),
        }
    }
    site.as_it_runs(site.inventory(), facts)
}

pub fn of(cluster: &Cluster, facts: &Facts) -> Status {
    let state = State::of(cluster, facts, Procedure::Read);
    let problems = health::problems(cluster, facts, &state);
    let is_a_fault = |problem: &&Problem| {
        !matches!(
            problem.cause,
            Cause::Unfinished
                | Cause::NodeNotReady
                | Cause::CertificateExpiry
                | Cause::EtcdQuota
                | Cause::DiskFull
                | Cause::ClockSkew
                | Cause::BackupFailed
                | Cause::ServingCertificate
        )
    };
    let faults =
        HashMap::<_, _>::from_iter(problems.iter().rev().filter(is_a_fault).map(|it| (it.node.as_ref(), &it.message)));
    let mut unfinished = unfinished(&state, facts);
    let mut lines_of = |name| unfinished.remove(&Some(name)).unwrap_or_default();
    let nodes = Vec::from_iter(
        cluster
            .nodes
            .iter()
            .map(|node| of_node(node, facts, faults.get(&Some(&node.name)).copied(), lines_of(&node.name))),
    );
    let of_unlisted = |(node, lines): (Option<&NodeName>, Vec<String>)| {
        let name = node.map(|node| format!("{node}: ")).unwrap_or_default();
        lines.into_iter().map(move |line| format!("{name}{line}"))
    };
    let unfinished = Vec::from_iter(unfinished.into_iter().flat_map(of_unlisted));
    let migration = facts.api.as_ref().and_then(|api| {
        Some(MigrationStatus { stage: api.migration.as_ref()?.stage, complete: api.unfinished_stage().is_none() })
    });

    let lost = lost_quorum(cluster, facts).map(|it| format!("{}\n  fix: {}", it.message, it.fix.unwrap_or_default()));
    let etcd_faults = Vec::from_iter(facts.etcd.iter().flat_map(Membership::faults).chain(lost));

    Status {
        cluster: cluster.name.to_string(),
        healthy: problems.is_empty(),
        version: facts.live().version,
        trial: facts.trial_version(),
        network: facts.live().network.and_then(|network| network.cni),
        hints: hints(cluster, facts, &state),
        newest_backup: newest_backup(cluster, facts).map(|time| time.to_string()),
        lacks: lacking(cluster, facts).into_iter().map(Measure::key).collect(),
        migration,
        nodes,
        etcd_faults,
        unfinished,
        problems,
    }
}

/// The unfinished work, by node. An undisturbed trial is a normal state, and is not listed.
fn unfinished<'a>(state: &'a State, facts: &'a Facts) -> BTreeMap<Option<&'a NodeName>, Vec<String>> {
    let mut lines = BTreeMap::<_, Vec<String>>::new();
    let is_at_rest = |work: &Interrupted| {
        matches!(work, Interrupted::Trial(_)) && state.unfinished.len() == 1 && state.next == Some(Resume::Upgrade)
    };
    let mut advice = Some(format!(": {}", state.advice()));
    for Unfinished { work, node } in state.unfinished.iter().filter(|it| !is_at_rest(&it.work)) {
        let line = format!("{}{}", work.to_string().trim_end_matches(','), advice.take().unwrap_or_default());
        lines.entry(node.as_ref()).or_default().push(line);
    }
    for (node, step) in facts.busy() {
        lines.entry(Some(node)).or_default().push(format!("a step that is still running: {step}"));
    }
    lines
}

fn hints(cluster: &Cluster, facts: &Facts, state: &State) -> Vec<String> {
    let trial = facts.trial_version().filter(|_| state.next == Some(Resume::Upgrade)).map(|version| {
        format!("{version} is on trial: `kubelift upgrade` completes it, and `kubelift upgrade --rollback` undoes it")
    });
    let is_down = |node: &Node| facts.hosts.get(&node.name).is_none_or(|host| !host.api_server.is_up());
    let is_direct = cluster.endpoint.public.is_none() && facts.api.is_some();
    let kubeconfig = cluster
        .masters()
        .filter(|node| is_direct && is_down(node))
        .map(|node| format!("if your kubeconfig names {}, `kubelift kubeconfig` prints one that works", node.name));
    let masters =
        Target::all(cluster, facts).filter(|target| target.host.is_control_plane() && state.unfinished.is_empty());
    let untimed = masters.filter(|target| !timer::is_installed(*target)).map(|target| {
        format!("{}: it has no timer for backups and certificates: run `kubelift deploy`", target.name())
    });
    trial.into_iter().chain(kubeconfig).chain(untimed).collect()
}

fn newest_backup(cluster: &Cluster, facts: &Facts) -> Option<Timestamp> {
    facts.masters_of(cluster).filter_map(|(_, host)| Some(host.scheduled_backups.first()?.time)).max()
}

fn lacking(cluster: &Cluster, facts: &Facts) -> BTreeSet<Measure> {
    let is_exposed =
        Target::all(cluster, facts).any(|target| target.host.is_member() && !kubelet::has_private_files(target));
    let lacking = lacking_measures(&facts.live()).into_iter().chain(is_exposed.then_some(Measure::PrivateKubeletFiles));
    lacking.filter(|measure| cluster.hardening.has(*measure, true)).collect()
}

fn of_node(node: &Node, facts: &Facts, fault: Option<&String>, unfinished: Vec<String>) -> NodeStatus {
    let (host, live) = (facts.hosts.get(&node.name), facts.node(&node.name));
    let master = host.filter(|host| host.is_control_plane());

    NodeStatus {
        name: node.name.clone(),
        roles: node.roles().collect(),
        error: fault.cloned(),
        needs_reboot: host.map(|host| host.needs_reboot),
        ready: live.map(|live| live.ready),
        cordoned: live.map(|live| live.cordoned),
        kubelet: live.and_then(|live| live.kubelet),
        api_server: host.and_then(|host| host.api_server.up()),
        containerd: host.and_then(|host| host.binary("containerd")),
        network: host.and_then(HostFacts::cni),
        etcd: master.and_then(|host| host.etcd.version),
        etcd_healthy: master
            .map(|host| host.etcd.health.is_up() && facts.etcd.as_ref().is_none_or(|etcd| etcd.alarms.is_empty())),
        certificates_expire: master.and_then(|host| host.expiry).map(|expiry| expiry.to_string()),
        unfinished,
    }
}
