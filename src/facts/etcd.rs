//! etcd: each host's own member, and the membership as a whole.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::probe::Probe;
use super::records::Records;
use crate::model::{HostPort, Node, Passthrough, Version, version_in};
use crate::support::shell::{Script, template};

#[derive(Debug, Clone, Default)]
pub struct Etcd {
    /// Whether the member serves requests. An alarm does not count as down.
    pub health: Probe<()>,
    pub leader: bool,
    pub version: Option<Version>,
    /// The size of the database file, which is what etcd's quota limits.
    pub bytes: Option<u64>,
    /// The revision of the member's data, if the member is stranded: it runs, but has no leader.
    pub revision_without_leader: Option<u64>,
    /// The member list, including this member, if this member is stranded and still answers.
    pub peers: Vec<Member>,
}

#[derive(Debug, Clone)]
pub struct Membership {
    /// Never empty.
    pub members: Vec<Member>,
    pub alarms: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Member {
    /// In decimal, as etcd's JSON gateway prints it.
    #[serde(rename = "ID")]
    pub id: String,
    /// Empty until the member has started once.
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub learner: bool,
    #[serde(skip)]
    pub healthy: bool,
}

impl Etcd {
    pub fn parse(records: &Records) -> Self {
        let status = records.json::<Value>("etcd-status").unwrap_or_default();
        // Prometheus writes large numbers with an exponent.
        let metric = |name: &str| {
            records.text("etcd-metrics").lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok())
        };
        let revision = metric("etcd_debugging_mvcc_current_revision").map(|revision| revision as u64);
        let peers = records.json::<Value>("etcd-peers").unwrap_or_default();
        let has_leader = metric("etcd_server_has_leader");
        let health = match is_healthy(records, "etcd-health") {
            true => Probe::Up(()),
            false if has_leader == Some(0.0) || !records.has("etcd-asked") => Probe::Down,
            false => Probe::of_failure(records, "etcd-failure"),
        };
        Self {
            peers: Vec::deserialize(&peers["members"]).unwrap_or_default(),
            revision_without_leader: revision.filter(|_| has_leader == Some(0.0)),
            health,
            leader: status["leader"].is_string() && status["leader"] == status["header"]["member_id"],
            bytes: status["dbSize"].as_str().and_then(|bytes| bytes.parse().ok()),
            version: status["version"].as_str().and_then(|version| version.parse().ok()),
        }
    }
}

impl Membership {
    pub fn probe() -> Script {
        Records::script().include(template!("probe/etcd.sh"))
    }

    pub fn parse(records: &Records) -> Result<Self> {
        let (list, alarms) = (records.json::<Value>("etcd's members")?, records.json::<Value>("etcd's alarms")?);
        let mut members = Vec::<Member>::deserialize(&list["members"]).unwrap_or_default();
        ensure!(!members.is_empty(), "etcd lists no member");
        for member in &mut members {
            member.healthy = member.client_urls.first().is_some_and(|url| is_healthy(records, url));
        }
        let alarms = crate::manifest::each(&alarms["alarms"]).filter_map(|alarm| alarm["alarm"].as_str());
        Ok(Self { members, alarms: alarms.map(str::to_owned).collect() })
    }

    pub fn faults(&self) -> Vec<String> {
        self.members.iter().filter_map(Member::fault).chain(self.alarms()).collect()
    }

    pub fn alarms(&self) -> impl Iterator<Item = String> {
        self.alarms.iter().map(|alarm| format!("etcd has raised the alarm {alarm}, and takes no writes"))
    }

    /// Fails unless a majority of the voting members that remain without `ids` is healthy.
    pub fn check_quorum_without(&self, ids: &[String]) -> Result<()> {
        let staying = self.members.iter().filter(|member| !member.learner && !ids.contains(&member.id));
        let down: Vec<String> = staying.clone().filter(|member| !member.healthy).map(Member::to_string).collect();
        let (staying, names) = (staying.count(), down.join(", "));
        ensure!(
            2 * down.len() < staying,
            "etcd would lose its quorum: of the {staying} members that stay, these are not healthy: {names}"
        );
        Ok(())
    }
}

impl Member {
    pub fn is_on(&self, node: &Node) -> bool {
        self.address() == Some(node.internal_address) || self.name == node.name.as_str()
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.peer_urls.first()?.strip_prefix("https://")?.parse::<HostPort>().ok()?.host.ip()
    }

    pub fn fault(&self) -> Option<String> {
        let faults = [
            (self.name.is_empty(), "has never started"),
            (self.learner, "does not vote"),
            (!self.healthy, "is not healthy"),
        ];
        faults.into_iter().find(|(holds, _)| *holds).map(|(_, fault)| format!("the etcd member {self} {fault}"))
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() { write!(f, "at {}", self.peer_urls.join(", ")) } else { f.write_str(&self.name) }
    }
}

/// The etcd version that a ClusterConfiguration pins with `imageTag`.
pub fn pinned_etcd(configuration: &Passthrough) -> Option<Version> {
    version_in(configuration.get("etcd")?["local"]["imageTag"].as_str()?)
}

fn is_healthy(records: &Records, name: &str) -> bool {
    records.json::<Value>(name).is_ok_and(|answer| answer["health"] == "true")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(members: &str, alarms: &str) -> Result<Vec<String>> {
        let output =
            format!("\0etcd's members\0{members}\0etcd's alarms\0{alarms}\0https://a:2379\0{{\"health\":\"true\"}}");
        Ok(Membership::parse(&Records::parse(output.as_bytes()))?.faults())
    }

    #[test]
    fn only_a_member_without_a_leader_is_stranded() {
        let of = |leader| {
            let output = format!(
                "\0etcd-metrics\0etcd_debugging_mvcc_current_revision 1.798589000123e+13\netcd_server_has_leader {leader}"
            );
            Etcd::parse(&Records::parse(output.as_bytes())).revision_without_leader
        };
        assert_eq!([of(0), of(1)], [Some(17_985_890_001_230), None]);
    }

    #[test]
    fn every_member_counts_and_no_answer_is_no_good() {
        let well = r#"{"ID":"1", "name":"a", "clientURLs":["https://a:2379"]}"#;
        let others =
            r#"{"ID":"2", "peerURLs":["https://b:2380"]}, {"ID":"3", "name":"c", "clientURLs":["https://c:2379"]}"#;
        assert_eq!(faults(&format!(r#"{{"members":[{well}]}}"#), "{}").unwrap(), [""; 0]);
        assert_eq!(
            faults(&format!(r#"{{"members":[{well}, {others}]}}"#), r#"{"alarms":[{"alarm":"NOSPACE"}]}"#).unwrap(),
            [
                "the etcd member at https://b:2380 has never started",
                "the etcd member c is not healthy",
                "etcd has raised the alarm NOSPACE, and takes no writes"
            ]
        );
        let alone = format!(r#"{{"members":[{well}]}}"#);
        for (members, alarms) in [("", "{}"), ("{}", "{}"), (r#"{"members":[]}"#, "{}"), (&alone, "")] {
            assert!(faults(members, alarms).is_err(), "{members} {alarms}");
        }
    }
}
