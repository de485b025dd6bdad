//! Allows one run at a time on a cluster, from any machine, through a lease on a majority of its control-plane hosts.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use futures_util::future::join_all;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::model::NodeName;
use crate::ssh::{Fleet, Output, SshError};
use crate::support::shell::{Script, template};

const HEARTBEAT: Duration = Duration::from_secs(5);
/// Shorter than the 30 s for which a host keeps the lease after a heartbeat.
const TRUSTED_FOR: Duration = Duration::from_secs(20);
const ANSWER_TIME: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);

/// How a lease reaches hosts.
pub trait Hosts: 'static {
    /// Each line of the script's standard error goes to `on_line`.
    async fn run(&self, node: &NodeName, script: &str, on_line: impl FnMut(&str)) -> Result<Output, SshError>;
    /// Returns once the host has had enough time to answer.
    async fn deadline(&self, node: &NodeName);
}

impl Hosts for Fleet {
    async fn run(&self, node: &NodeName, script: &str, on_line: impl FnMut(&str)) -> Result<Output, SshError> {
        Fleet::run(self, node, script, &mut Vec::new(), on_line).await
    }

    async fn deadline(&self, node: &NodeName) {
        Fleet::deadline(self, node, ANSWER_TIME).await;
    }
}

/// Dropping this releases the lease.
#[derive(Default)]
pub struct Lease {
    /// Every host that was asked for the lease, whether or not it answered.
    nodes: BTreeSet<NodeName>,
    hosts: Vec<Rc<HostLease>>,
    keepers: JoinSet<()>,
}

/// Another run holds the lease. The text identifies that run.
pub struct Busy(pub String);

/// The lease on one host.
struct HostLease {
    node: NodeName,
    owner: String,
    /// When the last successful heartbeat was sent. Uses the wall clock, which keeps running while a laptop sleeps.
    renewed: Cell<Option<SystemTime>>,
    overtaken_by: RefCell<Option<String>>,
}

impl Lease {
    /// Skips hosts that cannot be reached. Without a majority, no heartbeat is sent, and no step starts.
    pub async fn take(
        fleet: &Rc<impl Hosts>,
        nodes: impl Iterator<Item = &NodeName>,
        owner: &str,
    ) -> Result<Self, Busy> {
        let (mut lease, mut answers) = (Self::default(), Vec::new());
        for node in nodes {
            lease.nodes.insert(node.clone());
            let (renewed, overtaken_by) = Default::default();
            let share = Rc::new(HostLease { node: node.clone(), owner: owner.into(), renewed, overtaken_by });
            let ((answer, answered), (start, started)) = (oneshot::channel(), oneshot::channel());
            let keeper = lease.keepers.spawn_local(share.clone().keep(fleet.clone(), answer, started));
            answers.push(async move {
                tokio::select! {
                    biased;
                    answer = answered => (share, answer.ok(), start),
                    _ = fleet.deadline(node) => {
                        keeper.abort();
                        (share, None, start)
                    }
                }
            });
        }
        let mut starts = Vec::new();
        for (share, answer, start) in join_all(answers).await {
            if let Some(taken) = answer {
                taken?;
                lease.hosts.push(share);
                starts.push(start);
            }
        }
        for start in starts.into_iter().filter(|_| lease.has_majority()) {
            let _ = start.send(());
        }
        Ok(lease)
    }

    pub fn covers(&self, node: &NodeName) -> bool {
        self.hosts.iter().any(|share| share.node == *node)
    }

    pub fn has_majority(&self) -> bool {
        self.is_majority(|_| true)
    }

    /// In a tie, the half with the alphabetically first host wins, so both sides of a partition never have a majority.
    fn is_majority(&self, counts: impl Fn(&HostLease) -> bool) -> bool {
        let held: BTreeSet<&NodeName> =
            self.hosts.iter().filter(|share| counts(share)).map(|share| &share.node).collect();
        2 * held.len() > self.nodes.len()
            || 2 * held.len() == self.nodes.len() && held.first().copied() == self.nodes.first()
    }

