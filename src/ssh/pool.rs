//! The open connections: one for each host, or more where sshd's MaxSessions is low.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Semaphore};

use super::SshError;
use super::connection::{Connection, DEFAULT_MAX_SESSIONS, Dialer};
use crate::model::{Login, NodeName};
use crate::support::terminal;

/// Each connection is a process of a few megabytes. Beyond this many, the oldest idle connection is closed.
const MOST_OPEN: usize = 400;
/// sshd starts to drop connections at 10 unfinished logins, which matters behind a bastion.
const HANDSHAKES: usize = 8;
/// A login that takes longer has passed the bastion and is stuck on its host, so it stops counting as a handshake.
const HANDSHAKE_TIME: Duration = Duration::from_secs(2);
const DROPPED_LOGIN_TRIES: u32 = 6;
/// For this long after a failed login, callers get its error instead of each trying again. A denied login is never
/// retried.
const FAILURE_CACHE_TIME: Duration = Duration::from_millis(1500);

pub struct Pool {
    hosts: RefCell<HashMap<NodeName, Rc<Slot>>>,
    /// Oldest first.
    open: RefCell<VecDeque<(NodeName, Rc<Connection>)>>,
    handshakes: Semaphore,
    /// Set once an sshd has dropped a login. That suggests a bastion in the operator's own ssh configuration, so
    /// handshakes are limited from then on.
    limits_handshakes: Cell<bool>,
    /// Set once a host has denied a non-interactive login. Later logins may prompt.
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
            limits_handshakes: false.into(),
            must_ask: false.into(),
            dialer,
        }
    }

    /// A connection with room for another script. It counts as in use for as long as the `Rc` is held.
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
            failure.as_ref().filter(|(when, error)| error.is_denial() || when.elapsed() < FAILURE_CACHE_TIME)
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

    /// How many scripts the host's sshd allows on one connection, as far as is known.
    pub fn room(&self, node: &NodeName) -> usize {
        let open = self.open.borrow();
        open.iter().filter(|(name, _)| name == node).map(|(_, it)| it.room.get()).max().unwrap_or(DEFAULT_MAX_SESSIONS)
    }

    pub fn has_other_users(connection: &Rc<Connection>) -> bool {
        users(connection) > 1
    }

    /// Lowers the connection's limit after sshd has refused the caller a session on it.
    pub fn mark_full(connection: Rc<Connection>) {
        connection.room.set(users(&connection).saturating_sub(1).max(1));
    }

    /// Also closes the host's idle connections, because a network fault that broke one connection broke those too.
    pub fn close(&self, node: &NodeName, broken: &Rc<Connection>) {
        self.open
            .borrow_mut()
            .retain(|(name, other)| !(Rc::ptr_eq(other, broken) || name == node && users(other) == 0));
    }

    async fn dial(&self, login: &Login) -> Result<Connection, SshError> {
        let mut dropped = 0;
        loop {
            let may_ask = self.must_ask.get() || self.dialer.credentials.are_given(login);
            match self.dial_in_turn(login, may_ask).await {
                Err(error) if error.is_denial() && !may_ask && terminal::can_ask() => self.must_ask.set(true),
                Err(error) if error.is_max_startups_drop() && dropped < DROPPED_LOGIN_TRIES => {
                    self.limits_handshakes.set(true);
                    dropped += 1;
                    tokio::time::sleep(Duration::from_millis(200) * dropped).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn dial_in_turn(&self, login: &Login, may_ask: bool) -> Result<Connection, SshError> {
        let is_shared = login.gateway.is_some() || self.limits_handshakes.get();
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
