//! The add-ons that kubelift knows by name, besides the pod networks: ingress-nginx, and OpenKruise.

use serde_json::{Value, json};

use crate::inventory::yaml::field::Field;
use crate::manifest::kruise::{Conversion, Rollout};
use crate::manifest::selector::Selector;
use crate::model::{Addon, Chart, Passthrough};
use crate::support::yaml::overlay;

pub const NGINX: &str = "nginx-ingress-controller";
pub const KRUISE: &str = "kruise";
/// Keys that configure KubeMarine's own manifests, which kubelift does not use.
pub const UNAPPLIED_NGINX_KEYS: [&str; 5] = ["controller", "ports", "config_map", "custom_headers", "webhook"];

/// An add-on's defaults.
pub struct Preset {
    pub chart: Chart,
    pub version: &'static str,
    pub namespace: &'static str,
    pub values: Value,
}

pub struct Context<'a> {
    pub mirror: Option<&'a str>,
    /// Pairs of a balancer's port and the workers' port to which it forwards. Empty without such forwarding.
    pub ports: &'a [(u16, u16)],
}

pub fn preset(name: &str, context: &Context) -> Option<Preset> {
    let repository = |url: &str, name: &str| Chart::Repository { url: url.into(), name: name.into() };
    match name {
        NGINX => Some(Preset {
            chart: repository("https://kubernetes.github.io/ingress-nginx", "ingress-nginx"),
            version: "4.15.1",
            namespace: "ingress-nginx",
            values: nginx_values(context),
        }),
        // The chart makes its own namespace, so the release cannot live there.
        KRUISE => Some(Preset {
            chart: repository("https://openkruise.github.io/charts", KRUISE),
            version: "1.8.3",
            namespace: "kube-system",
            values: kruise_values(context),
        }),
        _ => None,
    }
}

fn nginx_values(context: &Context) -> Value {
    let port = |own: u16| context.ports.iter().find(|(port, _)| *port == own).map_or(own, |(_, to)| *to);
    let mut values = json!({ "controller": {
        "kind": "DaemonSet",
        "hostPort": { "enabled": true, "ports": { "http": port(80), "https": port(443) } },
        // A LoadBalancer would get no address, and Helm would wait for one.
        "service": { "type": "ClusterIP" },
        "publishService": { "enabled": false },
        "reportNodeInternalIp": true,
        "config": { "use-proxy-protocol": (!context.ports.is_empty()).to_string() },
    } });
    if let Some(mirror) = context.mirror {
        values["global"] = json!({ "image": { "registry": mirror } });
        values["controller"]["image"] = json!({ "digest": "" });
        values["controller"]["admissionWebhooks"] = json!({ "patch": { "image": { "digest": "" } } });
    }
    values
}

/// Kruise's pod webhooks fail closed: with them on, no pod could be evicted or created while its manager is down.
fn kruise_values(context: &Context) -> Value {
    let mut values = json!({ "featureGates": "PodWebhook=false,KruiseDaemon=false" });
    if let Some(mirror) = context.mirror {
        values["manager"] = json!({ "image": { "repository": format!("{mirror}/openkruise/kruise-manager") } });
        values["helmHooks"] = json!({ "image": { "repository": format!("{mirror}/openkruise/kruise-helm-hook") } });
    }
    values
}

pub fn values(name: &str, preset: Option<&Preset>, own: &Field) -> Passthrough {
    let mut values = preset.and_then(|preset| preset.values.as_object().cloned()).unwrap_or_default();
    overlay(&mut values, own.passthrough().into());
    if name == KRUISE
        && values.get("featureGates").and_then(Value::as_str).is_none_or(|gates| !gates.contains("PodWebhook=false"))
    {
        own.get("featureGates").warn("without PodWebhook=false, no node can be drained while Kruise's manager is down");
    }
    values
}

/// Reads the add-on's `workload` and `rollout` keys.
pub fn daemon_sets(name: &str, addon: &Field, values: &Passthrough) -> Option<Conversion> {
    let to_kruise =
        addon.get("workload").one_of(&["kruise", "builtin"]).map_or(name == NGINX, |workload| workload == "kruise");
    let field = addon.get("rollout").keys(&["maxUnavailable", "maxSurge", "partition", "paused", "inPlace"], &[]);
    let rollout = Rollout {
        max_unavailable: field.get("maxUnavailable").parse(),
        max_surge: field.get("maxSurge").parse(),
        partition: field.get("partition").number(0..=i32::MAX.unsigned_abs()),
        paused: field.get("paused").flag() == Some(true),
        in_place: field.get("inPlace").flag() == Some(true),
    };
    let controller = values.get("controller").filter(|_| name == NGINX);
    let has_host_ports = controller.is_some_and(|it| it["hostPort"]["enabled"] == true || it["hostNetwork"] == true);
    rollout.objection(to_kruise, has_host_ports).into_iter().for_each(|objection| field.fail_key(objection));
    (to_kruise || field.is_set()).then_some(Conversion { to_kruise, rollout, only: Selector::default() })
}

impl Addon {
    pub fn is_on_kruise(&self) -> bool {
        self.daemon_sets.as_ref().is_some_and(|conversion| conversion.to_kruise)
    }
}

/// The upstream location of a known add-on's chart.
pub fn preset_chart(name: &str) -> Option<Chart> {
    preset(name, &Context { mirror: None, ports: &[] }).map(|preset| preset.chart)
}
