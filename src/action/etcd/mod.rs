//! etcd's health, membership and data.

pub mod backup;
pub mod rebuild;
pub mod restore;

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Target, with_clients};
use crate::facts::{Member, Membership};
use crate::model::{Node, api_server_flag};
use crate::plan::{Step, Task, Transition};
use crate::support::shell::{Script, template};

const FIX: &str = "see /var/log/pods/kube-system_etcd-* on that member, and check that ports 2379 and 2380 are open \
    between control-plane nodes";

pub fn is_healthy(on: Target<'_>) -> Step {
    let title = "Wait until every etcd member votes and is healthy";
    Step::fetch(title, on.name(), 180, Membership::probe(), Task::CheckEtcd).fix(if on.has_external_etcd() {
        "see that etcd member's log"
    } else {
        FIX
    })
}

/// Waits for a control plane that is joining. `seconds` has to cover that node's own wait for its turn.
pub fn votes(on: Target<'_>, node: &Node, seconds: u32) -> Step {
    let script = membership().command(["votes", &format!("https://{}", SocketAddr::new(node.internal_address, 2380))]);
    Step::wait(format!("the etcd member of {} votes", node.name), on.name(), seconds, script)
        .fix(FIX)
        .leaves(Transition::Votes(node.name.clone()))
}

pub const PREFIX_FLAG: &str = "etcd-prefix";

/// The prefix of the cluster's keys, from the API server's flag. It has one slash at each end, as in the API server.
pub fn prefix(flag: Option<&str>) -> String {
    let parts = flag.unwrap_or("registry").split('/').filter(|part| !part.is_empty());
    parts.fold("/".to_owned(), |prefix, part| format!("{prefix}{part}/"))
}

/// The start and end of the key range under `prefix`, in base64, as etcd's JSON gateway takes them.
pub fn key_range(prefix: &str) -> [String; 2] {
    ['/', '0'].map(|last| BASE64_STANDARD.encode(format!("{}{last}", prefix.trim_end_matches('/'))))
}

/// Checks that an external etcd is empty before a cluster is created on it. Old data would not work with new CAs.
pub fn holds_no_cluster(on: Target<'_>) -> Option<Step> {
    let (etcd, prefix) = (
        on.cluster.kubernetes.external_etcd()?,
        prefix(api_server_flag(&on.cluster.kubernetes.cluster_configuration, PREFIX_FLAG)),
    );
    let [start, end] = key_range(&prefix);
    let script = with_clients()
        .set("EXTERNAL_ETCD", etcd.endpoints.join(" "))
        .set("ETCD_CA", etcd.ca_file)
        .set("ETCD_CERTIFICATE", etcd.cert_file)
        .set("ETCD_KEY", etcd.key_file)
        .include(template!("cluster/empty-etcd.sh"))
        .command(["holds_no_cluster", &start, &end]);
    let fix = format!(
        "check services.kubeadm.etcd.external; if an earlier cluster's data is no longer needed, run \
         `etcdctl del --prefix {prefix}`"
    );
    Some(on.run("Check that the external etcd answers, and holds no cluster", script).only_reads().fix(fix))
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

/// Compacts the whole etcd cluster. Without that, a defragmentation frees little space.
pub fn compact(on: Target<'_>) -> Step {
    on.run("Compact etcd", space().note("Drops the earlier revisions of every key").command(["compact"]))
}

pub fn defragment(target: Target<'_>) -> [Step; 2] {
    let own = target.facts.etcd_members().iter().filter(|member| member.is_on(target.node));
    // A single member has no other members to wait for.
    let own = own.filter(|_| target.facts.etcd_members().len() > 1).map(|member| member.id.clone());
    let defragment = target
        .run(
            "Defragment its etcd",
            space().note("Writes the database anew, without its free pages").command(["defragment"]),
        )
        .disrupts("requests stall on one API server at a time, for a few seconds per GiB of etcd's data")
        .leaves(Transition::Defragmented)
        .fix("defragmenting needs as much free disk space as etcd has data");
    [keeps_quorum(target, own.collect()), defragment]
}

pub fn disarm(on: Target<'_>) -> Step {
    on.run("Clear etcd's alarm NOSPACE", space().command(["disarm"]))
}

fn space() -> Script {
    with_clients().include(template!("cluster/etcd-space.sh"))
}

fn membership() -> Script {
    with_clients().include(template!("cluster/etcd-members.sh"))
}
