//! `kubelift manifests`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;

use super::{Common, Exit, Output, Usage};
use crate::inventory::{self, Inventory, Live, NGINX};
use crate::manifest::kruise::{Amount, Conversion, Rollout};
use crate::manifest::scheduling::Policy;
use crate::manifest::selector::Selector;
use crate::manifest::{self, Pipeline};
use crate::model::{Cluster, Version};
use crate::support::yaml::parse::Expansion;
use crate::ui::{self, Level, Log};

#[derive(Args)]
pub struct Manifests {
    /// Manifests in YAML or JSON [default: the standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Convert the APIs that this Kubernetes version does not serve [default: the inventory's version]
    #[arg(long, value_name = "1.NN", value_parser = minor)]
    kube_version: Option<u32>,
    /// Also apply the PodSchedulingPolicies and ClusterPodSchedulingPolicies of Gardener's kupid in this file
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
    /// The namespace of objects that name none [default: $HELM_NAMESPACE, or else `default`]
    #[arg(short, long)]
    namespace: Option<String>,
    /// When converting a webhook with unknown side effects, set its sideEffects to None
    #[arg(long)]
    assume_no_side_effects: bool,
    /// Print no objects, and exit with 3 if any would change
    #[arg(long)]
    check: bool,
    /// The kind of DaemonSet to write: OpenKruise's, or Kubernetes' built-in one
    #[arg(long, value_parser = ["kruise", "builtin"], help_heading = DAEMON_SETS)]
    workload: Option<String>,
    /// How many pods of a DaemonSet may be down during a rollout: a count or a percentage
    #[arg(long, value_name = "N", requires = "workload", help_heading = DAEMON_SETS)]
    max_unavailable: Option<Amount>,
    /// How many new pods may start beside the old ones
    #[arg(long, value_name = "N", requires = "workload", help_heading = DAEMON_SETS)]
    max_surge: Option<Amount>,
    /// How many pods stay at the old revision
    #[arg(long, value_name = "N", requires = "workload", help_heading = DAEMON_SETS)]
    partition: Option<u32>,
    /// Pause the rollout, so that no pod is replaced
    #[arg(long, requires = "workload", help_heading = DAEMON_SETS)]
    paused: bool,
    /// Change images without recreating the pods
    #[arg(long, requires = "workload", help_heading = DAEMON_SETS)]
    in_place: bool,
}

const DAEMON_SETS: &str = "DaemonSets";

impl Manifests {
    pub fn run(self, common: &Common, log: &Log) -> Result<Exit> {
        let has_inventory = common.config.is_some() || common.inventory().exists();
        let cluster =
            has_inventory.then(|| Inventory::read(common.inventory())?.enrich(&Live::default())).transpose()?;
        let pipeline = self.pipeline(cluster.as_ref(), log)?;
        let (mut text, mut changes, mut errors) = (String::new(), String::new(), Vec::new());
        let (stdin, mut expansion) = ([PathBuf::from("-")], Expansion::default());
        for file in if self.files.is_empty() { &stdin[..] } else { &self.files } {
            let (outcome, name) = (pipeline.run_next(&inventory::read_text(file)?, &mut expansion), name(file));
            outcome.warnings.iter().for_each(|warning| log.say(Level::Warning, &format!("warning: {name}: {warning}")));
            errors.extend(outcome.errors.iter().map(|error| format!("error: {name}: {error}")));
            if !text.is_empty() {
                text += if text.ends_with('\n') { "" } else { "\n" };
                text += if outcome.text.starts_with("---") { "" } else { "---\n" };
            }
            text += &outcome.text;
            changes += &outcome.changes;
        }
        if !errors.is_empty() {
            log.say(Level::Error, &errors.join("\n"));
            return Ok(Exit::Failed);
        }
        if !changes.is_empty() {
            log.info(changes.trim_end());
        }
        match common.output {
            _ if self.check => return Ok(if changes.is_empty() { Exit::Done } else { Exit::ChangesDue }),
            Output::Text | Output::Prometheus | Output::Markdown => ui::print(&text),
            Output::Json => {
                let items = manifest::objects(&text).map_err(Usage)?;
                ui::print_json(&json!({ "apiVersion": "v1", "kind": "List", "items": items }))?;
            }
        }
        Ok(Exit::Done)
    }

    fn pipeline(&self, cluster: Option<&Cluster>, log: &Log) -> Result<Pipeline> {
        let namespace = self.namespace.clone().or(std::env::var("HELM_NAMESPACE").ok()).unwrap_or("default".into());
        let mut policies = cluster.map(|cluster| cluster.scheduling.clone()).unwrap_or_default();
        for file in &self.policy {
            let refuse = |error: String| Usage(format!("{}: {error}", name(file)));
            let (read, unused) = Policy::all_of_kupid(&inventory::read_text(file)?, &namespace).map_err(refuse)?;
            unused.iter().for_each(|warning| log.say(Level::Warning, &format!("warning: {warning}")));
            policies.extend(read);
        }
        let version = cluster.map_or_else(inventory::default_version, |cluster| cluster.kubernetes.version);
        let (minor, assume_no_side_effects) = (self.kube_version.unwrap_or(version.minor), self.assume_no_side_effects);
        let daemon_sets = self.daemon_sets(cluster)?;
        Ok(Pipeline { minor, assume_no_side_effects, namespace, policies, daemon_sets, placed: None })
    }

    /// Without `--workload`, falls back to the inventory's conversion for ingress-nginx.
    fn daemon_sets(&self, cluster: Option<&Cluster>) -> Result<Option<Conversion>> {
        let Some(workload) = &self.workload else {
            let nginx = cluster
                .and_then(|cluster| cluster.addons.iter().find(|addon| addon.name == NGINX)?.daemon_sets.clone());
            return Ok(nginx.map(|conversion| Conversion {
                only: Selector::of("app.kubernetes.io/name", "ingress-nginx"),
                ..conversion
            }));
        };
        let Self { max_unavailable, max_surge, partition, paused, in_place, .. } = *self;
        let (rollout, to_kruise) =
            (Rollout { max_unavailable, max_surge, partition, paused, in_place }, workload == "kruise");
        if let Some(objection) = rollout.objection(to_kruise, false) {
            bail!(Usage(objection.into()));
        }
        Ok(Some(Conversion { to_kruise, rollout, only: Selector::default() }))
    }
}

fn name(file: &Path) -> String {
    if file == "-" { "the standard input".into() } else { file.display().to_string() }
}

fn minor(text: &str) -> Result<u32, &'static str> {
    let version = text.parse::<Version>().or_else(|_| format!("{text}.0").parse()).ok();
    version.filter(|version| version.major == 1).map(|version| version.minor).ok_or("expected a version such as 1.33")
}
