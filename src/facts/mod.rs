//! What is true of the hosts and the cluster right now. Observing changes nothing.

mod admission;
mod api;
pub mod api_uses;
mod assumed;
mod boot;
mod ca;
mod credentials;
mod damage;
mod downloads;
mod drift;
mod etcd;
mod file;
mod firewall;
mod generated;
mod history;
mod host;
mod installation;
mod interrupted;
mod key_ring;
mod maintenance;
pub mod marks;
mod migration;
mod network;
mod old_network;
mod operators;
mod owner;
mod pod_network;
mod pods;
mod previews;
mod probe;
mod records;
mod release;
mod rotation;
mod scheduled_backup;
mod standing;
mod state;
mod survey;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::join_all;
use serde::Serialize;

pub use admission::{Admission, Placed};
pub use api::{ApiFacts, NodeFacts, Service, Workload};
pub use boot::Boot;
pub use ca::{ca_before_rotations, first_ca};
pub use credentials::Credential;
pub use damage::Damage;
pub use downloads::{Kind, Missing, Wanted};
pub use drift::Drift;
pub use etcd::{Member, Membership, pinned_etcd};
pub use file::read_file;
#[cfg(test)]
pub use firewall::Ufw;
pub use firewall::{Blocked, Connection, UfwRule};
pub use generated::{Generated, GeneratorProbe, Shared};
pub use history::{Outcome as RunOutcome, Run};
pub use host::{
    API_PORT, Arch, EMULATION_FLAG, File, HAPROXY_CONFIG, HostFacts, Platform, Selinux, Stamp, Unit, manifest_path,
    sysctl_path,
};
pub use installation::Installation;
pub use interrupted::{Interrupted, Resume};
pub use key_ring::KeyRing;
pub use maintenance::MaintenanceRecord;
pub use migration::{Migration, Stage};
#[cfg(test)]
pub use old_network::Policy;
pub use old_network::{OldNetwork, Pool};
pub use operators::{Operator, Operators};
pub use owner::{Identity, Owner};
pub use pods::{Pod, Pods, TEMPLATE_HASH, UNFINISHED_PODS};
pub use probe::Probe;
pub use records::Records;
pub use release::Release;
pub use rotation::{Rotated, RotationStage};
pub use scheduled_backup::{BACKUP_FAILURE, SCHEDULED_BACKUPS, ScheduledBackup};
pub use standing::Standing;
pub use state::{State, Unfinished};
pub use survey::{Survey, with_generator};
pub use workloads::{Controller, DisruptionBudget, Volume};

use crate::inventory::Live;
use crate::manifest::Outcome;
use crate::model::{Addon, Chart, Cluster, Cni, ExternalEtcd, HostPort, Node, NodeName, POLICY_DIR, Version};
use crate::ssh::{Fleet, SshError};
use crate::support::digest::Digest;
use crate::support::shell::{Script, template};

/// Twice what a control plane's probe takes when its etcd and API server both hang.
const PROBE_TIME: Duration = Duration::from_secs(45);
/// For the probes that list a whole cluster, or fetch a chart.
const ASK_TIME: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Default, Serialize)]
pub struct Facts {
    /// The version in the inventory, even if a procedure plans for another version.
    #[serde(skip)]
    pub inventory_version: Option<Version>,
    pub hosts: BTreeMap<NodeName, HostFacts>,
    #[serde(skip)]
    pub unusable: BTreeMap<NodeName, Unusable>,
    /// `None` where there is no cluster yet, or its API is down.
    pub api: Option<ApiFacts>,
    #[serde(skip)]
    pub api_error: Option<String>,
    /// `None` where no healthy member answers.
    #[serde(skip)]
    pub etcd: Option<Membership>,
    /// The address of a node-local API proxy that the inventory does not describe, such as Kubespray installs.
    #[serde(skip)]
    pub local_proxy: Option<SocketAddr>,
    #[serde(skip)]
    pub missing: Vec<Missing>,
    #[serde(skip)]
    pub blocked: Vec<Blocked>,
    #[serde(skip)]
    pub survey: Survey,
    #[serde(skip)]
    pub generated: Generated,
    #[serde(skip)]
    pub admission: Admission,
    /// Each add-on's rendered objects, by the add-on's name.
    #[serde(skip)]
    pub previews: BTreeMap<String, Outcome>,
    /// The previews of installed add-ons, rendered again with placeholders for their secrets.
    #[serde(skip)]
    pub previews_without_secrets: BTreeMap<String, Outcome>,
    /// The automatic backups on the operator's machine that exceed the retention limit once another backup is taken.
    #[serde(skip)]
    pub surplus_backups: Vec<PathBuf>,
    #[serde(skip)]
    pub credentials: Vec<Credential>,
    /// The Secrets that hold a long-lived token of a service account.
    #[serde(skip)]
    pub token_secrets: Vec<Credential>,
    #[serde(skip)]
    pub drift: Vec<Drift>,
    /// Why `drift` is not known.
    #[serde(skip)]
    pub drift_error: Option<String>,
    /// The resources that the inventory lists for encryption, but that the API does not serve.
    #[serde(skip)]
    pub unserved_resources: Vec<String>,
    /// The digest of each add-on chart that is on the operator's machine.
    pub charts: BTreeMap<PathBuf, Digest>,
}

