//! Creates the cluster, and joins nodes to it.

use super::Deploy;
use crate::action::Target;
use crate::action::api::{node, serving_certificates, settings};
use crate::action::control_plane::{endpoint, kubeadm};
use crate::action::etcd::{self, backup};
use crate::facts::Standing;
use crate::model::Procedure;
use crate::plan::{Drain, Job, JobId, Step};
use crate::procedure::prepare::{Prepared, is_new};
use crate::procedure::roll::ONE_CONTROL_PLANE;

/// More than kubeadm's own timeouts let one control plane take until its etcd member votes.
const SECONDS_UNTIL_A_VOTE: u32 = 600;

impl<'a> Deploy<'a> {
    /// An etcd member with the name or address of a host that has yet to join is left from a reinstall or a failed join.
    pub(super) fn evict_stale_members(&mut self) -> Vec<JobId> {
        let (api_node, mut after) = (self.api_node, Vec::new());
        let members_of = |target: Target<'a>| self.facts.etcd_members().iter().filter(move |it| it.is_on(target.node));
        let joiners: Vec<Target<'a>> = self.joiners().filter(|target| target.node.control_plane).collect();
        let stale: Vec<String> = joiners.iter().copied().flat_map(members_of).map(|member| member.id.clone()).collect();
        for target in joiners.into_iter().filter(|target| members_of(*target).next().is_some()) {
            let backup = backup::take_first(api_node, &self.options.backups);
            let mut steps = vec![backup, etcd::keeps_quorum(api_node, stale.clone())];
            steps.extend(members_of(target).map(|member| etcd::remove_member(api_node, member)));
            after =
                self.jobs.add(Job::new("stale-member", target.name(), steps).within(ONE_CONTROL_PLANE).after(&after));
        }
        after
    }

    /// Creates the cluster if there is none, and opens it to the nodes that are to join.
    pub(super) fn open(&mut self, after: &[JobId]) -> Vec<JobId> {
        let (api_node, anyone_joins) = (self.api_node, self.joiners().next().is_some());
        let (mut steps, has_token) = (Vec::new(), self.facts.api.as_ref().is_some_and(|api| api.has_token));
        if is_new(api_node) {
            steps.extend(kubeadm::init(api_node, self.facts));
            steps.push(endpoint::answers(api_node));
            steps.extend(settings::cluster_id(api_node, self.facts, self.id));
            steps.extend(node::label_and_taint(api_node, api_node.node, None));
            steps.extend(serving_certificates::approve(api_node, api_node, self.facts));
        } else if anyone_joins {
            // A second upload of the CAs would leave the token that kubeadm made for the first with nothing to find it by.
            steps.extend(has_token.then(|| kubeadm::revoke_token(api_node)));
            steps.extend(kubeadm::create_token(api_node));
        }
        if self.joiners().any(|target| target.node.control_plane) {
            steps.push(kubeadm::upload_certificates(api_node));
        }
        if anyone_joins {
            steps.extend([kubeadm::read_ca_hash(api_node), kubeadm::token_is_signed(api_node)]);
        }
        let leaves_token = !steps.is_empty() || has_token;
        let stage = if is_new(api_node) { "init" } else { "admit" };
        let revoke = leaves_token.then(|| kubeadm::revoke_token(api_node));
        self.jobs.add(Job::new(stage, api_node.name(), steps).after(after).finally(revoke))
    }

    pub(super) fn join_all(&mut self, prepared: &Prepared, after: &[JobId]) -> Vec<JobId> {
        let (masters, workers): (Vec<_>, Vec<_>) = self.joiners().partition(|target| target.node.control_plane);
        let (mut joined, mut cleared) = (Vec::new(), Vec::new());
        // etcd takes one new member at a time. So a control plane begins once the member of the one before it votes, and
        // does not wait for that node's API server and kubelet.
        for (position, &target) in (0..).zip(&masters) {
            cleared.extend(self.clear_for_join(target, &[after, &prepared.of([target])].concat()));
            let previous = masters.iter().take_while(|other| other.name() != target.name()).last();
            let previous = previous.filter(|_| !target.has_external_etcd());
            let turn = previous.map(|it| etcd::votes(self.api_node, it.node, position * SECONDS_UNTIL_A_VOTE));
            let steps = turn.into_iter().chain([etcd::is_healthy(self.api_node)]).chain(self.join(target));
            joined.extend(self.jobs.add(Job::new("join-control-plane", target.name(), steps).after(&cleared)));
        }
        for target in workers {
            let cleared = self.clear_for_join(target, &[after, &prepared.of([target])].concat());
            joined.extend(self.jobs.add(Job::new("join", target.name(), self.join(target)).after(&cleared)));
        }
        joined
    }

    /// Removes what an unfinished join has left on the host, and the Node of an earlier host.
    fn clear_for_join(&mut self, target: Target<'_>, after: &[JobId]) -> Vec<JobId> {
        let (api_node, name, is_master) = (self.api_node, target.name(), target.node.control_plane);
        let (live, mut steps) = (self.facts.node(name), Vec::new());
        // A control plane's kubelet takes pods before its etcd has joined.
        if is_master && live.is_some_and(|live| live.ready) && target.host.standing() == Standing::PartialJoin {
            let drain = Drain { host_may_be_dead: true, ..Drain::of(api_node.cluster, Procedure::Deploy) };
            steps.push(drain.begin(api_node, name));
        }
        steps.extend(kubeadm::undo_partial_join(target));
        steps.extend(live.map(|_| node::delete(api_node, name)));
        self.jobs.add(Job::new("clear", name, steps).within(is_master.then_some(ONE_CONTROL_PLANE)).after(after))
    }

    fn join(&self, target: Target<'_>) -> Vec<Step> {
        let mut steps = kubeadm::join(target, self.facts);
        steps.extend(node::label_and_taint(self.api_node, target.node, None));
        steps.extend(serving_certificates::approve(self.api_node, target, self.facts));
        steps
    }

    pub(super) fn joiners(&self) -> impl Iterator<Item = Target<'a>> + use<'a> {
        let api_node = self.api_node.name();
        self.targets().filter(move |target| is_new(*target) && target.name() != api_node)
    }
}
