//! A saved plan: the plan's JSON, with the command that made it and a digest of each thing that it relies on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::action::Target;
use crate::action::control_plane::kubeadm_config::PATCHES;
use crate::facts::Facts;
use crate::manifest::each;
use crate::model::Cluster;
use crate::plan::{FORMAT, Op, Plan, Task};
use crate::support::digest::{self, Digest};
use crate::support::{git, secrets, text};

const LARGEST: u64 = 1 << 30;
const SETTING: &str = "the inventory's ";
const MASKED: &str = "a secret, or a file that the inventory names";
const MOST_NAMED: usize = 12;
/// Deep enough to name a changed setting. Deeper values share one digest, so that a single short value cannot be
/// guessed from its digest.
const DEPTH: usize = 3;
/// The flags of the dry run itself, and whether each takes a value.
const DRY_RUN_FLAGS: [(&str, bool); 6] = [
    ("-o", true),
    ("--output", true),
    ("--dry-run", false),
    ("--exit-code", false),
    ("--save-plan", true),
    ("--render-dir", true),
];

#[derive(Serialize, Deserialize)]
pub struct Saved {
    pub command: Vec<String>,
    /// The directory in which the command was run.
    #[serde(rename = "folder")]
    pub dir: PathBuf,
    /// That directory, relative to the root of its git repository.
    #[serde(rename = "folder_in_repository", default)]
    dir_in_repository: Option<PathBuf>,
    kubelift: String,
    state: BTreeMap<String, String>,
    /// Salts the digests that cover secrets. Releases before 0.3 wrote no salt.
    #[serde(default)]
    salt: String,
    #[serde(skip)]
    jobs: Value,
}

impl Saved {
    pub fn write(path: &Path, plan: &Plan, cluster: &Cluster, facts: &Facts) -> Result<()> {
        let is_other = path.exists() && Self::plan_in(path).is_err() && path.metadata()?.len() > 0;
        ensure!(!is_other, "{} is there already and is not a plan; name another file", path.display());
        let salt = digest::random(16)?;
        let saved = Self {
            command: without_dry_run_flags(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned())),
            dir: std::env::current_dir()?,
            dir_in_repository: git::ask(Path::new("."), &["rev-parse", "--show-prefix"]).map(PathBuf::from),
            kubelift: env!("CARGO_PKG_VERSION").into(),
            state: state(plan, cluster, facts, &salt),
            salt,
            jobs: Value::Null,
        };
        let mut whole = json!(plan);
        whole["saved"] = serde_json::to_value(saved)?;
        crate::support::files::replace(path, format!("{whole:#}\n").as_bytes(), Some(0o600))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let mut plan = Self::plan_in(path)?;
        ensure!(plan["format"] == FORMAT, "its format is {}; use the kubelift that wrote it", plan["format"]);
        ensure!(
            each(&plan["assumptions"]).next().is_none(),
            "it was made with --offline, from assumptions; save the plan again without --offline"
        );
        let saved = Self::deserialize(&plan["saved"]).context("it was not written by --save-plan")?;
        Ok(Self { jobs: plan["jobs"].take(), ..saved })
    }

    fn plan_in(path: &Path) -> Result<Value> {
        let file = path.metadata().context("cannot read it")?;
        ensure!(file.is_file() && file.len() <= LARGEST, "it is not an ordinary file of at most 1 GiB");
        let (text, _) = text::decode(&std::fs::read(path)?);
        let plan: Value = serde_json::from_str(&text).context("it is not JSON")?;
        ensure!(plan["jobs"].is_array(), "it is not a plan");
        Ok(plan)
    }

    /// The directory in which to run the saved command. Tries the same place in this clone of the repository, then the
    /// directory where the plan was saved, then the current directory.
    pub fn working_dir(&self, inventory: &Path) -> Result<PathBuf> {
        let here = std::env::current_dir()?;
        let in_this_clone = self
            .dir_in_repository
            .as_ref()
            .and_then(|dir| Some(Path::new(&git::ask(&here, &["rev-parse", "--show-toplevel"])?).join(dir)));
        Ok(in_this_clone
            .into_iter()
            .chain([self.dir.clone()])
            .find(|dir| dir.is_dir() && dir.join(inventory).exists())
            .unwrap_or(here))
    }

    /// Deletes only the backups that the saved plan lists. This clone may hold others, whose deletion nobody reviewed.
    pub fn spare_unlisted_backups(&self, plan: &mut Plan) {
        let listed =
            each(&self.jobs).flat_map(|job| each(&job["steps"])).flat_map(|step| each(&step["op"]["task"]["delete"]));
        let listed = BTreeSet::from_iter(listed.filter_map(|path| Path::new(path.as_str()?).file_name()));
        for step in plan.jobs.iter_mut().flat_map(|job| &mut job.steps) {
            if let Op::Fetch { task: Task::Backup { delete, .. }, .. } = &mut step.op {
                delete.retain(|path| path.file_name().is_some_and(|name| listed.contains(name)));
            }
        }
    }

    /// Empty if `plan` has the same steps as the saved plan, and nothing that those steps rely on has changed.
    pub fn differences(&self, plan: &Plan, cluster: &Cluster, facts: &Facts) -> Vec<String> {
        if plan.is_refused() {
            return Vec::new();
        }
        // Another release of kubelift may record other things. Something that only one side recorded is not a change.
        let now = state(plan, cluster, facts, &self.salt).into_iter();
        let changed = now.filter(|(name, digest)| self.state.get(name).map_or(name == MASKED, |saved| saved != digest));
        let (settings, mut found): (Vec<String>, _) =
            changed.map(|(name, _)| name).partition(|name| name.starts_with(SETTING));
        let jobs = changed_jobs(&self.jobs, &json!(plan.jobs));
        // A changed setting matters only if the steps changed too. It is then listed as the likely cause.
        if !jobs.is_empty() {
            found = [settings, found, jobs].concat();
        }
        if found.len() > MOST_NAMED {
            let more = found.split_off(MOST_NAMED).len();
            found.push(format!("and {more} more"));
        }
        let is_other_release = !found.is_empty() && self.kubelift != env!("CARGO_PKG_VERSION");
        found.extend(is_other_release.then(|| format!("kubelift, which was {}", self.kubelift)));
        found
    }
}

