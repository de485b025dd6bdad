//! One node together with what is known of its host.

use std::net::IpAddr;

use crate::facts::{Damage, Facts, HostFacts, marks};
use crate::model::{Cluster, Node, NodeName};
use crate::plan::{Step, Transition, Write};
use crate::support::shell::Script;
use crate::support::{redact, secrets};

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub cluster: &'a Cluster,
    pub facts: &'a Facts,
    pub node: &'a Node,
    pub host: &'a HostFacts,
}

impl<'a> Target<'a> {
    /// Every node whose host could be observed.
    pub fn all(cluster: &'a Cluster, facts: &'a Facts) -> impl Iterator<Item = Self> + Clone {
        facts.hosts_of(cluster).map(move |(node, host)| Self { cluster, facts, node, host })
    }

    /// The inventory's control planes whose hosts have answered. Unlike `all`, this is cheap enough to call for each node.
    pub fn masters(cluster: &'a Cluster, facts: &'a Facts) -> impl Iterator<Item = Self> + Clone {
        facts.masters_of(cluster).map(move |(node, host)| Self { cluster, facts, node, host })
    }

    pub fn name(self) -> &'a NodeName {
        &self.node.name
    }

    /// containerd's settings for this node, as the inventory has them.
    pub fn containerd(self) -> &'a toml::Table {
        self.cluster.containerd.config_of(self.node)
    }

    pub fn has_external_etcd(self) -> bool {
        self.facts.has_external_etcd(self.cluster)
    }

    pub fn damage(self) -> Damage {
        self.facts.damage(self.cluster, self.node)
    }

    /// Those of `components` that a control plane of this cluster has.
    pub fn among<'c>(self, components: &[&'c str]) -> Vec<&'c str> {
        components.iter().copied().filter(|name| *name != "etcd" || !self.has_external_etcd()).collect()
    }

    /// The directory that the host uses, or the inventory's if the host has none yet.
    pub fn certificates_dir(self) -> &'a str {
        self.host.certificates_dir.as_deref().unwrap_or(self.cluster.kubernetes.certificates_dir())
    }

    /// In a dual-stack cluster, the host's first address of the other family on the interface of its
    /// `internal_address`.
    pub fn second_address(self) -> Option<IpAddr> {
        let floats = |ip: &IpAddr| self.cluster.endpoint.virtual_ips.iter().any(|virtual_ip| virtual_ip.ip == *ip);
        let mut own = self.host.network.beside(self.node.internal_address).filter(|ip| !floats(ip));
        own.next().filter(|_| self.cluster.kubernetes.is_dual_stack())
    }

    pub fn etcd_dir(self) -> &'a str {
        self.host.etcd_dir.as_deref().unwrap_or(self.cluster.kubernetes.etcd_dir())
    }

    /// Runs `script`, then removes the pending marker of `work` and the saved previous files, which may hold old
    /// secrets.
    pub fn finish(self, work: &str, title: impl Into<String>, script: Script) -> Step {
        self.run(
            title,
            script.command(["rm", "-f", &marks::pending(work)]).command(["rm", "-rf", &marks::loaded(work)]),
        )
        .leaves(Transition::Finished(work.into()))
    }

    pub fn run(self, title: impl Into<String>, script: Script) -> Step {
        Step::run(title, self.name(), script)
    }

    /// `None` if the host already has the file with this content.
    pub fn write(self, file: Write) -> Option<Step> {
        let existing = self.host.files.get(&file.path);
        let wanted = secrets::fill(&self.cluster.secrets, &file.content).ok();
        if existing.is_some_and(|old| Some(&old.content) == wanted.as_ref() && (old.private || !file.private)) {
            return None;
        }
        let previous =
            existing.filter(|old| !old.private && !file.private).map(|old| redact::lines(&old.content, &file.content));
        Some(Step::write(self.name(), Write { previous, ..file }))
    }

    /// Writes the `files` that differ, and then runs `load`. `load` also runs if it is `due` for another reason, or if
    /// an earlier run was interrupted between writing and loading.
    pub fn configure(
        self,
        work: &str,
        files: impl IntoIterator<Item = Write>,
        due: bool,
        title: &str,
        load: Script,
    ) -> Vec<Step> {
        let marker = marks::pending(work);
        let marked = |file: Write| self.write(Write { marker: Some(marker.clone()), ..file });
        let mut steps: Vec<Step> = files.into_iter().filter_map(marked).collect();
        if due || !steps.is_empty() || self.host.needs_reload(work) {
            steps.push(self.finish(work, title, load));
        }
        steps
    }
}
