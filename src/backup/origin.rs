//! Which cluster a backup belongs to. A label in its gzip or age header says so, and can be read quickly without a key.

use std::fs::File;
use std::path::Path;

use flate2::read::GzDecoder;

use super::{Backup, Verified};
use crate::facts::Identity;
use crate::model::ClusterId;
use crate::support::encryption;

const START: &str = "cluster:";
const AUTOMATIC: &str = ":automatic";

/// `cluster:ID:CA`, and then perhaps `:automatic`.
pub(super) fn label(Backup { identity: Identity { id, ca }, is_automatic, .. }: &Backup<'_>) -> String {
    let (id, ca) = (id.as_ref().map_or("", |id| &id.0), ca.as_deref().unwrap_or_default());
    format!("{START}{id}:{ca}{}", if *is_automatic { AUTOMATIC } else { "" })
}

pub(super) fn is_automatic(path: &Path) -> bool {
    label_of(path).is_some_and(|label| label.ends_with(AUTOMATIC))
}

/// `None` for a file that is not a backup, or that was encrypted by a release before 0.3.
pub fn origin_of(path: &Path) -> Option<Identity> {
    let label = label_of(path);
    let parts =
        label.as_deref().and_then(|label| label.strip_prefix(START)?.trim_end_matches(AUTOMATIC).split_once(':'));
    let Some((id, ca)) = parts else {
        let Verified { id, ca, .. } = Verified::read(path, None).ok()?;
        return Some(Identity { id, ca: Some(ca) });
    };
    let [id, ca] = [id, ca].map(|part| Some(part.to_owned()).filter(|part| !part.is_empty()));
    Some(Identity { id: id.map(ClusterId), ca })
}

fn label_of(path: &Path) -> Option<String> {
    if encryption::is_encrypted(path) {
        return encryption::label_of(path);
    }
    let archive = GzDecoder::new(File::open(path.is_file().then_some(path)?).ok()?);
    String::from_utf8(archive.header()?.comment()?.into()).ok()
}
