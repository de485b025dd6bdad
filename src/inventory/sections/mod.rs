//! One reader for each section of the inventory.

pub mod access;
pub mod accounts;
pub mod addons;
pub mod balancing;
pub mod cilium;
pub mod containerd;
pub mod coredns;
pub mod downloads;
pub mod endpoint;
pub mod files;
pub mod host_files;
pub mod hosts;
pub mod ingress;
pub mod kernel;
pub mod kubeadm;
pub mod labels;
pub mod maintenance;
pub mod network;
pub mod nodes;
pub mod packages;
pub mod policies;
pub mod registry;
pub mod scheduling;
pub mod scope;
pub mod steps;
