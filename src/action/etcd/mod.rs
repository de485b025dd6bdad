//! etcd's health, membership and data.

pub mod backup;
pub mod refound;
pub mod restore;

use super::{Target, with_clients};
use crate::facts::{Member, Membership};
use crate::plan::{Step, Task, Transition};
use crate::support::shell::{Script, template};

const FIX: &str = "see /var/log/pods/kube-system_etcd-* on that member, and that ports 2379 and 2380 are open between \
                   control-plane nodes";

pub fn is_healthy(on: Target<'_>) -> Step {
    let title = "Wait until every etcd member votes and is healthy";
    Step::fetch(title, on.name(), 180, Membership::probe(), Task::CheckEtcd).fix(FIX)
}

pub fn keeps_quorum(on: Target<'_>, without: Vec<String>) -> Step {
    let title = "Wait until the etcd members that stay are a healthy majority";
    Step::fetch(title, on.name(), 120, Membership::probe(), Task::CheckQuorum { without }).fix(FIX)
}

pub fn remove_member(api_node: Target<'_>, member: &Member) -> Step {
    api_node
        .run(format!("Remove the etcd member {member}"), membership().command(["remove_member", &member.id]))
        .fix(FIX)
        .destroys("its etcd member")
        .leaves(Transition::MemberRemoved(member.id.clone()))
}

pub fn hand_over(leaving: Target<'_>, heir: &Member) -> Step {
    leaving.run(format!("Hand etcd's lead to {heir}, if it is here"), membership().command(["hand_over_to", &heir.id]))
}

fn membership() -> Script {
    with_clients().include(template!("cluster/etcd-members.sh"))
}
