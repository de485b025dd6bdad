//! The kubelet's configuration. For most numbers, 0 stands for the default.

use super::settings::{NOT_NEGATIVE, POSITIVE, Settings};
use super::values::{self, percentage};
use crate::inventory::sections::downloads::is_normal_path;
use crate::model::known::Kind;
use crate::model::{NamedFile, is_word, quantity};
use crate::support::yaml::error::suggest;

const SIGNALS: [&str; 9] = [
    "memory.available",
    "allocatableMemory.available",
    "pid.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
];
const RESERVATIONS: [&str; 2] = ["systemReserved", "kubeReserved"];
/// Each option of the static CPU manager, the minor version that added it, and the minor version in which it left
/// alpha.
const CPU_OPTIONS: [(&str, u32, u32); 6] = [
    ("full-pcpus-only", 0, 0),
    ("distribute-cpus-across-numa", 0, 33),
    ("align-by-socket", 0, u32::MAX),
    ("distribute-cpus-across-cores", 0, u32::MAX),
    ("strict-cpu-reservation", 32, 33),
    ("prefer-align-cpus-by-uncorecache", 32, 34),
];
const NAMESPACED_SYSCTLS: [&str; 10] =
    ["sem", "shm", "shmall", "shmmax", "shmmni", "shm_rmid_forced", "msg", "msgmax", "msgmnb", "msgmni"];

pub fn check(settings: &Settings) {
    settings.one_of("apiVersion", &["kubelet.config.k8s.io/v1beta1"]);
    settings.one_of("kind", &["KubeletConfiguration"]);
    settings.check_common(["tlsMinVersion", "tlsCipherSuites", "logging.format", "showHiddenMetricsForVersion"]);
    serving(settings);
    limits(settings);
    images_and_logs(settings);
    reservations(settings);
    cpu_manager(settings);
    memory_manager(settings);
    eviction(settings);
    shutdown(settings);
    pods(settings);
}

pub fn named_files(settings: &Settings) -> Vec<NamedFile> {
    let named = |key: &str| {
        let path = settings.text(key).filter(|path| path.starts_with('/'))?.into();
        Some(NamedFile { program: "kubelet", setting: key.into(), path, is_shared: false })
    };
    ["tlsCertFile", "tlsPrivateKeyFile", "authentication.x509.clientCAFile", "resolvConf"]
        .into_iter()
        .filter_map(named)
        .collect()
}

fn serving(settings: &Settings) {
    settings.within(&["port", "readOnlyPort", "healthzPort"], 0.0..=65535.0);
    for name in ["address", "healthzBindAddress"] {
        settings.expect(name, values::is_ip, "an IP address");
    }
    settings.together("tlsCertFile", "tlsPrivateKeyFile");
    settings.one_of("authorization.mode", &["Webhook", "AlwaysAllow"]);
    let is_on = |name| settings.is_on(name) == Some(true);
    settings.needs_gate(is_on("serverTLSBootstrap"), "serverTLSBootstrap", "RotateKubeletServerCertificate");
    settings.needs_gate(is_on("enableSystemLogQuery"), "enableSystemLogQuery", "NodeLogQuery");
    let is_unserved = is_on("enableSystemLogQuery") && settings.is_on("enableSystemLogHandler") == Some(false);
    settings.refuse_if(is_unserved, "enableSystemLogQuery", "needs enableSystemLogHandler");
    settings.refuse_if(is_on("runOnce"), "runOnce", "the kubelet would exit; remove this");
    settings.within(&["tracing.samplingRatePerMillion"], 0.0..=1e6);
    settings.expect("tracing.endpoint", |text| !text.starts_with("http"), "a host and a port, without http://");
}

