//! Packages and their repositories, for the apt and dnf families.

use super::os::HEADER;
use super::{Target, balancer};
use crate::facts::{Kind, Wanted};
use crate::inventory::OsFamily;
use crate::plan::{Step, Write};
use crate::shell::{Script, template};

const APT_SOURCES: &str = "/etc/apt/sources.list.d/kubelift.list";

pub fn install(target: Target<'_>) -> Vec<Step> {
    let packages = &target.cluster.packages;
    let (repositories, installer, only) = match target.host.platform.family {
        OsFamily::Debian => (apt_sources(target), "apt_install", APT_SOURCES.to_owned()),
        OsFamily::Rhel => (
            dnf_repositories(target),
            "dnf_install",
            packages.dnf_repositories.keys().cloned().collect::<Vec<_>>().join(","),
        ),
    };
    let absent = absent(target);
    let install = (!absent.is_empty()).then(|| {
        let script = Script::new()
            .set("ONLY", if packages.replace_repositories && repositories.is_some() { &only } else { "" })
            .include(template!("host/packages.sh"))
            .command([installer].into_iter().chain(absent));
        target.run("Install packages", script).fix(
            "name a repository that has them in services.packages.package_manager.repositories, \
             or other packages in services.packages.associations",
        )
    });
    repositories.and_then(|file| target.write(file)).into_iter().chain(install).collect()
}

/// The servers of the inventory's repositories, if anything is to be installed.
pub fn wanted(target: Target<'_>) -> Vec<Wanted> {
    let packages = &target.cluster.packages;
    let words: Vec<&str> = match target.host.platform.family {
        _ if absent(target).is_empty() => Vec::new(),
        OsFamily::Debian => packages.apt_repositories.iter().flat_map(|line| line.split_whitespace()).collect(),
        OsFamily::Rhel => {
            let options = packages.dnf_repositories.values().flatten();
            options.filter(|(key, _)| key == "baseurl").flat_map(|(_, urls)| urls.split_whitespace().next()).collect()
        }
    };
    let urls = words.into_iter().filter(|word| word.starts_with("http://") || word.starts_with("https://"));
    urls.map(|url| Wanted { kind: Kind::Server, ..Wanted::file(url) }).collect()
}

fn absent<'a>(target: Target<'a>) -> Vec<&'a str> {
    let Some(set) = target.cluster.packages.by_family.get(&target.host.platform.family) else { return Vec::new() };
    let groups = [
        (target.node.runs_kubernetes(), &set.kubernetes),
        (balancer::runs_haproxy(target), &set.haproxy),
        (balancer::runs_keepalived(target), &set.keepalived),
        (true, &set.extra),
    ];
    let wanted = groups.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, names)| names);
    let installed = &target.host.packages;
    let is_installed = |name: &str| installed.contains(name) || installed.iter().any(|have| matches(name, have));
    wanted.map(String::as_str).filter(|name| !is_installed(name)).collect()
}

/// `*` stands for any text, as in `containerd=1.7*`.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, more)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = more.rsplit_once('*').unwrap_or(("", more));
    let inner = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

fn apt_sources(target: Target<'_>) -> Option<Write> {
    let lines = &target.cluster.packages.apt_repositories;
    (!lines.is_empty()).then(|| Write::new(APT_SOURCES, format!("{HEADER}{}\n", lines.join("\n"))))
}

fn dnf_repositories(target: Target<'_>) -> Option<Write> {
    let section = |(id, options): (&String, &Vec<(String, String)>)| {
        format!("[{id}]\n") + &options.iter().map(|(key, value)| format!("{key}={value}\n")).collect::<String>()
    };
    let sections: String = target.cluster.packages.dnf_repositories.iter().map(section).collect();
    (!sections.is_empty()).then(|| Write::new("/etc/yum.repos.d/kubelift.repo", format!("{HEADER}{sections}")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_version_may_be_a_pattern() {
        let patterns = ["containerd=1.7*", "containerd=*7*-6", "containerd=1.6*", "container"];
        assert_eq!(patterns.map(|pattern| super::matches(pattern, "containerd=1.7.24-6")), [true, true, false, false]);
    }
}
