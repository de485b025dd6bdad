//! Checks of `kubelift migrate-cni`, from Calico or Flannel.

use crate::checks::{items, text};
use crate::cilium;
use crate::network::{self, NETWORK, OLD_NETWORKS, nothing_is_left, objects};
use crate::scenario::Scenario;
use crate::traffic::{self, unnoticed};
use crate::upgrade::{self, node};
use anyhow::{Result, ensure};
use lab::{Probes, eventually};
use serde_json::{Value, json};
use std::collections::HashSet;

/// The old range, its twin, and one that is far from it.
const OLD: &str = "10.128.0.0/14";
const NEW: &str = "10.132.0.0/14";
const FAR: &str = "10.200.0.0/16";
const BESIDE: &str = "migrate-cni -y --pod-subnet 10.132.0.0/14 --allow-policy-gap";
const FAR_BESIDE: &str = "migrate-cni -y --pod-subnet 10.200.0.0/16 --allow-policy-gap";
const ON_CILIUM: &str = "test -e /etc/cni/net.d/05-cilium.conflist";
const TUNNEL_BLOCK: &str = "INPUT -p udp --dport 8473 -j DROP";

fn pods_are_in(s: &Scenario, range: &str) -> Result<()> {
    let pods: Value = serde_json::from_str(&s.kubectl("get pods -A --field-selector status.phase=Running -o json")?)?;
    let own = items(&pods["items"]).filter(|pod| pod["spec"]["hostNetwork"] != true);
    let addresses: Vec<&str> = own.map(|pod| text(&pod["status"]["podIP"])).collect();
    ensure!(
        HashSet::<&&str>::from_iter(&addresses).len() == addresses.len(),
        "an address is used twice: {addresses:?}"
    );
    ensure!(
        !addresses.is_empty() && addresses.iter().all(|address| traffic::is_in(address, range)),
        "pods have {addresses:?}"
    );
    Ok(())
}

/// The nodes in `moved` are on Cilium, and the others on the old network.
fn status_says(s: &Scenario, complete: bool, moved: &[&str]) -> Result<()> {
    let (status, old) = (s.json("status -o json")?, network::chosen(s)?);
    let is_right =
        |node: &Value| node["network"] == if complete || moved.contains(&text(&node["name"])) { "cilium" } else { old };
    let is_whole = items(&status["nodes"]).filter(|node| is_right(node)).count() == s.lab.nodes()?.len();
    ensure!(status["migration"] == json!({ "stage": "beside", "complete": complete }) && is_whole, "{status:#}");
    Ok(())
}

pub fn first_stage(s: &Scenario) -> Result<()> {
    upgrade::refused(s, "migrate-cni -y", &["--pod-subnet 10.132.0.0/14"])?;
    s.unchanged(NETWORK, || s.run(&format!("{BESIDE} --stage all --dry-run --exit-code"), 3))?;
    let calls = unnoticed(s, || {
        s.kubelift.spawn(&s.lab, BESIDE)?.kill_when(&[s.lab.host("worker-2")?], ON_CILIUM)?;
        status_says(s, false, &["worker-1", "worker-2"])?;
        traffic::policy_holds_on(s, "master-1", "worker-1", network::chosen(s)? == "calico")?;
        traffic::policy_holds_on(s, "worker-1", "master-1", false)?;
        upgrade::refused(s, "migrate-cni -y --stage finish", &["stage 2", "master-1"])?;
        for command in ["deploy -y", &upgrade::command("-y")] {
            upgrade::refused(s, command, &["stage 1", "--rollback"])?;
        }
        let said = s.run(BESIDE, 0)?.stderr;
        ensure!(!said.contains("worker-1: Cordon") && said.contains("limited function"), "{said}");
        Ok(())
    })?;
    ensure!(calls.between(OLD, NEW) > 0 && calls.between(NEW, OLD) > 0, "no pod called one of the other network");
    status_says(s, true, &[])?;
    traffic::policy_holds_on(s, "master-1", "worker-1", false)?;
    pods_are_in(s, NEW)
}

