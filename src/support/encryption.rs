//! Files that are encrypted with age.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::str::FromStr;

use age_core::format::{FileKey, Stanza};
use anyhow::{Context, Result, ensure};
use serde::Serialize;

const MAGIC: &[u8; 19] = b"age-encryption.org/";
const LABEL_STANZA: &str = "kubelift";
const LARGEST_HEADER: u64 = 1 << 20;
const LARGEST_IDENTITY: u64 = 1 << 20;

/// An age public key, as validated text.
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

impl Recipient {
    /// The one in examples/production.yaml, which has no private key.
    pub fn is_the_example(&self) -> bool {
        self.0.starts_with("age1exampleexample")
    }
}

impl FromStr for Recipient {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let recipient = Self(text.into());
        recipient.key().map(|_| recipient)
    }
}

/// Adds a stanza with a label to the age header, where it can be read without a key. age ignores unknown stanzas.
struct Labelled<'a>(Box<dyn age::Recipient>, &'a str);

impl age::Recipient for Labelled<'_> {
    fn wrap_file_key(&self, key: &FileKey) -> Result<(Vec<Stanza>, HashSet<String>), age::EncryptError> {
        let (mut stanzas, constraints) = self.0.wrap_file_key(key)?;
        stanzas.push(Stanza { tag: LABEL_STANZA.into(), args: vec![self.1.into()], body: Vec::new() });
        Ok((stanzas, constraints))
    }
}

/// With no recipients, the file is not encrypted. `label` is one word, which `label_of` reads back.
pub fn write(
    mut file: &File,
    recipients: &[Recipient],
    label: &str,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    if recipients.is_empty() {
        return fill(&mut file);
    }
    let keys = recipients
        .iter()
        .map(|it| it.key().map(|key| Labelled(key, label)))
        .collect::<Result<Vec<_>, _>>()
        .map_err(anyhow::Error::msg)?;
    let mut encrypted = age::Encryptor::with_recipients(keys.iter().map(|key| key as _))?.wrap_output(file)?;
    fill(&mut encrypted)?;
    encrypted.finish()?;
    Ok(())
}

pub fn label_of(path: &Path) -> Option<String> {
    let lines = BufReader::new(File::open(path).ok()?.take(LARGEST_HEADER)).lines().map_while(Result::ok);
    let start = format!("-> {LABEL_STANZA} ");
    lines.take_while(|line| !line.starts_with("---")).find_map(|line| line.strip_prefix(&start).map(str::to_owned))
}

pub fn is_encrypted(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *MAGIC
}

/// The file's content, decrypted as it is read, so that the plain text never reaches a disk.
pub fn open(path: &Path, identity: Option<&Path>) -> Result<Box<dyn Read>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    if !is_encrypted(path) {
        return Ok(Box::new(file));
    }
    let identity =
        identity.with_context(|| format!("{} is encrypted; pass its key with --identity", path.display()))?;
    let keys = || -> Result<_> {
        ensure!(identity.is_file(), "it is not an ordinary file");
        let text = BufReader::new(File::open(identity)?.take(LARGEST_IDENTITY));
        Ok(age::IdentityFile::from_buffer(text)?.into_identities()?)
    };
    let keys = keys().with_context(|| format!("cannot read the keys in {}", identity.display()))?;
    let decrypted = age::Decryptor::new(file).and_then(|it| it.decrypt(keys.iter().map(|key| key.as_ref() as _)));
    Ok(Box::new(decrypted.with_context(|| format!("cannot decrypt {} with {}", path.display(), identity.display()))?))
}
