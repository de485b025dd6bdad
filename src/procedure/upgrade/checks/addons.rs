//! Whether the installed charts support the target.

use crate::action::network;
use crate::facts::{ApiFacts, Release};
use crate::model::minors::TESTED_ADDONS;
use crate::model::{Version, version_in};
use crate::plan::Finding;
use crate::procedure::upgrade::Upgrade;

pub fn support(upgrade: &Upgrade<'_>, api: &ApiFacts) -> Vec<Finding> {
    let goal = upgrade.goal.kubernetes.version;
    let finding = |release: &Release| {
        let name = format!(
            "the Helm release {}/{} ({} {})",
            release.namespace, release.name, release.chart, release.chart_version
        );
        let fix =
            "upgrade that chart first; for an add-on, change its version under `plugins` and run `kubelift deploy`";
        if admits(&release.kube_version, goal) == Some(false) {
            return Some(Finding::error(format!("{name} needs Kubernetes {}, not {goal}", release.kube_version), fix));
        }
        let version = version_in(&release.chart_version)?;
        let tested = TESTED_ADDONS
            .iter()
            .find(|tested| tested.chart == release.chart && tested.series == (version.major, version.minor))?;
        (goal.minor > tested.up_to)
            .then(|| Finding::warning(format!("{name} is tested only up to Kubernetes 1.{}", tested.up_to)).fix(fix))
    };
    let (cluster, facts) = (upgrade.goal, upgrade.facts);
    let unseen =
        cluster.addons.iter().filter(|addon| facts.with_helm(cluster).is_none() && facts.release(addon).is_none());
    let unseen = unseen.map(|addon| {
        Finding::warning(format!(
            "plugins.{} is not installed, and no node has Helm to check its chart with",
            addon.name
        ))
    });
    let moved =
        cluster.network.cni.filter(|_| !network::moves(cluster, facts).is_empty()).and_then(|cni| api.release_of(cni));
    let stays =
        |release: &&Release| release.status != "uninstalled" && moved.is_none_or(|moved| moved.chart != release.chart);
    api.releases.iter().filter(stays).filter_map(finding).chain(unseen).collect()
}

/// Whether a chart's `kubeVersion` constraint, in Helm's syntax, allows `version`. `None` if it cannot be parsed.
fn admits(constraint: &str, version: Version) -> Option<bool> {
    let version = semver::Version::new(version.major.into(), version.minor.into(), version.patch.into());
    let holds = |alternative: &str| {
        // Helm also takes spaces between comparisons, `A - B` for a range, a `v`, and `1.2-0` to admit pre-releases.
        let range = alternative.split_once(" - ").map(|(low, high)| format!(">={low} <={high}"));
        let (mut comparisons, mut operator) = (Vec::new(), String::new());
        for word in range.as_deref().unwrap_or(alternative).split([' ', ',']).filter(|word| !word.is_empty()) {
            let number = word.trim_start_matches(['<', '>', '=', '~', '^', '!']);
            operator += word.strip_suffix(number)?;
            if !number.is_empty() {
                let operator =
                    Some(std::mem::take(&mut operator)).filter(|operator| !operator.is_empty()).unwrap_or("=".into());
                comparisons.push(operator + number.trim_start_matches('v').split('-').next()?);
            }
        }
        Some(semver::VersionReq::parse(&comparisons.join(",")).ok()?.matches(&version))
    };
    constraint.split("||").try_fold(false, |any, alternative| Some(holds(alternative)? || any))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_helms_constraints() {
        let admits = |constraint| admits(constraint, Version::new(1, 34, 3));
        for yes in [">= 1.21.0-0", ">=v1.30 <1.35", "1.30 - 1.34", "<1.20 || ^1.30-0", "1.34.x"] {
            assert_eq!(admits(yes), Some(true), "{yes}");
        }
        for no in [">= 1.21.0-0, < 1.34.0-0", "~1.33", "1.30 - 1.33", "1.33.4"] {
            assert_eq!(admits(no), Some(false), "{no}");
        }
        assert_eq!([admits(""), admits("!= 1.30")], [None, None]);
    }
}