#[derive(Debug, Clone)]
pub enum Unusable {
    Unreachable(SshError),
    Unsupported(String),
}

impl Facts {
    pub async fn observe(cluster: &Cluster, fleet: &Fleet) -> Self {
        let look = async |node: &Node| {
            let answer = ask_within(fleet, &node.name, host::probe(cluster, node), PROBE_TIME).await;
            HostFacts::parse(&answer.map_err(Unusable::Unreachable)?).map_err(Unusable::Unsupported)
        };
        let mut facts = Self::default();
        for (node, host) in cluster.nodes.iter().zip(join_all(cluster.nodes.iter().map(look)).await) {
            match host {
                Ok(host) => drop(facts.hosts.insert(node.name.clone(), host)),
                Err(reason) => drop(facts.unusable.insert(node.name.clone(), reason)),
            }
        }
        let (api, etcd) = tokio::join!(facts.ask_api(cluster, fleet), facts.ask_etcd(cluster, fleet));
        (facts.api_error, facts.etcd) = (api.as_ref().err().cloned().flatten(), etcd);
        facts.api = api.ok();
        facts.reconcile(cluster);
        facts
    }

    /// Corrects the hosts' answers with those of the API and etcd, which take precedence.
    pub fn reconcile(&mut self, cluster: &Cluster) {
        self.inventory_version = Some(cluster.kubernetes.version);
        for node in cluster.masters() {
            let is_healthy = self.etcd_members().iter().find(|member| member.is_on(node)).map(|member| member.healthy);
            let Some(host) = self.hosts.get_mut(&node.name) else { continue };
            host.etcd.health = match (host.etcd.health, is_healthy) {
                (_, Some(true)) => Probe::Up(()),
                (Probe::Unknown, Some(false)) => Probe::Down,
                (own, _) => own,
            };
            // An API server uses only its own node's etcd member, and hangs without it.
            if host.api_server == Probe::Unknown && !host.etcd.health.may_serve() {
                host.api_server = Probe::Down;
            }
        }
        self.ignore_stale_marks(cluster);
        self.find_outdated_cas();
        let of_kubelets =
            self.hosts.values().filter(|host| host.is_member()).filter_map(|host| host.kubelet_server.as_ref());
        let of_kube_proxy = self.api.as_ref().and_then(ApiFacts::kube_proxys_own_server);
        self.local_proxy = of_kube_proxy
            .into_iter()
            .chain(of_kubelets)
            .filter(|server| **server != cluster.endpoint.address)
            .find_map(HostPort::on_loopback);
    }

    /// The hosts that may be asked about the cluster. Those with an unfinished init or join come last.
    pub fn hosts_to_query(&self, cluster: &Cluster) -> Vec<(&NodeName, &HostFacts)> {
        let is_foreign = |host: &HostFacts| {
            host.mark().and_then(|mark| mark.id).zip(cluster.id.as_ref()).is_some_and(|(own, given)| own != *given)
        };
        let with = |standing| self.hosts.iter().filter(move |(_, host)| host.standing() == standing);
        let mut hosts_to_query =
            Vec::from_iter([Standing::Member, Standing::PartialJoin, Standing::PartialInit].into_iter().flat_map(with));
        hosts_to_query.retain(|(_, host)| !is_foreign(host));
        hosts_to_query.sort_by_key(|(_, host)| !host.api_server.is_up());
        hosts_to_query
    }

    /// Each of the inventory's nodes whose host has answered.
    pub fn hosts_of<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = (&'a Node, &'a HostFacts)> + Clone {
        cluster.nodes.iter().filter_map(|node| Some((node, self.hosts.get(&node.name)?)))
    }

