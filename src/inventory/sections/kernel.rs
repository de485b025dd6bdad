//! `services.sysctl` and `services.modprobe`.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::packages::{FAMILIES, family_keys};
use super::scope::Roster;
use crate::inventory::yaml::field::Field;
use crate::model::{OsFamily, Scope, Scoped, Sysctl, is_word};

pub fn sysctls(section: &Field, roster: &Roster) -> Vec<Scoped<Sysctl>> {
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

/// A bare value for every node, or a map that holds it under `key`. `None` with `install: false`.
fn setting<'a>(field: Field<'a>, key: &'a str, roster: &Roster) -> Option<(Field<'a>, Scope)> {
    let field = field.of_any_form();
    if !field.is_map() {
        return Some((field.required("give it a value"), Scope::EVERY_NODE));
    }
    let field = field.keys(&[key, "groups", "nodes", "install"], &[]);
    let scope = roster.scope(&field, Scope::EVERY_NODE);
    field.get("install").flag().unwrap_or(true).then(|| (field.get(key).required("give it a value"), scope))
}
