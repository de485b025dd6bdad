//! Requests across the pod network: whether they arrive, and whether a policy stops them.

use crate::network;
use crate::scenario::Scenario;
use anyhow::{Result, ensure};
use ipnet::IpNet;
use lab::{Host, Probes, Run, eventually};
use std::fs;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const PODS: &str = "10.0.0.0/8";
const CALLS: &str = "/var/log/calls";

/// Each call that a pod made, as `FROM TO OUTCOME`.
pub struct Calls(Vec<String>);

impl Calls {
    /// Each side is a range, or a word of the log.
    pub fn between(&self, from: &str, to: &str) -> usize {
        let is_such = |call: &&String| {
            call.split(' ').zip([from, to]).all(|(side, wanted)| side == wanted || is_in(side, wanted))
        };
        self.0.iter().filter(is_such).count()
    }
}

pub fn is_in(address: &str, range: &str) -> bool {
    address.parse::<IpAddr>().is_ok_and(|address| range.parse::<IpNet>().is_ok_and(|range| range.contains(&address)))
}

/// Does `work` while a host and a pod each call a Service 5 times a second, and a pod on each node calls those on all
/// others twice a second. No call may fail.
pub fn unnoticed(s: &Scenario, work: impl FnOnce() -> Result<()>) -> Result<Calls> {
    start_pods(s)?;
    let (probes, hosts) = (Probes::install(&s.lab)?.of_service_from_host()?, s.lab.nodes()?);
    start_caller(s)?;
    hosts.iter().try_for_each(|host| host.sh(&format!("rm -f {CALLS}/log")).map(drop))?;
    let report = while_peers_call(&hosts, || probes.during(work))?;

    let logs = hosts.iter().map(|host| host.sh(&format!("cat {CALLS}/log"))).collect::<Result<Vec<_>>>()?;
    let calls = Calls(logs.iter().flat_map(|log| log.lines()).map(String::from).collect());
    let failed = Calls(calls.0.iter().filter(|call| !call.ends_with(" served")).cloned().collect());
    let share = |from: &str, to: &str| format!("{}/{}", failed.between(from, to), calls.between(from, to));
    eprintln!("{report}, from a pod {}, between pods {}", share("pod", "service"), share(PODS, PODS));
    ensure!(report.counts[0].failed == 0 && failed.0.is_empty(), "calls failed: {report} {:#?}", failed.0);
    let least = report.seconds as usize;
    ensure!(
        calls.between("pod", "service") > 2 * least && calls.between(PODS, PODS) > least,
        "too few calls were made"
    );
    Ok(calls)
}

/// Tells each peer the others' addresses through the hosts' disks, which no fault of the cluster can delay.
fn while_peers_call<T>(hosts: &[Host], work: impl FnOnce() -> Result<T>) -> Result<T> {
    let folders = hosts.iter().map(|host| host.path(CALLS)).collect::<Result<Vec<_>>>()?;
    let tell = |addresses: &str| {
        folders.iter().try_for_each(|folder| {
            fs::write(folder.join("peers.new"), addresses)
                .and_then(|()| fs::rename(folder.join("peers.new"), folder.join("peers")))
        })
    };
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let messenger = scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                tell(&String::from_iter(folders.iter().flat_map(|folder| fs::read_to_string(folder.join("address")))))?;
                std::thread::sleep(Duration::from_millis(200));
            }
            tell("")
        });
        let outcome = work();
        is_done.store(true, Ordering::Relaxed);
        messenger.join().map_err(|_| anyhow::anyhow!("the messenger panicked"))??;
        outcome
    })
}

pub fn start_caller(s: &Scenario) -> Result<()> {
    s.lab.host("master-1")?.apply(include_str!("files/caller.yaml"))?;
    s.kubectl("rollout status -n probes deployment/caller --timeout=120s").map(drop)
}

fn start_pods(s: &Scenario) -> Result<()> {
    let manifests = [include_str!("files/peers.yaml"), include_str!("files/host-port.yaml")];
    s.lab.host("master-1")?.apply(&manifests.join("---\n"))?;
    s.kubectl("rollout status daemonset/peer daemonset/host-port --timeout=180s").map(drop)
}

pub fn host_ports_answer(s: &Scenario) -> Result<()> {
    answers_from_outside(s, 8088)
}

/// Often enough to be sent on to a pod of another node.
pub fn node_ports_answer(s: &Scenario) -> Result<()> {
    answers_from_outside(s, 30080)
}

fn answers_from_outside(s: &Scenario, port: u16) -> Result<()> {
    start_pods(s)?;
    for host in s.lab.nodes()? {
        let url = format!("http://{}:{port}/", host.address);
        eventually(&format!("{url} to answer ten times"), 60, || {
            s.lab.command("curl").args(["-fsS", "--fail-early", "-m2", "--noproxy", "*"]).args([&url; 10]).run()
        })?;
    }
    Ok(())
}

pub fn cilium_enforces_the_policy(s: &Scenario) -> Result<()> {
    s.needs_real("cilium")?;
    start_pods(s)?;
    policy_holds_on(s, "worker-1", "master-1", true)?;
    policy_holds_on(s, "master-1", "worker-2", true)
}

/// From the node `client`, a peer always gets through to the one on `server`, and a stranger unless the policy `holds`.
/// No stand-in enforces a policy, so with one it is only seen that everybody gets through.
pub fn policy_holds_on(s: &Scenario, server: &str, client: &str, holds: bool) -> Result<()> {
    let is_real = s.lab.chart(if network::chosen(s)? == "calico" { "tigera-operator" } else { "cilium" })?.is_real;
    let pod = |app: &str, node: &str, field: &str| {
        s.kubectl(&format!(
            "get pods -l app={app} --field-selector spec.nodeName={node} -o 'jsonpath={{.items[0].{field}}}'"
        ))
    };
    eventually(&format!("the policy on {server} to be as expected from {client}"), 60, || {
        let address = pod("peer", server, "status.podIP")?;
        let call = |app: &str, port: u16| {
            s.kubectl(&format!("exec {} -- curl -fsS -m 2 {address}:{port}", pod(app, client, "metadata.name")?))
        };
        call("peer", 8081)?;
        call("host-port", 8080)?;
        let stranger = call("host-port", 8081);
        let is_stopped = stranger.as_ref().is_err_and(|error| error.to_string().contains("timed out"));
        ensure!(if holds && is_real { is_stopped } else { stranger.is_ok() }, "a stranger got {stranger:?}");
        Ok(())
    })
}
