//! The command line, with one file for each command.

mod apply;
mod artifacts;
mod backup;
mod certs;
mod change;
mod config;
mod deploy;
mod goal;
mod help;
mod history;
mod hook;
mod import;
mod init;
mod keys;
mod kubeconfig;
mod latest_backup;
mod maintain;
mod manifests;
mod migrate_cni;
mod operator;
mod record;
mod remove_node;
mod reset;
mod restore;

mod rotating;
mod saved;
mod session;
mod status;
mod tasks;
mod upgrade;
mod whoami;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

use crate::inventory::InventoryErrors;
use crate::procedure::Usage;
use crate::ssh::{self, MOST_PARALLEL};
use crate::ui::{Level, Log, LogFormat};

#[derive(Parser)]
#[command(version, about, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

const EXAMPLES: &str = "\
Examples:
  kubelift config init                  write a first cluster.yaml
  kubelift deploy --dry-run --offline   plan for fresh hosts, without connecting
  kubelift deploy --dry-run -v          check the hosts and show every script and file
  kubelift deploy                       show the plan, ask, and run it
  kubelift upgrade --to 1.37.3          check, back up, and upgrade

Exit status: 0 done, 1 a check or a step failed, 2 bad usage or a bad inventory,
3 changes are due or all is not well (with --exit-code or --check), 130 interrupted.";

#[derive(Subcommand)]
enum Command {
    /// Create the cluster, add nodes, and bring hosts, settings and add-ons in line with the inventory
    #[command(after_help = help::examples_of(&["deploy --dry-run -v           check the hosts and show every script and file", "deploy --dry-run --exit-code  exit with 3 if the cluster has drifted from the inventory", "deploy                        show the plan, ask, and run it"]))]
    Deploy(deploy::Deploy),
    /// Move the cluster to a later Kubernetes version, after a backup
    #[command(after_help = help::examples_of(&["upgrade --to 1.37.3 --dry-run", "upgrade --to 1.37.3 --nodes worker-1 --max-unavailable 20%", "upgrade --to 1.37.3 --trial   then `upgrade` completes it, or `upgrade --rollback` undoes it"]))]
    Upgrade(upgrade::Upgrade),
    /// Patch and reboot the hosts, draining each node first
    #[command(after_help = help::examples_of(&["maintain --upgrade-packages   and reboot those that need it", "maintain worker-1 worker-2 --run ./firmware.sh --reboot always"]))]
    Maintain(maintain::Maintain),
    /// Move a running cluster from Calico or Flannel to Cilium, in stages
    #[command(after_help = help::examples_of(&["migrate-cni --pod-subnet 10.132.0.0/14   the next stage", "migrate-cni --rollback                   go back, before stage 2"]))]
    MigrateCni(migrate_cni::MigrateCni),
    /// Drain nodes, take them out of etcd and the cluster, reset their hosts, and edit the inventory
    #[command(after_help = help::examples_of(&["remove-node worker-3 worker-4", "remove-node master-1 --dry-run"]))]
    RemoveNode(remove_node::RemoveNode),
    /// Work with the cluster's certificates
    #[command(subcommand)]
    #[command(after_help = help::examples_of(&["certs renew", "certs rotate --dry-run"]))]
    Certs(certs::Certs),
    /// Work with the keys that encrypt data at rest and sign tokens
    #[command(subcommand)]
    #[command(after_help = help::examples_of(&["keys rotate", "keys rotate --service-accounts"]))]
    Keys(keys::Keys),
    /// Save etcd's data, the keys and the configuration in one file
    #[command(after_help = help::examples_of(&["backup", "backup /srv/backups/nightly.tar.gz", "backup - --encrypt-to age1… >nightly.tar.gz.age   or into a pipe", "backup /srv/backups/ --keep 14 --encrypt-to age1…"]))]
    // It changes nothing, so it neither asks nor takes the lease.
    #[command(mut_arg("yes", |arg| arg.hide(true)), mut_arg("wait", |arg| arg.hide(true)))]
    Backup(backup::Backup),
    /// Rebuild the control plane from a backup, or recover a lost etcd quorum from one member
    #[command(after_help = help::examples_of(&["restore nightly.tar.gz --dry-run   verify it, and show the plan", "restore nightly.tar.gz", "restore --from-node master-3       then `deploy` joins the others again"]))]
    Restore(restore::Restore),
    /// Destroy the cluster, and remove from its hosts what kubelift put there
    #[command(after_help = help::examples_of(&["reset --dry-run   list what would be removed", "reset             ask for the cluster's name, and remove it"]))]
    Reset(reset::Reset),
    /// Run a plan that --save-plan wrote, unless the cluster or the inventory has changed since
    #[command(after_help = help::examples_of(&["upgrade --to 1.37.3 --dry-run --save-plan plan.json", "apply plan.json"]))]
    Apply(apply::Apply),
    /// Show each node's versions and health, and what a run left unfinished
    #[command(after_help = help::examples_of(&["status", "status -o json", "status --check         exit with 3 unless all is well", "status -o prometheus"]))]
    Status(status::Status),
    /// Show who has changed the cluster, with which command, and how each run ended
    #[command(after_help = help::examples_of(&["history", "history -o json"]))]
    History,
    /// Print your kubeconfig or one for another person, or list and revoke the operators' kubeconfigs
    #[command(after_help = help::examples_of(&["kubeconfig >shop.kubeconfig", "kubeconfig --list", "kubeconfig --revoke ada", "kubeconfig --user on-call --group developers --ttl 8h >on-call.kubeconfig"]))]
    Kubeconfig(kubeconfig::Kubeconfig),
    /// Apply scheduling policies to YAML, and convert removed APIs. Serves as a Helm post-renderer
    #[command(after_help = help::examples_of(&["manifests --kube-version 1.33 old.yaml >new.yaml", "manifests --check deploy/*.yaml"]))]
    Manifests(manifests::Manifests),
    /// List everything that a deploy or an upgrade downloads, or save it for a mirror
    #[command(after_help = help::examples_of(&["artifacts", "artifacts --to 1.37.3 --save mirror"]))]
    Artifacts(artifacts::Artifacts),
    /// Write, import, check or print the inventory
    #[command(subcommand)]
    #[command(after_help = help::examples_of(&["config init", "config show --origin"]))]
    Config(config::Config),
    /// Print the script that completes kubelift's commands in a shell
    #[command(after_help = help::examples_of(&["completions bash >kubelift.bash   then source that from ~/.bashrc"]))]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(after_help = help::examples_of(&["man | man -l -"]))]
    Man,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Common options")]
struct Common {
    /// The inventory [default: cluster.yaml]
    #[arg(short, long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The format of results on stdout
    #[arg(short, long, global = true, value_name = "FORM", default_value = "text")]
    output: Output,
    /// Show every script and file of a plan in full. During a run, show live output and the critical path
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// The format of progress and logs on stderr
    #[arg(long, global = true, value_name = "FORM", default_value = "text")]
    log_format: LogFormat,
    /// Trust and remember the SSH key of a host that is not known yet. A changed key is still refused
    #[arg(long, global = true)]
    accept_new_host_keys: bool,
    /// How many workers and balancers to work on at once
    #[arg(long, global = true, value_name = "N", default_value_t = 128, value_parser = value_parser!(u16).range(1..=i64::from(MOST_PARALLEL)))]
    parallel: u16,
}

/// For a path that kubelift writes to. A URL would silently become a directory such as `s3:`.
fn local_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match path.to_string_lossy().contains("://") {
        true => {
            Err("kubelift writes only to this machine; to upload a backup, pipe `kubelift backup -` into your uploader")
        }
        false => Ok(path),
    })
}

