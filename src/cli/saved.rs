//! A saved plan: the plan's JSON, with the command that made it and a digest of each thing that it was made from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::facts::Facts;
use crate::manifest::each;
use crate::model::Cluster;
use crate::plan::{FORMAT, Plan};
use crate::support::digest::Digest;

const LARGEST: u64 = 1 << 30;
const MOST_NAMED: usize = 12;
/// Deep enough to name a setting. Below that, one digest covers all, so none is of a single short value in a map.
const DEPTH: usize = 3;
/// The flags of the dry run itself, and whether each takes a value.
const OF_THE_DRY_RUN: [(&str, bool); 4] =
    [("--dry-run", false), ("--exit-code", false), ("--save-plan", true), ("--render-dir", true)];

#[derive(Serialize, Deserialize)]
pub struct Saved {
    pub command: Vec<String>,
    /// Where it was run.
    #[serde(rename = "folder")]
    pub dir: PathBuf,
    kubelift: String,
    state: BTreeMap<String, String>,
    #[serde(skip)]
    jobs: Value,
}

impl Saved {
    pub fn write(path: &Path, plan: &Plan, cluster: &Cluster, facts: &Facts) -> Result<()> {
        let is_other = path.exists() && Self::plan_in(path).is_err() && path.metadata()?.len() > 0;
        ensure!(!is_other, "{} is there already and is no plan, so it is left as it is", path.display());
        let saved = Self {
            command: real_run(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned())),
            dir: std::env::current_dir()?,
            kubelift: env!("CARGO_PKG_VERSION").into(),
            state: state(cluster, facts),
            jobs: Value::Null,
        };
        let mut whole = json!(plan);
        whole["saved"] = serde_json::to_value(saved)?;
        crate::support::files::replace(path, format!("{whole:#}\n").as_bytes(), None)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let mut plan = Self::plan_in(path)?;
        ensure!(plan["format"] == FORMAT, "its format is {}; use the kubelift that wrote it", plan["format"]);
        ensure!(
            each(&plan["assumptions"]).next().is_none(),
            "it was made with --offline, from assumptions; make it again without"
        );
        let saved = Self::deserialize(&plan["saved"]).ok().context("it was not written by --save-plan")?;
        Ok(Self { jobs: plan["jobs"].take(), ..saved })
    }

    fn plan_in(path: &Path) -> Result<Value> {
        let file = path.metadata().context("cannot read it")?;
        ensure!(file.is_file() && file.len() <= LARGEST, "it is no ordinary file of at most 1 GiB");
        let bytes = std::fs::read(path)?;
        let plan: Value =
            serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes)).context("it is not JSON")?;
        ensure!(plan["jobs"].is_array(), "it is no plan");
        Ok(plan)
    }

    /// Nothing if `plan` is the saved one, made from the same inventory and the same cluster.
    pub fn differences(&self, plan: &Plan, cluster: &Cluster, facts: &Facts) -> Vec<String> {
        let (now, ours) = (state(cluster, facts), env!("CARGO_PKG_VERSION"));
        // Another release may look at other things, and what only one of the two saw is no change.
        let is_comparable =
            |name: &&String| self.kubelift == ours || now.contains_key(*name) && self.state.contains_key(*name);
        let names: BTreeSet<&String> = now.keys().chain(self.state.keys()).filter(is_comparable).collect();
        let mut found: Vec<String> =
            names.into_iter().filter(|name| now.get(*name) != self.state.get(*name)).cloned().collect();
        if found.is_empty() && !plan.is_refused() {
            found = changed_jobs(&self.jobs, &json!(plan.jobs));
        }
        if found.len() > MOST_NAMED {
            let more = found.split_off(MOST_NAMED).len();
            found.push(format!("and {more} more"));
        }
        found.extend(
            (!found.is_empty() && self.kubelift != ours).then(|| format!("kubelift, which was {}", self.kubelift)),
        );
        found
    }
}

fn changed_jobs(then: &Value, now: &Value) -> Vec<String> {
    fn by_id(jobs: &Value) -> BTreeMap<&str, &Value> {
        each(jobs).map(|job| (job["id"].as_str().unwrap_or_default(), job)).collect()
    }
    let (then, now) = (by_id(then), by_id(now));
    let describe = |id: &str| {
        let steps = |jobs: &BTreeMap<&str, &Value>| {
            Vec::from_iter(jobs.get(id).into_iter().flat_map(|job| each(&job["steps"])).cloned())
        };
        let (old, new) = (steps(&then), steps(&now));
        let step = new.iter().find(|step| !old.contains(step)).or(old.iter().find(|step| !new.contains(step)));
        format!("the job {id}{}", step.map(|step| format!(", at the step {}", step["title"])).unwrap_or_default())
    };
    let ids: BTreeSet<&str> = then.keys().chain(now.keys()).copied().collect();
    ids.into_iter().filter(|id| then.get(id) != now.get(id)).map(describe).collect()
}

fn state(cluster: &Cluster, facts: &Facts) -> BTreeMap<String, String> {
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
    digest(&mut state, "the inventory's ".into(), &cluster.finalized, DEPTH);
    digest(&mut state, "the cluster's ".into(), &json!(facts.api), DEPTH);
    digest(&mut state, "the chart ".into(), &json!(facts.charts), 1);
    for (node, host) in &facts.hosts {
        digest(&mut state, format!("{node}'s "), &json!(host), 1);
        // A private file may be a secret and little else, which its digest would give away.
        let files =
            host.files.iter().filter(|(path, file)| !file.private || path.starts_with("/etc/kubernetes/manifests/"));
        state.extend(files.map(|(path, file)| (format!("{node}'s {path}"), Digest::of(&file.content).short())));
    }
    state
}

fn real_run(mut words: impl Iterator<Item = String>) -> Vec<String> {
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match OF_THE_DRY_RUN.iter().find(|(flag, _)| word.split('=').next() == Some(flag)) {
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
        assert_eq!(super::real_run(words.split(' ').map(String::from)).join(" "), "upgrade --to 1.34.3 -c a.yaml");
    }
}