pub fn second_stage(s: &Scenario) -> Result<()> {
    let old = network::chosen(s)?;
    unnoticed(s, || {
        // Once while the old network is taken down, and once at the first controller manager.
        let manifest = "grep allocate-node-cidrs=false /etc/kubernetes/manifests/kube-controller-manager.yaml";
        for moment in ["pgrep -f 'delete.* (installations[.]operator|namespace kube-[f]lannel)'", manifest] {
            s.kubelift.spawn(&s.lab, "migrate-cni -y")?.kill_when(&s.lab.hosts("master")?, moment)?;
        }
        upgrade::refused(s, "migrate-cni -y --rollback --dry-run", &["no way back"])?;
        s.run("migrate-cni -y", 0).map(drop)
    })?;
    let inventory = std::fs::read_to_string(s.lab.inventory())?;
    let lines = [
        "podSubnet: 10.132.0.0/14",
        "kubeProxyReplacement: false",
        "egressGateway: false",
        &format!("{old}:\n    install: false"),
    ];
    ensure!(lines.iter().all(|line| inventory.contains(line)), "cluster.yaml says:\n{inventory}");
    nothing_is_left(s, &[&OLD_NETWORKS[..], &["10.128.", "10.129.", "10.130.", "10.131.", "migration"]].concat())?;
    nothing_is_due(s)
}

fn ask_for_ebpf(s: &Scenario) -> Result<()> {
    ["kubeProxyReplacement", "egressGateway"]
        .iter()
        .try_for_each(|key| s.lab.edit_inventory(&format!("{key}: false"), &format!("{key}: true")))
}

pub fn third_stage(s: &Scenario) -> Result<()> {
    ask_for_ebpf(s)?;
    unnoticed(s, || {
        s.kubelift.spawn(&s.lab, "migrate-cni -y")?.kill_when(&[s.lab.host("worker-1")?], "! pgrep -x kube-proxy")?;
        s.run("migrate-cni -y", 0).map(drop)
    })?;
    pods_are_in(s, NEW)?;
    cilium::has_full_function(s)?;
    nothing_is_due(s)
}

fn nothing_is_due(s: &Scenario) -> Result<()> {
    for command in ["migrate-cni --stage all", "deploy"] {
        let said = s.run(&format!("{command} --dry-run --exit-code"), 0)?.text();
        // The first warning comes with the calendar. The second is about a setting of kube-proxy's that the lab needs.
        let is_expected = |line: &str| ["end of life", "conntrack: not applied"].iter().any(|it| line.contains(it));
        ensure!(said.lines().filter(|line| line.contains("warning")).all(is_expected), "{said}");
    }
    Ok(())
}

/// One that dies of the nodes' old ranges does so as soon as it leads, and a new Node gets none from it.
pub fn a_new_node_joins(s: &Scenario) -> Result<()> {
    s.lab.add_worker()?;
    crate::checks::deploys(s)?;
    s.lab.check_pod_network("worker-3", "worker-1")?;
    pods_are_in(s, NEW)?;
    let logs = s
        .lab
        .hosts("master")?
        .iter()
        .map(|host| host.sh("cat /var/log/pods/*kube-controller-manager*/*/*.log"))
        .collect::<Result<Vec<_>>>()?;
    ensure!(!logs.concat().contains("failed to mark cidr"), "a controller manager died of a node's range");
    ensure!(node(s, "worker-3")?["spec"]["podCIDR"].is_null(), "node ranges are still allocated");
    cilium::has_full_function(s)
}

pub fn policies_need_consent(s: &Scenario) -> Result<()> {
    let arguments = BESIDE.replace(" --allow-policy-gap", "");
    upgrade::refused(s, &arguments, &["default/peers-only", "--allow-policy-gap"]).map(drop)
}

