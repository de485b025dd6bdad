//! Reads an inventory and enriches it into a typed [`Cluster`]. Nothing here connects anywhere.

mod accounts;
mod addons;
mod balancing;
mod cilium;
mod cluster;
mod cni;
mod containerd;
mod coredns;
mod downloads;
mod edit;
mod encoding;
mod endpoint;
mod enrich;
mod field;
mod files;
mod hosts;
mod ingress;
mod kernel;
mod kubeadm;
mod labels;
mod live;
mod merge;
mod mistake;
mod names;
mod network;
mod nodes;
mod origins;
mod packages;
mod parse;
mod policies;
mod preflight;
mod procedure;
mod registry;
mod scheduling;
mod schema;
mod scope;
mod secrets;
mod steps;
mod template;
mod tree;
mod version;

use std::path::{Path, PathBuf};

pub use balancing::{Balancing, Daemon};
pub use cluster::*;
pub use cni::{Cilium, Cni, CniChart, LiveNetwork, Network};
pub use coredns::Dns;
pub use enrich::default_version;
pub use hosts::{Clock, HostSettings, Resolver};
pub use ingress::NGINX;
pub use labels::Taint;
pub use live::{FIXED, Live, fixed_values};
pub use mistake::{Invalid, Mistakes};
pub use names::{Host, HostPort, NodeName};
pub use origins::{Origin, Source};
pub use packages::matches as package_matches;
pub use parse::object as read_object;
pub use policies::{POLICY_FOLDER, Policies};
pub use preflight::IgnoredChecks;
pub use procedure::UpgradeProcedure;
#[cfg(test)]
pub use schema::SPECIMEN;
pub use schema::schema;
pub use steps::{Apply, Plugin, PluginFile, PluginStep};
pub use template::escape as escape_templates;
pub use version::Version;

use encoding::Encoding;
use field::Notes;
use mistake::Mistake;
use tree::Tree;

const VERSION_PATH: [&str; 3] = ["services", "kubeadm", "kubernetesVersion"];

/// An inventory file that is well-formed YAML. [`Inventory::enrich`] checks what it says.
#[derive(Debug, Clone)]
pub struct Inventory {
    path: PathBuf,
    folder: PathBuf,
    bytes: Vec<u8>,
    encoding: Encoding,
    text: String,
    tree: Tree,
}

/// Any text file, in the encodings and up to the size that an inventory may have. `-` is the standard input.
pub fn read_text(path: &Path) -> Result<String, Mistakes> {
    let bytes = if path == "-" { encoding::read_from(path, Ok(std::io::stdin())) } else { encoding::read(path) }?;
    Ok(encoding::decode(path, &bytes)?.0)
}

impl Inventory {
    pub fn read(path: &Path) -> Result<Inventory, Mistakes> {
        Inventory::parse(path, &encoding::read(path)?)
    }

    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Inventory, Mistakes> {
        let (text, encoding) = encoding::decode(path, bytes)?;
        let tree = parse::document(path, &text)?;
        let mut folder = std::path::absolute(path)
            .map_err(|error| Mistake::in_file(None, format!("cannot find its folder: {error}")).alone(path))?;
        folder.pop();
        Ok(Inventory { path: path.to_owned(), folder, bytes: bytes.to_vec(), encoding, text, tree })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Absolute. Relative paths in the file start here.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Decoded, without a byte order mark.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// As stored.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn sets_version(&self) -> bool {
        self.sets(&VERSION_PATH)
    }

    pub fn sets(&self, path: &[&str]) -> bool {
        !self.tree.find(path).is_null()
    }

    pub fn enrich(&self, live: &Live) -> Result<Cluster, Mistakes> {
        enrich::cluster(self, self.tree.clone(), live, &Notes::default())
    }

    /// Enriches for a new cluster, and also refuses values that its pod network could not start with. Those must not
    /// stand in the way of a backup or a reset, so elsewhere it is the plans that refuse them.
    pub fn validate(&self) -> Result<Cluster, Mistakes> {
        enrich::cluster(self, self.tree.clone(), &Live::default(), &Notes { is_strict: true, ..Notes::default() })
    }

    /// Where each single value of the finalized inventory comes from, in its order.
    pub fn origins(&self, cluster: &Cluster) -> Result<Vec<Origin>, Mistakes> {
        Ok(origins::of(&cluster.finalized, &enrich::merged(self, self.tree.clone(), &Live::default())?.tree))
    }

    /// Enriches as if the file named `version`.
    pub fn enrich_at(&self, live: &Live, version: Version) -> Result<Cluster, Mistakes> {
        let mut tree = self.tree.clone();
        tree.set(&VERSION_PATH, Tree::text(version));
        enrich::cluster(self, tree, live, &Notes::default())
    }

    /// The same file, in which nothing but the Kubernetes version differs.
    pub fn with_version(&self, version: Version) -> Result<Inventory, Mistakes> {
        self.with(&VERSION_PATH, &version.to_string())
    }

    /// The same file without the node that stands at this place among `cluster`'s.
    pub fn without_node(&self, position: usize) -> Result<Inventory, Mistakes> {
        let tree::Kind::List(items) = &self.tree.get("nodes").kind else {
            let problem = "the list of nodes comes from a template; write it out, then run the command again";
            return Err(Mistake::in_file(self.tree.get("nodes").line(), problem).alone(&self.path));
        };
        let index = (0..items.len()).filter(|index| !items[*index].is_null()).nth(position).unwrap_or(usize::MAX);
        let edited = edit::remove(&self.path, &self.text, &self.tree, "nodes", index)?;
        Inventory::parse(&self.path, &self.encoding.encode(&edited))
    }

    /// The same file with one value set to `word`, which must need no quotes.
    pub fn with(&self, path: &[&str], word: &str) -> Result<Inventory, Mistakes> {
        let edited = edit::set(&self.path, &self.text, &self.tree, path, word)?;
        Inventory::parse(&self.path, &self.encoding.encode(&edited))
    }
}
