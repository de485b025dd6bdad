//! Merges an inventory over the defaults.

use std::mem::take;

use crate::support::yaml::tree::{Entries, Kind, Tree};

/// Lists of `name` and `value` in which an item replaces only the default of the same name.
const MERGED_BY_NAME: [&str; 2] = ["extraArgs", "extraEnvs"];

/// Maps merge by key, an empty value keeps the default, and anything else replaces it.
pub fn merge(default: Tree, user: Tree) -> Tree {
    merge_under("", default, user)
}

fn merge_under(key: &str, default: Tree, user: Tree) -> Tree {
    let kind = match user.kind {
        Kind::Null if !default.is_null() => return default,
        Kind::Map(entries) => {
            let mut merged = if let Kind::Map(defaults) = default.kind { defaults } else { Entries::new() };
            for (key, value) in entries {
                let place = merged.entry(key.clone()).or_default();
                *place = merge_under(&key, take(place), value);
            }
            Kind::Map(merged)
        }
        Kind::List(items) => Kind::List(merge_list(key, default.kind, items)),
        other => other,
    };
    Tree { kind, origin: user.origin }
}

/// Only the first well-formed marker is used. Any other stays in the tree, where it is reported.
fn merge_list(key: &str, default: Kind, items: Vec<Tree>) -> Vec<Tree> {
    let mut items: Vec<Tree> = items.into_iter().map(|item| merge(Tree::default(), item)).collect();
    let by_name = MERGED_BY_NAME.contains(&key);
    let mut defaults = match default {
        Kind::List(defaults) => defaults,
        Kind::Map(entries) if by_name => entries.into_iter().map(named_item).collect(),
        _ => Vec::new(),
    };
    if by_name {
        defaults.retain(|default| items.iter().all(|item| item.get("name").as_text() != default.get("name").as_text()));
    }
    match items.iter().enumerate().find_map(|(index, item)| Some((index, marker(item)?))) {
        Some((index, Marker::Merge)) => drop(items.splice(index..=index, defaults)),
        Some((index, Marker::Replace)) => drop(items.remove(index)),
        None if by_name => drop(items.splice(0..0, defaults)),
        None => {}
    }
    items
}

enum Marker {
    Merge,
    Replace,
}

fn marker(item: &Tree) -> Option<Marker> {
    match (&item.kind, item.get("<<").as_text()?) {
        (Kind::Map(entries), "merge") if entries.len() == 1 => Some(Marker::Merge),
        (Kind::Map(entries), "replace") if entries.len() == 1 => Some(Marker::Replace),
        _ => None,
    }
}

fn named_item((name, value): (String, Tree)) -> Tree {
    Kind::Map(Entries::from([("name".to_owned(), Tree::text(name)), ("value".to_owned(), value)])).into()
}
