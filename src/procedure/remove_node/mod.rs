//! Takes nodes out of the cluster, dead or alive. The inventory is edited last, so the same command can finish the job.

mod checks;

use std::path::Path;

use anyhow::{Result, bail};

use super::guard::Guard;
use super::prepare;
use super::roll::{ONE_CONTROL_PLANE, Roll, Turn};
use crate::action::api::{node, settings, stored};
use crate::action::control_plane::{certificates, static_pods};
use crate::action::etcd::{self, backup};
use crate::action::host::firewall::{self, Trusted};
use crate::action::host::{balancer, packages, reset};
use crate::action::{Target, hooks};
use crate::facts::{Facts, Member, Owner, Service};
use crate::inventory::Inventory;
use crate::model::{Cluster, Node, NodeName, Procedure};
use crate::plan::{Drain, Edit, Findings, Job, JobId, Jobs, Plan, Step};
use crate::procedure::{Proposal, Site, Usage};

#[derive(Clone, Copy)]
pub struct Removal<'a> {
    pub before: &'a Cluster,
    /// The cluster without the removed nodes.
    pub after: &'a Cluster,
    pub facts: &'a Facts,
    /// Names of inventory nodes, or of Nodes or etcd members that the inventory does not list.
    pub names: &'a [NodeName],
    pub allow_unreachable: bool,
    pub backups: &'a Path,
}

/// The inventory without these nodes, in which every other node is as it was.
pub fn inventory_without(site: &impl Site, names: &[NodeName]) -> Result<Inventory> {
    let nodes = &site.described().nodes;
    let staying = || nodes.iter().filter(|node| !names.contains(&node.name));
    if !staying().any(|node| node.control_plane) {
        bail!(
            "no control-plane node would stay, and etcd would lose its quorum; to remove the whole cluster, run \
             `kubelift reset`"
        );
    }
    let positions = Vec::from_iter((0..nodes.len()).rev().filter(|at| names.contains(&nodes[*at].name)));
    let edited = positions.iter().try_fold(site.inventory().clone(), |inventory, at| inventory.without_node(*at))?;
    let after = site.inventory().enrich_without(&positions).map_err(|errors| {
        let names = Vec::from_iter(names.iter().map(NodeName::as_str)).join(", ");
        Usage(format!(
            "without {names} the inventory would be wrong. Change this, then run the command again:\n{errors}"
        ))
    })?;
    let identity = |node: &Node| (node.name.clone(), node.internal_address);
    if let Some((node, _)) = staying().zip(&after.nodes).find(|(before, after)| identity(before) != identity(after)) {
        let fix = format!("first write `name: {}` into its entry, and likewise for the nodes after it", node.name);
        bail!(Usage(format!(
            "the node at {} would change its name, which follows from its place in the list; {fix}",
            node.internal_address
        )));
    }
    Ok(edited)
}

/// `edited` is from `inventory_without`.
pub async fn propose(
    site: &impl Site,
    facts: &mut Facts,
    names: &[NodeName],
    edited: &Inventory,
    allow_unreachable: bool,
) -> Result<Proposal> {
    let is_known = |name: &&NodeName| {
        site.described().node(name).is_some()
            || facts.node(name).is_some()
            || facts.etcd_members().iter().any(|member| member.name == name.as_str())
    };
    if let Some(name) = names.iter().find(|name| facts.api.is_some() && !is_known(name)) {
        bail!(Usage(format!(
            "{name} is neither in the inventory nor in the cluster; `kubelift status` lists the nodes"
        )));
    }
    facts.survey_workloads(site.fleet()).await;
    let (before, after) = (site.as_it_runs(site.inventory(), facts)?, site.as_it_runs(edited, facts)?);
    let removal = Removal { before: &before, after: &after, facts, names, allow_unreachable, backups: &site.backups() };
    Ok(Proposal { plan: removal.plan(site.edit(edited).as_ref()), cluster: after })
}

impl<'a> Removal<'a> {
    pub fn plan(&self, edit: Option<&Edit>) -> Plan {
        let mut findings = Findings::default();
        findings.add(checks::all(self));
        let names: Vec<&str> = self.names.iter().map(NodeName::as_str).collect();
        let summary = format!("Remove {} from {}", names.join(", "), self.before.name);
        self.guard().plan(summary, findings, || self.api_node().map(|it| self.jobs(it, edit)).unwrap_or_default())
    }

