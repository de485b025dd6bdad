//! The values and objects in our plans against their makers' schemas, which are in `../shared/upstream`.

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use serde_json::Value;

const INVENTORY: &str = "cluster_name: k8s.example.com
registry: {endpoints: [https://mirror.example.com]}
nodes: [{internal_address: 203.0.113.1, roles: [master, worker]}]
";
const MIGRATE: &str = "migrate-cni --stage all --pod-subnet 10.132.0.0/14";

fn upstream(path: &str) -> Value {
    serde_yaml::from_str(&fs::read_to_string(Path::new("../shared/upstream").join(path)).expect(path)).unwrap()
}

/// The files of an offline plan whose path ends so.
fn files(command: &str, rest: &str, ending: &str) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("cluster.yaml"), format!("{INVENTORY}{rest}")).unwrap();
    let mut kubelift = Command::new(env!("CARGO_BIN_EXE_kubelift"));
    kubelift.current_dir(&folder).env("PATH", "").args(command.split(' ')).args(["--dry-run", "--offline", "-ojson"]);
    let plan: Value = serde_json::from_slice(&kubelift.assert().success().get_output().stdout).unwrap();
    let steps = plan["jobs"].as_array().unwrap().iter().flat_map(|job| job["steps"].as_array().unwrap());
    let writes =
        steps.map(|step| &step["op"]).filter(|op| op["path"].as_str().is_some_and(|path| path.ends_with(ending)));
    let files: Vec<Value> = writes.map(|op| serde_yaml::from_str(op["content"].as_str().unwrap()).unwrap()).collect();
    assert!(!files.is_empty(), "the plan writes no {ending}");
    files
}

/// Stricter than the schemas themselves, which let a misspelt key pass.
fn check(value: &Value, schema: &Value, path: &str) {
    let kind = match value {
        Value::Object(_) => "object",
        Value::Array(_) => "array",
        Value::String(_) => "string",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "integer",
        Value::Null => "null",
    };
    let holds = |list: &Value, item: &Value| list == item || list.as_array().is_some_and(|list| list.contains(item));
    let is_either = schema["x-kubernetes-int-or-string"] == true && ["integer", "string"].contains(&kind);
    assert!(is_either || holds(&schema["type"], &kind.into()), "{path} is no {kind} in {schema}");
    assert!(schema["enum"].is_null() || holds(&schema["enum"], value), "{path} cannot be {value}");
    for key in schema["required"].as_array().into_iter().flatten() {
        assert!(value.get(key.as_str().unwrap()).is_some(), "{path} lacks {key}");
    }
    for (key, inner) in value.as_object().into_iter().flatten() {
        check(
            inner,
            schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]),
            &format!("{path}.{key}"),
        );
    }
    for item in value.as_array().into_iter().flatten().filter(|_| schema["items"].get("type").is_some()) {
        check(item, &schema["items"], path);
    }
}

fn check_spec(spec: &Value, definition: &str) {
    let definition = upstream(definition);
    check(spec, &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"], "spec");
}

fn check_keys(values: &Value, defaults: &Value, path: &str) {
    for (key, inner) in values.as_object().into_iter().flatten() {
        check_keys(inner, defaults.get(key).unwrap_or_else(|| panic!("the chart has no {path}.{key}")), key);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn ciliums_values_of_every_stage() {
    let dual_stack = "services: {kubeadm: {networking: {podSubnet: '10.0.0.0/16,fd02::/48'}}}";
    let mut all = files(MIGRATE, "plugins: {cilium: {egressGateway: true}}", "cilium/values.yaml");
    assert_eq!(all.len(), 3);
    all.extend(["", dual_stack].iter().flat_map(|rest| files("deploy", rest, "cilium/values.yaml")));
    for schema in ["1.18.12", "1.19.6", "1.20.0"].map(|v| upstream(&format!("cilium/{v}/values.schema.json"))) {
        all.iter().for_each(|values| check(values, &schema, "values"));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_objects_of_a_migration() {
    let written = |ending| files(MIGRATE, "plugins: {cilium: {egressGateway: true}}", ending).remove(0);
    for ending in ["cilium-default.yaml", "kube-proxy-replacement.yaml"] {
        check_spec(&written(ending)["spec"], "cilium/crds/ciliumnodeconfigs.yaml");
    }
    for version in ["v3.31.7", "v3.32.1"] {
        check_spec(
            &written("kubelift-cilium.yaml")["spec"],
            &format!("calico/{version}/crd.projectcalico.org_ippools.yaml"),
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn calicos_and_flannels_values() {
    let mut calico = files("deploy", "plugins: {calico: {install: true}}", "calico/values.yaml").remove(0);
    let installation = calico.as_object_mut().unwrap().remove("installation").unwrap();
    check_spec(&installation, "calico/v3.31.7/operator.tigera.io_installations.yaml");
    let flannel = files("deploy", "plugins: {flannel: {install: true}}", "flannel/values.yaml").remove(0);
    for (values, chart) in [(&calico, "calico/v3.30.7"), (&calico, "calico/v3.32.1"), (&flannel, "flannel/v0.28.9")] {
        check_keys(values, &upstream(&format!("{chart}/values.yaml")), "");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn kruises_daemon_set_and_the_charts_values() {
    let mut kubelift = Command::new(env!("CARGO_BIN_EXE_kubelift"));
    let flags = "manifests -ojson --workload kruise --max-unavailable 2 --partition 1 --paused --in-place";
    let output =
        kubelift.args(flags.split(' ')).write_stdin("{apiVersion: apps/v1, kind: DaemonSet}").assert().success();
    let list: Value = serde_json::from_slice(&output.get_output().stdout).unwrap();
    for definition in
        ["v1.8.4", "v1.9.0"].map(|version| upstream(&format!("kruise/{version}/apps.kruise.io_daemonsets.yaml")))
    {
        let served = definition["spec"]["versions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|version| version["name"] == "v1alpha1")
            .unwrap();
        let schema = &served["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["updateStrategy"];
        check(&list["items"][0]["spec"]["updateStrategy"], schema, "updateStrategy");
    }
    let mut nginx =
        files("deploy", "plugins: {nginx-ingress-controller: {install: true}}", "nginx-ingress-controller/values.yaml")
            .remove(0);
    nginx["controller"]["config"].take();
    check_keys(&nginx, &upstream("ingress-nginx/4.15.1/values.yaml"), "");
    let kruise =
        files("deploy", "plugins: {nginx-ingress-controller: {install: true}}", "kruise/values.yaml").remove(0);
    check_keys(&kruise, &upstream("kruise/chart-1.8.3/values.yaml"), "");
}
