//! Consecutive IP addresses.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

/// Both ends belong to the range, and are of one IP version.
#[derive(Debug, Clone, Copy)]
pub struct AddressRange {
    pub first: IpAddr,
    pub last: IpAddr,
}

impl AddressRange {
    /// Every IPv4 address sorts before every IPv6 address.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

impl From<IpAddr> for AddressRange {
    fn from(address: IpAddr) -> Self {
        Self { first: address, last: address }
    }
}

impl From<IpNet> for AddressRange {
    fn from(subnet: IpNet) -> Self {
        Self { first: subnet.network(), last: subnet.broadcast() }
    }
}

impl FromStr for AddressRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Ok(subnet) = text.parse::<IpNet>() {
            let is_aligned = subnet.addr() == subnet.network();
            return is_aligned
                .then(|| subnet.into())
                .ok_or("this subnet starts at a lower address; write its network address, or a range as FIRST-LAST");
        }
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match [first, last].map(|end| end.trim().parse::<IpAddr>()) {
            [Ok(first), Ok(last)] if first <= last && first.is_ipv4() == last.is_ipv4() => Ok(Self { first, last }),
            _ => Err("expected an address, a subnet, or a rising range such as 192.0.2.200-192.0.2.220"),
        }
    }
}
