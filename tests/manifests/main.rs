//! `kubelift manifests`, through the command line.

use std::fs;

use assert_cmd::Command;

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: shop}\nspec: {containers: []}\n";
const DAEMON_SET: &str =
    "{apiVersion: apps/v1, kind: DaemonSet, spec: {template: {spec: {containers: [{ports: [{hostPort: 80}]}]}}}}";

/// The exit code, stdout and stderr, with `files` in the working folder.
fn manifests(arguments: &str, input: &str, files: &[(&str, &str)]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubelift"));
    let output = command
        .current_dir(&folder)
        .arg("manifests")
        .args(arguments.split_whitespace())
        .write_stdin(input)
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn removed_apis_are_converted_once() {
    let files = [("old.yaml", include_str!("old.yaml")), ("oldest.yaml", include_str!("oldest.yaml"))];
    let (code, converted, said) =
        manifests("old.yaml oldest.yaml --kube-version 1.34 --assume-no-side-effects", "", &files);
    assert_eq!(code, 0, "{said}");
    assert!(said.contains("`oneOf` as written at .spec.either") && said.contains("+apiVersion: batch/v1\n"), "{said}");
    insta::assert_snapshot!(converted);
    assert_eq!(manifests("--check", &converted, &[]), (0, String::new(), String::new()));
    assert_eq!(manifests("old.yaml --check --kube-version 1.21", "", &files).0, 3, "only the autoscaler's target");
}

#[test]
fn what_needs_a_choice_is_an_error_and_prints_nothing() {
    let input = format!(
        "{}---\n{{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {{name: a}}}}\n---\n[",
        include_str!("old.yaml")
    );
    let (code, printed, said) = manifests("", &input, &[]);
    assert_eq!((code, printed.as_str()), (1, ""));
    for part in
        ["MutatingWebhookConfiguration old", "--assume-no-side-effects", "PodSecurityPolicy a", "not valid YAML"]
    {
        assert!(said.contains(part), "{said}");
    }
}

#[test]
fn what_is_not_concerned_comes_out_unchanged() {
    let untouched =
        "# top\r\n---\r\n{kind: A, apiVersion: a/v1, a: 1, a: !!binary aGk=}   # b\r\n...\r\n--- |\n text\n---\n";
    let (_, printed, _) = manifests(
        "",
        &format!("{untouched}# Source: a\napiVersion: batch/v1beta1\nkind: CronJob\nx: [0644, 'yes', 1e3, no]\n"),
        &[],
    );
    assert_eq!(
        printed,
        format!(
            "{untouched}# Source: a\napiVersion: batch/v1\nkind: CronJob\nx:\n  - 420\n  - \"yes\"\n  - 1000.0\n  - false\n"
        )
    );
}

#[test]
fn policies_come_from_the_inventory_and_from_kupid_in_name_order() {
    let inventory = "cluster_name: a\nnodes: [{internal_address: 203.0.113.1, roles: master}]\n\
                     scheduling_policies: [{name: b, namespaces: shop, schedulerName: second, nodeSelector: {zone: 1}}]";
    let kupid = "kind: PodSchedulingPolicy\nmetadata: {name: a, namespace: shop}\nspec: {podSelector: {}, schedulerName: first}";
    let files = [("cluster.yaml", inventory), ("kupid.yaml", kupid)];
    let (_, printed, _) = manifests("--policy kupid.yaml", POD, &files);
    assert!(printed.contains("schedulerName: first") && printed.contains("zone: \"1\""), "{printed}");
    let elsewhere = POD.replace("shop", "other");
    assert_eq!(manifests("--policy kupid.yaml", &elsewhere, &files).1, elsewhere);
    assert_eq!(manifests("-c absent.yaml", POD, &[]).0, 2);
}

#[test]
fn a_rollout_is_validated() {
    let (_, printed, _) = manifests("--workload kruise --partition 2 --in-place", DAEMON_SET, &[]);
    assert!(
        ["apps.kruise.io/v1alpha1", "partition: 2", "InPlaceIfPossible"].iter().all(|part| printed.contains(part)),
        "{printed}"
    );
    assert!(manifests("--workload kruise --max-surge 1", DAEMON_SET, &[]).2.contains("cannot work with host ports"));
    for wrong in ["kruise --max-surge 1 --max-unavailable 1", "kruise --max-unavailable 0", "builtin --paused"] {
        assert_eq!(manifests(&format!("--workload {wrong}"), DAEMON_SET, &[]).0, 2, "{wrong}");
    }
}

#[test]
fn what_kubectl_reads_is_read() {
    for rest in ["args: [\n    \"a\"\n  ]", "args: [\n  a,\n  b\n]", "note: \"one\n  two\"", "note: 'one\ntwo'"] {
        let (code, printed, said) =
            manifests("", &format!("apiVersion: batch/v1beta1\nkind: CronJob\nx:\n  {rest}\n"), &[]);
        assert!(code == 0 && printed.starts_with("apiVersion: batch/v1\n"), "{rest}: {said}");
    }
}

#[test]
fn removed_alpha_apis_are_named() {
    for object in ["batch/v2alpha1, kind: CronJob", "rbac.authorization.k8s.io/v1alpha1, kind: ClusterRole"] {
        let (code, _, said) = manifests("--check", &format!("{{apiVersion: {object}}}"), &[]);
        assert!(code != 0 && said.contains("alpha1"), "{object}: {said}");
    }
}

#[test]
fn aliases_have_one_limit_for_the_whole_run() {
    let level = |n: u32| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    let document = format!("a0: &a0 x\n{}---\n", (1..=5).map(level).collect::<String>());
    assert_eq!(manifests("", &document, &[]).0, 0);
    let (code, _, said) = manifests(&"a.yaml ".repeat(100), "", &[("a.yaml", &document)]);
    assert!(code == 1 && said.contains("alias"), "{said}");
}

#[test]
fn a_job_that_may_exist_gets_a_warning() {
    let kupid = "kind: ClusterPodSchedulingPolicy\nmetadata: {name: a}\n\
                 spec: {podSelector: {}, namespaceSelector: {}, nodeSelector: {pool: a}}";
    let job = "{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {containers: []}}}}";
    let (_, printed, said) = manifests("--policy kupid.yaml", job, &[("kupid.yaml", kupid)]);
    assert!(printed.contains("pool: a") && said.contains("if it exists, delete it"), "{said}");
}