/// Raw settings are past kubelift's own checks.
pub fn a_cilium_that_cannot_start_keeps_no_pod_off_a_node(s: &Scenario) -> Result<()> {
    let words = ["keeps crashing", "auto-direct-node-routes cannot be used with tunneling"];
    cilium::fails_soon(s, "extraConfig: {auto-direct-node-routes: \"true\"}", BESIDE, &words)?;
    let taints = s.kubectl("get nodes -o 'jsonpath={.items[*].spec.taints[*].key}'")?;
    ensure!(!taints.contains("cilium"), "the nodes have {taints}");
    s.run("migrate-cni -y --rollback", 0)?;
    nothing_is_left(s, &["cilium", "CILIUM", "migration"])
}

/// Does `work`, which must leave the hosts and the API as they were.
fn is_undone(s: &Scenario, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let state = || {
        let proxy =
            s.kubectl("get -n kube-system configmap kube-proxy -o yaml | grep -o 'clusterCIDR: [^\\]*' | tr -d '\"'")?;
        let kinds = "installations.operator.tigera.io,ippools.crd.projectcalico.org";
        let calico = (network::chosen(s)? == "calico")
            .then(|| s.kubectl(&format!("get {kinds} -o 'jsonpath={{.items[*].spec}}'")));
        // A Node's condition keeps the name of whoever last found its network up.
        let objects = ["CalicoIsUp", "FlannelIsUp"].iter().fold(objects(s)?, |text, up| text.replace(up, "CiliumIsUp"));
        anyhow::Ok([objects, proxy, calico.transpose()?.unwrap_or_default()].join("\n"))
    };
    let before = state()?;
    s.unchanged(NETWORK, work)?;
    // Calico notes its node's links once a minute.
    eventually("the API to be as it was", 90, || {
        let after = state()?;
        ensure!(after == before, "it went from\n{before}\nto\n{after}");
        Ok(())
    })?;
    pods_are_in(s, OLD)?;
    s.run("deploy --dry-run --exit-code", 0)?;
    s.run("migrate-cni --rollback --dry-run --exit-code", 0).map(drop)
}

fn roll_back_with_a_kill(s: &Scenario) -> Result<()> {
    let rollback = "migrate-cni -y --rollback";
    s.kubelift.spawn(&s.lab, rollback)?.kill_when(&[s.lab.host("worker-1")?], &format!("! {ON_CILIUM}"))?;
    s.run(rollback, 0).map(drop)
}

pub fn a_broken_node_stops_the_roll_and_rollback_restores_all(s: &Scenario) -> Result<()> {
    let broken = s.lab.host("worker-2")?;
    is_undone(s, || {
        broken.sh(&format!("iptables -I {TUNNEL_BLOCK}"))?;
        let said = s.run(FAR_BESIDE, 1)?.stderr;
        ensure!(said.contains("does not reach") && said.contains("UDP 8473"), "{said}");
        ensure!(node(s, "worker-2")?["spec"]["unschedulable"] == true, "the broken node is back in service");
        status_says(s, false, &["worker-1", "worker-2"])?;
        roll_back_with_a_kill(s)?;
        broken.sh(&format!("iptables -D {TUNNEL_BLOCK}")).map(drop)
    })
}

pub fn a_whole_first_stage_is_rolled_back(s: &Scenario) -> Result<()> {
    // The probes' objects belong to the first state.
    Probes::install(&s.lab)?;
    traffic::start_caller(s)?;
    is_undone(s, || {
        unnoticed(s, || s.run(BESIDE, 0).map(drop))?;
        unnoticed(s, || roll_back_with_a_kill(s)).map(drop)
    })?;
    traffic::policy_holds_on(s, "worker-1", "master-1", network::chosen(s)? == "calico")
}

pub fn all_stages_at_once_with_reboots(s: &Scenario) -> Result<()> {
    s.lab.edit_inventory("  cilium:\n", "  cilium:\n    egressGateway: true\n")?;
    let rebooted = s.lab.reboots_during(|| s.run(&format!("{FAR_BESIDE} --stage all --reboot"), 0).map(drop))?;
    ensure!(rebooted.len() == 2 * s.lab.nodes()?.len(), "these rebooted: {rebooted:?}");
    pods_are_in(s, FAR)?;
    cilium::has_full_function(s)?;
    nothing_is_due(s)
}
