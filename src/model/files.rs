//! The user's files on the hosts, and the credentials that a download server needs.

use crate::support::digest::Digest;

/// Where containerd finds the CA of the inventory's mirror.
pub const MIRROR_CA: &str = "/etc/kubelift/mirror-ca.pem";

/// One of `services.files`.
#[derive(Debug, Clone)]
pub struct HostFile {
    pub path: String,
    /// A secret's placeholder, unless the inventory says that the content is not secret.
    pub content: String,
    /// The file is binary, so its secret holds it in base64.
    pub is_base64: bool,
    pub mode: u32,
    pub digest: Digest,
}

/// A file without which a program does not start.
#[derive(Debug, Clone)]
pub struct NamedFile {
    pub program: &'static str,
    /// The flag or configuration key that names the file.
    pub setting: String,
    /// The path on the host.
    pub path: String,
    /// Every control plane has to have the same content.
    pub is_shared: bool,
}

/// A server's login, and the CA that has signed its certificate.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Access {
    /// A user's name, and a secret's placeholder.
    pub login: Option<(String, String)>,
    pub authority: Option<String>,
    /// The login may be sent without TLS.
    pub allows_http: bool,
}

impl Access {
    pub fn is_needed(&self) -> bool {
        self.login.is_some() || self.authority.is_some()
    }

    /// Paths and contents of files in `dir`: `curlrc` for curl, and `password` and `ca.pem` for others.
    pub fn files(&self, dir: &str) -> Vec<(String, String)> {
        let user = self.login.iter().map(|(name, password)| format!("user = \"{name}:{password}\"\n"));
        let trust = self.authority.iter().map(|_| format!("cacert = \"{dir}/ca.pem\"\n"));
        let files = [
            ("curlrc", self.is_needed().then(|| user.chain(trust).collect())),
            ("password", self.login.clone().map(|(_, password)| password)),
            ("ca.pem", self.authority.clone()),
        ];
        files.into_iter().filter_map(|(name, content)| Some((format!("{dir}/{name}"), content?))).collect()
    }
}
