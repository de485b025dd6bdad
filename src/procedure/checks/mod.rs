//! What is checked before the first change. Every check runs, so that all findings are reported together.

mod clones;
mod companions;
pub mod drains;
pub mod files;
mod machine;
pub mod pod_network;
pub mod ports;
pub mod running;
pub mod scheduling;
pub mod versions;

pub use machine::{clocks, machines, routes};
pub use running::running_cluster;

use crate::action::addons::charts;

use crate::facts::{Facts, Kind};
use crate::manifest::Outcome;
use crate::model::{Cluster, minors};
use crate::plan::{Finding, Severity};

pub fn inventory(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    let version = cluster.kubernetes.version;
    let unknown = (!minors::is_known(version)).then(|| {
        Finding::warning(format!(
            "Kubernetes {version} is newer than this kubelift's data, so its own changes are not checked"
        ))
        .fix("read its release notes, or use a newer kubelift")
    });
    let exposing = cluster.releases().filter(|addon| charts::exposes_login(cluster, addon)).map(|addon| {
        let message = format!("plugins.{}: over plain HTTP, anyone on the way could read the login", addon.name);
        Finding::error(message, "give that registry TLS, or set `allow_http: true` beside the chart")
    });
    cluster
        .unsafe_downloads
        .iter()
        .map(refusal)
        .chain(exposing)
        .chain(cluster.warnings.iter().map(Finding::warning))
        .chain(unknown)
}

/// An inventory error. Its text already includes the fix.
fn refusal(error: &String) -> Finding {
    Finding { severity: Severity::Error, ..Finding::warning(error) }
}

pub fn settings(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    cluster.unfit.iter().map(refusal)
}

pub fn downloads(facts: &Facts) -> impl Iterator<Item = Finding> {
    facts.missing.iter().map(|missing| {
        let fix = match missing.wanted.kind {
            Kind::File => {
                "check the version, and the address in registry.thirdparties, services.downloads or wherever it is set"
                    .into()
            }
            Kind::Image(setting) => {
                format!("put the image in the registry, or check the version, `registry` and {setting}")
            }
            Kind::Server => "check that address in the inventory, and that the node can reach it".into(),
        };
        Finding::error(format!("cannot get {}: {}", missing.wanted.what, missing.reason), fix).on(&missing.node)
    })
}

/// The post-renderer's errors and warnings for the rendered charts and the plugins' files.
pub fn addons(cluster: &Cluster, facts: &Facts) -> Vec<Finding> {
    let of_files = cluster.plugins.iter().flat_map(|plugin| plugin.files().map(|file| (&plugin.name, &file.outcome)));
    let of_one = |(name, outcome): (&String, &Outcome)| {
        let errors = outcome
            .errors
            .iter()
            .map(|error| Finding::error(format!("plugins.{name}: {error}"), "change the add-on's values or its chart"));
        errors
            .chain(outcome.warnings.iter().map(|warning| Finding::warning(format!("plugins.{name}: {warning}"))))
            .collect::<Vec<_>>()
    };
    facts.previews.iter().chain(of_files).flat_map(of_one).collect()
}

pub fn gaps(facts: &Facts) -> impl Iterator<Item = Finding> {
    facts.survey.gaps.iter().map(|gap| Finding::error(format!("cannot check {gap}"), "fix that, and run this again"))
}

/// Extends a fix with the option to skip the check through kubeadm's `ignorePreflightErrors`.
fn or_ignore(fix: &str, check: &str) -> String {
    format!("{fix}, or add {check} to services.kubeadm_flags.ignorePreflightErrors")
}

pub fn end_of_life(cluster: &Cluster) -> Option<String> {
    minors::end_of_life(cluster.kubernetes.version, jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date())
}
