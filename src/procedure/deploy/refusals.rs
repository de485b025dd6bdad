//! Settings that cannot be changed on a running cluster, or that would have no effect.

use crate::action::control_plane::encryption::Encryption;
use crate::action::control_plane::{manifests, next_manifests, static_pods};
use crate::action::host::{containerd_config, kubelet, kubelet_settings};
use crate::action::{Target, etcd};
use crate::facts::{ApiFacts, Facts, pinned_etcd};
use crate::manifest::StaticPod;
use crate::manifest::settings::lacking;
use crate::model::{Cluster, ENCRYPTION_FILE, ENCRYPTION_FLAG, Passthrough, Procedure, minors, version_in};
use crate::plan::{Drain, Finding, Severity};
use crate::procedure::checks::{self, drains, running};

/// A component, a flag whose current values must stay, and why.
const FIXED_FLAGS: [(&str, &str, &str); 8] = [
    ("kube-apiserver", "service-account-issuer", "every pod's token names it"),
    ("kube-apiserver", "service-cluster-ip-range", "Services have addresses in it"),
    ("kube-apiserver", "advertise-address", "the other nodes reach it there"),
    ("kube-apiserver", "secure-port", "the other nodes reach it there"),
    ("kube-apiserver", etcd::PREFIX_FLAG, "every object is stored under it"),
    ("etcd", "data-dir", "its data is there"),
    ("etcd", "name", "the other members identify it by that value"),
    ("etcd", "initial-advertise-peer-urls", "the other members identify it by that value"),
];

pub fn settings(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let Some(api) = &facts.api else { return Vec::new() };
    let mut findings = fixed(cluster, facts, api);
    let refusals = facts.generated.refusals.iter().map(|(node, said)| {
        Finding::error(said, "correct the settings under `services`, or check that kubeadm runs on that host").on(node)
    });
    let is_news = |name: &&String| !cluster.warnings.iter().any(|warning| warning.contains(&format!(".{name}: ")));
    let unknown = facts.generated.unknown.iter().filter(is_news).map(|name| {
        Finding::warning(format!("kubeadm does not know the setting {name}, and leaves it out"))
            .fix("check its spelling")
    });
    findings.extend(refusals.chain(unknown).chain(unserved(cluster, facts)));
    let drained = Vec::from_iter(
        Target::all(cluster, facts).filter(|it| facts.can_drain() && kubelet_settings::needs_a_drain(*it)),
    );
    if !drained.is_empty() {
        findings.extend(drains::obstacles(&facts.survey, &drained, Drain::of(cluster, Procedure::Deploy)));
        findings.extend(drains::hooks(cluster).chain(checks::gaps(facts)));
    }
    for target in Target::all(cluster, facts).filter(|target| target.host.is_member()) {
        let dirs = containerd_config::moved_dirs(target).map(|(key, present)| {
            refusal(&format!("containerd's `{key}` cannot move from {present}"), "its containers are there")
        });
        let all = dirs.chain(of_kubelet(target, facts)).chain(of_control_plane(target, facts, api));
        findings.extend(all.map(|finding| finding.on(target.name())));
    }
    findings
}

/// Finds unknown resources in services.encryption. The API server accepts any name, so a typo would leave data
/// unencrypted.
fn unserved(cluster: &Cluster, facts: &Facts) -> impl Iterator<Item = Finding> {
    let is_due = Encryption::of(cluster, facts).is_some_and(|encryption| encryption.is_due());
    facts.unserved_resources.iter().map(move |name| {
        let message = format!("services.encryption names {name}, which the API does not serve");
        let finding = Finding::error(
            message,
            "use the name that `kubectl api-resources -o name` prints; for a custom resource, install its CRD first",
        );
        Finding { severity: if is_due { Severity::Error } else { Severity::Warning }, ..finding }
    })
}

fn refusal(what: &str, reason: &str) -> Finding {
    Finding::error(format!("{what} on a running cluster: {reason}"), "put the current value back in the inventory")
}

fn fixed(cluster: &Cluster, facts: &Facts, api: &ApiFacts) -> Vec<Finding> {
    let kubernetes = &cluster.kubernetes;
    let is_off =
        |configuration: &Passthrough| configuration.get("proxy").is_some_and(|proxy| proxy["disabled"] == true);
    let (was_off, runs) = (is_off(&api.cluster_configuration), api.daemon_set("kube-proxy").is_some());
    let proxy = (runs && !was_off && is_off(&kubernetes.cluster_configuration)).then(|| {
        refusal("services.kubeadm.proxy.disabled cannot change", "only `kubelift migrate-cni` replaces kube-proxy")
    });
    running::fixed_at_init(cluster, &facts.live()).into_iter().chain(proxy).collect()
}

