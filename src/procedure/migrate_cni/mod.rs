//! Moves a running cluster from Calico or Flannel to Cilium, in stages.

mod checks;
mod moves;
mod ranges;
mod route;
mod stages;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use ipnet::Ipv4Net;

pub use route::Route;
use stages::Stages;

use super::guard::Guard;
use super::{Window, api_node};
use crate::action::Target;
use crate::action::addons::charts;
use crate::action::host::binaries::{self, Download};
use crate::action::host::images;
use crate::action::network::cilium;
use crate::facts::{Facts, Migration, Stage, Wanted};
use crate::inventory::{Inventory, InventoryErrors, Live};
use crate::model::{Cluster, Cni, LiveNetwork, NodeName, Procedure};
use crate::plan::{Edit, Finding, Findings, Job, Jobs, Plan};
use crate::procedure::{Proposal, Site, Usage};

pub struct Migrate<'a> {
    pub cluster: &'a Cluster,
    pub facts: &'a Facts,
    pub options: &'a Options,
    pub route: &'a Route,
}

pub struct Options {
    pub goal: Goal,
    pub pod_subnet: Option<Ipv4Net>,
    pub allow_policy_gap: bool,
    pub allow_policy_loss: bool,
    pub reboot: bool,
    pub window: Window,
    pub probe_image: String,
    pub backups: PathBuf,
}

#[derive(Debug, Clone, Copy)]
pub enum Goal {
    Next,
    All,
    Only(Stage),
}

pub async fn propose(site: &impl Site, facts: &mut Facts, options: &Options) -> anyhow::Result<Proposal> {
    let cluster = &site.as_it_runs(site.inventory(), facts)?;
    facts.read_charts(cluster).map_err(|error| Usage(format!("{error:#}")))?;
    if let Some(fleet) = site.fleet() {
        facts.survey_network(fleet).await;
    }
    let route = &match Route::find(cluster, facts, options) {
        Ok(Some(route)) => route,
        other => {
            return Ok(Proposal { plan: plan_without_stages(cluster, facts, other.err()), cluster: cluster.clone() });
        }
    };
    if let Some(fleet) = site.fleet() {
        let wanted = Migrate { cluster, facts, options, route }.wanted();
        facts.check_downloads(cluster, &wanted, fleet).await;
    }
    let migrate = Migrate { cluster, facts, options, route };
    let edited = migrate.edited(site.inventory())?;
    let edited = edited.as_ref().unwrap_or(site.inventory());
    let afterwards = site.enrich(edited, &migrate.outcome(), Some(cluster.kubernetes.version))?;
    Ok(Proposal { plan: migrate.plan(site.edit(edited).as_ref()), cluster: afterwards })
}

/// For a run with no stage to do: the migration is done or refused, or the API is down.
pub fn plan_without_stages(cluster: &Cluster, facts: &Facts, refusal: Option<Finding>) -> Plan {
    let mut findings = Findings::default();
    findings.add(checks::cluster_is_there(cluster, facts));
    findings.add(refusal);
    let jobs = || if facts.needs_repair() { super::repair(cluster, facts) } else { Jobs::default() };
    let plan = guard(cluster, facts).plan(format!("Migrate {} to Cilium", cluster.name), findings, jobs);
    Plan { left_out: super::left_out_by_repair(cluster, facts), ..plan }
}

fn guard<'a>(cluster: &'a Cluster, facts: &'a Facts) -> Guard<'a> {
    Guard { needs: |_| true, ..Guard::new(cluster, facts, Procedure::MigrateCni) }
}

