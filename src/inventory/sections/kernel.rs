//! `services.sysctl` and `services.modprobe`.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::packages::{FAMILIES, family_keys};
use super::scope::Roster;
use crate::inventory::yaml::field::Field;
use crate::model::{Kubernetes, Node, OsFamily, Scope, Scoped, Sysctl, is_word};

/// With `protectKernelDefaults`, the kubelet starts only if these sysctls have exactly these values. Without it, the
/// kubelet sets them.
const KUBELET_SYSCTLS: [(&str, &str); 6] = [
    ("vm.overcommit_memory", "1"),
    ("vm.panic_on_oom", "0"),
    ("kernel.panic", "10"),
    ("kernel.panic_on_oops", "1"),
    ("kernel.keys.root_maxkeys", "1000000"),
    ("kernel.keys.root_maxbytes", "25000000"),
];

pub fn sysctls(
    section: &Field,
    roster: &Roster,
    nodes: &[Node],
    kubernetes: Option<&Kubernetes>,
) -> Vec<Scoped<Sysctl>> {
    let mut sysctls = written(section, roster);
    let protects = |node: &Node| {
        kubernetes.is_some_and(|it| it.kubelet_setting(node, "protectKernelDefaults").is_some_and(|on| *on == true))
    };
    for (name, value) in KUBELET_SYSCTLS {
        let own = sysctls.iter().find(|sysctl| sysctl.item.name.replace('/', ".") == name);
        let (set, unset): (Vec<_>, Vec<_>) = nodes
            .iter()
            .filter(|node| node.runs_kubernetes())
            .partition(|node| own.is_some_and(|own| own.scope.holds(node)));
        if let Some(own) = own.filter(|own| own.item.value != value && !set.is_empty()) {
            let field = section
                .entries()
                .into_iter()
                .find(|(key, _)| *key == own.item.name)
                .map_or(section.clone(), |(_, field)| field);
            match set.into_iter().any(protects) {
                true => {
                    field.unfit(format!("with protectKernelDefaults the kubelet does not start unless this is {value}"))
                }
                false => field.warn(format!("the kubelet sets this to {value} whenever it starts")),
            }
        }
        let scope = Scope {
            nodes: unset.into_iter().filter(|node| protects(node)).map(|node| node.name.clone()).collect(),
            ..Scope::default()
        };
        sysctls.extend(
            (!scope.nodes.is_empty())
                .then(|| Scoped { scope, item: Sysctl { name: name.into(), value: value.into() } }),
        );
    }
    sysctls
}

fn written(section: &Field, roster: &Roster) -> Vec<Scoped<Sysctl>> {
    let sysctl = |(name, field): (&str, Field)| {
        if !is_word(name, "._-/") || name.contains("..") || name.starts_with(['.', '/']) {
            field.fail_key("expected a kernel parameter, such as net.ipv4.ip_forward");
        }
        let (value, scope) = setting(field, "value", roster)?;
        Some(Scoped { scope, item: Sysctl { name: name.to_owned(), value: value.line()?.to_owned() } })
    };
    section.entries().into_iter().filter_map(sysctl).collect()
}

pub fn modules(section: Field, roster: &Roster) -> BTreeMap<OsFamily, Vec<Scoped<String>>> {
    let section = section.keys(&family_keys(), &[]);
    let of_family = |(family, key, releases): (OsFamily, &'static str, &[&'static str])| {
        let mut modules = IndexMap::<&str, Scope>::new();
        for item in [key].iter().chain(releases).flat_map(|key| section.get(key).items()) {
            let Some((name, scope)) = setting(item, "modulename", roster) else { continue };
            if let Some(name) = name.text_if(|name| is_word(name, "_-"), "a kernel module's name") {
                modules.entry(name).or_default().widen(scope);
            }
        }
        (family, modules.into_iter().map(|(name, scope)| Scoped { scope, item: name.to_owned() }).collect())
    };
    FAMILIES.into_iter().map(of_family).collect()
}

/// Reads either a bare value, which applies to every node, or a map with the value under `key`. `None` with `install:
/// false`.
fn setting<'a>(field: Field<'a>, key: &'a str, roster: &Roster) -> Option<(Field<'a>, Scope)> {
    let field = field.of_any_form();
    if !field.is_map() {
        return Some((field.required("give it a value"), Scope::EVERY_NODE));
    }
    let field = field.keys(&[key, "groups", "pools", "nodes", "install"], &[]);
    let scope = roster.scope(&field, Scope::EVERY_NODE);
    field.get("install").flag().unwrap_or(true).then(|| (field.get(key).required("give it a value"), scope))
}
