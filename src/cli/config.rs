//! `kubelift config`

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::import::Import;
use super::init::Init;
use super::{Common, Exit, Output, help};
use crate::inventory::{self, Inventory, Live, Source};
use crate::model::Cluster;
use crate::procedure::end_of_life;
use crate::support::yaml;
use crate::ui::{self, Level, Log};

#[derive(Subcommand)]
pub enum Config {
    /// Write a new inventory, from a few questions or from flags
    #[command(after_help = help::examples_of(&["config init", "config init --control-planes 203.0.113.11 --workers 203.0.113.21 --user ubuntu"]))]
    Init(Init),
    /// Write the inventory of a running kubeadm cluster, and change nothing there
    #[command(after_help = help::examples_of(&["config import 203.0.113.11 --user ubuntu"]))]
    Import(Import),
    /// Check the inventory, and report every error
    #[command(after_help = help::examples_of(&["config validate -c staging.yaml"]))]
    Validate,
    /// Print the inventory with its defaults and derived values, secrets masked
    #[command(after_help = help::examples_of(&["config show", "config show --origin"]))]
    Show {
        /// Say where each value comes from: a line of the inventory, the defaults, or other values
        #[arg(long)]
        origin: bool,
    },
    /// Print a JSON Schema of the inventory, for editors
    #[command(after_help = help::examples_of(&["config schema >schema.json"]))]
    Schema,
}

impl Config {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let is_strict = matches!(self, Self::Validate);
        let read = || -> Result<(Inventory, Cluster)> {
            let inventory = Inventory::read(common.inventory())?;
            let mut cluster = if is_strict { inventory.validate() } else { inventory.enrich(&Live::default()) }?;
            cluster.warnings.extend(end_of_life(&cluster).filter(|_| is_strict));
            cluster.warnings.iter().for_each(|warning| log.say(Level::Warning, &format!("warning: {warning}")));
            Ok((inventory, cluster))
        };
        match (self, common.output) {
            (Self::Init(init), _) => init.run(common.inventory(), log)?,
            (Self::Import(import), _) => import.run(common, log).await?,
            (Self::Schema, _) => ui::print_json(&inventory::schema()?)?,
            (Self::Show { origin: true }, output) => {
                read().and_then(|(inventory, cluster)| origins(&inventory, &cluster, output))?
            }
            (Self::Show { .. }, Output::Text | Output::Prometheus | Output::Markdown) => {
                ui::print(&yaml::emit(&read()?.1.finalized))
            }
            (Self::Show { .. }, Output::Json) => ui::print_json(&read()?.1.finalized)?,
            (Self::Validate, Output::Text | Output::Prometheus | Output::Markdown) => {
                ui::print(&format!("{} is valid.\n", read()?.0.path().display()))
            }
            (Self::Validate, Output::Json) => {
                ui::print_json(&json!({ "valid": true, "warnings": read()?.1.warnings }))?
            }
        }
        Ok(Exit::Done)
    }
}

fn origins(inventory: &Inventory, cluster: &Cluster, output: Output) -> Result<()> {
    let origins = inventory.origins(cluster)?;
    if output == Output::Json {
        return ui::print_json(&origins);
    }
    let file = inventory.path().file_name().unwrap_or_default().to_string_lossy().replace(char::is_control, "?");
    let mut comments = origins.iter().map(|origin| match origin.source {
        Source::File { line } => format!("{file}:{line}"),
        Source::Default => "default".into(),
        Source::Derived => "derived".into(),
    });
    ui::print(&yaml::with_comments(&cluster.finalized, &mut comments));
    Ok(())
}
