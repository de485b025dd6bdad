//! The removed-API gate.

use std::collections::{BTreeMap, BTreeSet};

use crate::facts::api_uses::ApiUse;
use crate::model::Version;
use crate::plan::Finding;

pub fn removed_apis(uses: &BTreeSet<ApiUse>, version: Version, allowed: bool) -> Vec<Finding> {
    let mut sources = BTreeMap::<_, Vec<&str>>::new();
    for found in uses.iter().filter(|found| found.removed_in <= version.minor) {
        sources
            .entry((found.removed_in, &found.api, &found.object, found.replacement))
            .or_default()
            .push(&found.source);
    }
    let finding = |((minor, api, object, replacement), sources): ((u32, &String, &String, Option<&str>), Vec<&str>)| {
        let replacement =
            replacement.map_or("it has no known replacement".to_owned(), |new| format!("its replacement is {new}"));
        let message = format!(
            "{object} uses {api}, which Kubernetes 1.{minor} removes; {replacement} (seen in {})",
            sources.join(", ")
        );
        if allowed {
            return Finding::warning(message);
        }
        Finding::error(
            message,
            "move it to the replacement, which `kubelift manifests` does for its YAML; or pass --allow-removed-apis if this is only a trace of a past use",
        )
    };
    sources.into_iter().map(finding).collect()
}
