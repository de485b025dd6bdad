//! `'<<': replace` in a section turns off kubelift's defaults for that section, so that an existing cluster can keep
//! its configuration.

use serde_json::Value;

use crate::support::yaml::tree::Tree;

pub const MARKER: (&str, &str) = ("<<", "replace");
/// The sections that take the marker, each with the defaults that stay because kubeadm has them too or they are
/// required.
const SECTIONS: [(&[&str], &[&str]); 4] = [
    (&["services", "kubeadm", "networking"], &["serviceSubnet", "dnsDomain"]),
    (&["services", "kubeadm", "apiServer"], &[]),
    (&["services", "kubeadm_kubelet"], &["apiVersion", "kind", "cgroupDriver"]),
    (&["services", "cri", "containerdConfig"], &[]),
];

/// Removes the defaults of each marked section, and returns the paths of those sections.
pub fn apply(user: &Tree, defaults: &mut Tree) -> Vec<&'static [&'static str]> {
    let marked = Vec::from_iter(SECTIONS.into_iter().filter(|(path, _)| is_marked(user.find(path))));
    for (path, kept) in &marked {
        defaults
            .entries_mut(path)
            .into_iter()
            .for_each(|entries| entries.retain(|key, _| kept.contains(&key.as_str())));
    }
    marked.into_iter().map(|(path, _)| path).collect()
}

pub fn unmark(user: &mut Tree, path: &[&str]) {
    user.entries_mut(path).into_iter().for_each(|entries| _ = entries.shift_remove(MARKER.0));
}

pub fn is_marked(section: &Tree) -> bool {
    section.get(MARKER.0).as_text() == Some(MARKER.1)
}

/// Puts the marker back, so that the finalized inventory still describes the same cluster.
pub fn mark(finalized: &mut Value, path: &[&str]) {
    if let Some(Value::Object(section)) = finalized.pointer_mut(&format!("/{}", path.join("/"))) {
        section.shift_insert(0, MARKER.0.into(), MARKER.1.into());
    }
}
