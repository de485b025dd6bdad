//! Gets a chart from its repository, registry or URL onto a host.

use crate::action::host::registries;
use crate::facts::{Kind, Wanted};
use crate::model::{Addon, Chart, Cluster};
use crate::plan::Write;
use crate::support::shell::Script;

/// The name under which Helm knows a repository that it has logged in to.
const REPOSITORY: &str = "kubelift";

pub fn wanted(cluster: &Cluster, addon: &Addon) -> Option<Wanted> {
    match (&addon.chart, registry(&addon.chart)) {
        (Chart::Repository { url, .. }, _) => Some(Wanted::file(&format!("{url}/index.yaml"))),
        (Chart::Address(address), Some(registry)) => {
            let scheme = if is_plain_http(cluster, registry) { "http" } else { "https" };
            // A private CA would have to be passed to curl just for this check. Skip the check: Helm's own error is as
            // clear.
            let urls = vec![format!("{scheme}://{registry}/v2/")];
            addon.access.authority.is_none().then(|| Wanted {
                what: address.clone(),
                urls,
                kind: Kind::Server,
                checksum: None,
            })
        }
        (Chart::Address(address), None) => Some(Wanted::file(address)),
        (Chart::Local(_), _) => None,
    }
}

/// The credential and CA files that `pull` needs.
pub fn login(addon: &Addon, dir: &str) -> impl Iterator<Item = Write> {
    addon.access.files(&format!("{dir}.login")).into_iter().map(|(path, content)| Write::new(path, content))
}

/// Adds commands that unpack `chart` into `dir`. The script's CHART variable must name that directory.
pub fn pull(script: Script, cluster: &Cluster, addon: &Addon, chart: &Chart, dir: &str) -> Script {
    let trust = addon.access.authority.as_ref().map(|_| format!("--ca-file={dir}.login/ca.pem"));
    let plain = registry(chart).filter(|registry| is_plain_http(cluster, registry)).map(|_| "--plain-http");
    let transport = Vec::from_iter(trust.as_deref().into_iter().chain(plain));
    let user = addon
        .access
        .login
        .as_ref()
        .filter(|_| !exposes_login(cluster, addon))
        .map(|(name, _)| format!("--username={name}"));
    let log_in = |script: Script, verb: &[&str], user: &str| {
        script.command([&["log_in", "helm"], verb, &[user, "--password-stdin"], &transport].concat())
    };
    let (script, source) = match (chart, registry(chart), user) {
        (Chart::Repository { url, name }, _, Some(user)) => {
            let verb = ["repo", "add", "--force-update", REPOSITORY, url];
            (log_in(script, &verb, &user), vec![format!("{REPOSITORY}/{name}")])
        }
        (Chart::Repository { url, name }, _, None) => (script, vec![name.clone(), "--repo".into(), url.clone()]),
        (Chart::Address(address), Some(registry), Some(user)) => {
            (log_in(script, &["registry", "login", registry], &user), vec![address.clone()])
        }
        (Chart::Address(url), None, user) if user.is_some() || url.starts_with("<secret:") => {
            return script.note(format!("Downloads {url}")).command(["fetch_chart", url]);
        }
        (Chart::Address(address), ..) => (script, vec![address.clone()]),
        (Chart::Local(_), ..) => return script,
    };
    let version = addon.version.iter().flat_map(|version| ["--version", version]);
    let words = ["fetching", "helm", "pull"]
        .into_iter()
        .chain(source.iter().map(String::as_str))
        .chain(transport.iter().copied());
    script.command(words.chain(version).chain(["--untar", "--untardir", dir])).command(["lift_chart"])
}

fn registry(chart: &Chart) -> Option<&str> {
    let Chart::Address(address) = chart else { return None };
    address.strip_prefix("oci://")?.split('/').next()
}

/// Whether the inventory already reaches that registry without TLS.
fn is_plain_http(cluster: &Cluster, registry: &str) -> bool {
    let mut servers = cluster.containerd.registries.keys().flat_map(|name| registries::servers(cluster, name));
    servers.any(|server| server.starts_with(&format!("http://{registry}/")))
}

/// Whether the login would go over plain HTTP without `allow_http`. An `oci://` address does not show the scheme.
pub fn exposes_login(cluster: &Cluster, addon: &Addon) -> bool {
    let is_plain = registry(&addon.chart).is_some_and(|registry| is_plain_http(cluster, registry));
    is_plain && addon.access.login.is_some() && !addon.access.allows_http && !cluster.mirror_access.allows_http
}
