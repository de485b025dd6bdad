//! Checks of any pod network, and of what it leaves behind.

use crate::checks;
use crate::scenario::Scenario;
use anyhow::{Result, ensure};
use lab::{GATEWAY, eventually};
use std::fs;

pub const NETWORK: &str = include_str!("files/network.sh");
/// Words that only Calico and Flannel leave.
pub const OLD_NETWORKS: [&str; 10] =
    ["cali-", "calico", "Calico", "tigera", "proto bird", "proto 80", "flannel", "Flannel", "FLANNEL", "cni0"];

/// The key of the one that cluster.yaml installs.
pub fn chosen(s: &Scenario) -> Result<&'static str> {
    let inventory = fs::read_to_string(s.lab.inventory())?;
    let is_chosen = |key: &&str| inventory.contains(&format!("  {key}:\n    install: true"));
    Ok(["calico", "flannel"].into_iter().find(is_chosen).unwrap_or("cilium"))
}

/// The link leads nowhere. It is the newest, which Calico takes, and has the default route, which Flannel takes.
/// The internal link keeps a lesser default route: without one, Cilium would pass over it for being a veth.
pub fn add_public_links(s: &Scenario) -> Result<()> {
    s.lab.nodes()?.iter().try_for_each(|host| {
        let address = host.address.replace("192.0.2.", "203.0.113.");
        host.ip(&format!(
            "link add eth1 type veth peer name uplink\nlink set uplink up\nlink set eth1 up\n\
             address add {address}/24 dev eth1\nroute replace default via 203.0.113.1\n\
             route add default via {GATEWAY} metric 100\n"
        ))
    })
}

/// Calico's operator has written into the pools. Flannel's field is taken by hand.
pub fn takes_a_changed_value(s: &Scenario) -> Result<()> {
    let (question, expected) = if chosen(s)? == "calico" {
        s.lab.edit_inventory("      installation:\n", "      installation:\n        nodeMetricsPort: 9191\n")?;
        (
            "-n calico-system -l k8s-app=calico-node -o 'jsonpath={.items[*].spec.containers[0].env[?(@.name==\"FELIX_PROMETHEUSMETRICSPORT\")].value}'",
            "9191",
        )
    } else {
        s.kubectl("set resources -n kube-flannel daemonset/kube-flannel-ds -c kube-flannel --requests=memory=51Mi")?;
        let values = "    values: {flannel: {resources: {requests: {memory: 60Mi}}}}\n";
        s.lab.edit_inventory("  # This chooses nothing", &format!("{values}  # This chooses nothing"))?;
        ("-n kube-flannel -o 'jsonpath={.items[*].spec.containers[0].resources.requests.memory}'", "60Mi")
    };
    s.run("deploy -y", 0)?;
    let found = s.kubectl(&format!("get pods {question}"))?;
    ensure!(found == vec![expected; s.lab.nodes()?.len()].join(" "), "after the deploy the agents have {found:?}");
    checks::nothing_to_deploy(s)?;
    s.lab.check_pod_network("worker-1", "master-1")
}

/// Every object's kind and name, and the Nodes' labels, annotations, taints and conditions.
pub fn objects(s: &Scenario) -> Result<String> {
    let kinds = "namespaces,crds,clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,configmaps,secrets,\
                 daemonsets,deployments,poddisruptionbudgets,leases,apiservices,validatingwebhookconfigurations";
    let marks = "{range .items[*]}{.metadata.labels}{.metadata.annotations}{.spec.taints}{.spec.unschedulable}{.status.conditions[*].reason}{\"\\n\"}{end}";
    Ok([s.kubectl(&format!("get {kinds} -A -o name"))?, s.kubectl(&format!("get nodes -o 'jsonpath={marks}'"))?]
        .join("\n"))
}

pub fn nothing_is_left(s: &Scenario, words: &[&str]) -> Result<()> {
    // The garbage collector may still be at work.
    eventually("nothing to be left", 20, || {
        let hosts = s.lab.nodes()?.iter().map(|host| host.sh(NETWORK)).collect::<Result<Vec<_>>>()?;
        let all = [objects(s)?, s.kubectl("get pods -A -o name")?, hosts.join("\n")].join("\n");
        let left: Vec<&str> = all.lines().filter(|line| words.iter().any(|word| line.contains(word))).collect();
        ensure!(left.is_empty(), "these are left: {left:#?}");
        ensure!(hosts.iter().all(|host| host.contains(":KUBE-FIREWALL")), "the kubelet's own rules are gone");
        Ok(())
    })
}
