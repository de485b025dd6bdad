//! `kubelift status`

use anyhow::Result;
use clap::Args;

use super::session::Session;
use super::{Common, Exit, Output};
use crate::procedure::status;
use crate::ui::{self, Level, Log, status_metrics, status_text};

#[derive(Args)]
pub struct Status {
    /// Exit with 3 unless all is well
    #[arg(long)]
    check: bool,
}

impl Status {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let session = Session::open(common, log)?;
        let mut facts = session.observe().await;
        // Only warn on an error, because the status is most needed when something is broken.
        let running = status::look(&session, &mut facts).await;
        if let Err(error) = &running {
            log.say(Level::Warning, &format!("warning: {error:#}"));
        }
        let status = status::of(running.as_ref().unwrap_or(&session.described), &facts);
        match common.output {
            Output::Text | Output::Markdown => ui::print(&status_text::status(&status)),
            Output::Json => ui::print_json(&status)?,
            Output::Prometheus => ui::print(&status_metrics::status(&status)),
        }
        Ok(match (self.check && !status.healthy, facts.hosts.is_empty()) {
            (true, _) => Exit::ChangesDue,
            (_, true) => Exit::Failed,
            _ => Exit::Done,
        })
    }
}
