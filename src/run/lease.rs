//! One run at a time for a cluster, from whichever machine: a lease on each control-plane host that answers.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use futures_util::future::join_all;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::model::NodeName;
use crate::ssh::Fleet;
use crate::support::shell::{Script, template};

const HEARTBEAT: Duration = Duration::from_secs(5);
/// The host keeps the lease for 30 s after a heartbeat.
const TRUSTED_FOR: Duration = Duration::from_secs(20);
const ANSWER_TIME: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);

/// It ends when this is dropped.
#[derive(Default)]
pub struct Lease {
    hosts: Vec<Rc<Share>>,
    keepers: JoinSet<()>,
}

/// Who holds it.
pub struct Busy(pub String);

/// The lease on one host.
struct Share {
    fleet: Rc<Fleet>,
    node: NodeName,
    owner: String,
    /// When the last heartbeat that arrived was sent. By the wall clock, which goes on while a laptop sleeps.
    renewed: Cell<Option<SystemTime>>,
    overtaken_by: RefCell<Option<String>>,
}

impl Lease {
    /// A host that cannot be used is passed over. Whether the work can do without it is for the checks to say.
    pub async fn take(fleet: &Rc<Fleet>, nodes: impl Iterator<Item = &NodeName>, owner: &str) -> Result<Self, Busy> {
        let (mut lease, mut answers) = (Self::default(), Vec::new());
        for node in nodes {
            let (renewed, overtaken_by) = Default::default();
            let share =
                Rc::new(Share { fleet: fleet.clone(), node: node.clone(), owner: owner.into(), renewed, overtaken_by });
            let ((answer, answered), (start, started)) = (oneshot::channel(), oneshot::channel());
            let keeper = lease.keepers.spawn_local(share.clone().keep(answer, started));
            answers.push(async move {
                tokio::select! {
                    biased;
                    answer = answered => (share, answer.ok(), start),
                    _ = fleet.deadline(node, ANSWER_TIME) => {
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
        for start in starts {
            let _ = start.send(());
        }
        Ok(lease)
    }

    pub fn covers(&self, node: &NodeName) -> bool {
        self.hosts.iter().any(|share| share.node == *node)
    }

    /// Waits until at least half of the hosts have just renewed it. Another run needs every host that it reaches.
    pub async fn confirm(&self) -> Result<()> {
        loop {
            if let Some(other) = self.hosts.iter().find_map(|share| share.overtaken_by.borrow().clone()) {
                bail!("while this run was cut off, the lease went to {other}");
            }
            if 2 * self.hosts.iter().filter(|share| share.is_fresh()).count() >= self.hosts.len() {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Share {
    /// `answer` is dropped unanswered if the host cannot be used.
    async fn keep(self: Rc<Self>, answer: oneshot::Sender<Result<(), Busy>>, started: oneshot::Receiver<()>) {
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
                    self.fleet
                        .run(&self.node, &self.script(["beat"]), &mut Vec::new(), |_| {})
                        .await
                        .ok()
                        .filter(|output| output.status == 0)?;
                    self.renewed.set(Some(sent));
                    has_beaten = true;
                    tokio::time::sleep(HEARTBEAT).await;
                }
            };
            let mut nothing = Vec::new();
            let _: Option<()> = tokio::select! {
                _ = self.fleet.run(&self.node, &script, &mut nothing, on_line) => None,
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