fn limits(settings: &Settings) {
    let rates = ["eventBurst", "eventRecordQPS", "kubeAPIBurst", "kubeAPIQPS", "registryBurst", "registryPullQPS"];
    settings.within(&rates, NOT_NEGATIVE);
    settings
        .within(&["maxOpenFiles", "maxPods", "podsPerCore", "nodeLeaseDurationSeconds", "syncFrequency"], NOT_NEGATIVE);
    settings.within(&["oomScoreAdj"], -1000.0..=1000.0);
    settings.within(&["nodeStatusMaxImages"], -1.0..=f64::MAX);
    settings.within(&["iptablesMasqueradeBit", "iptablesDropBit"], 0.0..=31.0);
    settings.within(&["memoryThrottlingFactor"], 0.001..=1.0);
    settings.within(&["cpuCFSQuotaPeriod"], 0.001..=1.0);
    let is_custom = settings.number("cpuCFSQuotaPeriod").is_some_and(|period| (period - 0.1).abs() > 1e-9);
    settings.needs_gate(is_custom, "cpuCFSQuotaPeriod", "CustomCPUCFSQuotaPeriod");
}

fn images_and_logs(settings: &Settings) {
    let (low, high) = ("imageGCLowThresholdPercent", "imageGCHighThresholdPercent");
    settings.within(&[low, high], 0.0..=100.0);
    settings.compare((low, 80.0), |a, b| a < b, (high, 85.0), "below");
    let is_later = |most, least| most == 0.0 || most > if least == 0.0 { 120.0 } else { least };
    settings.compare(("imageMaximumGCAge", 0.0), is_later, ("imageMinimumGCAge", 120.0), "longer than");
    settings.within(&["maxParallelImagePulls", "containerLogMaxWorkers"], POSITIVE);
    let is_parallel = settings.number("maxParallelImagePulls").is_some_and(|pulls| pulls > 1.0);
    let is_serial = settings.is_on("serializeImagePulls") == Some(true);
    settings.refuse_if(is_parallel && is_serial, "maxParallelImagePulls", "needs serializeImagePulls: false");
    settings.within(&["containerLogMaxFiles"], 2.0..=f64::MAX);
    settings.within(&["containerLogMonitorInterval"], 3.0..=f64::MAX);
    let is_size = |text: &str| quantity(text).is_some_and(|bytes| bytes.fract() == 0.0);
    settings.expect("containerLogMaxSize", is_size, "a size, such as 10Mi");
    // The kubelet resolves a relative path against the directory of its configuration file.
    let is_normal = |path: &str| path.is_ascii() && (!path.starts_with('/') || is_normal_path(path));
    settings.expect("podLogsDir", is_normal, "a path in ASCII, without `..` or a trailing slash");
    const POLICY: &str = "imagePullCredentialsVerificationPolicy";
    settings
        .one_of(POLICY, &["NeverVerifyPreloadedImages", "NeverVerify", "NeverVerifyAllowlistedImages", "AlwaysVerify"]);
    settings.needs_gate(settings.has(POLICY), POLICY, "KubeletEnsureSecretPulledImages");
}

fn reservations(settings: &Settings) {
    const ENFORCED: &str = "enforceNodeAllocatable";
    for name in RESERVATIONS {
        for path in keys_among(settings, name, &["cpu", "memory", "ephemeral-storage", "pid"]) {
            settings.expect(path, |text| quantity(text).is_some_and(|it| it >= 0.0), "a quantity, such as 500m or 1Gi");
        }
    }
    for path in keys_among(settings, "qosReserved", &["memory"]) {
        settings.expect(path, |text| percentage(text).is_some_and(|it| (0.0..=100.0).contains(&it)), "a percentage");
    }
    let kinds = [
        "pods",
        "none",
        "system-reserved",
        "kube-reserved",
        "system-reserved-compressible",
        "kube-reserved-compressible",
    ];
    settings.each_one_of(ENFORCED, &kinds[..if settings.program.minor < 32 { 4 } else { 6 }]);
    let enforced = settings.items(ENFORCED).unwrap_or(vec!["pods"]);
    settings.refuse_if(
        enforced.contains(&"none") && enforced.len() > 1,
        ENFORCED,
        "`none` has to stand alone in this list",
    );
    for (kind, cgroup) in [("system-reserved", "systemReservedCgroup"), ("kube-reserved", "kubeReservedCgroup")] {
        let forms = enforced.iter().filter(|it| it.starts_with(kind)).count();
        settings.refuse_if(forms > 0 && !settings.has(cgroup), ENFORCED, format!("{kind} needs {cgroup}"));
        settings.refuse_if(forms > 1, ENFORCED, format!("keep one form of {kind}: with `-compressible`, or without"));
        settings.excludes("reservedSystemCPUs", cgroup);
    }
    let enforces_without_cgroups =
        settings.is_on("cgroupsPerQOS") == Some(false) && enforced.iter().any(|kind| *kind != "none");
    let is_by_default = settings.get("systemReserved.memory").is_some_and(|memory| !memory.is_written());
    let problem = "system-reserved would limit all system processes to kubelift's small default reservation; set \
         systemReserved.memory";
    settings.refuse_if(enforced.contains(&"system-reserved") && is_by_default, ENFORCED, problem);
    settings.refuse_if(enforces_without_cgroups, "cgroupsPerQOS", format!("false needs {ENFORCED}: [none]"));
    settings.needs("systemCgroups", "cgroupRoot");
    let is_span = |span: &str| {
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        first.parse::<u32>().is_ok_and(|first| last.parse().is_ok_and(|last: u32| first <= last))
    };
    settings.expect("reservedSystemCPUs", |text| text.split(',').all(is_span), "a list of CPUs, such as 0-1,4");
}

