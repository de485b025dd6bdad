//! What the last release has left behind, in today's hands.

use crate::checks;
use crate::scenario::Scenario;
use anyhow::{Result, ensure};
use lab::{Kubelift, eventually};

/// 0.2.0
const COMMIT: &str = "b4660ea";

pub fn build() -> Result<Kubelift> {
    Kubelift::of_commit(COMMIT)
}

pub fn deploys_and_backs_up(s: &Scenario) -> Result<()> {
    let released = build()?;
    released.expect(&s.lab, "deploy -y", 0)?;
    s.kubectl("create configmap kept")?;
    released.expect(&s.lab, "backup backup.tar.gz", 0).map(drop)
}

pub fn gains_an_id(s: &Scenario) -> Result<()> {
    checks::deleted_pods_end(s)?;
    s.unchanged(checks::PROCESSES, || s.run("deploy -y", 0))?;
    let id = s.kubectl("get namespace kube-system -o 'jsonpath={.metadata.annotations.kubelift/cluster-id}'")?;
    for host in s.lab.hosts("")? {
        let mark = host.sh("cat /etc/kubelift/mark.json")?;
        ensure!(id.len() == 32 && mark.contains(&id), "the API has the id {id:?}, and {} has {mark}", host.name);
    }
    checks::nothing_to_deploy(s)?;
    // The marks are still of format 1.
    build()?.expect(&s.lab, "status", 0).map(drop)
}

pub fn its_backup_is_restored(s: &Scenario) -> Result<()> {
    s.kubectl("delete configmap kept")?;
    s.run("restore backup.tar.gz -y", 0)?;
    let maps = s.kubectl("get configmaps -o name")?;
    ensure!(maps.contains("configmap/kept"), "after the restore there are {maps}");
    eventually("the cluster to be ready", 180, || s.lab.wait_until_ready())?;
    // The snapshot is from before the id.
    gains_an_id(s)
}