fn of_kubelet(target: Target<'_>, facts: &Facts) -> Vec<Finding> {
    let Some(wanted) = kubelet_settings::wanted(target, facts) else { return Vec::new() };
    let mut shared = facts.generated.shared.iter().flat_map(|shared| shared.kubelet.clone()).collect::<Passthrough>();
    let kept = target.host.content(&kubelet::kept_file()).unwrap_or_default();
    shared.retain(|key, _| target.cluster.kubernetes.kubelet.contains_key(key) && kept.contains(&format!("{key}:")));
    let overruled = lacking(&shared, &wanted.clone().into()).into_iter().map(|path| {
        Finding::warning(format!(
            "services.kubeadm_kubelet.{path} is not applied, because an upgrade kept this node's own value"
        ))
        .fix(format!("remove the setting from {} on the node", kubelet::kept_file()))
    });
    overruled.collect()
}

fn of_control_plane(target: Target<'_>, facts: &Facts, api: &ApiFacts) -> Vec<Finding> {
    let pods = |name: &str| {
        Some((target.host.static_pod(name)?, StaticPod::parse(facts.wanted_manifest(target.name(), name)?)?))
    };
    let mut findings = Vec::new();
    for (component, name, reason) in FIXED_FLAGS {
        let Some((present, wanted)) = pods(component) else { continue };
        let values = |pod: &StaticPod| {
            Vec::from_iter(pod.flags.iter().filter(|(flag, _)| flag == name).map(|(_, value)| value.clone()))
        };
        // Only the issuer flag may be repeated, so further issuers may be added.
        let is_kept = match name {
            "service-account-issuer" => values(&present).iter().all(|issuer| values(&wanted).contains(issuer)),
            _ => present.flag(name) == wanted.flag(name),
        };
        findings.extend((!is_kept).then(|| refusal(&format!("{component}'s --{name} cannot change"), reason)));
    }
    if let Some((present, wanted)) = pods("kube-apiserver") {
        let loss = match (present.flag(ENCRYPTION_FLAG), wanted.flag(ENCRYPTION_FLAG)) {
            (Some(ENCRYPTION_FILE), Some(ENCRYPTION_FILE)) | (None, _) => None,
            (Some(ENCRYPTION_FILE), _) => Some("services.encryption cannot be dropped".to_owned()),
            (_, Some(ENCRYPTION_FILE)) => {
                Some(format!("services.encryption cannot replace your own --{ENCRYPTION_FLAG}"))
            }
            (_, wanted) => wanted.is_none().then(|| format!("--{ENCRYPTION_FLAG} cannot be dropped")),
        };
        findings.extend(loss.map(|what| refusal(&what, "the data that is already encrypted would become unreadable")));
        if manifests::restarted(target, facts).contains(&"kube-apiserver")
            && !static_pods::shuts_down_gracefully(target)
        {
            findings.push(Finding::warning(
                "its API server stops without failing /readyz first, so some requests may fail this once",
            ));
        }
    }
    if let Some((Some(present), Some(wanted))) =
        pods("etcd").map(|(present, wanted)| (version_in(present.tag()), version_in(wanted.tag())))
    {
        if let Some(first) = minors::etcd_before(present, wanted) {
            let fix = format!("first set services.kubeadm.etcd.local.imageTag to {}", next_manifests::etcd_tag(first));
            findings.push(Finding::error(format!("etcd cannot go from {present} to {wanted} in one step"), fix));
        }
        let pinned = pinned_etcd(&target.cluster.kubernetes.cluster_configuration);
        if let Some(wanted) = pinned.filter(|it| *it < present && pinned != pinned_etcd(&api.cluster_configuration)) {
            findings.push(refusal(
                &format!("etcd cannot go back from {present} to {wanted}"),
                "an older etcd may not be able to read its data",
            ));
        }
    }
    if target.host.is_control_plane()
        && api.migration.is_none()
        && target.host.binary("kubeadm").map(|kubeadm| kubeadm.minor) != Some(target.cluster.kubernetes.version.minor)
    {
        let message =
            "its kubeadm is not of the cluster's version, so the control plane's settings are not compared or applied";
        findings.push(Finding::warning(message).fix("finish the upgrade with `kubelift upgrade`"));
    }
    findings
}
