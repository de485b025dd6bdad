//! `services.etc_hosts`, `resolv.conf`, `ntp` and `firewall`.

use std::net::IpAddr;

use crate::inventory::yaml::field::Field;
use crate::model::{Clock, HostSettings, Resolver, is_word};

pub fn read(services: &Field) -> HostSettings {
    let line = |(address, field): (&str, Field)| {
        let address =
            address.parse().map_err(|_| field.fail_key("expected an IP address, with its names as the value"));
        Some((address.ok()?, words(&field, "._-", "a host's name"))).filter(|(_, names)| !names.is_empty())
    };
    HostSettings {
        names: services.get("etc_hosts").entries().into_iter().filter_map(line).collect(),
        resolver: resolver(services.get("resolv.conf")),
        clock: clock(services.get("ntp")),
        manages_firewall: services.get("firewall").keys(&["manage"], &[]).get("manage").flag() == Some(true),
    }
}

fn resolver(section: Field) -> Option<Resolver> {
    let section = section.keys(&["search", "nameservers"], &[]);
    let search = words(&section.get("search"), "._- ", "domain names");
    let servers: Vec<IpAddr> = section.get("nameservers").items().iter().filter_map(Field::ip).collect();
    if !search.is_empty() {
        section.get("nameservers").required("the whole file is replaced, so list the name servers too");
    }
    (!servers.is_empty()).then_some(Resolver { search, servers })
}

/// chrony or timesyncd is configured only if it has a server. If both have one, chrony wins, as in KubeMarine.
fn clock(section: Field) -> Option<Clock> {
    let section = section.keys(&["chrony", "timesyncd"], &[]);
    let chrony = section.get("chrony").keys(&["servers", "makestep", "rtcsync"], &[]);
    let servers = words(&chrony.get("servers"), "._-: ", "a server and its options, such as `ntp.example.com iburst`");
    let makestep = chrony.get("makestep").text_if(|text| is_word(text, ".- "), "seconds and a count, such as `5 -1`");
    let (makestep, rtcsync) = (makestep.unwrap_or_default().to_owned(), chrony.get("rtcsync").flag() == Some(true));
    let setting = |(key, field): (&str, Field)| {
        if !is_word(key, "") {
            field.fail_key("expected a setting of timesyncd.conf, such as NTP");
        }
        (key.to_owned(), words(&field, "._-: ", "a server's name, or a time").join(" "))
    };
    let timesyncd = section.get("timesyncd").keys(&["Time"], &[]);
    let settings: Vec<(String, String)> = timesyncd.get("Time").entries().into_iter().map(setting).collect();
    if !servers.is_empty() {
        timesyncd.not_applied();
        return Some(Clock::Chrony { servers, makestep, rtcsync });
    }
    chrony.not_applied();
    if settings.iter().any(|(key, _)| key == "NTP" || key == "FallbackNTP") {
        return Some(Clock::Timesyncd(settings));
    }
    timesyncd.not_applied();
    None
}

fn words(list: &Field, punctuation: &str, expected: &str) -> Vec<String> {
    let items = list.items();
    items
        .iter()
        .filter_map(|item| item.text_if(|text| is_word(text, punctuation), expected))
        .map(str::to_owned)
        .collect()
}
