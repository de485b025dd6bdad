//! Checks of `kubelift restore --from-node`.

use crate::scenario::Scenario;
use crate::{checks, maintenance};
use anyhow::{Result, ensure};
use lab::eventually;

const REBUILD: &str = "restore --from-node master-3";

pub fn is_lost(s: &Scenario) -> Result<()> {
    let refusal = |naming: &str| {
        let said = s.run(&format!("{REBUILD} -y"), 1)?.stderr;
        ensure!(said.contains(naming), "{said}");
        Ok(())
    };
    refusal("etcd has a quorum")?;
    s.lab.host("master-3")?.kubectl("create configmap newest")?;
    let gone = [s.lab.host("master-1")?, s.lab.host("master-2")?];
    gone.iter().try_for_each(lab::Host::power_off)?;
    eventually("the survivor to miss them", 60, || refusal("--allow-unreachable"))?;
    gone.iter().try_for_each(|master| s.lab.wipe(&master.name))?;

    s.run("status", 0)?;
    let others = ["deploy -y", "upgrade -y", "maintain -y", "backup", "certs renew -y", "kubeconfig"];
    for (command, code) in others.map(|command| (command, 1)).into_iter().chain([("status --check", 3)]) {
        let said = s.run(command, code)?.text();
        let names = ["etcd has lost its quorum", "master-3 (revision", REBUILD];
        ensure!(names.iter().all(|words| said.contains(words)), "`{command}` says:\n{said}");
    }
    Ok(())
}

pub fn is_rebuilt(s: &Scenario) -> Result<()> {
    let mut chaos = s.chaos();
    chaos.finishes(REBUILD, 2, 0)?;
    s.lab.host("master-3")?.sh("ls /var/lib/kubelift/aside/*/member/snap/db")?;
    chaos.survives("deploy", 1, 0)?;
    s.kubectl("get configmap newest")?;
    s.lab.check_pod_network("worker-1", "master-2")?;
    checks::kubeconfig_works(s).and_then(|()| maintenance::is_healthy(s))
}
