//! Whether each step may run. These rules know no procedure: they read a step's effect and what it leaves true.

use std::collections::BTreeMap;

use super::{Guard, Intent, Owner};
use crate::action::Target;
use crate::facts::{Member, marks};
use crate::model::NodeName;
use crate::plan::{Effect, Finding, Job, Severity, Step, Task, Transition};

impl Guard<'_> {
    pub(super) fn objections_to_steps(&self, jobs: &[Job]) -> Vec<Finding> {
        let hosts: BTreeMap<_, _> =
            self.targets().map(|target| (target.name(), (target, self.owner(target)))).collect();
        let mut findings = Vec::new();
        for job in jobs {
            for (index, step) in job.steps.iter().chain(&job.finally).enumerate() {
                let before = job.steps.get(..index).unwrap_or(&job.steps);
                let objection = match hosts.get(&step.on) {
                    _ if step.effect == Effect::Reads || step.is_local() => None,
                    None => Some("its host could not be read"),
                    Some((_, Owner::Other(_))) => Some("its host is another cluster's"),
                    Some((target, owner)) => step
                        .leaves
                        .iter()
                        .find_map(|transition| self.objection(transition, (*target, owner), job, before)),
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

    /// `before` are the job's earlier steps.
    fn objection(
        &self,
        transition: &Transition,
        (on, owner): (Target<'_>, &Owner),
        job: &Job,
        before: &[Step],
    ) -> Option<&'static str> {
        let did = |is_it: fn(&Task) -> bool| before.iter().filter_map(Step::task).any(is_it);
        let saw_servers = before.iter().any(|step| step.leaves.contains(&Transition::ServersReady));
        let is_alone = job.limit.as_ref().is_some_and(|limit| limit.max == 1);
        let stopping = |etcd: bool, server: bool| {
            let (etcd, server) = (etcd && on.host.etcd.healthy, server && on.host.api_server.is_some());
            vec![
                (!etcd && !server || is_alone, "another control plane may stop at the same time"),
                (
                    !etcd || did(|task| matches!(task, Task::CheckEtcd)),
                    "nothing checks first that etcd can spare a member",
                ),
                (!server || saw_servers, "nothing checks first that the other API servers are ready"),
            ]
        };
        let ending = |node: &NodeName| {
            let serves = self.cluster.node(node).is_none_or(|node| self.facts.has_joined(node));
            let is_known = self.facts.api.is_some() && (self.facts.etcd.is_some() || !on.host.has_etcd_data());
            [
                (
                    self.is_doomed(node) || is_known || on.host.ca.is_none(),
                    "the node's state is not known from both the API and etcd",
                ),
                (self.is_doomed(node) || !serves, "the node serves the cluster, and nobody has asked for its removal"),
            ]
        };
        let conditions = match transition {
            Transition::Restarted(components) => {
                stopping(components.contains(&"etcd"), components.contains(&"kube-apiserver"))
            }
            Transition::Rebooted => stopping(true, true),
            Transition::Withdrawn | Transition::Stopped => {
                vec![(self.is_doomed(on.name()), "nothing would start it again")]
            }
            Transition::Refounded | Transition::Retired => vec![
                (matches!(self.intent, Intent::Restore), "nobody has asked for a restore"),
                (self.facts.etcd.is_none() || on.host.is_pending(marks::QUORUM), "etcd has a quorum"),
            ],
            Transition::Drained(_) => vec![(job.limit.is_some(), "no window limits the drains")],
            Transition::NodeDeleted(node) => ending(node).into(),
            Transition::Cleared | Transition::Unmarked => [(*owner == Owner::Us, "kubelift did not prepare this host")]
                .into_iter()
                .chain(ending(on.name()))
                .collect(),
            Transition::MemberRemoved(id) => {
                let member = self.facts.etcd_members().iter().find(|member| member.id == *id);
                let is_spare =
                    |member: &Member| self.cluster.masters().all(|node| !member.is_on(node) || node.name == job.node);
                let mut conditions = vec![
                    (member.is_some_and(is_spare), "that member is not known to be this node's"),
                    (self.is_doomed(&job.node) || member.and_then(Member::fault).is_some(), "that member is healthy"),
                    (did(|task| matches!(task, Task::Backup { .. })), "no backup comes first"),
                    (did(|task| matches!(task, Task::CheckQuorum { .. })) && is_alone, "nothing keeps etcd's quorum"),
                ];
                conditions.extend(ending(&job.node));
                conditions
            }
            _ => Vec::new(),
        };
        conditions.into_iter().find(|(holds, _)| !holds).map(|(_, objection)| objection)
    }

    /// An unreachable host is not a dead one.
    fn alive_but_unreachable(&self) -> Vec<Finding> {
        let Intent::Remove { names, allow_unreachable: false } = self.intent else { return Vec::new() };
        let is_alive = |name: &NodeName| {
            self.facts.node(name).is_some_and(|node| node.ready)
                || self.facts.etcd_members().iter().any(|member| member.name == name.as_str() && member.healthy)
        };
        let message = "kubelift cannot reach its host or does not manage it, yet its Node is Ready or its etcd healthy, and would run on with the cluster's keys";
        let fix = "list the node and make SSH work; or power it off, and wait until it is NotReady; or pass --allow-unreachable";
        let is_ours_or_bare = |target: Target<'_>| matches!(self.owner(target), Owner::Us | Owner::Nobody);
        let is_stopped =
            |name: &NodeName| self.targets().any(|target| target.name() == name && is_ours_or_bare(target));
        let alive = names.iter().filter(|name| !is_stopped(name) && is_alive(name));
        alive.map(|name| Finding::error(message, fix).on(name)).collect()
    }

    /// Every plan names them. They are errors where the plan would run into them.
    pub(super) fn etcd_faults(&self, jobs: &[Job]) -> Vec<Finding> {
        let Some(etcd) = &self.facts.etcd else { return Vec::new() };
        let steps = || jobs.iter().flat_map(|job| &job.steps);
        let finding = |message: String, fix: String, stops: bool| match self.intent {
            Intent::Restore | Intent::Reset => Finding::warning(message),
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
                            && !self.facts.has_external_etcd()
                            && node.is_some_and(|node| node.name == step.on)
                    }
                    Transition::Rebooted => node.is_some_and(|node| node.name == step.on),
                    _ => false,
                })
            };
            let id = member.id.parse::<u64>().map_or(member.id.clone(), |id| format!("{id:x}"));
            let fix = match node {
                _ if self.facts.has_external_etcd() => "see that member's log".into(),
                Some(node) => format!("see /var/log/pods/kube-system_etcd-* on {}, or remove that node", node.name),
                None => format!("start it, or run `etcdctl member remove {id}` in an etcd pod"),
            };
            Some(finding(fault, fix, is_gated && !steps().any(fixes_it)))
        };
        let fix = "free space with `etcdctl compact` and `etcdctl defrag --cluster` in an etcd pod, then run `etcdctl alarm disarm`";
        let changes = steps().any(|step| step.effect > Effect::Reads);
        etcd.members
            .iter()
            .filter_map(of_member)
            .chain(etcd.alarms().map(|alarm| finding(alarm, fix.into(), changes)))
            .collect()
    }
}
