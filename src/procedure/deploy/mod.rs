//! Makes the cluster match the inventory.

#[cfg(test)]
mod tests;
#[cfg(test)]
mod text_stays_text;

use std::collections::BTreeMap;

use super::{checks, driver};
use crate::component::{
    Target, balancer, binaries, cni, containerd, control_plane, daemon_sets, endpoint, etcd, helm, hosts, images,
    kubeadm, kubelet, node, os, packages, plugins, settings,
};
use crate::facts::{Facts, Wanted};
use crate::inventory::{Addon, Cluster, Node, NodeName, Version};
use crate::plan::{Budget, Findings, Job, JobId, Jobs, Plan, Step};

/// Each holds two of its host's SSH channels, and needs one more for its answer.
const RELEASES: Budget = Budget { name: "add-ons", limit: 3 };

/// `asked` is the inventory's version. `cluster` has the one that runs, where that is another.
pub fn plan(cluster: &Cluster, facts: &Facts, asked: Version) -> Plan {
    let mut findings = Findings::default();
    findings.add(checks::inventory(cluster));
    findings.add(checks::access(facts));
    findings.add(checks::machines(cluster, facts));
    findings.add(checks::membership(cluster, facts));
    findings.add(checks::running_cluster(cluster, facts, asked));
    findings.add(checks::network::for_deploy(cluster, facts));
    findings.add(checks::downloads(facts));
    findings.add(checks::addons(cluster, facts));
    let summary = format!("Deploy {} at Kubernetes {}: {}", cluster.name, cluster.kubernetes.version, roles(cluster));
    Plan::new(summary, facts.basis(cluster), findings, || {
        driver(cluster, facts).map(|driver| Deploy { facts, driver, jobs: Jobs::default() }.jobs()).unwrap_or_default()
    })
}

/// What each host will have to download.
pub fn wanted(cluster: &Cluster, facts: &Facts) -> BTreeMap<NodeName, Vec<Wanted>> {
    let of_host = |target: Target<'_>| {
        let runs_helm = runs_helm(target, facts);
        let addons = if runs_helm { due(cluster, facts) } else { Vec::new() };
        let mut wanted = [packages::wanted(target), binaries::wanted(target, runs_helm)].concat();
        if is_new(target) {
            wanted.extend(images::wanted(target, &cluster.kubernetes.cluster_configuration));
        }
        wanted.extend(addons.iter().filter_map(|addon| helm::wanted(cluster, addon)));
        (target.name().clone(), if hosts::names_will_change(target) { Vec::new() } else { wanted })
    };
    Target::all(cluster, facts).map(of_host).collect()
}

struct Deploy<'a> {
    facts: &'a Facts,
    driver: Target<'a>,
    jobs: Jobs,
}

/// The last jobs of one host's preparation.
#[derive(Default)]
struct Prepared {
    programs: Vec<JobId>,
    images: Vec<JobId>,
    services: Vec<JobId>,
}

impl Prepared {
    fn all(self) -> Vec<JobId> {
        [self.programs, self.images, self.services].concat()
    }
}

impl<'a> Deploy<'a> {
    fn jobs(mut self) -> Jobs {
        let first = self.prepare(self.driver, &Prepared::default());
        let driver = self.driver.name();
        let others = self.targets().filter(|target| target.name() != driver);
        let mut prepared: BTreeMap<&NodeName, Vec<JobId>> =
            others.map(|target| (target.name(), self.prepare(target, &first).all())).collect();
        prepared.insert(driver, first.all());
        let of = |target: Target<'_>| prepared.get(target.name()).cloned().unwrap_or_default();
        let balancers: Vec<JobId> = self.targets().filter(|target| target.node.balancer).flat_map(of).collect();
        let open = self.open(&[of(self.driver), balancers.clone()].concat());

        let (mut previous_master, mut joined) = (Vec::new(), open.clone());
        for target in self.joiners().filter(|target| target.node.control_plane) {
            previous_master = self.join(target, &[open.clone(), of(target), previous_master].concat());
        }
        joined.extend(previous_master);
        for target in self.joiners().filter(|target| !target.node.control_plane) {
            joined.extend(self.join(target, &[open.clone(), of(target)].concat()));
        }
        self.relabel(&open);
        joined.extend(self.rename(&balancers, &prepared));
        let accounts =
            self.jobs.add(Job::new("accounts", driver, settings::accounts(self.driver, self.facts)).after(&open));
        let installed = self.addons(&open, &[joined.clone(), prepared.values().flatten().cloned().collect()].concat());
        self.finish(&[joined, installed, accounts].concat());
        self.jobs
    }

