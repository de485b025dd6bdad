//! `scheduling_policies`.

use std::collections::HashMap;

use serde_json::Value;

use super::nodes::unique;
use crate::inventory::yaml::field::Field;
use crate::manifest::scheduling::{self, Namespaces, Policy, Rules};
use crate::manifest::selector::Selector;
use crate::model::is_dns_name;

const RULES: [&str; 4] = ["affinity", "nodeSelector", "tolerations", "schedulerName"];

pub fn read(list: &Field) -> Vec<Policy> {
    let mut names = HashMap::new();
    let policy = |item: Field| {
        let item = item.keys(&[&["name", "namespaces", "podSelector"][..], &RULES].concat(), &[]);
        let name = item.get("name").required("policies apply in the order of their names").line();
        let listed = item.get("namespaces").items();
        let listed =
            listed.iter().filter_map(|name| name.text_if(is_dns_name, "a namespace's name")).map(str::to_owned);
        let namespaces = match item.get("namespaces").is_set() {
            true => Namespaces::Named(listed.collect()),
            false => Namespaces::Labelled(Selector::default()),
        };
        let pods = item.get("podSelector");
        let selected = if pods.is_set() { scheduling::selector(pods.tree.to_json()) } else { Ok(Selector::default()) };
        let pods = selected.map_err(|error| pods.fail_key(error)).ok();
        // Each is read alone first, so that its error has its own line.
        let given = RULES.map(|key| (key, item.get(key).tree.to_json()));
        given.iter().for_each(|entry| {
            drop(Rules::read(Value::from_iter([entry.clone()])).map_err(|error| item.get(entry.0).fail_key(error)))
        });
        unique(&mut names, name?.to_owned(), item.get("name"));
        Some(Policy {
            name: name?.to_owned(),
            namespaces,
            pods: pods?,
            rules: Rules::read(Value::from_iter(given)).ok()?,
        })
    };
    list.items().into_iter().filter_map(policy).collect()
}
