//! The placement with which existing Jobs and bare Pods were created. The API does not allow it to change.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::manifest::{each_object, take};

const FIELDS: [&str; 5] = ["affinity", "nodeSelector", "tolerations", "schedulerName", "nodeName"];

/// By kind, namespace and name.
#[derive(Debug, Clone, Default)]
pub struct Placements(BTreeMap<[String; 3], Placement>);

type Placement = [Value; FIELDS.len()];

impl Placements {
    pub fn in_manifest(manifest: &str) -> Self {
        let objects = each_object(manifest).into_iter().flatten();
        Self(objects.filter_map(|object| Some((key(&object), placement(&object)?))).collect())
    }

    /// If the object exists with another placement, restores that placement and returns a warning.
    pub fn keep(&self, object: &mut Value) -> Option<String> {
        let wanted = placement(object)?;
        let present = self.0.get(&key(object)).filter(|present| **present != wanted)?;
        let pod = object.pointer_mut(pod_spec(object)?)?;
        for (field, value) in FIELDS.into_iter().zip(present) {
            if value.is_null() { drop(take(pod, field)) } else { pod[field] = value.clone() }
        }
        Some("it keeps the placement with which it was made, because the placement of a Job or Pod is immutable".into())
    }

    /// A warning that the placement changed, for when it is unknown whether the object exists already.
    pub fn caution(before: &Value, after: &Value) -> Option<String> {
        (placement(before) != placement(after))
            .then(|| "its placement cannot change once it is made; if it exists, delete it before applying this".into())
    }
}

fn key(object: &Value) -> [String; 3] {
    [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]].map(Value::to_string)
}

fn placement(object: &Value) -> Option<Placement> {
    let pod = object.pointer(pod_spec(object)?).filter(|pod| pod.is_object())?;
    Some(FIELDS.map(|field| pod[field].clone()))
}

/// Helm hooks are exempt, because Helm recreates them each time.
fn pod_spec(object: &Value) -> Option<&'static str> {
    match (object["apiVersion"].as_str()?, object["kind"].as_str()?) {
        _ if object["metadata"]["annotations"]["helm.sh/hook"].is_string() => None,
        ("batch/v1", "Job") => Some("/spec/template/spec"),
        ("v1", "Pod") => Some("/spec"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_job_that_exists_keeps_its_placement() {
        let job = |name: &str, pod: Value| json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": name }, "spec": { "template": { "spec": pod } } });
        let (old, new) = (json!({ "schedulerName": "own" }), json!({ "nodeSelector": { "pool": "a" } }));
        let placed = Placements::in_manifest(&job("made", old.clone()).to_string());
        let (mut made, mut fresh) = (job("made", new.clone()), job("fresh", new.clone()));
        assert!(placed.keep(&mut made).is_some() && placed.keep(&mut fresh).is_none());
        assert_eq!((made, fresh), (job("made", old), job("fresh", new)));
    }
}
