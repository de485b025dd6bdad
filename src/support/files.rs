//! Writes files on the operator's machine.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

const MOST_LINKS: usize = 40;

/// Replaces the file, or what it links to, so that a crash leaves either the old content or the new.
///
/// Without a `mode`, an existing file keeps its mode and owner, and a new one follows the umask.
pub fn replace(path: &Path, bytes: &[u8], mode: Option<u32>) -> Result<()> {
    follow_links(path)
        .and_then(|target| write_and_rename(&target, bytes, mode))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Unlike `canonicalize`, this also follows a link whose target does not exist yet.
pub(crate) fn follow_links(path: &Path) -> Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    bail!("too many levels of symbolic links")
}

fn write_and_rename(path: &Path, bytes: &[u8], mode: Option<u32>) -> Result<()> {
    let dir = path.parent().context("it is not a file")?;
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        bail!("it is not a regular file");
    }
    let final_mode = mode.or(old.as_ref().map(|old| old.mode() & 0o7777));
    let first_mode = Permissions::from_mode(if final_mode.is_some() { 0o600 } else { 0o666 });
    let mut file = tempfile::Builder::new().prefix(".kubelift-").permissions(first_mode).tempfile_in(dir)?;
    file.write_all(bytes)?;
    if let (None, Some(old)) = (mode, &old) {
        let new = file.as_file().metadata()?;
        if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
            fchown(file.as_file(), Some(old.uid()), Some(old.gid())).context("cannot keep its owner")?;
        }
    }
    if let Some(mode) = final_mode {
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
    }
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(File::open(dir)?.sync_all()?)
}
