//! Encryption at rest with keys that kubelift manages. Every API server must be able to read a new key before any
//! writes with it. An old key is removed only once no data in etcd needs it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::action::{Target, etcd, with_clients};
use crate::facts::{Facts, File, KeyRing, Standing, manifest_path, marks};
use crate::model::{Cluster, ENCRYPTION_FILE, ENCRYPTION_FLAG};
use crate::plan::{Step, Task, Write};
use crate::support::secrets::secret;
use crate::support::shell::{Script, template};
use crate::support::yaml;

/// The placeholder's name for a new key, which no control plane has yet.
pub const NEW_KEY: &str = "new-encryption-key";

/// The change from the control planes' current keys to a single key for the inventory's resources.
pub struct Encryption<'a> {
    /// The control planes that have joined the cluster.
    pub masters: Vec<Target<'a>>,
    key: u32,
    /// An earlier run began this change, and left its marker.
    pub is_marked: bool,
    /// The secrets that the control planes hold for each key. More than one for a key is a fault.
    pub secrets: BTreeMap<u32, BTreeSet<String>>,
    wanted: &'a BTreeSet<String>,
    /// The wanted resources, plus every resource that has ever been encrypted.
    covered: BTreeSet<String>,
}

/// Each key's placeholder and secret.
pub fn keys(cluster: &Cluster, facts: &Facts) -> impl Iterator<Item = (String, String)> {
    let secrets = Encryption::of(cluster, facts).map(|encryption| encryption.secrets).unwrap_or_default();
    secrets.into_iter().filter_map(|(key, mut secrets)| Some((placeholder(key), secrets.pop_first()?)))
}

/// For an offline plan: every control plane encrypts as the inventory says, with its first key.
pub fn assume(cluster: &Cluster, facts: &mut Facts) {
    let ring = KeyRing { keys: vec![1], encrypted: cluster.policies.encrypted.clone(), readable: BTreeSet::new() };
    let server = json!({ "image": "kube-apiserver", "command": [format!("--{ENCRYPTION_FLAG}={ENCRYPTION_FILE}")] });
    let files = [
        (ENCRYPTION_FILE.to_owned(), ring.document(placeholder)),
        (manifest_path("kube-apiserver"), json!({ "spec": { "containers": [server] } })),
    ];
    let files = files.map(|(path, document)| (path, File { content: yaml::emit(&document), private: true }));
    facts.hosts.values_mut().filter(|host| host.is_control_plane()).for_each(|host| host.files.extend(files.clone()));
}

/// Marks encryption as unfinished on a host whose restored data may be unencrypted.
pub fn mark_as_due(target: Target<'_>) -> Step {
    Step::write(target.name(), Write::new(marks::pending(marks::ENCRYPTION), "1\n"))
}

/// The key ring that the node's API server has loaded, or will load at its pending restart.
pub fn in_force(target: Target<'_>) -> Option<KeyRing> {
    target.host.key_ring().map(|(ring, _)| ring).filter(|_| is_turned_on(target))
}

pub fn is_turned_on(target: Target<'_>) -> bool {
    match target.host.static_pod("kube-apiserver") {
        Some(pod) => pod.flag(ENCRYPTION_FLAG) == Some(ENCRYPTION_FILE),
        // A lost manifest is recreated with the flag.
        None => target.damage().manifests.contains(&"kube-apiserver") && target.host.key_ring().is_some(),
    }
}

impl<'a> Encryption<'a> {
    /// `None` if the inventory does not ask for encryption.
    pub fn of(cluster: &'a Cluster, facts: &'a Facts) -> Option<Self> {
        let wanted = Some(&cluster.policies.encrypted).filter(|wanted| !wanted.is_empty())?;
        let hosts = cluster
            .masters()
            .filter_map(|node| Some(Target { cluster, facts, node, host: facts.hosts.get(&node.name)? }));
        // Keys on any other host have never encrypted this cluster's data.
        let holders = hosts.filter(|it| it.host.is_control_plane() || it.host.standing() == Standing::PartialInit);
        let (mut secrets, mut covered) = (BTreeMap::<u32, BTreeSet<String>>::new(), wanted.clone());
        for (ring, own) in holders.clone().filter_map(|target| target.host.key_ring()) {
            covered.extend(ring.resources().cloned());
            for (key, secret) in own {
                secrets.entry(key).or_default().insert(secret);
            }
        }
        let masters = Vec::from_iter(holders.filter(|target| target.host.is_member()));
        let marks = Vec::from_iter(masters.iter().filter_map(|it| it.host.pending_key()));
        let key = marks.iter().copied().chain(secrets.keys().copied()).max();
        Some(Self { key: key.unwrap_or(1), is_marked: !marks.is_empty(), masters, secrets, wanted, covered })
    }

