//! Checks on a cluster that plain kubeadm made.

use crate::scenario::Scenario;
use crate::{checks, deploy, upgrade};
use anyhow::{Result, ensure};
use lab::{NEXT_VERSION, eventually};
use serde_json::Value;

const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const FLAG: &str = "event-ttl";

pub fn hand_added_flag_is_refused(s: &Scenario) -> Result<()> {
    edit_api_server(s, &format!("s/^\\( *- \\)kube-apiserver$/&\\n\\1--{FLAG}=2h/"), true)?;
    upgrade::refused(s, &upgrade::command("-y"), &[FLAG])?;
    edit_api_server(s, &format!("/--{FLAG}=/d"), false)
}

fn edit_api_server(s: &Scenario, sed: &str, has_flag: bool) -> Result<()> {
    let master = s.lab.host("master-1")?;
    // Not in place: the kubelet would take sed's temporary file for a manifest.
    master.sh(&format!("umask 077 && sed '{sed}' {MANIFEST} >edited.yaml && mv edited.yaml {MANIFEST}"))?;
    eventually("the API server to restart", 240, || {
        let pod = s.kubectl("get pod -n kube-system kube-apiserver-master-1 -o yaml --request-timeout=5s")?;
        for seen in [master.sh("pgrep -ax kube-apiserver")?, pod] {
            ensure!(seen.contains(FLAG) == has_flag, "it is still {seen}");
        }
        s.kubectl("wait pod -n kube-system -l tier=control-plane --for=condition=Ready --timeout=10s")
    })?;
    s.lab.wait_until_ready()
}

pub fn upgrades_around_a_dead_worker(s: &Scenario) -> Result<()> {
    s.unchanged(include_str!("files/setup.sh"), || {
        let dead = s.lab.host("worker-2")?;
        dead.power_off()?;
        s.kubectl("wait node worker-2 --for=condition=Ready=Unknown --timeout=180s")?;

        let said = s.run(&upgrade::command("-y"), 1)?.stderr;
        ensure!(said.contains(&dead.name), "the run does not name {}:\n{said}", dead.name);
        for host in s.lab.nodes()? {
            let finished = upgrade::is_finished(&upgrade::node(s, &host.name)?);
            ensure!(finished == (host.name != dead.name), "{} is finished: {finished}\n{said}", host.name);
        }
        let server = s.kubectl("get --raw /version")?;
        ensure!(server.contains(&format!("v{NEXT_VERSION}")), "the API server is {server}");

        deploy::reboot_and_wait(s, &dead)?;
        upgrade::upgrades(s)
    })
}

pub fn is_adopted_only_when_asked(s: &Scenario) -> Result<()> {
    upgrade::refused(s, "deploy -y", &["kubelift did not deploy", "--adopt"])?;
    upgrade::refused(s, "reset -y", &["kubelift did not deploy"])?;
    let shown = s.json("deploy --dry-run -o json")?;
    let run: Value = s.json("deploy --adopt -y -o json")?;
    ensure!(run["plan"]["jobs"] == shown["jobs"], "the dry run showed {shown:#}\nand the run did {run:#}");
    ensure!(
        shown.to_string().contains("+        - \\\"--shutdown-delay-duration"),
        "no manifest's diff is in {shown:#}"
    );
    checks::nothing_to_deploy(s)?;
    s.lab.check_pod_network("worker-1", "worker-2")
}
