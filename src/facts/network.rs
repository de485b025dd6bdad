//! A host's addresses and listening ports, from /proc: a bare host may have neither `ip` nor `ss`.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::records::Records;

#[derive(Debug, Clone, Default)]
pub struct Network {
    pub addresses: BTreeSet<IpAddr>,
    pub listeners: BTreeSet<SocketAddr>,
    pub udp_ports: BTreeSet<u16>,
    /// Each route with its gateway, except the default routes. The gateway is the unspecified address for an on-link
    /// route.
    pub routes: Vec<(IpNet, IpAddr)>,
    /// The gateways of the IPv4 routes.
    pub gateways: BTreeSet<IpAddr>,
    /// The interface of the first default route of IPv4.
    pub default_link: Option<String>,
    /// The networks that are reached without a gateway, and through which interface.
    pub links: Vec<(IpNet, String)>,
    /// IPv6's privacy addresses, which come and go.
    pub temporary: BTreeSet<IpAddr>,
}

impl Network {
    pub fn parse(records: &Records) -> Self {
        let ipv6: Vec<_> = records.text("ipv6").lines().filter_map(ipv6_link).collect();
        let ipv4 = records.text("ipv4").split_whitespace().filter_map(|word| word.parse().ok());
        let routes = records.text("routes").lines().filter_map(ipv4_route);
        Self {
            addresses: ipv4.chain(ipv6.iter().map(|(network, _)| network.addr())).collect(),
            listeners: records.text("listeners").lines().filter_map(listener).collect(),
            temporary: records
                .text("ipv6")
                .lines()
                .filter(is_temporary)
                .filter_map(ipv6_link)
                .map(|(net, _)| net.addr())
                .collect(),
            udp_ports: records.text("udp").lines().filter_map(listener).map(|address| address.port()).collect(),
            routes: routes
                .clone()
                .map(|route| (route.to, route.gateway.into()))
                .chain(records.text("ipv6-routes").lines().filter_map(ipv6_route))
                // A VPN overrides the default route with two /1 routes.
                .filter(|(network, _)| network.prefix_len() > 1)
                .collect(),
            gateways: routes.clone().map(|route| route.gateway.into()).collect(),
            default_link: routes.clone().find(|route| route.to.prefix_len() == 0).map(|route| route.link),
            links: routes
                .filter(|route| route.gateway.is_unspecified())
                .map(|route| (route.to, route.link))
                .chain(ipv6)
                .collect(),
        }
    }

    pub fn interface_of(&self, address: IpAddr) -> Option<&str> {
        let holding = self.links.iter().filter(|(network, _)| network.contains(&address));
        holding.max_by_key(|(network, _)| network.prefix_len()).map(|(_, interface)| interface.as_str())
    }

    /// The permanent addresses of the other IP family on the interface that has `address`.
    pub fn beside(&self, address: IpAddr) -> impl Iterator<Item = IpAddr> {
        let link = self.interface_of(address);
        let is_local = |ip: &IpAddr| match ip {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        };
        let others = self.addresses.difference(&self.temporary).filter(move |ip| ip.is_ipv6() != address.is_ipv6());
        others.copied().filter(move |ip| link.is_some() && self.interface_of(*ip) == link && !is_local(ip))
    }

    /// Whether listening on `wanted` would fail.
    pub fn is_taken(&self, wanted: SocketAddr) -> bool {
        self.listeners.iter().any(|held| {
            held.port() == wanted.port()
                && (held.ip() == wanted.ip() || held.ip().is_unspecified() || wanted.ip().is_unspecified())
        })
    }
}

/// /proc prints addresses as 32-bit words in the host's byte order, which is little-endian on amd64 and arm64.
fn octets<const N: usize>(hex: &str) -> Option<[u8; N]> {
    let words = (0..hex.len()).step_by(8).map(|at| u32::from_str_radix(hex.get(at..at + 8)?, 16).ok());
    words.collect::<Option<Vec<_>>>()?.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>().try_into().ok()
}

fn listener(line: &str) -> Option<SocketAddr> {
    let (address, port) = line.split_whitespace().nth(1)?.split_once(':')?;
    let address = octets::<4>(address).map(IpAddr::from).or_else(|| octets::<16>(address).map(IpAddr::from))?;
    Some(SocketAddr::new(address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

struct Route {
    to: IpNet,
    link: String,
    gateway: Ipv4Addr,
}

fn ipv4_route(line: &str) -> Option<Route> {
    let [interface, destination, gateway, _, _, _, _, mask, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let network = Ipv4Net::with_netmask(Ipv4Addr::from(octets::<4>(destination)?), Ipv4Addr::from(octets::<4>(mask)?));
    Some(Route { to: network.ok()?.into(), link: interface.to_owned(), gateway: octets::<4>(gateway)?.into() })
}

fn ipv6_route(line: &str) -> Option<(IpNet, IpAddr)> {
    let [destination, prefix, _, _, gateway, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let address = |hex: &str| u128::from_str_radix(hex, 16).ok().map(Ipv6Addr::from);
    Some((
        Ipv6Net::new(address(destination)?, u8::from_str_radix(prefix, 16).ok()?).ok()?.into(),
        address(gateway)?.into(),
    ))
}

fn ipv6_link(line: &str) -> Option<(IpNet, String)> {
    let [address, _, prefix, _, _, interface] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let address = Ipv6Addr::from(u128::from_str_radix(address, 16).ok()?);
    Some((Ipv6Net::new(address, u8::from_str_radix(prefix, 16).ok()?).ok()?.into(), interface.to_owned()))
}

fn is_temporary(line: &&str) -> bool {
    let flags = line.split_whitespace().nth(4).and_then(|flags| u32::from_str_radix(flags, 16).ok());
    flags.is_some_and(|flags| flags & 1 == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_proc() {
        let network = Network::parse(&Records::parse(
            b"\0ipv4\0 |-- 203.0.113.5\n /32 host LOCAL\n--\n\
              \0ipv6\x0020010db8000000000000000000000005 02 40 00 80 eth1\n\
              \0routes\0Iface Destination Gateway Flags RefCnt Use Metric Mask\n\
              eth9 00000000 017100CB 0003 0 0 0 00000000 0 0 0\neth0 007100CB 00000000 0001 0 0 0 00FFFFFF 0 0 0\n\
              \0listeners\0 0: 0100007F:192B 00000000:0000 0A\n 1: 00000000000000000000000000000000:280A 0:0 0A\n",
        ));
        let (ipv4, ipv6) = ("203.0.113.5".parse().unwrap(), "2001:db8::5".parse().unwrap());
        assert_eq!(network.addresses, BTreeSet::from([ipv4, ipv6]));
        assert_eq!((network.interface_of(ipv4), network.interface_of(ipv6)), (Some("eth0"), Some("eth1")));
        assert_eq!(network.default_link.as_deref(), Some("eth9"));
        let taken = ["127.0.0.1:6443", "203.0.113.5:6443", "0.0.0.0:6443", "203.0.113.5:10250"];
        assert_eq!(taken.map(|address| network.is_taken(address.parse().unwrap())), [true, false, true, true]);
    }
}
