//! What kubelift leaves on hosts and in clusters so that a later run knows where things stand. All of it is a stored
//! format: see docs/formats.md before changing any.

use serde::{Deserialize, Serialize};

pub const MARK: &str = "/etc/kubelift/mark.json";
pub const MARK_FORMAT: u32 = 1;
/// The description of our bootstrap tokens.
pub const TOKEN_DESCRIPTION: &str = "kubelift";
/// On a Helm release: a digest of its chart and values.
pub const DIGEST_LABEL: &str = "kubelift/digest";

/// Says that a host was prepared for this cluster.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mark {
    pub format: u32,
    pub cluster: String,
}

/// Exists from just before a piece of work starts until it has succeeded.
pub fn pending(work: &str) -> String {
    format!("/var/lib/kubelift/pending/{work}")
}

/// Says where a downloaded file came from.
pub fn receipt(destination: &str) -> String {
    format!("/var/lib/kubelift/downloads/{}", crate::digest::Digest::of(destination).short())
}
