//! A host's firewalls, and what gets through between hosts.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use futures_util::future::join_all;

use super::ask;
use super::marks::UFW_COMMENT;
use super::records::Records;
use crate::model::NodeName;
use crate::ssh::Fleet;
use crate::support::shell::{Script, template};

#[derive(Debug, Clone, Default)]
pub struct Ufw {
    pub is_on: bool,
    /// The value says whether kubelift added the rule.
    pub rules: BTreeMap<UfwRule, bool>,
}

/// A rule without its action, such as allow or deny, because ufw treats two rules that differ only in their action as
/// the same rule.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct UfwRule {
    pub is_route: bool,
    /// Such as `from 192.0.2.11` or `6443/tcp`.
    pub traffic: String,
}

/// A connection that the cluster will need.
#[derive(Debug, Clone)]
pub struct Connection {
    pub to: NodeName,
    pub address: SocketAddr,
}

#[derive(Debug, Clone)]
pub struct Blocked {
    pub from: NodeName,
    pub to: NodeName,
    pub port: u16,
}

impl Ufw {
    pub fn parse(records: &Records) -> Self {
        Self { is_on: records.has("ufw"), rules: records.text("ufw-rules").lines().filter_map(ufw_rule).collect() }
    }
}

fn ufw_rule(line: &str) -> Option<(UfwRule, bool)> {
    let line = line.strip_prefix("ufw ")?;
    let (rule, comment) = line.split_once(" comment ").unwrap_or((line, ""));
    let is_route = rule.starts_with("route ");
    let words = rule.split(' ').skip(1 + usize::from(is_route)).filter(|word| !word.starts_with("log"));
    Some((UfwRule { is_route, traffic: Vec::from_iter(words).join(" ") }, comment.trim_matches('\'') == UFW_COMMENT))
}

impl Blocked {
    /// Has each host try its connections. A host that does not answer is reported with none blocked; the run fails at
    /// that host's first step instead.
    pub async fn find(connections: &BTreeMap<NodeName, Vec<Connection>>, fleet: &Fleet) -> Vec<Self> {
        let of_host = async |(from, connections): (&NodeName, &Vec<Connection>)| {
            let probe = Script::new().set_lines("PORTS", connections.iter().map(Connection::line));
            let answers = ask(fleet, from, probe.include(template!("probe/ports.sh"))).await.ok()?;
            let blocked = connections.iter().filter(|connection| is_blocked(answers.text(&connection.line())));
            Some(Vec::from_iter(blocked.map(|it| Self {
                from: from.clone(),
                to: it.to.clone(),
                port: it.address.port(),
            })))
        };
        join_all(connections.iter().map(of_host)).await.into_iter().flatten().flatten().collect()
    }
}

impl Connection {
    fn line(&self) -> String {
        format!("{} {}", self.address.ip(), self.address.port())
    }
}

/// Nothing listens on a bare host yet, so "connection refused" means that no firewall is in the way. 124 is the exit
/// status of `timeout`.
fn is_blocked(answer: &str) -> bool {
    let reasons = ["No route to host", "unreachable", "Permission denied", "not permitted"];
    answer == "124" || reasons.iter().any(|reason| answer.contains(reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_silence_or_a_rejection_is_a_block() {
        let answers = [
            "0",
            "1 bash: connect: Connection refused",
            "127 timeout: failed to run command 'bash'",
            "",
            "124",
            "1 bash: connect: No route to host",
            "1 bash: connect: Permission denied",
        ];
        assert_eq!(answers.map(is_blocked), [false, false, false, false, true, true, true]);
    }
}
