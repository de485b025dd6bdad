//! Identifies a cluster's CA in a way that survives CA rotations.

use super::marks;
use crate::support::certificate::Certificate;
use crate::support::digest::Digest;

/// The digest of the cluster's original ca.crt, derived from its current ca.crt.
pub fn first_ca(ca: &[u8]) -> String {
    ca_before_rotations(ca).unwrap_or_else(|| Digest::of(ca).to_string())
}

/// A rotation writes the original CA's digest into the new CA's subject, so every host and backup with the new CA has
/// that digest.
pub fn ca_before_rotations(ca: &[u8]) -> Option<String> {
    let mut all = Certificate::all_in(ca).into_iter();
    all.find(|certificate| certificate.organization.as_deref() == Some(marks::CA_ORGANIZATION))?.unit
}
