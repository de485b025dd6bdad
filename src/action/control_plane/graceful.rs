//! Graceful restarts for the API servers of a cluster that another tool has made.

use super::kubeadm_config::{self, PATCHES};
use super::static_pods;
use crate::action::Target;
use crate::plan::{Step, Write};

const WATCHES: (&str, &str) = ("shutdown-watch-termination-grace-period", "2s");

/// Adds the two graceful-shutdown flags as a patch, so they arrive with the API server's next manifest and need no
/// restart of their own. A control plane gets the patch if the operator `asks`, or if another control plane has it.
pub fn patch(target: Target<'_>, asks: bool) -> Option<Step> {
    let path = format!("{PATCHES}/kube-apiserver-graceful+json.yaml");
    let mut masters = target.cluster.masters().filter_map(|node| target.facts.hosts.get(&node.name));
    let is_due =
        asks && !static_pods::shuts_down_gracefully(target) || masters.any(|host| host.content(&path).is_some());
    let flags = [("shutdown-delay-duration", target.cluster.endpoint.shutdown_delay()), WATCHES];
    let content = kubeadm_config::appending(flags.into_iter());
    (target.node.control_plane && is_due).then(|| target.write(Write::new(path, content)))?
}