    pub fn masters_of<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = (&'a Node, &'a HostFacts)> + Clone {
        cluster.masters().filter_map(|node| Some((node, self.hosts.get(&node.name)?)))
    }

    pub fn last_upgrade(&self) -> Option<marks::LastUpgrade> {
        self.hosts.values().filter_map(HostFacts::last_upgrade).max_by_key(|last| last.to)
    }

    /// The error is that of the last API server tried, or `None` if there was no server to try.
    async fn ask_api(&self, cluster: &Cluster, fleet: &Fleet) -> Result<ApiFacts, Option<String>> {
        let mut said = None;
        for (name, _) in self.hosts_to_query(cluster).into_iter().filter(|(_, host)| host.api_server.may_serve()) {
            let answer = ask(fleet, name, api::probe()).await.map_err(anyhow::Error::from);
            match answer.and_then(|records| ApiFacts::parse(name, &records)) {
                Ok(api) => return Ok(api),
                Err(error) => said = Some(format!("{name}: {error:#}")),
            }
        }
        Err(said)
    }

    async fn ask_etcd(&self, cluster: &Cluster, fleet: &Fleet) -> Option<Membership> {
        for (name, _) in self.hosts_to_query(cluster).into_iter().filter(|(_, host)| host.etcd.health.may_serve()) {
            if let Ok(Ok(membership)) = ask(fleet, name, Membership::probe()).await.map(|it| Membership::parse(&it)) {
                return Some(membership);
            }
        }
        None
    }

    /// Which of `resources` the API does not serve. Secrets are always served, so the API is asked only if there are
    /// others.
    pub async fn unserved(&self, resources: &BTreeSet<String>, fleet: &Fleet) -> anyhow::Result<Vec<String>> {
        let Some(api) = self.api.as_ref().filter(|_| resources.iter().any(|name| name != "secrets")) else {
            return Ok(Vec::new());
        };
        let probe = Records::script().include(template!("probe/resources.sh"));
        let records = ask(fleet, &api.via, probe).await.context("cannot list the API's resources")?;
        let served = BTreeSet::from_iter(records.text("resources").lines());
        anyhow::ensure!(served.contains("secrets"), "cannot list the API's resources");
        Ok(resources.iter().filter(|name| !served.contains(name.as_str())).cloned().collect())
    }

    /// Checks that each host can download what it will need.
    pub async fn check_downloads(
        &mut self,
        cluster: &Cluster,
        wanted: &BTreeMap<NodeName, Vec<Wanted>>,
        fleet: &Fleet,
    ) {
        let revealed = |wanted: &[Wanted]| Vec::from_iter(wanted.iter().filter_map(|it| it.revealed(cluster)));
        let wanted = Vec::from_iter(wanted.iter().map(|(node, wanted)| (node, revealed(wanted))));
        let hosts = &self.hosts;
        let look = async |(node, wanted): (&NodeName, Vec<Wanted>)| {
            (node.clone(), downloads::missing(cluster, (node, hosts.get(node)), wanted, fleet).await)
        };
        for (node, missing) in join_all(wanted.into_iter().map(look)).await {
            match missing {
                Ok(missing) => self.missing.extend(missing),
                Err(error) => drop(self.unusable.insert(node, Unusable::Unreachable(error))),
            }
        }
    }

    pub fn read_charts(&mut self, cluster: &Cluster) -> anyhow::Result<()> {
        let of_network = Cni::KNOWN.into_iter().filter_map(|cni| Some((cni.key(), &cluster.network.chart(cni)?.chart)));
        for (name, chart) in cluster.releases().map(|addon| (addon.name.as_str(), &addon.chart)).chain(of_network) {
            if let Chart::Local(source) = chart {
                let content = crate::support::bundle::read(source).with_context(|| format!("plugins.{name}.chart"))?;
                self.charts.insert(source.clone(), Digest::of(content));
            }
        }
        Ok(())
    }

    /// Where the control-plane nodes' API servers listen: all of them, or only the ready ones.
    pub fn api_servers(&self, cluster: &Cluster, only_ready: bool) -> Vec<SocketAddr> {
        self.masters_of(cluster)
            .filter(|(_, host)| !only_ready || host.api_server.is_up())
            .map(|(node, host)| host.api_address(node))
            .collect()
    }

