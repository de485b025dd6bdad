//! Makes the cluster match the inventory.

#[cfg(test)]
mod firewall_tests;
#[cfg(test)]
mod host_tests;
mod inherit;
mod join;
mod reconfigure;
mod refusals;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod text_stays_text;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use anyhow::Result;
use futures_util::FutureExt;
use indexmap::IndexMap;

use super::checks::ports;
use super::guard::Guard;
use super::prepare::{self, Prepare, is_new};
use super::{api_node, certs, checks, keys, readiness_gaps};
use crate::action::addons::{charts, difference, helm, plugins};
use crate::action::api::{accounts, admission, built_in, drain, node, serving_certificates, settings};
use crate::action::control_plane::{kubeadm, manifests, repair};
use crate::action::etcd;
use crate::action::host::{containerd, hosts, images, kubelet_settings};
use crate::action::{Target, network};
use crate::facts::{Admission, Blocked, Credential, Drift, Facts, GeneratorProbe, Identity, Wanted};
use crate::model::{Addon, CONTROL_PLANE_LABEL, Cluster, ClusterId, Cni, NodeName, Procedure, Version};
use crate::plan::{ConcurrencyLimit, Edit, Finding, Findings, Job, JobId, Jobs, NEW_CLUSTER_ID, Plan, Step};
use crate::procedure::{Proposal, Site, Usage};
use crate::support::secrets::captured;
use crate::support::text;

/// Each holds two of its host's SSH channels, and needs one more for its answer.
const RELEASES: ConcurrencyLimit = ConcurrencyLimit { name: "add-ons", max: 3 };

pub struct Options {
    /// The inventory's version. The cluster that is planned for has the one that runs, where that is another.
    pub asked: Version,
    pub may_adopt: bool,
    pub backups: PathBuf,
    /// Puts the cluster's id in the inventory. An error says why the file cannot be edited.
    pub edit: Result<Option<Edit>, String>,
}

pub async fn propose(site: &impl Site, facts: &mut Facts, may_adopt: bool) -> Result<Proposal> {
    let asked = facts.inventory_version.filter(|_| site.inventory().sets_version());
    let mut cluster = site.as_it_runs(site.inventory(), facts)?;
    // Without these, it could not tell what differs.
    cluster.unset.check_sections(&["registry", "vrrp_ips", "pools", "services", "rbac", "plugins"])?;
    cluster.warnings.extend(checks::end_of_life(&cluster));
    plugins::keep_placements(&mut cluster, facts);
    if let Some(fleet) = site.fleet() {
        inherit::add_files(&mut cluster, facts, fleet).await?;
    }
    facts.read_charts(&cluster).map_err(|error| Usage(format!("{error:#}")))?;
    let generated = site.generate(&cluster, probes(&cluster, facts));
    (facts.generated, ()) = tokio::try_join!(generated.map(Ok), look(site, &cluster, facts))?;
    let (asked, edit) = (asked.unwrap_or(cluster.kubernetes.version), record_id(site, &id(&cluster, facts)));
    let options = Options { asked, may_adopt, backups: site.backups(), edit };
    let mut planned = plan(&cluster, facts, &options);
    // Reading every pod would slow down each deploy that has nothing to restart.
    if readiness_gaps::restarts_any_kubelet(&planned)
        || Target::all(&cluster, facts).any(kubelet_settings::needs_a_drain)
    {
        facts.survey_workloads(site.fleet()).await;
        planned = plan(&cluster, facts, &options);
    }
    Ok(Proposal { cluster, plan: planned })
}

async fn look(site: &impl Site, cluster: &Cluster, facts: &mut Facts) -> Result<()> {
    let Some(fleet) = site.fleet() else { return Ok(()) };
    let api = facts.api.as_ref();
    (facts.admission, facts.credentials, facts.drift, facts.unserved_resources) = tokio::try_join!(
        Admission::read(cluster, api, fleet),
        Credential::read_all(api, fleet),
        Drift::read_all(api, fleet),
        facts.unserved(&cluster.policies.encrypted, fleet),
    )?;
    let due = if facts.api.is_some() { due(cluster, facts) } else { Vec::new() };
    let installed = due.iter().filter(|addon| facts.release(addon).is_some());
    let without_secrets = Vec::from_iter(installed.map(|addon| difference::without_secrets(cluster, addon)));
    let (addons, without_secrets) =
        (helm::renderings(cluster, facts, due.iter())?, helm::renderings(cluster, facts, without_secrets.iter())?);
    let (wanted, connections) = (wanted(cluster, facts), ports::connections(cluster, facts));
    let downloads = async {
        facts.check_downloads(cluster, &wanted, fleet).await;
        facts.previews = facts.preview(cluster, addons, fleet).await;
        facts.previews_without_secrets = facts.preview(cluster, without_secrets, fleet).await;
    };
    ((), facts.blocked) = tokio::join!(downloads, Blocked::find(&connections, fleet));
    Ok(())
}

