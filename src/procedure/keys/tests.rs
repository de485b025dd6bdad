//! Runs the plans on a model of what each API server has loaded and what etcd holds, with a kill before every step.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::action::control_plane::encryption;
use crate::facts::{Facts, manifest_path, marks};
use crate::model::{Cluster, ENCRYPTION_FILE, ENCRYPTION_FLAG};
use crate::plan::{Op, Plan, Severity, Step, Task, Transition};
use crate::procedure::fixture::{self, at, host, inventory, put, said};
use crate::support::secrets::Secrets;

const MASTERS: [&str; 3] = ["m1", "m2", "m3"];

/// The secret of the key that writes Secrets, and of those that read them. `None` stands for clear text.
#[derive(Clone, Default)]
struct Loaded {
    writes: Option<String>,
    reads: BTreeSet<String>,
}

#[derive(Clone)]
struct World {
    cluster: Cluster,
    facts: Facts,
    loaded: BTreeMap<&'static str, Loaded>,
    stored: BTreeSet<Option<String>>,
    runs: usize,
}

fn manifest(encrypts: bool) -> String {
    let flags = Vec::from_iter(encrypts.then(|| format!("--{ENCRYPTION_FLAG}={ENCRYPTION_FILE}")));
    json!({ "spec": { "containers": [{ "image": "a:1", "command": flags }] } }).to_string()
}

impl World {
    /// It runs without encryption, and its inventory asks for that.
    fn new() -> Self {
        let (cluster, mut facts) = fixture::healthy("encryption: {}");
        for master in MASTERS {
            put(&mut facts, master, &manifest_path("kube-apiserver"), &manifest(false));
            facts.generated.manifests.insert(fixture::name(master), [("kube-apiserver", manifest(true))].into());
        }
        facts.generated.shared = Some(Default::default());
        Self {
            cluster,
            facts,
            loaded: MASTERS.map(|it| (it, Loaded::default())).into(),
            stored: [None].into(),
            runs: 0,
        }
    }

    fn encrypted() -> Self {
        let mut world = Self::new();
        world.run(fixture::deploy, usize::MAX);
        world.facts.api.as_mut().unwrap().cluster_configuration =
            world.cluster.kubernetes.cluster_configuration.clone();
        world
    }

    /// Returns whether the run finished.
    fn run(&mut self, command: fn(&Cluster, &Facts) -> Plan, steps: usize) -> bool {
        let (plan, mut secrets) = (command(&self.cluster, &self.facts), Secrets::default());
        assert_eq!(said(&plan, Severity::Error), [""; 0]);
        self.runs += 1;
        encryption::keys(&self.cluster, &self.facts).for_each(|(placeholder, key)| secrets.set(placeholder, key));
        secrets.set(format!("<secret:{}>", encryption::NEW_KEY), format!("made in run {}", self.runs));
        let is_relevant = |step: &&Step| match &step.op {
            Op::Write(file) => file.path.contains("encryption"),
            _ => {
                step.title.contains(" anew")
                    || step.title.contains("a key but")
                    || step.title.starts_with("Restart kube-api")
            }
        };
        let all = Vec::from_iter(plan.steps().filter(is_relevant));
        for step in all.iter().take(steps) {
            self.apply(step, &secrets);
            self.stored.extend(self.loaded.values().map(|server| server.writes.clone()));
            for (name, server) in &self.loaded {
                assert!(
                    self.stored.iter().flatten().all(|key| server.reads.contains(key)),
                    "{name} after {}",
                    step.title
                );
            }
        }
        all.len() <= steps
    }