    /// Waits until a majority of the hosts have renewed the lease recently.
    pub async fn confirm(&self) -> Result<()> {
        loop {
            if let Some(other) = self.hosts.iter().find_map(|share| share.overtaken_by.borrow().clone()) {
                bail!("while this run was cut off, the lease went to {other}");
            }
            if self.is_majority(HostLease::is_fresh) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

impl HostLease {
    /// `answer` is dropped unanswered if the host cannot be used.
    async fn keep(
        self: Rc<Self>,
        fleet: Rc<impl Hosts>,
        answer: oneshot::Sender<Result<(), Busy>>,
        started: oneshot::Receiver<()>,
    ) {
        let (mut answer, mut started, mut has_beaten) = (Some(answer), Some(started), false);
        loop {
            let (held, is_held) = oneshot::channel();
            let (mut held, script) =
                (Some(held), self.script(["hold"].into_iter().chain(has_beaten.then_some("again"))));
            let on_line = |line: &str| match line.split_once(' ').unwrap_or((line, "")) {
                ("held", _) => {
                    answer.take().into_iter().for_each(|answer| drop(answer.send(Ok(()))));
                    let _ = held.take().map(|held| held.send(()));
                }
                ("busy", other) => {
                    answer.take().into_iter().for_each(|answer| drop(answer.send(Err(Busy(other.into())))))
                }
                ("overtaken", other) => drop(self.overtaken_by.replace(Some(other.into()))),
                _ => {}
            };
            let heartbeats = async {
                is_held.await.ok()?;
                if let Some(started) = started.as_mut() {
                    started.await.ok()?;
                }
                started = None;
                loop {
                    let sent = SystemTime::now();
                    fleet
                        .run(&self.node, &self.script(["beat"]), |_| {})
                        .await
                        .ok()
                        .filter(|output| output.status == 0)?;
                    self.renewed.set(Some(sent));
                    has_beaten = true;
                    tokio::time::sleep(HEARTBEAT).await;
                }
            };
            let _: Option<()> = tokio::select! {
                _ = fleet.run(&self.node, &script, on_line) => None,
                ended = heartbeats => ended,
            };
            self.renewed.set(None);
            if answer.is_some() || self.overtaken_by.borrow().is_some() {
                return;
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    fn is_fresh(&self) -> bool {
        self.renewed.get().and_then(|sent| sent.elapsed().ok()).is_some_and(|age| age < TRUSTED_FOR)
    }

    fn script<'a>(&self, command: impl IntoIterator<Item = &'a str>) -> String {
        Script::new().set("OWNER", &self.owner).include(template!("run/lease.sh")).command(command).to_string()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// Mock hosts that answer a `hold` with their `lines`. A host that is not listed is unreachable.
    struct Answering {
        lines: BTreeMap<&'static str, &'static str>,
        beats: RefCell<BTreeSet<String>>,
    }

    impl Hosts for Answering {
        async fn run(&self, node: &NodeName, script: &str, mut on_line: impl FnMut(&str)) -> Result<Output, SshError> {
            let lines = self.lines.get(node.as_str()).ok_or(SshError::Connect("timed out".into()))?;
            if script.ends_with("\nbeat\n") {
                self.beats.borrow_mut().insert(node.to_string());
                return Ok(Output::default());
            }
            lines.lines().for_each(&mut on_line);
            std::future::pending().await
        }

        async fn deadline(&self, _: &NodeName) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// The outcome of taking the lease on these nodes, and how many of them got a heartbeat.
    async fn outcome(nodes: &str, lines: &[(&'static str, &'static str)]) -> (String, usize) {
        let hosts = Rc::new(Answering { lines: lines.iter().copied().collect(), beats: RefCell::default() });
        let nodes: Vec<NodeName> = nodes.split(' ').map(|name| name.parse().unwrap()).collect();
        let run = async {
            match Lease::take(&hosts, nodes.iter(), "us").await {
                Err(Busy(other)) => format!("busy: {other}"),
                Ok(lease) if !lease.has_majority() => {
                    assert!(tokio::time::timeout(Duration::from_millis(120), lease.confirm()).await.is_err());
                    "no majority".into()
                }
                Ok(lease) => lease.confirm().await.map_or_else(|error| error.to_string(), |()| "held".into()),
            }
        };
        let said = tokio::task::LocalSet::new().run_until(run).await;
        (said, hosts.beats.borrow().len())
    }

    #[tokio::test]
    async fn of_the_two_sides_of_a_partition_exactly_one_holds_it() {
        for (nodes, ours, theirs) in
            [("a b c", &["b", "c"][..], &["a"][..]), ("a b", &["a"], &["b"]), ("d c b a", &["a", "d"], &["b", "c"])]
        {
            let held = |side: &[&'static str]| Vec::from_iter(side.iter().map(|node| (*node, "held")));
            assert_eq!(outcome(nodes, &held(ours)).await, ("held".into(), ours.len()));
            assert_eq!(outcome(nodes, &held(theirs)).await, ("no majority".into(), 0));
        }
    }

    #[tokio::test]
    async fn a_host_that_hangs_counts_as_absent() {
        assert_eq!(outcome("a b c", &[("a", ""), ("b", "held"), ("c", "held")]).await, ("held".into(), 2));
        assert_eq!(outcome("a b c", &[("a", ""), ("b", ""), ("c", "held")]).await, ("no majority".into(), 0));
    }

    #[tokio::test]
    async fn one_host_that_knows_of_another_run_is_enough() {
        let with = async |lines| outcome("a b c", &[("a", "held"), ("b", "held"), ("c", lines)]).await;
        assert_eq!(with("busy them").await, ("busy: them".into(), 0));
        assert_eq!(with("held\novertaken them").await.0, "while this run was cut off, the lease went to them");
    }
}
