//! Steps on any host.

pub mod balancer;
pub mod binaries;
pub mod containerd;
pub mod hosts;
pub mod images;
pub mod kubelet;
pub mod kubelet_settings;
pub mod os;
pub mod packages;
pub mod reset;
