//! Reads a whole backup, and verifies it against its own checksums.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use serde::Deserialize;
use serde_json::Value;

use super::{FORMAT, SNAPSHOT};
use crate::facts::ca_before_rotations;
use crate::inventory::Live;
use crate::manifest::StaticPod;
use crate::model::{ClusterId, ExternalEtcd, NodeName, Passthrough, Version, certificates_dir, kubeadm_files};
use crate::support::digest::{Digest, hex};
use crate::support::encryption;

/// Without these files, the cluster's nodes would not trust a restored control plane.
pub(super) const KEYS: [&str; 8] =
    ["ca.crt", "ca.key", "sa.key", "sa.pub", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key"];
const INDEX: &str = "backup.json";
const CLUSTER: &str = "stored/kubeadm-config.yaml";
const KUBELET: &str = "stored/kubelet-config.yaml";
const MANIFESTS: &str = "files/etc/kubernetes/manifests";
const LARGEST_READ: u64 = 16 << 20;

/// What a restore needs to know about an archive that has passed verification.
#[derive(Debug)]
pub struct Verified {
    pub path: PathBuf,
    /// The age identity file, if the archive is encrypted.
    pub identity: Option<PathBuf>,
    pub digest: Digest,
    pub cluster: String,
    pub id: Option<ClusterId>,
    /// The archive's unpacked size.
    pub bytes: u64,
    pub version: Version,
    pub upgrading_to: Option<Version>,
    pub node: NodeName,
    pub created: String,
    /// The archived files, by their paths on a host.
    pub files: Vec<String>,
    /// The files and directories that are the same on every control plane.
    pub shared: Vec<String>,
    /// The digest of the cluster's original CA certificate, from before any rotation.
    pub ca: String,
    /// A CA rotation had begun before the backup, and may have been unfinished.
    pub is_rotated: bool,
    /// The contents of ca.crt as a restore leaves it, and of sa.pub.
    pub ca_certificates: String,
    pub token_keys: String,
    /// Empty for an external etcd.
    pub etcd_image: String,
    pub live: Live,
    pub has_kube_proxy: bool,
}

#[derive(Deserialize)]
struct Index {
    cluster: String,
    id: Option<ClusterId>,
    upgrading_to: Option<Version>,
    node: NodeName,
    created: String,
    sha256: BTreeMap<String, Digest>,
}

#[derive(Default)]
struct Members {
    sums: BTreeMap<String, Digest>,
    texts: BTreeMap<String, String>,
    bytes: u64,
}

fn manifest(component: &str) -> String {
    format!("{MANIFESTS}/{component}.yaml")
}

impl Verified {
    pub fn is_shared(&self, path: &str) -> bool {
        self.shared.iter().any(|shared| Path::new(path).starts_with(shared))
    }

    pub fn read(path: &Path, identity: Option<&Path>) -> Result<Self> {
        ensure!(!path.exists() || path.is_file(), "{} is not an ordinary file", path.display());
        let (whole, file) = (encryption::open(path, identity)?, encryption::open(path, identity)?);
        let identity = identity.filter(|_| encryption::is_encrypted(path)).map(std::path::absolute).transpose()?;
        let verify = || Members::read(file)?.verify(std::path::absolute(path)?, identity, Digest::of_stream(whole)?);
        verify().with_context(|| format!("{} is damaged, or is not a backup that kubelift can restore", path.display()))
    }
}

impl Members {
    fn read(file: impl Read) -> Result<Self> {
        let (mut members, mut archive) =
            (Self::default(), tar::Archive::new(MultiGzDecoder::new(BufReader::new(file))));
        for entry in archive.entries()? {
            let entry = entry?;
            let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
            let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
            let name = path.to_str().filter(|_| is_plain && (kind.is_file() || kind.is_dir()));
            let name = name.with_context(|| format!("{path:?} in the archive is not an ordinary file"))?.to_owned();
            members.bytes = members.bytes.saturating_add(entry.size());
            let sum = match name.as_str() {
                _ if kind.is_dir() => continue,
                SNAPSHOT => snapshot_sum(entry.size(), entry)?,
                _ if name.ends_with("/ca.crt") || name.ends_with("/sa.pub") => {
                    let mut bytes = Vec::new();
                    entry.take(LARGEST_READ).read_to_end(&mut bytes)?;
                    members.texts.insert(name.clone(), String::from_utf8_lossy(&bytes).into());
                    Digest::of(bytes)
                }
                _ if [INDEX, CLUSTER, KUBELET].contains(&name.as_str())
                    || StaticPod::COMPONENTS.iter().any(|it| name == manifest(it)) =>
                {
                    let text = io::read_to_string(entry.take(LARGEST_READ))?;
                    Digest::of(members.texts.entry(name.clone()).or_insert(text))
                }
                _ => Digest::of_stream(entry)?,
            };
            // A file appears twice if its directory is backed up too.
            let earlier = members.sums.insert(name.clone(), sum.clone());
            ensure!(earlier.is_none_or(|earlier| earlier == sum), "it holds two different copies of {name}");
        }
        // Read to the end, so that gzip verifies its trailing checksum.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        Ok(members)
    }

    fn verify(mut self, path: PathBuf, identity: Option<PathBuf>, digest: Digest) -> Result<Verified> {
        let index: Value = serde_json::from_str(self.text(INDEX)?)?;
        ensure!(index["format"] == FORMAT, "its format is {}, and a newer kubelift may read it", index["format"]);
        let index = Index::deserialize(index)?;
        self.sums.remove(INDEX);
        if let Some(name) =
            index.sha256.keys().chain(self.sums.keys()).find(|name| index.sha256.get(*name) != self.sums.get(*name))
        {
            bail!("{name} does not match the checksums in {INDEX}");
        }
        let cluster = self.stored(CLUSTER, "ClusterConfiguration")?;
        let key = |name: &str| format!("files{}/{name}", certificates_dir(&cluster));
        let sum = |name: &str| self.sums.get(name).with_context(|| format!("it lacks {name}"));
        let is_stacked = ExternalEtcd::of(&cluster).is_none();
        let keys = KEYS.into_iter().filter(|name| is_stacked || !name.starts_with("etcd/")).map(key);
        keys.chain([SNAPSHOT.into()]).try_for_each(|name| sum(&name).map(drop))?;
        let etcd = is_stacked
            .then(|| StaticPod::parse(self.text(&manifest("etcd"))?).context("etcd's manifest names no image"));
        let live = Live::of_stored(&cluster, &self.stored(KUBELET, "kubelet")?);
        let cas = self.text(&key("ca.crt"))?;
        let first_ca = ca_before_rotations(cas.as_bytes());
        let signer_end = cas
            .match_indices("-----BEGIN CERTIFICATE")
            .nth(1)
            .filter(|_| first_ca.is_some())
            .map_or(cas.len(), |(at, _)| at);
        Ok(Verified {
            version: live.version.context("it names no version of Kubernetes")?,
            files: self.sums.keys().filter_map(|name| Some(format!("/{}", name.strip_prefix("files/")?))).collect(),
            shared: self.shared(certificates_dir(&cluster)),
            is_rotated: first_ca.is_some(),
            ca: first_ca.unwrap_or(sum(&key("ca.crt"))?.to_string()),
            ca_certificates: cas[..signer_end].trim().into(),
            token_keys: self.text(&key("sa.pub"))?.trim().into(),
            etcd_image: etcd.transpose()?.unwrap_or_default().image,
            has_kube_proxy: cluster.get("proxy").is_none_or(|proxy| proxy["disabled"] != true),
            cluster: index.cluster,
            id: index.id,
            bytes: self.bytes,
            node: index.node,
            created: index.created,
            live,
            upgrading_to: index.upgrading_to,
            path,
            identity,
            digest,
        })
    }

    /// The cluster's keys, and the paths that the components' flags and read-only volumes name. Other files are not
    /// shared, because they may hold a node's name or address.
    fn shared(&self, pki: &str) -> Vec<String> {
        let pods = StaticPod::KUBERNETES.iter().filter_map(|name| StaticPod::parse(self.texts.get(&manifest(name))?));
        let read = pods
            .flat_map(|pod| pod.inputs())
            .filter(|path| ![pki, "/etc/kubernetes"].iter().any(|dir| Path::new(dir).starts_with(path)));
        kubeadm_files::of_the_cluster(pki).chain(read).chain([kubeadm_files::COREDNS_PATCH.into()]).collect()
    }

    fn text(&self, name: &str) -> Result<&str> {
        self.texts.get(name).map(String::as_str).with_context(|| format!("it lacks {name}"))
    }

    fn stored(&self, name: &str, key: &str) -> Result<Passthrough> {
        let map: Option<Value> = serde_yaml::from_str(self.text(name)?).ok();
        let document = map.and_then(|map| serde_yaml::from_str(map["data"][key].as_str()?).ok());
        document.with_context(|| format!("cannot read {key} in {name}"))
    }
}

/// etcd ends a snapshot with the SHA-256 of all that came before.
fn snapshot_sum(size: u64, mut snapshot: impl Read) -> Result<Digest> {
    let mut hash = Digest::absorb((&mut snapshot).take(size.saturating_sub(32)))?;
    let mut own = Vec::new();
    snapshot.read_to_end(&mut own)?;
    ensure!(Digest::from(hash.clone()).to_string() == hex(&own), "etcd's snapshot does not match its checksum");
    sha2::Digest::update(&mut hash, own);
    Ok(hash.into())
}
