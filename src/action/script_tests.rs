//! Scripts that can run anywhere, with a function in kubectl's place.

use std::process::{Command, Output};

use super::network::agents;
use crate::model::Cni;
use crate::plan::HOPELESS;
use crate::support::shell::{Script, template};

fn run(script: &Script) -> Output {
    Command::new("sh").arg("-c").arg(script.to_string()).output().unwrap()
}

#[test]
fn every_definition_of_a_chart_and_its_parts_is_applied_as_a_file_of_its_own() {
    let dir = tempfile::tempdir().unwrap();
    let make = "cd \"$CHART\"
        mkdir -p crds/deep templates/crds inner/crds inner/files charts
        touch crds/a.yaml crds/deep/b.yml crds/README.md templates/crds/no.yaml inner/crds/c.json inner/files/data.tgz
        tar -czf charts/inner-1.tgz --remove-files inner
        printf '#!/bin/sh\\necho \"$@\"\\n' >kubectl && chmod +x kubectl && PATH=$CHART:$PATH\n";
    let script = Script::new().set("CHART", dir.path().join("chart").display()).include(template!("cluster/chart.sh"));
    let said = String::from_utf8(run(&script.include(make).command(["apply_crds"])).stdout).unwrap();
    let files = said.split_whitespace().filter_map(|word| word.split_once("/chart/")).map(|(_, file)| file);
    assert_eq!(Vec::from_iter(files), ["charts/inner-1/crds/c.json", "crds/a.yaml", "crds/deep/b.yml"]);
}

/// The status of a pod that started at `start`, with its container's restart count, last termination and state.
fn said_of(start: &str, container: &str) -> String {
    let kubectl =
        "kubectl() { case $* in *logs*) echo 'panic: the reason' && seq 40 ;; *) echo \"$FOUND\" ;; esac; }\n";
    let found = format!("calico-system calico-node-a w1 {start} calico-node {container}");
    let check = agents::watching(Script::new().set("FOUND", found).include(kubectl), Cni::Calico);
    let check = check.command(["or_stuck", "false"]).to_string();
    let wait = Script::new().set("DEADLINE", 0).set("ATTEMPT", 60).set("HOPELESS", HOPELESS).payload(check.as_bytes());
    String::from_utf8(run(&wait.include(template!("run/wait.sh"))).stderr).unwrap()
}

#[test]
fn a_wait_ends_at_once_when_an_agent_keeps_crashing_and_gives_its_reason() {
    let (old, new) = ("2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z");
    let crashing = format!("3 {new} CrashLoopBackOff back-off 40s");
    let said = said_of(new, &crashing);
    assert!(said.starts_with("panic: the reason\n...\n31\n") && said.ends_with("above are its last lines\n"), "{said}");
    for (why, start, container) in [
        ("it may be about to be replaced", old, crashing),
        ("it has crashed only twice", new, format!("2 {new} CrashLoopBackOff back-off 20s")),
        ("its other ends are long ago", new, format!("7 {old} Error")),
        ("it runs again", new, format!("7 {new}")),
        ("its image may yet come", new, "0 0 ImagePullBackOff connection refused".into()),
    ] {
        assert_eq!(said_of(start, &container), "gave up after 0 s\n", "{why}");
    }
}

#[test]
fn the_proof_allows_only_the_translation_that_cilium_makes() {
    let (old, new, ciliums) = ("10.128.0.5", "10.132.1.20", "10.132.0.93");
    let passes = |old_seen_as: &str, new_seen_as: &str| {
        let kubectl = r#"kubectl() {
            case $* in
              *'get pods'*) printf '%s\n' '10.132.1.20 new w1' '10.128.0.5 old w2' ;;
              *'get nodes'*) echo w2 ;;
              *'exec old'*) echo "$OLD" ;;
              *cgi-bin*) echo 'a warning' >&2 && echo "$NEW" ;;
              *) echo 'HTTP/1.0 400 Bad Request' ;;
            esac
        }
        PROBE=probe NODE=w1 RANGE=10.132.0.0/14 SIDE=inside DOMAIN=cluster.local
        "#;
        let script = Script::new().set("OLD", old_seen_as).set("NEW", new_seen_as).include(kubectl);
        run(&script.include(template!("cluster/addresses.sh")).include(template!("cluster/prove.sh"))).status.success()
    };
    assert!(passes(old, new) && passes(ciliums, new));
    assert!(!passes("203.0.113.2", new) && !passes(old, ciliums));
}

#[test]
fn a_restore_moves_no_data_from_under_an_etcd_that_runs() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(dir.path().join("member/snap")).unwrap();
    let database = std::fs::File::create(dir.path().join("member/snap/db")).unwrap();
    let script = Script::new().set("WORK", "/nowhere").set("ETCD_DIR", dir.path().display());
    let script = script.include(template!("cluster/restore.sh"));
    assert!(run(&script.clone().command(["data_is_free"])).status.success());
    // Lock the file as etcd's database library does.
    database.lock().unwrap();
    let said = run(&script.command(["set_aside", &dir.path().join("aside").to_string_lossy()]));
    assert!(!said.status.success() && said.stdout.starts_with(b"an etcd has started on"));
    assert!(dir.path().join("member/snap/db").exists() && !dir.path().join("aside").exists());
}

#[test]
fn the_kubelet_loses_the_pause_flag_and_no_other() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "KUBELET_KUBEADM_ARGS=\"--a=1 --pod-infra-container-image=a.io/pause:3.10 --b=2\"\n")
        .unwrap();
    let script = Script::new().include(template!("host/kubelet-flags.sh"));
    run(&script.command(["drop_pause_flag", &file.path().to_string_lossy()]));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "KUBELET_KUBEADM_ARGS=\"--a=1 --b=2\"\n");
}

#[test]
fn a_pull_whose_status_is_lost_is_asked_for_again_and_a_failed_one_says_why() {
    let pull = |second: &str| {
        let dir = tempfile::tempdir().unwrap();
        let curl =
            "curl() { cat >/dev/null; echo 'HTTP/2 200'; mkdir \"$DIR/once\" 2>/dev/null || echo \"$SECOND\"; }\n";
        let script = Script::new().set("DIR", dir.path().display()).set("SECOND", second).include(curl);
        let said = run(&script.include(template!("host/images.sh")).command(["pull", "a.io/b:1"]));
        (said.status.success(), String::from_utf8(said.stderr).unwrap())
    };
    assert_eq!(pull("grpc-status: 0"), (true, String::new()));
    assert_eq!(pull("grpc-status: 5\ngrpc-message: not found"), (false, "cannot pull a.io/b:1: not found\n".into()));
}

#[test]
fn without_needs_restarting_the_packages_times_decide_and_not_knowing_asks_for_a_reboot() {
    let needs_reboot = |installed: &str| {
        let host = "systemctl() { echo @1000; }\nrpm() { echo \"$INSTALLED\"; }\n";
        let script = Script::new().set("INSTALLED", installed).include(template!("host/needs-reboot.sh")).include(host);
        run(&script.command(["rpm_needs_reboot"])).status.success()
    };
    assert_eq!(["900\n999", "1001\n900", ""].map(needs_reboot), [false, true, true]);
}
