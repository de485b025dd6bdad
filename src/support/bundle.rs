//! Packs a local file or directory reproducibly: timestamps, owners and modes do not affect the bytes.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

const LARGEST: u64 = 64 << 20;
const DEEPEST: usize = 32;

/// A file as it is, or a directory as a tar archive of what is in it.
pub fn read(source: &Path) -> Result<Vec<u8>> {
    let read = || -> Result<Vec<u8>> {
        if !fs::metadata(source)?.is_dir() {
            return read_file(source, 0);
        }
        let mut archive = tar::Builder::new(Vec::new());
        append_dir(&mut archive, source, Path::new(""))?;
        Ok(archive.into_inner()?)
    };
    read().with_context(|| format!("cannot read {}", source.display()))
}

fn append_dir(archive: &mut tar::Builder<Vec<u8>>, root: &Path, dir: &Path) -> Result<()> {
    ensure!(dir.components().count() < DEEPEST, "its directories nest more than {DEEPEST} deep");
    let mut names = fs::read_dir(root.join(dir))?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.sort();
    for name in names.into_iter().filter(|name| name != ".git") {
        let path = dir.join(name);
        if root.join(&path).is_dir() {
            append_dir(archive, root, &path)?;
        } else {
            let content = read_file(&root.join(&path), archive.get_ref().len() as u64)?;
            append_file(archive, &path, &content)?;
        }
    }
    Ok(())
}

pub fn append_file(archive: &mut tar::Builder<impl Write>, path: &Path, content: &[u8]) -> Result<()> {
    append(archive, path, 0o600, content.len() as u64, content)
}

pub fn append(
    archive: &mut tar::Builder<impl Write>,
    path: &Path,
    mode: u32,
    size: u64,
    content: impl Read,
) -> Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(mode);
    Ok(archive.append_data(&mut header, path, content)?)
}

fn read_file(path: &Path, bytes_so_far: u64) -> Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    ensure!(metadata.is_file(), "{} is not an ordinary file", path.display());
    ensure!(bytes_so_far + metadata.len() <= LARGEST, "it is larger than {} MiB", LARGEST >> 20);
    Ok(fs::read(path)?)
}
