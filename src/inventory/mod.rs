//! Reads an inventory and enriches it into a typed [`Cluster`]. Nothing here connects anywhere.

mod components;
mod enrich;
mod live;
mod procedure;
mod replaced;
mod schema;
mod sections;
mod yaml;

use std::path::{Path, PathBuf};

pub use crate::support::yaml::error::InventoryErrors;
pub use components::STATIC_PODS;
pub use enrich::{default_version, lacking_measures, official_downloads};
pub use live::{FIXED, Live, Stored, fixed_values};
pub use procedure::UpgradeProcedure;
pub use replaced::MARKER as REPLACE;
#[cfg(test)]
pub use schema::SPECIMEN;
pub use schema::schema;
pub use sections::ingress::{NGINX, preset_chart};
pub use sections::packages::matches as package_matches;
pub use yaml::origins::{Origin, Source};

pub use yaml::template::escape as escape_templates;

use crate::support::text;
use crate::support::yaml::error::InventoryError;
use crate::support::yaml::parse;
use crate::support::yaml::tree::{self, Tree};
use yaml::field::Notes;
use yaml::{edit, encoding, origins};

use crate::model::{Cluster, Version};

const VERSION_PATH: [&str; 3] = ["services", "kubeadm", "kubernetesVersion"];

/// An inventory file that is well-formed YAML. [`Inventory::enrich`] checks what it says.
#[derive(Debug, Clone)]
pub struct Inventory {
    path: PathBuf,
    dir: PathBuf,
    bytes: Vec<u8>,

    text: String,
    tree: Tree,
}

/// Any text file, in the encodings and up to the size that an inventory may have. `-` is the standard input.
pub fn read_text(path: &Path) -> Result<String, InventoryErrors> {
    let bytes = if path == "-" { encoding::read_from(path, Ok(std::io::stdin())) } else { encoding::read(path) }?;
    encoding::decode(path, &bytes)
}

impl Inventory {
    pub fn read(path: &Path) -> Result<Inventory, InventoryErrors> {
        Inventory::parse(path, &encoding::read(path)?)
    }

    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Inventory, InventoryErrors> {
        let text = encoding::decode(path, bytes)?;
        let tree = parse::document(path, &text)?;
        let mut dir = std::path::absolute(path).map_err(|error| {
            InventoryError::in_file(None, format!("cannot find its directory: {error}")).alone(path)
        })?;
        dir.pop();
        Ok(Inventory { path: path.to_owned(), dir, bytes: bytes.to_vec(), text, tree })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Absolute. Relative paths in the file start here.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Decoded, without a byte order mark.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The file's bytes, before decoding.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn sets_version(&self) -> bool {
        self.sets(&VERSION_PATH)
    }

    pub fn sets(&self, path: &[&str]) -> bool {
        !self.tree.find(path).is_null()
    }

    pub fn enrich(&self, live: &Live) -> Result<Cluster, InventoryErrors> {
        enrich::cluster(self, self.tree.clone(), live, &Notes::default())
    }

    /// Enriches as for a new cluster, and also refuses values with which the pod network could not start. `enrich`
    /// accepts such values, because they must not block a backup or a reset; there, the plan refuses them.
    pub fn validate(&self) -> Result<Cluster, InventoryErrors> {
        enrich::cluster(self, self.tree.clone(), &Live::default(), &Notes { is_strict: true, ..Notes::default() })
    }

    /// The origin of each value of the finalized inventory, in the order of that inventory.
    pub fn origins(&self, cluster: &Cluster) -> Result<Vec<Origin>, InventoryErrors> {
        Ok(origins::of(&cluster.finalized, &enrich::merged(self, self.tree.clone(), &Live::default())?.tree))
    }

    /// Enriches as if the file named `version`.
    pub fn enrich_at(&self, live: &Live, version: Version) -> Result<Cluster, InventoryErrors> {
        let mut tree = self.tree.clone();
        tree.set(&VERSION_PATH, Tree::text(version));
        enrich::cluster(self, tree, live, &Notes::default())
    }

    /// Enriches as if the nodes at these positions were not listed. Errors keep the line numbers of the unedited file.
    pub fn enrich_without(&self, positions: &[usize]) -> Result<Cluster, InventoryErrors> {
        let mut tree = self.tree.clone();
        if let Some(Tree { kind: tree::Kind::List(nodes), .. }) =
            tree.entries_mut(&[]).and_then(|it| it.get_mut("nodes"))
        {
            let listed = std::mem::take(nodes).into_iter().filter(|node| !node.is_null()).enumerate();
            nodes.extend(listed.filter(|(at, _)| !positions.contains(at)).map(|(_, node)| node));
        }
        enrich::cluster(self, tree, &Live::default(), &Notes::default())
    }

    /// The same file, in which nothing but the Kubernetes version differs.
    pub fn with_version(&self, version: Version) -> Result<Inventory, InventoryErrors> {
        self.with(&VERSION_PATH, &version.to_string())
    }

    /// The same file without one node. `position` is the node's index in the enriched cluster, which skips empty items.
    pub fn without_node(&self, position: usize) -> Result<Inventory, InventoryErrors> {
        let tree::Kind::List(items) = &self.tree.get("nodes").kind else {
            let problem = "the list of nodes comes from a template; write it out, then run the command again";
            return Err(InventoryError::in_file(self.tree.get("nodes").line(), problem).alone(&self.path));
        };
        let index = (0..items.len()).filter(|index| !items[*index].is_null()).nth(position).unwrap_or(usize::MAX);
        let edited = edit::remove(&self.path, &self.text, &self.tree, "nodes", index)?;
        Inventory::parse(&self.path, &text::encode_like(&self.bytes, &edited))
    }

    /// The same file with one value set to `word`, which must need no quotes.
    pub fn with(&self, path: &[&str], word: &str) -> Result<Inventory, InventoryErrors> {
        let edited = edit::set(&self.path, &self.text, &self.tree, path, word)?;
        Inventory::parse(&self.path, &text::encode_like(&self.bytes, &edited))
    }
}