/// A placeholder for a cluster that is yet to be made.
fn id(cluster: &Cluster, facts: &Facts) -> ClusterId {
    Identity::observed(cluster, facts, Procedure::Deploy).id.unwrap_or(ClusterId(captured(NEW_CLUSTER_ID)))
}

fn record_id(site: &impl Site, id: &ClusterId) -> Result<Option<Edit>, String> {
    if site.described().id.as_ref() == Some(id) {
        return Ok(None);
    }
    let edited = site
        .inventory()
        .with(&["cluster_id"], &id.0)
        .map_err(|_| "the file has a template there, or an unusual layout")?;
    match File::options().append(true).open(edited.path()) {
        Err(error) if site.fleet().is_some() => Err(error.to_string()),
        _ => Ok(site.edit(&edited)),
    }
}

pub fn plan(cluster: &Cluster, facts: &Facts, options: &Options) -> Plan {
    let mut findings = Findings::default();
    findings.add(checks::inventory(cluster));
    findings.add(checks::settings(cluster));
    findings.add(checks::machines(cluster, facts));
    findings.add(checks::routes(cluster, facts));
    findings.add(checks::files::named(cluster, facts));
    findings.add(keys::refusals(cluster, facts));
    findings.add(checks::versions::of_etcd(&cluster.kubernetes.cluster_configuration, cluster.kubernetes.version));
    // With no admin.conf that works, the API only seems to be down.
    let is_locked_out =
        facts.api.is_none() && Target::all(cluster, facts).any(|it| it.damage().kubeconfigs.contains(&"admin"));
    findings.add(checks::running_cluster(cluster, facts, options.asked).into_iter().filter(|_| !is_locked_out));
    findings.add(refusals::settings(cluster, facts));
    findings.add(checks::pod_network::for_deploy(cluster, facts));
    findings.add(checks::downloads(facts));
    findings.add(checks::addons(cluster, facts));
    findings.add(checks::scheduling::placements(cluster, facts));
    let summary =
        format!("Deploy {} at Kubernetes {} on {}", cluster.name, cluster.kubernetes.version, machines(cluster));
    let needs_repair = facts.needs_repair();
    findings.add(options.edit.as_ref().err().map(|why| {
        match cluster.id {
            Some(_) => Finding::error(
                format!("a new cluster needs a new cluster_id, and the inventory cannot be edited: {why}"),
                "remove cluster_id",
            ),
            None => Finding::warning(format!("cluster_id cannot be written into the inventory: {why}"))
                .fix("afterwards, copy it from /etc/kubelift/mark.json on a node"),
        }
    }));
    let guard = Guard::new(cluster, facts, Procedure::Deploy);
    let guard =
        Guard { may_adopt: options.may_adopt, needs: |node| !node.is_only_a_worker(), spares_workers: true, ..guard };
    let id = id(cluster, facts);
    let mut plan = guard.plan(summary, findings, || match api_node(cluster, facts) {
        _ if is_locked_out => new_admin_kubeconfigs(cluster, facts),
        _ if needs_repair => super::repair(cluster, facts),
        Some(api_node) => Deploy { facts, api_node, id: &id, options, jobs: Jobs::default() }.jobs(),
        None => Jobs::default(),
    });
    let is_left_out = |name: &&NodeName| facts.unusable.contains_key(name) || needs_repair;
    plan.left_out = cluster.nodes.iter().map(|node| &node.name).filter(is_left_out).cloned().collect();
    plan.next =
        is_locked_out.then(|| "This has only made admin.conf again. `kubelift deploy` now does the rest.".into());
    plan
}

fn new_admin_kubeconfigs(cluster: &Cluster, facts: &Facts) -> Jobs {
    let mut jobs = Jobs::default();
    for target in Target::all(cluster, facts).filter(|target| target.damage().kubeconfigs.contains(&"admin")) {
        jobs.add(Job::new("repair", target.name(), repair::admin_kubeconfig(target)));
    }
    jobs
}

