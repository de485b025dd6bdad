//! The open connections: one a host, or more where sshd allows few sessions on each.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Semaphore};

use super::SshError;
use super::connection::{Connection, DEFAULT_MAX_SESSIONS, Dialer};
use crate::model::{Login, NodeName};
use crate::support::terminal;

/// Each is a process of a few megabytes. Beyond this, the oldest that is idle is closed.
const MOST_OPEN: usize = 400;
/// sshd starts to drop connections at 10 unfinished logins, which matters behind a bastion.
const HANDSHAKES: usize = 8;
/// A login that takes longer has got past the bastion, and hangs on its host.
const HANDSHAKE_TIME: Duration = Duration::from_secs(2);
const RUSHED_TRIES: u32 = 6;
/// Those who wait for a login that fails are told of that, instead of each trying in turn. A denial stands for good.
const FAILURE_STANDS: Duration = Duration::from_millis(1500);

pub struct Pool {
    hosts: RefCell<HashMap<NodeName, Rc<Slot>>>,
    /// Oldest first.
    open: RefCell<VecDeque<(NodeName, Rc<Connection>)>>,
    handshakes: Semaphore,
    /// Some sshd has dropped a login, so the operator's own ssh configuration leads through a bastion.
    is_rushed: Cell<bool>,
    /// A host has refused what needs no typing.
    must_ask: Cell<bool>,
    pub dialer: Dialer,
}

/// The last failure to log in.
type Slot = Mutex<Option<(Instant, SshError)>>;

impl Pool {
    pub fn new(dialer: Dialer) -> Self {
        let handshakes = Semaphore::new(HANDSHAKES);
        Self {
            hosts: RefCell::default(),
            open: RefCell::default(),
            handshakes,
            is_rushed: false.into(),
            must_ask: false.into(),
            dialer,
        }
    }

    /// One with room for another script. It counts as in use for as long as it is held.
    pub async fn connection(&self, node: &NodeName, login: &Login) -> Result<Rc<Connection>, SshError> {
        let slot = self.hosts.borrow_mut().entry(node.clone()).or_default().clone();
        let mut failure = slot.lock().await;
        let has_room = |(name, connection): &&(NodeName, Rc<Connection>)| {
            name == node && users(connection) < connection.room.get()
        };
        if let Some((_, connection)) = self.open.borrow().iter().find(has_room) {
            return Ok(connection.clone());
        }
        if let Some((_, error)) =
            failure.as_ref().filter(|(when, error)| error.is_denial() || when.elapsed() < FAILURE_STANDS)
        {
            return Err(error.clone());
        }
        let connection =
            Rc::new(self.dial(login).await.inspect_err(|error| *failure = Some((Instant::now(), error.clone())))?);
        connection.room.set(self.room(node));
        let mut open = self.open.borrow_mut();
        if let Some(idle) = open.iter().position(|(_, other)| users(other) == 0).filter(|_| open.len() >= MOST_OPEN) {
            open.remove(idle);
        }
        open.push_back((node.clone(), connection.clone()));
        Ok(connection)
    }

    /// How many scripts the host's sshd takes on one connection, as far as is known.
    pub fn room(&self, node: &NodeName) -> usize {
        let open = self.open.borrow();
        open.iter().filter(|(name, _)| name == node).map(|(_, it)| it.room.get()).max().unwrap_or(DEFAULT_MAX_SESSIONS)
    }

    pub fn has_other_users(connection: &Rc<Connection>) -> bool {
        users(connection) > 1
    }

    /// It has refused its holder a session.
    pub fn is_full(connection: Rc<Connection>) {
        connection.room.set(users(&connection).saturating_sub(1).max(1));
    }

    /// A link that has broken one of a host's connections has broken its idle ones too.
    pub fn close(&self, node: &NodeName, broken: &Rc<Connection>) {
        self.open
            .borrow_mut()
            .retain(|(name, other)| !(Rc::ptr_eq(other, broken) || name == node && users(other) == 0));
    }

    async fn dial(&self, login: &Login) -> Result<Connection, SshError> {
        let mut rushed = 0;
        loop {
            let may_ask = self.must_ask.get() || self.dialer.credentials.are_given(login);
            match self.dial_in_turn(login, may_ask).await {
                Err(error) if error.is_denial() && !may_ask && terminal::can_ask() => self.must_ask.set(true),
                Err(error) if error.is_rush() && rushed < RUSHED_TRIES => {
                    self.is_rushed.set(true);
                    rushed += 1;
                    tokio::time::sleep(Duration::from_millis(200) * rushed).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn dial_in_turn(&self, login: &Login, may_ask: bool) -> Result<Connection, SshError> {
        let is_shared = login.gateway.is_some() || self.is_rushed.get();
        let turn = if is_shared { self.handshakes.acquire().await.ok() } else { None };
        let give_way = async {
            tokio::time::sleep(HANDSHAKE_TIME).await;
            drop(turn);
            std::future::pending().await
        };
        tokio::select! {
            opened = self.dialer.open(login, may_ask) => opened,
            never = give_way => never,
        }
    }
}

fn users(connection: &Rc<Connection>) -> usize {
    Rc::strong_count(connection) - 1
}
