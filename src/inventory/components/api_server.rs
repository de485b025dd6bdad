//! The API server's flags.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use super::settings::{NOT_NEGATIVE, POSITIVE, Settings};
use super::{Context, values};
use crate::inventory::yaml::field::Field;

use crate::manifest::each;
use crate::manifest::scheduling::admission;
use crate::model::known::Kind;
use crate::model::{ENCRYPTION_FLAG, Node, Route};

const PORT: u16 = 6443;
/// The paths that haproxy, the kubelet's probes and a joining node request without credentials.
const OPEN_PATHS: [&str; 3] = ["/livez", "/readyz", "/api/v1/namespaces/kube-public/configmaps/cluster-info"];
/// Feature gates that need an API to be enabled, by minor version. If the gate is on and the API is off, the API server
/// never becomes ready.
const GATED_APIS: [(&str, RangeInclusive<u32>, &str); 4] = [
    ("MutatingAdmissionPolicy", 32..=33, "admissionregistration.k8s.io/v1alpha1"),
    ("MutatingAdmissionPolicy", 34..=35, "admissionregistration.k8s.io/v1beta1"),
    ("DynamicResourceAllocation", 31..=31, "resource.k8s.io/v1alpha3"),
    ("DynamicResourceAllocation", 32..=33, "resource.k8s.io/v1beta1"),
];
const AUDIT_MODES: [&str; 3] = ["batch", "blocking", "blocking-strict"];

/// `nodes` are the control planes that get these flags.
pub fn check(flags: &Settings, nodes: &[&Node], services: &Field, context: &Context) {
    super::controllers::check_serving(flags);
    addresses(flags, nodes, context);
    kube_vip_address(flags, services, context);
    anonymous_access(flags, context);
    authentication(flags);
    authorization(flags);
    admission_plugins(flags, context);
    audit(flags);
    limits(flags);
    storage(flags, context);
    apis(flags, context);
}

fn addresses(flags: &Settings, nodes: &[&Node], context: &Context) {
    let is_moved = flags.number("secure-port").is_some_and(|port| port != f64::from(PORT));
    let problem = "haproxy, the firewall and kubeadm's probes expect 6443; remove this flag, and set the port for \
         clients in controlPlaneEndpoint";
    flags.refuse_if(is_moved, "secure-port", problem);
    let address = |name| flags.text(name).and_then(|text| text.parse::<IpAddr>().ok());
    for node in nodes {
        let shares_port = context.endpoint.is_some_and(|endpoint| {
            endpoint.address.port == PORT && (node.balancer || matches!(endpoint.route, Route::Local(_)))
        });
        let problem = format!(
            "haproxy has port {PORT} on another address of the control planes, so the API server cannot listen on \
             every address; leave this flag out"
        );
        flags.refuse_if(
            shares_port && address("bind-address").is_some_and(|ip| ip.is_unspecified()),
            "bind-address",
            problem,
        );
        for name in ["bind-address", "advertise-address"] {
            let is_other = address(name).is_some_and(|ip| !ip.is_unspecified() && ip != node.internal_address);
            let problem = format!(
                "{} is reached at {}, its internal_address; leave this flag out",
                node.name, node.internal_address
            );
            flags.refuse_if(is_other, name, problem);
        }
    }
}

/// kube-vip assigns its address to a control plane and does not proxy, so the API server itself must listen on that
/// address.
fn kube_vip_address(flags: &Settings, services: &Field, context: &Context) {
    let downloaded = services.get("thirdparties").entries().into_iter().map(|(path, _)| path);
    let mut paths = downloaded.chain(context.files.iter().map(|file| file.item.path.as_str()));
    let has_kube_vip = paths.any(|path| path.starts_with("/etc/kubernetes/manifests/") && path.contains("kube-vip"));
    let binds_one = flags.has("bind-address") && !matches!(flags.text("bind-address"), Some("0.0.0.0" | "::"));
    flags.refuse_if(
        has_kube_vip
            && binds_one
            && context.endpoint.is_some_and(|endpoint| !matches!(endpoint.route, Route::Local(_))),
        "bind-address",
        "no API server would answer on kube-vip's address; set this to 0.0.0.0, or replace kube-vip with `vrrp_ips` \
         and the role `balancer` on the control planes",
    );
}