    fn apply(&mut self, step: &Step, secrets: &Secrets) {
        let on = MASTERS.into_iter().find(|name| *name == step.on.as_str()).unwrap();
        match (&step.op, &step.leaves[..]) {
            (Op::Write(file), _) => {
                file.marker.iter().for_each(|marker| put(&mut self.facts, on, marker, ""));
                put(&mut self.facts, on, &file.path, &secrets.fill(&file.content).unwrap());
            }
            (_, [Transition::Restarted(_)]) => {
                put(&mut self.facts, on, &manifest_path("kube-apiserver"), &manifest(true));
                host(&mut self.facts, on).files.remove(&marks::pending(marks::POLICIES));
                let (ring, secrets) = host(&mut self.facts, on).key_ring().unwrap();
                let writes = ring.encrypted.contains("secrets").then(|| secrets[&ring.keys[0]].clone());
                let reads = secrets.into_values().filter(|_| ring.resources().any(|it| it == "secrets")).collect();
                self.loaded.insert(on, Loaded { writes, reads });
            }
            (_, [Transition::Finished(work)]) => drop(host(&mut self.facts, on).files.remove(&marks::pending(work))),
            (Op::Fetch { task: Task::ConfirmKey { .. }, .. }, _) => assert_eq!(self.stored.len(), 1),
            _ => self.stored = [self.loaded[on].writes.clone()].into(),
        }
    }

    fn key(&self) -> Option<String> {
        let key = self.loaded["m1"].writes.clone();
        assert!(self.loaded.values().all(|server| server.writes == key && server.reads.len() == 1));
        assert_eq!(self.stored, [key.clone()].into());
        assert!(self.clone().run(fixture::deploy, 0), "more is due");
        key
    }

    /// Calls `check` after each way to kill `command` twice, and to finish with `last`.
    fn through_kills(&self, [command, last]: [fn(&Cluster, &Facts) -> Plan; 2], check: impl Fn(&World)) {
        for first in 1.. {
            let mut once = self.clone();
            if once.run(command, first) {
                return assert!(first > 12);
            }
            for second in [0, 1, 2, 5] {
                let mut twice = once.clone();
                if !twice.run(command, second) {
                    twice.run(last, usize::MAX);
                }
                check(&twice);
            }
        }
    }
}

#[test]
fn encryption_is_turned_on_through_any_kills() {
    World::new().through_kills([fixture::deploy; 2], |world| assert!(world.key().is_some()));
}

#[test]
fn a_rotation_can_be_killed_anywhere_and_makes_one_key() {
    let before = World::encrypted();
    for last in [rotate, fixture::deploy] {
        before.through_kills([rotate, last], |after| {
            assert_ne!(after.key(), before.key());
            assert_eq!(after.facts.hosts[&fixture::name("m2")].key_ring().unwrap().0.keys, [2]);
        });
    }
}

#[test]
fn a_resource_that_leaves_the_list_is_stored_in_clear_again() {
    let cluster = at(&inventory(2, "encryption: {resources: [configmaps]}"), "1.33.4");
    World { cluster, ..World::encrypted() }.through_kills([fixture::deploy; 2], |world| assert_eq!(world.key(), None));
}

#[test]
fn no_key_is_ever_written_over() {
    let errors = |arrange: fn(&mut Facts)| {
        let mut world = World::encrypted();
        arrange(&mut world.facts);
        said(&rotate(&world.cluster, &world.facts), Severity::Error).concat()
    };
    assert!(errors(|facts| put(facts, "m2", ENCRYPTION_FILE, "resources: []")).starts_with("m2: its /etc/kubelift"));
    let gone = |facts: &mut Facts| facts.hosts.values_mut().for_each(|host| drop(host.files.remove(ENCRYPTION_FILE)));
    assert!(errors(gone).contains("no control plane has the key"));
    let other = |facts: &mut Facts| {
        let file = host(facts, "m2").files.get_mut(ENCRYPTION_FILE).unwrap();
        file.content = file.content.replace("run 1", "run 9");
    };
    assert!(errors(other).contains("different keys by the name key1"));
    let unstored = |facts: &mut Facts| drop(facts.api.as_mut().unwrap().cluster_configuration.remove("apiServer"));
    assert!(errors(unstored).contains("has not finished"));
    assert!(errors(|facts| fixture::cut_off(facts, "m3")).starts_with("m3: "));
}

fn rotate(cluster: &Cluster, facts: &Facts) -> Plan {
    super::rotate(cluster, facts, "backups".as_ref())
}
