//! Fills a directory for a mirror.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Artifacts, LocalTools, origins};
use crate::model::Cluster;
use crate::support::shell::join;
use crate::support::{files, yaml};

/// By registry and path.
type Tags<'a> = BTreeMap<&'a str, BTreeMap<&'a str, BTreeSet<&'a str>>>;

/// `Artifacts::list` has saved the charts already. `name` keeps this list's files apart from those of other lists in
/// the same directory.
pub fn save(list: &Artifacts, cluster: &Cluster, tools: &LocalTools<'_>, dir: &Path, name: &str) -> Result<()> {
    for file in &list.files {
        let sums = file.checksum_url.iter().map(|url| (url, None));
        for (url, checksum) in [(&file.url, file.checksum.as_deref())].into_iter().chain(sums) {
            // Drop the query string, because a static web server finds a file by its path alone.
            let (_, path) = origins::place(cluster, cluster.revealed(url).split('?').next().unwrap_or(url));
            ensure!(
                Path::new(&path).components().all(|part| matches!(part, Component::Normal(_))),
                "{url} cannot be saved, because its path would lead outside the directory"
            );
            tools.download_checked(url, checksum, &dir.join(path))?;
        }
    }
    let images = dir.join("images");
    fs::create_dir_all(&images)?;
    let mut script = "#!/bin/sh\n# Copies the images into the mirror. Any arguments are for skopeo sync.\nset -eu\ncd \"$(dirname \"$0\")\"\n".to_owned();
    let (synced, copied) = by_destination(list);
    for (number, (destination, tags)) in (1..).zip(synced) {
        let (file, lists) = (
            format!("{name}-{number}.yaml"),
            tags.into_iter().map(|(registry, tags)| (registry, json!({ "images": tags }))),
        );
        files::replace(&images.join(&file), yaml::emit(&lists.collect()).as_bytes(), None)?;
        script += &format!("skopeo sync --all \"$@\" --src yaml --dest docker {}\n", join([&file, destination]));
    }
    script.extend(copied.iter().map(|images| format!("skopeo copy --all \"$@\" {}\n", join(images))));
    files::replace(&images.join(format!("{name}.sh")), script.as_bytes(), Some(0o755))
}

/// `skopeo sync` keeps only the last component of an image's path, so each directory of the mirror needs its own list.
/// An image whose last component changes, or that is named by digest, needs a `skopeo copy` instead.
fn by_destination(list: &Artifacts) -> (BTreeMap<&str, Tags<'_>>, Vec<[String; 2]>) {
    let (mut synced, mut copied) = (BTreeMap::<&str, Tags<'_>>::new(), Vec::new());
    for (source, mirror) in list.images.iter().filter_map(|image| image.source.as_ref().zip(image.mirror.as_ref())) {
        let parts = || {
            let ((registry, tagged), (destination, last)) = (source.split_once('/')?, mirror.rsplit_once('/')?);
            let is_plain = source.ends_with(&format!("/{last}")) && !last.contains('@');
            Some((destination, registry, tagged.rsplit_once(':')?)).filter(|_| is_plain)
        };
        match parts() {
            Some((destination, registry, (path, tag))) => {
                synced
                    .entry(destination)
                    .or_default()
                    .entry(registry)
                    .or_default()
                    .entry(path)
                    .or_default()
                    .insert(tag);
            }
            None => copied.push(
                [without_tag(source), mirror.split('@').next().unwrap_or(mirror).to_owned()]
                    .map(|it| format!("docker://{it}")),
            ),
        }
    }
    (synced, copied)
}

/// skopeo accepts a tag or a digest, but not both.
fn without_tag(image: &str) -> String {
    let Some((tagged, digest)) = image.split_once('@') else { return image.into() };
    let name = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(tagged, |(name, _)| name);
    format!("{name}@{digest}")
}
