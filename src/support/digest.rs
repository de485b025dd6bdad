//! SHA-256 digests, as `sha256sum` prints them.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Read};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex(&Sha256::digest(bytes)))
    }

    /// An scrypt digest, using 64 MiB of memory. Results are cached, because a command plans more than once.
    pub fn slow(bytes: impl AsRef<[u8]>, salt: &str) -> Self {
        static KNOWN: Mutex<BTreeMap<[String; 2], Digest>> = Mutex::new(BTreeMap::new());
        let compute = || {
            let (mut output, cost) = ([0; 32], scrypt::Params::new(16, 8, 2).expect("these parameters are valid"));
            scrypt::scrypt(bytes.as_ref(), salt.as_bytes(), &cost, &mut output).expect("so is the output's length");
            Self(hex(&output))
        };
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry([Self::of(&bytes).0, salt.into()]).or_insert_with(compute).clone()
    }

    pub fn of_stream(stream: impl Read) -> io::Result<Self> {
        Self::absorb(stream).map(Self::from)
    }

    /// Hashes the stream without finalizing, so that the caller can add more.
    pub fn absorb(mut stream: impl Read) -> io::Result<Sha256> {
        let (mut hash, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
        while let length @ 1.. = stream.read(&mut buffer)? {
            hash.update(&buffer[..length]);
        }
        Ok(hash)
    }

    /// Short enough for a label or a file name.
    pub fn short(&self) -> String {
        self.0.chars().take(32).collect()
    }
}

impl From<Sha256> for Digest {
    fn from(hash: Sha256) -> Self {
        Self(hex(&hash.finalize()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// So many random bytes, in hexadecimal.
pub fn random(bytes: usize) -> anyhow::Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).map_err(|error| anyhow::anyhow!("no random numbers: {error}"))?;
    Ok(hex(&random))
}
