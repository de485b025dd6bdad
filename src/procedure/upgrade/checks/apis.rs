//! Checks for uses of APIs that the upgrade removes.

use std::collections::BTreeMap;

use crate::facts::api_uses::ApiUses;
use crate::plan::{Finding, Severity};

/// For an upgrade between these two minors. Only APIs that this upgrade removes, and unreadable sources, are errors.
pub fn removed_apis(uses: &ApiUses, (from, to): (u32, u32), allowed: bool) -> Vec<Finding> {
    let mut sources = BTreeMap::<_, Vec<&str>>::new();
    for found in uses.found.iter().filter(|found| found.removed_in <= to) {
        sources
            .entry((found.removed_in, &found.api, &found.object, found.replacement))
            .or_default()
            .push(&found.source);
    }
    let finding = |((minor, api, object, replacement), sources): ((u32, &String, &String, Option<&str>), Vec<&str>)| {
        let replacement =
            replacement.map_or("it has no known replacement".to_owned(), |new| format!("its replacement is {new}"));
        let seen = format!("{replacement} (seen in {})", sources.join(", "));
        if minor <= from {
            return Finding::warning(format!(
                "{object} has a trace of {api}, which went in Kubernetes 1.{minor}; {seen}"
            ));
        }
        let message = format!("{object} uses {api}, which Kubernetes 1.{minor} removes; {seen}");
        if allowed {
            return Finding::warning(message);
        }
        Finding::error(
            message,
            "move it to the replacement, which `kubelift manifests` does for its YAML; or pass --allow-removed-apis \
             if this is only a trace of a past use",
        )
    };
    let unread = uses.unread.iter().map(|what| Finding {
        severity: if allowed || from == to { Severity::Warning } else { Severity::Error },
        ..Finding::error(
            format!("cannot look for removed APIs in {what}"),
            "check it yourself with `helm get manifest`, and pass --allow-removed-apis",
        )
    });
    sources.into_iter().map(finding).chain(unread).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn severities(manifest: &str, minors: (u32, u32)) -> Vec<Severity> {
        let mut uses = ApiUses::default();
        uses.add_manifest(manifest, "a release");
        removed_apis(&uses, minors, false).iter().map(|finding| finding.severity).collect()
    }

    #[test]
    fn only_what_this_upgrade_removes_stops_it() {
        let two = "{apiVersion: extensions/v1beta1, kind: Ingress}\n---\n{apiVersion: resource.k8s.io/v1alpha3, kind: DeviceClass}";
        assert_eq!(severities(two, (33, 34)), [Severity::Warning, Severity::Error]);
        assert_eq!(severities(two, (32, 33)), [Severity::Warning]);
    }

    #[test]
    fn so_does_what_cannot_be_read() {
        assert_eq!(severities("{ broken", (33, 34)), [Severity::Error]);
    }
}
