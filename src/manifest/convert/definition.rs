//! CustomResourceDefinitions.

use serde_json::{Value, json};

use super::schema;
use crate::manifest::{at, each_mut, or_set, rename, take};

pub fn convert(object: &mut Value, warnings: &mut Vec<String>) -> Result<(), String> {
    take(object, "status");
    let group = format!(".{}", object["spec"]["group"].as_str().unwrap_or_default());
    if group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io") {
        or_set(
            object,
            &["metadata", "annotations", "api-approved.kubernetes.io"],
            "unapproved, converted from v1beta1",
        );
    }
    let spec = at(object, &["spec"]);
    or_set(spec, &["scope"], "Namespaced");
    let only = take(spec, "version");
    if spec["versions"].as_array().is_none_or(Vec::is_empty) {
        spec["versions"] = json!([{ "name": only.ok_or("it names no version")?, "served": true, "storage": true }]);
    }
    let keeps_unknown = take(spec, "preserveUnknownFields").is_none_or(|keeps| keeps != false);
    let shared = [
        ("validation", "schema"),
        ("subresources", "subresources"),
        ("additionalPrinterColumns", "additionalPrinterColumns"),
    ];
    let shared = shared.map(|(old, new)| (new, take(spec, old)));
    for version in each_mut(spec.get_mut("versions")) {
        shared.iter().for_each(|(key, value)| value.iter().for_each(|value| or_set(version, &[key], value.clone())));
        ["served", "storage"].iter().for_each(|key| or_set(version, &[key], false));
        each_mut(version.get_mut("additionalPrinterColumns"))
            .for_each(|column| rename(column, "JSONPath", &["jsonPath"]));
        schema::make_structural(at(version, &["schema", "openAPIV3Schema"]), keeps_unknown, warnings);
    }
    if let Some(conversion) = spec.get_mut("conversion") {
        rename(conversion, "webhookClientConfig", &["webhook", "clientConfig"]);
        let versions = take(conversion, "conversionReviewVersions").filter(|versions| *versions != json!([]));
        if conversion["strategy"] == "Webhook" {
            *at(conversion, &["webhook", "conversionReviewVersions"]) = versions.unwrap_or(json!(["v1beta1"]));
        }
    }
    warnings.sort();
    warnings.dedup();
    Ok(())
}
