//! What a lab serves besides its cache: a chart repository, and the user's images.

use crate::cache::Artifacts;
use crate::{GATEWAY, Lab, Run};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The chart that each stands in for, its folder in `stand-ins/`, and its versions.
const STAND_INS: [(&str, &str, &[&str]); 4] = [
    ("cilium", "cilium", &["1.18.7", "1.19.6"]),
    ("flannel", "flannel", &["v0.28.9"]),
    ("kruise", "kruise", &["1.8.3"]),
    ("tigera-operator", "calico", &["v3.31.7"]),
];
const SOURCES: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Serialize, Deserialize)]
pub struct Chart {
    name: String,
    /// Oldest first, and never empty.
    pub versions: Vec<String>,
    /// It came from the user's folder.
    pub is_real: bool,
}

impl Chart {
    pub fn newest(&self) -> &str {
        self.versions.last().map_or("", String::as_str)
    }

    /// What names it in a section of `plugins`.
    pub fn keys(&self) -> String {
        format!("chart: http://{GATEWAY}:8080/charts/{}\n    version: {}", self.name, self.newest())
    }
}

impl Lab {
    pub fn chart(&self, name: &str) -> Result<Chart> {
        let charts: Vec<Chart> = serde_json::from_slice(&fs::read(self.state().join("charts.json"))?)?;
        charts.into_iter().find(|chart| chart.name == name).with_context(|| format!("the lab serves no chart {name}"))
    }

    /// Those of an image in the registry, oldest first.
    pub fn tags(&self, image: &str) -> Result<Vec<String>> {
        let mut tags =
            self.names_in(&format!("mirror/root/registry/docker/registry/v2/repositories/{image}/_manifests/tags"))?;
        sort_versions(&mut tags);
        Ok(tags)
    }

    /// Serves the same on ports 5001 and 8081, to the user `reader` with the password `planted-mirror`.
    pub fn serve_with_a_login(&self, certificate: &Path) -> Result<()> {
        let mut bash = self.command("bash");
        bash.args(["-c", include_str!("../host/locked.sh"), "locked"]).arg(self.mirror()).arg(GATEWAY).arg(certificate);
        bash.current_dir(self.state()).run().map(drop)
    }

    /// Under its own name, on the file server.
    pub fn serve_folder(&self, folder: &Path) -> Result<()> {
        copy(folder, &self.mirror().join("www"))
    }

    /// From now on it serves only the files and charts of that folder, and these images, each as `PATH:TAG`.
    pub fn serve_only(&self, saved: &Path, images: &[&str]) -> Result<()> {
        let www = self.mirror().join("www");
        ["files", "charts"].iter().try_for_each(|name| fs::remove_dir_all(www.join(name)))?;
        Command::new("cp").arg("-r").arg(saved).arg(www.join("files")).run()?;
        copy(&saved.join("charts"), &www)?;
        let repositories = self.mirror().join("registry/docker/registry/v2/repositories");
        let find = ["-path", "*/_manifests/tags/*", "-prune", "-printf", "%P\\n"];
        for tag in Command::new("find").arg(&repositories).args(find).run()?.lines() {
            if !images.contains(&tag.replace("/_manifests/tags/", ":").as_str()) {
                fs::remove_dir_all(repositories.join(tag))?;
            }
        }
        Ok(())
    }

    /// The root folder of the two servers: the cache's, under a layer of this lab's own.
    pub(crate) fn mirror(&self) -> PathBuf {
        self.state().join("mirror/root")
    }

    pub(crate) fn serve(&self, artifacts: &Artifacts, images: Option<&Path>) -> Result<()> {
        let folder = self.state().join("mirror");
        ["upper", "work", "root"].iter().try_for_each(|name| fs::create_dir_all(folder.join(name)))?;
        let layers = format!("lowerdir={},upperdir=upper,workdir=work", artifacts.served.join(":"));
        Command::new("mount").args(["-t", "overlay", "overlay", "-o", &layers, "root"]).current_dir(folder).run()?;

        let files = images.map(archives_in).transpose()?.unwrap_or_default();
        let ending_in =
            |ending: &'static str| files.iter().filter(move |file| file.extension() == Some(ending.as_ref()));
        for archive in ending_in("tar") {
            self.publish(archive).with_context(|| format!("cannot serve {} as an OCI archive", archive.display()))?;
        }
        copy(&Path::new(SOURCES).join("chart"), &self.folder())?;
        self.fill_chart_repository(&artifacts.helm, ending_in("tgz"))
    }

