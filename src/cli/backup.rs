//! `kubelift backup`

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;

use super::change::{Change, Kind};
use super::{Common, Exit, Output, Usage};
use crate::facts::Facts;
use crate::plan::STDOUT;
use crate::procedure::{Site, backup};
use crate::support::encryption::Recipient;
use crate::ui::Log;

#[derive(Args)]
pub struct Backup {
    /// The file or directory to write to, or - for stdout [default: .kubelift/backups beside the inventory]
    #[arg(value_name = "FILE", value_parser = super::local_path())]
    file: Option<PathBuf>,
    /// Afterwards delete all but the newest N of this cluster's dated backups in the directory
    #[arg(long, value_name = "N")]
    keep: Option<NonZeroUsize>,
    /// Encrypt the backup for this age public key, in addition to the keys in backups.encrypt_to. May be given several
    /// times
    #[arg(long, value_name = "RECIPIENT")]
    encrypt_to: Vec<Recipient>,
    #[command(flatten)]
    pub change: Change,
}

impl Backup {
    pub async fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let session = self.change.open(None, common, log)?;
        let is_piped = self.file.as_ref().is_some_and(|file| file.as_os_str() == STDOUT);
        if is_piped && !self.change.dry_run && (std::io::stdout().is_terminal() || common.output == Output::Json) {
            bail!(Usage(
                "`backup -` writes the archive to stdout, so redirect stdout to a pipe or a file, \
                 and do not pass -o json"
                    .into()
            ));
        }
        let path = self.file.as_deref().map(crate::support::files::follow_links).transpose()?;
        let (dir, file) = match &path {
            None => (session.backups(), None),
            Some(_) if is_piped => (session.backups(), Some(Path::new(STDOUT))),
            Some(dir) if dir.is_dir() || dir.as_os_str().as_encoded_bytes().ends_with(b"/") => (dir.clone(), None),

            Some(file) if file.ends_with(STDOUT) => {
                bail!(Usage("a backup cannot be named -; for stdout, give - alone".into()))
            }
            Some(file) => (file.parent().unwrap_or(file).into(), file.file_name().map(Path::new)),
        };
        if file.is_some() && self.keep.is_some() {
            bail!(Usage("--keep needs a directory as the destination, not a file or -".into()));
        }
        let request =
            backup::Request { file, encrypt_to: &self.encrypt_to, keep: self.keep, ..backup::Request::dated_in(&dir) };
        let facts =
            if self.change.offline { Facts::of_healthy_cluster(&session.described) } else { session.observe().await };
        self.change.carry_out(&session, &facts, backup::propose(&session, &facts, &request)?, Kind::Reading).await
    }
}
