//! The workload kinds, and their autoscalers.

use serde_json::{Value, json};

use crate::manifest::{at, each_mut, or_set, removed_apis, rename, take};

const EXTENSIONS: &str = "extensions/v1beta1";

pub fn convert(object: &mut Value, api: &str, kind: &str) -> Result<(), String> {
    let labels = object["spec"]["template"]["metadata"]["labels"].clone();
    let has_labels = labels.as_object().is_some_and(|labels| !labels.is_empty());
    if object["spec"]["selector"].is_null() && !has_labels {
        return Err(
            "it has no selector, and its pod template has no labels to make one from; add labels to the template"
                .into(),
        );
    }
    if has_labels && api != "apps/v1beta2" && object["metadata"]["labels"].as_object().is_none_or(|own| own.is_empty())
    {
        *at(object, &["metadata", "labels"]) = labels.clone();
    }
    let spec = at(object, &["spec"]);
    or_set(spec, &["selector"], json!({ "matchLabels": labels }));
    ["rollbackTo", "templateGeneration"].iter().for_each(|key| drop(take(spec, key)));
    match (api, kind) {
        (EXTENSIONS, "Deployment") => {
            ["revisionHistoryLimit", "progressDeadlineSeconds"].iter().for_each(|key| or_set(spec, &[key], i32::MAX));
            if spec["strategy"]["type"] != "Recreate" {
                ["maxUnavailable", "maxSurge"]
                    .iter()
                    .for_each(|key| or_set(spec, &["strategy", "rollingUpdate", key], 1));
            }
        }
        ("apps/v1beta1", "Deployment") => or_set(spec, &["revisionHistoryLimit"], 2),
        (EXTENSIONS, "DaemonSet") | ("apps/v1beta1", "StatefulSet") => {
            or_set(spec, &["updateStrategy", "type"], "OnDelete")
        }
        _ => {}
    }
    Ok(())
}

/// An autoscaler's `scaleTargetRef` may name a removed API, even if the autoscaler's own API is current.
pub fn follow_target(minor: u32, autoscaler: &mut Value) {
    let Some(target) = autoscaler.pointer_mut("/spec/scaleTargetRef") else { return };
    let removal = target["apiVersion"]
        .as_str()
        .zip(target["kind"].as_str())
        .and_then(|(api, kind)| removed_apis::find(api, kind));
    if let Some(replacement) = removal.filter(|removal| removal.minor <= minor).and_then(|removal| removal.replacement)
    {
        target["apiVersion"] = replacement.into();
    }
}

pub fn autoscaler(object: &mut Value, api: &str) {
    if api != "autoscaling/v2beta1" {
        return;
    }
    take(object, "status");
    for metric in each_mut(object.pointer_mut("/spec/metrics")).filter_map(Value::as_object_mut) {
        for (kind, source) in metric.iter_mut().filter(|(_, source)| source.is_object()) {
            if kind == "object" {
                rename(source, "target", &["describedObject"]);
            }
            rename(source, "metricName", &["metric", "name"]);
            ["selector", "metricSelector"].iter().for_each(|key| rename(source, key, &["metric", "selector"]));
            // Later entries win: where a metric had both a value and an average, the old API used the average.
            let targets = [
                ("targetValue", "Value", "value"),
                ("targetAverageValue", "AverageValue", "averageValue"),
                ("averageValue", "AverageValue", "averageValue"),
                ("targetAverageUtilization", "Utilization", "averageUtilization"),
            ];
            for (old, kind, new) in targets {
                take(source, old).into_iter().for_each(|value| source["target"] = json!({ "type": kind, new: value }));
            }
        }
    }
}
