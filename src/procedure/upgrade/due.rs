//! What one hop of an upgrade still has to do. Each answer compares versions, so it is also valid for later hops.

use super::Upgrade;
use crate::action::{Target, network};
use crate::facts::{ApiFacts, Facts, Interrupted, pinned_etcd};
use crate::model::{Cluster, Version, minors, version_in};
use crate::procedure::api_node;

#[derive(Clone, Copy)]
pub struct Due<'a> {
    pub facts: &'a Facts,
    pub api: &'a ApiFacts,
    pub api_node: Target<'a>,
    pub version: Version,
    /// The hop before this one in the same run. Only the first hop has to deal with what an interrupted run left.
    previous: Option<Version>,
    pub is_back: bool,
}

impl<'a> Due<'a> {
    pub fn new(cluster: &'a Cluster, facts: &'a Facts, previous: Option<Version>, is_back: bool) -> Option<Self> {
        // An unfinished `upgrade apply` must be finished on the node where it began, because its marker is there.
        let applying =
            Target::all(cluster, facts).find(|target| target.host.is_interrupted(&Interrupted::ControlPlaneUpgrade));
        let api_node = applying.or_else(|| api_node(cluster, facts))?;
        Some(Self { facts, api: facts.api.as_ref()?, api_node, version: cluster.kubernetes.version, previous, is_back })
    }

    pub fn is_first(self) -> bool {
        self.previous.is_none()
    }

    /// The nodes that have any work.
    pub fn nodes(self, upgrade: &Upgrade<'_>) -> impl Iterator<Item = Target<'a>> {
        Target::all(self.api_node.cluster, self.facts).filter(move |target| {
            let applies = target.name() == self.api_node.name() && self.apply();
            upgrade.is_chosen(*target)
                && (self.swap(*target)
                    || self.worker_kubelet(*target)
                    || self.was_left_unfinished(*target)
                    || applies
                    || self.lacks_kubeadm(*target)
                    || self.unstage(*target))
        })
    }

    pub fn masters(self) -> impl Iterator<Item = Target<'a>> {
        Target::masters(self.api_node.cluster, self.facts)
    }

    pub fn kubeadm(self, target: Target<'_>) -> bool {
        !self.is_first() || target.host.binary("kubeadm") != Some(self.version)
    }

    /// Whether a control plane's kubeadm is of an older minor, as after a restore that was abandoned.
    fn lacks_kubeadm(self, target: Target<'_>) -> bool {
        target.node.control_plane && target.host.binary("kubeadm").is_some_and(|it| it.minor < self.version.minor)
    }

    /// Whether to remove staged binaries: those of the upgrade being rolled back, or those that a finished hop left
    /// behind.
    pub fn unstage(self, target: Target<'_>) -> bool {
        match self.is_back {
            true => target.host.has_staged || self.has_to_move(target.host.binary("kubeadm")),
            false => self.is_first() && target.host.has_staged && !self.swap(target) && !self.worker_kubelet(target),
        }
    }

    pub fn swap(self, target: Target<'_>) -> bool {
        let mut present = [target.host.control_plane_version(), target.host.binary("kubelet")].into_iter();
        target.node.control_plane && (self.has_interrupted_restart(target) || present.any(|it| self.has_to_move(it)))
    }

    pub fn apply(self) -> bool {
        self.has_to_move(self.api.live().version)
            || self.is_first() && self.api_node.host.is_interrupted(&Interrupted::ControlPlaneUpgrade)
    }

    pub fn worker_kubelet(self, target: Target<'_>) -> bool {
        let Some(node) = self.facts.node(target.name()).filter(|_| !target.node.control_plane) else { return false };
        // After a restore, the Node shows the backup's kubelet version until the running kubelet reports.
        self.has_to_move(node.kubelet) || self.is_back && self.has_to_move(target.host.binary("kubelet"))
    }

    fn has_to_move(self, present: Option<Version>) -> bool {
        if self.is_back { present > Some(self.version) } else { present < Some(self.version) }
    }

    /// The etcd patch release that the node must run first, if this hop takes etcd to its next minor.
    pub fn required_etcd_patch(self, target: Target<'_>) -> Option<Version> {
        let (from, present) = (self.previous.or(self.api.live().version)?, target.host.etcd.version);
        let latest = match pinned_etcd(&self.api.cluster_configuration) {
            Some(pinned) => minors::etcd_before(present?, pinned).filter(|_| self.is_first()),
            None => {
                let is_entered = |minor: u32| from.minor < minor && minor <= self.version.minor;
                minors::ETCD_MOVES.into_iter().find(|(minor, _)| is_entered(*minor)).map(|(_, latest)| latest)
            }
        };
        // If no binaries are staged, an interrupted restart was not the hop's own, and may have been for this etcd
        // patch.
        let is_behind = |latest: &Version| present < Some(*latest) || self.has_interrupted_restart(target);
        latest.filter(|latest| {
            !target.has_external_etcd() && self.swap(target) && is_behind(latest) && !self.is_cut_off()
        })
    }

    /// The pod network's versions that this hop installs. Empty if the control plane has already reached the hop's
    /// version. Leaves out the versions that an earlier hop installs.
    pub fn network_moves(self) -> Vec<Version> {
        let cluster = self.api_node.cluster;
        let reached = self.previous.or(self.facts.control_plane_versions(cluster).into_iter().max());
        let Some((reached, cni)) = reached.filter(|reached| *reached < self.version).zip(cluster.network.cni) else {
            return Vec::new();
        };
        let entered_before =
            self.api.live().version.is_some_and(|stored| stored.minor < reached.minor) && !self.is_first();
        let made = minors::cni_series(cni, reached).last().filter(|_| entered_before);
        // A patch of Kubernetes brings only a patch of the pod network.
        let running = self.api.release_of(cni).and_then(|release| version_in(&release.chart_version));
        let is_in_reach = |version: &Version| {
            reached.minor < self.version.minor || self.is_first() && running.is_some_and(|it| it.minor == version.minor)
        };
        network::moves(cluster, self.facts)
            .into_iter()
            .filter(|version| Some(*version) > made)
            .filter(is_in_reach)
            .collect()
    }

    fn has_interrupted_restart(self, target: Target<'_>) -> bool {
        // In a rollback, the step that ends a trial has already finished any other interrupted restart.
        self.is_first() && target.host.has_interrupted_restart() && (!self.is_back || self.is_cut_off())
    }

    /// Whether the upgrade's restart of a control plane was interrupted. Nothing else may restart until that node is
    /// back.
    fn is_cut_off(self) -> bool {
        self.is_first() && self.masters().any(|target| target.host.is_interrupted(&Interrupted::UpgradeRestart))
    }

    pub fn was_left_unfinished(self, target: Target<'_>) -> bool {
        self.is_first() && self.facts.node(target.name()).is_some_and(|node| node.is_in_turn())
    }
}
