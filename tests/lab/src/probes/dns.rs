//! One DNS question, asked once: a system resolver would ask again, and hide the loss.

use anyhow::{Context, Result, ensure};
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::time::Duration;

/// One question, with recursion. Each has a socket of its own, so any id will do.
const HEADER: [u8; 12] = [0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
const TYPE_A_CLASS_IN: [u8; 4] = [0, 1, 0, 1];

pub fn resolve(name: &str, server: IpAddr, timeout: Duration) -> Result<IpAddr> {
    let mut question = HEADER.to_vec();
    for label in name.split('.').chain([""]) {
        question.push(label.len().try_into()?);
        question.extend(label.bytes());
    }
    question.extend(TYPE_A_CLASS_IN);

    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.set_read_timeout(Some(timeout))?;
    socket.connect((server, 53))?;
    socket.send(&question)?;
    let mut reply = [0; 512];
    let length = socket.recv(&mut reply)?;
    address_in(&reply[..length])
}

/// A Service has one address, and without EDNS nothing follows that record.
fn address_in(reply: &[u8]) -> Result<IpAddr> {
    let header = reply.first_chunk::<12>().context("a short reply")?;
    let code = header[3] & 0xf;
    ensure!(code == 0, "response code {code}");
    ensure!(header[6..] == [0, 1, 0, 0, 0, 0], "not exactly one record: {header:?}");
    Ok(IpAddr::from(*reply.last_chunk::<4>().context("a short reply")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answer_gives_an_address() {
        let reply = |code, answers| [0, 1, 0x85, code, 0, 1, 0, answers, 0, 0, 0, 0, 0, 4, 172, 30, 0, 1];
        assert_eq!(address_in(&reply(0, 1)).unwrap().to_string(), "172.30.0.1");
        assert!(address_in(&reply(2, 1)).is_err());
        assert!(address_in(&reply(0, 0)).is_err());
    }
}