    fn guard(&self) -> Guard<'a> {
        let guard = Guard::new(self.before, self.facts, Procedure::RemoveNode);
        Guard { leaving: self.names, allow_unreachable: self.allow_unreachable, ..guard }
    }

    fn jobs(&self, api_node: Target<'a>, edit: Option<&Edit>) -> Jobs {
        let (facts, mut jobs) = (self.facts, Jobs::default());
        let mut after = self.reroute(&mut jobs);
        // Remove dead members first: each healthy member that leaves before them brings etcd closer to losing quorum.
        let mut names: Vec<&NodeName> = self.names.iter().collect();
        names.sort_by_key(|name| self.members_of(name).all(|member| member.healthy));
        for name in names {
            after =
                jobs.add(Job::new("remove", name, self.remove(api_node, name)).within(ONE_CONTROL_PLANE).after(&after));
        }
        let masters = self.staying().filter(|target| target.host.is_control_plane());
        let rename = |target: Target<'_>| {
            jobs.add(Job::new("certificate", target.name(), certificates::rename(target)).after(&after))
        };
        let renamed: Vec<JobId> = masters.flat_map(rename).collect();
        let closed = self.close_firewalls(&mut jobs, &after);
        let stored = facts.api.iter().flat_map(|api| {
            stored::replace(
                api_node,
                api,
                stored::with_names(&api.cluster_configuration, &certificates::extra_names(self.after)),
            )
        });
        let steps =
            stored.chain(settings::coredns(api_node, facts)).chain(edit.map(|edit| Step::edit(api_node.name(), edit)));
        jobs.add(Job::new("record", api_node.name(), steps).after(&after).after(&renamed).after(&closed));
        jobs
    }

    /// Updates the balancers first, so that no new connection goes to a node that is about to leave.
    fn reroute(&self, jobs: &mut Jobs) -> Vec<JobId> {
        let stop = |target: Target<'_>| jobs.add(Job::new("virtual-ip", target.name(), reset::stop_keepalived(target)));
        let stopped: Vec<JobId> = self.leaving().filter(|target| self.is_ours(*target)).flat_map(stop).collect();
        let reload = |target: Target<'a>| {
            let mut steps = [balancer::haproxy(target), balancer::keepalived(target)].concat();
            if !steps.is_empty() && !target.host.unit("haproxy").active {
                // The endpoint may fall back to a haproxy on every node.
                steps.splice(..0, packages::install(target));
            }
            Turn::new(target, steps)
        };
        let reloaded = Roll::of_single_hosts(self.facts).add_to(jobs, "endpoint", self.staying().map(reload), &stopped);
        [prepare::rename(jobs, self.staying(), |_| reloaded.clone()), reloaded].concat()
    }

    fn close_firewalls(&self, jobs: &mut Jobs, after: &[JobId]) -> Vec<JobId> {
        let trusted = Trusted::of(self.after, self.facts);
        let close = self.staying().map(|target| Turn::new(target, firewall::open(target, &trusted)));
        Roll::of_single_hosts(self.facts).add_to(jobs, "firewall", close, after)
    }

    /// Until etcd's quorum check has passed, every step can be undone with a deploy and an uncordon.
    fn remove(&self, api_node: Target<'a>, name: &NodeName) -> Vec<Step> {
        let host = self.leaving().find(|target| target.name() == name && self.is_ours(*target));
        let (live, members): (_, Vec<&Member>) = (self.facts.node(name), self.members_of(name).collect());
        let mut steps = Vec::new();
        if let Some(host) =
            host.filter(|_| live.is_some_and(|live| live.ready && !matches!(live.service(), Service::OutFor(_))))
        {
            steps.extend([hooks::healthy(api_node, host), hooks::before(api_node, host)].concat());
        }
        if !members.is_empty() {
            steps.push(backup::take_first(api_node, self.backups));
        }
        // Pods cannot terminate on a node that is not Ready, so it is not drained. They are deleted with the Node.
        let drain = Drain {
            host_may_be_dead: !self.facts.hosts.contains_key(name),
            ..Drain::of(self.before, Procedure::RemoveNode)
        };
        if live.is_some_and(|live| live.ready) {
            steps.extend([drain.begin(api_node, name), drain.await_moved(api_node, name)]);
        }
        if !members.is_empty() {
            let leaving = self.leaving_members();
            let heir = self.facts.etcd_members().iter().find(|it| it.fault().is_none() && !leaving.contains(&it.id));
            steps.push(etcd::keeps_quorum(api_node, leaving));
            steps.extend(host.into_iter().flat_map(static_pods::withdraw_api_server));
            steps.extend(
                host.filter(|host| host.host.etcd.health.may_serve())
                    .zip(heir)
                    .map(|(host, heir)| etcd::hand_over(host, heir)),
            );
            steps.extend(members.iter().map(|member| etcd::remove_member(api_node, member)));
        }
        steps.extend(host.filter(|it| it.has_external_etcd()).into_iter().flat_map(static_pods::withdraw_api_server));
        steps.extend(host.into_iter().flat_map(|host| reset::host(host, Procedure::RemoveNode)));
        steps.extend(live.map(|_| node::delete(api_node, name)));
        steps
    }

    fn api_node(&self) -> Option<Target<'a>> {
        self.staying().find(|target| target.host.is_control_plane() && target.host.api_server.is_up())
    }

    fn leaving(&self) -> impl Iterator<Item = Target<'a>> + use<'a> {
        let names = self.names;
        Target::all(self.before, self.facts).filter(move |target| names.contains(target.name()))
    }

    /// The remaining nodes, except those that have not been deployed yet.
    fn staying(&self) -> impl Iterator<Item = Target<'a>> + Clone + use<'a> {
        let serves = |target: &Target<'_>| {
            target.host.is_member() || !target.node.runs_kubernetes() && target.host.mark().is_some()
        };
        Target::all(self.after, self.facts).filter(serves)
    }

    fn is_ours(&self, target: Target<'_>) -> bool {
        self.guard().owner(target) == &Owner::Us
    }

    fn members_of(&self, name: &NodeName) -> impl Iterator<Item = &'a Member> {
        self.facts.etcd_members().iter().filter(move |member| self.is_of(member, name))
    }

    fn leaving_members(&self) -> Vec<String> {
        self.names.iter().flat_map(|name| self.members_of(name)).map(|member| member.id.clone()).collect()
    }

    /// Whether `member` belongs to the node `name`. A member at a remaining node's address belongs to that remaining
    /// node.
    fn is_of(&self, member: &Member, name: &NodeName) -> bool {
        let is_kept = self
            .after
            .masters()
            .any(|node| member.address() == Some(node.internal_address) && member.name != name.as_str());
        let is_at_its_node =
            self.facts.node(name).zip(member.address()).is_some_and(|(node, ip)| node.addresses.contains(&ip));
        !is_kept
            && (member.name == name.as_str()
                || is_at_its_node
                || self.before.node(name).is_some_and(|node| member.is_on(node)))
    }
}
