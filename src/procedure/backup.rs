//! Takes a backup, and changes nothing in the cluster.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::guard::Guard;
use super::{api_node, checks};
use crate::action::etcd::backup;
pub use crate::action::etcd::backup::Request;
use crate::backup::{DatedBackups, origin_of};
use crate::facts::{Facts, Identity};
use crate::model::{Cluster, Procedure};
use crate::plan::{Finding, Findings, Job, Jobs, Plan};
use crate::procedure::{Proposal, Site, Usage};

/// Replaces or deletes only backups that provably belong to this cluster.
pub fn propose(site: &impl Site, facts: &Facts, request: &Request<'_>) -> anyhow::Result<Proposal> {
    let (cluster, mut findings) = (site.as_it_runs(site.inventory(), facts)?, Findings::default());
    let identity = Identity::observed(&cluster, facts, Procedure::Read);
    if let Some(path) = request.file.map(|file| request.dir.join(file)).filter(|path| path.exists()) {
        let refuse =
            |what: &str| Usage(format!("{} is there already and {what}, so it is left as it is", path.display()));
        let origin = origin_of(&path).ok_or_else(|| refuse("is not known to be a backup of this cluster"))?;
        let is_known = facts.api.is_some() && site.fleet().is_some();
        anyhow::ensure!(!is_known || identity.is_same_as(&origin), refuse("is another cluster's backup"));
        findings
            .add([Finding::warning(format!("this replaces {}, an earlier backup of this cluster", path.display()))]);
    }
    let mut delete = Vec::new();
    if let Some(keep) = request.keep.filter(|_| request.dir.exists()) {
        let found = DatedBackups::read(request.dir, &cluster.name.to_string(), &identity)?;
        delete = surplus(&found, keep, facts);
        findings.add(found.of_unknown_origin.iter().map(|path| {
            Finding::warning(format!(
                "nothing proves that {} is a backup of this cluster, so it is not deleted",
                path.display()
            ))
            .fix("delete it yourself once it is not needed")
        }));
    }
    Ok(Proposal { plan: plan(&cluster, facts, &Request { delete: &delete, ..*request }, findings), cluster })
}

pub fn plan(cluster: &Cluster, facts: &Facts, request: &Request<'_>, mut findings: Findings) -> Plan {
    findings.add(checks::running::needs_api(cluster, facts));
    Guard::new(cluster, facts, Procedure::Read).plan(format!("Back up {}", cluster.name), findings, || {
        let mut jobs = Jobs::default();
        if let Some(on) = api_node(cluster, facts) {
            jobs.add(Job::new("backup", on.name(), [backup::take(on, facts, request)]));
        }
        jobs
    })
}

/// The automatic backups beyond the number to keep.
pub fn automatic_surplus(site: &impl Site, facts: &Facts) -> Vec<PathBuf> {
    let cluster = site.described();
    let identity = Identity::observed(cluster, facts, Procedure::Read);
    let found = DatedBackups::read_automatic(&site.backups(), &cluster.name.to_string(), &identity);
    surplus(&found.unwrap_or_default(), cluster.backups.keep, facts)
}

fn surplus(found: &DatedBackups, keep: NonZeroUsize, facts: &Facts) -> Vec<PathBuf> {
    let way_back = facts.last_upgrade().filter(|last| last.from.minor < last.to.minor).map(|last| last.from);
    found.surplus(keep, way_back).map(PathBuf::from).collect()
}
