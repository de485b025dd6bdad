//! What is wrong with one node and its host.

use jiff::{SignedDuration, Timestamp};

use super::{Cause, Problem};
use crate::action::Target;
use crate::action::api::serving_certificates;
use crate::action::control_plane::timer;
use crate::action::host::balancer;
use crate::facts::{BACKUP_FAILURE, Facts, HostFacts, Probe, Standing, State, Unusable, manifest_path};
use crate::model::{Cluster, Node, Procedure};
use crate::procedure::checks::{self, pod_network};
use crate::support::text::roughly;

const EXPIRY_MARGIN: SignedDuration = SignedDuration::from_hours(30 * 24);
/// At this disk usage the kubelet starts to evict pods, by default.
const FULL_PERCENT: u64 = 90;
const DEFAULT_QUOTA: u64 = 2 << 30;
const NEAR_QUOTA_PERCENT: u64 = 80;

pub fn problems(cluster: &Cluster, facts: &Facts, state: &State) -> Vec<Problem> {
    let has_cluster = facts.hosts.values().any(HostFacts::is_member);
    let of_one = |node: &Node| {
        let Some(host) = facts.hosts.get(&node.name) else { return Vec::from_iter(unusable(node, facts)) };
        let target = Target { cluster, facts, node, host };
        if let Some(fault) = state.owners.get(&node.name).and_then(|owner| owner.fault(node)) {
            return vec![Problem::for_a_person(Cause::WrongHost, fault, "correct the node's addresses, or cluster_id")];
        }
        // Before the first deploy, a bare host is as it should be.
        let faults = if has_cluster { faults(target) } else { Vec::new() };
        faults.into_iter().chain(risks(target)).collect()
    };
    let of_nodes = cluster.nodes.iter().flat_map(|node| of_one(node).into_iter().map(|problem| problem.on(&node.name)));
    let skewed = checks::clocks(cluster, facts).map(|it| Problem {
        node: it.nodes.first().cloned(),
        ..Problem::for_a_person(Cause::ClockSkew, it.message, it.fix.unwrap_or_default())
    });
    of_nodes.chain(skewed).collect()
}

fn unusable(node: &Node, facts: &Facts) -> Option<Problem> {
    Some(match facts.unusable.get(&node.name)? {
        Unusable::Unreachable(error) => Problem::for_a_person(Cause::Unreachable, error.to_string(), error.fix()),
        Unusable::Unsupported(what) => {
            Problem::for_a_person(Cause::Unreachable, format!("not supported: {what}"), "install a supported system")
        }
    })
}

