//! Whether a node is back after a reboot. For a while, the API still shows the status that the kubelet reported before
//! the reboot.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::records::{List, Records};
use crate::manifest::{each, text};

pub struct Boot {
    id: String,
    containers: BTreeSet<String>,
    node: Value,
    pods: Vec<Value>,
}

impl Boot {
    pub fn parse(records: &Records) -> Result<Self> {
        Ok(Self {
            id: records.text("boot").into(),
            containers: records.text("containers").lines().map(|id| format!("containerd://{id}")).collect(),
            node: records.json("the node")?,
            pods: records.json::<List>("its pods")?.items,
        })
    }

    /// Also waits for the `system-node-critical` pods: the control plane, and the network and storage agents.
    pub fn check_is_back(&self) -> Result<()> {
        ensure!(self.node["status"]["nodeInfo"]["bootID"] == *self.id, "the kubelet has not reported since the boot");
        ensure!(is_ready(&self.node), "the node is not Ready");
        let runs = |container: &Value| self.containers.contains(&text(&container["containerID"]));
        let is_awaited = |pod: &&Value| {
            pod["spec"]["priorityClassName"] == "system-node-critical"
                && !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
                && !(is_ready(pod) && each(&pod["status"]["containerStatuses"]).all(runs))
        };
        let awaited = Vec::from_iter(self.pods.iter().filter(is_awaited).map(|pod| text(&pod["metadata"]["name"])));
        ensure!(awaited.is_empty(), "these pods are not ready: {}", awaited.join(", "));
        Ok(())
    }
}

fn is_ready(object: &Value) -> bool {
    each(&object["status"]["conditions"]).any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_api_has_from_before_the_boot_does_not_count() {
        let ready = json!([{ "type": "Ready", "status": "True" }]);
        let said = |boot: &str, container: &str| {
            let node = json!({ "status": { "conditions": ready, "nodeInfo": { "bootID": boot } } });
            let status = json!({ "conditions": ready, "containerStatuses": [{ "containerID": format!("containerd://{container}") }] });
            let agent = json!({ "metadata": { "name": "agent" }, "spec": { "priorityClassName": "system-node-critical" }, "status": status });
            let pods = json!({ "items": [agent, { "metadata": { "name": "ordinary" } }] });
            let output = format!("\0boot\0new\0the node\0{node}\0its pods\0{pods}\0containers\0a\nnew\n");
            Boot::parse(&Records::parse(output.as_bytes()))
                .unwrap()
                .check_is_back()
                .err()
                .map(|error| error.to_string())
        };
        assert_eq!(said("old", "old").unwrap(), "the kubelet has not reported since the boot");
        assert_eq!(said("new", "old").unwrap(), "these pods are not ready: agent");
        assert_eq!(said("new", "new"), None);
    }
}
