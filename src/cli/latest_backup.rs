//! Downloads the newest scheduled backup from the control planes, for `restore --latest`.

use std::io::{BufReader, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;

use super::session::Session;
use super::{Usage, record};
use crate::backup::{Backup, Verified, origin_of};
use crate::facts::{Facts, Identity, Owner, ScheduledBackup, State};
use crate::model::{NodeName, Procedure};
use crate::procedure::Site;
use crate::support::shell::Script;
use crate::ui::Level;

/// A damaged backup is skipped with a warning, and the next newest is tried.
pub async fn fetch(session: &Session<'_>, facts: &Facts, keys: Option<&Path>) -> Result<Verified> {
    let cluster = &session.described;
    if keys.is_none() && !cluster.backups.encrypt_to.is_empty() {
        bail!(Usage(
            "backups.encrypt_to is set, so the downloaded backup will be encrypted; pass --identity too".into()
        ));
    }
    let state = State::of(cluster, facts, Procedure::Restore);
    let ours = facts.masters_of(cluster).filter(|(node, _)| state.owners.get(&node.name) == Some(&Owner::Us));
    let mut held =
        Vec::from_iter(ours.flat_map(|(node, host)| host.scheduled_backups.iter().map(|it| (&node.name, it))));
    held.sort_by_key(|(_, backup)| std::cmp::Reverse(backup.time));
    for (node, backup) in held {
        match download(session, &state.identity, node, backup, keys).await {
            Ok(verified) => return Ok(verified),
            Err(error) => session.log.say(Level::Warning, &format!("warning: {node}: {}: {error:#}", backup.path)),
        }
    }
    bail!(
        "no control plane that answers holds a scheduled backup that can be restored\n  \
         fix: run `kubelift restore FILE`"
    )
}

/// Reuses a copy that is already downloaded, so that a resumed run restores the same data.
async fn download(
    session: &Session<'_>,
    identity: &Identity,
    node: &NodeName,
    scheduled: &ScheduledBackup,
    keys: Option<&Path>,
) -> Result<Verified> {
    let backup = Backup {
        cluster: session.described.name.to_string(),
        identity: identity.clone(),
        version: scheduled.version,
        upgrading_to: scheduled.upgrading_to,
        encrypt_to: &session.described.backups.encrypt_to,
        node,
        inventory: session.inventory.bytes(),
        created: scheduled.time,
        is_automatic: true,
    };
    let (dir, cat) = (session.backups(), Script::new().command(["cat", &scheduled.path]));
    let path = dir.join(backup.dated_name());
    if origin_of(&path).is_some_and(|origin| identity.is_same_as(&origin)) {
        return Verified::read(&path, keys);
    }
    record::keep_out_of_git(session)?;
    record::private_dir(&dir)?;
    let mut received = tempfile::tempfile_in(&dir)?;
    let output = session.fleet.run(node, &cat.to_string(), &mut received, |_| {}).await?;
    ensure!(output.status == 0, output.last_lines.join("\n"));
    received.rewind()?;
    let path = backup.write(GzDecoder::new(BufReader::new(received)), &dir, None).context("it is damaged")?;
    session.log.info(&format!("The backup that {node} took at {:.0} is now in {}", scheduled.time, path.display()));
    Verified::read(&path, keys)
}
