//! The inventory's JSON Schema. The section readers record what they accept while they read specimen.yaml, so the
//! schema cannot drift from the code.

use std::cell::RefCell;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::yaml::field::Notes;
use super::yaml::shape::ANY;
use super::{Inventory, InventoryErrors, Live, enrich};
use crate::support::yaml::tree::Step;

/// An inventory with an item in every list, and the key [`ANY`] in every map whose keys the user chooses.
pub const SPECIMEN: &str = include_str!("specimen.yaml");
pub fn schema() -> Result<Value, InventoryErrors> {
    let (specimen, notes) = (
        Inventory::parse(Path::new("specimen.yaml"), SPECIMEN.as_bytes())?,
        Notes { shape: Some(RefCell::default()), ..Notes::default() },
    );
    // The files that the specimen names do not exist. The readers report that and go on, so the errors can be ignored.
    let _ = enrich::cluster(&specimen, specimen.tree.clone(), &Live::default(), &notes);
    let mut root = notes.shape.unwrap_or_default().into_inner();
    let with_steps = root.at(&[Step::Key("plugins")]).children.shift_remove("with-steps").unwrap_or_default();
    let plugin = root.at(&[Step::Key("plugins"), Step::Key(ANY)]);
    plugin.is_closed = false;
    plugin.children.extend(with_steps.children.into_iter().filter(|(key, _)| key == "installation"));
    let mut schema = Map::from_iter([
        ("$schema".to_owned(), "http://json-schema.org/draft-07/schema#".into()),
        ("title".to_owned(), "kubelift's cluster.yaml".into()),
        ("required".to_owned(), json!(["cluster_name", "nodes"])),
    ]);
    crate::support::yaml::overlay(&mut schema, root.schema());
    Ok(schema.into())
}
