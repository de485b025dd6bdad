//! The files and sockets that a control-plane configuration file refers to.

use std::path::Path;

use serde_json::Value;

use super::each;

/// A relative path in these kubeconfig keys is relative to the kubeconfig's directory.
const RELATIVE_TO_FILE: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
/// A relative path in these keys is relative to the program's working directory, which is `/`.
const RELATIVE_TO_ROOT: [&str; 5] = ["kubeConfigFile", "kubeconfig", "caBundle", "clientCert", "clientKey"];

#[derive(Debug, PartialEq)]
pub enum Reference {
    File(String),
    /// A server recreates its socket at each start, so the pod has to mount the socket's directory.
    Socket(String),
}

/// The references in the configuration file at `path`, as absolute paths.
pub fn of(path: &str, configuration: &Value) -> Vec<Reference> {
    let dir = Path::new(path).parent().unwrap_or(Path::new("/"));
    let plugins = each(&configuration["plugins"]).filter_map(|plugin| plugin["path"].as_str());
    let mut found = Vec::from_iter(plugins.filter_map(|path| file(dir, path)));
    collect(dir, configuration, &mut found);
    found
}

fn collect(dir: &Path, value: &Value, found: &mut Vec<Reference>) {
    each(value).for_each(|item| collect(dir, item, found));
    for (key, inner) in value.as_object().into_iter().flatten() {
        match (key.as_str(), inner.as_str()) {
            (_, None) => collect(dir, inner, found),
            (key, Some(path)) if RELATIVE_TO_FILE.contains(&key) => found.extend(file(dir, path)),
            (key, Some(path)) if RELATIVE_TO_ROOT.contains(&key) => found.extend(file(Path::new("/"), path)),
            ("udsName", Some(path)) => found.extend(socket(path)),
            ("endpoint", Some(url)) => found.extend(url.strip_prefix("unix://").and_then(socket)),
            _ => {}
        }
    }
}

fn file(dir: &Path, path: &str) -> Option<Reference> {
    let whole = dir.join(path).components().collect::<std::path::PathBuf>();
    (!path.is_empty()).then(|| Reference::File(whole.display().to_string()))
}

/// An abstract socket has no file.
fn socket(path: &str) -> Option<Reference> {
    (path.starts_with('/') && !path.starts_with("/@")).then(|| Reference::Socket(path.into()))
}