fn anonymous_access(flags: &Settings, context: &Context) {
    let paths = OPEN_PATHS.join(", ");
    flags.refuse_if(
        flags.is_on("anonymous-auth") == Some(false),
        "anonymous-auth",
        format!(
            "the balancers' health checks, the kubelet's probes and joining nodes need anonymous access; remove this \
             flag, and use an authentication-config whose `anonymous.conditions` leave only {paths} open"
        ),
    );
    let Some(configuration) = flags.text("authentication-config").and_then(|path| context.delivered(path)) else {
        return;
    };
    let anonymous = &configuration["anonymous"];
    let is_open = |path: &&str| each(&anonymous["conditions"]).any(|condition| condition["path"] == *path);
    let is_limited = each(&anonymous["conditions"]).next().is_some() && !OPEN_PATHS.iter().all(is_open);
    let is_closed = anonymous.is_object() && (anonymous["enabled"] != true || is_limited);
    flags.refuse_if(
        is_closed,
        "authentication-config",
        format!("the `anonymous` section of this file has to leave {paths} open"),
    );
    flags.refuse_if(
        anonymous.is_object(),
        "anonymous-auth",
        "the authentication-config has `anonymous` too; remove this flag",
    );
}

fn authentication(flags: &Settings) {
    for (name, _) in flags.all().filter(|(name, _)| name.starts_with("oidc-")) {
        flags.excludes(name, "authentication-config");
        ["oidc-issuer-url", "oidc-client-id"].iter().for_each(|other| flags.needs(name, other));
    }
    let is_issuer = |url: &str| url.starts_with("https://") && !url.contains(['?', '#', '@']);
    flags.expect("oidc-issuer-url", is_issuer, "an https:// URL without a query");
    let algorithms = ["RS256", "RS384", "RS512", "ES256", "ES384", "ES512", "PS256", "PS384", "PS512"];
    flags.each_one_of("oidc-signing-algs", &algorithms);
    flags.expect("service-account-jwks-uri", |url| url.starts_with("https://"), "an https:// URL");
    let is_short = flags.number("service-account-max-token-expiration").is_some_and(|it| it != 0.0 && it < 3600.0);
    flags.refuse_if(is_short, "service-account-max-token-expiration", "expected at least 1h");
    flags.one_of("authentication-token-webhook-version", &["v1", "v1beta1"]);
    flags.refuse_if(
        flags.is_on("enable-bootstrap-token-auth") == Some(false),
        "enable-bootstrap-token-auth",
        "nodes join with a bootstrap token; leave this flag out",
    );
    flags.gate_needs("AuthorizeNodeWithSelectors", "AuthorizeWithSelectors");
    flags.gate_needs("ServiceAccountTokenNodeBinding", "ServiceAccountTokenNodeBindingValidation");
    flags.gate_needs("PodCertificateRequest", "AuthorizeNodeWithSelectors");
    flags.gate_needs("DRAControlPlaneController", "DynamicResourceAllocation");
}

fn authorization(flags: &Settings) {
    const MODE: &str = "authorization-mode";
    flags.each_one_of(MODE, &["Node", "RBAC", "Webhook", "ABAC", "AlwaysAllow", "AlwaysDeny"]);
    let modes = flags.items(MODE).unwrap_or(vec!["Node", "RBAC"]);
    let problem = "AlwaysAllow turns off the anonymous requests that the kubelet's probes make; remove AlwaysAllow";
    flags.refuse_if(modes.contains(&"AlwaysAllow"), MODE, problem);
    let has_node_and_rbac = modes.contains(&"Node") && modes.contains(&"RBAC");
    flags.refuse_if(!has_node_and_rbac, MODE, "a kubeadm cluster needs Node and RBAC among these modes");
    for (mode, file) in [("ABAC", "authorization-policy-file"), ("Webhook", "authorization-webhook-config-file")] {
        flags.refuse_if(modes.contains(&mode) && !flags.has(file), MODE, format!("{mode} needs {file}"));
        flags.refuse_if(!modes.contains(&mode) && flags.has(file), file, format!("needs {mode} in {MODE}"));
    }
    for (name, _) in flags.all().filter(|(name, _)| *name == MODE || name.starts_with("authorization-webhook-")) {
        flags.excludes(name, "authorization-config");
    }
    flags.one_of("authorization-webhook-version", &["v1", "v1beta1"]);
}

