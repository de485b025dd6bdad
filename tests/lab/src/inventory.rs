//! The cluster.yaml for a lab.

use crate::{Cni, ETCD_TAG, Lab, Layout, Node, VIP};
use anyhow::Result;
use std::fs;

const OWN: &str = include_str!("../plugins/lab.yaml");
const CALICO: &str = include_str!("../plugins/calico.yaml");
const FLANNEL: &str = include_str!("../plugins/flannel.yaml");
const CILIUM: &str = include_str!("../plugins/cilium.yaml");

pub fn write(lab: &Lab, layout: &Layout) -> Result<()> {
    let mut nodes = format!("nodes:\n{}", layout.nodes()?.iter().map(entry).collect::<String>());
    if layout.vip {
        nodes += &format!("vrrp_ips:\n  - {VIP}\n");
    }
    let section = |text: &str, chart: &str| anyhow::Ok(text.replace("{chart}", &lab.chart(chart)?.keys()));
    let plugins = match layout.cni {
        Cni::Lab => OWN.to_owned(),
        Cni::Calico => section(CALICO, "tigera-operator")? + &section(CILIUM, "cilium")?,
        Cni::Flannel => section(FLANNEL, "flannel")? + &section(CILIUM, "cilium")?,
        Cni::Cilium => section(CILIUM, "cilium")?,
    };
    let text = include_str!("../host/cluster.yaml")
        .replace("{nodes}", nodes.trim_end())
        .replace("{plugins}", &plugins)
        .replace("{version}", &layout.version)
        .replace("{etcd}", ETCD_TAG)
        .replace("{folder}", &lab.folder().to_string_lossy());
    Ok(fs::write(lab.inventory(), text)?)
}

pub fn entry(Node { name, address, roles }: &Node) -> String {
    let roles: String = roles.iter().map(|role| format!("      - {role}\n")).collect();
    format!("  - name: {name}\n    address: {address}\n    internal_address: {address}\n    roles:\n{roles}")
}
