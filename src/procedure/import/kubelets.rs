//! The kubelets' shared settings, and where each differs.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::Import;
use crate::action::Target;
use crate::action::control_plane::kubeadm_config::{self, PATCHES};
use crate::action::host::kubelet;
use crate::facts::Installation;
use crate::manifest::settings::{lacking, plain};
use crate::model::{NodeName, Passthrough};

/// Settings that differ on each node, set by its flags or by kubeadm.
const PER_NODE_SETTINGS: [&str; 7] = [
    "address",
    "containerRuntimeEndpoint",
    "providerID",
    "registerWithTaints",
    "resolvConf",
    "tlsCertFile",
    "tlsPrivateKeyFile",
];

/// Returns the shared settings, and the patches for the nodes that differ.
pub fn settings(import: &Import<'_>, target: Target<'_>, installation: &Installation) -> (Passthrough, Vec<Value>) {
    let (present, is_kubeadms) =
        (plain(&kubelet::settings(target)), kubelet::settings_file(target) == kubelet::SETTINGS);
    let mut shared = if is_kubeadms { plain(&import.api.kubelet) } else { present.clone() };
    shared.retain(|key, value| match key.as_str() {
        "resolvConf" => kubelet::RESOLVERS.iter().all(|path| value != path),
        "address" => is_kubeadms,
        key => key != "containerRuntimeEndpoint",
    });
    // The operator's own patches stay on the hosts and still apply, so their keys are not imported.
    let patches = kubeadm_config::all_patches(target);
    let patches = patches.iter().filter(|(path, _)| path.starts_with(&format!("{PATCHES}/kubeletconfiguration")));
    let patched: String = patches.map(|(_, patch)| patch.as_str()).collect();
    let is_compared = |key: &String| !PER_NODE_SETTINGS.contains(&key.as_str()) && !patched.contains(key.as_str());
    let own = Passthrough::from_iter(
        present.into_iter().filter(|(key, value)| is_compared(key) && shared.get(key) != Some(value)),
    );

    let (mut nodes, unknown) = (IndexMap::<String, (Passthrough, Vec<&NodeName>)>::new(), Passthrough::new());
    let here = installation.kubelets.get(import.node).unwrap_or(&unknown);
    let minor = |name: &NodeName| import.api.nodes.get(name).and_then(|node| node.kubelet).map(|version| version.minor);
    // Compare only kubelets of the same minor, because the defaults differ between minors.
    for (name, there) in
        installation.kubelets.iter().filter(|(name, _)| !here.is_empty() && minor(name) == minor(import.node))
    {
        let differing = |(key, value): (&String, &Value)| {
            let is_shared = |shared: &Value| {
                lacking(&[(key.clone(), shared.clone())].into_iter().collect(), &json!(there)).is_empty()
            };
            let value = match (here.get(key) == Some(value), own.get(key)) {
                (true, own) => own?,
                // The other node has the shared value, which only this node overrides.
                (false, Some(_)) if shared.get(key).is_none_or(is_shared) => return None,
                (false, _) => value,
            };
            Some((key.clone(), value.clone()))
        };
        let patch = Passthrough::from_iter(there.iter().filter(|(key, _)| is_compared(key)).filter_map(differing));
        nodes.entry(json!(patch).to_string()).or_insert((patch, Vec::new())).1.push(name);
    }
    let patches = nodes.into_values().filter(|(patch, _)| !patch.is_empty());
    (shared, patches.map(|(patch, nodes)| json!({ "nodes": nodes, "patch": patch })).collect())
}
