//! KubeMarine's procedure file for an upgrade.

use std::path::Path;

use super::InventoryErrors;
use super::sections::kubeadm;
use super::yaml::encoding;
use super::yaml::field::{Field, Notes};
use crate::model::{NodeName, Version};
use crate::support::yaml::parse;

const KEYS: [&str; 5] = ["upgrade_plan", "upgrade_nodes", "disable-eviction", "grace_period", "drain_timeout"];

#[derive(Debug, Clone)]
pub struct UpgradeProcedure {
    /// In ascending order, and never empty.
    pub plan: Vec<Version>,
    pub disable_eviction: bool,
    /// In seconds.
    pub grace_period: Option<u32>,
    /// In seconds.
    pub drain_timeout: Option<u32>,
    /// Empty for all nodes.
    pub nodes: Vec<NodeName>,
    /// The keys that are accepted but not applied.
    pub warnings: Vec<String>,
}

impl UpgradeProcedure {
    pub fn read(path: &Path) -> Result<UpgradeProcedure, InventoryErrors> {
        let text = encoding::decode(path, &encoding::read(path)?)?;
        let tree = parse::document(path, &text)?;
        let notes = Notes::default();
        let root = Field::root(&tree, &notes);
        // A key that is a version holds the settings for the upgrade to that version.
        let steps = root.entries().into_iter().map(|(key, _)| key).filter(|key| key.parse::<Version>().is_ok());
        let unapplied: Vec<&str> = steps.chain(["prepull_group_size"]).collect();
        let root = root.keys(&KEYS, &unapplied);
        let name = |item: &Field| match item.is_map() {
            true => item.get("name").required("name the node").parse(),
            false => item.parse(),
        };
        let procedure = UpgradeProcedure {
            plan: plan(&root.get("upgrade_plan")),
            disable_eviction: root.get("disable-eviction").flag().unwrap_or(false),
            grace_period: root.get("grace_period").number(0..=u32::MAX),
            drain_timeout: root.get("drain_timeout").number(0..=u32::MAX),
            nodes: root.get("upgrade_nodes").items().iter().filter_map(name).collect(),
            warnings: notes.warnings.take().into_iter().collect(),
        };
        notes.to_result(path, Some(procedure))
    }
}

fn plan(list: &Field) -> Vec<Version> {
    let items = list.items();
    if items.is_empty() {
        list.fail("missing; list the versions to go through, as in `upgrade_plan: [v1.34.3]`");
    }
    let mut plan = Vec::new();
    for item in items {
        match (kubeadm::version(&item), plan.last()) {
            (Some(version), Some(last)) if version <= *last => {
                item.fail(format!("not newer than {last} before it; list the versions in ascending order"))
            }
            (version, _) => plan.extend(version),
        }
    }
    plan
}
