//! Rewrites an object of a removed API so that it behaves as before. Where defaults differ, the old one is written out.

mod definition;
mod schema;
mod webhooks;
mod workloads;

use serde_json::{Value, json};

use super::{at, each_mut, or_set, removed_apis, rename, take};

/// Before this minor, flow control's newest API was v1beta3.
const FLOW_CONTROL_V1_FROM: u32 = 29;
const KEEPS_ZERO_SHARES: &str = "flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares";

pub fn to(
    minor: u32,
    object: &mut Value,
    assume_no_side_effects: bool,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let text = |key: &str| object[key].as_str().unwrap_or_default().to_owned();
    let (api, kind) = (text("apiVersion"), text("kind"));
    if kind == "HorizontalPodAutoscaler" {
        workloads::follow_target(minor, object);
    }
    let Some(removal) = removed_apis::find(&api, &kind).filter(|removal| removal.minor <= minor) else { return Ok(()) };
    let gone = |choice: &str| format!("{api} is not served from 1.{}, and {choice}", removal.minor);
    let mut replacement = removal.replacement.ok_or_else(|| match kind.as_str() {
        "PodSecurityPolicy" => {
            gone("it has no replacement; leave it out, and label its namespaces for Pod Security admission")
        }
        _ => gone("it has no replacement; leave it out"),
    })?;
    if api.starts_with("flowcontrol.") && minor < FLOW_CONTROL_V1_FROM {
        replacement = "flowcontrol.apiserver.k8s.io/v1beta3";
    }
    match kind.as_str() {
        _ if is_reshaped(&api, &kind) => {
            return Err(gone(&format!("{replacement} has another shape; rewrite it by hand")));
        }
        "RoleBinding" | "ClusterRoleBinding" => {
            each_mut(object.get_mut("subjects")).for_each(|subject| drop(take(subject, "apiVersion")))
        }
        "CustomResourceDefinition" => definition::convert(object, warnings)?,
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            webhooks::convert(object, assume_no_side_effects)?
        }
        "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet" => workloads::convert(object, &api, &kind)?,
        "HorizontalPodAutoscaler" => workloads::autoscaler(object, &api),
        "Ingress" => ingress(object),
        "PodDisruptionBudget" => budget(object),
        "PriorityLevelConfiguration" => priority_level(object),
        "EndpointSlice" => each_mut(object.get_mut("endpoints")).for_each(|endpoint| topology(endpoint, warnings)),
        "CertificateSigningRequest" => signing_request(object).map_err(gone)?,
        "SubjectAccessReview" | "LocalSubjectAccessReview" => rename(at(object, &["spec"]), "group", &["groups"]),
        _ => {}
    }
    object["apiVersion"] = replacement.into();
    Ok(())
}

/// Whether the replacement API differs too much for an automatic conversion.
fn is_reshaped(api: &str, kind: &str) -> bool {
    const ALIKE: [&str; 6] =
        ["batch/", "rbac.", "storage.k8s.io/", "flowcontrol.", "authentication.", "admissionregistration."];
    match api.contains("alpha") {
        true => !ALIKE.iter().any(|group| api.starts_with(group)) && kind != "PriorityClass",
        false => api == "resource.k8s.io/v1beta1" && kind != "DeviceClass",
    }
}

fn ingress(object: &mut Value) {
    fn backend(backend: &mut Value) {
        rename(backend, "serviceName", &["service", "name"]);
        if let Some(port) = take(backend, "servicePort") {
            let number = port.as_u64().or_else(|| port.as_str()?.parse().ok());
            *at(backend, &["service", "port"]) =
                number.map_or(json!({ "name": port }), |number| json!({ "number": number }));
        }
    }
    let Some(spec) = object.get_mut("spec") else { return };
    rename(spec, "backend", &["defaultBackend"]);
    spec.get_mut("defaultBackend").into_iter().for_each(backend);
    for path in each_mut(spec.get_mut("rules")).flat_map(|rule| each_mut(rule.pointer_mut("/http/paths"))) {
        or_set(path, &["pathType"], "ImplementationSpecific");
        path.get_mut("backend").into_iter().for_each(backend);
    }
}

/// An empty selector matched no pod in v1beta1, but matches every pod in v1. An absent selector matches no pod in
/// either, so the empty selector is removed.
fn budget(object: &mut Value) {
    let is_empty = |part: &Value| part.is_null() || *part == json!({}) || *part == json!([]);
    if let Some(spec) = object
        .get_mut("spec")
        .filter(|spec| ["matchLabels", "matchExpressions"].iter().all(|key| is_empty(&spec["selector"][key])))
    {
        take(spec, "selector");
    }
}

/// Zero shares meant the default of 30 in the old API, but means zero in v1.
fn priority_level(object: &mut Value) {
    let keeps_zero = object
        .pointer_mut("/metadata/annotations")
        .and_then(|annotations| take(annotations, KEEPS_ZERO_SHARES))
        .is_some();
    let Some(limited) = object.pointer_mut("/spec/limited") else { return };
    rename(limited, "assuredConcurrencyShares", &["nominalConcurrencyShares"]);
    if keeps_zero {
        or_set(limited, &["nominalConcurrencyShares"], 0);
    } else if limited["nominalConcurrencyShares"] == 0 {
        limited["nominalConcurrencyShares"] = 30.into();
    }
}

fn topology(endpoint: &mut Value, warnings: &mut Vec<String>) {
    let Some(mut topology) = take(endpoint, "topology") else { return };
    for (label, key) in [("kubernetes.io/hostname", "nodeName"), ("topology.kubernetes.io/zone", "zone")] {
        take(&mut topology, label).into_iter().for_each(|value| or_set(endpoint, &[key], value));
    }
    let others = topology.as_object().into_iter().flat_map(|labels| labels.keys());
    warnings.extend(others.map(|label| format!("an endpoint's topology {label} has no place in the new API")));
}

fn signing_request(object: &mut Value) -> Result<(), &'static str> {
    if object["spec"]["signerName"].as_str().is_none_or(|signer| signer == "kubernetes.io/legacy-unknown") {
        return Err("its replacement has no default signer; choose one in spec.signerName");
    }
    or_set(object, &["spec", "usages"], json!(["digital signature", "key encipherment"]));
    Ok(())
}