    /// Everything on one host up to kubeadm. Its downloads follow those of the `first` node: all else waits for that
    /// node's init, so it gets the mirrors to itself, and the others download while it runs.
    fn prepare(&mut self, target: Target<'_>, first: &Prepared) -> Prepared {
        let (name, runs_helm) = (target.name(), runs_helm(target, self.facts));
        // On nodes that serve, a changed setting is loaded one node at a time, so that a bad one stops at the first.
        let window = |name| target.host.mark().and(Some(Budget { name, limit: 1 })).filter(|_| !is_new(target));
        // The mirrors' names may be among them.
        let names = if target.host.is_member() { Vec::new() } else { hosts::block(target) };
        let system = [
            os::mark(target).into_iter().chain(hosts::resolver(target)).collect(),
            names,
            packages::install(target),
            hosts::clock(target),
            os::modules(target),
            os::sysctls(target),
        ];
        let system = Job::new("system", name, system.concat().into_iter().chain(os::swap(target)));
        let system = self.jobs.add(system.within(window("system")));
        let programs = self.jobs.add(
            Job::new("programs", name, binaries::install(target, runs_helm)).after(&system).after(&first.programs),
        );

        let steps = [balancer::haproxy(target), balancer::keepalived(target)].concat();
        let endpoint = self.jobs.add(Job::new("endpoint", name, steps).after(&system).within(window("endpoint")));
        if !target.node.runs_kubernetes() {
            return Prepared { programs, services: endpoint, images: Vec::new() };
        }
        let restarts = target
            .host
            .is_member()
            .then(|| "containerd restarts, one node at a time; containers normally keep running".to_owned());
        let mut steps = containerd::configure(target);
        if target.host.is_control_plane() && !steps.is_empty() {
            steps.extend(control_plane::is_whole(target, self.facts));
        }
        let runtime = Job::new("runtime", name, steps).impact(restarts).within(window("runtime"));
        let runtime = self.jobs.add(runtime.after(&system));
        let kubelet = self.jobs.add(Job::new("kubelet", name, kubelet::unit(target)).after(&runtime));
        let pull = is_new(target).then(|| images::pull(target, &target.cluster.kubernetes.cluster_configuration));
        let pull =
            Job::new("images", name, pull.into_iter().flatten()).after(&runtime).after(&programs).after(&first.images);
        Prepared { images: self.jobs.add(pull), services: [endpoint, kubelet].concat(), programs }
    }

    /// Creates the cluster if there is none, and opens it to the nodes that are to join.
    fn open(&mut self, after: &[JobId]) -> Vec<JobId> {
        let (driver, anyone_joins) = (self.driver, self.joiners().next().is_some());
        let (mut steps, has_token) = (Vec::new(), self.facts.api.as_ref().is_some_and(|api| api.has_token));
        if is_new(driver) {
            steps.extend(kubeadm::init(driver));
            steps.push(endpoint::answers(driver));
            steps.extend(node::label_and_taint(driver, driver.node, None));
        } else if anyone_joins {
            // A second upload of the CAs would leave the token that kubeadm made for the first with nothing to find it by.
            steps.extend(has_token.then(|| kubeadm::revoke_token(driver)));
            steps.extend(kubeadm::create_token(driver));
        }
        if self.joiners().any(|target| target.node.control_plane) {
            steps.push(kubeadm::upload_certificates(driver));
        }
        if anyone_joins {
            steps.extend([kubeadm::read_ca_hash(driver), kubeadm::token_is_signed(driver)]);
        }
        let leaves_token = !steps.is_empty() || has_token;
        let stage = if is_new(driver) { "init" } else { "admit" };
        let revoke = leaves_token.then(|| kubeadm::revoke_token(driver));
        self.jobs.add(Job::new(stage, driver.name(), steps).after(after).finally(revoke))
    }

    fn join(&mut self, target: Target<'_>, after: &[JobId]) -> Vec<JobId> {
        let (driver, master) = (self.driver, target.node.control_plane);
        // The host owns this address and holds no finished member, so a member listed there is a leftover.
        let members = if master { self.facts.etcd_members() } else { &[] };
        let stale = members.iter().filter(|member| member.address() == Some(target.node.internal_address));
        let mut steps: Vec<Step> = stale.map(|member| etcd::remove_member(driver, member)).collect();
        steps.extend(kubeadm::undo_partial_join(target));
        steps.extend(self.facts.node(target.name()).map(|_| node::delete(driver, target.name())));
        steps.extend(master.then(|| etcd::is_healthy(driver)));
        steps.extend(kubeadm::join(target));
        steps.extend(node::label_and_taint(driver, target.node, None));
        self.jobs.add(Job::new(if master { "join-control-plane" } else { "join" }, target.name(), steps).after(after))
    }

    /// On a member the endpoint's name may move, so the new address has to answer there first.
    fn rename(&mut self, balancers: &[JobId], prepared: &BTreeMap<&NodeName, Vec<JobId>>) -> Vec<JobId> {
        let mut renamed = Vec::new();
        for target in self.targets().filter(|target| target.host.is_member()) {
            let steps = hosts::new_endpoint_answers(target).into_iter().chain(hosts::block(target));
            let job = Job::new("names", target.name(), steps).after(balancers);
            renamed.extend(self.jobs.add(job.after(prepared.get(target.name()).into_iter().flatten())));
        }
        renamed
    }

