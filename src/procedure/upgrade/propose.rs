//! Turns the operator's request into an upgrade or rollback plan, gathering the further facts that it needs.

use std::path::PathBuf;
use std::slice::from_ref;

use anyhow::Result;

use super::{Mode, Options, Upgrade, rollback, route};
use crate::action::addons::helm;
use crate::facts::{Admission, Facts, Identity};
use crate::model::{Procedure, Version, minors};
use crate::plan::Finding;
use crate::procedure::{Proposal, Site, Usage, checks, restore};

pub struct Request {
    /// The versions to pass through. Empty for the inventory's, or in a rollback for the one before the last upgrade.
    pub stops: Vec<Version>,
    pub options: Options,
    pub allow_data_loss: bool,
    /// The age keys of the backup that a rollback restores.
    pub identity: Option<PathBuf>,
    /// Warnings about the procedure file.
    pub warnings: Vec<String>,
}

pub async fn propose(site: &impl Site, facts: &mut Facts, mut request: Request) -> Result<Proposal> {
    let (inventory, described) = (site.inventory(), site.described());
    if request.options.mode == Mode::Back {
        match rollback::destination(described, facts, request.stops.pop()) {
            Ok(version) => request.stops.push(version),
            Err(refusal) => return Ok(refused(site, facts, refusal)),
        }
    }
    let asked = request.stops.last().copied();
    let new = asked.filter(|asked| !inventory.sets_version() || *asked != described.kubernetes.version);
    request.options.edit = new.map(|new| inventory.with_version(new)).transpose()?.and_then(|it| site.edit(&it));
    match asked.filter(|to| request.options.mode == Mode::Back && rollback::needs_restore(described, facts, *to)) {
        Some(version) => by_restore(site, facts, version, &request).await,
        None => in_place(site, facts, request).await,
    }
}

async fn in_place(site: &impl Site, facts: &mut Facts, request: Request) -> Result<Proposal> {
    let Request { mut stops, ref options, warnings, .. } = request;
    let (inventory, described, live) = (site.inventory(), site.described(), facts.live());
    if stops.is_empty() {
        let running = facts.control_plane_versions(described).into_iter().max();
        stops.push(running.filter(|_| !inventory.sets_version()).unwrap_or(described.kubernetes.version));
    }
    let mut goal = site.enrich(inventory, &live, stops.last().copied())?;
    goal.warnings.extend(warnings.into_iter().chain(checks::end_of_life(&goal)));
    facts.read_charts(&goal).map_err(|error| Usage(format!("{error:#}")))?;
    if let Some(fleet) = site.fleet() {
        // Render only the changed add-ons. For the others, the installed release already has the manifest.
        let changed = goal.releases().filter(|addon| !helm::is_current(&goal, facts, addon));
        let addons = helm::renderings(&goal, facts, changed)?;
        facts.take_survey(&goal, goal.kubernetes.version, &addons, fleet).await;
        if goal.kubernetes.version.minor >= minors::LITERAL_PATCHES_FROM {
            facts.admission = Admission::read(&goal, facts.api.as_ref(), fleet).await?;
        }
    }

    let hops = if options.mode == Mode::Forward { route::hops(&goal, facts, &stops) } else { stops };
    let hops = hops.into_iter().map(|hop| site.enrich(inventory, &live, Some(hop))).collect::<Result<Vec<_>>>()?;
    if let Some(fleet) = site.fleet() {
        let wanted = Upgrade { hops: &hops, goal: &goal, facts, options }.wanted();
        facts.check_downloads(&goal, &wanted, fleet).await;
    }
    Ok(Proposal { plan: Upgrade { hops: &hops, goal: &goal, facts, options }.plan(), cluster: goal })
}

async fn by_restore(site: &impl Site, facts: &mut Facts, version: Version, request: &Request) -> Result<Proposal> {
    let backup = match site.last_backup_at(
        version,
        &Identity::observed(site.described(), facts, Procedure::Restore),
        request.identity.as_deref(),
    ) {
        Ok(backup) => backup,
        Err(error) => {
            let fix = format!(
                "run `kubelift restore` with such a backup, and then `kubelift upgrade --rollback --to {version}`"
            );
            let refusal = Finding::error(format!("going back needs a backup of {version}: {error:#}"), fix);
            return Ok(refused(site, facts, refusal));
        }
    };
    let (goal, options) = (restore::cluster_of(site, &backup)?, &request.options);
    facts.survey_workloads(site.fleet()).await;
    restore::look(site, &goal, facts).await;
    if let Some(fleet) = site.fleet() {
        let restored = &rollback::as_restored(&goal, facts);
        let wanted = Upgrade { hops: from_ref(&goal), goal: &goal, facts: restored, options }.wanted();
        facts.check_downloads(&goal, &wanted, fleet).await;
    }
    let upgrade = Upgrade { hops: from_ref(&goal), goal: &goal, facts, options };
    Ok(Proposal { plan: rollback::by_restore(&upgrade, &backup, request.allow_data_loss), cluster: goal })
}

fn refused(site: &impl Site, facts: &Facts, refusal: Finding) -> Proposal {
    Proposal { plan: rollback::refused(site.described(), facts, refusal), cluster: site.described().clone() }
}
