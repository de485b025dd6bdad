//! What each step does to the world. A script is several acts, in its own order, and a kill may come between any two.

use crate::world::{CA, COMPONENTS, Fault, Host, Power, World, manifest};
use anyhow::{Context, Result, bail, ensure};
use kubelift::inventory::Inventory;
use kubelift::model::{CONTROL_PLANE_LABEL, Cluster, Node, NodeName};
use kubelift::planning::*;
use kubelift::support::digest::Digest;
use serde_json::json;
use std::collections::BTreeSet;
use std::rc::Rc;

#[derive(Debug, Clone, Copy)]
pub enum Act<'a> {
    /// All of a step that leaves nothing true of the life cycle.
    Nothing,
    Check(&'a Task),
    Write(&'a Write),
    Edit(&'a Edit),
    Mark(&'a str),
    Unmark(&'a str),
    /// The kubelet and the control plane stop.
    Halt,
    /// kubeadm makes or fetches the CA.
    TakeKeys,
    StartKubelet,
    FoundEtcd,
    FoundApi,
    Register,
    AddLearner,
    StartEtcd,
    Promote,
    AddAddons,
    FinishJoin,
    Stop(&'a [&'static str]),
    Start(&'a [&'static str]),
    Switch(Power),
    RemoveNodeFiles,
    RemoveData,
    RemoveKeys,
    /// In one move, or the last of several.
    Whole(&'a Transition),
}

pub fn of<'a>(step: &'a Step, cluster: &Cluster) -> Vec<Act<'a>> {
    use Act::*;
    let is_master = cluster.node(&step.on).is_some_and(|node| node.control_plane);
    let mut acts = match &step.op {
        Op::Write(file) => {
            file.marker.iter().filter_map(|path| path.rsplit('/').next()).map(Mark).chain([Write(file)]).collect()
        }
        Op::Edit(edit) => vec![Edit(edit)],
        Op::Fetch { task, .. } => vec![Check(task)],
        _ => Vec::new(),
    };
    // A script removes its mark last.
    let (finished, others): (Vec<_>, Vec<_>) = step.leaves.iter().partition(|it| matches!(it, Transition::Finished(_)));
    for transition in others.into_iter().chain(finished) {
        acts.extend(match transition {
            Transition::Initialized => {
                vec![Mark(marks::INIT), TakeKeys, StartKubelet, FoundEtcd, FoundApi, Register, AddAddons, FinishJoin]
            }
            Transition::Joined if is_master => {
                vec![Whole(transition), TakeKeys, StartKubelet, Register, AddLearner, StartEtcd, Promote, FinishJoin]
            }
            Transition::Joined => vec![Whole(transition), TakeKeys, StartKubelet, Register, FinishJoin],
            Transition::Restarted(all) => vec![Mark(marks::SWAP), Stop(all), Start(all), Whole(transition)],
            Transition::Withdrawn => vec![Mark(marks::SWAP), Stop(&COMPONENTS[1..])],
            Transition::Recorded(_) => vec![Mark(marks::APPLY), Whole(transition)],
            Transition::Rebooted if is_master => {
                let (swap, all) = (marks::SWAP, &COMPONENTS);
                vec![Mark(swap), Stop(all), Start(all), Unmark(swap), Switch(Power::Off), Switch(Power::On)]
            }
            Transition::Rebooted => vec![Switch(Power::Off), Switch(Power::On)],
            Transition::Cleared => vec![RemoveNodeFiles, RemoveData, RemoveKeys],
            Transition::Stopped => vec![Mark(marks::RESTORE), Halt],
            Transition::Begun(work) => vec![Mark(work)],
            Transition::Retired => vec![Mark(marks::JOIN), Halt, Whole(transition), RemoveData],
            Transition::Restored => vec![RemoveData, RemoveNodeFiles, TakeKeys, Whole(transition)],
            _ => vec![Whole(transition)],
        });
    }
    if acts.is_empty() { vec![Nothing] } else { acts }
}

impl World {
    /// Fails where the real step would.
    pub(crate) fn apply(&mut self, act: Act<'_>, step: &Step, cluster: &Cluster) -> Result<()> {
        let node = cluster.node(&step.on).context("the step's host is not in the inventory")?;
        let (name, runs) = (&node.name, self.runs);
        let configuration =
            self.store.as_ref().map_or(&cluster.kubernetes.cluster_configuration, |api| &api.cluster_configuration);
        let made = |component| manifest(component, configuration, cluster.kubernetes.version, node);
        match act {
            Act::Nothing => {}
            Act::Check(Task::CheckEtcd) => {
                let faults = self.membership().context("etcd does not answer")?.faults();
                ensure!(faults.is_empty(), faults.join(", "));
            }
            Act::Check(Task::CheckQuorum { without }) => {
                self.membership().context("etcd does not answer")?.check_quorum_without(without)?
            }
            Act::Check(Task::Hook { line, .. }) if matches!(self.fault, Some(Fault::HookFails(failing)) if failing == line) =>
            {
                bail!("the hook fails")
            }
            Act::Check(Task::ConfirmKey { .. }) => self.data_keys = self.written_keys(),
            Act::Check(_) => drop(self.api()?),
            Act::Write(file) => {
                let content = self.fill(&file.content);
                self.host(name)?.disk.files.insert(file.path.clone(), File { content, private: file.private });
            }
            Act::Edit(edit) => {
                self.inventory = Rc::new(Inventory::parse(&edit.path, self.fill(&edit.after).as_bytes())?)
            }
            Act::Mark(work) => self.host(name)?.put(&marks::pending(work), ""),
            Act::Unmark(work) => self.host(name)?.finish(work),
            Act::Halt => self.host(name)?.is_halted = true,
            Act::TakeKeys => {
                let disk = &mut self.host(name)?.disk;
                ensure!(
                    disk.binary("kubeadm") == Some(cluster.kubernetes.version),
                    "kubeadm is not of the cluster's version"
                );
                disk.ca = Some(Digest::of(CA).to_string());
            }
            Act::StartKubelet => {
                let manifests =
                    Vec::from_iter(COMPONENTS[1..].iter().filter(|_| node.control_plane).map(|it| (*it, made(it))));
                self.start_kubelet(name, manifests, &cluster.kubernetes.kubelet)?;
            }
            Act::FoundEtcd => {
                let (etcd, member) = (made("etcd"), Member::assumed(node));
                ensure!(self.members.iter().all(|it| it.id == member.id), "a second etcd is founded");
                self.host(name)?.put(&manifest_path("etcd"), &etcd);
                (self.host(name)?.member, self.members) = (Some(member.id.clone()), vec![member]);
            }
            Act::FoundApi => self.store.get_or_insert_with(|| empty_api(cluster, name)).has_token = true,
            Act::AddAddons => {
                let workload = |name: &str| Workload {
                    namespace: "kube-system".into(),
                    name: name.into(),
                    replicas: 2,
                    ..Workload::default()
                };
                self.api()?.coredns = Some(workload("coredns"));
                if !cluster.network.cilium.replaces_kube_proxy {
                    self.add_daemon_set("kube-system", "kube-proxy")?;
                }
            }
            Act::Register => {
                let live = registered(node, &self.hosts[name])?;
                self.api()?.nodes.entry(name.clone()).or_insert(live);
            }
            Act::AddLearner => {
                ensure!(
                    self.has_quorum() && !self.members.iter().any(|it| it.is_on(node)),
                    "etcd refuses the new member"
                );
                let (id, name) = (format!("{name}-{runs}"), String::new());
                self.members.push(Member { id, name, learner: true, ..Member::assumed(node) });
            }
            Act::StartEtcd => {
                let (etcd, host) = (made("etcd"), self.host(name)?);
                host.put(&manifest_path("etcd"), &etcd);
                host.member = Some(format!("{name}-{runs}"));
                self.members.iter_mut().filter(|it| it.is_on(node)).for_each(|it| it.name = name.to_string());
            }
            Act::Promote => self.members.iter_mut().filter(|it| it.is_on(node)).for_each(|it| it.learner = false),
            Act::FinishJoin => {
                self.live(name)?.labels.extend(node.control_plane.then(|| (CONTROL_PLANE_LABEL.into(), String::new())));
                self.host(name)?.has_joined = true;
            }
            Act::Stop(components) => {
                let host = self.host(name)?;
                for component in components {
                    let stopped = host.disk.files.remove(&manifest_path(component));
                    host.disk
                        .files
                        .extend(stopped.map(|file| (format!("{}/old/{component}.yaml", marks::SWAP_DIR), file)));
                }
            }
            Act::Start(components) => {
                let host = self.host(name)?;
                for component in components {
                    let manifest = host.next.get(component).map(String::as_str).or(host.disk.manifest(component));
                    let manifest = manifest.context("there is no manifest to start")?.to_owned();
                    host.put(&manifest_path(component), &manifest);
                }
                if components.contains(&"kube-apiserver") {
                    host.load_keys();
                }
                self.data_keys.extend(self.written_keys());
                ensure!(self.api_serves(&self.hosts[name]), "the control plane does not come up");
                self.stored_as = self.stored_as.max(self.hosts[name].stores_as());
            }
            Act::Switch(power) => self.host(name)?.power = power,
            Act::RemoveNodeFiles => {
                let host = self.host(name)?;
                host.disk.files.retain(|path, _| {
                    !path.starts_with("/etc/kubernetes/manifests/") && !path.starts_with("/var/lib/kubelet/")
                });
                host.disk.units.entry("kubelet".into()).or_default().active = false;
                (host.disk.has_kubelet_conf, host.disk.kubelet_name, host.has_joined) = (false, None, false);
            }
            Act::RemoveData => self.host(name)?.member = None,
            Act::RemoveKeys => self.host(name)?.disk.ca = None,
            Act::Whole(transition) => self.leave_true(transition, step, cluster, node)?,
        }
        Ok(())
    }

    /// The secrets with which the API servers that run would encrypt.
    pub(crate) fn written_keys(&self) -> BTreeSet<String> {
        self.hosts
            .values()
            .filter(|host| host.runs("kube-apiserver"))
            .filter_map(|host| host.loaded_keys.first().cloned())
            .collect()
    }

    /// Puts this run's id and key, and the hosts' keys, in their placeholders.
    fn fill(&self, text: &str) -> String {
        let text = text.replace("<captured:cluster-id>", &format!("id-{}", self.runs));
        let text = text.replace("<secret:new-encryption-key>", &format!("secret-{}", self.runs));
        let rings = self
            .hosts
            .values()
            .filter(|_| text.contains("<secret:encryption-"))
            .filter_map(|host| host.disk.key_ring());
        let secrets = Vec::from_iter(rings.flat_map(|(_, secrets)| secrets));
        secrets.iter().fold(text, |text, (key, secret)| text.replace(&format!("<secret:encryption-key{key}>"), secret))
    }
}

fn empty_api(cluster: &Cluster, via: &NodeName) -> ApiFacts {
    let kubernetes = &cluster.kubernetes;
    ApiFacts {
        via: via.clone(),
        nodes: [].into(),
        cluster_configuration: kubernetes.cluster_configuration.clone(),
        kubelet: kubernetes.kubelet.clone(),
        kube_proxy: Some(kubernetes.kube_proxy.clone()),
        kube_proxy_server: None,
        daemon_sets: Vec::new(),
        coredns: None,
        lacks_corefile: false,
        lacks_dns_service: false,
        has_token: false,
        has_dns_budget: false,
        migration: None,
        maintenance: None,
        applied: [].into(),
        releases: Vec::new(),
    }
}

fn registered(node: &Node, host: &Host) -> Result<NodeFacts> {
    let taint =
        (node.control_plane && !node.worker).then(|| json!({ "key": CONTROL_PLANE_LABEL, "effect": "NoSchedule" }));
    Ok(NodeFacts {
        kubelet: host.disk.binary("kubelet"),
        addresses: vec![node.internal_address],
        taints: serde_json::from_value(taint.into_iter().collect())?,
        ..NodeFacts::default()
    })
}
