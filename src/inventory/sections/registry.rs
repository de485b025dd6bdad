//! `registry`: one place that stands in for the public registry and downloads.

use crate::inventory::yaml::field::Field;
use crate::model::{Host, HostPort, is_word};

const MIRROR_NAME: &str = "registry.cluster.local";

#[derive(Default)]
pub struct Registry {
    /// What image names start with.
    pub name: Option<String>,
    /// The URLs at which containerd looks for that name.
    pub endpoints: Vec<String>,
    /// The URL that holds `kubernetes/` and `helm/`.
    pub files: Option<String>,
}

impl Registry {
    pub fn read(section: Field) -> Registry {
        if section.get("address").is_set() { Registry::by_address(section) } else { Registry::by_endpoints(section) }
    }

    fn by_endpoints(section: Field) -> Registry {
        let section = section.keys(&["endpoints", "mirror_registry", "thirdparties", "address"], &[]);
        let endpoints: Vec<_> =
            section.get("endpoints").items().iter().filter_map(Field::url).map(Into::into).collect();
        let name = section.get("mirror_registry").text_if(is_registry_name, "a host, with or without a port");
        Registry {
            name: name.or((!endpoints.is_empty()).then_some(MIRROR_NAME)).map(str::to_owned),
            endpoints,
            files: section.get("thirdparties").url().map(str::to_owned),
        }
    }

    fn by_address(section: Field) -> Registry {
        let section = section.keys(&["address", "docker_port", "ssl", "webserver"], &[]);
        let scheme = if section.get("ssl").flag() == Some(true) { "https" } else { "http" };
        let port = section.get("docker_port").number(1..=u16::MAX);
        let serves_files = section.get("webserver").flag() == Some(true);
        let Some(host) = section.get("address").parse::<Host>() else { return Registry::default() };
        let bare = if host.ip().is_some_and(|ip| ip.is_ipv6()) { format!("[{host}]") } else { host.to_string() };
        let name = port.map_or(bare.clone(), |port| HostPort { host, port }.to_string());
        Registry {
            endpoints: vec![format!("{scheme}://{name}")],
            name: Some(name),
            files: serves_files.then(|| format!("{scheme}://{bare}")),
        }
    }
}

/// Also safe as one path component.
pub fn is_registry_name(name: &str) -> bool {
    is_word(name, "._-:[]") && !name.starts_with('.') && name.len() <= 255
}
