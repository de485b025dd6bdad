use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn affinity(terms: Value) -> Value {
    json!({ "nodeAffinity": { REQUIRED: { "nodeSelectorTerms": terms } } })
}

fn policy(rules: Value) -> Policy {
    Policy {
        name: "p".into(),
        namespaces: Namespaces::Labelled(Selector::default()),
        pods: Selector::default(),
        rules: Rules::read(rules).unwrap(),
        is_enforced: false,
    }
}

fn applied(policy: &Policy, mut object: Value) -> Result<(Value, Vec<String>), String> {
    let mut warnings = Vec::new();
    policy.apply(
        &mut object,
        &Surroundings { default_namespace: "default", namespaces: &BTreeMap::new() },
        &mut warnings,
    )?;
    Ok((object, warnings))
}

/// The merged terms and the warnings.
fn merged(own: Value, of_policy: Value) -> Result<(Value, Vec<String>), String> {
    let pod = json!({ "apiVersion": "v1", "kind": "Pod", "spec": { "affinity": affinity(own) } });
    let (pod, warnings) = applied(&policy(json!({ "affinity": affinity(of_policy) })), pod)?;
    Ok((pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].clone(), warnings))
}

fn is_in(key: &str) -> Value {
    json!({ "key": key, "operator": "In", "values": [key.to_uppercase()] })
}

#[test]
fn terms_multiply_in_order() {
    let ([a, b, c, d, e], field) =
        (["a", "b", "c", "d", "e"].map(is_in), json!([{ "key": "metadata.name", "operator": "In", "values": ["F"] }]));
    let own = json!([{ "matchExpressions": [a, b] }, { "matchExpressions": [c] }]);
    let policy = json!([{ "matchExpressions": [d] }, { "matchExpressions": [e], "matchFields": field }]);
    let expected = json!([
        { "matchExpressions": [d, a, b] },
        { "matchExpressions": [e, a, b], "matchFields": field },
        { "matchExpressions": [d, c] },
        { "matchExpressions": [e, c], "matchFields": field },
    ]);
    assert_eq!(merged(own, policy), Ok((expected, Vec::new())));
}

#[test]
fn an_explosion_is_refused() {
    let terms =
        |prefix: &str| (0..20).map(|n| json!({ "matchExpressions": [is_in(&format!("{prefix}{n}"))] })).collect();
    assert!(merged(terms("a"), terms("b")).unwrap_err().contains("pass the limit of 256"));
}

#[test]
fn every_template_is_found_and_agents_are_spared() {
    let template = |spec: Value| json!({ "template": { "metadata": { "labels": { "k8s-app": spec["name"] } }, "spec": { "containers": [] } } });
    let mut policy = policy(json!({ "nodeSelector": { "infra": true } }));
    let is_changed = |policy: &Policy, kind: &str, spec: Value| {
        applied(policy, json!({ "kind": kind, "spec": spec }))
            .unwrap()
            .0
            .to_string()
            .contains(r#""nodeSelector":{"infra":"true"}"#)
    };
    assert!(is_changed(&policy, "CronJob", json!({ "jobTemplate": { "spec": template(json!({})) } })));
    assert!(is_changed(
        &policy,
        "UnitedDeployment",
        json!({ "template": { "cloneSetTemplate": { "spec": template(json!({})) } } })
    ));
    assert!(is_changed(&policy, "DaemonSet", template(json!({ "name": "ingress" }))));
    assert!(!is_changed(&policy, "DaemonSet", template(json!({ "name": "cilium" }))));
    policy.pods = Selector::of("k8s-app", "cilium");
    assert!(is_changed(&policy, "DaemonSet", template(json!({ "name": "cilium" }))));
}

#[test]
fn kupids_absent_selector_matches_nothing() {
    let read = |kind: &str, spec: Value| {
        Policy::of_kupid(json!({ "kind": kind, "metadata": { "name": "p" }, "spec": spec }), "a").unwrap().is_some()
    };
    assert!(read("PodSchedulingPolicy", json!({ "podSelector": {} })) && !read("PodSchedulingPolicy", json!({})));
    assert!(read("ClusterPodSchedulingPolicy", json!({ "podSelector": {}, "namespaceSelector": {} })));
    assert!(!read("ClusterPodSchedulingPolicy", json!({ "podSelector": {} })));
}

fn terms(least: usize) -> impl Strategy<Value = Value> {
    let requirement = |keys: Vec<&'static str>, operators: Vec<&'static str>| {
        (select(keys), select(operators), prop::collection::vec(select(vec!["1", "2", "3"]), 1..3)).prop_map(
            |(key, operator, mut values)| {
                values.truncate(if operator.ends_with("In") { 2 } else { usize::from(operator.len() == 2) });
                json!({ "key": key, "operator": operator, "values": values })
            },
        )
    };
    let labels = requirement(vec!["a", "b"], vec!["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
    let term = (
        prop::collection::vec(labels, least..3),
        prop::collection::vec(requirement(vec!["metadata.name"], vec!["In", "NotIn"]), 0..2),
    );
    prop::collection::vec(
        term.prop_map(|(labels, fields)| json!({ "matchExpressions": labels, "matchFields": fields })),
        1..4,
    )
    .prop_map(Value::from)
}

/// The scheduler's matching rule, implemented independently of the code under test.
fn matches(terms: &Value, node: &Value) -> bool {
    each(terms).any(|term| {
        let all: Vec<&Value> = each(&term["matchExpressions"]).chain(each(&term["matchFields"])).collect();
        !all.is_empty()
            && all.iter().all(|requirement| {
                let value = &node[requirement["key"].as_str().unwrap()];
                let (listed, bound) =
                    (each(&requirement["values"]).any(|listed| listed == value), requirement["values"][0].as_str());
                match requirement["operator"].as_str().unwrap() {
                    "In" => listed,
                    "NotIn" => !listed,
                    "Exists" => !value.is_null(),
                    "DoesNotExist" => value.is_null(),
                    "Gt" => value.as_str() > bound,
                    _ => !value.is_null() && value.as_str() < bound,
                }
            })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_product_matches_exactly_the_nodes_that_both_match(own in terms(0), policy in terms(1)) {
        let (product, warnings) = merged(own.clone(), policy.clone()).unwrap();
        let values = [None, Some("0"), Some("1"), Some("2"), Some("3"), Some("4")];
        let mut any = false;
        for (a, b, name) in (0..180).map(|n| (values[n % 6], values[n / 6 % 6], values[n / 36 + 1])) {
            let node = json!({ "a": a, "b": b, "metadata.name": name });
            prop_assert_eq!(matches(&product, &node), matches(&own, &node) && matches(&policy, &node), "{}", node);
            any |= matches(&product, &node);
        }
        prop_assert_eq!(warnings.is_empty(), any);
        prop_assert_eq!(merged(product.clone(), policy).unwrap().0, product);
    }
}
