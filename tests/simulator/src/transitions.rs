//! What each of a plan's transitions leaves true in the world.

use crate::world::{COMPONENTS, EMULATED, Fault, Host, Power, World, manifest, retagged};
use anyhow::{Context, Result, bail, ensure};
use kubelift::model::{Cluster, Cni, ENCRYPTION_FILE, Node, NodeName, Passthrough};
use kubelift::planning::*;
use serde_json::{Value, json};
use std::rc::Rc;

impl World {
    pub(crate) fn leave_true(
        &mut self,
        transition: &Transition,
        step: &Step,
        cluster: &Cluster,
        node: &Node,
    ) -> Result<()> {
        let name = &node.name;
        match transition {
            Transition::ServersReady => {
                let mut masters = self
                    .hosts
                    .values()
                    .filter(|host| host.power == Power::On && host.has_joined && host.member.is_some());
                ensure!(masters.all(|host| self.api_serves(host)), "an API server is not ready");
            }
            Transition::Votes(node) => ensure!(self.voters().any(|it| it.name == node.as_str()), "{node} has no vote"),
            Transition::NodeReady(node) => ensure!(self.is_ready(node), "{node} is not Ready"),
            Transition::Installed(path, _) if path.starts_with("/var/cache/") => {
                self.host(name)?.disk.has_staged = true
            }
            Transition::Installed(path, version) => {
                let binary = path.rsplit('/').next().unwrap_or_default().trim_end_matches(".tar.gz");
                self.host(name)?.disk.binaries.insert(binary.into(), *version);
            }
            Transition::Finished(work) => self.host(name)?.finish(work),
            Transition::Joined => {
                ensure!(self.api()?.has_token, "there is no token to join with");
                ensure!(
                    self.hosts[name].disk.ca.is_none() && self.hosts[name].member.is_none(),
                    "the host is not clean"
                );
                self.host(name)?.put(&marks::pending(marks::JOIN), "");
            }
            Transition::Generated(version) => {
                let host = self.host(name)?;
                host.next = host.generate(&cluster.kubernetes.cluster_configuration, *version, node);
            }
            Transition::EtcdRaised(version) => {
                let host = self.host(name)?;
                let (etcd, present) =
                    host.disk.manifest("etcd").zip(host.version_of("etcd")).context("there is no etcd")?;
                host.next = [("etcd", retagged(etcd, present, present.max(*version)))].into();
            }
            Transition::Restarted(_) => {
                for work in [marks::SWAP, marks::POLICIES] {
                    self.host(name)?.finish(work);
                }
            }
            Transition::KubeletReplaced(version) => {
                let disk = &mut self.host(name)?.disk;
                ensure!(std::mem::take(&mut disk.has_staged), "no kubelet is staged");
                disk.binaries
                    .iter_mut()
                    .filter(|(name, _)| name.starts_with("kube"))
                    .for_each(|(_, it)| *it = *version);
                self.live(name)?.kubelet = Some(*version);
            }
            Transition::Retagged(version, emulated) => {
                let host = self.host(name)?;
                host.next.clear();
                for component in &COMPONENTS[1..] {
                    let mut pod: Value = serde_json::from_str(host.disk.manifest(component).context("no manifest")?)?;
                    let container = &mut pod["spec"]["containers"][0];
                    container["image"] = format!("{component}:{version}").into();
                    let flags = container["command"].as_array_mut().context("no command")?;
                    flags.retain(|flag| !flag.to_string().contains(EMULATED));
                    flags.extend(emulated.map(|minor| format!("{EMULATED}{minor}").into()));
                    host.next.insert(component, pod.to_string());
                }
            }
            Transition::Unstaged => self.host(name)?.disk.has_staged = false,
            Transition::Keepalived(runs) => {
                self.host(name)?.disk.units.entry("keepalived".into()).or_default().active = *runs
            }
            Transition::EtcdRebuilt => {
                let member = Member { id: format!("{name}-{}", self.runs), ..Member::assumed(node) };
                let host = self.host(name)?;
                ensure!(host.member.replace(member.id.clone()).is_some(), "there is no data");
                (host.is_halted, self.members) = (false, vec![member]);
                self.hosts.values_mut().filter(|it| it.disk.has_static_pod("etcd") || it.is_halted).for_each(|it| {
                    let is_member = it.member.as_ref() == self.members.first().map(|member| &member.id);
                    Rc::make_mut(it).has_joined = is_member;
                });
            }
            Transition::Retired => {
                let host = self.host(name)?;
                host.disk.files.retain(|path, _| !path.starts_with("/etc/kubernetes/manifests/"));
                host.disk.units.entry("kubelet".into()).or_default().active = false;
                host.finish(marks::SWAP);
                host.has_joined = false;
            }
            Transition::Schedulable(node) => self.uncordon(node)?,
            Transition::HostMaintained => ensure!(self.fault != Some(Fault::PackagesFail), "the package manager fails"),
            Transition::ServiceRestarted
            | Transition::PodsReplaced
            | Transition::Readdressed
            | Transition::Repaired
            | Transition::Defragmented
            | Transition::Uninstalled
            | Transition::NetworkCleared
            | Transition::Dismantled => {}
            Transition::KeysMade => self.host(name)?.trust.next = Some(self.runs),
            Transition::KeysRead => self.keys_read = self.hosts[name].trust.next,
            Transition::Rotated(stage) => self.rotate(name, *stage)?,
            Transition::KubeletRenewed => self.renew_kubelet(name)?,
            Transition::NodeMarkedRotated(Some(node)) => self.live(node)?.is_rotated = true,
            Transition::NodeMarkedRotated(None) => {
                self.api()?.nodes.values_mut().for_each(|live| live.is_rotated = false)
            }
            Transition::Maintained(node) => {
                self.api()?.maintenance.as_mut().context("there is no record")?.done.insert(node.clone());
            }
            Transition::Deleted(marks::MAINTENANCE) => self.api()?.maintenance = None,
            Transition::Restored => self.restore(cluster, node)?,
            Transition::Unmarked => *self.host(name)? = Host::bare(cluster, node),
            Transition::MemberRemoved(id) => {
                ensure!(self.has_quorum(), "etcd has no quorum");
                self.members.retain(|member| member.id != *id);
            }
            Transition::NodeDeleted(node) => drop(self.api()?.nodes.remove(node)),
            Transition::Drained(node, procedure) => {
                let live = self.live(node)?;
                (live.turn, live.cordoned, live.has_our_cordon) = (Some(*procedure), true, true);
                if self.fault == Some(Fault::DrainsFail) {
                    self.uncordon(node)?;
                    self.live(node)?.turn.take_if(|_| cluster.maintenance.after_node.is_empty());
                    bail!("the drain times out");
                }
            }
            Transition::Uncordoned(node) => {
                self.uncordon(node)?;
                self.live(node)?.turn = None;
            }
            Transition::Labelled(node) => {
                let (wanted, live) = (cluster.node(node).context("no such node")?, self.live(node)?);
                live.labels.extend(wanted.labels.clone());
                live.owned = wanted.owned();
            }
            // An init that has failed has left no cluster to ask.
            Transition::Token(false) if self.api().is_err() => {}
            Transition::Token(exists) => self.api()?.has_token = *exists,
            Transition::DnsBudgetRemoved => self.api()?.has_dns_budget = false,
            Transition::ProxyWindow(_) => drop(self.api()?),
            Transition::Recorded(version) => self.api()?.cluster_configuration["kubernetesVersion"] = json!(version),
            Transition::Applied(path) => self.take_object(name, path)?,
            Transition::Deleted(marks::MIGRATION) => {
                self.api()?.migration = None;
                for live in self.api()?.nodes.values_mut() {
                    live.labels.retain(|key, _| !key.starts_with("io.cilium.migration/"));
                    live.proved = None;
                }
            }
            Transition::Deleted(name) => self.api()?.daemon_sets.retain(|set| set.name != *name),
            Transition::Released(release) => self.release(step, release)?,
            Transition::NetworkRemoved(cni) => {
                self.api()?.releases.retain(|release| release.chart != cni.chart_name());
                self.api()?.daemon_sets.retain(|set| !set.name.starts_with(cni.key()));
            }
            Transition::Switched(node, label, true) => {
                drop(self.live(node)?.labels.insert((*label).into(), "true".into()))
            }
            Transition::Switched(node, label, false) => drop(self.live(node)?.labels.remove(*label)),
            Transition::Proved(node, stage) => self.live(node)?.proved = stage.map(String::from),
            Transition::Begun(_)
            | Transition::Stopped
            | Transition::Initialized
            | Transition::Withdrawn
            | Transition::Rebooted
            | Transition::Cleared => {
                bail!("{transition:?} is several acts")
            }
        }
        Ok(())
    }

