//! Where the API endpoint's name leads: a managed block in /etc/hosts.

use std::net::IpAddr;

use super::{Target, with_clients};
use crate::inventory::{Cluster, Route};
use crate::plan::{Step, Write};
use crate::shell::{Script, template};

const RESTORE: &str = "/etc/kubelift/restore-hosts.sh";

pub fn leads_to(cluster: &Cluster) -> Option<IpAddr> {
    match cluster.endpoint.route {
        Route::Given(ip) | Route::VirtualIp(ip) | Route::Balancer(ip) | Route::Local(ip) => Some(ip),
        Route::Unmanaged => None,
    }
}

pub fn hosts_block(target: Target<'_>) -> Vec<Step> {
    let Some(address) = leads_to(target.cluster).filter(|_| target.node.runs_kubernetes()) else { return Vec::new() };
    let block = format!("# BEGIN kubelift\n{address} {}\n# END kubelift\n", target.cluster.endpoint.address.host);
    let absent = !target.host.content("/etc/hosts").is_some_and(|hosts| hosts.contains(&block));
    let files = [Write::new("/etc/kubelift/hosts", block), Write::new(RESTORE, template!("files/restore-hosts.sh"))];
    let title = format!("Point {} at {address} in /etc/hosts", target.cluster.endpoint.address.host);
    target.configure("hosts", files, absent, &title, Script::new().command(["sh", RESTORE]))
}

/// Asked with credentials on a control-plane node, so it holds also where anonymous requests are refused.
pub fn answers(driver: Target<'_>) -> Step {
    let script = with_clients().command(["kubectl", "get", "--raw", "/readyz", "--request-timeout=3s"]);
    Step::wait(format!("the API answers at {}", driver.cluster.endpoint.address), driver.name(), 120, script)
        .fix("check that the balancer forwards that port to the control-plane nodes")
}
