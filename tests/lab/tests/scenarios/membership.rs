//! Checks of a cluster that grows, shrinks and is repaired.

use crate::checks::{self, PROCESSES};
use crate::scenario::Scenario;
use crate::upgrade;
use anyhow::{Context, Result, ensure};
use lab::{Layout, Node};
use std::fs;

fn all_but_the_first() -> Result<Vec<Node>> {
    Ok(Layout::new(3, 2).nodes()?.split_off(1))
}

fn node(name: &str) -> Result<Node> {
    Layout::new(3, 2).nodes()?.into_iter().find(|node| node.name == name).context("no such node")
}

pub fn one_master(s: &Scenario) -> Result<()> {
    all_but_the_first()?.iter().try_for_each(|node| s.lab.unlist(node))?;
    s.run("deploy -y", 0)?;
    checks::nothing_to_deploy(s)
}

/// The new nodes stand before the first in the list, which must not matter.
pub fn grows(s: &Scenario) -> Result<()> {
    all_but_the_first()?.iter().try_for_each(|node| s.lab.list(node))?;
    deploys_without_a_restart(s)?;
    checks::every_master_votes(s)?;
    checks::nothing_to_deploy(s)
}

fn deploys_without_a_restart(s: &Scenario) -> Result<()> {
    let first = s.lab.host("master-1")?;
    let before = first.sh(PROCESSES)?;
    checks::deploys(s)?;
    let after = first.sh(PROCESSES)?;
    ensure!(before == after, "something restarted on master-1, from\n{before}\nto\n{after}");
    Ok(())
}

pub fn two_balancers() -> Layout {
    Layout { balancers: 2, vip: true, ..Layout::new(1, 0) }
}

pub fn a_balancer_joins(s: &Scenario) -> Result<()> {
    let balancer =
        two_balancers().nodes()?.into_iter().find(|node| node.name == "balancer-1").context("no balancer")?;
    s.lab.unlist(&balancer)?;
    checks::deploys(s)?;
    s.lab.list(&balancer)?;
    deploys_without_a_restart(s)?;
    checks::nothing_to_deploy(s)
}

pub fn dead_master_is_removed(s: &Scenario) -> Result<()> {
    s.lab.host("master-1")?.power_off()?;
    let (second, inventory) = (s.lab.host("master-2")?, fs::read_to_string(s.lab.inventory())?);
    lab::eventually("the API to go on without it", 90, || second.kubectl("get nodes --request-timeout=3s"))?;
    let is_dead = "wait node master-1 --for=condition=Ready=Unknown --timeout=10s";
    lab::eventually("its Node to be NotReady", 180, || second.kubectl(is_dead))?;
    let said = s.run("remove-node master-2 -y", 1)?.stderr;
    ensure!(said.contains("quorum") && second.etcd_voters()?.len() == 3, "{said}");
    ensure!(fs::read_to_string(s.lab.inventory())? == inventory, "cluster.yaml changed");
    is_removed(s, "master-1", "master-2")
}

pub fn is_removed(s: &Scenario, name: &str, witness: &str) -> Result<()> {
    s.run(&format!("remove-node {name} -y"), 0)?;
    let witness = s.lab.host(witness)?;
    let traces = [
        fs::read_to_string(s.lab.inventory())?,
        witness.kubectl("get nodes")?,
        witness.etcd_voters()?.join(" "),
        witness.sh("cat /etc/haproxy/haproxy.cfg")?,
    ];
    ensure!(!traces.iter().any(|text| text.contains(name)), "{name} is still in one of {traces:#?}");
    checks::nothing_to_deploy(s)
}

pub fn comes_back(s: &Scenario, name: &str) -> Result<()> {
    s.lab.list(&node(name)?)?;
    joins(s)
}

fn joins(s: &Scenario) -> Result<()> {
    checks::deploys(s)?;
    checks::every_master_votes(s)?;
    checks::nothing_to_deploy(s)
}

pub fn reinstalled_master_joins(s: &Scenario) -> Result<()> {
    s.lab.wipe("master-2")?;
    joins(s)
}

/// It is the node that ran init, and the run is killed once its API server has begun to leave, and again in its reset.
pub fn live_master_is_removed(s: &Scenario) -> Result<()> {
    let leaving = [s.lab.host("master-1")?];
    for work in ["control-plane", "reset"] {
        let run = s.kubelift.spawn(&s.lab, "remove-node master-1 -y")?;
        run.kill_when(&leaving, &format!("test -e /var/lib/kubelift/pending/{work}"))?;
    }
    is_removed(s, "master-1", "master-2")?;
    crate::reset::is_bare(s, &leaving[0])
}

pub fn unlisted_node_is_only_reported(s: &Scenario) -> Result<()> {
    let worker = node("worker-2")?;
    s.lab.unlist(&worker)?;
    let said = s.run("deploy -y", 0)?.stdout;
    ensure!(said.contains("worker-2: this Node is not in the inventory"), "{said}");
    upgrade::node(s, "worker-2")?;
    s.lab.list(&worker)?;
    is_removed(s, "worker-2", "master-1")?;
    crate::reset::is_bare(s, &s.lab.host("worker-2")?)
}
