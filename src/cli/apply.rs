//! `kubelift apply`

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::{Args, Parser};

use super::change::Change;
use super::saved::Saved;
use super::{Cli, Common, Exit, Usage};
use crate::ui::Log;

#[derive(Args)]
pub struct Apply {
    /// A plan that --save-plan wrote
    #[arg(value_name = "PLAN.json")]
    file: PathBuf,
    /// Only check that the plan is not stale, and print it
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// If another run is changing the cluster, wait until it has ended
    #[arg(long)]
    wait: bool,
}

impl Apply {
    /// Plans again with the saved command, and runs the new plan only if it matches the saved one.
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let mut saved =
            Saved::read(&self.file).map_err(|error| Usage(format!("{}: {error:#}", self.file.display())))?;
        let words = std::iter::once("kubelift").chain(saved.command.iter().map(String::as_str));
        let not_a_plan = || {
            Usage(format!("{}: this kubelift cannot run the saved command; save the plan again", self.file.display()))
        };
        let Ok(Cli { mut command, common: theirs }) = Cli::try_parse_from(words) else { bail!(not_a_plan()) };
        let config = common.config.as_deref().map(std::path::absolute).transpose()?;
        let common = Common { config: config.or(theirs.config), ..common.clone() };
        saved.dir = saved.working_dir(common.inventory())?;
        std::env::set_current_dir(&saved.dir).with_context(|| format!("cannot enter {}", saved.dir.display()))?;
        *command.change().ok_or_else(not_a_plan)? = Change::applying(saved, self.dry_run, self.yes, self.wait);
        command.run(&common, log).await
    }
}
