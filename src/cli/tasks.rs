//! The local half of a step: what the operator's machine does with the output of the step's script.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::session::Session;
use super::{hook, operator, record};
use crate::backup::Backup;
use crate::facts::api_uses::ApiUses;
use crate::facts::{Boot, Identity, KeyRing, Membership, Operators, Records};
use crate::manifest::settings::lacking;
use crate::plan::{Op, STDOUT, Severity, Step, Task};
use crate::procedure::restore;
use crate::procedure::upgrade::removed_apis;
use crate::support::encryption::Recipient;
use crate::support::secrets::{self, Secrets};
use crate::ui::Level;

pub async fn perform(session: &Session<'_>, step: &Step, task: &Task, fetched: &mut dyn Read) -> Result<()> {
    match task {
        Task::Backup { dir, file, version, upgrading_to, id, ca, encrypt_to, is_automatic, delete, .. } => {
            ensure!(
                !encrypt_to.iter().any(Recipient::is_the_example),
                "nobody could decrypt a backup made for the example's key; put your own key in backups.encrypt_to"
            );
            record::private_dir(dir)?;
            let (cluster, inventory) = (session.described.name.to_string(), session.inventory.bytes());
            let (identity, version, upgrading_to) =
                (Identity { id: id.clone(), ca: ca.clone() }, *version, *upgrading_to);
            let backup = Backup {
                cluster,
                identity,
                version,
                upgrading_to,
                encrypt_to,
                node: &step.on,
                inventory,
                created: jiff::Timestamp::now(),
                is_automatic: *is_automatic,
            };
            if file.as_ref().is_some_and(|file| file == STDOUT) {
                return backup.print(fetched, dir).context("cannot write the backup to stdout");
            }
            let path = backup.write(fetched, dir, file.as_deref()).context("cannot write the backup")?;
            session.log.info(&format!("The backup is {}", path.display()));
            // An earlier backup of the same run may have deleted them.
            for old in delete.iter().filter(|old| old.exists()) {
                std::fs::remove_file(old).with_context(|| format!("cannot delete {}", old.display()))?;
                session.log.info(&format!("Deleted {}", old.display()));
            }
        }
        Task::Hook { line, node, seconds } => {
            let operators = Operators::read(&session.fleet, &step.on).await?;
            let kubeconfig = operator::kubeconfig(session, &session.described, &operators).await?;
            // Saved so that the next hook can reuse it. A failure is ignored here, and reported at the end of the run.
            let _ = kubeconfig.as_ref().map(|kubeconfig| record::keep_kubeconfig(session, kubeconfig));
            hook::run(session, line, node, kubeconfig.as_ref(), *seconds).await?
        }
        Task::ConfirmBoot => ensure!(all_of(fetched)?.is_empty(), "the host has not gone down yet"),
        Task::ConfirmBack => Boot::parse(&Records::parse(&all_of(fetched)?))?.check_is_back()?,
        Task::CheckEtcd => {
            let faults = Membership::parse(&Records::parse(&all_of(fetched)?))?.faults();
            ensure!(faults.is_empty(), faults.join("\n"));
        }
        Task::CheckQuorum { without } => {
            Membership::parse(&Records::parse(&all_of(fetched)?))?.check_quorum_without(without)?
        }
        Task::ConfirmRestore { members } => restore::confirm(&Records::parse(&all_of(fetched)?), *members)?,
        Task::ConfirmKubelet { settings, .. } => {
            let mut answer: Value = serde_json::from_reader(fetched).context("cannot read the kubelet's answer")?;
            secrets::conceal(&session.described.secrets, &mut answer);
            let lacking = lacking(settings, &answer["kubeletconfig"]);
            ensure!(lacking.is_empty(), "the kubelet runs without the new {}", lacking.join(", "));
        }
        Task::ConfirmKey { key, prefix, resources } => {
            KeyRing::confirm(&Records::parse(&all_of(fetched)?), key, prefix, resources)?
        }
        Task::RefuseRemovedApis { version } => {
            let minors = (version.minor.saturating_sub(1), version.minor);
            let findings = removed_apis(&ApiUses::parse(&all_of(fetched)?)?, minors, false).into_iter();
            let found = Vec::from_iter(findings.filter(|it| it.severity == Severity::Error).map(|it| it.message));
            ensure!(found.is_empty(), found.join("\n"));
        }
    }
    Ok(())
}

/// Runs a release's objects through its pipeline. Logs the changes, unless the plan has shown them already.
pub fn transform(session: &Session<'_>, step: &Step, objects: &str) -> Result<String, String> {
    let Op::Release { pipeline, .. } = &step.op else { return Ok(objects.to_owned()) };
    let (outcome, secrets) = (pipeline.run(objects), Secrets::new(&session.described.secrets));
    if !outcome.errors.is_empty() {
        return Err(outcome.errors.join("\n") + "\n");
    }
    if step.changes.is_empty() {
        outcome
            .warnings
            .iter()
            .for_each(|warning| session.log.say(Level::Warning, &secrets.mask(&format!("warning: {warning}"))));
        if !outcome.changes.is_empty() {
            session.log.info(&secrets.mask(outcome.changes.trim_end()));
        }
    }
    Ok(outcome.text)
}

fn all_of(fetched: &mut dyn Read) -> Result<Vec<u8>> {
    let mut output = Vec::new();
    fetched.read_to_end(&mut output)?;
    Ok(output)
}
