//! The cluster.yaml for a lab, and the pod networks' charts that it names.

use crate::{Cni, ETCD_TAG, Layout, Node, VIP};
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

macro_rules! chart {
    ($from:literal: $($file:literal),+) => { &[$(($file, include_str!(concat!("../", $from, "/", $file)))),+] };
}

const CHARTS: [(&str, &[(&str, &str)]); 7] = [
    ("kruise", chart!("stand-ins": "common.sh")),
    ("kruise", chart!("stand-ins/kruise": "Chart.yaml", "manager.sh", "templates/manager.yaml")),
    ("chart", chart!("chart": "Chart.yaml", "values.yaml", "agent.sh", "templates/network.yaml")),
    ("cilium", chart!("stand-ins": "common.sh")),
    ("calico", chart!("stand-ins": "common.sh")),
    (
        "cilium",
        chart!("stand-ins/cilium": "Chart.yaml", "values.yaml", "agent.sh", "services.sh", "operator.sh",
            "templates/config.yaml", "templates/workloads.yaml"),
    ),
    (
        "calico",
        chart!("stand-ins/calico": "Chart.yaml", "values.yaml", "node.sh", "operator.sh", "operands.yaml",
            "crds/definitions.yaml", "templates/operator.yaml"),
    ),
];

const OWN: &str = "  lab-network:
    install: true
    cni: true
    chart: {folder}/chart
    namespace: kube-system
    values:
      image: registry.lab.test/lab/network:1
";
const CALICO: &str = "  calico:\n    install: true\n    chart: {folder}/calico\n";
/// This chooses nothing: Cilium is the default, and where a migration goes.
const CILIUM: &str = "  cilium:\n    chart: {folder}/cilium\n";

pub fn write(folder: &Path, layout: &Layout) -> Result<()> {
    for (chart, files) in CHARTS {
        for (file, text) in files {
            let path = folder.join(chart).join(file);
            fs::create_dir_all(path.parent().context("a chart's file has a folder")?)?;
            fs::write(path, text)?;
        }
    }
    let mut nodes = format!("nodes:\n{}", layout.nodes()?.iter().map(entry).collect::<String>());
    if layout.vip {
        nodes += &format!("vrrp_ips:\n  - {VIP}\n");
    }
    let plugins = match layout.cni {
        Cni::Lab => OWN.to_owned(),
        Cni::Calico => [CALICO, CILIUM].concat(),
        Cni::Cilium => CILIUM.to_owned(),
    };
    let text = include_str!("../host/cluster.yaml")
        .replace("{nodes}", nodes.trim_end())
        .replace("{plugins}", &plugins)
        .replace("{version}", &layout.version)
        .replace("{etcd}", ETCD_TAG)
        .replace("{folder}", &folder.to_string_lossy());
    Ok(fs::write(folder.join("cluster.yaml"), text)?)
}

pub fn entry(Node { name, address, roles }: &Node) -> String {
    let roles: String = roles.iter().map(|role| format!("      - {role}\n")).collect();
    format!("  - name: {name}\n    address: {address}\n    internal_address: {address}\n    roles:\n{roles}")
}
