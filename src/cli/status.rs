//! `kubelift status`

use anyhow::Result;

use super::session::Session;
use super::{Common, Exit, Output};
use crate::procedure::status;
use crate::ui::{self, Log, status_text};

pub async fn run(common: &Common, log: &Log) -> Result<Exit> {
    let session = Session::open(common, log)?;
    let facts = session.observe().await;
    let status = status::of(&session.described, &facts);
    match common.output {
        Output::Text => ui::print(&status_text::status(&status)),
        Output::Json => ui::print_json(&status)?,
    }
    Ok(if facts.hosts.is_empty() { Exit::Failed } else { Exit::Done })
}
