//! Checks of a running cluster's changed settings, of drift, and of saved plans.

use crate::checks;
use crate::scenario::Scenario;
use crate::upgrade::refused;
use anyhow::{Result, ensure};
use lab::{Host, eventually};

/// The operator's own folder on each master.
pub const KEYS: &str = "/etc/encryption";
const SETTING: &str = "  kubeadm:\n";
/// Without the scheduler and the controller manager, which end by themselves when they lose an election.
const ALL_BUT_API_SERVERS: &str =
    "systemctl show -p InvocationID kubelet containerd haproxy; pgrep -x 'etcd|kube-proxy|coredns'";
const ENCRYPTED: &str = "  kubeadm:
    apiServer:
      extraArgs: {encryption-provider-config: /etc/encryption/keys.yaml}
      extraVolumes: [{name: keys, hostPath: /etc/encryption, mountPath: /etc/encryption, readOnly: true}]
";

/// So that the operator's own keys can come later.
pub fn encryption_is_off(s: &Scenario) -> Result<()> {
    s.lab.edit_inventory("node_defaults:", "hardening: {encryption: false}\nnode_defaults:")
}

pub fn give_keys(host: &Host) -> Result<()> {
    let providers =
        "[{aescbc: {keys: [{name: lab, secret: bGFiLWxhYi1sYWItbGFiLWxhYi1sYWItbGFiLWxhYi0=}]}}, {identity: {}}]";
    let head = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration";
    host.write(
        &format!("{KEYS}/keys.yaml"),
        &format!("{head}\nresources: [{{resources: [secrets], providers: {providers}}}]\n"),
    )
}

/// Saves a plan that turns on encryption at rest.
pub fn stale_plan_is_refused(s: &Scenario) -> Result<()> {
    s.lab.hosts("master")?.iter().try_for_each(give_keys)?;
    s.lab.edit_inventory(SETTING, ENCRYPTED)?;
    s.run("deploy --dry-run --save-plan plan.json", 0)?;

    let (old, new) = ("imageGCHighThresholdPercent: 100", "imageGCHighThresholdPercent: 99");
    s.lab.edit_inventory(old, new)?;
    refused(
        s,
        "apply plan.json -y",
        &["stale", "the inventory's services.kubeadm_kubelet.imageGCHighThresholdPercent"],
    )?;
    s.lab.edit_inventory(new, old)?;

    let (master, patch) = (s.lab.host("master-1")?, "/etc/kubernetes/patches/kube-scheduler.yaml");
    master.write(
        patch,
        "metadata: {labels: {by: hand}}
",
    )?;
    refused(s, "apply plan.json -y", &["stale", "master-1's patches"])?;
    master.sh(&format!("rm {patch}"))?;

    // No step relies on these.
    s.kubectl("label node master-1 by=hand")?;
    master.apply(include_str!("files/unrelated.yaml"))?;
    s.run("apply plan.json --dry-run", 0).map(drop)
}

pub fn saved_plan_restarts_only_api_servers(s: &Scenario) -> Result<()> {
    s.unchanged(ALL_BUT_API_SERVERS, || s.run("apply plan.json -y", 0))?;
    for master in s.lab.hosts("master")? {
        master.sh("pgrep -ax kube-apiserver | grep -e --encryption-provider-config=")?;
    }
    checks::nothing_to_deploy(s)
}

pub fn no_request_fails(s: &Scenario) -> Result<()> {
    s.is_unnoticed(|| {
        s.run("deploy --dry-run --save-plan plan.json", 0)?;
        saved_plan_restarts_only_api_servers(s)
    })
}

pub fn fixed_ones_are_refused(s: &Scenario) -> Result<()> {
    let changed = format!("{SETTING}    networking: {{dnsDomain: other.local}}\n");
    s.lab.edit_inventory(ENCRYPTED, &changed)?;
    refused(s, "deploy -y", &["dnsDomain cannot change", "--encryption-provider-config cannot be dropped"])?;
    s.lab.edit_inventory(&changed, ENCRYPTED)
}

