//! Checks of the default pod network, and of `kubelift migrate-cni`.

use crate::checks::{items, text};
use crate::scenario::Scenario;
use crate::upgrade::{self, node};
use anyhow::{Result, ensure};
use lab::{Probes, eventually};
use serde_json::{Value, json};
use std::collections::HashSet;

const NETWORK: &str = include_str!("files/network.sh");
/// The start of each address in the old range, in its twin, and in one that is far from it.
const OLD: &str = "10.128.";
const NEW: &str = "10.132.";
const FAR: &str = "10.200.";
const BESIDE: &str = "migrate-cni -y --pod-subnet 10.132.0.0/14";
const FAR_BESIDE: &str = "migrate-cni -y --pod-subnet 10.200.0.0/16 --allow-policy-gap";
const ON_CILIUM: &str = "test -e /etc/cni/net.d/05-cilium.conflist";
const TUNNEL_BLOCK: &str = "INPUT -p udp --dport 8473 -j DROP";

/// Does `work` while a host and a pod each call a Service 5 times a second. No call may fail.
fn unnoticed(s: &Scenario, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let (probes, hosts) = (Probes::install(&s.lab)?.of_service_from_host()?, s.lab.hosts("worker")?);
    s.lab.host("master-1")?.apply(include_str!("files/caller.yaml"))?;
    s.kubectl("rollout status -n probes deployment/caller --timeout=120s")?;
    hosts.iter().try_for_each(|host| host.sh("rm -f /var/log/calls/log").map(drop))?;
    let report = probes.during(work)?;
    let logs =
        hosts.iter().map(|host| host.sh("cat /var/log/calls/log 2>/dev/null || true")).collect::<Result<Vec<_>>>()?;
    let (served, failed): (Vec<&str>, Vec<&str>) =
        logs.iter().flat_map(|log| log.lines()).partition(|line| *line == "served");
    eprintln!("{report}, from a pod {}/{}", failed.len(), failed.len() + served.len());
    ensure!(report.counts[0].failed == 0 && failed.is_empty(), "calls failed: {report} {failed:#?}");
    ensure!(served.len() as f64 > 2.0 * report.seconds, "the pod made only {} calls", served.len());
    Ok(())
}

pub fn host_ports_answer(s: &Scenario) -> Result<()> {
    let master = s.lab.host("master-1")?;
    master.apply(include_str!("files/host-port.yaml"))?;
    for worker in s.lab.hosts("worker")? {
        eventually(&format!("{}'s hostPort", worker.name), 60, || {
            master.sh(&format!("curl -fsS -m 2 {}:8088", worker.address))
        })?;
    }
    Ok(())
}

fn pods_are_in(s: &Scenario, range: &str) -> Result<()> {
    let pods: Value = serde_json::from_str(&s.kubectl("get pods -A --field-selector status.phase=Running -o json")?)?;
    let own = items(&pods["items"]).filter(|pod| pod["spec"]["hostNetwork"] != true);
    let addresses: Vec<&str> = own.map(|pod| text(&pod["status"]["podIP"])).collect();
    ensure!(
        HashSet::<&&str>::from_iter(&addresses).len() == addresses.len(),
        "an address is used twice: {addresses:?}"
    );
    ensure!(
        !addresses.is_empty() && addresses.iter().all(|address| address.starts_with(range)),
        "pods have {addresses:?}"
    );
    Ok(())
}

fn status_says(s: &Scenario, migration: Value, networks: &[&str]) -> Result<()> {
    let status = s.json("status -o json")?;
    let found = items(&status["nodes"]).map(|node| text(&node["network"]));
    ensure!(status["migration"] == migration && found.eq(networks.iter().copied()), "{status:#}");
    Ok(())
}

/// Every object's kind and name, and the Nodes' labels, annotations, taints and conditions.
fn objects(s: &Scenario) -> Result<String> {
    let kinds = "namespaces,crds,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,configmaps,secrets,\
                 daemonsets,deployments,poddisruptionbudgets";
    let marks =
        "{range .items[*]}{.metadata.labels}{.metadata.annotations}{.spec}{.status.conditions[*].reason}{\"\\n\"}{end}";
    Ok([s.kubectl(&format!("get {kinds} -A -o name"))?, s.kubectl(&format!("get nodes -o 'jsonpath={marks}'"))?]
        .join("\n"))
}

fn nothing_is_left(s: &Scenario, words: &[&str]) -> Result<()> {
    let hosts = s.lab.nodes()?.iter().map(|host| host.sh(NETWORK)).collect::<Result<Vec<_>>>()?;
    let all = [objects(s)?, s.kubectl("get pods -A -o name")?, hosts.join("\n")].join("\n");
    let left: Vec<&str> = all.lines().filter(|line| words.iter().any(|word| line.contains(word))).collect();
    ensure!(left.is_empty(), "these are left: {left:#?}");
    ensure!(hosts.iter().all(|host| host.contains(":KUBE-FIREWALL")), "the kubelet's own rules are gone");
    Ok(())
}

pub fn cilium_has_full_function(s: &Scenario) -> Result<()> {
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
    nothing_is_left(
        s,
        &[&proxy[..], &["cali", "Calico", "tigera", "proto bird", "migration", "kubelift-probe"]].concat(),
    )
}