    fn fill_chart_repository<'a>(&self, helm: &Path, archives: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
        let repository = self.mirror().join("www/charts");
        fs::create_dir(&repository)?;
        let mut real = BTreeMap::<String, Vec<String>>::new();
        for archive in archives {
            let about = Command::new(helm).args(["show", "chart"]).arg(archive).run()?;
            let field = |key: &str| about.lines().find_map(|line| line.strip_prefix(key)).map(str::to_owned);
            let (name, version) =
                field("name: ").zip(field("version: ")).context("a chart has a name and a version")?;
            fs::copy(archive, repository.join(format!("{name}-{version}.tgz")))?;
            real.entry(name).or_default().push(version);
        }
        let mut charts = Vec::new();
        for (name, source, versions) in STAND_INS.into_iter().filter(|(name, ..)| !real.contains_key(*name)) {
            let (sources, chart) = (Path::new(SOURCES).join("stand-ins"), self.state().join(source));
            copy(&sources.join(source), &self.state())?;
            copy(&sources.join("common.sh"), &chart)?;
            for version in versions {
                Command::new(helm)
                    .args(["package", "--version", version])
                    .arg(&chart)
                    .current_dir(&repository)
                    .run()?;
            }
            charts.push(Chart {
                name: name.into(),
                versions: versions.iter().map(|&it| it.into()).collect(),
                is_real: false,
            });
        }
        for (name, mut versions) in real {
            sort_versions(&mut versions);
            charts.push(Chart { name, versions, is_real: true });
        }
        Command::new(helm).args(["repo", "index"]).arg(&repository).run()?;
        Ok(fs::write(self.state().join("charts.json"), serde_json::to_string(&charts)?)?)
    }

    /// Writes an archive's images into the registry's storage, each under its name less the registry's host.
    fn publish(&self, archive: &Path) -> Result<()> {
        let (storage, unpacked) = (self.mirror().join("registry/docker/registry/v2"), self.mirror().join("unpacked"));
        fs::create_dir(&unpacked)?;
        Command::new("tar").arg("-xf").arg(archive).arg("-C").arg(&unpacked).run()?;
        let index: Value = serde_json::from_slice(&fs::read(unpacked.join("index.json")).context("no index.json")?)?;
        let mut blobs = Vec::new();
        for blob in fs::read_dir(unpacked.join("blobs/sha256"))? {
            let (blob, prefix) = (blob?, storage.join("blobs/sha256"));
            let hex = blob.file_name().to_string_lossy().into_owned();
            let folder = prefix.join(hex.get(..2).context("a blob is not named by its digest")?).join(&hex);
            fs::create_dir_all(&folder)?;
            fs::rename(blob.path(), folder.join("data"))?;
            blobs.push(hex);
        }
        for manifest in index["manifests"].as_array().context("index.json lists no manifests")? {
            let (path, tag) = image_name(&manifest["annotations"])?;
            let link = |folder: String, digest: &str| {
                let folder = storage.join("repositories").join(path).join(folder);
                fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("link"), digest))
            };
            // Linking each blob as both kinds saves walking an index of several platforms.
            for (kind, hex) in blobs.iter().flat_map(|hex| [("_layers", hex), ("_manifests/revisions", hex)]) {
                link(format!("{kind}/sha256/{hex}"), &format!("sha256:{hex}"))?;
            }
            link(format!("_manifests/tags/{tag}/current"), manifest["digest"].as_str().context("no digest")?)?;
        }
        Ok(fs::remove_dir_all(unpacked)?)
    }
}

fn sort_versions(versions: &mut [String]) {
    versions.sort_by_key(|version| Vec::from_iter(version.split(['v', '.', '-']).flat_map(str::parse::<u32>)));
}

fn archives_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files = entries.map(|entry| entry?.path().canonicalize()).collect::<Result<Vec<_>, _>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "tar" || ending == "tgz"));
    ensure!(!files.is_empty(), "{} holds no *.tar or *.tgz", folder.display());
    Ok(files)
}

/// Its path and tag. containerd and Docker write the first annotation, and skopeo the second.
fn image_name(annotations: &Value) -> Result<(&str, &str)> {
    let keys = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
    let name = keys.iter().find_map(|key| annotations[key].as_str()).filter(|name| !name.contains(".."));
    let parts = name.and_then(|name| name.split_once('/')?.1.rsplit_once(':'));
    parts.context("an image in it is not named HOST/PATH:TAG, as skopeo names it with oci-archive:FILE:HOST/PATH:TAG")
}

fn copy(source: &Path, into: &Path) -> Result<()> {
    Command::new("cp").arg("-r").args([source, into]).run().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn an_image_keeps_its_path_and_tag() {
        let by_skopeo = json!({ "org.opencontainers.image.ref.name": "quay.io/cilium/cilium:v1.19.1" });
        assert_eq!(image_name(&by_skopeo).unwrap(), ("cilium/cilium", "v1.19.1"));
        let by_docker =
            json!({ "org.opencontainers.image.ref.name": "1", "io.containerd.image.name": "a.io:5000/b:1" });
        assert_eq!(image_name(&by_docker).unwrap(), ("b", "1"));
        assert!(image_name(&json!({ "org.opencontainers.image.ref.name": "v1.19.1" })).is_err());
    }
}