    fn uncordon(&mut self, name: &NodeName) -> Result<()> {
        let live = self.live(name)?;
        (live.cordoned, live.has_our_cordon) = (false, false);
        Ok(())
    }

    pub(crate) fn api(&mut self) -> Result<&mut ApiFacts> {
        let is_up = self.hosts.values().any(|host| self.api_serves(host));
        self.store.as_mut().filter(|_| is_up).context("the API is down")
    }

    pub(crate) fn live(&mut self, name: &NodeName) -> Result<&mut NodeFacts> {
        self.api()?.nodes.get_mut(name).with_context(|| format!("there is no Node {name}"))
    }

    pub(crate) fn start_kubelet(
        &mut self,
        name: &NodeName,
        manifests: Vec<(&str, String)>,
        settings: &Passthrough,
    ) -> Result<()> {
        let settings = json!(self.store.as_ref().map_or(settings, |api| &api.kubelet)).to_string();
        let host = self.host(name)?;
        manifests.iter().for_each(|(component, manifest)| host.put(&manifest_path(component), manifest));
        host.put("/var/lib/kubelet/config.yaml", &settings);
        host.disk.units.entry("kubelet".into()).or_default().active = true;
        (host.disk.has_kubelet_conf, host.disk.kubelet_name, host.is_halted) = (true, Some(name.clone()), false);
        host.load_keys();
        Ok(())
    }