/// What each host will have to download.
pub(super) fn wanted(cluster: &Cluster, facts: &Facts) -> BTreeMap<NodeName, Vec<Wanted>> {
    let api_node = api_node(cluster, facts).map(Target::name).filter(|_| runs_helm(cluster, facts));
    let configuration = &cluster.kubernetes.cluster_configuration;
    let moves = facts
        .api
        .as_ref()
        .is_some_and(|api| images::repository(&api.cluster_configuration) != images::repository(configuration));
    let agent = network::addons(cluster, facts).iter().find_map(|addon| network::wanted(cluster, addon));
    let of_host = |target: Target<'_>| {
        let runs_helm = api_node == Some(target.name());
        let mut wanted = prepare::wanted(target, runs_helm);
        if runs_helm && !hosts::names_will_change(target) {
            wanted.extend(due(cluster, facts).iter().filter_map(|addon| charts::wanted(cluster, addon)));
        }
        wanted.extend(agent.clone().filter(|_| is_new(target) && !hosts::names_will_change(target)));
        // The mirror's address may have changed, if only from http to https.
        if target.host.is_member() && (moves || containerd::changed_mirrors(target).next().is_some()) {
            wanted.extend(images::wanted(target, configuration));
        }
        (target.name().clone(), wanted)
    };
    Target::all(cluster, facts).map(of_host).collect()
}

/// For each control-plane node that runs, a script that reads what kubeadm makes of the inventory.
fn probes(cluster: &Cluster, facts: &Facts) -> Vec<GeneratorProbe> {
    let is_first = |target: Target<'_>| facts.api.as_ref().is_some_and(|api| api.via == *target.name());
    let probe = |target: Target<'_>| manifests::probe(target, is_first(target));
    asked_for_manifests(cluster, facts).into_iter().map(probe).collect()
}

fn asked_for_manifests<'a>(cluster: &'a Cluster, facts: &'a Facts) -> Vec<Target<'a>> {
    let masters: Vec<_> = Target::all(cluster, facts).filter(|target| target.host.is_control_plane()).collect();
    let is_current = |target: &Target<'_>| {
        target.host.binary("kubeadm").is_some_and(|it| it.minor == cluster.kubernetes.version.minor)
    };
    // Between the stages of a migration, the controller manager and kube-proxy are not as the inventory says.
    let is_settled = facts.api.as_ref().is_some_and(|api| api.migration.is_none());
    if is_settled && masters.iter().all(is_current) { masters } else { Vec::new() }
}

struct Deploy<'a> {
    facts: &'a Facts,
    api_node: Target<'a>,
    id: &'a ClusterId,
    options: &'a Options,
    jobs: Jobs,
}

impl<'a> Deploy<'a> {
    fn jobs(mut self) -> Jobs {
        let (api_node, facts, targets) = (self.api_node, self.facts, self.targets());
        let edit = self.options.edit.iter().flatten().map(|edit| Step::edit(api_node.name(), edit)).next();
        let evicted = self.evict_stale_members();
        let prepare = Prepare {
            facts,
            first: api_node,
            first_runs_helm: runs_helm(api_node.cluster, facts),
            id: Some(self.id),
            after: evicted.clone(),
        };
        let prepared = prepare.hosts(&mut self.jobs, targets.clone(), edit);
        let balancers = prepared.of(targets.clone().filter(|target| target.node.balancer));
        // A joining node takes its settings from those that the cluster stores.
        let unenforced =
            self.jobs.add(Job::new("policies", api_node.name(), admission::stop_enforcing(api_node, facts)));
        let reconfigured = self.reconfigure(&prepared, &[evicted.clone(), unenforced].concat());
        let open = self.open(&[prepared.of([api_node]), balancers.clone(), reconfigured].concat());

        let mut joined = [open.clone(), self.join_all(&prepared, &[open.clone(), evicted].concat())].concat();
        self.relabel(&open);
        joined.extend(prepare::rename(&mut self.jobs, targets.clone(), |target| {
            [balancers.clone(), prepared.of([target])].concat()
        }));
        let accounts = [accounts::revoke(api_node, facts), accounts::create(api_node, facts)].concat();
        let accounts = self.jobs.add(Job::new("accounts", api_node.name(), accounts).after(&open));
        let remade = self.jobs.add(Job::new("repair", api_node.name(), built_in::repair(api_node, facts)).after(&open));
        let enforced =
            self.jobs.add(Job::new("enforce", api_node.name(), admission::enforce(api_node, facts)).after(&remade));
        let timers =
            prepare::timers(&mut self.jobs, targets.clone(), &[joined.clone(), prepared.of(targets.clone())].concat());
        let installed = self.addons(&enforced, &[joined.clone(), prepared.of(targets.clone())].concat());
        let ready = self.finish(&[joined, installed, accounts].concat());
        certs::renew_if_due(&mut self.jobs, targets, facts, &[ready, timers].concat());
        self.jobs
    }

