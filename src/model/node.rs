//! One node of the inventory, and the settings that apply to only some nodes.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::{Host, NodeName, Taint};

pub const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";

pub const WORKER_LABEL: &str = "node-role.kubernetes.io/worker";

#[derive(Debug, Clone)]
pub struct Node {
    pub name: NodeName,
    pub control_plane: bool,
    pub worker: bool,
    pub balancer: bool,
    /// Its key under `pools`.
    pub pool: Option<String>,
    /// Where cluster traffic goes.
    pub internal_address: IpAddr,
    /// Where operators reach the node: `address`, else the internal one.
    pub address: Host,
    pub login: Login,
    /// The inventory's labels, and the worker role label.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Written with a trailing `-`: taints that must not be on the node.
    pub removed_taints: Vec<Taint>,
}

/// How SSH reaches a node. What is `None` is left to the operator's ssh configuration.
#[derive(Debug, Clone)]
pub struct Login {
    pub host: Host,
    pub port: Option<u16>,
    pub username: Option<String>,
    /// A secret's marker.
    pub password: Option<String>,
    pub keyfile: Option<PathBuf>,
    pub known_hosts: Option<PathBuf>,
    pub timeout: Duration,
    pub gateway: Option<Box<Login>>,
}

/// A setting with the nodes that its `groups`, `pools` and `nodes` select.
#[derive(Debug, Clone)]
pub struct Scoped<T> {
    pub scope: Scope,
    pub item: T,
}

#[derive(Debug, Clone, Default)]
pub struct Scope {
    pub control_plane: bool,
    pub worker: bool,
    pub balancer: bool,
    pub pools: Vec<String>,
    pub nodes: Vec<NodeName>,
}

impl Node {
    pub fn runs_kubernetes(&self) -> bool {
        self.control_plane || self.worker
    }

    pub fn is_only_a_worker(&self) -> bool {
        self.worker && !self.control_plane && !self.balancer
    }

    pub fn roles(&self) -> impl Iterator<Item = &'static str> {
        let roles = [("control-plane", self.control_plane), ("worker", self.worker), ("balancer", self.balancer)];
        roles.into_iter().filter_map(|(role, held)| held.then_some(role))
    }

    /// The labels and taints that the inventory sets, in the form in which an annotation on the Node lists them.
    pub fn owned(&self) -> String {
        let labels = self.labels.keys().filter(|key| *key != WORKER_LABEL).cloned();
        let taints = self.taints.iter().map(|taint| Taint { value: None, ..taint.clone() }.to_string());
        labels.chain(taints).collect::<Vec<_>>().join(",")
    }

    /// Those of `settings` that apply to this node.
    pub fn select<'a, T>(&'a self, settings: &'a [Scoped<T>]) -> impl Iterator<Item = &'a T> {
        settings.iter().filter(|setting| setting.scope.holds(self)).map(|setting| &setting.item)
    }
}

impl Scope {
    pub fn of_pool(name: &str) -> Self {
        Self { pools: vec![name.to_owned()], ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        !(self.control_plane || self.worker || self.balancer) && self.pools.is_empty() && self.nodes.is_empty()
    }

    pub fn holds(&self, node: &Node) -> bool {
        (self.control_plane && node.control_plane)
            || (self.worker && node.worker)
            || (self.balancer && node.balancer)
            || node.pool.as_ref().is_some_and(|pool| self.pools.contains(pool))
            || self.nodes.contains(&node.name)
    }
}
