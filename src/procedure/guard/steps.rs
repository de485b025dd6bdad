//! Whether each step is safe to run. The rules go by a step's effect and its transitions, not by the code that planned
//! it.

use std::collections::{BTreeMap, HashSet};

use super::Guard;
use crate::action::Target;
use crate::facts::{HostFacts, Interrupted, Member, Owner};
use crate::model::{NodeName, Procedure};
use crate::plan::{Effect, Finding, Job, JobId, Severity, Step, Task, Transition};
use crate::procedure::checks::running;
use crate::procedure::health::{self, Problem};

/// Where in the plan a step stands.
struct Place<'a> {
    on: Target<'a>,
    owner: &'a Owner,
    job: &'a Job,
    /// The job's earlier steps.
    before: &'a [Step],
    /// No other job can stop a control plane at the same time.
    is_alone: bool,
}

/// Whether a condition holds, and the objection if it does not.
type Condition = (bool, &'static str);

impl Guard<'_> {
    pub(super) fn objections_to_steps(&self, jobs: &[Job]) -> Vec<Finding> {
        let hosts: BTreeMap<_, _> =
            self.targets().map(|target| (target.name(), (target, self.owner(target)))).collect();
        let (mut findings, overlapping) = (Vec::new(), self.overlapping_control_planes(jobs));
        for job in jobs {
            for (index, step) in job.steps.iter().chain(&job.finally).enumerate() {
                let before = job.steps.get(..index).unwrap_or(&job.steps);
                let objection = match hosts.get(&step.on) {
                    _ if step.effect == Effect::Reads || step.is_local() => None,
                    None => Some("its host could not be read"),
                    Some((_, Owner::OtherCluster(_))) => Some("its host is another cluster's"),
                    Some((_, Owner::OtherNode(_) | Owner::OtherAddress(_))) => Some("its host is another node's"),
                    Some((target, owner)) => {
                        let place = Place { on: *target, owner, job, before, is_alone: !overlapping.contains(&job.id) };
                        let mut rules =
                            step.leaves.iter().filter_map(|transition| self.rule(transition, &place)).peekable();
                        match rules.peek() {
                            None if step.effect >= Effect::Disrupts => Some("no rule says when such a step may run"),
                            _ => rules.flatten().find(|(holds, _)| !holds).map(|(_, objection)| objection),
                        }
                    }
                };
                findings.extend(objection.map(|why| {
                    let fix =
                        "look at the cluster with `kubelift status`; if all is as it should be, report this as a bug";
                    Finding::error(format!("the step \"{}\" is not safe: {why}", step.title), fix).on(&job.node)
                }));
            }
        }
        findings.into_iter().chain(self.alive_but_unreachable()).collect()
    }

    /// The jobs that could stop two control planes at once, because neither a dependency nor a shared limit separates
    /// them.
    fn overlapping_control_planes<'j>(&self, jobs: &'j [Job]) -> HashSet<&'j JobId> {
        let takes_one_away = |step: &Step| {
            let is_master = || self.cluster.masters().any(|node| node.name == step.on);
            step.leaves.iter().any(|transition| match transition {
                Transition::Restarted(_) | Transition::MemberRemoved(_) | Transition::Defragmented => true,
                Transition::Rebooted => is_master(),
                _ => false,
            })
        };
        let stopping = Vec::from_iter(jobs.iter().filter(|job| job.steps.iter().any(takes_one_away)));
        let mut overlapping = HashSet::new();
        for (at, job) in stopping.iter().enumerate() {
            let earlier = Job::with_predecessors([job.id.clone()].into(), jobs);
            let shares_a_limit =
                |other: &Job| job.limit.as_ref().is_some_and(|limit| limit.max == 1) && job.limit == other.limit;
            for other in stopping[..at].iter().filter(|other| !earlier.contains(&other.id) && !shares_a_limit(other)) {
                overlapping.extend([&job.id, &other.id]);
            }
        }
        overlapping
    }

    /// The conditions for a transition. `None` if it neither disrupts nor destroys, and so cannot justify a step that
    /// does.
    fn rule(&self, transition: &Transition, place: &Place<'_>) -> Option<Vec<Condition>> {
        let &Place { on, owner, job, before, is_alone } = place;
        let only_in = |procedures: &[Procedure]| {
            (procedures.contains(&self.procedure), "this command is not allowed to make such a change")
        };
        let in_a_window = (
            job.limit.is_some() || self.may_destroy(on.name()) || !on.host.is_member(),
            "nothing limits how many nodes it disrupts at once",
        );
        let did = |is_it: fn(&Task) -> bool| before.iter().filter_map(Step::task).any(is_it);
        let saw_servers = before.iter().any(|step| step.leaves.contains(&Transition::ServersReady));

        let stopping = |etcd: bool, server: bool| {
            let (etcd, server) = (etcd && on.host.etcd.health.may_serve(), server && on.host.api_server.may_serve());
            vec![
                (!etcd && !server || is_alone, "another control plane may stop at the same time"),
                (
                    !etcd || did(|task| matches!(task, Task::CheckEtcd)),
                    "nothing checks first that etcd keeps its quorum without this member",
                ),
                (!server || saw_servers, "nothing checks first that the other API servers are ready"),
            ]
        };
        let ending = |node: &NodeName| {
            let serves = self.cluster.node(node).is_none_or(|node| self.facts.has_joined(node));
            let is_known = self.facts.api.is_some() && (self.facts.etcd.is_some() || !on.host.has_etcd_data());
            [
                (
                    self.may_destroy(node) || is_known || on.host.ca.is_none(),
                    "the node's state is not known from both the API and etcd",
                ),
                (
                    self.may_destroy(node) || !serves,
                    "the node serves the cluster, and nobody has asked for its removal",
                ),
            ]
        };
        Some(match transition {
            Transition::Restarted(components) => {
                stopping(components.contains(&"etcd"), components.contains(&"kube-apiserver"))
            }
            Transition::Rebooted => [stopping(true, true), vec![in_a_window]].concat(),
            // A kubelet without a valid certificate is already of no use, and starts no static pod.
            Transition::ServiceRestarted if on.host.kubelet_is_expiring && on.node.control_plane => Vec::new(),
            Transition::ServiceRestarted
            | Transition::KubeletReplaced(_)
            | Transition::HostMaintained
            | Transition::Keepalived(_) => vec![in_a_window],
            // Kubernetes' controllers pace these.
            Transition::PodsReplaced
            | Transition::ProxyWindow(_)
            | Transition::Released(_)
            | Transition::Recorded(_) => Vec::new(),
            Transition::Defragmented => {
                vec![(is_alone && did(|task| matches!(task, Task::CheckQuorum { .. })), "nothing keeps etcd's quorum")]
            }
            Transition::Uninstalled | Transition::Readdressed => vec![only_in(&[Procedure::Deploy])],
            Transition::NetworkRemoved(_) | Transition::NetworkCleared | Transition::Deleted("kube-proxy") => {
                vec![only_in(&[Procedure::MigrateCni])]
            }
            Transition::Rotated(_) => vec![only_in(&[Procedure::RotateCas, Procedure::RotateTokenKey])],
            Transition::Restored => vec![only_in(&[Procedure::Restore])],
            Transition::Withdrawn | Transition::Stopped => {
                vec![(self.may_destroy(on.name()), "nothing would start it again")]
            }
            Transition::EtcdRebuilt | Transition::Retired => vec![
                only_in(&[Procedure::Restore]),
                (
                    self.facts.etcd.is_none() || on.host.is_interrupted(&Interrupted::QuorumRecovery),
                    "etcd has a quorum",
                ),
            ],
            Transition::Drained(..) => vec![(job.limit.is_some(), "nothing limits how many nodes are drained at once")],
            Transition::NodeDeleted(node) => ending(node).into(),
            Transition::Cleared | Transition::Dismantled | Transition::Unmarked => {
                [(*owner == Owner::Us, "kubelift did not prepare this host")]
                    .into_iter()
                    .chain(ending(on.name()))
                    .collect()
            }
            Transition::MemberRemoved(id) => {
                let member = self.facts.etcd_members().iter().find(|member| member.id == *id);
                let is_spare =
                    |member: &Member| self.cluster.masters().all(|node| !member.is_on(node) || node.name == job.node);
                let mut conditions = vec![
                    (member.is_some_and(is_spare), "that member is not known to be this node's"),
                    (self.may_destroy(&job.node) || member.and_then(Member::fault).is_some(), "that member is healthy"),
                    (did(|task| matches!(task, Task::Backup { .. })), "no backup comes first"),
                    (did(|task| matches!(task, Task::CheckQuorum { .. })) && is_alone, "nothing keeps etcd's quorum"),
                ];
                conditions.extend(ending(&job.node));
                conditions
            }
            _ => return None,
        })
    }

    /// Refuses to remove a node that kubelift cannot reset but that is still running.
    fn alive_but_unreachable(&self) -> Vec<Finding> {
        let objection = |name: &NodeName| {
            let (live, members) = (self.facts.node(name), self.facts.etcd_members());
            let state = match live.is_some_and(|live| live.ready) {
                true => "is Ready",
                false if members.iter().any(|member| member.name == name.as_str() && member.healthy) => {
                    "has a healthy etcd member"
                }
                false => return None,
            };
            let has_its_address = |host: &HostFacts| {
                live.is_none_or(|live| live.addresses.iter().any(|ip| host.network.addresses.contains(ip)))
            };
            let reason = match self.state.owners.get(name).zip(self.facts.hosts.get(name)) {
                Some((Owner::Us, _)) => return None,
                Some((Owner::Nobody, host)) if has_its_address(host) => return None,
                Some((Owner::Operator, _)) => "kubelift does not manage its host",
                Some(_) => "its SSH address leads to another machine",
                None if self.cluster.node(name).is_none() => "the inventory does not say how to reach its host",
                None => "unreachable over SSH",
            };
            let message = format!("{name} {state} but {reason}. It would keep running with the cluster's credentials");
            let fix = "add the node to the inventory and make it reachable over SSH; or power it off, and wait until \
                it is NotReady; or pass --allow-unreachable";
            Some(Finding::error(message, fix).on(name))
        };
        self.leaving.iter().filter(|_| !self.allow_unreachable).filter_map(objection).collect()
    }

    /// etcd's faults and alarms. They are warnings, or errors if the plan would fail because of them.
    pub(super) fn etcd_faults(&self, jobs: &[Job]) -> Vec<Finding> {
        let Some(etcd) = &self.facts.etcd else { return Vec::new() };
        let steps = || jobs.iter().flat_map(|job| &job.steps);
        let finding = |message: String, fix: String, stops: bool| match self.procedure {
            Procedure::Restore | Procedure::Reset => Finding::warning(message),
            _ => Finding {
                severity: if stops { Severity::Error } else { Severity::Warning },
                ..Finding::error(message, fix)
            },
        };
        let is_gated = steps().any(|step| matches!(step.task(), Some(Task::CheckEtcd)));
        let of_member = |member: &Member| {
            let (fault, node) = (member.fault()?, self.cluster.masters().find(|node| member.is_on(node)));
            let fixes_it = |step: &Step| {
                step.leaves.iter().any(|transition| match transition {
                    Transition::MemberRemoved(id) => *id == member.id,
                    Transition::Restarted(all) => {
                        all.contains(&"etcd")
                            && !self.facts.has_external_etcd(self.cluster)
                            && node.is_some_and(|node| node.name == step.on)
                    }
                    Transition::Rebooted | Transition::Repaired => node.is_some_and(|node| node.name == step.on),
                    _ => false,
                })
            };
            Some(finding(
                fault,
                running::advice_on(member, self.cluster, self.facts),
                is_gated && !steps().any(fixes_it),
            ))
        };
        let frees_space = steps().any(|step| step.leaves.contains(&Transition::Defragmented));
        let changes = steps().any(|step| step.effect > Effect::Reads);
        let of_alarm = |name: &String| {
            let Problem { message, fix, .. } = health::alarm(name, self.facts.has_external_etcd(self.cluster));
            finding(message, fix, changes && !(frees_space && name == "NOSPACE"))
        };
        etcd.members.iter().filter_map(of_member).chain(etcd.alarms.iter().map(of_alarm)).collect()
    }
}
