//! The backup archive: a gzipped tar that only its owner may read. docs/formats.md describes it.

mod origin;
mod retention;
mod verify;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::{Compression, GzBuilder};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

pub use origin::origin_of;
pub use retention::DatedBackups;
pub use verify::Verified;

use crate::facts::Identity;
use crate::model::{NodeName, Version};
use crate::support::bundle::{append, append_file};
use crate::support::digest::{Digest, hex};
use crate::support::encryption::{self, Recipient};

const FORMAT: u32 = 1;
const SNAPSHOT: &str = "etcd/snapshot.db";
/// Generous: etcd streams a snapshot in chunks of 32 KiB, one to a line.
const LONGEST_LINE: u64 = 16 << 20;

pub struct Backup<'a> {
    pub cluster: String,
    pub identity: Identity,
    pub version: Version,
    pub upgrading_to: Option<Version>,
    pub encrypt_to: &'a [Recipient],
    pub node: &'a NodeName,
    pub inventory: &'a [u8],
    pub created: jiff::Timestamp,
    /// kubelift took this backup on its own, so a later run may delete it.
    pub is_automatic: bool,
}

impl Backup<'_> {
    /// Builds an archive in `dir` from the output of `templates/cluster/backup.sh`. The archive appears atomically.
    pub fn write(&self, received: impl Read, dir: &Path, file: Option<&Path>) -> Result<PathBuf> {
        let (draft, now) = (tempfile::NamedTempFile::new_in(dir)?, self.created);
        self.write_to(received, dir, draft.as_file())?;
        draft.as_file().sync_all()?;
        // Another cluster of this name may have written a backup in the same second.
        let later =
            (0..).map(|seconds| dir.join(retention::name(self, now + jiff::SignedDuration::from_secs(seconds))));
        let path = file
            .map(|file| dir.join(file))
            .or_else(|| later.into_iter().find(|path| !path.exists()))
            .context("no unused file name for the backup")?;
        if file.is_some() { draft.persist(&path) } else { draft.persist_noclobber(&path) }?;
        File::open(dir)?.sync_all()?;
        Ok(path)
    }

    /// Prints nothing until the archive is complete, because an uploader would store a partial archive too.
    pub fn print(&self, received: impl Read, scratch_dir: &Path) -> Result<()> {
        let (mut draft, mut stdout) = (tempfile::tempfile_in(scratch_dir)?, io::stdout().lock());
        self.write_to(received, scratch_dir, &draft)?;
        draft.rewind()?;
        io::copy(&mut draft, &mut stdout)?;
        Ok(stdout.flush()?)
    }

    fn write_to(&self, received: impl Read, scratch_dir: &Path, file: &File) -> Result<()> {
        let scratch = tempfile::tempfile_in(scratch_dir)?;
        encryption::write(file, self.encrypt_to, &origin::label(self), |output| self.pack(received, scratch, output))
    }

    pub fn dated_name(&self) -> String {
        retention::name(self, self.created)
    }

    /// tar needs the snapshot's size in advance, so the snapshot is first written to an unnamed temporary file.
    fn pack(&self, received: impl Read, mut snapshot: File, output: impl Write) -> Result<()> {
        let mut received = BufReader::new(received);
        let mut sums = BTreeMap::from([(SNAPSHOT.to_owned(), receive_snapshot(&mut received, &snapshot)?)]);
        let mut archive =
            tar::Builder::new(GzBuilder::new().comment(origin::label(self)).write(output, Compression::fast()));
        snapshot.rewind()?;
        append(&mut archive, Path::new(SNAPSHOT), 0o600, snapshot.metadata()?.len(), &snapshot)?;
        let mut add = |name: String, mode: u32, content: &[u8]| {
            sums.insert(name.clone(), Digest::of(content).to_string());
            append(&mut archive, Path::new(&name), mode, content.len() as u64, content)
        };
        add("cluster.yaml".into(), 0o600, self.inventory)?;
        for entry in tar::Archive::new(received).entries()? {
            let mut entry = entry?;
            if entry.header().entry_type().is_file() {
                let (path, mut content) = (entry.path()?.to_string_lossy().into_owned(), Vec::new());
                entry.read_to_end(&mut content)?;
                add(
                    path.strip_prefix("./").map_or(path.clone(), |path| format!("files/{path}")),
                    entry.header().mode()?,
                    &content,
                )?;
            }
        }
        let index = json!({
            "format": FORMAT, "cluster": self.cluster, "id": self.identity.id, "kubernetes": self.version, "node": self.node,
            "upgrading_to": self.upgrading_to, "created": format!("{:.0}", self.created), "sha256": sums,
        });
        append_file(&mut archive, Path::new("backup.json"), &serde_json::to_vec_pretty(&index)?)?;
        archive.into_inner()?.finish()?;
        Ok(())
    }
}