/// Compares only what the jobs do. Descriptions, such as the workloads that a job evicts, may differ.
fn changed_jobs(then: &Value, now: &Value) -> Vec<String> {
    let by_id = |jobs: &Value| -> BTreeMap<String, Vec<(Value, Value)>> {
        let parts = |job: &Value| {
            let steps = each(&job["steps"]).chain(each(&job["finally"]));
            let steps =
                steps.map(|step| (step["title"].clone(), json!([step["on"], portable(&step["op"]), step["changes"]])));
            steps.chain([(Value::Null, json!([job["after"], job["budget"]]))]).collect()
        };
        each(jobs).map(|job| (job["id"].as_str().unwrap_or_default().to_owned(), parts(job))).collect()
    };
    let (then, now, none) = (by_id(then), by_id(now), Vec::new());
    let describe = |id: &String| {
        let (old, new) = (then.get(id).unwrap_or(&none), now.get(id).unwrap_or(&none));
        if old.iter().map(|(_, work)| work).eq(new.iter().map(|(_, work)| work)) {
            return None;
        }
        let is_in = |steps: &[(Value, Value)], work: &Value| steps.iter().any(|(_, other)| other == work);
        let step = new.iter().find(|(_, work)| !is_in(old, work)).or(old.iter().find(|(_, work)| !is_in(new, work)));
        let title = step.map(|(title, _)| title).filter(|title| !title.is_null());
        Some(format!("the job {id}{}", title.map(|title| format!(", at the step {title}")).unwrap_or_default()))
    };
    let ids: BTreeSet<&String> = then.keys().chain(now.keys()).collect();
    ids.into_iter().filter_map(describe).collect()
}

/// Removes local paths, which differ between clones. An uploaded file is still compared by its digest.
fn portable(op: &Value) -> Value {
    let (mut op, kind) = (op.clone(), op["type"].as_str().unwrap_or_default());
    let (within, keys): (&str, &[&str]) = match kind {
        "upload" => ("", &["source", "identity"]),
        "edit" => ("", &["path"]),
        "fetch" => ("/task", &["folder", "delete"]),
        _ => return op,
    };
    op.pointer_mut(within)
        .and_then(Value::as_object_mut)
        .into_iter()
        .for_each(|map| map.retain(|key, _| !keys.contains(&key.as_str())));
    op
}

/// Digests of the inventory's settings, and of what the steps implicitly rely on: which hosts they reach, and what
/// kubeadm reads there.
fn state(plan: &Plan, cluster: &Cluster, facts: &Facts, salt: &str) -> BTreeMap<String, String> {
    fn digest(state: &mut BTreeMap<String, String>, name: String, value: &Value, depth: usize) {
        match value {
            Value::Object(map) if depth > 0 => {
                let dot = if name.ends_with(' ') { "" } else { "." };
                map.iter().for_each(|(key, value)| digest(state, format!("{name}{dot}{key}"), value, depth - 1));
            }
            _ => drop(state.insert(name, Digest::of(value.to_string()).short())),
        }
    }
    let mut state = BTreeMap::new();
    digest(&mut state, SETTING.into(), &cluster.finalized, DEPTH);
    let masked = secrets::named_in(&cluster.secrets, &json!(plan.jobs).to_string());
    state.extend((!masked.is_empty()).then(|| (MASKED.into(), Digest::slow(json!(masked).to_string(), salt).short())));
    // A component's flag may hold a secret, hence the slow, salted digest.
    let stored = facts.api.as_ref().map(|api| json!([api.cluster_configuration, api.kubelet]).to_string());
    state.extend(
        stored.map(|stored| ("the configuration that kubeadm has stored".into(), Digest::slow(stored, salt).short())),
    );
    let used: BTreeSet<_> = plan.steps().map(|step| &step.on).collect();
    for Target { node, host, .. } in Target::all(cluster, facts).filter(|target| used.contains(target.name())) {
        // Private files are skipped. One may hold little but a secret, which could be guessed from its digest.
        let patches = host.files.iter().filter(|(path, file)| path.starts_with(PATCHES) && !file.private);
        let relied_on = json!({
            "address": (node.login.host.to_string(), node.internal_address),
            "cluster": (&host.ca, host.mark()),
            "binaries": host.binaries,
            "patches": BTreeMap::from_iter(patches.map(|(path, file)| (path, &file.content))),
        });
        digest(&mut state, format!("{}'s ", node.name), &relied_on, 1);
    }
    state
}

fn without_dry_run_flags(mut words: impl Iterator<Item = String>) -> Vec<String> {
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match DRY_RUN_FLAGS.iter().find(|(flag, _)| word.split('=').next() == Some(flag)) {
            Some((flag, true)) if word == *flag => drop(words.next()),
            Some(_) => {}
            None => kept.push(word),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_is_that_of_the_real_run() {
        let words = "upgrade --dry-run --to 1.34.3 --save-plan p.json --render-dir=out -c a.yaml";
        assert_eq!(
            super::without_dry_run_flags(words.split(' ').map(String::from)).join(" "),
            "upgrade --to 1.34.3 -c a.yaml"
        );
    }
}
