//! What a step does on the operator's machine with what it fetched.

use std::io::Read;

use anyhow::{Context, Result, ensure};

use super::record::private_folder;
use super::session::Session;
use crate::backup::Backup;
use crate::facts::api_uses::ApiUse;
use crate::plan::{Step, Task};
use crate::procedure::removed_apis;

pub fn perform(session: &Session<'_>, step: &Step, task: &Task, fetched: &mut dyn Read) -> Result<()> {
    match task {
        Task::Backup { folder, version } => {
            private_folder(folder)?;
            let (cluster, inventory) = (session.described.name.to_string(), session.inventory.bytes());
            let path = Backup { cluster, version: *version, node: &step.on, inventory }
                .write(fetched, folder)
                .context("cannot write the backup")?;
            session.log.info(&format!("The backup is {}", path.display()));
        }
        Task::RefuseRemovedApis { version } => {
            let mut output = Vec::new();
            fetched.read_to_end(&mut output)?;
            let found: Vec<String> = removed_apis(&ApiUse::parse(&output)?, *version, false)
                .into_iter()
                .map(|finding| finding.message)
                .collect();
            ensure!(found.is_empty(), found.join("\n"));
        }
    }
    Ok(())
}
