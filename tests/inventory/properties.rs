//! What must hold for any input.

use kubelift::model::{IgnoredChecks, Version};
use kubelift::support::yaml::emit;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{BASE, cluster, enrich, parse};

fn text() -> impl Strategy<Value = String> {
    let awkward =
        ["yes", "N", "off", "~", "null", "1_000", "0X1F", "0644", "1.30", "1e3", "a:", "a: b", "- a", "#", ""];
    prop_oneof![select(awkward.to_vec()).prop_map(String::from), "[^\0<]{0,8}", "[ -;=-~\n\u{85}\u{2028}]{0,8}"]
}

fn json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        text().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any::<Option<bool>>().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 20, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn merging_checks_is_idempotent_ordered_and_lossless(names in prop::collection::vec(" ?[a-cA-C]{0,2} ?", 0..12)) {
        let merged = IgnoredChecks::merge(["Port-6443", &names.join(",")]);
        prop_assert_eq!(&IgnoredChecks::merge(["Port-6443", &merged.to_string()]), &merged);
        let mut expected = vec!["Port-6443"];
        for name in names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
            prop_assert!(merged.covers(name));
            if !expected.iter().any(|seen| seen.eq_ignore_ascii_case(name)) {
                expected.push(name);
            }
        }
        prop_assert_eq!(merged.to_string(), expected.join(","));
    }

    #[test]
    fn emitted_yaml_reads_back_the_same(value in json()) {
        let yaml = emit(&json!({"plugins": {"a": {"chart": "a", "values": {"v": value}}}}));
        let other: Value = serde_yaml::from_str(&yaml).unwrap();
        prop_assert_eq!(&other["plugins"]["a"]["values"]["v"], &value);
        prop_assume!(!yaml.contains("{{") && !yaml.contains("{%"));
        prop_assert_eq!(&cluster(&yaml).addons[0].values["v"], &value);
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_by_name(
        damage in prop::collection::vec((any::<Index>(), 0..30_usize, "[-:\\[\\]{}&*!|>'\"%#,é\r\n a1]{0,3}"), 1..4),
    ) {
        let mut bytes = format!("{BASE}{}", include_str!("../../defaults.yaml")).into_bytes();
        for (place, length, new) in damage {
            let start = place.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + length), new.bytes());
        }
        let edited = parse(&bytes).and_then(|inventory| inventory.with_version(Version::new(1, 35, 0)));
        for mistakes in [enrich(&bytes).err(), edited.err()].into_iter().flatten() {
            prop_assert!(mistakes.to_string().contains("/site/cluster.yaml:"), "{}", mistakes);
        }
    }
}

#[test]
fn markers_and_words_that_go_misreads_are_quoted() {
    let yaml = emit(&json!({"on": ["y", "1_000", "a<secret:b>", {"k": "v1.33.4", "e": {}}]}));
    assert_eq!(yaml, "\"on\":\n  - \"y\"\n  - \"1_000\"\n  - \"a<secret:b>\"\n  - k: v1.33.4\n    e: {}\n");
}
