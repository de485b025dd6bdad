//! The life-cycle state of hosts, etcd and the API, and what kubelift would observe of it.

use crate::trust::Trust;
use anyhow::{Context, Result};
use kubelift::inventory::{Inventory, Live};
use kubelift::model::{Cluster, Cni, Node, NodeName, OsFamily, Passthrough, Version, version_in};
use kubelift::planning::*;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

pub const COMPONENTS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
pub const EMULATED: &str = "--emulated-version=1.";
pub const CA: &str = "the cluster's CA";

#[derive(Clone)]
pub struct World {
    pub(crate) inventory: Rc<Inventory>,
    pub(crate) hosts: BTreeMap<NodeName, Rc<Host>>,
    pub(crate) members: Vec<Member>,
    /// What etcd holds. Whether a Node is Ready follows from its host.
    pub(crate) store: Option<ApiFacts>,
    pub(crate) backup: Option<Rc<ApiFacts>>,
    /// The backup's file of encryption keys.
    pub(crate) backed_up_keys: Option<String>,
    /// The latest minor as which an API server has stored objects, since the deploy or the last restore.
    pub(crate) stored_as: Option<u32>,
    /// Tells the ids of one run from those of another.
    pub(crate) runs: usize,
    pub(crate) fault: Option<Fault>,
    /// The secrets of the keys with which something in etcd may be encrypted.
    pub(crate) data_keys: BTreeSet<String>,
    /// The new key that this run of a rotation has read from a control plane.
    pub(crate) keys_read: Option<usize>,
    enriched: Rc<RefCell<HashMap<String, Rc<Cluster>>>>,
}

/// What is wrong for the length of one run.
#[derive(Debug, Clone, PartialEq)]
pub enum Fault {
    /// Each of the two nodes' SSH addresses leads to the other's host.
    Swapped(NodeName, NodeName),
    /// That host's API server and etcd answer too late for the probe.
    Slow(NodeName),
    GarbledHost(NodeName),
    GarbledApi,
    GarbledEtcd,
    GarbledKubeadm,
    DrainsFail,
    /// The hook with this command line fails.
    HookFails(&'static str),
    PackagesFail,
}

#[derive(Clone)]
pub struct Host {
    /// What is on its disk. Its health follows from that and from the others.
    pub disk: HostFacts,
    pub power: Power,
    /// The etcd member whose data it has.
    pub member: Option<String>,
    /// The manifests for its next restart.
    pub next: BTreeMap<&'static str, String>,
    /// It has joined in full, whatever its marks say.
    pub has_joined: bool,
    pub is_foreign: bool,
    /// A restore has stopped its control plane.
    pub is_halted: bool,
    /// The secrets of the keys that its API server has loaded. The first one writes.
    pub loaded_keys: Vec<String>,
    pub trust: Trust,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Power {
    On,
    /// It runs, and SSH does not reach it.
    CutOff,
    Off,
}

impl Host {
    /// Packages, modules and kernel parameters are no part of the life cycle, so it has them already.
    pub fn bare(cluster: &Cluster, node: &Node) -> Self {
        let mut disk = HostFacts::bare(node, Platform { family: OsFamily::Debian, arch: Arch::Amd64 });
        let packages = &cluster.packages.by_family[&OsFamily::Debian];
        disk.packages =
            [&packages.kubernetes, &packages.haproxy, &packages.keepalived].into_iter().flatten().cloned().collect();
        disk.modules = node.select(&cluster.modules[&OsFamily::Debian]).cloned().collect();
        disk.sysctls = node.select(&cluster.sysctls).map(|it| (sysctl_path(&it.name), it.value.clone())).collect();
        (disk.has_curl, disk.cni_plugins) = (true, ["bridge", "portmap"].map(String::from).into());
        let (member, next, has_joined, is_foreign, is_halted, loaded_keys, trust) = Default::default();
        Self { disk, power: Power::On, member, next, has_joined, is_foreign, is_halted, loaded_keys, trust }
    }

    pub fn put(&mut self, path: &str, content: &str) {
        self.disk.files.insert(path.into(), File { content: content.into(), private: false });
    }

    /// The manifests that kubeadm makes there, in which etcd does not move back.
    pub fn generate(
        &self,
        configuration: &Passthrough,
        version: Version,
        node: &Node,
    ) -> BTreeMap<&'static str, String> {
        let mut made = BTreeMap::from(COMPONENTS.map(|it| (it, manifest(it, configuration, version, node))));
        if let Some((wanted, present)) = version_in(&made["etcd"]).zip(self.version_of("etcd")) {
            made.insert("etcd", retagged(&made["etcd"], wanted, wanted.max(present)));
        }
        made
    }

    pub fn load_keys(&mut self) {
        self.trust.load();
        let (ring, secrets) = self.disk.key_ring().unwrap_or_default();
        self.loaded_keys = ring.keys.iter().map(|key| secrets[key].clone()).collect();
    }

    pub fn runs(&self, component: &str) -> bool {
        self.power != Power::Off && !self.is_halted && self.disk.has_static_pod(component)
    }

