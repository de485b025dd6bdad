//! The cluster.yaml for a lab, and the pod network chart that it names.

use crate::{ETCD_TAG, Layout, VIP};
use anyhow::Result;
use std::fs;
use std::path::Path;

const CHART: [(&str, &str); 4] = [
    ("Chart.yaml", include_str!("../chart/Chart.yaml")),
    ("values.yaml", include_str!("../chart/values.yaml")),
    ("agent.sh", include_str!("../chart/agent.sh")),
    ("templates/network.yaml", include_str!("../chart/templates/network.yaml")),
];

pub fn write(folder: &Path, layout: &Layout) -> Result<()> {
    fs::create_dir_all(folder.join("chart/templates"))?;
    for (path, text) in CHART {
        fs::write(folder.join("chart").join(path), text)?;
    }

    let mut lines = vec!["nodes:".to_owned()];
    for node in layout.nodes()? {
        lines.push(format!("  - name: {}", node.name));
        lines.push(format!("    address: {}", node.address));
        lines.push(format!("    internal_address: {}", node.address));
        lines.push("    roles:".into());
        lines.extend(node.roles.iter().map(|role| format!("      - {role}")));
    }
    if layout.vip {
        lines.push(format!("vrrp_ips:\n  - {VIP}"));
    }
    let text = include_str!("../host/cluster.yaml")
        .replace("{nodes}", &lines.join("\n"))
        .replace("{version}", &layout.version)
        .replace("{etcd}", ETCD_TAG)
        .replace("{folder}", &folder.to_string_lossy());
    Ok(fs::write(folder.join("cluster.yaml"), text)?)
}