impl Migrate<'_> {
    /// `edit` changes the inventory to what [`Self::edited`] returns.
    pub fn plan(&self, edit: Option<&Edit>) -> Plan {
        let (cluster, route) = (self.cluster, self.route);
        let mut findings = Findings::default();
        findings.add(checks::all(self));
        let stages: Vec<String> = route.stages.iter().map(Stage::to_string).collect();
        let Migration { from, new_range, .. } = route.migration;
        let summary = match from {
            Cni::Cilium => format!("Replace kube-proxy in {}: {}", cluster.name, stages.join(", ")),
            _ => format!("Migrate {} from {from} to Cilium on {new_range}: {}", cluster.name, stages.join(", ")),
        };
        let mut plan = guard(cluster, self.facts).plan(summary, findings, || self.jobs(edit));
        plan.next = self.next().filter(|_| !plan.is_refused());
        plan
    }

    /// Each stage is planned from the facts as the one before will leave them.
    fn jobs(&self, edit: Option<&Edit>) -> Jobs {
        // An interrupted reboot may have left a control plane stopped, and every stage needs all control planes.
        let (mut jobs, mut facts) = (super::repair(self.cluster, self.facts), self.facts.clone());
        let mut after = jobs.ids();
        for target in self.nodes() {
            let step = binaries::download(target, "Download binaries", self.downloads(target));
            after.extend(jobs.add(Job::new("binaries", target.name(), step)));
        }
        for &stage in &self.route.stages {
            let migration = Migration { stage, complete: false, ..self.route.migration.clone() };
            let Some(stages) = Stages::new(self, &facts, &migration) else { break };
            after = match stage {
                Stage::Beside => stages.beside(&mut jobs, &after),
                Stage::Finish => stages.finish(&mut jobs, &after, edit),
                Stage::Ebpf => stages.ebpf(&mut jobs, &after),
                Stage::Rollback => stages.rollback(&mut jobs, &after),
            };
            facts = stages.outcome();
        }
        jobs
    }

    /// What each host will have to download.
    pub fn wanted(&self) -> BTreeMap<NodeName, Vec<Wanted>> {
        let (cluster, route) = (self.cluster, self.route);
        let addon =
            cilium::after(cluster, self.facts, &route.migration, Stage::Beside).filter(|_| !route.has(Stage::Rollback));
        let of_node = |target: Target<'_>| {
            let chart = addon.iter().filter(|_| self.drives(target)).filter_map(|addon| charts::wanted(cluster, addon));
            let probe = images::image(cluster, &self.options.probe_image, "--probe-image")
                .filter(|_| route.stages != [Stage::Finish]);
            let files = self.downloads(target).into_iter().flat_map(Download::wanted);
            (target.name().clone(), files.chain(chart).chain(probe).collect())
        };
        self.nodes().map(of_node).collect()
    }

    /// The inventory after stage 2. The stage 3 options are written as `false`, so that no default can turn them on
    /// later.
    pub fn edited(&self, inventory: &Inventory) -> Result<Option<Inventory>, InventoryErrors> {
        if !self.route.has(Stage::Finish) {
            return Ok(None);
        }
        let (cilium, Migration { from, new_range, .. }) = (&self.cluster.network.cilium, &self.route.migration);
        let range = new_range.to_string();
        let own = self.cluster.addons.iter().filter(|addon| addon.is_cni).map(|addon| addon.name.as_str());
        let own =
            own.chain(self.cluster.plugins.iter().filter(|plugin| plugin.is_cni).map(|plugin| plugin.name.as_str()));
        let old = own.chain(Some(from.key()).filter(|key| inventory.sets(&["plugins", key])));
        let mut settings: Vec<(Vec<&str>, &str)> =
            old.map(|name| (vec!["plugins", name, "install"], "false")).collect();
        // Each new key goes to the top of its section.
        let new = [
            cilium.asked_egress.is_none().then_some(("egressGateway", "false")),
            cilium.asked_replacement.is_none().then_some(("kubeProxyReplacement", "false")),
            cilium.pod_subnets.is_empty().then_some(("podSubnet", range.as_str())),
            (!self.cluster.network.is_named || self.cluster.network.wanted != Some(Cni::Cilium))
                .then_some(("install", "true")),
        ];
        settings.extend(new.into_iter().flatten().map(|(key, word)| (vec!["plugins", "cilium", key], word)));
        let ranges = [
            vec!["services", "kubeadm", "networking", "podSubnet"],
            vec!["services", "kubeadm_kube-proxy", "clusterCIDR"],
        ];
        settings.extend(ranges.into_iter().filter(|path| inventory.sets(path)).map(|path| (path, range.as_str())));
        let edited = settings.iter().try_fold(inventory.clone(), |edited, (path, word)| edited.with(path, word))?;
        Ok((edited.bytes() != inventory.bytes()).then_some(edited))
    }

    /// What the cluster will have once this run is done.
    pub fn outcome(&self) -> Live {
        let mut live = self.facts.live();
        if self.route.has(Stage::Finish) {
            live.pod_subnets = Some(vec![self.route.migration.new_range.into()]);
        }
        if self.route.has(Stage::Finish) || self.route.has(Stage::Ebpf) {
            let has_kube_proxy = !self.route.has(Stage::Ebpf);
            live.network = Some(LiveNetwork { cni: Some(Cni::Cilium), has_kube_proxy, egress_gateway: false });
        }
        live
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = Target<'_>> {
        Target::all(self.cluster, self.facts).filter(|target| target.node.runs_kubernetes())
    }

    fn downloads(&self, target: Target<'_>) -> Vec<Download> {
        let helm = binaries::helm(target).filter(|_| self.drives(target));
        let plugins = binaries::cni_plugins(target, binaries::PORTMAP).filter(|_| self.route.has(Stage::Beside));
        helm.into_iter().chain(plugins).collect()
    }

    fn drives(&self, target: Target<'_>) -> bool {
        api_node(self.cluster, self.facts).is_some_and(|api_node| api_node.name() == target.name())
    }

    fn next(&self) -> Option<String> {
        let from = self.route.migration.from;
        match self.route.stages.last()? {
            Stage::Beside => Some(format!(
                "Every pod is on Cilium, with limited function: no network policy is enforced. Next, `kubelift \
                 migrate-cni` turns enforcement on and removes {from} for good. Until then, `--rollback` goes back."
            )),
            Stage::Finish if self.cluster.network.cilium.asked_replacement == Some(true) => {
                Some("Cilium runs beside kube-proxy. Next, `kubelift migrate-cni` replaces kube-proxy.".into())
            }
            Stage::Finish => Some(
                "Cilium runs beside kube-proxy. For eBPF routing and the egress gateway, set kubeProxyReplacement and \
                 egressGateway under plugins.cilium to true, and run `kubelift migrate-cni`."
                    .into(),
            ),
            Stage::Ebpf | Stage::Rollback => None,
        }
    }
}