    /// `None` on trial, where it stores as it did before.
    pub fn stores_as(&self) -> Option<u32> {
        let is_on_trial = self.disk.manifest("kube-apiserver")?.contains(EMULATED);
        self.version_of("kube-apiserver").filter(|_| !is_on_trial).map(|version| version.minor)
    }

    pub fn version_of(&self, component: &str) -> Option<Version> {
        version_in(self.disk.manifest(component)?.split("image").nth(1)?)
    }
}

impl World {
    /// Bare hosts for this inventory.
    pub fn new(path: &Path, text: &str) -> Result<Self> {
        let inventory = Rc::new(Inventory::parse(path, text.as_bytes())?);
        let cluster = inventory.enrich(&Live::default())?;
        let hosts = cluster.nodes.iter().map(|node| (node.name.clone(), Rc::new(Host::bare(&cluster, node)))).collect();
        Ok(Self {
            inventory,
            hosts,
            members: Vec::new(),
            store: None,
            backup: None,
            backed_up_keys: None,
            stored_as: None,
            runs: 0,
            fault: None,
            data_keys: BTreeSet::new(),
            keys_read: None,
            enriched: Rc::default(),
        })
    }

    /// Enriching costs more than planning, and few of its inputs ever differ.
    pub(crate) fn enrich(&self, inventory: &Inventory, live: &Live, version: Option<Version>) -> Result<Rc<Cluster>> {
        let key = format!("{}{live:?}{version:?}", inventory.text());
        if let Some(cluster) = self.enriched.borrow().get(&key) {
            return Ok(cluster.clone());
        }
        let cluster = Rc::new(version.map_or_else(|| inventory.enrich(live), |it| inventory.enrich_at(live, it))?);
        self.enriched.borrow_mut().insert(key, cluster.clone());
        Ok(cluster)
    }

    pub(crate) fn described(&self) -> Result<Rc<Cluster>> {
        self.enrich(&self.inventory, &Live::default(), None)
    }

    pub(crate) fn host(&mut self, name: &NodeName) -> Result<&mut Host> {
        Ok(Rc::make_mut(self.hosts.get_mut(name).with_context(|| format!("there is no host {name}"))?))
    }

    fn is_running(&self, member: &Member) -> bool {
        self.hosts.values().any(|host| host.member.as_ref() == Some(&member.id) && host.runs("etcd"))
    }