    fn restore(&mut self, cluster: &Cluster, node: &Node) -> Result<()> {
        let (backup, runs) = (self.backup.clone().context("there is no backup")?, self.runs);
        let member = |node: &Node| Member { id: format!("{}-{runs}", node.name), ..Member::assumed(node) };
        (self.members, self.store) = (cluster.masters().map(member).collect(), Some(ApiFacts::clone(&backup)));
        self.stored_as = None;
        let made =
            COMPONENTS.map(|it| (it, manifest(it, &backup.cluster_configuration, cluster.kubernetes.version, node)));
        if let Some(keys) = self.backed_up_keys.clone() {
            self.host(&node.name)?.put(ENCRYPTION_FILE, &keys);
        }
        self.start_kubelet(&node.name, made.into(), &backup.kubelet)?;
        let host = self.host(&node.name)?;
        [
            marks::INIT,
            marks::JOIN,
            marks::RESET,
            marks::POLICIES,
            marks::SWAP,
            marks::APPLY,
            marks::CERTIFICATES,
            marks::QUORUM,
        ]
        .into_iter()
        .for_each(|it| host.finish(it));
        (host.member, host.has_joined) = (Some(member(node).id), true);
        Ok(())
    }

    pub(crate) fn add_daemon_set(&mut self, namespace: &str, name: &str) -> Result<()> {
        let sets = &mut self.api()?.daemon_sets;
        sets.retain(|set| set.name != name);
        sets.push(Workload { namespace: namespace.into(), name: name.into(), ..Workload::default() });
        Ok(())
    }

    fn file(&self, on: &NodeName, path: &str) -> Result<&str> {
        self.hosts[on].disk.content(path).with_context(|| format!("{path} was never written"))
    }

    fn take_object(&mut self, on: &NodeName, path: &str) -> Result<()> {
        let name = path.rsplit('/').next().unwrap_or_default().trim_end_matches(".yaml");
        if name == marks::PROBE {
            return self.add_daemon_set(name, name);
        }
        let (object, api): (Value, _) = (serde_yaml::from_str(self.file(on, path)?)?, self.api()?);
        let document =
            || object["data"].as_object().and_then(|data| data.values().next()?.as_str()).unwrap_or_default();
        match name {
            "cluster-id" => api.applied = serde_json::from_value(object["metadata"]["annotations"].clone())?,
            "kubeadm-config" => api.cluster_configuration = serde_yaml::from_str(document())?,
            "kubelet-config" => api.kubelet = serde_yaml::from_str(document())?,
            "kube-proxy" => api.kube_proxy = serde_yaml::from_str(document())?,
            marks::MIGRATION => api.migration = serde_json::from_str(document())?,
            marks::MAINTENANCE => {
                let request = serde_json::from_value(object["data"]["request"].clone())?;
                api.maintenance = Some(MaintenanceRecord { request, arguments: None, done: [].into() });
            }
            _ => {}
        }
        Ok(())
    }

    fn release(&mut self, step: &Step, [namespace, name, version, digest]: &[String; 4]) -> Result<()> {
        let Op::Release { dir, .. } = &step.op else { bail!("only Helm makes a release") };
        let cni = Cni::of_key(name);
        let release = Release {
            namespace: namespace.clone(),
            name: name.clone(),
            status: "deployed".into(),
            digest: Some(digest.clone()),
            is_cni: true,
            chart: cni.map_or(name.as_str(), |cni| cni.chart_name()).into(),
            chart_version: version.clone(),
            values: serde_yaml::from_str(self.file(&step.on, &format!("{dir}/values.yaml"))?)?,
            ..Release::default()
        };
        self.api()?.releases.retain(|other| other.name != *name);
        self.api()?.releases.push(release);
        self.add_daemon_set(namespace, if cni == Some(Cni::Calico) { "calico-node" } else { name })
    }
}

impl Host {
    pub(crate) fn finish(&mut self, work: &str) {
        self.disk.files.remove(&marks::pending(work));
        match work {
            "haproxy" | "keepalived" | "containerd" => {
                _ = self.disk.units.insert(work.into(), Unit { active: true, enabled: true })
            }
            "kubelet-unit" => {
                _ = self.disk.units.insert("kubelet".into(), Unit { active: self.disk.has_kubelet_conf, enabled: true })
            }
            "hosts" => {
                let names = self.disk.content("/etc/kubelift/hosts").unwrap_or_default().to_owned();
                self.put("/etc/hosts", &names);
            }
            marks::SWAP => self.next.clear(),
            marks::CA_ROTATION | marks::TOKEN_KEY_ROTATION => self.trust.next = None,
            _ => {}
        }
    }
}