    /// Targets a new key, unless an earlier run already began a rotation.
    pub fn rotated(self) -> Self {
        let is_begun = self.is_marked || self.rings().any(|ring| ring.keys != [self.key]);
        Self { key: self.key.saturating_add((!is_begun).into()), ..self }
    }

    pub fn key_name(&self) -> String {
        KeyRing::key_name(self.key)
    }

    pub fn is_due(&self) -> bool {
        self.is_marked || self.masters.iter().any(|target| in_force(*target) != Some(self.settled()))
    }

    /// Phase 1: the server writes as before, and can read whatever any other server writes or is about to write.
    pub fn spread(&self, target: Target<'_>) -> KeyRing {
        let unused = || KeyRing { keys: self.secrets.keys().copied().collect(), ..KeyRing::default() };
        let KeyRing { mut keys, encrypted, .. } = in_force(target).unwrap_or_else(unused);
        for key in self.rings().filter_map(|ring| ring.keys.first().copied()).chain([self.key]) {
            keys.extend((!keys.contains(&key)).then_some(key));
        }
        KeyRing { keys, readable: &self.covered - &encrypted, encrypted }
    }

    /// Phase 2: the server writes with the target key, and can still read everything that it could before.
    pub fn switched(&self, target: Target<'_>) -> KeyRing {
        let older = self.spread(target).keys.into_iter().filter(|key| *key != self.key);
        KeyRing { keys: [self.key].into_iter().chain(older).collect(), ..self.settled() }
    }

    /// Phase 3: only the target key is left. A resource that has left the inventory stays readable, because etcd does
    /// not show which values belong to it.
    pub fn settled(&self) -> KeyRing {
        KeyRing { keys: vec![self.key], encrypted: self.wanted.clone(), readable: &self.covered - self.wanted }
    }

    /// The first encryption configuration that the host needs, if any.
    pub fn first_file(&self, target: Target<'_>) -> Option<Step> {
        if !target.host.is_member() {
            return Some(self.write(target, &self.settled()));
        }
        let spread = self.spread(target);
        (target.host.key_ring().map(|(ring, _)| ring).as_ref() != Some(&spread)).then(|| self.write(target, &spread))
    }

    pub fn write(&self, target: Target<'_>, ring: &KeyRing) -> Step {
        let secret_of = |key| if self.secrets.contains_key(&key) { placeholder(key) } else { secret(NEW_KEY) };
        let marker = target.host.is_member().then(|| marks::pending(marks::POLICIES));
        Step::write(
            target.name(),
            Write { marker, ..Write::new(ENCRYPTION_FILE, yaml::emit(&ring.document(secret_of))) },
        )
    }

    /// Leaves a marker on the host, because no other file shows whether the data has been rewritten.
    pub fn begin(&self, target: Target<'_>) -> Option<Step> {
        target.write(Write::new(marks::pending(marks::ENCRYPTION), format!("{}\n", self.key))).filter(|_| self.is_due())
    }

    pub fn end(&self, target: Target<'_>) -> Step {
        // An earlier kubelift release left old keys in this directory.
        let forget = Script::new().command(["rm", "-rf", &marks::loaded(marks::POLICIES)]);
        target.finish(marks::ENCRYPTION, "Note that the data is encrypted anew", forget)
    }

    pub fn rewrite(&self, api_node: Target<'_>) -> [Step; 2] {
        let script =
            with_clients().include(template!("cluster/etcd-space.sh")).include(template!("cluster/rewrite.sh"));
        let script = self.covered.iter().fold(script, |script, resource| {
            let note =
                format!("Gives all {resource} an empty patch, a page at a time, and compacts etcd where it gets tight");
            script.note(note).command([
                "rewrite",
                resource,
                if self.wanted.contains(resource) { "wanted" } else { "dropped" },
            ])
        });
        let server = api_node.host.static_pod("kube-apiserver").unwrap_or_default();
        let (prefix, key) = (etcd::prefix(server.flag(etcd::PREFIX_FLAG)), self.key_name());
        let probe = KeyRing::probe(etcd::key_range(&prefix));
        let fix = "remove the cause named above, and run this again; the old key is kept meanwhile";
        [
            api_node.run("Have the API store the data anew", script).fix(fix),
            Step::fetch(
                format!("Confirm in etcd that all of it is encrypted, and nothing needs a key but {key}"),
                api_node.name(),
                0,
                probe,
                Task::ConfirmKey { key, prefix, resources: self.wanted.clone() },
            )
            .fix(fix),
        ]
    }

    fn rings(&self) -> impl Iterator<Item = KeyRing> {
        self.masters.iter().copied().filter_map(in_force)
    }
}

fn placeholder(key: u32) -> String {
    secret(&format!("encryption-{}", KeyRing::key_name(key)))
}
