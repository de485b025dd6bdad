//! etcd's health and membership.

pub mod backup;
pub mod restore;

use super::{Target, with_clients};
use crate::facts::Member;
use crate::plan::Step;
use crate::support::shell::{Script, template};

const FIX: &str = "see /var/log/pods/kube-system_etcd-* on that member, and that ports 2379 and 2380 are open between \
                   control-plane nodes";

pub fn is_healthy(on: Target<'_>) -> Step {
    let script = with_clients().include(template!("cluster/etcd-healthy.sh"));
    Step::wait("every etcd member votes and is healthy", on.name(), 180, script).fix(FIX)
}

pub fn keeps_quorum<'a>(api_node: Target<'_>, staying: impl Iterator<Item = &'a Member>) -> Step {
    let urls =
        staying.filter(|member| !member.learner).map(|member| member.client_urls.first().map_or("", String::as_str));
    let script = membership().command(["keep_quorum"].into_iter().chain(urls));
    Step::wait("the etcd members that stay are a healthy majority", api_node.name(), 120, script).fix(FIX)
}

pub fn remove_member(api_node: Target<'_>, member: &Member) -> Step {
    let script = membership().command(["remove_member", &member.id]);
    api_node.run(format!("Remove the etcd member at {}", member.peer_urls.join(", ")), script).fix(FIX)
}

pub fn hand_over(leaving: Target<'_>, heir: &Member) -> Step {
    leaving.run(
        format!("Hand etcd's lead to {}, if it is here", heir.name),
        membership().command(["hand_over_to", &heir.id]),
    )
}

fn membership() -> Script {
    with_clients().include(template!("cluster/etcd-members.sh"))
}
