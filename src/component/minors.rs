//! What differs between Kubernetes minors. Supporting a new one is a new entry here.

use crate::inventory::Version;

pub struct Minor {
    pub minor: u32,
    /// The tag of the pause image that this kubeadm pulls.
    pub pause: &'static str,
}

const NEWEST: Minor = Minor { minor: 36, pause: "3.10.2" };
const OLDER: [Minor; 5] = [
    Minor { minor: 31, pause: "3.10" },
    Minor { minor: 32, pause: "3.10" },
    Minor { minor: 33, pause: "3.10" },
    Minor { minor: 34, pause: "3.10.1" },
    Minor { minor: 35, pause: "3.10.1" },
];

/// A minor newer than this data is taken to be like the newest.
pub fn of(version: Version) -> &'static Minor {
    OLDER.iter().find(|known| known.minor >= version.minor).unwrap_or(&NEWEST)
}

pub fn is_known(version: Version) -> bool {
    version.minor <= NEWEST.minor
}
