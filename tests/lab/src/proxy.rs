//! An HTTP proxy on the lab's network. It alone knows the mirrors as `mirror.lab.test`, and it can be made to fail.

use crate::{GATEWAY, Lab};
use anyhow::{Context, Result};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// Every kubelet arrives with a wrong byte.
    Corrupt,
    /// Each program is cut off the first time, and the registry answers every fifth request with 503.
    Flaky,
}

#[derive(Default)]
struct State {
    fault: Fault,
    requests: HashMap<String, u32>,
    to_registry: u32,
    spoiled: u32,
}

/// It serves until this process ends.
#[derive(Clone, Default)]
pub struct Proxy(Arc<Mutex<State>>);

impl Proxy {
    pub const PORT: u16 = 3128;
    pub const MIRROR: &str = "mirror.lab.test";

    pub fn start(lab: &Lab) -> Result<Self> {
        let (proxy, network) = (Self::default(), File::open(lab.network())?);
        let served = proxy.clone();
        thread::spawn(move || -> Result<()> {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
            for client in TcpListener::bind((GATEWAY, Self::PORT))?.incoming().flatten() {
                let proxy = served.clone();
                thread::spawn(move || proxy.relay(client));
            }
            Ok(())
        });
        Ok(proxy)
    }

    /// Returns how many answers the fault before it has spoiled.
    pub fn set(&self, fault: Fault) -> u32 {
        std::mem::replace(
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner),
            State { fault, ..State::default() },
        )
        .spoiled
    }

    fn relay(&self, mut client: TcpStream) -> Result<()> {
        let head: Vec<String> =
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let (first, headers) = head.split_first().context("no request")?;
        // Anything else, such as a request for the API, has come here by mistake.
        let Some((method, (port, path))) = first
            .split_once(&format!(" http://{}:", Self::MIRROR))
            .and_then(|(method, rest)| Some((method, rest.split_once('/')?)))
        else {
            return Ok(client.write_all(b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")?);
        };
        let is_probe =
            headers.iter().any(|header| header.starts_with("Range: bytes=0-0") || header.contains("APT-HTTP"));
        let fault = if is_probe { Fault::None } else { self.fault_for(path, client.peer_addr()?.ip().to_string()) };
        if fault == Fault::Flaky && path.starts_with("v2/") {
            return Ok(client
                .write_all(b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")?);
        }
        let mut server = TcpStream::connect((GATEWAY, port.parse()?))?;
        let kept: String = headers
            .iter()
            .filter(|header| !header.contains("Connection:"))
            .map(|header| format!("{header}\r\n"))
            .collect();
        write!(server, "{method} /{path}\r\n{kept}Connection: close\r\n\r\n")?;
        if fault != Fault::None {
            io::copy(&mut (&server).take(1 << 20), &mut client)?;
            let mut byte = [0];
            server.read_exact(&mut byte)?;
            client.write_all(&[!byte[0]])?;
        }
        if fault != Fault::Flaky {
            io::copy(&mut server, &mut client)?;
        }
        Ok(())
    }

    fn fault_for(&self, request: &str, client: String) -> Fault {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let path = request.split(' ').next().unwrap_or_default();
        let times = *state.requests.entry(client + path).and_modify(|times| *times += 1).or_insert(1);
        state.to_registry += u32::from(path.starts_with("v2/"));
        let strikes = match state.fault {
            Fault::None => false,
            Fault::Corrupt => path.ends_with("/kubelet"),
            Fault::Flaky if path.starts_with("v2/") => state.to_registry.is_multiple_of(5) && times == 1,
            Fault::Flaky => (path.ends_with("/kubelet") || path.ends_with("/kubeadm")) && times == 1,
        };
        state.spoiled += u32::from(strikes);
        if strikes { state.fault } else { Fault::None }
    }
}
