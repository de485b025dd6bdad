//! `kubelift config`

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::{Common, Exit, Output};
use crate::inventory::{Inventory, Live};
use crate::ui::{self, Level, Log};
use crate::yaml;

#[derive(Subcommand)]
pub enum Config {
    /// Check the inventory, and report every mistake
    Validate,
    /// Print the inventory with its defaults and derived values, secrets masked
    Show,
}

impl Config {
    pub fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let cluster = Inventory::read(&common.config)?.enrich(&Live::default())?;
        cluster.warnings.iter().for_each(|warning| log.say(Level::Warning, &format!("warning: {warning}")));
        match (self, common.output) {
            (Self::Show, Output::Text) => ui::print(&yaml::emit(&cluster.finalized)),
            (Self::Show, Output::Json) => ui::print_json(&cluster.finalized)?,
            (Self::Validate, Output::Text) => ui::print(&format!("{} is valid.\n", common.config.display())),
            (Self::Validate, Output::Json) => ui::print_json(&json!({ "valid": true, "warnings": cluster.warnings }))?,
        }
        Ok(Exit::Done)
    }
}
