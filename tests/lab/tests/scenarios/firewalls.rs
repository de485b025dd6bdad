//! Hosts that run ufw or firewalld.

use crate::scenario::{Scenario, scenario};
use crate::{checks, systems};
use anyhow::{Result, ensure};
use lab::{Host, Layout, Run, Stack};
use std::fs;

const RULES: &str = "ufw status 2>&1; firewall-cmd --list-all-policies 2>&1; firewall-cmd --list-all-zones 2>&1; true";

pub fn install(host: &Host, repository: &str, packages: &str) -> Result<()> {
    let list = "/etc/apt/sources.list.d/own.list";
    host.write(list, &format!("deb [trusted=yes] http://{}:8080/{repository} ./\n", lab::GATEWAY))?;
    let install = format!("DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends {packages}");
    host.sh(&format!("apt-get -qq update && {install} && rm {list}")).map(drop)
}

/// With one rule of the operator's that kubelift would also make.
pub fn turn_ufw_on(host: &Host) -> Result<()> {
    install(host, "debian", "ufw")?;
    host.sh("ufw allow 22/tcp && ufw allow from 192.0.2.21 && ufw --force enable").map(drop)
}

pub fn manage(s: &Scenario) -> Result<()> {
    s.lab.edit_inventory("\nservices:\n", "\nservices:\n  firewall: {manage: true}\n")
}

fn rules(s: &Scenario) -> Result<String> {
    s.lab.hosts("master")?.iter().map(|host| host.sh(RULES)).collect()
}

fn are_turned_on(s: &Scenario) -> Result<()> {
    turn_ufw_on(&s.lab.host("master-1")?)?;
    let second = s.lab.host("master-2")?;
    install(&second, "debian", "firewalld")?;
    second.sh("systemctl start firewalld && firewall-cmd --state")?;
    Ok(fs::write(s.lab.folder().join("../rules"), rules(s)?)?)
}

fn are_named(s: &Scenario) -> Result<()> {
    let closed = |host, from, firewall| {
        format!("{host}: its TCP ports 2379, 2380, 6443, 10250 cannot be reached from {from}, and it runs {firewall}")
    };
    let both = [closed("master-1", "master-2", "ufw"), closed("master-2", "master-1", "firewalld")];
    s.refused("deploy -y", RULES, &[&both[0], &both[1]]).map(drop)
}

fn strangers_reach_only_the_api(s: &Scenario) -> Result<()> {
    for host in s.lab.hosts("master")? {
        let is_open = |port: u16| {
            let connect = format!(": </dev/tcp/{}/{port}", host.address);
            s.lab.command("timeout").args(["2", "bash", "-c", &connect]).run().is_ok()
        };
        let open = [6443, 2379, 2380, 10250].map(is_open);
        ensure!(
            open == [true, false, false, false],
            "of the API, etcd's two and the kubelet, {} has {open:?}",
            host.name
        );
    }
    Ok(())
}

fn a_worker_comes_and_goes(s: &Scenario) -> Result<()> {
    let before = rules(s)?;
    s.lab.add_worker()?;
    checks::deploys(s)?;
    s.lab.check_pod_network("worker-1", "master-2")?;
    s.run("remove-node worker-1 -y", 0)?;
    ensure!(rules(s)? == before, "the rules were\n{before}\nand are\n{}", rules(s)?);
    checks::nothing_to_deploy(s)
}

fn reset_closes_them(s: &Scenario) -> Result<()> {
    s.run("reset -y", 0)?;
    let (before, after) = (fs::read_to_string(s.lab.folder().join("../rules"))?, rules(s)?);
    ensure!(before == after, "the rules were\n{before}\nand are\n{after}");
    Ok(())
}

/// Left out of CI, and run by `tests/run --long`.
mod long {
    use super::*;

    #[test]
    #[ignore = "needs root and the lab"]
    fn behind_firewalls() -> Result<()> {
        scenario(
            Layout { ip: Stack::Dual, ..Layout::new(2, 0) },
            &[
                ("one host runs ufw, and one firewalld", are_turned_on),
                ("hosts, ports and firewalls are named", are_named),
                ("once they are managed, it deploys", |s| manage(s).and_then(|()| checks::deploys(s))),
                ("a second deploy does nothing", checks::nothing_to_deploy),
                ("pods reach each other one way", |s| systems::reach_in_both_families(s, "master-1", "master-2")),
                ("and the other", |s| systems::reach_in_both_families(s, "master-2", "master-1")),
                ("strangers reach only the API", strangers_reach_only_the_api),
                ("a worker is let in, and out again", a_worker_comes_and_goes),
                ("a reset leaves the operator's rules alone", reset_closes_them),
            ],
        )
    }
}
