//! What is checked before the first change. Every check runs, so that all findings are reported together.

pub mod drains;
mod machine;
mod membership;
pub mod pod_network;
pub mod removal;
pub mod running;

pub use machine::machines;
pub use membership::{adoption, membership};
pub use running::running_cluster;

use std::collections::BTreeSet;

use crate::facts::marks::MARK_FORMAT;
use crate::facts::{Facts, Kind, Unusable};
use crate::manifest::Outcome;
use crate::model::{Cluster, Node, NodeName, minors};
use crate::plan::{Finding, Severity};

pub fn inventory(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    let version = cluster.kubernetes.version;
    let unknown = (!minors::is_known(version)).then(|| {
        Finding::warning(format!(
            "Kubernetes {version} is newer than this kubelift's data, so its own changes are not checked"
        ))
        .fix("read its release notes, or use a newer kubelift")
    });
    cluster.warnings.iter().map(Finding::warning).chain(unknown)
}

/// A host that is down must not hold up the rest, unless the work `needs` it.
pub fn access_to(facts: &Facts, needs: fn(&Node) -> bool, cluster: &Cluster) -> Vec<Finding> {
    let is_down = |name: &NodeName| matches!(facts.unusable.get(name), Some(Unusable::Unreachable(_)));
    let spared: BTreeSet<&NodeName> =
        cluster.nodes.iter().filter(|node| !needs(node) && is_down(&node.name)).map(|node| &node.name).collect();
    let relax = |finding: Finding| match finding.nodes.first() {
        Some(name) if spared.contains(name) && !facts.hosts.is_empty() => {
            Finding { severity: Severity::Warning, ..finding }
        }
        _ => finding,
    };
    access(facts).into_iter().map(relax).collect()
}

pub fn access(facts: &Facts) -> Vec<Finding> {
    let unusable = facts.unusable.iter().map(|(node, reason)| {
        match reason {
            Unusable::Unreachable(error) => Finding::error(error.to_string(), error.fix()),
            Unusable::Unsupported(what) => Finding::error(
                format!("this host is not supported: {what}"),
                "use a Debian, Ubuntu or RHEL-family system with systemd, on amd64 or arm64",
            ),
        }
        .on(node)
    });
    let busy = facts.busy().map(|(node, step)| {
        Finding::warning(format!("a step of another run is still going: {step}"))
            .fix("a real run waits for it and plans again")
            .on(node)
    });
    let newer = facts.hosts.iter().filter(|(_, host)| host.mark().is_some_and(|mark| mark.format > MARK_FORMAT));
    let newer =
        newer.map(|(node, _)| Finding::error("a newer kubelift has managed this host", "use that kubelift").on(node));
    unusable.chain(busy).chain(newer).collect()
}

pub fn downloads(facts: &Facts) -> impl Iterator<Item = Finding> {
    facts.missing.iter().map(|missing| {
        let fix = match missing.wanted.kind {
            Kind::File => {
                "check the version, and the address in registry.thirdparties, services.downloads or wherever it is set"
            }
            Kind::Image => "check the version, `registry` and services.kubeadm.imageRepository",
            Kind::Server => "check that address in the inventory, and that the node can reach it",
        };
        Finding::error(format!("cannot get {}: {}", missing.wanted.what, missing.reason), fix).on(&missing.node)
    })
}

/// What the pipeline has to say of the charts that could be rendered, and of the plugins' files.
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

/// The fix for a check that is kubeadm's too, and that the same setting turns off.
fn or_ignore(fix: &str, check: &str) -> String {
    format!("{fix}, or add {check} to services.kubeadm_flags.ignorePreflightErrors")
}