fn admission_plugins(flags: &Settings, context: &Context) {
    const LISTS: [&str; 2] = ["enable-admission-plugins", "disable-admission-plugins"];
    LISTS.iter().for_each(|list| flags.each_known(list, Kind::AdmissionPlugin));
    let enabled = flags.items(LISTS[0]).unwrap_or(vec!["NodeRestriction"]);
    for plugin in flags.items(LISTS[1]).into_iter().flatten().filter(|plugin| enabled.contains(plugin)) {
        flags.refuse_if(
            true,
            LISTS[1],
            format!(
                "{plugin} is in {} too (kubeadm's default for that flag is NodeRestriction); list the plugin in only \
                 one of the two flags",
                LISTS[0]
            ),
        );
    }
    for plugin in ["EventRateLimit", "ImagePolicyWebhook"].iter().filter(|plugin| enabled.contains(plugin)) {
        let is_configured = context.policies.admission_plugins.iter().any(|name| name == *plugin);
        let problem = format!("{plugin} needs its settings, in rbac.admission_plugins");
        flags.refuse_if(!is_configured && !flags.has("admission-control-config-file"), LISTS[0], problem);
    }
    flags.refuse_if(
        enabled.contains(&"AlwaysDeny"),
        LISTS[0],
        "with AlwaysDeny nothing can be written to the API; remove AlwaysDeny",
    );
    flags.refuse_if(
        flags.has("admission-control"),
        "admission-control",
        format!("kubeadm sets {}; use that flag instead of this one", LISTS[0]),
    );
}

fn audit(flags: &Settings) {
    flags.one_of("audit-log-format", &["json", "legacy"]);
    flags.within(&["audit-log-maxage", "audit-log-maxbackup", "audit-log-maxsize"], NOT_NEGATIVE);
    for backend in ["audit-log", "audit-webhook"] {
        let name = |rest: &str| format!("{backend}-{rest}");
        flags.one_of(&name("mode"), &AUDIT_MODES);
        flags.one_of(&name("version"), &["audit.k8s.io/v1"]);
        flags
            .within(&[&name("batch-buffer-size"), &name("batch-max-size"), &name("truncate-max-event-size")], POSITIVE);
        let (event, batch) = (name("truncate-max-event-size"), name("truncate-max-batch-size"));
        flags.compare((&event, 102_400.0), |a, b| a <= b, (&batch, 10_485_760.0), "at most");
    }
    if flags.text("audit-log-mode") == Some("batch") && flags.is_on("audit-log-batch-throttle-enable") == Some(true) {
        flags.needs("audit-log-batch-throttle-enable", "audit-log-batch-throttle-qps");
        flags.needs("audit-log-batch-throttle-enable", "audit-log-batch-throttle-burst");
    }
}

fn limits(flags: &Settings) {
    let (reads, writes) = ("max-requests-inflight", "max-mutating-requests-inflight");
    let times = ["request-timeout", "min-request-timeout", "livez-grace-period", "storage-initialization-timeout"];
    flags.within(&times, NOT_NEGATIVE);
    flags.within(&[reads, writes, "shutdown-delay-duration", "shutdown-watch-termination-grace-period"], NOT_NEGATIVE);
    flags.within(&["goaway-chance"], 0.0..=0.02);
    flags.within(&["apiserver-count"], POSITIVE);
    let is_unlimited = flags.number(reads) == Some(0.0) && flags.number(writes) == Some(0.0);
    let problem = format!("with {writes} at 0 too, this needs enable-priority-and-fairness: false");
    flags.refuse_if(is_unlimited && flags.is_on("enable-priority-and-fairness") != Some(false), reads, problem);
    flags.one_of("endpoint-reconciler-type", &["lease", "master-count", "none"]);
    flags.expect("service-node-port-range", |text| ports(text).is_some(), "two ports, such as 30000-32767");
    let (low, high) = flags.text("service-node-port-range").and_then(ports).unwrap_or((30000, 32767));
    if flags.number("kubernetes-service-node-port") != Some(0.0) {
        flags.within(&["kubernetes-service-node-port"], low.into()..=high.into());
    }
    let is_origin = |it: &str| (it.contains('^') || it.contains("//")) && it.contains(['$', ':']);
    flags.expect_each(
        "cors-allowed-origins",
        is_origin,
        "a regular expression that is anchored at both ends, such as //example.com$",
    );
    let is_directive =
        |it: &str| it.trim().starts_with("max-age=") || ["includeSubDomains", "preload"].contains(&it.trim());
    flags.expect_each(
        "strict-transport-security-directives",
        is_directive,
        "max-age=SECONDS, includeSubDomains or preload",
    );
    for name in ["peer-ca-file", "peer-advertise-ip", "peer-advertise-port"] {
        flags.needs_gate(flags.has(name), name, "UnknownVersionInteroperabilityProxy");
    }
    if flags.program.minor < 33 {
        flags.gate_needs("UnknownVersionInteroperabilityProxy", "StorageVersionAPI");
    }
}

