//! Cilium's own check before an upgrade of its release.

use serde_json::Value;

use crate::facts::Release;
use crate::model::Addon;
use crate::support::shell::{Script, template};

/// Adds Cilium's preflight check to the script that installs `addon`, if the chart version or the image changes.
pub fn add_to(script: Script, release: &Release, addon: &Addon, template: &[&str], timeout: &str) -> Script {
    let values = Value::from(addon.values.clone());
    let is_moved = addon.version.as_ref().is_some_and(|version| *version != release.chart_version);
    if !is_moved && values["image"] == release.values["image"] {
        return script;
    }
    // The preflight check has its own image values, which would otherwise bypass the mirror.
    let images = [("preflight.image", &values["image"]), ("preflight.envoy.image", &values["envoy"]["image"])];
    let images = images
        .into_iter()
        .filter(|(_, image)| image.is_object())
        .map(|(key, image)| format!("--set-json={key}={image}"));
    let only =
        ["--set=preflight.enabled=true,agent=false,operator.enabled=false", "--show-only=templates/cilium-preflight/*"];
    let words = ["preflight", &addon.namespace, timeout].into_iter().chain(template.iter().copied()).chain(only);
    script.include(template!("cluster/cilium-preflight.sh")).command(words.map(str::to_owned).chain(images))
}
