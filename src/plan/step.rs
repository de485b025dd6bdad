//! One thing done on one host.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Serialize;

use super::{PodWork, Transition};
use crate::manifest::Pipeline;
use crate::model::{ClusterId, NodeName, Passthrough, Version};
use crate::support::digest::Digest;
use crate::support::encryption::Recipient;
use crate::support::shell::Script;

/// A wait's script exits with this status to say that its condition can never become true.
pub const HOPELESS: u8 = 86;

#[derive(Debug, Clone, Serialize)]
pub struct Step {
    pub title: String,
    pub on: NodeName,
    pub effect: Effect,
    pub op: Op,
    /// For a disruptive step, what users will notice. For a destructive step, what is lost.
    #[serde(skip)]
    pub impacts: Vec<String>,
    #[serde(skip)]
    pub leaves: Vec<Transition>,
    /// What to look at if it fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// A diff of the objects or manifests that this step changes, where that can be known beforehand.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub changes: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Reads,
    /// Changes something without affecting anything that is running.
    Changes,
    /// Something stops or restarts, and comes back.
    Disrupts,
    /// Something is removed for good.
    Destroys,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Op {
    /// Runs detached, so that it outlives a lost connection. Its output may fill the placeholder named by `capture`.
    Run {
        script: Script,
        #[serde(skip_serializing_if = "Option::is_none")]
        capture: Option<String>,
    },
    /// Runs detached, like `Run`. The objects that Helm renders are passed through `dir` on the host to `pipeline` on
    /// the operator's machine.
    Release {
        script: Script,
        #[serde(rename = "folder")]
        dir: String,
        pipeline: Pipeline,
    },
    Write(Write),
    /// Repeats a read-only script until it succeeds.
    Wait {
        script: Script,
        seconds: u32,
        #[serde(skip)]
        attempt_seconds: u32,
    },
    /// Sends a file of the operator's, or a directory as a tar archive.
    Upload {
        source: PathBuf,
        digest: Digest,
        path: String,
        /// The age identity file that decrypts `source` during the upload. `digest` is that of the decrypted content.
        #[serde(skip_serializing_if = "Option::is_none")]
        identity: Option<PathBuf>,
    },
    /// Runs a read-only script, and then runs `task` on the operator's machine with the script's output.
    Fetch {
        script: Script,
        task: Task,
        /// For how long the script and the task are retried until the task succeeds. 0 means one attempt.
        seconds: u32,
    },
    Edit(Edit),
    /// The logic runs on the operator's machine, and sends its API requests through the step's host.
    Pods(PodWork),
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Task {
    Backup {
        #[serde(rename = "folder")]
        dir: PathBuf,
        /// A file name in `dir`, or [`STDOUT`]. `None` names the file after the cluster, the version and the time.
        #[serde(skip_serializing_if = "Option::is_none")]
        file: Option<PathBuf>,
        version: Version,
        /// During an upgrade, the newer version that some control planes run already.
        #[serde(skip_serializing_if = "Option::is_none")]
        upgrading_to: Option<Version>,
        #[serde(skip)]
        id: Option<ClusterId>,
        /// The digest of the CA's certificate.
        #[serde(skip)]
        ca: Option<String>,
        /// age's recipients.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        encrypt_to: Vec<Recipient>,
        /// kubelift takes this backup on its own, so a later run may delete it.
        #[serde(rename = "automatic", skip_serializing_if = "std::ops::Not::not")]
        is_automatic: bool,
        /// How many of the cluster's backups stay in the directory.
        #[serde(skip_serializing_if = "Option::is_none")]
        keep: Option<NonZeroUsize>,
        /// The backups beyond `keep`. They are deleted once the new backup is complete.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        delete: Vec<PathBuf>,
    },
    /// Runs a maintenance hook for `node` on the operator's machine, with the operator's kubeconfig.
    Hook { line: String, node: NodeName, seconds: u32 },
    /// Fails while the host still has the mark that was set before its reboot.
    ConfirmBoot,
    /// Fails unless the node has become Ready since its host last booted, and its critical pods are ready too.
    ConfirmBack,
    /// Fails unless every etcd member votes and is healthy.
    CheckEtcd,
    /// Fails unless etcd would still have a healthy majority without these members.
    CheckQuorum { without: Vec<String> },
    /// Fails unless the API serves the restored revision, from an etcd with this many members.
    ConfirmRestore { members: usize },
    /// Fails unless the running kubelet of `node` has these settings.
    ConfirmKubelet { node: NodeName, settings: Passthrough },
    /// Fails if etcd holds anything encrypted with another of our keys, or any of `resources` unencrypted.
    ConfirmKey { key: String, prefix: String, resources: BTreeSet<String> },
    /// Fails if anything uses an API that `version` does not serve.
    RefuseRemovedApis { version: Version },
}

/// Replaces a file on the operator's machine. Only the lines that change are part of the printed plan.
#[derive(Debug, Clone, Serialize)]
pub struct Edit {
    pub path: PathBuf,
    pub diff: String,
    #[serde(skip)]
    pub before: Vec<u8>,
    #[serde(skip)]
    /// May hold the placeholder of a new cluster's id.
    pub after: String,
}

/// Replaces a file atomically.
#[derive(Debug, Clone, Serialize)]
pub struct Write {
    pub path: String,
    pub content: String,
    /// Readable by root alone.
    pub private: bool,
    /// Overrides the default mode, which is 600 for a private file and 644 otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    /// `content` is base64, and is decoded before it is written.
    #[serde(rename = "base64", skip_serializing_if = "std::ops::Not::not")]
    pub is_base64: bool,
    /// The file's old content, unless that may hold a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
    /// A marker file that is created before the write, and removed by the step that loads the file. If a run stops in
    /// between, the marker tells the next plan that the file still has to be loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marker: Option<String>,
}

/// The file name that means stdout.
pub const STDOUT: &str = "-";

/// Names the placeholder for the id of a cluster that has none yet.
pub const NEW_CLUSTER_ID: &str = "cluster-id";

impl Step {
    pub fn new(title: impl Into<String>, on: &NodeName, op: Op) -> Self {
        let effect = if matches!(op, Op::Wait { .. } | Op::Fetch { .. }) { Effect::Reads } else { Effect::Changes };
        let (impacts, leaves, fix, changes) = Default::default();
        Self { title: title.into(), on: on.clone(), effect, op, impacts, leaves, fix, changes }
    }

    pub fn fetch(title: impl Into<String>, on: &NodeName, seconds: u32, script: Script, task: Task) -> Self {
        Self::new(title, on, Op::Fetch { script, task, seconds })
    }

    pub fn run(title: impl Into<String>, on: &NodeName, script: Script) -> Self {
        Self::new(title, on, Op::Run { script, capture: None })
    }

    /// The script's output fills the placeholder `name` in files that later steps write.
    pub fn capture(title: impl Into<String>, on: &NodeName, script: Script, name: impl Into<String>) -> Self {
        Self::new(title, on, Op::Run { script, capture: Some(name.into()) })
    }

    pub fn wait(condition: impl AsRef<str>, on: &NodeName, seconds: u32, script: Script) -> Self {
        Self::new(format!("Wait until {}", condition.as_ref()), on, Op::Wait { script, seconds, attempt_seconds: 60 })
    }

    pub fn write(on: &NodeName, write: Write) -> Self {
        Self::new(format!("Write {}", write.path), on, Op::Write(write))
    }

    /// It runs on the operator's machine, whatever node it is listed under.
    pub fn edit(on: &NodeName, edit: &Edit) -> Self {
        Self::new(format!("Edit {} on this machine", edit.path.display()), on, Op::Edit(edit.clone()))
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn only_reads(self) -> Self {
        Self { effect: Effect::Reads, ..self }
    }

    pub fn disrupts(mut self, impact: impl Into<String>) -> Self {
        self.impacts.push(impact.into());
        Self { effect: Effect::Disrupts, ..self }
    }

    pub fn destroys(self, what: impl Into<String>) -> Self {
        Self { effect: Effect::Destroys, ..self.disrupts(what) }
    }

    pub fn leaves(mut self, transition: Transition) -> Self {
        self.leaves.push(transition);
        self
    }

    /// For how many seconds it polls, if it is a wait.
    pub fn waits(&self) -> Option<u32> {
        match self.op {
            Op::Wait { seconds, .. } | Op::Fetch { seconds: seconds @ 1.., .. } => Some(seconds),
            _ => None,
        }
    }

    /// Whether the step affects the whole cluster. Its node only runs Helm or kubectl, so the plan does not name that
    /// node beside the impact.
    pub fn concerns_the_cluster(&self) -> bool {
        use Transition::{NetworkRemoved, PodsReplaced, Readdressed, Released, Uninstalled};
        self.leaves
            .iter()
            .any(|left| matches!(left, Released(_) | Uninstalled | NetworkRemoved(_) | PodsReplaced | Readdressed))
    }

    /// Whether the step does its work on the operator's machine.
    pub fn is_local(&self) -> bool {
        matches!(self.op, Op::Edit(_) | Op::Fetch { task: Task::Hook { .. }, .. })
    }

    pub fn task(&self) -> Option<&Task> {
        if let Op::Fetch { task, .. } = &self.op { Some(task) } else { None }
    }

    pub fn script(&self) -> Option<&Script> {
        match &self.op {
            Op::Run { script, .. }
            | Op::Release { script, .. }
            | Op::Wait { script, .. }
            | Op::Fetch { script, .. } => Some(script),
            _ => None,
        }
    }
}

impl Write {
    pub fn new(path: impl Into<String>, content: impl Into<String>) -> Self {
        let content = content.into();
        let (mode, is_base64, previous, marker) = Default::default();
        Self { path: path.into(), private: content.contains("<secret:"), content, mode, is_base64, previous, marker }
    }

    pub fn private(self) -> Self {
        Self { private: true, ..self }
    }
}