/// What to replace in the inventory, with what, and a line that succeeds on master-1 once it is in force.
const CHANGES: [(&str, &str, &str); 7] = [
    (
        "      local:\n",
        "      local:\n        extraArgs: {snapshot-count: '9000'}\n",
        "pgrep -ax etcd | grep count=9000",
    ),
    (SETTING, "  kubeadm:\n    scheduler: {extraArgs: {v: '2'}}\n", "pgrep -ax kube-scheduler | grep v=2"),
    (
        "  kubeadm_kubelet:\n",
        "  kubeadm_patches: {controllerManager: [{patch: {v: '1'}}]}\n  kubeadm_kubelet:\n    maxPods: 80\n",
        "pgrep -ax kube-controller | grep v=1 && kubectl get node master-1 -o jsonpath={.status.capacity.pods} | grep -x 80",
    ),
    (
        "      maxPerCore: 0\n",
        "      maxPerCore: 0\n    iptables: {syncPeriod: 45s}\n",
        "curl -fsS http://127.0.0.1:10249/configz | grep '\"45s\"'",
    ),
    (
        "adj: true\n",
        "adj: true\n        max_concurrent_downloads: 5\n",
        "containerd config dump | grep 'downloads = 5'",
    ),
    (
        "\nnode_defaults:\n",
        "\npublic_cluster_ip: api.lab.test\nnode_defaults:\n",
        "curl -fsS --cacert /etc/kubernetes/pki/ca.crt --resolve api.lab.test:6443:192.0.2.11 https://api.lab.test:6443/readyz",
    ),
    (
        "  username: lab\n",
        "  username: lab\n  labels: {rack: a}\n  taints: [new=a:PreferNoSchedule]\n",
        "kubectl get node -l rack=a -o yaml | grep PreferNoSchedule",
    ),
];

fn in_force(s: &Scenario) -> Result<Vec<bool>> {
    let master = s.lab.host("master-1")?;
    Ok(CHANGES
        .map(|(_, _, check)| master.sh(&format!("export KUBECONFIG=/etc/kubernetes/admin.conf; {check}")).is_ok())
        .into())
}

pub fn every_kind_is_applied(s: &Scenario) -> Result<()> {
    CHANGES.iter().try_for_each(|(old, new, _)| s.lab.edit_inventory(old, new))?;
    let swapping = "test -e /var/lib/kubelift/pending/control-plane";
    s.kubelift.spawn(&s.lab, "deploy -y")?.kill_when(&s.lab.hosts("master")?, swapping)?;
    s.run("deploy -y", 0)?;
    let found = in_force(s)?;
    ensure!(!found.contains(&false), "in force: {found:?}");
    checks::nothing_to_deploy(s)
}

pub fn every_kind_is_taken_back(s: &Scenario) -> Result<()> {
    CHANGES.iter().try_for_each(|(old, new, _)| s.lab.edit_inventory(new, old))?;
    s.run("deploy -y", 0)?;
    let found = in_force(s)?;
    ensure!(!found.contains(&true), "in force: {found:?}");
    checks::nothing_to_deploy(s)
}

pub fn bad_ones_are_undone(s: &Scenario) -> Result<()> {
    let bad = [
        // Only the host can show that these are wrong.
        (
            SETTING,
            "  kubeadm:\n    apiServer: {extraArgs: {audit-policy-file: /etc/kubernetes/pki/ca.crt, audit-log-path: '-'}}\n",
            "loading audit policy file",
        ),
        ("  kubeadm_kubelet:\n", "  kubeadm_kubelet:\n    reservedSystemCPUs: '999'\n", "the kubelet does not come up"),
        (
            "      maxPerCore: 0\n",
            "      maxPerCore: 0\n    clientConnection: {kubeconfig: /var/lib/kube-proxy/config.conf}\n",
            "kube-proxy does not come up",
        ),
        (
            "adj: true\n",
            "adj: true\n        drain_exec_sync_io_timeout: nonsense\n",
            "putting the previous /etc/containerd",
        ),
    ];
    for (old, new, cause) in bad {
        s.lab.edit_inventory(old, new)?;
        let files = "cat /etc/kubernetes/manifests/* /var/lib/kubelet/config.yaml /etc/containerd/config.toml";
        s.refused("deploy -y", files, &[cause])?;
        s.lab.edit_inventory(new, old)?;
        eventually("the cluster to be ready", 120, || s.lab.wait_until_ready())?;
        s.run("deploy -y", 0)?;
        checks::nothing_to_deploy(s)?;
    }
    Ok(())
}

pub fn drift_shows_and_is_undone(s: &Scenario) -> Result<()> {
    let (master, manifest) = (s.lab.host("master-1")?, "/etc/kubernetes/manifests/kube-scheduler.yaml");
    master
        .sh(&format!("sed 's/^\\( *- \\)kube-scheduler$/&\\n\\1--v=3/' {manifest} >edited && mv edited {manifest}"))?;
    master.sh("echo 'podPidsLimit: 777' >>/var/lib/kubelet/config.yaml && echo '# mine' >>/etc/haproxy/haproxy.cfg")?;
    let plan = s.run("deploy --dry-run --exit-code", 3)?.stdout;
    let is_removed = |text: &&str| plan.lines().any(|line| line.trim_start().starts_with('-') && line.contains(text));
    ensure!(["--v=(hidden)", "podPidsLimit: 777", "# mine"].iter().all(is_removed), "{plan}");
    s.run("deploy -y", 0)?;
    checks::nothing_to_deploy(s)
}
