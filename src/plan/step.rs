//! One thing done on one host.

use std::path::PathBuf;

use serde::Serialize;

use crate::manifest::Pipeline;
use crate::model::{NodeName, Passthrough, Version};
use crate::support::digest::Digest;
use crate::support::shell::Script;

/// With this exit status a wait's script says that its condition will never hold.
pub const HOPELESS: u8 = 86;

#[derive(Debug, Clone, Serialize)]
pub struct Step {
    pub title: String,
    pub on: NodeName,
    pub op: Op,
    /// What to look at if it fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// A diff of the objects or manifests that this step changes, where that can be known beforehand.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub changes: String,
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
    /// Runs detached too, and hands the objects that Helm renders to `pipeline` on the operator's machine, through `directory`.
    Release {
        script: Script,
        #[serde(rename = "folder")]
        dir: String,
        pipeline: Pipeline,
    },
    Write(Write),
    /// Repeats a script that changes nothing until it succeeds.
    Wait {
        script: Script,
        seconds: u32,
    },
    /// Sends a file of the operator's, or a directory as a tar archive.
    Upload {
        source: PathBuf,
        digest: Digest,
        path: String,
    },
    /// Runs a script that changes nothing, and does `task` on the operator's machine with what it prints.
    Fetch {
        script: Script,
        task: Task,
    },
    Edit(Edit),
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Task {
    Backup {
        #[serde(rename = "folder")]
        dir: PathBuf,
        /// In that directory. `None` names it after the cluster, the version and the time.
        #[serde(skip_serializing_if = "Option::is_none")]
        file: Option<PathBuf>,
        version: Version,
    },
    /// Fails unless the running kubelet of `node` has these settings.
    ConfirmKubelet { node: NodeName, settings: Passthrough },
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
    pub after: Vec<u8>,
}

/// Replaces a file atomically.
#[derive(Debug, Clone, Serialize)]
pub struct Write {
    pub path: String,
    pub content: String,
    /// Readable by root alone.
    pub private: bool,
    /// What it replaces, unless that may hold a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
    /// Created first, and removed by the step that loads the file: a later plan sees from it that loading is still due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marker: Option<String>,
}

impl Step {
    pub fn new(title: impl Into<String>, on: &NodeName, op: Op) -> Self {
        Self { title: title.into(), on: on.clone(), op, fix: None, changes: String::new() }
    }

    pub fn run(title: impl Into<String>, on: &NodeName, script: Script) -> Self {
        Self::new(title, on, Op::Run { script, capture: None })
    }

    /// What it prints fills the placeholder `name` in later files.
    pub fn capture(title: impl Into<String>, on: &NodeName, script: Script, name: impl Into<String>) -> Self {
        Self::new(title, on, Op::Run { script, capture: Some(name.into()) })
    }

    pub fn wait(condition: impl AsRef<str>, on: &NodeName, seconds: u32, script: Script) -> Self {
        Self::new(format!("Wait until {}", condition.as_ref()), on, Op::Wait { script, seconds })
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
        Self { path: path.into(), private: content.contains("<secret:"), content, previous: None, marker: None }
    }

    pub fn private(self) -> Self {
        Self { private: true, ..self }
    }
}
