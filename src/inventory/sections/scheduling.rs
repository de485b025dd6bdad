//! `scheduling_policies`.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::nodes::unique;
use crate::inventory::yaml::field::Field;
use crate::manifest::scheduling::{self, Namespaces, Policy, Rules, admission};
use crate::manifest::selector::Selector;
use crate::model::{Version, is_dns_name, minors};

const RULES: [&str; 4] = ["affinity", "nodeSelector", "tolerations", "schedulerName"];

pub fn read(list: &Field, dir: &Path) -> Vec<Policy> {
    let mut names = HashMap::new();
    let of_item = |item: Field| {
        let is_enforced = item.get("enforce").flag() == Some(true);
        let policies = match item.get("file").local_path(dir) {
            Some(path) => of_kupid(&item.keys(&["file", "enforce"], &[]).get("file"), &path),
            None => Vec::from_iter(written(item, &mut names)),
        };
        policies.into_iter().map(move |policy| Policy { is_enforced, ..policy })
    };
    list.items().into_iter().flat_map(of_item).collect()
}

/// The API server flags that enforced policies need, each with the item to add to that flag's list.
pub fn flags(list: &Field, policies: &[Policy], version: Version) -> Vec<(&'static str, String)> {
    let (beta, stable) = minors::ADMISSION_POLICIES_FROM;
    for field in
        list.items().iter().map(|item| item.get("enforce")).filter(|it| version.minor < beta && it.flag() == Some(true))
    {
        field.unfit(format!(
            "this needs MutatingAdmissionPolicy, which Kubernetes has from 1.{beta}; run `kubelift upgrade` first"
        ));
    }
    let flags = [("feature-gates", admission::GATE.into()), ("runtime-config", admission::api_version(beta))];
    let is_needed = (beta..stable).contains(&version.minor) && policies.iter().any(|policy| policy.is_enforced);
    flags.into_iter().filter(|_| is_needed).collect()
}

fn of_kupid(field: &Field, path: &Path) -> Vec<Policy> {
    let text = crate::inventory::read_text(path).map_err(|errors| errors.to_string());
    let read = text.and_then(|text| Policy::all_of_kupid(&text, "default"));
    let (policies, warnings) = read.map_err(|error| field.fail(error)).unwrap_or_default();
    warnings.into_iter().for_each(|warning| field.warn(warning));
    policies
}

fn written(item: Field, names: &mut HashMap<String, String>) -> Option<Policy> {
    let item = item.keys(&[&["name", "namespaces", "podSelector", "enforce", "file"][..], &RULES].concat(), &[]);
    let name = item.get("name").required("name the policy, because policies apply in the order of their names").line();
    let listed = item.get("namespaces").items();
    let listed = listed.iter().filter_map(|name| name.text_if(is_dns_name, "a namespace's name")).map(str::to_owned);
    let namespaces = match item.get("namespaces").is_set() {
        true => Namespaces::Named(listed.collect()),
        false => Namespaces::Labelled(Selector::default()),
    };
    let pods = item.get("podSelector");
    let selected = if pods.is_set() { scheduling::selector(pods.tree.to_json()) } else { Ok(Selector::default()) };
    let pods = selected.map_err(|error| pods.fail_key(error)).ok();
    // Each rule is parsed alone first, so that its error is reported on its own line.
    let given = RULES.map(|key| (key, item.get(key).tree.to_json()));
    given.iter().for_each(|entry| {
        drop(Rules::read(Value::from_iter([entry.clone()])).map_err(|error| item.get(entry.0).fail_key(error)))
    });
    unique(names, name?.to_owned(), item.get("name"));
    Some(Policy {
        name: name?.to_owned(),
        namespaces,
        pods: pods?,
        rules: Rules::read(Value::from_iter(given)).ok()?,
        is_enforced: false,
    })
}
