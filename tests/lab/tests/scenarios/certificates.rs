//! Checks of `kubelift certs renew`.

use crate::checks;
use crate::scenario::Scenario;
use anyhow::{Result, ensure};
use lab::eventually;

const SETTING: &str = "  kubeadm:\n";
/// Long enough for the renewal that makes these certificates to end.
const SHORT_LIVED: &str = "  kubeadm:\n    certificateValidityPeriod: 3m\n";
const PAIR: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

pub fn are_renewed(s: &Scenario) -> Result<()> {
    let masters = s.lab.hosts("master")?;
    let all = "cd /etc/kubernetes && sha256sum pki/apiserver*.crt pki/front-proxy-client.crt pki/etcd/[hps]*.crt admin.conf \
               controller-manager.conf scheduler.conf";
    let before = masters.iter().map(|master| master.sh(all)).collect::<Result<Vec<_>>>()?;
    s.run("certs renew -y", 0)?;
    for (master, before) in masters.iter().zip(before) {
        let after = master.sh(all)?;
        ensure!(before.lines().all(|line| !after.contains(line)), "{} still has some of\n{before}", master.name);
    }
    checks::kubeconfig_works(s)
}

pub fn expire(s: &Scenario) -> Result<()> {
    s.lab.edit_inventory(SETTING, SHORT_LIVED)?;
    are_renewed(s)?;
    s.lab.edit_inventory(SHORT_LIVED, SETTING)?;
    for name in ["master-1", "worker-1"] {
        let pair = s.lab.host("master-1")?.sh(&format!(
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout /dev/stdout -subj /O=system:nodes/CN=system:node:{name} \
             -CA /etc/kubernetes/pki/ca.crt -CAkey /etc/kubernetes/pki/ca.key -not_before 20200101000000Z -not_after 20210101000000Z | cat"
        ))?;
        let host = s.lab.host(name)?;
        host.write(PAIR, &format!("{pair}\n"))?;
        host.sh("systemctl restart kubelet")?;
    }
    for master in s.lab.hosts("master")? {
        let expired = "! openssl x509 -checkend 0 -noout -in /etc/kubernetes/pki/apiserver.crt && ! kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes";
        master.sh(&format!("for _ in $(seq 100); do {expired} && exit; sleep 3; done; exit 1"))?;
    }
    let said = s.run("deploy --dry-run", 1)?.stderr;
    ensure!(said.contains("kubelift certs renew"), "{said}");
    Ok(())
}

pub fn are_renewed_from_expired(s: &Scenario) -> Result<()> {
    are_renewed(s)?;
    s.lab
        .nodes()?
        .iter()
        .try_for_each(|node| node.sh(&format!("openssl x509 -checkend 864000 -noout -in {PAIR}")).map(drop))?;
    eventually("the cluster to be ready", 120, || s.lab.wait_until_ready())?;
    checks::every_master_votes(s)?;
    checks::nothing_to_deploy(s)
}
