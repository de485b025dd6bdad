//! The address that the API endpoint's name resolves to.

use std::net::IpAddr;

use crate::action::{Target, with_clients};
use crate::model::{Cluster, Route};
use crate::plan::Step;

pub fn leads_to(cluster: &Cluster) -> Option<IpAddr> {
    match cluster.endpoint.route {
        Route::Given(ip) | Route::VirtualIp(ip) | Route::Balancer(ip) | Route::Local(ip) => Some(ip),
        Route::Unmanaged => None,
    }
}

/// Uses credentials on a control-plane node, so the check works even if anonymous requests are refused.
pub fn answers(api_node: Target<'_>) -> Step {
    let script = with_clients().command(["kubectl", "get", "--raw", "/readyz", "--request-timeout=3s"]);
    Step::wait(format!("the API answers at {}", api_node.cluster.endpoint.address), api_node.name(), 120, script)
        .fix("check that the balancer forwards that port to the control-plane nodes")
}
