//! The JSON Schema. The typed readers describe themselves while they read a specimen, so it cannot drift from them.

use std::cell::RefCell;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::field::Notes;
use super::tree::Step;
use super::{Inventory, Live, Mistakes, enrich};

/// It has an item in every list, and the key [`ANY`] in every map whose keys are the user's.
pub const SPECIMEN: &str = include_str!("specimen.yaml");
const ANY: &str = "example";

/// All that a reader takes at one place. A list's items share its shape, because one item may stand for the list.
#[derive(Default)]
pub struct Shape {
    pub is_list: bool,
    pub is_map: bool,
    /// It takes no keys but its children's.
    pub is_closed: bool,
    pub is_unapplied: bool,
    pub scalar: Option<Value>,
    children: IndexMap<String, Shape>,
}

pub fn schema() -> Result<Value, Mistakes> {
    let (specimen, notes) = (
        Inventory::parse(Path::new("specimen.yaml"), SPECIMEN.as_bytes())?,
        Notes { shape: Some(RefCell::default()), ..Notes::default() },
    );
    // The files that it names are not there, which stops no reader.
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
    crate::yaml::overlay(&mut schema, root.schema());
    Ok(schema.into())
}

impl Shape {
    pub fn at(&mut self, path: &[Step]) -> &mut Shape {
        path.iter().fold(self, |shape, step| match step {
            Step::Key(key) => shape.children.entry((*key).to_owned()).or_default(),
            Step::Index(_) => shape,
        })
    }

    fn schema(&self) -> Value {
        if self.is_unapplied {
            return json!({ "description": "A key of KubeMarine's, which kubelift accepts and does not apply" });
        }
        let mut schema = Map::new();
        let mut types = vec![json!("null")];
        if let Some(scalar) = &self.scalar {
            types.extend(["string", "number", "boolean"].map(Value::from));
            let others =
                [json!({ "type": "string", "pattern": "\\{[{%]" }), json!({ "type": ["null", "object", "array"] })];
            let is_any = *scalar == json!({});
            schema
                .extend((!is_any).then(|| ("anyOf".to_owned(), [scalar.clone()].into_iter().chain(others).collect())));
        }
        if self.is_map || self.scalar.is_none() && !self.children.is_empty() {
            let named =
                self.children.iter().filter(|(key, _)| *key != ANY).map(|(key, shape)| (key.clone(), shape.schema()));
            types.push("object".into());
            // A merge key, or a list's marker.
            schema.insert("properties".into(), named.chain([("<<".to_owned(), json!({}))]).collect());
            schema.insert(
                "additionalProperties".into(),
                self.children.get(ANY).map_or(json!(!self.is_closed), Shape::schema),
            );
        }
        if types.len() == 1 {
            return json!({});
        }
        schema.insert("type".into(), types.clone().into());
        if self.is_list {
            let marker = json!({ "type": "object", "required": ["<<"] });
            schema.insert("items".into(), json!({ "anyOf": [schema, marker] }));
            schema.insert("type".into(), types.into_iter().chain(["array".into()]).collect());
        }
        schema.into()
    }
}
