//! The flags of the controller manager and the scheduler.

use super::settings::{NOT_NEGATIVE, POSITIVE, Settings};
use crate::model::known::Kind;

pub fn check_manager(flags: &Settings) {
    check_scheduler(flags);
    flags.each_known("controllers", Kind::Controller);
    let controllers = flags.items("controllers").unwrap_or(vec!["bootstrapsigner"]);
    let signs = ["bootstrapsigner", "bootstrap-signer-controller"].iter().any(|name| controllers.contains(name));
    flags.refuse_if(
        !signs,
        "controllers",
        "no node could join without the bootstrapsigner controller; add bootstrapsigner and tokencleaner, as kubeadm \
         does",
    );
    flags.one_of("cloud-provider", &["external"]);
    flags.one_of("cidr-allocator-type", &["RangeAllocator"]);
    flags.within(&["concurrent-service-endpoint-syncs", "mirroring-concurrent-service-endpoint-syncs"], 1.0..=50.0);
    flags.within(&["max-endpoints-per-slice", "mirroring-max-endpoints-per-subset"], 1.0..=1000.0);
    for workers in ["cron-job", "job", "statefulset", "ephemeralvolume", "horizontal-pod-autoscaler", "daemonset"] {
        flags.within(&[&format!("concurrent-{workers}-syncs")], POSITIVE);
    }
    flags.within(&["attach-detach-reconcile-sync-period"], POSITIVE);
    let has_one_signer = flags.get("cluster-signing-cert-file").is_none() || flags.has("cluster-signing-cert-file");
    for signer in ["kubelet-serving", "kubelet-client", "kube-apiserver-client", "legacy-unknown"] {
        let [certificate, key] = ["cert", "key"].map(|part| format!("cluster-signing-{signer}-{part}-file"));
        flags.together(&certificate, &key);
        let problem = "needs cluster-signing-cert-file and cluster-signing-key-file set to '', because kubeadm sets \
             both by default";
        flags.refuse_if(has_one_signer && flags.has(&certificate), &certificate, problem);
    }
}

pub fn check_scheduler(flags: &Settings) {
    check_serving(flags);
    flags.together("tls-cert-file", "tls-private-key-file");
    let own = if flags.program.name == "kube-scheduler" { 10259.0 } else { 10257.0 };
    let problem = format!("kubeadm's probes use port {own}; leave this flag out");
    flags.refuse_if(flags.number("secure-port").is_some_and(|port| port != own), "secure-port", problem);
    flags.within(&["kube-api-burst"], NOT_NEGATIVE);
    if flags.is_on("leader-elect") != Some(false) {
        let (lease, renew) = (("leader-elect-lease-duration", 15.0), ("leader-elect-renew-deadline", 10.0));
        flags.compare(lease, |a, b| a > b, renew, "longer than");
        flags.compare(renew, |a, b| a > 1.2 * b, ("leader-elect-retry-period", 2.0), "over 1.2 times");
        flags.within(&["leader-elect-retry-period"], 0.001..=f64::MAX);
        flags.one_of("leader-elect-resource-lock", &["leases"]);
    }
}

/// Checks the flags that the controller manager and the scheduler share with the API server.
pub fn check_serving(flags: &Settings) {
    flags.check_common(["tls-min-version", "tls-cipher-suites", "logging-format", "show-hidden-metrics-for-version"]);
    flags.within(&["v"], NOT_NEGATIVE);
    let is_pattern = |it: &str| it.split_once('=').is_some_and(|(_, level)| level.parse::<u32>().is_ok());
    flags.expect_each("vmodule", is_pattern, "PATTERN=LEVEL");
    let is_json = flags.text("logging-format") == Some("json");
    flags.refuse_if(is_json && flags.has("vmodule"), "vmodule", "works only with logging-format: text");
    let headers = flags.items("requestheader-uid-headers").unwrap_or_default();
    flags.needs_gate(!headers.is_empty(), "requestheader-uid-headers", "RemoteRequestHeaderUID");
    let has_standard = headers.is_empty() || headers.iter().any(|header| header.eq_ignore_ascii_case("X-Remote-Uid"));
    flags.refuse_if(!has_standard, "requestheader-uid-headers", "needs X-Remote-Uid among these headers");
}
