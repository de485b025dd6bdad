//! Files that are encrypted with age.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

const MAGIC: &[u8; 19] = b"age-encryption.org/";
const LARGEST_IDENTITY: u64 = 1 << 20;

/// A public key, as text that is known to be one.
#[derive(Debug, Clone, Serialize)]
pub struct Recipient(String);

impl Recipient {
    fn key(&self) -> Result<Box<dyn age::Recipient>, &'static str> {
        #[allow(deprecated, reason = "these are the keys that most people have")]
        let classic = self.0.parse::<age::x25519::Recipient>().map(|key| Box::new(key) as _);
        let key = classic.or_else(|_| self.0.parse::<age::pq::Recipient>().map(|key| Box::new(key) as _));
        key.map_err(|_| "expected a public key as `age-keygen` prints it, which starts with age1")
    }
}

impl FromStr for Recipient {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let recipient = Self(text.into());
        recipient.key().map(|_| recipient)
    }
}

/// With no recipients, `fill` writes to the file as it is.
pub fn write(mut file: &File, recipients: &[Recipient], fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    if recipients.is_empty() {
        return fill(&mut file);
    }
    let keys = recipients.iter().map(Recipient::key).collect::<Result<Vec<_>, _>>().map_err(anyhow::Error::msg)?;
    let mut encrypted = age::Encryptor::with_recipients(keys.iter().map(AsRef::as_ref))?.wrap_output(file)?;
    fill(&mut encrypted)?;
    encrypted.finish()?;
    Ok(())
}

pub fn is_encrypted(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *MAGIC
}

/// The file's content, which is decrypted as it is read, so that it is never on a disk.
pub fn open(path: &Path, identity: Option<&Path>) -> Result<Box<dyn Read>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    if !is_encrypted(path) {
        return Ok(Box::new(file));
    }
    let identity =
        identity.with_context(|| format!("{} is encrypted; pass its key with --identity", path.display()))?;
    let keys = || -> Result<_> {
        ensure!(identity.is_file(), "it is no ordinary file");
        let text = BufReader::new(File::open(identity)?.take(LARGEST_IDENTITY));
        Ok(age::IdentityFile::from_buffer(text)?.into_identities()?)
    };
    let keys = keys().with_context(|| format!("cannot read the keys in {}", identity.display()))?;
    let decrypted = age::Decryptor::new(file).and_then(|it| it.decrypt(keys.iter().map(|key| key.as_ref() as _)));
    Ok(Box::new(decrypted.with_context(|| format!("cannot decrypt {} with {}", path.display(), identity.display()))?))
}
