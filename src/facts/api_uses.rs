//! Where a cluster uses API versions that Kubernetes removes.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use anyhow::Result;

use super::records::{List, Records};
use super::release::Release;
use crate::manifest::{self, removed_apis};
use crate::model::Version;
use crate::support::shell::{Script, template};

/// These kinds are short-lived and numerous. A client that creates them with an old API version shows in the API
/// servers' metrics.
const NOT_LISTED: [&str; 4] = ["Event", "Lease", "ReplicaSet", "IPAddress"];
/// Field managers that are upgraded with the cluster.
const KUBERNETES_ITSELF: [&str; 5] =
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "api-priority-and-fairness"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ApiUse {
    pub removed_in: u32,
    pub api: String,
    pub object: String,
    /// Where the use was seen.
    pub source: String,
    pub replacement: Option<&'static str>,
}

#[derive(Debug, Clone, Default)]
pub struct ApiUses {
    pub found: BTreeSet<ApiUse>,
    /// The sources that could not be read, and so may hide a use of a removed API.
    pub unread: BTreeSet<String>,
}

pub fn probe(servers: &[SocketAddr], target: Version) -> Script {
    let removals = removed_apis::REMOVALS.iter().filter(|removal| removal.minor <= target.minor);
    let resources = removals.flat_map(|removal| {
        let group = removal.replacement.unwrap_or(removal.api).split('/').next().unwrap_or_default();
        let kinds = removal.kinds.iter().filter(|kind| !NOT_LISTED.contains(kind));
        kinds.map(move |kind| format!("{}.{group}", removed_apis::resource(kind)))
    });
    Records::script()
        .set_lines("RESOURCES", resources.collect::<BTreeSet<_>>())
        .set_lines("SERVERS", servers)
        .include(template!("probe/api-uses.sh"))
}

impl ApiUses {
    /// Reads what `probe` printed.
    pub fn parse(output: &[u8]) -> Result<Self> {
        let records = Records::parse(output);
        let mut uses = Self::default();
        uses.found.extend(records.text("objects").split('\u{1e}').flat_map(of_object));
        for release in
            Release::latest(&records.json::<List>("releases")?.items).iter().filter(|r| r.status != "uninstalled")
        {
            let source = format!("the Helm release {}/{}", release.namespace, release.name);
            uses.add_manifest(&release.manifest, &source);
            uses.unread.extend(
                release.is_damaged.then(|| format!("{source}: its Secret holds no release that can be decoded")),
            );
        }
        for (server, metrics) in records.under("metrics ") {
            uses.found.extend(metrics.lines().filter_map(|line| of_request(line, server)));
        }
        Ok(uses)
    }

    pub fn add_manifest(&mut self, manifest: &str, source: &str) {
        for object in manifest::each_object(manifest) {
            match object.map(|object| manifest::identity(&object)) {
                Ok(named) => {
                    self.found.extend(named.and_then(|(api, kind, name)| ApiUse::of(&api, &kind, &name, source)))
                }
                Err(error) => drop(self.unread.insert(format!("{source}, {error}"))),
            }
        }
    }
}

impl ApiUse {
    fn of(api: &str, kind: &str, name: &str, source: &str) -> Option<Self> {
        let removal = removed_apis::find(api, kind)?;
        let (object, source) = (format!("{kind} {name}"), source.to_owned());
        Some(Self { removed_in: removal.minor, api: api.into(), object, source, replacement: removal.replacement })
    }
}

fn of_object(fields: &str) -> Vec<ApiUse> {
    let mut fields = fields.splitn(5, '\t');
    let [kind, namespace, name, managers, last_applied] = std::array::from_fn(|_| fields.next().unwrap_or_default());
    let name = if namespace.is_empty() { name.to_owned() } else { format!("{namespace}/{name}") };
    let managed = managers.split(';').filter_map(|entry| {
        let (api, manager) = entry.split_once(",,")?; // a subresource would stand between the commas
        let ours = KUBERNETES_ITSELF.iter().any(|own| manager.starts_with(own));
        ApiUse::of(api, kind, &name, &format!("the managedFields of {manager}")).filter(|_| !ours)
    });
    let applied = serde_json::from_str::<serde_json::Value>(last_applied).unwrap_or_default();
    let applied =
        applied["apiVersion"].as_str().and_then(|api| ApiUse::of(api, kind, &name, "its last-applied annotation"));
    managed.chain(applied).collect()
}

/// The metric names the release that removes the API, so this also finds removals that kubelift's table lacks.
fn of_request(line: &str, server: &str) -> Option<ApiUse> {
    let label = |name: &str| {
        line.split(['{', ',', '}']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'))
    };
    let api = format!("{}/{}", label("group")?, label("version")?).trim_start_matches('/').to_owned();
    Some(ApiUse {
        removed_in: label("removed_release")?.strip_prefix("1.")?.parse().ok()?,
        replacement: removed_apis::find(&api, label("resource")?).and_then(|removal| removal.replacement),
        object: format!("a client of {}", label("resource")?),
        source: format!("the requests to {server} since it started"),
        api,
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use serde_json::json;

    use super::*;

    #[test]
    fn finds_each_kind_of_use() {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let stored = json!({ "manifest": "---\napiVersion: batch/v1beta1\nkind: CronJob\nmetadata: {name: \
             nightly}\n---\n{ broken\n" });
        gzip.write_all(stored.to_string().as_bytes()).unwrap();
        let releases = json!({ "items": [{
            "metadata": { "namespace": "shop", "labels": { "name": "web", "version": "3", "status": "deployed" } },
            "data": { "release": BASE64_STANDARD.encode(BASE64_STANDARD.encode(gzip.finish().unwrap())) },
        }] });
        let output = format!(
            "\0objects\0\u{1e}Ingress\tshop\tfront\tnetworking.k8s.io/v1,,kubectl;\t{{\"apiVersion\":\"extensions/v1beta1\"}}\n\
             \u{1e}FlowSchema\t\tours\t{F},,terraform;{F},status,other;{F},,api-priority-and-fairness-config-producer-v1;\t\
             \0releases\0{releases}\0metrics m1\0\
             apiserver_requested_deprecated_apis{{group=\"x.io\",removed_release=\"1.100\",resource=\"xs\",subresource=\"\",version=\"v1beta1\"}} 1\n\
             apiserver_requested_deprecated_apis{{group=\"\",removed_release=\"\",resource=\"endpoints\",subresource=\"\",version=\"v1\"}} 1\n",
            F = "flowcontrol.apiserver.k8s.io/v1beta3",
        );
        let uses = ApiUses::parse(output.as_bytes()).unwrap();
        assert!(
            uses.unread.len() == 1 && uses.unread.iter().all(|it| it.starts_with("the Helm release shop/web, line "))
        );
        assert_eq!(
            uses.found
                .iter()
                .map(|found| format!("{} {} in {}", found.removed_in, found.object, found.source))
                .collect::<Vec<_>>(),
            [
                "22 Ingress shop/front in its last-applied annotation",
                "25 CronJob nightly in the Helm release shop/web",
                "32 FlowSchema ours in the managedFields of terraform",
                "100 a client of xs in the requests to m1 since it started",
            ]
        );
    }
}
