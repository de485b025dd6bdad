//! `backups`: the backups that kubelift takes automatically.

use std::num::NonZeroUsize;

use jiff::SignedDuration;

use crate::support::encryption::Recipient;

#[derive(Debug, Clone)]
pub struct Backups {
    /// The interval of the timer on each control plane. `None` turns scheduled backups off.
    pub every: Option<SignedDuration>,
    /// How many automatic backups are kept on each control plane, and on the operator's machine.
    pub keep: NonZeroUsize,
    /// Applies to every backup that is written on the operator's machine.
    pub encrypt_to: Vec<Recipient>,
}