/// Returns the first check's findings only, because they explain what the later checks would find.
fn faults(target: Target<'_>) -> Vec<Problem> {
    let looks: [fn(Target<'_>) -> Vec<Problem>; 5] = [membership, damage, services, components, registration];
    looks.into_iter().map(|look| look(target)).find(|found| !found.is_empty()).unwrap_or_default()
}

fn membership(target: Target<'_>) -> Vec<Problem> {
    let remove = format!("remove-node {}", target.name());
    let problem = match target.host.standing() {
        _ if !target.node.runs_kubernetes() => None,
        Standing::Clean => {
            Some(Problem::deploy(Cause::NotJoined, "the host is not part of the cluster: it is new, or has been wiped"))
        }
        Standing::Remnants => {
            let message = "the host has a cluster's keys or data, and no kubelet.conf or no CA";
            Some(Problem::repaired(Cause::NotJoined, message, Procedure::RemoveNode, &remove))
        }
        _ => None,
    };
    Vec::from_iter(problem)
}

fn damage(target: Target<'_>) -> Vec<Problem> {
    let (damage, pki) = (target.damage(), target.certificates_dir());
    let broken = |path: String| format!("{path} is missing or damaged");
    let authorities = damage.authorities.iter().map(|file| {
        let what = "copy that file from another control plane, or from a backup";
        Problem::for_a_person(Cause::DamagedCertificate, broken(format!("{pki}/{file}")), what)
    });
    let manifests = damage.manifests.iter().map(|component| match *component {
        "etcd" if !target.host.has_etcd_data() => {
            let (message, remove) = ("etcd's manifest and its data are gone", format!("remove-node {}", target.name()));
            Problem::repaired(Cause::DamagedManifest, message, Procedure::RemoveNode, &remove)
        }
        _ => Problem::deploy(Cause::DamagedManifest, broken(manifest_path(component))),
    });
    let certificates = damage
        .certificates
        .iter()
        .map(|name| Problem::deploy(Cause::DamagedCertificate, broken(format!("{pki}/{name}.crt or its key"))));
    let kubeconfigs = damage
        .kubeconfigs
        .iter()
        .map(|name| Problem::deploy(Cause::DamagedKubeconfig, broken(format!("/etc/kubernetes/{name}.conf"))));
    // With the API down, a deploy cannot read the stored settings from which manifests and certificates are recreated.
    let needs_a_person =
        |problem: Problem| match target.facts.api.is_none() && problem.repaired_by == Some(Procedure::Deploy) {
            true => Problem::for_a_person(
                problem.cause,
                problem.message,
                "copy that file from a backup, or run `kubelift restore --latest`",
            ),
            false => problem,
        };
    authorities.chain(manifests.chain(certificates).map(needs_a_person)).chain(kubeconfigs).collect()
}

fn services(target: Target<'_>) -> Vec<Problem> {
    let (host, is_member) = (target.host, target.host.is_member());
    let needed = [
        ("containerd", is_member && host.units.contains_key("containerd")),
        // It is stopped while a control plane restarts or reboots.
        ("kubelet", is_member && !host.has_interrupted_restart()),
        (
            "haproxy",
            target.node.balancer || is_member && balancer::runs_haproxy(target) && host.unit("haproxy").enabled,
        ),
        ("keepalived", host.unit("keepalived").enabled),
    ];
    let stopped =
        needed.into_iter().filter(|(unit, is_needed)| *is_needed && !host.unit(unit).active).map(|(unit, _)| {
            Problem::deploy(Cause::ServiceStopped, format!("its {unit} does not run"))
                .or_else(format!("see `journalctl -u {unit}` there"))
        });
    if is_member && host.needs_a_kubelet_certificate() {
        let message = match host.has_outdated_ca {
            true => "it was away while the cluster's CAs were replaced, so the API refuses its kubelet",
            false => "its kubelet has lost its certificate, or has failed to renew it",
        };
        return vec![Problem::repaired(
            Cause::KubeletCertificate,
            message,
            Procedure::RenewCertificates,
            "certs renew",
        )];
    }
    let forwards_nothing = is_member && host.sysctls.get("net/ipv4/ip_forward").is_some_and(|value| value == "0");
    let unrouted = forwards_nothing
        .then(|| Problem::deploy(Cause::KernelSetting, "net.ipv4.ip_forward is off, so its pods are cut off"));
    stopped.chain(unrouted).collect()
}

fn components(target: Target<'_>) -> Vec<Problem> {
    let host = target.host;
    // Without quorum or with expired certificates, every control plane is down, and this node is not the cause.
    if !host.is_control_plane()
        || host.has_interrupted_restart()
        || host.has_expired
        || host.etcd.revision_without_leader.is_some()
    {
        return Vec::new();
    }
    let silent = |name| (name, format!("its {name} does not run, or keeps crashing"));
    let down = match api_serving_fault(target) {
        Some((component, message)) => vec![(component, message.into())],
        None => target.damage().silent.into_iter().map(silent).collect(),
    };
    let problem = |(component, message): (&str, String)| {
        let logs = format!("see /var/log/pods/kube-system_{component}-* there");
        match target.facts.api {
            Some(_) => Problem::deploy(Cause::ComponentDown, message).or_else(logs),
            None => Problem::for_a_person(Cause::ComponentDown, message, logs),
        }
    };
    down.into_iter().map(problem).collect()
}

/// The component that keeps a control plane from serving the API, and what is wrong with that component.
pub fn api_serving_fault(target: Target<'_>) -> Option<(&'static str, &'static str)> {
    let host = target.host;
    match host.api_server {
        _ if host.has_curl && !target.has_external_etcd() && !host.etcd.health.is_up() => {
            Some(("etcd", "its etcd is not healthy"))
        }
        Probe::Down => Some(("kube-apiserver", "its API server is not ready")),
        Probe::Unknown => Some(("kube-apiserver", "its API server did not answer in time")),
        _ => None,
    }
}

fn registration(target: Target<'_>) -> Vec<Problem> {
    if target.facts.api.is_none() || !target.host.is_member() {
        return Vec::new();
    }
    let Some(live) = target.facts.node(target.name()) else {
        let what = "if its Node was deleted, run `systemctl restart kubelet` there, and then `kubelift deploy`";
        return vec![Problem::for_a_person(Cause::NotJoined, "the cluster has no Node of this name", what)];
    };
    let waits = "its kubelet's serving certificate waits for approval, so `kubectl logs` and `exec` may fail";
    let problem = match (live.ready, live.awaits_approval) {
        (false, _) if !pod_network::is_expected(target.cluster) => Problem::for_a_person(
            Cause::NodeNotReady,
            "the node is not Ready, and the inventory has no pod network",
            "install a pod network",
        ),
        (false, _) => {
            let what = format!("`kubectl describe node {}` and `journalctl -u kubelet` there say why", target.name());
            Problem::for_a_person(Cause::NodeNotReady, "the node is not Ready", what)
        }
        (_, true) if serving_certificates::are_asked_for(target) => Problem::deploy(Cause::ServingCertificate, waits),
        (_, true) => {
            Problem::for_a_person(Cause::ServingCertificate, waits, "approve the request; see `kubectl get csr`")
        }
        _ => return Vec::new(),
    };
    vec![problem]
}

/// Problems that have not broken the node yet, but will.
fn risks(target: Target<'_>) -> Vec<Problem> {
    let host = target.host;
    let full = host.disks.iter().filter(|disk| host.is_member() && disk.used_percent >= FULL_PERCENT);
    let full = Vec::from_iter(full.map(|disk| format!("{} ({}%)", disk.path, disk.used_percent)));
    let full = (!full.is_empty()).then(|| {
        Problem::for_a_person(
            Cause::DiskFull,
            format!("the disk is nearly full under {}", full.join(", ")),
            "free some space there, or enlarge the disk",
        )
    });
    let backup = host.content(BACKUP_FAILURE).map(|why| {
        let what = format!("see `journalctl -u {}` there", timer::SERVICE);
        Problem::for_a_person(Cause::BackupFailed, format!("its last backup failed: {}", why.trim()), what)
    });
    [expiry(target), near_quota(target), full, backup].into_iter().flatten().collect()
}

fn expiry(target: Target<'_>) -> Option<Problem> {
    let left =
        |end: Option<Timestamp>| Some(Timestamp::now().duration_until(end?)).filter(|left| *left < EXPIRY_MARGIN);
    let time = left(target.host.expiry.filter(|_| target.host.is_control_plane()))?;
    let message = if time.is_negative() {
        "a certificate has expired".into()
    } else {
        format!("a certificate expires in {}", roughly(time))
    };
    let renewal = Problem::repaired(Cause::CertificateExpiry, &message, Procedure::RenewCertificates, "certs renew");
    Some(match left(target.host.renewable_expiry) {
        Some(_) if target.cluster.kubernetes.certificate_validity() < EXPIRY_MARGIN => {
            Problem { fix: format!("raise certificateValidityPeriod, and {}", renewal.fix), ..renewal }
        }
        Some(_) => renewal,
        None => Problem::for_a_person(
            Cause::CertificateExpiry,
            message,
            "if it is a CA certificate, `kubelift certs rotate` replaces it; if you supplied the certificate, renew \
             it yourself",
        ),
    })
}

fn near_quota(target: Target<'_>) -> Option<Problem> {
    let (pod, bytes) = (target.host.static_pod("etcd")?, target.host.etcd.bytes?);
    let quota = pod.flag("quota-backend-bytes").and_then(|bytes| bytes.parse().ok()).filter(|bytes| *bytes > 0);
    let percent = bytes.saturating_mul(100) / quota.unwrap_or(DEFAULT_QUOTA);
    (percent >= NEAR_QUOTA_PERCENT).then(|| {
        super::cluster::out_of_space(
            Cause::EtcdQuota,
            format!("its etcd has used {percent}% of its quota, at which all writes stop"),
        )
    })
}
