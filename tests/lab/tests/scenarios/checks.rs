//! Checks that hold for a cluster of any shape.

use crate::scenario::Scenario;
use anyhow::{Result, ensure};
use lab::{Run, eventually};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Every file but the logs, which any login adds to.
pub const DISK: &str = "find / /tmp /var/lib/containerd /var/lib/kubelet -xdev -path /var/log -prune \
                        -o -type d -printf '%p %m %u\\n' -o -printf '%p %m %u %s %C@\\n'";

/// Changes when a service or a container restarts.
pub const PROCESSES: &str = "systemctl show -p InvocationID kubelet containerd haproxy keepalived && \
                         if command -v ctr; then ctr -n k8s.io tasks list | sort; fi";

/// Looks once, without waiting: a finished deploy promises Ready nodes.
pub fn deploys(s: &Scenario) -> Result<()> {
    s.run("deploy -y", 0)?;
    let nodes = s.kubectl("get nodes --no-headers")?;
    let states: Vec<_> = nodes.lines().map(|line| line.split_whitespace().take(2).collect::<Vec<_>>()).collect();
    let hosts = s.lab.nodes()?;
    let expected: Vec<_> = hosts.iter().map(|host| [&*host.name, "Ready"]).collect();
    ensure!(states == expected, "the nodes are:\n{nodes}");
    s.lab.wait_until_ready()
}

pub fn every_master_votes(s: &Scenario) -> Result<()> {
    let masters = s.lab.hosts("master")?;
    let names: Vec<_> = masters.iter().map(|master| master.name.clone()).collect();
    for master in &masters {
        let voters = master.etcd_voters()?;
        ensure!(voters == names, "{} counts {voters:?}", master.name);
    }
    Ok(())
}

pub fn no_join_secret_is_left(s: &Scenario) -> Result<()> {
    // The garbage collector removes kubeadm-certs a moment after the token that owns it.
    eventually("the join secrets to go", 20, || {
        let secrets = s.kubectl("get secrets -n kube-system -o name")?;
        ensure!(!secrets.contains("bootstrap-token-") && !secrets.contains("kubeadm-certs"), "{secrets}");
        Ok(())
    })
}

/// kubectl on the operator's side, with the kubeconfig that kubelift wrote.
pub fn operator_kubectl(s: &Scenario) -> Command {
    let mut kubectl = s.lab.command(s.lab.binary("kubectl", lab::DEFAULT_VERSION));
    kubectl.env("HOME", s.lab.folder()).env("KUBECONFIG", s.lab.folder().join("kubeconfig")).env("NO_PROXY", "*");
    kubectl.arg("--request-timeout=5s");
    kubectl
}

pub fn kubeconfig_works(s: &Scenario) -> Result<()> {
    let mode = fs::metadata(s.lab.folder().join("kubeconfig"))?.permissions().mode() & 0o777;
    ensure!(mode == 0o600, "the kubeconfig has mode {mode:o}");
    operator_kubectl(s).args(["get", "node", "master-1"]).run().map(drop)
}

pub fn nothing_to_deploy(s: &Scenario) -> Result<()> {
    s.run("deploy --dry-run --exit-code", 0).map(drop)
}

/// A CoreDNS replica that the first deploy has moved answers for five seconds more.
pub fn deleted_pods_end(s: &Scenario) -> Result<()> {
    eventually("deleted pods to end", 30, || {
        let pods = s.kubectl("get pods -A")?;
        ensure!(!pods.contains("Terminating"), "{pods}");
        Ok(())
    })
}

pub fn second_deploy_does_nothing(s: &Scenario) -> Result<()> {
    deleted_pods_end(s)?;
    s.unchanged(PROCESSES, || {
        nothing_to_deploy(s)?;
        s.run("deploy -y", 0).map(drop)
    })
}

pub fn finalized_ignores(s: &Scenario, merged: &str) -> Result<()> {
    let text = fs::read_to_string(s.lab.folder().join("cluster_finalized.yaml"))?;
    let mut values = text.lines().filter_map(|line| line.trim().strip_prefix("ignorePreflightErrors:"));
    let found = values.any(|value| value.trim_matches([' ', '"', '\'']) == merged);
    ensure!(found, "cluster_finalized.yaml does not ignore {merged}:\n{text}");
    Ok(())
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
