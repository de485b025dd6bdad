//! etcd's health and membership.

use super::{Target, with_clients};
use crate::facts::Member;
use crate::plan::Step;
use crate::shell::template;

pub fn is_healthy(on: Target<'_>) -> Step {
    let script = with_clients().include(template!("cluster/etcd-healthy.sh"));
    Step::wait("every etcd member votes and is healthy", on.name(), 180, script)
        .fix("see /var/log/pods/kube-system_etcd-* on that member, and that ports 2379 and 2380 are open between control-plane nodes")
}

/// etcd itself refuses a removal that would cost the quorum.
pub fn remove_member(driver: Target<'_>, member: &Member) -> Step {
    let request = serde_json::json!({ "ID": member.id }).to_string();
    let script = with_clients().command(["etcd", "/v3/cluster/member/remove", &request]);
    driver.run(format!("Remove the etcd member at {}", member.peer_urls.join(", ")), script)
}
