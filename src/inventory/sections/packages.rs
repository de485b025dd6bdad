//! `services.packages`.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::access;
use crate::inventory::yaml::field::Field;
use crate::inventory::yaml::secrets::has_credentials;
use crate::model::{OsFamily, PackageSet, Packages, is_word};

/// Each OS family's key, then KubeMarine's keys for individual releases of that family.
pub const FAMILIES: [(OsFamily, &str, &[&str]); 2] =
    [(OsFamily::Debian, "debian", &["ubuntu26.04"]), (OsFamily::Rhel, "rhel", &["rhel10", "rhel9", "rhel8"])];
const MANDATORY: [&str; 10] =
    ["conntrack", "iptables", "iproute2", "kmod", "curl", "ca-certificates", "openssl", "tar", "unzip", "semanage"];
const DAEMONS: [&str; 3] = ["containerd", "haproxy", "keepalived"];

pub fn family_keys() -> Vec<&'static str> {
    FAMILIES.iter().flat_map(|(_, key, releases)| [&[*key], *releases].concat()).collect()
}

pub fn read(section: Field) -> Packages {
    let section = section
        .keys(&["package_manager", "mandatory", "associations", "install", "upgrade", "remove"], &["cache_versions"]);
    let manager =
        section.get("package_manager").keys(&["repositories", "replace-repositories", access::ALLOW_HTTP], &[]);
    let repositories = manager.get("repositories").of_any_form();
    let mandatory = section.get("mandatory").keys(&MANDATORY, &[]);
    let wanted: Vec<&str> = MANDATORY.into_iter().filter(|name| mandatory.get(name).flag() == Some(true)).collect();
    let install = section.get("install").of_any_form();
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
    let by_family: BTreeMap<OsFamily, PackageSet> = FAMILIES.into_iter().map(set).collect();
    let removed = list_without_exclude(section.get("remove"));
    let needed =
        by_family.values().flat_map(|set| [&set.kubernetes, &set.haproxy, &set.keepalived, &set.extra]).flatten();
    if let Some(name) = needed.into_iter().find(|name| removed.iter().any(|pattern| matches(pattern, name))) {
        section.get("remove").fail_key(format!("{name} is to be installed too; take it out of one of the lists"));
    }
    Packages {
        apt_repositories: if repositories.is_map() { Vec::new() } else { apt(&repositories, &manager) },
        dnf_repositories: if repositories.is_map() { dnf(&repositories, &manager) } else { BTreeMap::new() },
        replace_repositories: manager.get("replace-repositories").flag().unwrap_or(false),
        upgraded: list_without_exclude(section.get("upgrade")),
        removed,
        by_family,
    }
}

/// kubelift does not apply `exclude`. A list that has one is ignored entirely, because `include` alone would match more
/// packages than intended.
fn list_without_exclude(list: Field) -> Vec<String> {
    let list = list.of_any_form();
    if !list.is_map() {
        return names(&list);
    }
    let list = list.keys(&["include"], &["exclude"]);
    let included = names(&list.get("include"));
    if list.get("exclude").is_set() {
        list.get("include").not_applied();
        return Vec::new();
    }
    included
}

/// `*` stands for any text, as in `containerd=1.7*`.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, more)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = more.rsplit_once('*').unwrap_or(("", more));
    let inner = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

fn check_associations(section: &Field, families: &[&str]) {
    let known = [&MANDATORY[..], &DAEMONS, families].concat();
    for (key, field) in section.clone().keys(&known, &["audit"]).entries() {
        if families.contains(&key) {
            check_associations(&field, &[]);
        } else if known.contains(&key) {
            field.keys(&["package_name"], &["executable_name", "service_name", "config_location", "cache_versions"]);
        }
    }
}

/// The package names for `name`: the inventory's most specific association, or else the family's default, or else
/// `name` itself.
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

fn apt(list: &Field, manager: &Field) -> Vec<String> {
    let mut sources = Vec::new();
    for item in list.items() {
        let marker = item.text().filter(|_| item.is_secret());
        let lines = item.revealed().unwrap_or_default().lines().map(str::trim);
        let lines = Vec::from_iter(lines.filter(|line| !line.is_empty() && !line.starts_with('#')));
        for line in &lines {
            if !(line.starts_with("deb ") || line.starts_with("deb-src ")) || line.contains(char::is_control) {
                item.fail("expected an apt source such as `deb URL SUITE main`; dnf repositories are a map by id");
            }
            if marker.is_some() && line.contains("http://") && has_credentials(line) {
                access::check_http(manager, access::LOGIN);
            }
        }
        sources.extend(marker.map_or(lines, |marker| vec![marker]).into_iter().map(str::to_owned));
    }
    sources
}

fn dnf(section: &Field, manager: &Field) -> BTreeMap<String, Vec<(String, String)>> {
    let option = |(name, field): (&str, Field)| {
        if !is_word(name, "_-") {
            field.fail_key("an option's name has only letters, digits, `_` and `-`");
        }
        let value = field.clone().required("give the option a value").line()?;
        // A secret is filled in with JSON escapes, which dnf does not read.
        if field.is_secret() && field.revealed().is_some_and(|secret| secret.contains(['\t', '"', '\\'])) {
            field.fail("a repository's secret cannot hold a tab, `\"` or `\\`");
        }
        Some((name.to_owned(), value.to_owned()))
    };
    let repository = |(id, field): (&str, Field)| {
        if !is_word(id, "_-.:") {
            field.fail_key("a repository's id has only letters, digits, `_`, `-`, `.` and `:`");
        }
        let url = field.get("baseurl").revealed().unwrap_or_default();
        if url.contains("http://") && (field.get("password").is_set() || has_credentials(url)) {
            access::check_http(manager, access::LOGIN);
        }
        (id.to_owned(), field.entries().into_iter().filter_map(option).collect())
    };
    section.entries().into_iter().map(repository).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_version_may_be_a_pattern() {
        let patterns = ["containerd=1.7*", "containerd=*7*-6", "containerd=1.6*", "container"];
        assert_eq!(patterns.map(|pattern| super::matches(pattern, "containerd=1.7.24-6")), [true, true, false, false]);
    }
}
