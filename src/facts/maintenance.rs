//! The record of a `maintain` run that has not finished all nodes.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use crate::manifest::text;
use crate::model::NodeName;
use crate::support::terminal;

/// After this long, the same command counts as a new maintenance, and no node counts as done.
const RESUMED_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Debug, Clone, Serialize)]
pub struct MaintenanceRecord {
    /// A digest of what was asked for. Empty where the record cannot be resumed.
    pub request: String,
    /// The arguments of the command, for the advice to run it again.
    pub arguments: Option<String>,
    pub done: BTreeSet<NodeName>,
}

impl MaintenanceRecord {
    pub const FORMAT: &str = "1";
    /// The prefix of the ConfigMap key for each node that is done.
    pub const DONE: &str = "done.";

    pub fn parse(map: &Value) -> Self {
        let (data, began) = (&map["data"], text(&map["metadata"]["creationTimestamp"]).parse::<Timestamp>());
        let is_old = began.is_ok_and(|began| began.duration_until(Timestamp::now()) > RESUMED_FOR);
        let keys = data.as_object().into_iter().flat_map(|data| data.keys());
        Self {
            request: if is_old || data["format"] != Self::FORMAT { String::new() } else { text(&data["request"]) },
            arguments: data["arguments"].as_str().map(terminal::printable),
            done: keys.filter_map(|key| key.strip_prefix(Self::DONE)?.parse().ok()).collect(),
        }
    }
}
