//! Real kubeadm hosts on one machine, for kubelift's tests and benchmarks. See docs/lab.md.

mod addresses;
pub mod bench;
mod cache;
pub mod chaos;
mod cluster;
mod command;
mod container;
pub mod fleet;
mod host;
mod inventory;

mod lab;
mod layout;
pub mod machine;
mod oracle;
mod probes;
mod product;
mod proxy;
pub mod refresh;
pub mod serial;
mod served;
mod teardown;
mod usage;
mod vm;

pub use addresses::Stack;
pub use command::{Run, eventually};
pub use host::Host;
pub use lab::Lab;
pub use layout::{Cni, Layout, Node, Os};
pub use oracle::Oracle;
pub use probes::{Count, Probes, Report};
pub use product::{Kubelift, Outcome, Running};
pub use proxy::{Fault, Proxy};
pub use served::Chart;
pub use usage::Usage;

/// The Kubernetes versions that every lab serves, oldest first.
pub const VERSIONS: [&str; 5] = ["1.31.4", "1.32.3", "1.33.4", "1.34.0", "1.34.3"];
pub const DEFAULT_VERSION: &str = "1.33.4";
/// Where upgrades go.
pub const NEXT_VERSION: &str = "1.34.3";
pub const HELM_VERSION: &str = "4.2.0";
/// The one etcd that Debian has.
pub const ETCD_TAG: &str = "3.5.16-0";
/// Where the mirrors are, and where commands on the lab's network come from.
pub const GATEWAY: &str = "192.0.2.1";
pub const VIP: &str = "192.0.2.250";