    pub fn live(&self) -> Live {
        let mut live = self.api.as_ref().map(ApiFacts::live).unwrap_or_default();
        // Without a controlPlaneEndpoint, every node's kubeconfig names the only API server.
        let server = self.api.as_ref().and_then(|api| self.hosts.get(&api.via)?.static_pod("kube-apiserver"));
        live.endpoint = live.endpoint.or_else(|| server?.address()?.to_string().parse().ok());
        live.has_external_etcd = self.runs_external_etcd(self.hosts.values());
        let policy = self
            .api
            .as_ref()
            .and_then(|api| self.hosts.get(&api.via)?.content(&format!("{POLICY_DIR}/audit-policy.yaml")));
        live.is_being_encrypted = self.hosts.values().any(|host| host.is_member() && host.pending_key().is_some());
        live.audit_omits_secrets =
            policy.is_some_and(|policy| !policy.contains("secrets") && policy.contains("- watch"));
        // If a host has a CNI configuration, the cluster has a pod network, even while all nodes are NotReady.
        let is_configured = self.hosts.values().any(|host| host.is_member() && !host.cni_configs.is_empty());
        if let Some(network) = live.network.as_mut().filter(|network| network.cni.is_none() && is_configured) {
            network.cni = Some(Cni::Other);
        }
        live
    }

    /// The API is down, and finishing a restart that was cut off may bring it back.
    pub fn needs_repair(&self) -> bool {
        self.api.is_none() && self.hosts.values().any(|host| host.has_interrupted_restart() && host.is_member())
    }

    pub fn has_pod_network(&self) -> bool {
        self.live().network.is_some_and(|live| live.cni.is_some())
    }

    /// On a single node, a drain would only stop the pods, because they have nowhere to go.
    pub fn can_drain(&self) -> bool {
        self.api.as_ref().is_some_and(|api| api.nodes.len() > 1)
    }

    pub fn release(&self, addon: &Addon) -> Option<&Release> {
        self.api.as_ref()?.release(&addon.namespace, &addon.name)
    }

    pub fn node(&self, name: &NodeName) -> Option<&NodeFacts> {
        self.api.as_ref()?.nodes.get(name)
    }

    /// The members of a stacked etcd. Empty if etcd is external or did not answer; the guard refuses steps that would
    /// rely on such an empty list.
    pub fn etcd_members(&self) -> &[Member] {
        self.etcd
            .as_ref()
            .filter(|_| self.runs_external_etcd(self.hosts.values()) != Some(true))
            .map_or(&[], |etcd| &etcd.members)
    }

    /// According to kubeadm's stored configuration, or else to the control planes' hosts. `None` if neither is
    /// available.
    fn runs_external_etcd<'a>(&self, mut hosts: impl Iterator<Item = &'a HostFacts> + Clone) -> Option<bool> {
        if let Some(api) = &self.api {
            return Some(ExternalEtcd::of(&api.cluster_configuration).is_some());
        }
        if hosts.clone().any(|host| host.manifest("etcd").is_some()) {
            return Some(false);
        }
        hosts.any(|host| host.uses_external_etcd && host.is_member()).then_some(true)
    }

    /// Whether etcd is external. A running cluster takes precedence over the inventory.
    pub fn has_external_etcd(&self, cluster: &Cluster) -> bool {
        self.runs_external_etcd(self.masters_of(cluster).map(|(_, host)| host))
            .unwrap_or_else(|| cluster.kubernetes.external_etcd().is_some())
    }

    pub fn busy(&self) -> impl Iterator<Item = (&NodeName, &String)> {
        self.hosts.iter().flat_map(|(node, host)| host.busy.iter().map(move |step| (node, step)))
    }

    pub fn basis(&self, cluster: &Cluster) -> Digest {
        Digest::of(serde_json::to_vec(&(&cluster.finalized, self)).unwrap_or_default())
    }
}

async fn ask(fleet: &Fleet, node: &NodeName, probe: Script) -> Result<Records, SshError> {
    ask_within(fleet, node, probe, ASK_TIME).await
}

/// Refuses an empty or truncated answer, because each missing record would be read as "the host has none".
async fn ask_within(fleet: &Fleet, node: &NodeName, probe: Script, time: Duration) -> Result<Records, SshError> {
    let script = probe.command(["printf", r"\0complete\0yes"]).to_string();
    let records = Records::parse(&fleet.read_within(node, &script, time).await?);
    if records.has("complete") {
        Ok(records)
    } else {
        Err(SshError::Script("the host's answer is empty or incomplete".into()))
    }
}