fn cpu_manager(settings: &Settings) {
    const POLICY: &str = "cpuManagerPolicy";
    settings.one_of(POLICY, &["none", "static"]);
    settings.one_of("topologyManagerPolicy", &["none", "best-effort", "restricted", "single-numa-node"]);
    settings.one_of("topologyManagerScope", &["container", "pod"]);
    let is_static = settings.text(POLICY) == Some("static");
    let has_none = !settings.has("reservedSystemCPUs") && reserved(settings, "cpu") == 0.0;
    settings.refuse_if(
        is_static && has_none,
        POLICY,
        "needs reservedSystemCPUs, or cpu in systemReserved or kubeReserved",
    );
    for (option, path) in settings.under("cpuManagerPolicyOptions") {
        settings.refuse_if(!is_static, path, format!("needs {POLICY}: static"));
        settings.expect(path, |text| values::boolean(text).is_some(), "true or false");
        let minor = settings.program.minor;
        let options = CPU_OPTIONS.iter().filter(|(_, from, _)| *from <= minor);
        match options.clone().find(|(name, ..)| *name == option) {
            Some((.., beta)) => settings.needs_gate(minor < *beta, path, "CPUManagerPolicyAlphaOptions"),
            None => {
                let problem =
                    format!("not known; {}", suggest(option, &Vec::from_iter(options.map(|(name, ..)| *name))));
                settings.refuse_if(settings.program.known(Kind::Gate).is_current(), path, problem)
            }
        }
    }
}

fn memory_manager(settings: &Settings) {
    const POLICY: &str = "memoryManagerPolicy";
    settings.one_of(POLICY, &["None", "Static"]);
    settings.one_of("memorySwap.swapBehavior", &["NoSwap", "LimitedSwap"]);
    let nodes = settings.get("reservedMemory").map(|list| list.items()).unwrap_or_default();
    let by_node: f64 = nodes.iter().filter_map(|node| quantity(node.tree.find(&["limits", "memory"]).as_text()?)).sum();
    let has_default = !settings.has("evictionHard") || settings.is_on("mergeDefaultEvictionSettings") == Some(true);
    let threshold = settings.text("evictionHard.memory.available").or(has_default.then_some("100Mi")).unwrap_or("0");
    // A percentage depends on the host.
    let total = quantity(threshold).map(|threshold| threshold + reserved(settings, "memory"));
    settings.refuse_if(
        settings.text(POLICY) == Some("Static") && (by_node == 0.0 || total.is_some_and(|total| total != by_node)),
        POLICY,
        "needs a reservedMemory that adds up to the memory in systemReserved, kubeReserved and evictionHard",
    );
}

fn reserved(settings: &Settings, resource: &str) -> f64 {
    RESERVATIONS.iter().filter_map(|name| quantity(settings.text(&format!("{name}.{resource}"))?)).sum()
}

