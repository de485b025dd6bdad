//! Whether hosts can get what a plan will have them download.

use super::records::Records;
use super::{HostFacts, ask};
use crate::model::{Cluster, NodeName};
use crate::ssh::{Fleet, SshError};
use crate::support::secrets;
use crate::support::shell::{Script, template};

/// Something that a node needs, from any one of `urls`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wanted {
    pub what: String,
    pub urls: Vec<String>,
    pub kind: Kind,
    /// For a file: `sha256:HEX`, `sha1:HEX`, or the URL of its SHA-256.
    pub checksum: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    File,
    /// Holds the name of the setting that decides the image's path.
    Image(&'static str),
    /// Any answer from its server will do.
    Server,
}

#[derive(Debug, Clone)]
pub struct Missing {
    pub node: NodeName,
    pub wanted: Wanted,
    pub reason: String,
}

impl Wanted {
    pub fn file(url: &str) -> Self {
        Self { what: url.to_owned(), urls: vec![url.to_owned()], kind: Kind::File, checksum: None }
    }

    /// A copy in which each secret marker is replaced by its real URL. `None` if a URL needs an unset variable.
    pub(super) fn revealed(&self, cluster: &Cluster) -> Option<Self> {
        let urls = Vec::from_iter(self.urls.iter().map(|url| cluster.revealed(url).to_owned()));
        (!urls.iter().any(|url| url.starts_with("<secret:"))).then(|| Self { urls, ..self.clone() })
    }

    /// Why the download would fail. `None` unless it is certain to fail.
    pub(super) fn refusal(&self, answers: &Records, has_curl: bool, has_ca_certificates: bool) -> Option<String> {
        let refusal = |url: &String| {
            let mut lines = answers.text(url).lines();
            let status = lines.clone().rev().find_map(|line| line.strip_prefix("status ")?.parse::<u16>().ok());
            match (self.kind, status.unwrap_or_default()) {
                _ if answers.text(url) == "not asked" => None,
                (Kind::Image(_), 0) if !has_curl && url.starts_with("https:") => None, // apt may not trust its CA
                // The plan installs the ca-certificates package before it downloads anything.
                (_, 0) if !has_ca_certificates && answers.text(url).contains("ertificate") => None,
                (_, 0) => Some(lines.next().unwrap_or("no answer").to_owned()),
                (_, 200..300) | (Kind::Server, _) => None,
                // A registry may ask for credentials first, and a host without curl probes with apt, which cannot
                // request the right media types.
                (Kind::Image(_), status) if status != 404 || !has_curl => None,
                (_, status @ (401 | 403)) => Some(format!("HTTP {status}; check its `username` and `password`")),
                (_, status) => Some(format!("HTTP {status}")),
            }
        };
        self.urls.iter().map(refusal).collect::<Option<Vec<_>>>()?.into_iter().next()
    }
}

/// Tries the fallback URLs only for what the first URL lacks, because in an air gap a request to a public registry
/// takes long to fail.
pub(super) async fn missing(
    cluster: &Cluster,
    (node, host): (&NodeName, Option<&HostFacts>),
    wanted: Vec<Wanted>,
    fleet: &Fleet,
) -> Result<Vec<Missing>, SshError> {
    let has_curl = host.is_some_and(|host| host.has_curl);
    let has_ca_certificates = host.is_some_and(|host| host.packages.contains("ca-certificates"));
    let mut missing =
        Vec::from_iter(wanted.into_iter().map(|wanted| Missing { node: node.clone(), wanted, reason: String::new() }));
    for asked in [1, usize::MAX] {
        let part =
            |wanted: &Wanted| Wanted { urls: wanted.urls.iter().take(asked).cloned().collect(), ..wanted.clone() };
        let is_open = |missing: &Missing| asked == 1 || missing.wanted.urls.len() > 1;
        let open = Vec::from_iter(missing.iter().filter(|it| is_open(it)).map(|it| part(&it.wanted)));
        if open.is_empty() {
            break;
        }
        let answers = ask(fleet, node, probe(cluster, &open)).await?;
        missing.retain_mut(|it| {
            !is_open(it)
                || part(&it.wanted)
                    .refusal(&answers, has_curl, has_ca_certificates)
                    .map(|reason| it.reason = reason)
                    .is_some()
        });
    }
    Ok(missing)
}

fn probe(cluster: &Cluster, wanted: &[Wanted]) -> Script {
    let urls = wanted.iter().flat_map(|wanted| &wanted.urls);
    with_logins(Script::new().include(template!("probe/records.sh")), cluster, urls.clone())
        .set_lines("URLS", urls)
        .include(template!("host/proxy.sh"))
        .include(template!("probe/downloads.sh"))
}

/// Adds the logins to a probe's script, which no plan shows. In the script, `login_of N` prints the curl configuration
/// file for the Nth of `urls`, counting from 1.
pub fn with_logins<'a>(script: Script, cluster: &Cluster, urls: impl IntoIterator<Item = &'a String>) -> Script {
    let logins = (1..).zip(urls).filter_map(|(number, url)| Some((format!("login-{number}"), cluster.access_to(url)?)));
    logins.fold(script.include(template!("probe/logins.sh")), |script, (dir, access)| {
        let script = script.set("DIR", &dir).include("mkdir \"$DIR\"\n");
        access.files(&dir).iter().fold(script, |script, (path, content)| {
            script.file(path, secrets::fill(&cluster.secrets, content).unwrap_or_default().as_bytes())
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_certain_no_counts() {
        let answers = Records::parse(
            b"\0ok\0status 206\0gone\0status 404\0login\0status 401\0down\0curl: (7) refused\nstatus 000",
        );
        let refusal = |kind, urls: &[&str]| {
            Wanted { what: String::new(), urls: urls.iter().map(|url| url.to_string()).collect(), kind, checksum: None }
                .refusal(&answers, true, true)
        };
        assert_eq!(refusal(Kind::File, &["ok"]), None);
        assert_eq!(refusal(Kind::File, &["login"]).unwrap(), "HTTP 401; check its `username` and `password`");
        assert_eq!(refusal(Kind::Image(""), &["login"]), None);
        assert_eq!(refusal(Kind::Image(""), &["gone", "ok"]), None);
        assert_eq!(refusal(Kind::Image(""), &["gone", "down"]).unwrap(), "HTTP 404");
        assert_eq!(refusal(Kind::Server, &["gone"]), None);
        assert_eq!(refusal(Kind::Server, &["down"]).unwrap(), "curl: (7) refused");
    }

    #[test]
    fn a_host_that_is_yet_to_get_its_certificate_authorities_may_distrust_a_server() {
        let answers = Records::parse(b"\0https://a\0Certificate verification failed: The certificate is NOT trusted.");
        let refusals = [false, true]
            .map(|has_ca_certificates| Wanted::file("https://a").refusal(&answers, false, has_ca_certificates));
        assert_eq!(refusals.map(|refusal| refusal.is_some()), [false, true]);
    }
}