    fn relabel(&mut self, after: &[JobId]) {
        for target in self.targets().filter(|target| target.host.is_member()) {
            let step = self
                .facts
                .node(target.name())
                .and_then(|live| node::label_and_taint(self.driver, target.node, Some(live)));
            self.jobs.add(Job::new("label", target.name(), step).after(after));
        }
    }

    /// Add-ons of one priority go together, after all of a lower one. A plugin's steps may be on any node, so they
    /// wait until `all_hosts` are done.
    fn addons(&mut self, after: &[JobId], all_hosts: &[JobId]) -> Vec<JobId> {
        let (driver, facts) = (self.driver, self.facts);
        let mut by_priority = BTreeMap::<i64, Vec<Job>>::new();
        for addon in cni::addons(driver.cluster, facts) {
            let impact = daemon_sets::impact(facts, &addon);
            let job = Job::new(&format!("addon/{}", addon.name), driver.name(), cni::install(driver, facts, &addon));
            by_priority.entry(addon.priority).or_default().push(job.impact(impact));
        }
        for plugin in plugins::all(driver.cluster, facts) {
            let job =
                Job::new(&format!("addon/{}", plugin.name), driver.name(), plugins::install(driver, facts, plugin));
            by_priority.entry(plugin.priority).or_default().push(job.after(all_hosts));
        }
        for release in helm::retired(driver.cluster, facts) {
            let job = Job::new(&format!("remove/{}", release.name), driver.name(), [helm::uninstall(driver, release)]);
            let last = by_priority.keys().last().map_or(0, |last| last.saturating_add(1));
            by_priority
                .entry(last)
                .or_default()
                .push(job.impact(format!("the add-on {} is removed, with its pods", release.name)));
        }
        by_priority.into_values().fold(after.to_vec(), |after, jobs| {
            jobs.into_iter().flat_map(|job| self.jobs.add(job.within(RELEASES).after(&after))).collect()
        })
    }

    fn finish(&mut self, after: &[JobId]) {
        let (driver, facts) = (self.driver, self.facts);
        let is_late =
            |target: &Target<'_>| is_new(*target) || facts.node(target.name()).is_some_and(|live| !live.ready);
        let late: Vec<&NodeName> = self.targets().filter(is_late).map(Target::name).collect();
        let mut steps = Vec::new();
        if self.joiners().any(|target| target.node.control_plane) {
            steps.push(etcd::is_healthy(driver));
        }
        if !late.is_empty() && checks::network::is_expected(driver.cluster) {
            steps.push(node::are_ready(driver, &late));
            let first_time = facts.api.as_ref().is_none_or(|api| api.has_token);
            steps.extend(
                (first_time && driver.cluster.kubernetes_nodes().count() > 1).then(|| node::spread_dns(driver)),
            );
            steps.extend(node::system_workloads(driver, facts));
        }
        let ready = self.jobs.add(Job::new("ready", driver.name(), steps).after(after));
        let dns = Job::new("dns", driver.name(), settings::coredns(driver, facts));
        self.jobs.add(dns.impact("CoreDNS's pods are replaced, one at a time".to_owned()).after(&ready));
    }

    fn targets(&self) -> impl Iterator<Item = Target<'a>> + use<'a> {
        Target::all(self.driver.cluster, self.facts)
    }

    fn joiners(&self) -> impl Iterator<Item = Target<'a>> + use<'a> {
        let driver = self.driver.name();
        self.targets().filter(move |target| is_new(*target) && target.name() != driver)
    }
}

/// The releases that are not as the inventory says.
pub fn due(cluster: &Cluster, facts: &Facts) -> Vec<Addon> {
    let all = cni::addons(cluster, facts).into_iter().chain(cluster.releases_of_plugins().cloned());
    all.filter(|addon| !helm::is_current(cluster, facts, addon)).collect()
}

fn runs_helm(target: Target<'_>, facts: &Facts) -> bool {
    let cluster = target.cluster;
    let is_driver =
        target.node.control_plane && driver(cluster, facts).is_some_and(|driver| driver.name() == target.name());
    is_driver && (!due(cluster, facts).is_empty() || helm::retired(cluster, facts).next().is_some())
}

fn is_new(target: Target<'_>) -> bool {
    target.node.runs_kubernetes() && !target.host.is_member()
}

fn roles(cluster: &Cluster) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    cluster.nodes.iter().flat_map(Node::roles).for_each(|role| *counts.entry(role).or_default() += 1);
    counts.iter().map(|(role, count)| format!("{count} {role}")).collect::<Vec<_>>().join(", ")
}
