//! Names and addresses that are safe in a command line and in a line-based file.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const API_PORT: u16 = 6443;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeName(Arc<str>);

/// A DNS name, an alias of the operator's ssh configuration, or an IP address.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Host(String);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub host: Host,
    pub port: u16,
}

/// RFC 1123 in lower case, as Kubernetes wants it.
pub(crate) fn is_dns_name(text: &str) -> bool {
    let is_label = |label: &str| is_word(label, "-") && label.len() <= 63 && !label.ends_with('-');
    text.len() <= 253 && !text.contains(char::is_uppercase) && text.split('.').all(is_label)
}

impl NodeName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for NodeName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<NodeName, Invalid> {
        // The name is also the value of the node's `kubernetes.io/hostname` label, which sets its length.
        if is_dns_name(text) && text.len() <= 63 {
            Ok(NodeName(text.into()))
        } else {
            Err(Invalid("expected a node name such as worker-1: up to 63 of a-z and 0-9, with `-` or `.` between them"))
        }
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Serialize for NodeName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for NodeName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<NodeName, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl Host {
    pub fn ip(&self) -> Option<IpAddr> {
        self.0.parse().ok()
    }
}

impl From<IpAddr> for Host {
    fn from(ip: IpAddr) -> Host {
        Host(ip.to_string())
    }
}

impl FromStr for Host {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Host, Invalid> {
        if let Ok(ip) = text.parse::<IpAddr>() {
            return Ok(ip.into());
        }
        let name = text.to_ascii_lowercase();
        let is_mistyped_address = name.chars().all(|c| c.is_ascii_digit() || c == '.');
        if is_dns_name(&name.replace('_', "x")) && !is_mistyped_address {
            Ok(Host(text.to_owned()))
        } else {
            Err(Invalid("expected a DNS name or an IP address"))
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl FromStr for HostPort {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<HostPort, Invalid> {
        let host = |text: &str| match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inner) => inner.parse().ok().map(IpAddr::V6).map(Host::from),
            None => text.parse().ok(),
        };
        let with_port = || {
            let (name, port) = text.rsplit_once(':')?;
            Some(HostPort { host: host(name)?, port: port.parse().ok().filter(|&port| port != 0)? })
        };
        host(text)
            .map(|host| HostPort { host, port: API_PORT })
            .or_else(with_port)
            .ok_or(Invalid("expected a host and a port, such as k8s.example.com:6443 or [2001:db8::1]:6443"))
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.ip() {
            Some(IpAddr::V6(ip)) => write!(f, "[{ip}]:{}", self.port),
            _ => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

/// Letters, digits and `punctuation`, and not something that a program would take for a flag.
pub fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

/// Why some text is not a version, a name, an address or a taint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invalid(pub(crate) &'static str);

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Invalid {}

/// Distinguishes clusters that have the same name, even on a host that has no CA certificate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(pub String);

impl ClusterId {
    /// The id of a cluster that has recorded none, from the hexadecimal digest of its CA's certificate.
    pub fn of_ca(digest: &str) -> Self {
        Self(digest.chars().take(32).collect())
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl HostPort {
    /// The socket address, if the host is `localhost` or a loopback address.
    pub fn on_loopback(&self) -> Option<SocketAddr> {
        let ip = self.host.ip().or((self.host.to_string() == "localhost").then_some(Ipv4Addr::LOCALHOST.into()));
        ip.filter(IpAddr::is_loopback).map(|ip| SocketAddr::new(ip, self.port))
    }
}
