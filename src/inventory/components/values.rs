//! Values as Go's programs read them.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

const UNITS: [(&str, f64); 7] =
    [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];

pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// Parses a Go duration, such as `1h30m`.
pub fn seconds(text: &str) -> Option<f64> {
    let (sign, mut rest) =
        text.strip_prefix('-').map_or((1.0, text.strip_prefix('+').unwrap_or(text)), |it| (-1.0, it));
    let mut total = (rest == "0").then_some(0.0);
    while !rest.is_empty() && text.trim_start_matches(['-', '+']) != "0" {
        let (number, after) = rest.split_at(rest.find(|c| !is_decimal(c))?);
        let (unit, after) = after.split_at(after.find(is_decimal).unwrap_or(after.len()));
        let (_, factor) = UNITS.iter().find(|(name, _)| *name == unit)?;
        (total, rest) = (Some(total.unwrap_or_default() + number.parse::<f64>().ok()? * factor), after);
    }
    total.filter(|seconds| *seconds < 9.2e9).map(|seconds| sign * seconds)
}

pub fn percentage(text: &str) -> Option<f64> {
    text.strip_suffix('%')?.parse().ok()
}

pub fn is_ip(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok()
}

pub fn is_range(text: &str) -> bool {
    text.parse::<IpNet>().is_ok()
}

/// An IP address, with or without a port.
pub fn is_address(text: &str) -> bool {
    is_ip(text) || text.parse::<SocketAddr>().is_ok_and(|address| address.port() != 0)
}

fn is_decimal(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::quantity;

    #[test]
    fn durations_and_quantities_are_gos() {
        assert_eq!(["0", "1h30m", "-1.5s", "+2m"].map(seconds), [0.0, 5400.0, -1.5, 120.0].map(Some));
        assert_eq!(["", "10", "1d", "1 h", "s", "-"].map(seconds), [None; 6]);
        assert_eq!(["1", "500m", "2Ki", "1e3", "1k"].map(quantity), [1.0, 0.5, 2048.0, 1000.0, 1000.0].map(Some));
        assert_eq!(["", "10MB", "1K", "5%", "Mi", "1 Gi"].map(quantity), [None; 6]);
    }
}
