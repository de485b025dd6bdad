//! Copies files that the settings name from an existing node to a new node that lacks them. In a cluster that another
//! tool created, the inventory does not deliver these files.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::action::Target;
use crate::facts::{Facts, read_file};
use crate::manifest::references::{self, Reference};
use crate::model::{Cluster, HostFile, NodeName, Scope, Scoped};
use crate::procedure::checks::files::is_provided;
use crate::ssh::Fleet;
use crate::support::digest::Digest;
use crate::support::secrets::{FILE_SECRET_PREFIX, secret};

/// Adds the missing files to `services.files`, as secrets.
pub async fn add_files(cluster: &mut Cluster, facts: &Facts, fleet: &Fleet) -> Result<()> {
    let mut lacking = Vec::from_iter(lacking(cluster, facts));
    while let Some(((path, sibling), nodes)) = lacking.pop() {
        let is_provided = |target: Target<'_>| nodes.contains(target.name()) && is_provided(target, &path);
        if Target::all(cluster, facts).any(is_provided) {
            continue;
        }
        let Some((mode, bytes)) = read_file(fleet, &sibling, &path).await? else { continue };
        for reference in references::of(&path, &serde_yaml::from_slice(&bytes).unwrap_or_default()) {
            if let Reference::File(inner) = reference {
                lacking.push(((inner, sibling.clone()), nodes.clone()));
            }
        }
        let name = format!("{FILE_SECRET_PREFIX}of-{sibling}-{}", cluster.files.len());
        cluster.secrets.insert(name.clone(), BASE64_STANDARD.encode(&bytes));
        let item = HostFile { path, content: secret(&name), is_base64: true, mode, digest: Digest::of(&bytes) };
        cluster.files.push(Scoped { scope: Scope { nodes: nodes.into_iter().collect(), ..Scope::default() }, item });
    }
    Ok(())
}

/// The nodes that lack a file, by its path and the first member that has it.
fn lacking(cluster: &Cluster, facts: &Facts) -> BTreeMap<(String, NodeName), Vec<NodeName>> {
    let mut lacking = BTreeMap::<_, Vec<NodeName>>::new();
    for target in Target::all(cluster, facts).filter(|target| !target.host.is_member() && facts.api.is_some()) {
        let shared = target.node.select(&cluster.kubernetes.named_files).filter(|file| file.is_shared);
        for file in
            shared.filter(|file| target.host.stamps.get(&file.path) == Some(&None) && !is_provided(target, &file.path))
        {
            let has_it = |other: &Target<'_>| {
                other.host.is_member() && matches!(other.host.stamps.get(&file.path), Some(Some(_)))
            };
            if let Some(sibling) = Target::all(cluster, facts).find(has_it) {
                lacking.entry((file.path.clone(), sibling.name().clone())).or_default().push(target.name().clone());
            }
        }
    }
    lacking
}
