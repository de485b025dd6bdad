//! Where each value of the finalized inventory comes from.

use serde::Serialize;
use serde_json::Value;

use crate::support::yaml::has_children;
use crate::support::yaml::tree::{Kind, NULL, Step, Tree, dotted};

#[derive(Debug, Serialize)]
pub struct Origin {
    pub path: String,
    pub value: Value,
    #[serde(flatten)]
    pub source: Source,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "origin", rename_all = "lowercase")]
pub enum Source {
    File { line: usize },
    Default,
    Derived,
}

pub fn of(finalized: &Value, merged: &Tree) -> Vec<Origin> {
    let mut origins = Vec::new();
    collect(finalized, merged, &mut Vec::new(), &mut origins);
    origins
}

fn collect<'a>(value: &'a Value, tree: &Tree, path: &mut Vec<Step<'a>>, origins: &mut Vec<Origin>) {
    let mut descend = |step, value, tree: &Tree| {
        path.push(step);
        collect(value, tree, path, origins);
        path.pop();
    };
    match value {
        _ if !has_children(value) => {
            origins.push(Origin { path: dotted(path), value: value.clone(), source: source(value, tree) })
        }
        // A map entry that enrichment has converted to `name` and `value`.
        Value::Object(entries) if tree.as_text().is_some() => entries.iter().for_each(|(key, inner)| {
            let name = Tree { kind: Kind::Scalar { text: text(inner), plain: true }, ..tree.clone() };
            descend(Step::Key(key), inner, if key == "name" { &name } else { tree });
        }),
        Value::Object(entries) => entries.iter().for_each(|(key, inner)| descend(Step::Key(key), inner, tree.get(key))),
        items => {
            for (index, item) in items.as_array().into_iter().flatten().enumerate() {
                descend(Step::Index(index), item, item_in(tree, index, item));
            }
        }
    }
}

/// Finds the source of a list item. Its index is not enough, because enrichment turns maps into lists, drops duplicates
/// and adds items.
fn item_in<'a>(tree: &'a Tree, index: usize, item: &Value) -> &'a Tree {
    let is_same = |tree: &&Tree| tree.as_text().is_some_and(|written| written.eq_ignore_ascii_case(&text(item)));
    let found = match &tree.kind {
        Kind::List(items) if has_children(item) => items.get(index),
        Kind::List(items) => items.get(index).filter(is_same).or_else(|| items.iter().find(is_same)),
        Kind::Map(entries) => item["name"].as_str().and_then(|name| entries.get(name)),
        _ => Some(tree).filter(is_same),
    };
    found.unwrap_or(&NULL)
}

/// Only a plain scalar counts as a default: defaults.yaml quotes only its templates, and generated values are never
/// plain scalars.
fn source(value: &Value, tree: &Tree) -> Source {
    match (&tree.kind, tree.line()) {
        (Kind::Null, _) if !value.is_null() => Source::Derived,
        (_, Some(line)) => Source::File { line },
        (Kind::Scalar { text: written, plain: true }, None) if *written == text(value) => Source::Default,
        (Kind::Scalar { .. }, None) => Source::Derived,
        _ => Source::Default,
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
