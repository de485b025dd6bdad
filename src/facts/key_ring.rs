//! The encryption at rest that one API server's EncryptionConfiguration specifies.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{HostFacts, Records};
use crate::manifest::each;
use crate::model::ENCRYPTION_FILE;
use crate::support::shell::{Script, template};

/// Unlike AES-GCM, secretbox needs no key rotation after a certain number of writes.
const PROVIDER: &str = "secretbox";

/// The `identity` provider is always included, so any listed resource may also be stored unencrypted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct KeyRing {
    /// The keys' numbers. The first key encrypts, and all keys decrypt.
    pub keys: Vec<u32>,
    pub encrypted: BTreeSet<String>,
    /// Resources that are written unencrypted, but whose encrypted objects can still be read.
    pub readable: BTreeSet<String>,
}

impl KeyRing {
    pub fn key_name(number: u32) -> String {
        format!("key{number}")
    }

    pub fn resources(&self) -> impl Iterator<Item = &String> {
        self.encrypted.iter().chain(&self.readable)
    }

    /// An EncryptionConfiguration.
    pub fn document(&self, secret_of: impl Fn(u32) -> String) -> Value {
        let keys = self.keys.iter().map(|key| json!({ "name": Self::key_name(*key), "secret": secret_of(*key) }));
        let (keys, clear) = (json!({ PROVIDER: { "keys": Vec::from_iter(keys) } }), json!({ "identity": {} }));
        let groups = [(&self.encrypted, [&keys, &clear]), (&self.readable, [&clear, &keys])].into_iter();
        let groups = groups.filter(|(resources, _)| !resources.is_empty());
        json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": Vec::from_iter(groups.map(|(resources, providers)| json!({ "resources": resources, "providers": providers }))),
        })
    }

    /// Returns the key ring and each key's secret. `None` for a file that kubelift would not have written.
    fn parse(text: &str) -> Option<(Self, BTreeMap<u32, String>)> {
        let (document, mut ring, mut secrets) =
            (serde_yaml::from_str::<Value>(text).ok()?, Self::default(), BTreeMap::new());
        for group in each(&document["resources"]) {
            let writes = group["providers"][0][PROVIDER].is_object();
            *if writes { &mut ring.encrypted } else { &mut ring.readable } =
                BTreeSet::deserialize(&group["resources"]).ok()?;
            ring.keys.clear();
            for key in each(&group["providers"][usize::from(!writes)][PROVIDER]["keys"]) {
                let number = key["name"].as_str()?.strip_prefix("key")?.parse().ok()?;
                ring.keys.push(number);
                secrets.insert(number, key["secret"].as_str()?.to_owned());
            }
        }
        let is_ours = ring.document(|key| secrets.get(&key).cloned().unwrap_or_default()) == document;
        (is_ours && !ring.keys.is_empty()).then_some((ring, secrets))
    }

    /// Prints the path of each value in that range of etcd keys, followed by the value's first bytes if it is
    /// encrypted.
    pub fn probe([start, end]: [String; 2]) -> Script {
        Records::script().set("START", start).set("END", end).include(template!("probe/encrypted.sh"))
    }

    /// Fails unless the output of `probe` shows that all `resources` are encrypted, and that no object uses a key other
    /// than `key`.
    pub fn confirm(records: &Records, key: &str, prefix: &str, resources: &BTreeSet<String>) -> Result<()> {
        ensure!(records.has("end"), "etcd's answer is incomplete");
        let decoded =
            |text: &str| anyhow::Ok(String::from_utf8_lossy(&BASE64_STANDARD.decode(text.trim())?).into_owned());
        let lines = records.text("stored").lines().map(|line| line.split_once(' ').unwrap_or((line, "")));
        let stored = lines.map(|(path, start)| Ok((decoded(path)?, decoded(start)?))).collect::<Result<Vec<_>>>()?;
        let refuse = |paths: Vec<&str>, what: &str| {
            ensure!(
                paths.is_empty(),
                "{} objects {what}, among them {}",
                paths.len(),
                paths[..paths.len().min(10)].join(", ")
            );
            Ok(())
        };
        for resource in resources {
            let dirs = directories(resource).map(|dir| format!("{prefix}{dir}/"));
            let own = Vec::from_iter(stored.iter().filter(|(path, _)| dirs.iter().any(|dir| path.starts_with(dir))));
            let listed = records.text(&format!("count {resource}"));
            ensure!(!own.is_empty() || listed == "0", "the API has {resource}, and none is under {} in etcd", dirs[0]);
            refuse(
                own.iter().filter(|(_, start)| start.is_empty()).map(|(path, _)| path.as_str()).collect(),
                "are stored unencrypted",
            )?;
        }
        let ours = format!("k8s:enc:{PROVIDER}:v1:{key}:");
        let others = stored.iter().filter(|(_, start)| !start.is_empty() && !start.starts_with(&ours));
        refuse(others.map(|(path, _)| path.as_str()).collect(), "still need another key")
    }
}

/// The etcd directories in which a resource may be stored. Most built-in resources are stored under their name, without
/// a group.
fn directories(resource: &str) -> [String; 2] {
    const RENAMED: [(&str, &str); 5] = [
        ("services", "services/specs"),
        ("endpoints", "services/endpoints"),
        ("nodes", "minions"),
        ("replicationcontrollers", "controllers"),
        ("ingresses", "ingress"),
    ];
    let (name, group) = resource.split_once('.').unwrap_or((resource, ""));
    let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
    let bare = RENAMED.iter().find(|(own, _)| *own == name).map_or(name, |(_, dir)| dir);
    let in_its_group = format!("{group}/{name}");
    [if is_built_in { bare.into() } else { in_its_group.clone() }, in_its_group]
}

impl HostFacts {
    /// The host's key ring, and each key's secret.
    pub fn key_ring(&self) -> Option<(KeyRing, BTreeMap<u32, String>)> {
        KeyRing::parse(self.content(ENCRYPTION_FILE)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn confirm(stored: &[(&str, &str)], rest: &str) -> String {
        let line = |(path, key): &(&str, &str)| {
            let start = if key.is_empty() { String::new() } else { format!("k8s:enc:secretbox:v1:{key}:") };
            format!("{} {}\n", BASE64_STANDARD.encode(format!("/registry/{path}")), BASE64_STANDARD.encode(start))
        };
        let records =
            Records::parse(format!("\0stored\0{}{rest}", stored.iter().map(line).collect::<String>()).as_bytes());
        let verdict = KeyRing::confirm(&records, "key1", "/registry/", &["secrets".to_owned()].into());
        verdict.err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn only_data_that_is_all_under_the_new_key_is_confirmed() {
        let (end, good) = ("\0end\0yes", ("secrets/a", "key1"));
        assert_eq!(confirm(&[good, ("pods/a", "")], end), "");
        assert!(confirm(&[good, ("pods/b", "key12")], end).ends_with("another key, among them /registry/pods/b"));
        assert!(confirm(&[good, ("secrets/b", "")], end).ends_with("unencrypted, among them /registry/secrets/b"));
        assert!(
            confirm(&[("pods/a", "")], &format!("\0count secrets\x003{end}"))
                .starts_with("the API has secrets, and none")
        );
        assert_eq!(confirm(&[("pods/a", "")], &format!("\0count secrets\x000{end}")), "");
        assert_eq!(confirm(&[good], ""), "etcd's answer is incomplete");
    }
}
