//! `kubelift config`, through the command line.

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use serde_json::{Value, json};

fn kubelift(folder: &Path, arguments: &str) -> assert_cmd::assert::Assert {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubelift"));
    command.current_dir(folder).env("PATH", "").env("PASS", "planted").args(arguments.split(' ')).assert()
}

fn stdout(folder: &Path, arguments: &str) -> String {
    String::from_utf8(kubelift(folder, arguments).success().get_output().stdout.clone()).unwrap()
}

fn examples_in(dir: &str) -> Vec<String> {
    let paths = glob::glob(&format!("{dir}/*.yaml")).unwrap();
    let examples = Vec::from_iter(paths.map(|path| path.unwrap().display().to_string()));
    assert!(!examples.is_empty(), "{dir} has no example");
    examples
}

fn plans(example: &str) {
    let plan = stdout(Path::new("."), &format!("deploy --dry-run --offline -v -c {example}"));
    assert!(plan.contains("kubeadm init") && !plan.contains("planted"), "{example}");
}

#[test]
fn every_example_plans() {
    examples_in("examples").iter().for_each(|example| plans(example));
}

#[test]
#[ignore = "needs ../shared"]
fn kubemarines_examples_plan_and_fit_the_schema() {
    for example in examples_in("../shared/kubemarine/examples") {
        plans(&example);
        fits_the_schema(&example);
    }
}

#[test]
fn init_writes_a_file_that_plans_and_replaces_none() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, init) =
        (folder.path(), "config init --control-planes 203.0.113.1 --workers 203.0.113.2,203.0.113.3 --user 007");
    kubelift(folder, "config init").code(2);
    kubelift(folder, "config init --control-planes 203.0.113.1 --workers 203.0.113.1").code(2);
    kubelift(folder, init).success();
    let written = fs::read_to_string(folder.join("cluster.yaml")).unwrap();
    assert!(written.contains("username: \"007\"") && written.contains("kubernetesVersion: v1."), "{written}");
    assert!(stdout(folder, "deploy --dry-run --offline").contains("1 control-plane, 2 worker"));
    kubelift(folder, "config init --control-planes 203.0.113.9").code(2);
    assert_eq!(fs::read_to_string(folder.join("cluster.yaml")).unwrap(), written);
}

#[test]
fn each_value_has_its_origin() {
    let folder = tempfile::tempdir().unwrap();
    let text = "cluster_name: k8s.example.com\nnodes:\n- {internal_address: 203.0.113.1, roles: master}\nservices:\n  kubeadm:\n    \
                kubernetesVersion: 1.33.4\n    apiServer:\n      certSANs: [b.example.com]\n      extraArgs:\n        profiling: no\n";
    fs::write(folder.path().join("cluster.yaml"), text).unwrap();
    let shown = stdout(folder.path(), "config show --origin");
    for line in [
        "name: control-plane-1  # derived",
        "kubernetesVersion: v1.33.4  # cluster.yaml:6",
        "imageRepository: registry.k8s.io  # default",
        "- b.example.com  # cluster.yaml:8",
        "- control-plane-1  # derived",
        "- name: profiling  # cluster.yaml:10",
        "- name: bind-address  # default",
        "- name: shutdown-delay-duration  # derived",
    ] {
        assert!(shown.lines().any(|shown| shown.trim() == line), "no `{line}` in:\n{shown}");
    }
    let read = |text: &str| serde_yaml::from_str::<Value>(text).unwrap();
    assert_eq!(read(&shown), read(&stdout(folder.path(), "config show")));
    let name = json!({ "path": "cluster_name", "value": "k8s.example.com", "origin": "file", "line": 1 });
    assert_eq!(read(&stdout(folder.path(), "config show --origin -o json"))[1], name);
}

/// The part of JSON Schema that ours uses, but for patterns and bounds.
fn fits(value: &Value, schema: &Value) -> bool {
    let kinds: &[&str] = match value {
        Value::Object(_) => &["object"],
        Value::Array(_) => &["array"],
        Value::String(_) => &["string"],
        Value::Bool(_) => &["boolean"],
        Value::Number(_) => &["integer", "number"],
        Value::Null => &["null"],
    };
    let list = |key: &str| schema.get(key).map(|list| list.as_array().cloned().unwrap_or(vec![list.clone()]));
    let of_key = |key: &String| schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
    *schema != false
        && list("anyOf").is_none_or(|forms| forms.iter().any(|form| fits(value, form)))
        && list("type").is_none_or(|types| kinds.iter().any(|kind| types.contains(&json!(kind))))
        && list("enum").is_none_or(|choices| choices.contains(value))
        && list("required").is_none_or(|keys| keys.iter().all(|key| value.get(key.as_str().unwrap()).is_some()))
        && value.as_object().into_iter().flatten().all(|(key, inner)| fits(inner, of_key(key)))
        && value.as_array().into_iter().flatten().all(|item| fits(item, &schema["items"]))
}

fn is_taken(text: &str) -> bool {
    let schema = serde_json::from_str(&stdout(Path::new("."), "config schema")).unwrap();
    fits(&serde_yaml::from_str(text).unwrap(), &schema)
}

fn fits_the_schema(example: &str) {
    assert!(is_taken(&fs::read_to_string(example).unwrap()), "{example}");
    assert!(is_taken(&stdout(Path::new("."), &format!("config show -c {example}"))), "{example}, finalized");
}

#[test]
fn the_schema_takes_every_example_and_no_misspelt_key() {
    examples_in("examples").iter().for_each(|example| fits_the_schema(example));
    fits_the_schema("src/inventory/specimen.yaml");
    for wrong in
        ["nodes: [{role: worker}]", "nodes: []\nservices: {ntp: {crony: {}}}", "nodes: [{connection_port: [22]}]"]
    {
        assert!(!is_taken(&format!("cluster_name: a\n{wrong}")), "{wrong}");
    }
}
