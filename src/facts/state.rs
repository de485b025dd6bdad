//! The state of each node and of the cluster, worked out once from the marks and the API.

use std::collections::{BTreeMap, BTreeSet};

use super::{Facts, HostFacts, Identity, Interrupted, Owner, Resume, Rotated, Stage, Standing};
use crate::model::{Cluster, Node, NodeName, Procedure, Version};

pub struct State {
    pub identity: Identity,
    /// The owner of each host that answered.
    pub owners: BTreeMap<NodeName, Owner>,
    /// In the order in which the work has to be finished.
    pub unfinished: Vec<Unfinished>,
    /// The command that resumes the first unfinished work. Every refusal and hint names this command, so that they
    /// never contradict each other.
    pub next: Option<Resume>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unfinished {
    pub work: Interrupted,
    /// `None` for work on the whole cluster.
    pub node: Option<NodeName>,
}

impl State {
    pub fn of(cluster: &Cluster, facts: &Facts, procedure: Procedure) -> Self {
        Self::with(Identity::observed(cluster, facts, procedure), cluster, facts, procedure)
    }

    pub fn with(identity: Identity, cluster: &Cluster, facts: &Facts, procedure: Procedure) -> Self {
        let owner =
            |(node, host): (&Node, _)| (node.name.clone(), identity.owner(cluster, facts, (node, host), procedure));
        let owners = BTreeMap::from_iter(facts.hosts_of(cluster).map(owner));
        let is_ours = |node: &Node| matches!(owners[&node.name], Owner::Us | Owner::Operator | Owner::Nobody);
        let has_cluster = facts.masters_of(cluster).any(|(node, host)| is_ours(node) && host.is_control_plane());
        let on_hosts = facts.hosts_of(cluster).filter(|(node, _)| is_ours(node)).flat_map(|(node, host)| {
            let is_absent =
                has_cluster && node.control_plane && matches!(host.standing(), Standing::Clean | Standing::PartialJoin);
            let marked = host.interrupted().filter(|_| owners[&node.name] != Owner::Nobody);
            marked
                .chain(is_absent.then_some(Interrupted::ControlPlaneAbsent))
                .map(|work| (work, Some(node.name.clone())))
        });
        let on_nodes = facts.api.iter().flat_map(|api| &api.nodes);
        let on_nodes = on_nodes.filter_map(|(name, live)| Some((turn(live.unfinished_turn()?)?, Some(name.clone()))));
        let is_bare = |node: &Node| facts.hosts.get(&node.name).is_some_and(|host| host.ca.is_none());
        let is_orphan = |host: &HostFacts| {
            host.is_member() && cluster.id.is_some() && host.mark().and_then(|mark| mark.id) == cluster.id
        };
        let is_lost = cluster.masters().all(is_bare) && facts.hosts.values().any(is_orphan);
        let shared = if has_cluster {
            of_the_cluster(cluster, facts)
        } else {
            Vec::from_iter(is_lost.then_some(Interrupted::ControlPlaneLost))
        };
        let shared = shared.into_iter().map(|work| (work, None));
        let unfinished =
            BTreeSet::from_iter(on_hosts.chain(on_nodes).chain(shared).map(|(work, node)| Unfinished { work, node }));
        let mut unfinished = Vec::from_iter(unfinished);
        if facts.needs_repair() {
            // Removing or joining a node needs the API, which comes back only when the interrupted restart is finished.
            unfinished.sort_by_key(|it| matches!(it.work, Interrupted::Removal | Interrupted::ControlPlaneAbsent));
        }
        Self { next: resume(&unfinished, cluster, facts), identity, owners, unfinished }
    }

    /// The unfinished work for which `procedure` has to wait. The command that is to run next is never stopped.
    pub fn obstacles(&self, procedure: Procedure) -> impl Iterator<Item = &Unfinished> {
        let is_next = self.next.as_ref().is_some_and(|next| next.procedure() == procedure);
        self.unfinished.iter().filter(move |it| !is_next && it.work.stops(procedure))
    }

    /// The fix for a problem that a deploy repairs, unless other work has to be finished first.
    pub fn advice(&self) -> String {
        format!("run {}", self.next.as_ref().unwrap_or(&Resume::Deploy))
    }
}

impl Facts {
    /// The version in kubeadm's stored configuration, and that of each control plane that is not on trial.
    pub fn control_plane_versions(&self, cluster: &Cluster) -> Vec<Version> {
        let stored = self.api.as_ref().and_then(|api| api.live().version);
        self.masters_of(cluster).filter_map(|(_, host)| host.control_plane_version()).chain(stored).collect()
    }

    pub fn trial_version(&self) -> Option<Version> {
        self.hosts.values().filter_map(HostFacts::trial_version).max()
    }

