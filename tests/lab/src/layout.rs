//! Which hosts a lab has, and their roles.

use crate::{DEFAULT_VERSION, Stack, VERSIONS};
use anyhow::{Result, ensure};
use std::path::PathBuf;

/// Each kind of host has this many addresses.
const MOST_OF_A_KIND: u8 = 9;

#[derive(Clone, Debug, clap::Args)]
pub struct Layout {
    /// Control-plane hosts
    #[arg(long, default_value_t = 1)]
    pub masters: u8,
    /// Worker hosts; with none, the masters are workers too
    #[arg(long, default_value_t = 0)]
    pub workers: u8,
    /// More workers, which are virtual machines with their own kernel and swap
    #[arg(long, default_value_t = 0)]
    pub vms: u8,
    /// Balancer hosts
    #[arg(long, default_value_t = 0)]
    pub balancers: u8,
    /// Add a virtual IP, held by the balancer hosts or else by the masters
    #[arg(long)]
    pub vip: bool,
    /// The Kubernetes version in cluster.yaml
    #[arg(long, default_value = DEFAULT_VERSION, value_parser = VERSIONS)]
    pub version: String,
    /// The hosts' system
    #[arg(long, default_value = "debian13")]
    pub os: Os,
    /// The hosts' and the cluster's address families
    #[arg(long, default_value = "ipv4")]
    pub ip: Stack,
    /// The pod network in cluster.yaml
    #[arg(long, default_value = "lab")]
    pub cni: Cni,
    /// A folder of OCI archives (*.tar) and chart archives (*.tgz), which are served in place of the stand-ins
    #[arg(long, value_name = "DIR")]
    pub images: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Cni {
    /// A small chart of the lab's own
    Lab,
    /// Calico's operator, with Cilium to migrate to
    Calico,
    /// Flannel, with Cilium to migrate to
    Flannel,
    /// Cilium
    Cilium,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Os {
    /// With containerd 1.6
    Debian12,
    /// With containerd 1.7
    Debian13,
    /// With containerd 2, sudo-rs and uutils
    Debian14,
}

impl Os {
    pub(crate) fn suite(self) -> &'static str {
        match self {
            Self::Debian12 => "bookworm",
            Self::Debian13 => "trixie",
            Self::Debian14 => "forky",
        }
    }
}

pub struct Node {
    pub name: String,
    pub address: String,
    pub roles: Vec<&'static str>,
}

impl Layout {
    pub fn new(masters: u8, workers: u8) -> Self {
        let images = std::env::var_os("KUBELIFT_LAB_IMAGES").map(PathBuf::from);
        Self {
            masters,
            workers,
            vms: 0,
            balancers: 0,
            vip: false,
            version: DEFAULT_VERSION.into(),
            os: Os::Debian13,
            ip: Stack::Ipv4,
            cni: Cni::Lab,
            images,
        }
    }

    pub fn nodes(&self) -> Result<Vec<Node>> {
        ensure!(self.masters > 0, "a lab needs a master");
        ensure!(
            self.ip == Stack::Ipv4 || matches!(self.cni, Cni::Lab) || self.images.is_some(),
            "the stand-ins for Cilium, Calico and Flannel know only IPv4"
        );
        let mut master_roles = vec!["control-plane"];
        master_roles.extend((self.workers == 0 && self.vms == 0).then_some("worker"));
        master_roles.extend((self.vip && self.balancers == 0).then_some("balancer"));

        let mut nodes = Vec::new();
        for (kind, count, base, roles) in [
            ("master", self.masters, 10, master_roles),
            ("worker", self.workers, 20, vec!["worker"]),
            ("balancer", self.balancers, 30, vec!["balancer"]),
            ("vm", self.vms, 40, vec!["worker"]),
        ] {
            ensure!(count <= MOST_OF_A_KIND, "a lab has at most {MOST_OF_A_KIND} {kind}s");
            nodes.extend((1..=count).map(|number| Node {
                name: format!("{kind}-{number}"),
                address: self.ip.address(base + number),
                roles: roles.clone(),
            }));
        }
        Ok(nodes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roles(layout: Layout) -> Vec<String> {
        layout.nodes().unwrap().iter().map(|node| node.roles.join("+")).collect()
    }

    #[test]
    fn masters_take_the_roles_that_no_other_host_has() {
        assert_eq!(roles(Layout::new(1, 1)), ["control-plane", "worker"]);
        assert_eq!(roles(Layout { vip: true, ..Layout::new(1, 0) }), ["control-plane+worker+balancer"]);
        assert_eq!(
            roles(Layout { vip: true, balancers: 1, ..Layout::new(1, 0) }),
            ["control-plane+worker", "balancer"]
        );
    }

    #[test]
    fn layouts_without_a_master_or_beyond_the_addresses_are_refused() {
        assert!(Layout::new(0, 1).nodes().is_err());
        assert!(Layout::new(11, 1).nodes().is_err());
    }
}
