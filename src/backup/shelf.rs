//! One cluster's backups in a directory, as their names describe them.

use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::DateTime;

use super::Backup;
use crate::model::Version;

const TIME: &str = "%Y%m%dT%H%M%SZ";

/// The newest comes first.
pub struct Shelf(Vec<Shelved>);

struct Shelved {
    path: PathBuf,
    time: DateTime,
    version: Version,
    is_mid_upgrade: bool,
}

pub(super) fn name(backup: &Backup<'_>, time: Timestamp) -> String {
    let to = backup.upgrading_to.map(|version| format!("-to-{version}")).unwrap_or_default();
    let ending = if backup.encrypt_to.is_empty() { "" } else { ".age" };
    format!("{}-{}{to}-{}.tar.gz{ending}", backup.cluster, backup.version, time.strftime(TIME))
}

impl Shelf {
    pub fn read(dir: &Path, cluster: &str) -> io::Result<Self> {
        let paths = dir.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        let mut backups = Vec::from_iter(paths.into_iter().filter_map(|path| Shelved::parse(path, cluster)));
        backups.sort_by_key(|backup| std::cmp::Reverse(backup.time));
        Ok(Self(backups))
    }

    /// The last that was taken before any control plane left that version.
    pub fn last_at(&self, version: Version) -> Option<&Path> {
        self.0.iter().find(|backup| backup.version == version && !backup.is_mid_upgrade).map(|it| it.path.as_path())
    }

    /// All but the newest, and but the one that a rollback to `way_back` would restore.
    pub fn surplus(&self, keep: NonZeroUsize, way_back: Option<Version>) -> impl Iterator<Item = &Path> {
        let way_back = way_back.and_then(|version| self.last_at(version));
        self.0.iter().skip(keep.get()).map(|backup| backup.path.as_path()).filter(move |path| Some(*path) != way_back)
    }
}

impl Shelved {
    fn parse(path: PathBuf, cluster: &str) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_prefix(cluster)?.strip_prefix("-v")?;
        let (versions, time) = name.strip_suffix(".age").unwrap_or(name).strip_suffix(".tar.gz")?.rsplit_once('-')?;
        let (version, is_mid_upgrade) = match versions.split_once("-to-") {
            Some((version, to)) => (version, to.parse::<Version>().is_ok().then_some(true)?),
            None => (versions, false),
        };
        let (time, version) = (DateTime::strptime(TIME, time).ok()?, version.parse().ok()?);
        path.is_file().then_some(Self { path, time, version, is_mid_upgrade })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_clusters_oldest_go_and_the_way_back_stays() {
        let dir = tempfile::tempdir().unwrap();
        let labels = ["v1.32.3", "v1.33.4", "v1.33.4", "v1.33.4-to-v1.34.3", "v1.34.0", "v1.34.3", "v1.34.3"];
        let name = |day: usize| format!("k8s-{}-2026010{}T000000Z.tar.gz", labels[day], day + 1);
        let others = ["k8s-vip-v1.33.4-20250101T000000Z.tar.gz", "k8s-v1.33.4-mine.tar.gz", "nightly.tar.gz"];
        let newest = name(6) + ".age";
        for name in (0..6).map(name).chain(others.map(String::from)).chain([newest]) {
            std::fs::write(dir.path().join(name), "").unwrap();
        }
        let (shelf, path) = (Shelf::read(dir.path(), "k8s").unwrap(), |day| dir.path().join(name(day)));
        assert_eq!(shelf.last_at(Version::new(1, 33, 4)), Some(&*path(2)));
        let surplus = |from: &str| Vec::from_iter(shelf.surplus(2.try_into().unwrap(), from.parse().ok()));
        assert_eq!(surplus("1.33.4"), [4, 3, 1, 0].map(path));
        assert_eq!(surplus("1.32.3"), [4, 3, 2, 1].map(path));
    }
}