/// etcd ends a snapshot with the SHA-256 of all that came before, which is what its own restore checks.
fn receive_snapshot(received: &mut impl BufRead, file: &File) -> Result<String> {
    let (mut file, mut hash, mut line) = (BufWriter::new(file), Sha256::new(), String::new());
    let (mut last, mut size) = (Vec::new(), 0);
    while line != "FILES\n" {
        if !line.trim().is_empty() {
            let message: Value = serde_json::from_str(&line).context("etcd's snapshot is damaged")?;
            let Some(blob) = message["result"]["blob"].as_str() else {
                bail!("etcd broke off its snapshot: {}", message["error"])
            };
            hash.update(&last);
            size += last.len();
            last = BASE64_STANDARD.decode(blob).context("etcd's snapshot is damaged")?;
            file.write_all(&last)?;
        }
        line.clear();
        ensure!(received.take(LONGEST_LINE).read_line(&mut line)? > 0, "the backup was cut off");
    }
    ensure!(size > 0 && hash.clone().finalize()[..] == last, "etcd's snapshot does not match its checksum");
    hash.update(&last);
    file.into_inner().map_err(io::IntoInnerError::into_error)?;
    Ok(hex(&hash.finalize()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn write(blobs: &[&[u8]], dir: &Path) -> Result<PathBuf> {
        write_for(&[], blobs, dir)
    }

    fn write_for(encrypt_to: &[Recipient], blobs: &[&[u8]], dir: &Path) -> Result<PathBuf> {
        let lines =
            blobs.iter().map(|blob| format!("{}\n", json!({ "result": { "blob": BASE64_STANDARD.encode(blob) } })));
        let mut files = tar::Builder::new((lines.collect::<String>() + "\nFILES\n").into_bytes());
        let stored = [
            ("stored/kubeadm-config.yaml", "data: {ClusterConfiguration: 'kubernetesVersion: v1.33.4'}"),
            ("./etc/kubernetes/pki/ca.key", "key"),
            ("stored/kubelet-config.yaml", "data: {kubelet: 'maxPods: 7'}"),
            ("./etc/kubernetes/manifests/etcd.yaml", "spec: {containers: [{image: 'etcd:3.5.21-0'}]}"),
        ];
        let keys = verify::KEYS.map(|name| (format!("./etc/kubernetes/pki/{name}"), "key"));
        for (path, content) in stored.map(|(path, content)| (path.to_owned(), content)).into_iter().chain(keys) {
            // The builder would drop the leading `./` that tar on a host writes.
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_size(content.len() as u64);
            header.set_mode(0o600);
            header.set_cksum();
            files.append(&header, content.as_bytes()).unwrap();
        }
        let backup = Backup {
            cluster: "k8s".into(),
            identity: Identity { id: None, ca: Some("ca".into()) },
            version: Version::new(1, 33, 4),
            upgrading_to: None,
            encrypt_to,
            node: &"m1".parse().unwrap(),
            inventory: b"nodes:",
            created: jiff::Timestamp::now(),
            is_automatic: false,
        };
        backup.write(files.into_inner().unwrap().as_slice(), dir, None)
    }

    #[test]
    fn every_member_has_its_checksum() {
        let dir = tempfile::tempdir().unwrap();
        let path = write(&[b"data", b"base", &Sha256::digest(b"database")], dir.path()).unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let mut members = BTreeMap::new();
        for entry in tar::Archive::new(flate2::read::GzDecoder::new(File::open(path).unwrap())).entries().unwrap() {
            let (mut entry, mut content) = (entry.unwrap(), Vec::new());
            entry.read_to_end(&mut content).unwrap();
            members.insert(entry.path().unwrap().display().to_string(), content);
        }
        let index: Value = serde_json::from_slice(&members.remove("backup.json").unwrap()).unwrap();
        assert!(members[SNAPSHOT].starts_with(b"database"));
        assert_eq!(members.len(), 5 + verify::KEYS.len());
        assert_eq!(
            index["sha256"],
            json!(members.iter().map(|(name, content)| (name, Digest::of(content))).collect::<BTreeMap<_, _>>())
        );
    }

    #[test]
    fn what_is_written_verifies_and_no_damage_does() {
        let dir = tempfile::tempdir().unwrap();
        let path = write(&[b"data", b"base", &Sha256::digest(b"database")], dir.path()).unwrap();
        let (whole, verified) = (std::fs::read(&path).unwrap(), Verified::read(&path, None).unwrap());
        assert_eq!((verified.version, verified.etcd_image.as_str()), (Version::new(1, 33, 4), "etcd:3.5.21-0"));
        assert_eq!((verified.ca, verified.digest), (Digest::of("key").to_string(), Digest::of(&whole)));
        let unpacked = |bytes: &[u8]| {
            let mut content = Vec::new();
            std::io::copy(&mut flate2::read::GzDecoder::new(bytes), &mut content).ok().map(|_| content)
        };
        // The first ten bytes are gzip's header, most of which says nothing of the content.
        for at in (10..whole.len()).step_by(7).chain([whole.len() - 1]) {
            let mut flipped = whole.clone();
            flipped[at] ^= 0xff;
            for damaged in [&flipped[..], &whole[..at]] {
                std::fs::write(&path, damaged).unwrap();
                // Some bits of a compressed stream do not bear on what it unpacks to.
                assert!(Verified::read(&path, None).is_err() || unpacked(damaged) == unpacked(&whole), "at {at}");
            }
        }
    }

    #[test]
    fn an_encrypted_one_opens_only_with_its_key() {
        use age::secrecy::ExposeSecret;
        let dir = tempfile::tempdir().unwrap();
        let [(ours, recipient), (theirs, _)] = ["ours", "theirs"].map(|name| {
            let (key, path) = (age::pq::Identity::generate(), dir.path().join(name));
            std::fs::write(&path, format!("# a comment\n{}\n", key.to_string().expose_secret())).unwrap();
            (path, key.to_public().to_string().parse().unwrap())
        });
        let path = write_for(&[recipient], &[b"database", &Sha256::digest(b"database")], dir.path()).unwrap();
        assert!(path.to_string_lossy().ends_with(".tar.gz.age"));
        assert_eq!(Verified::read(&path, Some(&ours)).unwrap().identity, Some(ours.clone()));
        let error = |identity| format!("{:#}", Verified::read(&path, identity).unwrap_err());
        assert!(error(None).contains("--identity") && error(Some(&theirs)).contains("cannot decrypt"));
        let whole = std::fs::read(&path).unwrap();
        std::fs::write(&path, &whole[..whole.len() - 1]).unwrap();
        assert!(error(Some(&ours)).contains("damaged"));
    }

    #[test]
    fn a_damaged_or_short_snapshot_leaves_no_archive() {
        let dir = tempfile::tempdir().unwrap();
        assert!(write(&[b"data", b"bass", &Sha256::digest(b"database")], dir.path()).is_err());
        assert!(write(&[b"data", b"base"], dir.path()).is_err());
        assert!(write(&[], dir.path()).is_err());
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}