pub fn first_stage(s: &Scenario) -> Result<()> {
    upgrade::refused(s, "migrate-cni -y", &["--pod-subnet 10.132.0.0/14"])?;
    s.unchanged(NETWORK, || s.run(&format!("{BESIDE} --stage all --dry-run --exit-code"), 3))?;
    unnoticed(s, || {
        s.kubelift.spawn(&s.lab, BESIDE)?.kill_when(&[s.lab.host("worker-2")?], ON_CILIUM)?;
        status_says(
            s,
            json!({ "stage": "beside", "complete": false }),
            &["calico", "calico", "calico", "cilium", "cilium"],
        )?;
        upgrade::refused(s, "migrate-cni -y --stage finish", &["stage 2", "master-1"])?;
        for command in ["deploy -y", &upgrade::command("-y")] {
            upgrade::refused(s, command, &["stage 1", "--rollback"])?;
        }
        let said = s.run(BESIDE, 0)?.stderr;
        ensure!(!said.contains("worker-1") && said.contains("limited function"), "{said}");
        Ok(())
    })?;
    status_says(s, json!({ "stage": "beside", "complete": true }), &["cilium"; 5])?;
    pods_are_in(s, NEW)
}

pub fn second_stage(s: &Scenario) -> Result<()> {
    unnoticed(s, || {
        // Once while Calico's operator takes it down, and once between two controller managers.
        let manifest = "grep allocate-node-cidrs=false /etc/kubernetes/manifests/kube-controller-manager.yaml";
        for moment in ["pgrep -f 'delete.* installations[.]operator'", manifest] {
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
        "calico:\n    install: false",
    ];
    ensure!(lines.iter().all(|line| inventory.contains(line)), "cluster.yaml says:\n{inventory}");
    nothing_is_left(s, &["cali", "Calico", "tigera", "proto bird", "10.128.0.0/13", "migration"])?;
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
        s.kubelift
            .spawn(&s.lab, "migrate-cni -y")?
            .kill_when(&[s.lab.host("worker-1")?], "iptables -t nat -S CILIUM_SERVICES")?;
        s.run("migrate-cni -y", 0).map(drop)
    })?;
    pods_are_in(s, NEW)?;
    cilium_has_full_function(s)?;
    nothing_is_due(s)
}

fn nothing_is_due(s: &Scenario) -> Result<()> {
    for command in ["migrate-cni --stage all", "deploy"] {
        let said = s.run(&format!("{command} --dry-run --exit-code"), 0)?.text();
        ensure!(!said.contains("warning"), "{said}");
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
    cilium_has_full_function(s)
}

pub fn policies_need_consent(s: &Scenario) -> Result<()> {
    let policy =
        "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}}}";
    s.lab.host("master-1")?.apply(&format!("---\n{policy}"))?;
    upgrade::refused(s, BESIDE, &["default/closed", "--allow-policy-gap"]).map(drop)
}

pub fn a_broken_node_stops_the_roll_and_rollback_restores_all(s: &Scenario) -> Result<()> {
    let state = || {
        let proxy =
            s.kubectl("get -n kube-system configmap kube-proxy -o yaml | grep -o 'clusterCIDR: [^\\]*' | tr -d '\"'")?;
        let calico = s.kubectl("get installations,ippools -o 'jsonpath={.items[*].spec}'")?;
        Ok::<_, anyhow::Error>([objects(s)?, proxy, calico].join("\n"))
    };
    let (before, broken) = (state()?, s.lab.host("worker-2")?);
    s.unchanged(NETWORK, || {
        broken.sh(&format!("iptables -I {TUNNEL_BLOCK}"))?;
        let said = s.run(FAR_BESIDE, 1)?.stderr;
        ensure!(said.contains("does not reach") && said.contains("UDP 8473"), "{said}");
        ensure!(node(s, "worker-2")?["spec"]["unschedulable"] == true, "the broken node is back in service");
        status_says(s, json!({ "stage": "beside", "complete": false }), &["calico", "cilium", "cilium", "calico"])?;
        s.kubelift
            .spawn(&s.lab, "migrate-cni -y --rollback")?
            .kill_when(&[s.lab.host("worker-1")?], &format!("! {ON_CILIUM}"))?;
        s.run("migrate-cni -y --rollback", 0)?;
        broken.sh(&format!("iptables -D {TUNNEL_BLOCK}"))?;
        s.kubectl("rollout status -n calico-system daemonset/calico-node --timeout=120s")
    })?;
    eventually("the API to be as it was", 30, || {
        let after = state()?;
        ensure!(after == before, "it went from\n{before}\nto\n{after}");
        Ok(())
    })?;
    pods_are_in(s, OLD)?;
    s.run("deploy --dry-run --exit-code", 0)?;
    s.run("migrate-cni --rollback --dry-run --exit-code", 0).map(drop)
}

/// A lab's host does not start again by itself.
pub fn all_stages_at_once_with_reboots(s: &Scenario) -> Result<()> {
    s.lab.edit_inventory("  cilium:\n", "  cilium:\n    egressGateway: true\n")?;
    let mut run = s.kubelift.spawn(&s.lab, &format!("{FAR_BESIDE} --stage all --reboot"))?;
    let (hosts, mut reboots) = (s.lab.nodes()?, 0);
    while run.is_running()? {
        for host in hosts.iter().filter(|host| host.has_halted()) {
            host.reboot()?;
            reboots += 1;
        }
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    let outcome = run.wait()?;
    ensure!(outcome.code == Some(0) && reboots == 2 * hosts.len(), "after {reboots} reboots: {}", outcome.text());
    pods_are_in(s, FAR)?;
    cilium_has_full_function(s)?;
    nothing_is_due(s)
}