fn eviction(settings: &Settings) {
    let is_threshold = |text: &str| match percentage(text) {
        Some(percent) => (0.0..=100.0).contains(&percent),
        None => quantity(text).is_some_and(|amount| amount > 0.0),
    };
    for path in ["evictionHard", "evictionSoft"].iter().flat_map(|name| keys_among(settings, name, &SIGNALS)) {
        settings.expect(path, is_threshold, "a percentage, or a quantity above 0 such as 100Mi");
    }
    for (signal, path) in settings.under("evictionSoft") {
        if !matches!(settings.text(path), Some("0%" | "100%")) {
            settings.needs(path, &format!("evictionSoftGracePeriod.{signal}"));
        }
    }
    for path in keys_among(settings, "evictionSoftGracePeriod", &SIGNALS) {
        settings.expect(path, |text| values::seconds(text).is_some_and(|it| it >= 0.0), "a duration, such as 1m30s");
    }
    for path in keys_among(settings, "evictionMinimumReclaim", &SIGNALS) {
        let is_amount = |text: &str| percentage(text).map_or(quantity(text).is_some_and(|it| it >= 0.0), |it| it > 0.0);
        settings.expect(path, is_amount, "a percentage above 0, or a quantity");
    }
}

fn shutdown(settings: &Settings) {
    let (total, critical) = ("shutdownGracePeriod", "shutdownGracePeriodCriticalPods");
    settings.compare((critical, 0.0), |a, b| a <= b, (total, 0.0), "at most");
    let has_priorities = settings.get("shutdownGracePeriodByPodPriority").is_some_and(|list| !list.items().is_empty());
    for name in [total, critical].into_iter().filter(|name| settings.number(name).is_some_and(|time| time != 0.0)) {
        settings.within(&[name], POSITIVE);
        settings.needs_gate(true, name, "GracefulNodeShutdown");
        settings.refuse_if(
            has_priorities,
            name,
            "cannot be combined with shutdownGracePeriodByPodPriority; keep one of them",
        );
    }
}

fn pods(settings: &Settings) {
    settings.one_of("hairpinMode", &["promiscuous-bridge", "hairpin-veth", "none"]);
    settings.one_of("configMapAndSecretChangeDetectionStrategy", &["Watch", "Cache", "Get"]);
    settings.expect_each("clusterDNS", values::is_ip, "an IP address");
    let is_namespaced = |pattern: &str| {
        let name = pattern.strip_suffix('*').unwrap_or(pattern).replace('/', ".");
        let is_shared_memory = name.strip_prefix("kernel.").is_some_and(|rest| NAMESPACED_SYSCTLS.contains(&rest));
        is_word(&name, "._-") && (name.starts_with("net.") || name.starts_with("fs.mqueue.") || is_shared_memory)
    };
    let expected = "a namespaced sysctl: net.*, fs.mqueue.*, kernel.sem, kernel.shm* or kernel.msg*";
    settings.expect_each("allowedUnsafeSysctls", is_namespaced, expected);
    const BACK_OFF: &str = "crashLoopBackOff.maxContainerRestartPeriod";
    settings.within(&[BACK_OFF], 1.0..=300.0);
    settings.needs_gate(settings.has(BACK_OFF), BACK_OFF, "KubeletCrashLoopBackOffMax");
    let is_valid_count = |ids: f64| ids > 0.0 && ids % 65536.0 == 0.0;
    let ids = "userNamespaces.idsPerPod";
    settings.refuse_if(
        settings.number(ids).is_some_and(|ids| !is_valid_count(ids)),
        ids,
        "expected a multiple of 65536",
    );
    for taint in settings.get("registerWithTaints").map(|list| list.items()).unwrap_or_default() {
        let effect = taint.tree.get("effect").as_text().unwrap_or_default();
        if !["", "NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&effect) {
            taint.get("effect").unfit("expected NoSchedule, PreferNoSchedule or NoExecute");
        }
    }
}

/// Returns the full paths of the keys in the map `name`, and refuses any key that is not among `choices`.
fn keys_among<'s>(settings: &'s Settings, name: &str, choices: &[&str]) -> Vec<&'s str> {
    for (key, path) in settings.under(name) {
        settings.refuse_if(!choices.contains(&key), path, format!("{key} is not known; {}", suggest(key, choices)));
    }
    settings.under(name).into_values().collect()
}