    fn relabel(&mut self, after: &[JobId]) {
        for target in self.targets().filter(|target| target.host.is_member()) {
            let Some(live) = self.facts.node(target.name()) else { continue };
            let mut steps = Vec::from_iter(node::label_and_taint(self.api_node, target.node, Some(live)));
            let is_unlabelled = target.node.control_plane && !live.labels.contains_key(CONTROL_PLANE_LABEL);
            if is_unlabelled && !target.host.stale_marks.is_empty() {
                steps.push(node::mark_control_plane(self.api_node, target.name()));
            }
            steps.extend(kubeadm::clear_stale_marks(target));
            steps.extend(serving_certificates::approve(self.api_node, target, self.facts));
            self.jobs.add(Job::new("label", target.name(), steps).after(after));
        }
    }

    /// Add-ons of one priority go together, after all of a lower one. A plugin's steps may be on any node, so they
    /// wait until `all_hosts` are done.
    fn addons(&mut self, after: &[JobId], all_hosts: &[JobId]) -> Vec<JobId> {
        let (api_node, facts) = (self.api_node, self.facts);
        let mut by_priority = BTreeMap::<i64, Vec<Job>>::new();
        for addon in network::addons(api_node.cluster, facts) {
            let mut steps = network::install(api_node, facts, &addon);
            // Before the other add-ons, because Helm waits until their Services have addresses.
            if addon.network() == Some(Cni::Cilium) {
                steps.extend(network::load_balancers::configure(api_node, facts));
            }
            let job = Job::new(format!("addon/{}", addon.name), api_node.name(), steps);
            by_priority.entry(addon.priority).or_default().push(job);
        }
        for plugin in plugins::all(api_node.cluster, facts) {
            let job =
                Job::new(format!("addon/{}", plugin.name), api_node.name(), plugins::install(api_node, facts, plugin));
            by_priority.entry(plugin.priority).or_default().push(job.after(all_hosts));
        }
        for release in helm::retired(api_node.cluster, facts) {
            let job =
                Job::new(format!("remove/{}", release.name), api_node.name(), [helm::uninstall(api_node, release)]);
            let last = by_priority.keys().last().map_or(0, |last| last.saturating_add(1));
            by_priority.entry(last).or_default().push(job);
        }
        by_priority.into_values().fold(after.to_vec(), |after, jobs| {
            jobs.into_iter().flat_map(|job| self.jobs.add(job.within(RELEASES).after(&after))).collect()
        })
    }

    fn finish(&mut self, after: &[JobId]) -> Vec<JobId> {
        let (api_node, facts) = (self.api_node, self.facts);
        let is_late =
            |target: &Target<'_>| is_new(*target) || facts.node(target.name()).is_some_and(|live| !live.ready);
        let late: Vec<&NodeName> = self.targets().filter(is_late).map(Target::name).collect();
        let mut steps = Vec::from_iter(drain::clean_up_cancelled_removals(api_node));
        if self.joiners().any(|target| target.node.control_plane) {
            steps.push(etcd::is_healthy(api_node));
        }
        if !late.is_empty() && checks::pod_network::is_expected(api_node.cluster) {
            steps.extend(
                network::managed(api_node.cluster, facts).map(|cni| network::agents::are_ready(api_node, cni, &late)),
            );
            steps.push(node::are_ready(api_node, &late));
            let first_time = facts.api.as_ref().is_none_or(|api| api.has_token);
            steps.extend(
                (first_time && api_node.cluster.kubernetes_nodes().count() > 1).then(|| node::spread_dns(api_node)),
            );
            steps.extend(node::system_workloads(api_node, facts));
        }
        let ready = self.jobs.add(Job::new("ready", api_node.name(), steps).after(after));
        let dns = Job::new("dns", api_node.name(), settings::coredns(api_node, facts));
        self.jobs.add(dns.after(&ready))
    }

    fn targets(&self) -> impl Iterator<Item = Target<'a>> + Clone + use<'a> {
        Target::all(self.api_node.cluster, self.facts)
    }
}

/// The releases that are not as the inventory says.
pub(super) fn due(cluster: &Cluster, facts: &Facts) -> Vec<Addon> {
    let all = network::addons(cluster, facts).into_iter().chain(cluster.releases_of_plugins().cloned());
    all.filter(|addon| !helm::is_current(cluster, facts, addon)).collect()
}

fn runs_helm(cluster: &Cluster, facts: &Facts) -> bool {
    !due(cluster, facts).is_empty() || helm::retired(cluster, facts).next().is_some()
}

/// Such as `5 machines (3 control-plane, 2 worker+balancer)`.
fn machines(cluster: &Cluster) -> String {
    let mut counts = IndexMap::<String, usize>::new();
    cluster.nodes.iter().for_each(|node| *counts.entry(Vec::from_iter(node.roles()).join("+")).or_default() += 1);
    let kinds = Vec::from_iter(counts.iter().map(|(roles, count)| format!("{count} {roles}")));
    format!("{} ({})", text::count(cluster.nodes.len(), "machine"), kinds.join(", "))
}
