//! Mutating and validating webhook configurations.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::manifest::{each_mut, or_set};

pub fn convert(object: &mut Value, assume_no_side_effects: bool) -> Result<(), String> {
    let (mut names, mut unsafe_ones) = (HashSet::new(), Vec::new());
    for webhook in each_mut(object.get_mut("webhooks")) {
        or_set(webhook, &["failurePolicy"], "Ignore");
        or_set(webhook, &["matchPolicy"], "Exact");
        or_set(webhook, &["timeoutSeconds"], 30);
        if webhook["admissionReviewVersions"].as_array().is_none_or(Vec::is_empty) {
            webhook["admissionReviewVersions"] = json!(["v1beta1"]);
        }
        let written = webhook["name"].as_str().unwrap_or_default().to_owned();
        let mut name = written.clone();
        for number in 2.. {
            if names.insert(name.clone()) {
                break;
            }
            name = format!("{number}.{written}");
        }
        webhook["name"] = name.into();
        if webhook["sideEffects"] != "None" && webhook["sideEffects"] != "NoneOnDryRun" {
            webhook["sideEffects"] = "None".into();
            unsafe_ones.push(written);
        }
    }
    if unsafe_ones.is_empty() || assume_no_side_effects {
        return Ok(());
    }
    Err(format!(
        "the side effects of {} are not known to be none, and v1 also calls a webhook for dry runs. Set its sideEffects to None or \
         NoneOnDryRun; or, if it has none, pass --assume-no-side-effects (for an add-on, `assumeNoSideEffects: true`)",
        unsafe_ones.join(", ")
    ))
}