impl Common {
    fn inventory(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new("cluster.yaml"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Output {
    #[value(alias = "yaml")]
    Text,
    Json,
    /// Only for `status`
    Prometheus,
    /// Only for a plan, with --dry-run
    Markdown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    ChangesDue = 3,
    Interrupted = 130,
}

impl Command {
    async fn run(mut self, common: &Common, log: &Log) -> anyhow::Result<Exit> {
        if common.output == Output::Prometheus && !matches!(self, Self::Status(_)) {
            anyhow::bail!(Usage("only `kubelift status` has -o prometheus".into()));
        }
        let prints_a_plan = matches!(self, Self::Apply(_)) || self.change().is_some_and(|change| change.dry_run);
        if common.output == Output::Markdown && !prints_a_plan {
            anyhow::bail!(Usage("-o markdown prints a plan, so it needs a command with --dry-run".into()));
        }
        match self {
            Self::Deploy(deploy) => deploy.run(common, log).await,
            Self::Upgrade(upgrade) => upgrade.run(common, log).await,
            Self::Maintain(maintain) => maintain.run(common, log).await,
            Self::MigrateCni(migrate) => migrate.run(common, log).await,
            Self::RemoveNode(remove) => remove.run(common, log).await,
            Self::Certs(certs) => certs.run(common, log).await,
            Self::Keys(keys) => keys.run(common, log).await,
            Self::Backup(backup) => backup.run(common, log).await,
            Self::Restore(restore) => restore.run(common, log).await,
            Self::Reset(reset) => reset.run(common, log).await,
            Self::Apply(apply) => Box::pin(apply.run(common, log)).await,
            Self::Status(status) => status.run(common, log).await,
            Self::History => history::show(common, log).await,
            Self::Kubeconfig(kubeconfig) => kubeconfig.run(common, log).await,
            Self::Artifacts(artifacts) => artifacts.run(common, log),
            Self::Manifests(manifests) => manifests.run(common, log),
            Self::Config(config) => config.run(common, log).await,
            Self::Completions { shell } => Ok(help::completions(shell)),
            Self::Man => help::man(),
        }
    }

    fn change(&mut self) -> Option<&mut change::Change> {
        Some(match self {
            Self::Deploy(deploy::Deploy { change, .. })
            | Self::Upgrade(upgrade::Upgrade { change, .. })
            | Self::Maintain(maintain::Maintain { change, .. })
            | Self::MigrateCni(migrate_cni::MigrateCni { change, .. })
            | Self::RemoveNode(remove_node::RemoveNode { change, .. })
            | Self::Certs(certs::Certs::Renew { change, .. } | certs::Certs::Rotate { change, .. })
            | Self::Keys(keys::Keys::Rotate { change, .. })
            | Self::Backup(backup::Backup { change, .. })
            | Self::Restore(restore::Restore { change, .. })
            | Self::Reset(reset::Reset { change }) => change,
            _ => return None,
        })
    }
}

pub fn main() -> ExitCode {
    if let Some(exit) = ssh::answer_ssh() {
        return exit;
    }
    let Cli { command, common } = Cli::parse();
    let log = Log::new(common.log_format, common.verbose > 0);
    let run = command.run(&common, &log);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let exit = runtime
        .map_err(anyhow::Error::from)
        .and_then(|runtime| tokio::task::LocalSet::new().block_on(&runtime, run))
        .unwrap_or_else(|error| {
            let errors = error.is::<InventoryErrors>();
            log.say(Level::Error, &if errors { format!("{error:#}") } else { format!("error: {error:#}") });
            if errors || error.is::<Usage>() { Exit::Usage } else { Exit::Failed }
        });
    ExitCode::from(exit as u8)
}
