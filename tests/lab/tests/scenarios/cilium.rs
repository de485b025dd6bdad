//! Checks of the default pod network.

use crate::network::{OLD_NETWORKS, nothing_is_left};
use crate::scenario::Scenario;
use crate::traffic::unnoticed;
use crate::{checks, reset, upgrade};
use anyhow::{Result, ensure};
use lab::{Run, eventually};
use serde_json::Value;

const VALUES: &str = "      l7Proxy: false\n";
const AGENTS: &str = "get pods -n kube-system -l k8s-app=cilium -o 'jsonpath={.items[*].metadata.uid} {.items[*].spec.containers[0].image}'";

pub fn has_full_function(s: &Scenario) -> Result<()> {
    let config: Value =
        serde_json::from_str(&s.kubectl("get -n kube-system configmap cilium-config -o 'jsonpath={.data}'")?)?;
    let switches = ["kube-proxy-replacement", "enable-bpf-masquerade", "enable-egress-gateway"];
    ensure!(switches.iter().all(|key| config[key] == "true") && config["enable-policy"] == "default", "{config:#}");
    ensure!(!s.lab.wants_kube_proxy()?, "kubeadm's configuration still has kube-proxy");
    let proxy = [
        "/kube-proxy",
        "kubeadm:node-proxier",
        "KUBE-SERVICES",
        "KUBE-PROXY",
        "KUBE-FORWARD",
        "KUBE-POSTROUTING",
        "KUBE-NODEPORTS",
    ];
    nothing_is_left(s, &[&proxy[..], &OLD_NETWORKS, &["migration", "kubelift-probe", "pre-flight"]].concat())
}

fn set_version(s: &Scenario, from: &str, to: &str) -> Result<()> {
    s.lab.edit_inventory(&format!("cilium\n    version: {from}\n"), &format!("cilium\n    version: {to}\n"))
}

/// The oldest and the newest that the lab serves.
fn versions(s: &Scenario) -> Result<(String, String)> {
    let chart = s.lab.chart("cilium")?;
    ensure!(chart.versions.len() > 1, "this scenario needs the charts and images of two neighbouring minors of Cilium");
    Ok((chart.versions[0].clone(), chart.newest().to_owned()))
}

pub fn deploys_the_oldest(s: &Scenario) -> Result<()> {
    let (old, new) = versions(s)?;
    set_version(s, &new, &old)?;
    checks::deploys(s)
}

pub fn a_jump_is_refused(s: &Scenario) -> Result<()> {
    let (old, _) = versions(s)?;
    set_version(s, &old, "1.22.0")?;
    upgrade::refused(s, "deploy -y", &["only one minor at a time"])?;
    set_version(s, "1.22.0", &old)
}

/// Runs kubelift with one more line among Cilium's values. It must fail long before Helm would give up, and say `words`.
pub fn fails_soon(s: &Scenario, value: &str, arguments: &str, words: &[&str]) -> Result<()> {
    let broken = format!("{VALUES}      {value}\n");
    s.lab.edit_inventory(VALUES, &broken)?;
    let said = s.run(arguments, 1)?.stderr;
    ensure!(words.iter().all(|word| said.contains(word)) && !said.contains("deadline exceeded"), "{said}");
    s.lab.edit_inventory(&broken, VALUES)
}

pub fn a_missing_image_is_found_first(s: &Scenario) -> Result<()> {
    let before = s.kubectl(AGENTS)?;
    fails_soon(s, "image: {tag: v0.0.0}", "deploy -y", &["has no image", "cilium:v0.0.0", "pre-flight check failed"])?;
    ensure!(s.kubectl(AGENTS)? == before, "an agent was replaced");
    checks::nothing_to_deploy(s)
}

pub fn upgrades_itself(s: &Scenario) -> Result<()> {
    let (old, new) = versions(s)?;
    set_version(s, &old, &new)?;
    unnoticed(s, || s.run("deploy -y", 0).map(drop))?;
    let agents = s.kubectl(AGENTS)?;
    ensure!(agents.matches(&format!("cilium:v{new}")).count() == s.lab.nodes()?.len(), "the agents are {agents}");
    has_full_function(s)
}

pub fn outlasts_an_upgrade(s: &Scenario) -> Result<()> {
    unnoticed(s, || upgrade::upgrades(s))?;
    has_full_function(s)
}

/// The client pod is on worker-1, and the server outside the cluster answers with the address that it sees.
pub fn egress_gateway_works(s: &Scenario) -> Result<()> {
    s.needs_real("cilium")?;
    let seen_as = |node: &str| {
        let address = s.lab.host(node)?.address;
        eventually(&format!("the pod to be seen as {node}"), 60, || {
            let seen =
                s.kubectl(&format!("exec deploy/client -- curl -fsS -m 2 {}:8080/cgi-bin/client", lab::GATEWAY))?;
            ensure!(seen == address, "it is seen as {seen}");
            Ok(())
        })
    };
    seen_as("worker-1")?;
    s.lab.host("master-1")?.apply(include_str!("files/egress.yaml"))?;
    seen_as("worker-2")?;
    s.kubectl("delete ciliumegressgatewaypolicy by-worker-2")?;
    seen_as("worker-1")
}

/// A bare host has neither `ip` nor `tc`, so this machine's look.
pub fn has_left(s: &Scenario, name: &str) -> Result<()> {
    let host = s.lab.host(name)?;
    reset::is_bare(s, &host)?;
    let filters = host.on_its_network("tc filter show dev eth0 ingress; tc filter show dev eth0 egress")?.run()?;
    let links = host.on_its_network("ip -o link show; ip route show table all")?.run()?;
    let rules = host.on_its_network("ip rule show")?.run()?;
    let files = host.sh("find /sys/fs/bpf /run /opt -name '*cil[i_]*' ! -path '/run/kubelift/cache/*'; grep cilium /proc/mounts || true")?;
    let is_free = filters.is_empty()
        && files.is_empty()
        && ["cilium", "lxc", "table 200"].iter().all(|word| !links.contains(word));
    ensure!(
        is_free && rules.starts_with("0:") && rules.lines().count() == 3,
        "{} keeps:\n{filters}{links}{rules}{files}",
        host.name
    );
    Ok(())
}

pub fn leaves_a_removed_node(s: &Scenario, name: &str) -> Result<()> {
    s.kubectl("delete namespace probes --ignore-not-found")?;
    s.run(&format!("remove-node {name} -y"), 0)?;
    has_left(s, name)
}

/// The hosts also get the routing rules that the agent adds for its L7 proxy, which the lab turns off, and the link of a
/// pod whose network namespace outlives it.
pub fn goes_over_to_filters(s: &Scenario) -> Result<()> {
    s.lab.edit_inventory(VALUES, &format!("{VALUES}      bpf: {{enableTCX: false}}\n"))?;
    s.run("deploy -y", 0)?;
    for name in s.kubectl("get nodes -o 'jsonpath={.items[*].metadata.name}'")?.split(' ') {
        let host = s.lab.host(name)?;
        eventually("Cilium's filter", 90, || host.sh("tc filter show dev eth0 egress | grep cil_to_netdev"))?;
        host.ip(include_str!("files/cilium-leftovers.ip"))?;
    }
    Ok(())
}
