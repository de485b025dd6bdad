//! One cluster's dated backups in a directory, and which of them are no longer needed.

use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::DateTime;

use super::{Backup, origin, origin_of};
use crate::facts::Identity;
use crate::model::Version;

const TIME: &str = "%Y%m%dT%H%M%SZ";

#[derive(Default)]
pub struct DatedBackups {
    /// The newest comes first.
    own: Vec<Dated>,
    /// Backups with this cluster's name whose origin cannot be read. They may belong to another cluster.
    pub of_unknown_origin: Vec<PathBuf>,
}

struct Dated {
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

impl DatedBackups {
    pub fn read(dir: &Path, name: &str, cluster: &Identity) -> io::Result<Self> {
        Self::read_some(dir, name, cluster, |_| true)
    }

    /// Only the backups that kubelift took automatically.
    pub fn read_automatic(dir: &Path, name: &str, cluster: &Identity) -> io::Result<Self> {
        Self::read_some(dir, name, cluster, origin::is_automatic)
    }

    fn read_some(dir: &Path, name: &str, cluster: &Identity, is_chosen: fn(&Path) -> bool) -> io::Result<Self> {
        let mut found = Self::default();
        for entry in dir.read_dir()? {
            let Some(backup) = Dated::parse(entry?.path(), name).filter(|it| is_chosen(&it.path)) else { continue };
            match origin_of(&backup.path) {
                Some(origin) => found.own.extend(cluster.is_same_as(&origin).then_some(backup)),
                None => found.of_unknown_origin.push(backup.path),
            }
        }
        found.own.sort_by_key(|backup| std::cmp::Reverse(backup.time));
        found.of_unknown_origin.sort();
        Ok(found)
    }

    /// The newest backup taken while every control plane was still at `version`.
    pub fn last_at(&self, version: Version) -> Option<&Path> {
        self.own.iter().find(|backup| backup.version == version && !backup.is_mid_upgrade).map(|it| it.path.as_path())
    }

    /// The backups to delete so that `keep` remain, counting the one about to be taken. The backup that a rollback to
    /// `way_back` would restore is spared.
    pub fn surplus(&self, keep: NonZeroUsize, way_back: Option<Version>) -> impl Iterator<Item = &Path> {
        let way_back = way_back.and_then(|version| self.last_at(version));
        self.own
            .iter()
            .skip(keep.get() - 1)
            .map(|backup| backup.path.as_path())
            .filter(move |path| Some(*path) != way_back)
    }
}

impl Dated {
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
    use crate::model::ClusterId;

    #[test]
    fn only_this_clusters_oldest_go_and_the_way_back_stays() {
        let dir = tempfile::tempdir().unwrap();
        let labels = ["v1.32.3", "v1.33.4", "v1.33.4", "v1.33.4-to-v1.34.3", "v1.34.0", "v1.34.3"];
        let path = |day: usize| dir.path().join(format!("k8s-{}-2026010{}T000000Z.tar.gz", labels[day], day + 1));
        let write = |path: PathBuf, id: &str| {
            let archive = flate2::GzBuilder::new().comment(format!("cluster:{id}:ca"));
            archive.write(std::fs::File::create(path).unwrap(), Default::default()).finish().unwrap();
        };
        (0..6).for_each(|day| write(path(day), "ours"));
        for name in ["k8s-vip-v1.33.4-20250101T000000Z.tar.gz", "k8s-v1.33.4-mine.tar.gz", "nightly.tar.gz"] {
            write(dir.path().join(name), "ours");
        }
        write(dir.path().join("k8s-v1.33.4-20270101T000000Z.tar.gz"), "theirs");

        let ours = Identity { id: Some(ClusterId("ours".into())), ca: Some("ca".into()) };
        let found = DatedBackups::read(dir.path(), "k8s", &ours).unwrap();
        assert_eq!(found.last_at(Version::new(1, 33, 4)), Some(&*path(2)));
        let surplus = |from: &str| Vec::from_iter(found.surplus(2.try_into().unwrap(), from.parse().ok()));
        assert_eq!(surplus("1.33.4"), [4, 3, 1, 0].map(path));
        assert_eq!(surplus("1.32.3"), [4, 3, 2, 1].map(path));
    }
}
