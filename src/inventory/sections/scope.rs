//! Roles, and the `groups`, `pools` and `nodes` selectors.

use std::collections::BTreeSet;

use super::pools::Pools;
use crate::inventory::yaml::field::Field;
use crate::model::{NodeName, Scope, Scoped};
use crate::support::yaml::error::suggest;

/// Past this many nodes, looking for the nearest name to each wrong one would take too long.
const MOST_SUGGESTIONS: usize = 500;

impl Scope {
    pub(crate) const CONTROL_PLANES: Scope = Scope::roles(true, false, false);
    pub(crate) const KUBERNETES: Scope = Scope::roles(true, true, false);
    pub(crate) const EVERY_NODE: Scope = Scope::roles(true, true, true);

    const fn roles(control_plane: bool, worker: bool, balancer: bool) -> Scope {
        Scope { control_plane, worker, balancer, pools: Vec::new(), nodes: Vec::new() }
    }

    pub(crate) fn add_role(&mut self, role: &str) {
        self.control_plane |= matches!(role, "control-plane" | "master");
        self.worker |= role == "worker";
        self.balancer |= role == "balancer";
    }

    pub(crate) fn widen(&mut self, other: Scope) {
        self.control_plane |= other.control_plane;
        self.worker |= other.worker;
        self.balancer |= other.balancer;
        self.pools.extend(other.pools);
        self.nodes.extend(other.nodes);
    }
}

pub fn roles(field: &Field) -> Scope {
    let mut scope = Scope::default();
    for role in field.items().iter().filter_map(|role| role.one_of(&["control-plane", "master", "worker", "balancer"]))
    {
        scope.add_role(role);
    }
    scope
}

/// The pools, and the names of all nodes, including nodes whose entry has an error.
pub struct Roster<'a> {
    names: BTreeSet<&'a str>,
    pub pools: Pools<'a>,
}

impl<'a> Roster<'a> {
    pub fn new(root: &Field<'a>) -> Roster<'a> {
        let names = root.get("nodes").items().iter().filter_map(|node| node.tree.get("name").as_text()).collect();
        Roster { names, pools: Pools::read(&root.get("pools")) }
    }

    pub fn name(&self, field: &Field) -> Option<NodeName> {
        let name = field.text()?;
        if self.names.contains(name) {
            return field.parse();
        } else if self.names.len() > MOST_SUGGESTIONS {
            return field.refuse("no node has this name; use one from `nodes`");
        }
        field.refuse(format!("no node has this name; {}", suggest(name, &Vec::from_iter(self.names.iter().copied()))))
    }

    /// The nodes that a setting selects, or `default` where it has no selector.
    pub fn scope(&self, setting: &Field, default: Scope) -> Scope {
        let selectors = [["groups", "pools", "nodes"], ["group", "pool", "node"]];
        if !selectors.as_flattened().iter().any(|key| setting.get(key).is_set()) {
            return default;
        }
        let [mut scope, in_the_singular] = selectors.map(|keys| self.selected(setting, keys));
        scope.widen(in_the_singular);
        scope
    }

    /// The nodes that `setting` selects, given the keys under which it lists roles, pools and node names.
    pub fn selected(&self, setting: &Field, [groups, pools, nodes]: [&'static str; 3]) -> Scope {
        Scope {
            pools: setting
                .get(pools)
                .items()
                .iter()
                .filter_map(|name| Some(self.pools.named(name)?.0.to_owned()))
                .collect(),
            nodes: setting.get(nodes).items().iter().filter_map(|name| self.name(name)).collect(),
            ..roles(&setting.get(groups))
        }
    }

    /// One component's patches, in the order in which they apply. A pool's `kubelet` is a patch that comes first.
    pub fn patches(&self, services: &Field<'a>, component: &'a str, default: &Scope) -> Vec<Scoped<Field<'a>>> {
        let of_pools = self.pools.settings("kubelet").filter(|_| component == "kubelet");
        let of_pools = of_pools.map(|(name, item)| Scoped { scope: Scope::of_pool(name), item });
        let written = services.get("kubeadm_patches").get(component).items().into_iter().map(|entry| {
            let entry = entry.keys(&["patch", "groups", "pools", "nodes"], &[]);
            let item = entry.get("patch").required("give the flags or settings to change");
            Scoped { scope: self.scope(&entry, default.clone()), item }
        });
        of_pools.chain(written).collect()
    }
}
