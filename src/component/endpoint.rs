//! Where the API endpoint's name leads.

use std::net::IpAddr;

use super::{Target, with_clients};
use crate::inventory::{Cluster, Route};
use crate::plan::Step;

pub fn leads_to(cluster: &Cluster) -> Option<IpAddr> {
    match cluster.endpoint.route {
        Route::Given(ip) | Route::VirtualIp(ip) | Route::Balancer(ip) | Route::Local(ip) => Some(ip),
        Route::Unmanaged => None,
    }
}

/// Asked with credentials on a control-plane node, so it holds also where anonymous requests are refused.
pub fn answers(driver: Target<'_>) -> Step {
    let script = with_clients().command(["kubectl", "get", "--raw", "/readyz", "--request-timeout=3s"]);
    Step::wait(format!("the API answers at {}", driver.cluster.endpoint.address), driver.name(), 120, script)
        .fix("check that the balancer forwards that port to the control-plane nodes")
}
