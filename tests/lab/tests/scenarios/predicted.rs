//! Holds the simulator to the truth: what it predicts for this lab's inventory against what the hosts show.

use crate::checks::{items, text};
use crate::scenario::Scenario;
use anyhow::{Result, ensure};
use lab::NEXT_VERSION;
use serde_json::Value;
use simulator::{Command, Run, World, run_to_the_end};
use std::fs;

const FIRST_INVENTORY: &str = "first-inventory.yaml";

pub fn after_the_deploy(s: &Scenario) -> Result<()> {
    fs::copy(s.lab.inventory(), s.lab.folder().join(FIRST_INVENTORY))?;
    is_one_of(s, [after(s, &[])?])
}

pub fn in_mid_upgrade(s: &Scenario) -> Result<()> {
    let upgrade = Command::upgrade(NEXT_VERSION)?;
    let run = Run { keeps_moments: true, ..Run::of(&upgrade, 0) }.carry_out(&mut after(s, &[])?)?;
    is_one_of(s, run.moments.into_iter().map(|moment| moment.world))
}

pub fn after_the_upgrade_and_the_removal_of(s: &Scenario, name: &str) -> Result<()> {
    is_one_of(s, [after(s, &[Command::upgrade(NEXT_VERSION)?, Command::remove(name)?])?])
}

/// After the deploy, and then these.
fn after(s: &Scenario, commands: &[Command]) -> Result<World> {
    let mut world = World::new(&s.lab.inventory(), &fs::read_to_string(s.lab.folder().join(FIRST_INVENTORY))?)?;
    [Command::Deploy].iter().chain(commands).try_for_each(|command| run_to_the_end(&mut world, command, 0))?;
    Ok(world)
}

fn is_one_of(s: &Scenario, worlds: impl IntoIterator<Item = World>) -> Result<()> {
    let seen = observed(s)?;
    let differences = |world: World| {
        let predicted = world.summary();
        let wrong = predicted.iter().filter(|line| !seen.contains(line)).map(|line| format!("predicted: {line}"));
        let missed = seen.iter().filter(|line| !predicted.contains(line)).map(|line| format!("observed: {line}"));
        Vec::from_iter(wrong.chain(missed))
    };
    let nearest = worlds.into_iter().map(differences).min_by_key(Vec::len);
    ensure!(nearest.as_ref().is_some_and(Vec::is_empty), "the nearest prediction differs: {nearest:#?}");
    Ok(())
}

/// In the words of `World::summary`, and without kubelift's own probes.
fn observed(s: &Scenario) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for host in s.lab.nodes()? {
        let said = host.sh(include_str!("files/life-cycle.sh"))?;
        lines.extend(said.lines().map(|line| format!("{} has {line}", host.name)));
    }
    lines.extend(s.lab.host("master-1")?.etcd_voters()?.iter().map(|name| format!("{name} votes")));
    let nodes: Value = serde_json::from_str(&s.kubectl("get nodes -o json")?)?;
    lines.extend(items(&nodes["items"]).map(|node| {
        let (name, version) = (text(&node["metadata"]["name"]), text(&node["status"]["nodeInfo"]["kubeletVersion"]));
        format!("the Node {name} is at {version}, cordoned: {}", node["spec"]["unschedulable"] == true)
    }));
    let stored = s.kubectl("get -n kube-system configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}'")?;
    let versions = stored.lines().filter_map(|line| line.strip_prefix("kubernetesVersion: "));
    lines.extend(versions.map(|version| format!("kubeadm stores {version}")));
    let names = s.kubectl("get -n kube-system secrets,poddisruptionbudgets -o name")?;
    let (token, budget) = (names.contains("bootstrap-token-"), names.contains("kubelift-coredns"));
    lines.push(format!("a token: {token}, a budget for CoreDNS: {budget}"));
    Ok(lines.iter().map(|line| line.trim_end().to_owned()).collect())
}
