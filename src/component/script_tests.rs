//! Scripts that can run anywhere, with a function in kubectl's place.

use std::process::{Command, Output};

use super::cni::agents;
use crate::inventory::Cni;
use crate::plan::HOPELESS;
use crate::shell::{Script, template};

fn run(script: &Script) -> Output {
    Command::new("sh").arg("-c").arg(script.to_string()).output().unwrap()
}

#[test]
fn every_definition_of_a_chart_and_its_parts_is_applied_as_a_file_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let make = "cd \"$CHART\"
        mkdir -p crds/deep templates/crds inner/crds charts
        touch crds/a.yaml crds/deep/b.yml crds/README.md templates/crds/no.yaml inner/crds/c.json
        tar -czf charts/inner-1.tgz --remove-files inner
        printf '#!/bin/sh\\necho \"$@\"\\n' >kubectl && chmod +x kubectl && PATH=$CHART:$PATH\n";
    let script =
        Script::new().set("CHART", folder.path().join("chart").display()).include(template!("cluster/chart.sh"));
    let said = String::from_utf8(run(&script.include(make).command(["apply_crds"])).stdout).unwrap();
    let files = said.split_whitespace().filter_map(|word| word.split_once("/chart/")).map(|(_, file)| file);
    assert_eq!(Vec::from_iter(files), ["charts/inner-1/crds/c.json", "crds/a.yaml", "crds/deep/b.yml"]);
}

#[test]
fn a_wait_ends_at_once_when_an_agent_is_stuck_and_gives_its_reason() {
    let said = |containers: &str| {
        let kubectl =
            "kubectl() { case $* in *logs*) echo 'panic: the reason' && seq 40 ;; *) echo \"$CONTAINERS\" ;; esac; }\n";
        let check = agents::watching(Script::new().set("CONTAINERS", containers).include(kubectl), Cni::Calico);
        let check = check.command(["or_stuck", "false"]).to_string();
        let wait = Script::new().set("DEADLINE", 0).set("HOPELESS", HOPELESS).payload(check.as_bytes());
        String::from_utf8(run(&wait.include(template!("run/wait.sh"))).stderr).unwrap()
    };
    let crashing = said("calico-system calico-node-a w1 calico-node 3 CrashLoopBackOff back-off 40s");
    assert!(
        crashing.starts_with("panic: the reason\n...\n31\n") && crashing.ends_with("above are its last lines\n"),
        "{crashing}"
    );
    let missing = said("calico-system calico-node-a w1 calico-node 0 ErrImagePull calico/node:v1: not found");
    assert_eq!(missing, "calico-system/calico-node-a on w1 has no image: calico/node:v1: not found\n");
    for passing in ["a b w1 c 2 CrashLoopBackOff", "a b w1 c 7", "a b w1 c 0 ImagePullBackOff connection refused"] {
        assert_eq!(said(passing), "gave up after 0 s\n");
    }
}