    pub(crate) fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.learner)
    }

    pub(crate) fn has_quorum(&self) -> bool {
        2 * self.voters().filter(|member| self.is_running(member)).count() > self.voters().count()
    }

    pub(crate) fn etcd_serves(&self, host: &Host) -> bool {
        host.runs("etcd") && self.voters().any(|member| host.member.as_ref() == Some(&member.id)) && self.has_quorum()
    }

    pub(crate) fn api_serves(&self, host: &Host) -> bool {
        host.runs("kube-apiserver") && self.etcd_serves(host) && self.store.is_some()
    }

    pub(crate) fn membership(&self) -> Option<Membership> {
        let member = |it: &Member| Member { healthy: !it.learner && self.is_running(it), ..it.clone() };
        self.has_quorum().then(|| Membership { members: self.members.iter().map(member).collect(), alarms: [].into() })
    }

    pub(crate) fn is_ready(&self, name: &NodeName) -> bool {
        let has_network =
            self.store.as_ref().is_some_and(|api| api.nodes.contains_key(name) && !api.releases.is_empty());
        let runs =
            |host: &Host| host.power != Power::Off && host.disk.has_kubelet_conf && host.disk.unit("kubelet").active;
        has_network && self.hosts.get(name).is_some_and(|host| runs(host) && !host.is_foreign)
    }

    /// The node whose host answers at this node's SSH address.
    pub(crate) fn reached_as<'a>(&'a self, name: &'a NodeName) -> &'a NodeName {
        match &self.fault {
            Some(Fault::Swapped(one, other) | Fault::Swapped(other, one)) if one == name => other,
            _ => name,
        }
    }

    /// A host whose answers cannot be read is as far out of reach as a host that gives none.
    pub(crate) fn is_in_reach(&self, name: &NodeName) -> bool {
        self.hosts[self.reached_as(name)].power == Power::On && self.fault != Some(Fault::GarbledHost(name.clone()))
    }

    pub(crate) fn observe(&self) -> Result<Facts> {
        let (cluster, mut facts) = (self.described()?, Facts::default());
        let leader = self.voters().find(|member| self.is_running(member)).map(|member| &member.id);
        for Node { name, .. } in &cluster.nodes {
            let host = &self.hosts[self.reached_as(name)];
            if !self.is_in_reach(name) {
                facts.unusable.insert(name.clone(), Unusable::Unreachable(SshError::Connect("timed out".into())));
                continue;
            }
            let mut seen = host.disk.clone();
            let (serves, is_slow) = (self.etcd_serves(host), self.fault == Some(Fault::Slow(name.clone())));
            seen.etcd.health = probe(serves.then_some(()), is_slow);
            seen.etcd.leader = serves && host.member.as_ref() == leader;
            seen.etcd.revision_without_leader = (host.runs("etcd") && host.member.is_some() && !serves).then_some(1);
            seen.etcd.peers = seen.etcd.revision_without_leader.map(|_| self.members.clone()).unwrap_or_default();
            seen.etcd.version = host.version_of("etcd").filter(|_| host.runs("etcd"));
            seen.api_server = probe(host.version_of("kube-apiserver").filter(|_| self.api_serves(host)), is_slow);
            seen.etcd_entries = host.member.iter().map(|_| "member".into()).collect();
            facts.hosts.insert(name.clone(), seen);
        }
        let hosts_to_query = facts.hosts_to_query(&cluster);
        let via = hosts_to_query.iter().find(|(_, host)| host.api_server.may_serve()).map(|(name, _)| (*name).clone());
        let via = via.filter(|_| self.fault != Some(Fault::GarbledApi));
        let asks_etcd = hosts_to_query.iter().any(|(_, host)| host.etcd.health.may_serve())
            && self.fault != Some(Fault::GarbledEtcd);
        facts.api = via.zip(self.store.clone()).map(|(via, api)| ApiFacts { via, ..api });
        for (name, node) in facts.api.iter_mut().flat_map(|api| &mut api.nodes) {
            node.ready = self.is_ready(name);
        }
        facts.etcd = self.membership().filter(|_| asks_etcd);
        if let Some(api) = facts.api.as_ref().filter(|api| api.agents(Cni::Calico).is_some()) {
            let range = api.live().pod_subnets.context("no pod range is stored")?[0];
            facts.survey.old_network.pools =
                vec![Pool { name: "default".into(), range, is_tunnelled: true, serves_pods: true }];
        }
        facts.reconcile(&cluster);
        Ok(facts)
    }

    /// One line for each fact that the lab can observe too.
    pub fn summary(&self) -> Vec<String> {
        let text = |version: Option<Version>| version.map(|version| version.to_string()).unwrap_or_default();
        let mut lines = Vec::new();
        for (name, host) in &self.hosts {
            let disk = &host.disk;
            lines.push(format!("{name} has an id: {}", disk.mark().is_some_and(|mark| mark.id.is_some())));
            lines.push(format!(
                "{name} has pending: {}",
                Vec::from_iter(disk.files.keys().filter_map(|path| path.strip_prefix(&marks::pending("")))).join(" ")
            ));
            lines.extend(
                ["kubeadm", "kubelet"].map(|binary| format!("{name} has {binary}: {}", text(disk.binary(binary)))),
            );
            lines.push(format!("{name} has an API server: {}", text(host.version_of("kube-apiserver"))));
        }
        lines.extend(self.voters().map(|member| format!("{} votes", member.name)));
        if let Some(api) = &self.store {
            lines.extend(
                api.nodes
                    .iter()
                    .map(|(name, it)| format!("the Node {name} is at {}, cordoned: {}", text(it.kubelet), it.cordoned)),
            );
            lines.push(format!("kubeadm stores {}", text(api.live().version)));
            lines.push(format!("a token: {}, a budget for CoreDNS: {}", api.has_token, api.has_dns_budget));
        }
        lines.iter().map(|line| line.trim_end().to_owned()).collect()
    }
}

/// As much of kubeadm's manifest as the planners read.
pub fn manifest(component: &str, configuration: &Passthrough, version: Version, node: &Node) -> String {
    let whole = Value::from(configuration.clone());
    let (section, tag) = match component {
        "etcd" => {
            let usual = if version.minor < 34 { "3.5.21-0" } else { "3.6.5-0" };
            (&whole["etcd"]["local"], whole["etcd"]["local"]["imageTag"].as_str().unwrap_or(usual).to_owned())
        }
        "kube-apiserver" => (&whole["apiServer"], version.to_string()),
        "kube-scheduler" => (&whole["scheduler"], version.to_string()),
        _ => (&whole["controllerManager"], version.to_string()),
    };
    let own = section["extraArgs"].as_array().into_iter().flatten();
    let own = own.map(|flag| {
        format!("--{}={}", flag["name"].as_str().unwrap_or_default(), flag["value"].as_str().unwrap_or_default())
    });
    let flags: Vec<String> =
        own.chain([format!("--advertise-address={}", node.internal_address), "--secure-port=6443".into()]).collect();
    json!({ "spec": { "containers": [{ "image": format!("{component}:{tag}"), "command": flags }] } }).to_string()
}

pub fn retagged(manifest: &str, from: Version, to: Version) -> String {
    let tag = |version| format!("etcd:{version}").replace('v', "");
    manifest.replace(&tag(from), &tag(to))
}

fn probe<T>(answer: Option<T>, is_slow: bool) -> Probe<T> {
    answer.map_or(Probe::Down, |answer| if is_slow { Probe::Unknown } else { Probe::Up(answer) })
}