fn ports(range: &str) -> Option<(u16, u16)> {
    let (first, second) = range.split_once(['-', '+']).unwrap_or((range, range));
    let (low, second): (u16, u16) = (first.trim().parse().ok()?, second.trim().parse().ok()?);
    let high = if range.contains('+') { low.checked_add(second)? } else { second };
    (low <= high).then_some((low, high))
}

fn storage(flags: &Settings, context: &Context) {
    const RELOAD: &str = "encryption-provider-config-automatic-reload";
    flags.one_of("storage-backend", &["etcd3"]);
    flags
        .one_of("storage-media-type", &["application/vnd.kubernetes.protobuf", "application/json", "application/yaml"]);
    let is_size = |it: &str| it.split_once('#').is_some_and(|(_, size)| size.parse::<u32>().is_ok());
    flags.expect_each("watch-cache-sizes", is_size, "RESOURCE#SIZE");
    let is_override = |it: &str| it.split_once('#').is_some_and(|(resource, _)| resource.matches('/').count() == 1);
    flags.expect_each("etcd-servers-overrides", is_override, "GROUP/RESOURCE#URL;URL");
    if flags.is_on(RELOAD) == Some(true) && context.policies.encrypted.is_empty() {
        flags.needs(RELOAD, ENCRYPTION_FLAG);
    }
}

fn apis(flags: &Settings, context: &Context) {
    const NAME: &str = "runtime-config";
    let pairs = flags.items(NAME).into_iter().flatten().map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let pairs = Vec::from_iter(pairs.map(|(api, value)| (api.trim(), value.trim())));
    for (gate, _, api) in GATED_APIS.iter().filter(|(_, minors, _)| minors.contains(&flags.program.minor)) {
        let stage = if api.contains("alpha") { "api/alpha" } else { "api/beta" };
        let is_ours = *gate == admission::GATE && context.scheduling.iter().any(|policy| policy.is_enforced);
        let is_served =
            is_ours || pairs.iter().any(|(name, value)| [*api, "api/all", stage].contains(name) && *value != "false");
        flags.refuse_if(
            flags.gate(gate) == Some(true) && !is_served,
            "feature-gates",
            format!("{gate} needs {api}=true in {NAME}"),
        );
    }
    for ((api, value), field) in pairs.iter().zip(flags.get(NAME).into_iter().cycle()) {
        match Vec::from_iter(api.split('/'))[..] {
            ["api", "all" | "ga" | "beta" | "alpha"] if !["true", "false"].contains(value) => {
                field.unfit(format!("expected {api}=true or {api}=false"))
            }
            _ if !value.is_empty() && values::boolean(value).is_none() => {
                field.unfit(format!("expected true or false for {api}"))
            }
            ["api", "all" | "ga" | "v1"] | ["v1"] | ["flowcontrol.apiserver.k8s.io", "v1"] if *value == "false" => {
                flags.refuse_if(
                    !pairs.contains(&("api/ga", "true")) || *api != "api/all",
                    NAME,
                    format!("the cluster needs {api}; do not disable it"),
                )
            }
            ["api", _] | ["v1"] | ["", "v1", ..] => {}
            [group, version] | [group, version, _] => {
                flags.program.check_name(Kind::Api, &format!("{group}/{version}"), field);
            }
            _ => field.unfit(format!("in place of `{api}`, expected GROUP/VERSION")),
        }
    }
}
