//! The lab's addresses. A host has the same last number in each family.

use crate::{GATEWAY, Lab};
use anyhow::Result;
use clap::ValueEnum;
use std::fs;

const GATEWAY_V6: &str = "2001:db8::1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Stack {
    Ipv4,
    /// The hosts have no IPv4 but their loopback
    Ipv6,
    /// IPv4 first
    Dual,
}

/// A host's place on the bridge in one family.
pub(crate) struct Link {
    pub address: String,
    pub prefix: u8,
    pub gateway: &'static str,
}

impl Stack {
    pub(crate) fn links(self, number: u8) -> Vec<Link> {
        let ipv4 = Link { address: format!("192.0.2.{number}"), prefix: 24, gateway: GATEWAY };
        let ipv6 = Link { address: format!("2001:db8::{number}"), prefix: 64, gateway: GATEWAY_V6 };
        match self {
            Self::Ipv4 => vec![ipv4],
            Self::Ipv6 => vec![ipv6],
            Self::Dual => vec![ipv4, ipv6],
        }
    }

    /// The one in the inventory.
    pub(crate) fn address(self, number: u8) -> String {
        self.links(number).swap_remove(0).address
    }

    /// The gateway, as a URL names it.
    pub(crate) fn mirror(self) -> String {
        if self == Self::Ipv6 { format!("[{GATEWAY_V6}]") } else { GATEWAY.into() }
    }
}

impl Lab {
    pub(crate) fn stack(&self) -> Result<Stack> {
        Stack::from_str(&fs::read_to_string(self.state().join("stack"))?, true).map_err(anyhow::Error::msg)
    }

    pub(crate) fn set_stack(&self, stack: Stack) -> Result<()> {
        Ok(fs::write(self.state().join("stack"), format!("{stack:?}"))?)
    }
}
