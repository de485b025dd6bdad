//! Pure functions of Kubernetes objects.

pub mod removed_apis;
pub mod selector;
mod static_pod;

pub use static_pod::StaticPod;

/// The `apiVersion`, `kind` and name of each object in a stream of YAML documents.
pub fn identities(stream: &str) -> Vec<(String, String, String)> {
    // Each document is read alone, so that one which is not YAML hides no other.
    let mut documents = vec![String::new()];
    for line in stream.lines() {
        match documents.last_mut() {
            Some(document) if line != "---" && !line.starts_with("--- ") => *document += &format!("{line}\n"),
            _ => documents.push(String::new()),
        }
    }
    let objects = documents.iter().filter_map(|document| serde_yaml::from_str::<serde_json::Value>(document).ok());
    let objects = objects.flat_map(|object| object["items"].as_array().cloned().unwrap_or_else(|| vec![object]));
    let identity = |object: serde_json::Value| {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        Some((object["apiVersion"].as_str()?.to_owned(), object["kind"].as_str()?.to_owned(), name.to_owned()))
    };
    objects.filter_map(identity).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_objects_in_lists_and_past_a_broken_document() {
        let stream = "---\n# empty\n---\n{ broken\n--- # next\r\napiVersion: \"a/v1\"\r\nkind: A\r\nmetadata: {name: x}\r\n---\n\
                      apiVersion: v1\nkind: List\nitems: [{apiVersion: b/v1, kind: B, metadata: {name: y}}]\n";
        let expected = [("a/v1", "A", "x"), ("b/v1", "B", "y")].map(|(a, b, c)| (a.into(), b.into(), c.into()));
        assert_eq!(super::identities(stream), expected);
    }
}
