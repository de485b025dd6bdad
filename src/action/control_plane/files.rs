//! The files that the static pods read when they start: policies, encryption keys, and the user's own.

use super::encryption::Encryption;
use crate::action::Target;
use crate::action::host::files;
use crate::facts::{Facts, marks};
use crate::manifest::StaticPod;
use crate::model::POLICY_DIR;
use crate::plan::{Step, Write};
use crate::support::yaml;

/// Writes the files that differ. On a node that has joined, a restart must follow.
pub fn write(target: Target<'_>, facts: &Facts) -> Vec<Step> {
    [of_the_api_server(target, facts), files::for_static_pods(target)].concat()
}

/// The components that must restart to read their changed files.
pub fn readers(target: Target<'_>, facts: &Facts) -> Vec<&'static str> {
    let has_new = !of_the_api_server(target, facts).is_empty();
    let is_due = |name: &&str| *name == "kube-apiserver" && has_new || files::is_changed_for(target, name);
    let unloaded = unloaded(target);
    StaticPod::COMPONENTS.into_iter().filter(|name| is_due(name) || unloaded.contains(name)).collect()
}

/// The components whose files an earlier run may have written without a restart. Any restart clears that marker.
pub fn unloaded(target: Target<'_>) -> Vec<&'static str> {
    let may_read = |name: &&str| *name == "kube-apiserver" || files::is_any_for(target, name);
    StaticPod::COMPONENTS
        .into_iter()
        .filter(|name| target.host.needs_reload(marks::POLICIES) && may_read(name))
        .collect()
}

fn of_the_api_server(target: Target<'_>, facts: &Facts) -> Vec<Step> {
    if !target.node.control_plane {
        return Vec::new();
    }
    let policies = target.cluster.policies.files.iter().filter_map(|(name, content)| {
        let file = Write::new(format!("{POLICY_DIR}/{name}"), yaml::emit(&content.clone().into()));
        target.write(Write { marker: target.host.is_member().then(|| marks::pending(marks::POLICIES)), ..file })
    });
    policies.chain(Encryption::of(target.cluster, facts).and_then(|it| it.first_file(target))).collect()
}
