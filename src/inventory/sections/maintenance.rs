//! `maintenance`: how nodes are drained, and the operator's hooks that run before and after each node.

use std::path::Path;

use crate::inventory::yaml::field::Field;
use crate::model::{BudgetName, Hook, LocalScript, Maintenance, is_dns_name};

const HOOK_SECONDS: u32 = 600;

pub fn read(section: Field, dir: &Path) -> Maintenance {
    let section = section.keys(&["drain", "before_node", "after_node", "healthy"], &[]);
    let drain = section.get("drain").keys(&["timeout", "delete_despite_budget", "surge"], &[]);
    let hooks = |key| section.get(key).items().into_iter().filter_map(|item| hook(item, dir)).collect();
    Maintenance {
        drain_seconds: drain.get("timeout").seconds(),
        delete_despite: drain.get("delete_despite_budget").items().iter().filter_map(budget).collect(),
        forbids_surge: drain.get("surge").flag() == Some(false),
        allows_pod_loss: false,
        before_node: hooks("before_node"),
        after_node: hooks("after_node"),
        healthy: hooks("healthy"),
        has_fixed_node_order: false,
    }
}

fn budget(field: &Field) -> Option<BudgetName> {
    let parts = field.text()?.split_once('/').filter(|(namespace, name)| is_dns_name(namespace) && is_dns_name(name));
    let name = parts.map(|(namespace, name)| BudgetName { namespace: namespace.into(), name: name.into() });
    name.or_else(|| field.refuse("expected NAMESPACE/BUDGET, such as db/pg-primary"))
}

fn hook(item: Field, dir: &Path) -> Option<Hook> {
    let item = item.keys(&["run", "where", "timeout"], &[]);
    let on_node = item.get("where").one_of(&["local", "node"]) == Some("node");
    let seconds = item.get("timeout").seconds().unwrap_or(HOOK_SECONDS);
    let run = item.get("run").required("name a script, as in `run: ./silence.sh`");
    let line = run.text_if(|text| !text.trim().is_empty(), "a command")?;
    let program = shlex::Shlex::new(run.revealed().unwrap_or_default()).next().filter(|word| word.starts_with("./"));
    let program = program.unwrap_or_default();
    let script = program.strip_prefix("./").map(|name| LocalScript::read(dir.join(name)));
    if on_node && script.is_some() && program.split('/').any(|part| part == "..") {
        run.fail("a script for the node has to lie within the inventory's directory");
    }
    // A missing script must not block a backup or a restore. Outside strict validation, only a plan that needs the
    // script refuses.
    if run.is_strict() && script.as_ref().is_some_and(|script| script.digest.is_none()) {
        run.fail(format!("cannot read {program}; a relative path starts at the inventory's directory"));
    }
    Some(Hook { line: line.into(), program, on_node, seconds, script })
}
