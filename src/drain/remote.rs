//! The API, reached with curl on a control-plane host.

use std::io::{BufReader, Read};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::{Api, Change, Removal, Verdict};
use crate::facts::{Controller, DisruptionBudget, Pod, UNFINISHED_PODS, Volume};
use crate::manifest::kinds::{List, Node};
use crate::manifest::{each, text};
use crate::model::{NodeName, WorkloadName};
use crate::support::shell::{Script, template};

/// An API server may be restarting, or etcd electing a leader.
const RETRY_TIME: Duration = Duration::from_secs(120);
const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// Wraps a function that runs a script on the host, and returns either the script's output or the reason why it failed.
pub struct Remote<S>(pub S);

struct Answer {
    status: u16,
    body: Vec<u8>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    object: Value,
}

impl<R: Read, S: AsyncFn(&str) -> Result<Result<R, String>>> Remote<S> {
    async fn request(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Result<Answer> {
        let (media_type, body) = body.map_or((JSON, String::new()), |(kind, body)| (kind, body.to_string()));
        let script = Script::new().include(template!("cluster/request.sh"));
        let (script, start) =
            (script.command(["request", method, path, media_type, &body]).to_string(), Instant::now());
        loop {
            let trouble = match (self.0)(&script).await? {
                Ok(output) => match Answer::read(output)? {
                    // The API refuses an eviction with 429 if a budget forbids it, and with 500 if two budgets cover
                    // the pod.
                    answer if answer.status < 429 || answer.message().contains("isruption") => return Ok(answer),
                    answer if answer.status == 429 && path.contains("/eviction") => return Ok(answer),
                    answer => answer.message(),
                },
                Err(trouble) => trouble,
            };
            if start.elapsed() > RETRY_TIME {
                bail!("the API does not answer {method} {path}: {trouble}");
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        self.request("GET", path, None).await?.object()
    }

    async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<List<T>> {
        self.get(path).await?.with_context(|| format!("the API does not serve {path}"))
    }
}

impl<R: Read, S: AsyncFn(&str) -> Result<Result<R, String>>> Api for Remote<S> {
    async fn nodes(&self) -> Result<Vec<Node>> {
        Ok(self.list("/api/v1/nodes").await?.items)
    }

    async fn node(&self, name: &NodeName) -> Result<Option<Node>> {
        self.get(&format!("/api/v1/nodes/{name}")).await
    }

    async fn patch_node(&self, name: &str, patch: &Value) -> Result<bool> {
        let answer = self.request("PATCH", &format!("/api/v1/nodes/{name}"), Some((MERGE_PATCH, patch))).await?;
        Ok(answer.object::<Node>()?.is_some())
    }

    async fn pods(&self, on: Option<&NodeName>) -> Result<(Vec<Pod>, String)> {
        let on_node = on.map(|node| format!(",spec.nodeName={node}")).unwrap_or_default();
        let list = self.list(&format!("{UNFINISHED_PODS}{on_node}")).await?;
        Ok((list.items, list.metadata.resource_version))
    }

    async fn changes(&self, since: &str) -> Result<Option<(Vec<Change>, String)>> {
        let watch = format!("{UNFINISHED_PODS}&watch=1&timeoutSeconds=1&resourceVersion={since}");
        let (answer, mut changes, mut version) = (self.request("GET", &watch, None).await?, Vec::new(), since.into());
        for event in serde_json::Deserializer::from_slice(&answer.body).into_iter::<Event>() {
            let Some(Event { kind, object }) = event.ok().filter(|event| event.kind != "ERROR") else {
                return Ok(None);
            };
            let pod = Pod::deserialize(object).context("cannot read a pod")?;
            version = pod.version.clone();
            changes.push(if kind == "DELETED" { Change::Ended(pod.uid) } else { Change::Updated(pod.into()) });
        }
        Ok(Some((changes, version)))
    }

    async fn patch_pod(&self, pod: &Pod, patch: &Value) -> Result<Option<Pod>> {
        self.request("PATCH", &path_of(pod), Some((MERGE_PATCH, patch))).await?.object()
    }

    async fn mark_unready(&self, pod: &Pod) -> Result<Option<Pod>> {
        let condition = json!({ "type": "Ready", "status": "False", "reason": "Draining" });
        let patch = json!({ "metadata": { "uid": pod.uid }, "status": { "conditions": [condition] } });
        let body = Some(("application/strategic-merge-patch+json", &patch));
        self.request("PATCH", &format!("{}/status", path_of(pod)), body).await?.object()
    }

    async fn remove(&self, pod: &Pod, how: Removal, version: Option<&str>, grace: Option<u32>) -> Result<Verdict> {
        let options =
            json!({ "preconditions": { "uid": pod.uid, "resourceVersion": version }, "gracePeriodSeconds": grace });
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod.name }, "deleteOptions": options,
        });
        let (method, path, body) = match how {
            Removal::DryRun => ("POST", "/eviction?dryRun=All", &eviction),
            Removal::Evict => ("POST", "/eviction", &eviction),
            Removal::Delete => ("DELETE", "", &options),
        };
        let answer = self.request(method, &(path_of(pod) + path), Some((JSON, body))).await?;
        Ok(match answer.status {
            200..300 | 404 => Verdict::Done,
            409 => Verdict::Outdated,
            // A namespace that is being deleted takes no evictions, and its pods go by themselves.
            403 | 429 => Verdict::Refused(answer.message()),
            _ => bail!("cannot evict the pod {pod}: {}", answer.message()),
        })
    }

    async fn budgets(&self) -> Result<Vec<DisruptionBudget>> {
        Ok(self.list("/apis/policy/v1/poddisruptionbudgets").await?.items.iter().map(DisruptionBudget::parse).collect())
    }

    async fn volumes(&self) -> Result<Vec<Volume>> {
        Ok(self.list("/api/v1/persistentvolumes").await?.items.iter().filter_map(Volume::parse).collect())
    }

    async fn controller(&self, WorkloadName { kind, namespace, name }: &WorkloadName) -> Result<Option<Controller>> {
        let group = if kind == "ReplicationController" { "api" } else { "apis/apps" };
        self.get(&format!("/{group}/v1/namespaces/{namespace}/{}s/{name}", kind.to_lowercase())).await
    }
}

impl Answer {
    /// The output is the response body, followed by the three-digit HTTP status.
    fn read(output: impl Read) -> Result<Self> {
        let mut body = Vec::new();
        BufReader::new(output).read_to_end(&mut body)?;
        let status = body.split_off(body.len().saturating_sub(3));
        Ok(Self { status: String::from_utf8_lossy(&status).parse().context("curl gave no status")?, body })
    }

    /// `None` if the object is gone, or another has taken its place.
    fn object<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        match self.status {
            200..300 => Ok(Some(serde_json::from_slice(&self.body).context("cannot read the API's answer")?)),
            404 | 409 => Ok(None),
            422 if self.message().contains("metadata.uid") => Ok(None),
            _ => bail!("the API refuses: {}", self.message()),
        }
    }

    /// A refused eviction names its budget only among the causes.
    fn message(&self) -> String {
        let status: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let cause = each(&status["details"]["causes"]).find(|cause| cause["reason"] == "DisruptionBudget");
        Some(text(&cause.unwrap_or(&status)["message"]))
            .filter(|message| !message.is_empty())
            .unwrap_or_else(|| format!("status {}", self.status))
    }
}

fn path_of(pod: &Pod) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", pod.namespace, pod.name)
}
