//! Records what the section readers accept at each path, and turns that into a JSON Schema.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::support::yaml::tree::Step;

pub const ANY: &str = "example";

/// Everything that a reader accepts at one path. A list and its items share a shape, because a single item may be
/// written in place of the list.
#[derive(Default)]
pub struct Shape {
    pub is_list: bool,
    pub is_map: bool,
    /// No keys other than those in `children` are accepted.
    pub is_closed: bool,
    pub is_unapplied: bool,
    pub scalar: Option<Value>,
    pub children: IndexMap<String, Shape>,
}

impl Shape {
    pub fn at(&mut self, path: &[Step]) -> &mut Shape {
        path.iter().fold(self, |shape, step| match step {
            Step::Key(key) => shape.children.entry((*key).to_owned()).or_default(),
            Step::Index(_) => shape,
        })
    }

    pub fn schema(&self) -> Value {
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