    fn kubelet_versions(&self, cluster: &Cluster) -> impl Iterator<Item = Version> {
        // After a restore, a Node shows the kubelet version from the backup until the installed kubelet reports.
        let installed = |node: &Node| self.hosts.get(&node.name).filter(|host| host.is_member())?.binary("kubelet");
        cluster.nodes.iter().filter_map(move |node| self.node(&node.name)?.kubelet.max(installed(node)))
    }
}

/// `None` for a migration, because the migration's record describes its progress better than the Nodes do.
fn turn(procedure: Procedure) -> Option<Interrupted> {
    match procedure {
        Procedure::Upgrade => Some(Interrupted::UpgradeTurn),
        Procedure::Maintain => Some(Interrupted::MaintenanceTurn),
        Procedure::RemoveNode => Some(Interrupted::RemovalDrain),
        Procedure::Deploy => Some(Interrupted::Join),
        Procedure::RotateCas => Some(Interrupted::Rotation(Rotated::Cas)),
        Procedure::RotateTokenKey => Some(Interrupted::Rotation(Rotated::TokenKey)),
        _ => None,
    }
}

fn of_the_cluster(cluster: &Cluster, facts: &Facts) -> Vec<Interrupted> {
    let versions = BTreeSet::from_iter(facts.control_plane_versions(cluster));
    let mut found = Vec::from_iter(facts.trial_version().map(Interrupted::Trial));
    found.extend((versions.len() > 1).then_some(Interrupted::ControlPlaneUpgrade));
    let Some(api) = &facts.api else { return found };
    // Earlier kubelift releases kept a disruption budget for CoreDNS until they had drained every node.
    let is_rolling = api.has_dns_budget && api.migration.is_none() && api.maintenance.is_none();
    let is_mixed = facts.kubelet_versions(cluster).any(|kubelet| Some(&kubelet) != versions.last());
    // A restore installs the backup's programs before it stops anything.
    let is_downgraded = |(node, host): (&Node, &HostFacts)| {
        let running = facts.node(&node.name).and_then(|live| live.kubelet).map(|version| version.minor);
        ["kubeadm", "kubelet"].iter().any(|name| host.binary(name).is_some_and(|version| Some(version.minor) < running))
    };
    let is_mixed = is_mixed || facts.masters_of(cluster).any(is_downgraded);
    found.extend(
        (is_rolling || is_mixed || has_staged(facts) || rollback_goal(cluster, facts).is_some())
            .then_some(Interrupted::KubeletUpgrade),
    );
    found.extend(api.has_token.then_some(Interrupted::JoinToken));
    found.extend(api.maintenance.as_ref().map(|_| Interrupted::Maintenance));
    found.extend(
        api.migration
            .as_ref()
            .map(|_| api.unfinished_stage().map_or(Interrupted::BetweenStages, Interrupted::Migration)),
    );
    found
}

fn resume(unfinished: &[Unfinished], cluster: &Cluster, facts: &Facts) -> Option<Resume> {
    let Unfinished { work, node } = unfinished.first()?;
    let before_the_trial =
        || facts.control_plane_versions(cluster).into_iter().min().or(facts.last_upgrade().map(|last| last.from));
    let stops_deploy = unfinished.iter().map(|it| &it.work).find(|work| work.stops(Procedure::Deploy));
    Some(match (work, work.resumed_by()) {
        // kubeadm cannot join a control plane while the others run different versions, and an upgrade cannot continue
        // with a member missing.
        (Interrupted::ControlPlaneAbsent, _) => match stops_deploy {
            Some(Interrupted::Trial(_)) if unfinished.iter().all(|it| it.work != Interrupted::UpgradeTurn) => {
                Resume::Rollback(before_the_trial()?)
            }
            Some(_) => Resume::RemoveNode(node.clone()?),
            None => Resume::Deploy,
        },
        (Interrupted::QuorumRecovery, _) => Resume::RecoverQuorum(node.clone()?),
        (Interrupted::Migration(Stage::Rollback), _) => Resume::RollBackMigration,
        (_, Procedure::Upgrade) => rollback_goal(cluster, facts).map_or(Resume::Upgrade, Resume::Rollback),
        (_, Procedure::Maintain) => {
            Resume::Maintain(facts.api.as_ref().and_then(|api| api.maintenance.as_ref()?.arguments.clone()))
        }
        (_, Procedure::MigrateCni) => Resume::MigrateCni,
        (_, Procedure::RemoveNode) => Resume::RemoveNode(node.clone()?),
        (_, Procedure::RenewCertificates) => Resume::RenewCertificates,
        (_, Procedure::RotateKeys) => Resume::RotateKeys,
        (_, Procedure::RotateCas) => Resume::Rotate(Rotated::Cas),
        (_, Procedure::RotateTokenKey) => Resume::Rotate(Rotated::TokenKey),
        (_, Procedure::Restore) => Resume::Restore,
        (_, Procedure::Reset) => Resume::Reset,
        (_, Procedure::Deploy | Procedure::Read) => Resume::Deploy,
    })
}

/// The target version of a rollback that is under way. A rollback begins either by writing that version to the
/// inventory, or with a restore.
fn rollback_goal(cluster: &Cluster, facts: &Facts) -> Option<Version> {
    let control_plane = facts.control_plane_versions(cluster).into_iter().max();
    let newest_kubelet = facts.kubelet_versions(cluster).max();
    let newest = control_plane.max(newest_kubelet).max(facts.trial_version());
    let is_restarting = facts.hosts.values().any(|host| host.is_interrupted(&Interrupted::UpgradeRestart));
    let from = facts.last_upgrade().map(|last| last.from);
    let asked = from.filter(|_| from == facts.inventory_version && (from < newest || has_staged(facts)));
    asked.or(control_plane.filter(|_| control_plane < newest_kubelet && !is_restarting))
}

fn has_staged(facts: &Facts) -> bool {
    facts.hosts.values().any(|host| host.has_staged)
}
