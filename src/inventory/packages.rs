//! `services.packages`.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::field::{Field, is_word};
use super::secrets::{Secrets, reveal};
use super::{OsFamily, PackageSet, Packages};

/// Each family's own key, then KubeMarine's keys for its single releases.
pub const FAMILIES: [(OsFamily, &str, &[&str]); 2] =
    [(OsFamily::Debian, "debian", &["ubuntu26.04"]), (OsFamily::Rhel, "rhel", &["rhel10", "rhel9", "rhel8"])];
const MANDATORY: [&str; 10] =
    ["conntrack", "iptables", "iproute2", "kmod", "curl", "ca-certificates", "openssl", "tar", "unzip", "semanage"];
const DAEMONS: [&str; 3] = ["containerd", "haproxy", "keepalived"];

pub fn family_keys() -> Vec<&'static str> {
    FAMILIES.iter().flat_map(|(_, key, releases)| [&[*key], *releases].concat()).collect()
}

pub fn read(section: Field, secrets: &Secrets) -> Packages {
    let section = section
        .keys(&["package_manager", "mandatory", "associations", "install"], &["upgrade", "remove", "cache_versions"]);
    let manager = section.get("package_manager").keys(&["repositories", "replace-repositories"], &[]);
    let repositories = manager.get("repositories");
    let mandatory = section.get("mandatory").keys(&MANDATORY, &[]);
    let wanted: Vec<&str> = MANDATORY.into_iter().filter(|name| mandatory.get(name).flag() == Some(true)).collect();
    let install = section.get("install");
    let extra =
        names(&if install.is_map() { install.keys(&["include"], &["exclude"]).get("include") } else { install });
    let associations = section.get("associations");
    check_associations(&associations, &family_keys());

    let set = |(family, key, releases)| {
        let resolve = |name| associated(&associations, key, releases, name);
        let kubernetes: IndexSet<String> = wanted.iter().copied().chain(["containerd"]).flat_map(resolve).collect();
        let (haproxy, keepalived) = (resolve("haproxy"), resolve("keepalived"));
        (family, PackageSet { kubernetes: kubernetes.into_iter().collect(), haproxy, keepalived, extra: extra.clone() })
    };
    Packages {
        apt_repositories: if repositories.is_map() { Vec::new() } else { apt(&repositories) },
        dnf_repositories: if repositories.is_map() { dnf(&repositories, secrets) } else { BTreeMap::new() },
        replace_repositories: manager.get("replace-repositories").flag().unwrap_or(false),
        by_family: FAMILIES.into_iter().map(set).collect(),
    }
}

fn check_associations(section: &Field, families: &[&str]) {
    let known = [&MANDATORY[..], &DAEMONS, families].concat();
    for (key, field) in section.clone().keys(&known, &["audit"]).entries() {
        if families.contains(&key) {
            check_associations(&field, &[]);
        } else if known.contains(&key) {
            field.keys(&["package_name"], &["executable_name", "service_name", "config_location"]);
        }
    }
}

/// The most specific of what the file says, else the family's default, else the name itself.
fn associated<'a>(section: &Field<'a>, family: &'a str, releases: &[&'a str], name: &'a str) -> Vec<String> {
    let under = |parent: &Field<'a>| parent.get(name).get("package_name");
    let of_family = under(&section.get(family));
    let mut by_release = releases.iter().map(|release| under(&section.get(release))).filter(Field::is_set);
    let chosen = by_release.next().or([of_family.clone(), under(section)].into_iter().find(Field::is_written));
    let chosen = chosen.unwrap_or(of_family.clone());
    if !chosen.is_set() {
        return vec![name.to_owned()];
    }
    let packages = names(&chosen);
    by_release.filter(|other| names(other) != packages).for_each(|other| other.not_applied());
    of_family.finalize(packages.clone());
    packages
}

fn names(list: &Field) -> Vec<String> {
    let is_name = |name: &str| is_word(name, "._+-:=~*/@^");
    list.items().iter().filter_map(|item| item.text_if(is_name, "one package's name")).map(str::to_owned).collect()
}

fn apt(list: &Field) -> Vec<String> {
    let mut sources = Vec::new();
    for item in list.items() {
        let lines = item.text().unwrap_or_default().lines().map(str::trim);
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            if !(line.starts_with("deb ") || line.starts_with("deb-src ")) || line.contains(char::is_control) {
                item.fail("expected an apt source such as `deb URL SUITE main`; dnf repositories are a map by id");
            }
            sources.push(line.to_owned());
        }
    }
    sources
}

fn dnf(section: &Field, secrets: &Secrets) -> BTreeMap<String, Vec<(String, String)>> {
    let option = |(name, field): (&str, Field)| {
        if !is_word(name, "_-") {
            field.fail_key("an option's name has only letters, digits, `_` and `-`");
        }
        let value = field.clone().required("give the option a value").line()?;
        // A secret is filled in with JSON escapes, which dnf does not read.
        if reveal(secrets, value).is_some_and(|secret| secret.contains(|c: char| c.is_control() || "\"\\".contains(c)))
        {
            field.fail("a repository's password cannot hold a line break, `\"` or `\\`");
        }
        Some((name.to_owned(), value.to_owned()))
    };
    let repository = |(id, field): (&str, Field)| {
        if !is_word(id, "_-.:") {
            field.fail_key("a repository's id has only letters, digits, `_`, `-`, `.` and `:`");
        }
        (id.to_owned(), field.entries().into_iter().filter_map(option).collect())
    };
    section.entries().into_iter().map(repository).collect()
}
