//! `registry`: a mirror that replaces the public image registry and download sites.

use std::path::Path;

use super::access;
use crate::inventory::yaml::field::Field;
use crate::model::{Access, Host, HostPort, is_word};

const MIRROR_NAME: &str = "registry.cluster.local";

#[derive(Default)]
pub struct Registry {
    /// What image names start with.
    pub name: Option<String>,
    /// The URLs at which containerd looks for that name.
    pub endpoints: Vec<String>,
    /// The URL that holds `kubernetes/` and `helm/`.
    pub files: Option<String>,
    pub access: Access,
}

impl Registry {
    pub fn read(section: Field, dir: &Path) -> Registry {
        let read = if section.get("address").is_set() { Registry::by_address } else { Registry::by_endpoints };
        let mut registry = read(section.clone());
        let is_plain_http = registry.endpoints.iter().chain(&registry.files).any(|url| url.starts_with("http://"));
        registry.access = access::read(&section, is_plain_http, dir);
        if registry.access.is_needed() && registry.name.is_none() && registry.files.is_none() {
            section.fail_key("name the mirror too, in `endpoints`, `mirror_registry` or `thirdparties`");
        }
        registry
    }

    /// The host and port of each server from which containerd pulls the mirror's images.
    pub fn hosts(&self) -> Vec<&str> {
        let of_endpoints = self.endpoints.iter().filter_map(|url| url.split('/').nth(2));
        of_endpoints.chain(self.name.as_deref().filter(|_| self.endpoints.is_empty())).collect()
    }

    fn by_endpoints(section: Field) -> Registry {
        let section = section
            .keys(&[&["endpoints", "mirror_registry", "thirdparties", "address"][..], &access::KEYS].concat(), &[]);
        let endpoints: Vec<_> =
            section.get("endpoints").items().iter().filter_map(Field::url).map(Into::into).collect();
        let name = section.get("mirror_registry").text_if(is_registry_name, "a host, with or without a port");
        Registry {
            name: name.or((!endpoints.is_empty()).then_some(MIRROR_NAME)).map(str::to_owned),
            endpoints,
            files: section.get("thirdparties").url().map(str::to_owned),
            ..Registry::default()
        }
    }

    fn by_address(section: Field) -> Registry {
        let section = section.keys(&[&["address", "docker_port", "ssl", "webserver"][..], &access::KEYS].concat(), &[]);
        let scheme = if section.get("ssl").flag() == Some(false) { "http" } else { "https" };
        let port = section.get("docker_port").number(1..=u16::MAX);
        let serves_files = section.get("webserver").flag() == Some(true);
        let Some(host) = section.get("address").parse::<Host>() else { return Registry::default() };
        let bare = if host.ip().is_some_and(|ip| ip.is_ipv6()) { format!("[{host}]") } else { host.to_string() };
        let name = port.map_or(bare.clone(), |port| HostPort { host, port }.to_string());
        Registry {
            endpoints: vec![format!("{scheme}://{name}")],
            name: Some(name),
            files: serves_files.then(|| format!("{scheme}://{bare}")),
            ..Registry::default()
        }
    }
}

/// A valid name is also safe to use as one component of a path.
pub fn is_registry_name(name: &str) -> bool {
    is_word(name, "._-:[]") && !name.starts_with('.') && name.len() <= 255
}
