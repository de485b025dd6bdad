//! Any string in any field reaches the shell, YAML and TOML as that same string, or is refused.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde::Deserialize;
use serde_json::Value;

use crate::facts::Facts;
use crate::inventory::{Inventory, Live, SPECIMEN};
use crate::plan::{Op, Step};

const START: &str = "zq9";

/// The JSON pointers of all single values.
fn places(value: &Value, at: &str) -> Vec<String> {
    match value {
        Value::Object(map) => {
            map.iter().flat_map(|(key, inner)| places(inner, &format!("{at}/{}", key.replace('/', "~1")))).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(index, item)| places(item, &format!("{at}/{index}"))).collect()
        }
        _ => vec![at.to_owned()],
    }
}

/// Each string that a reader of the step's script or file would find.
fn strings(step: &Step) -> Vec<String> {
    let of_tree = |tree: Value| {
        Vec::from_iter(places(&tree, "").iter().filter_map(|at| Some(tree.pointer(at)?.as_str()?.to_owned())))
    };
    match (&step.op, step.script().map(ToString::to_string)) {
        (_, Some(script)) if script.contains(START) => shlex::split(&script).expect("the script's quotes are balanced"),
        (Op::Write(file), _) if file.content.contains(START) => match file.path.rsplit('.').next() {
            Some("yaml") => serde_yaml::Deserializer::from_str(&file.content)
                .flat_map(|text| of_tree(Value::deserialize(text).unwrap()))
                .collect(),
            Some("toml") => of_tree(toml::from_str(&file.content).unwrap()),
            _ => file.content.lines().map(str::to_owned).collect(),
        },
        _ => Vec::new(),
    }
}

#[test]
fn in_every_field() {
    let specimen: Value = serde_yaml::from_str(SPECIMEN).unwrap();
    let (places, arrived) = (places(&specimen, ""), std::cell::Cell::new(0));
    // Braces would make a template, which is meant to change, and a comma separates the items of some lists.
    let awkward = r#"(['"$`\\!*~#;&|<>()\[\]:=%@ \n\t-]|é|\u{2028}){1,5}"#;
    for place in &places {
        let config = Config {
            cases: 2,
            rng_seed: RngSeed::Fixed(place.len() as u64),
            failure_persistence: None,
            ..Config::default()
        };
        let result = TestRunner::new(config).run(&awkward, |middle| {
            let (mut inventory, text) = (specimen.clone(), format!("{START}{middle}9qz"));
            *inventory.pointer_mut(place).unwrap() = text.clone().into();
            let inventory =
                Inventory::parse(Path::new("cluster.yaml"), crate::support::yaml::emit(&inventory).as_bytes());
            let Ok(mut cluster) = inventory.and_then(|inventory| inventory.enrich(&Live::default())) else {
                return Ok(());
            };
            // The specimen's flags are made up.
            cluster.unfit.clear();
            let plan = crate::procedure::fixture::deploy(&cluster, &Facts::of_bare_hosts(&cluster));
            for found in plan.steps().flat_map(strings).filter(|found| found.contains(START)) {
                prop_assert!(
                    found.contains(&text) || found.contains(&text.replace('"', "\\\"")),
                    "{place} became {found:?}"
                );
                arrived.set(arrived.get() + 1);
            }
            Ok(())
        });
        result.unwrap();
    }
    assert!(arrived.get() > 40, "only {} strings reached a plan", arrived.get());
}
