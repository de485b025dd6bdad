//! One file of a host, byte for byte.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Records, ask};
use crate::model::NodeName;
use crate::ssh::Fleet;
use crate::support::shell::template;

/// The file's mode and content. `None` if the file is absent, or larger than 4 MiB.
pub async fn read_file(fleet: &Fleet, node: &NodeName, path: &str) -> Result<Option<(u32, Vec<u8>)>> {
    let probe = Records::script().set("FILE", path).include(template!("probe/file.sh"));
    let failure = || format!("cannot read {path} on {node}");
    let records = ask(fleet, node, probe).await.with_context(failure)?;
    let Ok(mode) = u32::from_str_radix(records.text("mode"), 8) else { return Ok(None) };
    Ok(Some((mode, BASE64_STANDARD.decode(records.text("content")).with_context(failure)?)))
}
