//! A backup that a control plane's timer has taken, and that the control plane holds.

use jiff::Timestamp;
use jiff::civil::DateTime;

use crate::model::Version;

pub const SCHEDULED_BACKUPS: &str = "/var/lib/kubelift/backups/scheduled";
/// Says why the timer's last backup failed.
pub const BACKUP_FAILURE: &str = "/var/lib/kubelift/backups/failure";

#[derive(Debug, Clone)]
pub struct ScheduledBackup {
    pub path: String,
    pub time: Timestamp,
    /// The Kubernetes version in kubeadm's stored configuration.
    pub version: Version,
    /// The version of the node's API server, if that differs from `version`.
    pub upgrading_to: Option<Version>,
}

impl ScheduledBackup {
    /// The file's name is `TIME_STORED_RUNNING.gz`, where STORED and RUNNING are the two versions.
    pub(super) fn parse(path: &str) -> Option<Self> {
        let name = path.strip_prefix(SCHEDULED_BACKUPS)?.strip_prefix('/')?.strip_suffix(".gz")?;
        let [time, stored, running] = Vec::from_iter(name.split('_'))[..] else { return None };
        let time = jiff::tz::Offset::UTC.to_timestamp(DateTime::strptime("%Y%m%dT%H%M%SZ", time).ok()?).ok()?;
        let upgrading_to = running.parse().ok().filter(|_| running != stored);
        Some(Self { path: path.into(), time, version: stored.parse().ok()?, upgrading_to })
    }
}
