//! `plugins`: add-ons as Helm charts.

use std::path::Path;

use super::field::{Field, is_word};
use super::names::is_dns_name;
use super::{Addon, Chart, Cni};

const DEFAULT_PRIORITY: i64 = 100;
const LONGEST_RELEASE_NAME: usize = 53;

pub fn read(section: &Field, folder: &Path) -> Vec<Addon> {
    let own = section.entries().into_iter().filter(|(name, _)| Cni::KNOWN.iter().all(|cni| cni.key() != *name));
    let mut addons: Vec<_> = own.filter_map(|(name, field)| addon(name, field, folder)).collect();
    addons.sort_by(|a, b| (a.priority, &a.name).cmp(&(b.priority, &b.name)));
    addons
}

fn addon(name: &str, field: Field, folder: &Path) -> Option<Addon> {
    let install = field.get("install").flag().unwrap_or(true);
    if !field.get("chart").is_set() {
        return None;
    }
    if !is_release_name(name) {
        field.fail_key("a release's name is up to 53 of a-z and 0-9, with `-` or `.` between them");
    }
    let field = field.keys(&["install", "chart", "version", "namespace", "values", "installation", "cni"], &[]);
    let is_cni = field.get("cni").flag() == Some(true);
    let installation = field.get("installation").keys(&["priority"], &["registry", "procedures"]);
    let priority = priority(&installation, is_cni);
    let version = field.get("version").text_if(|text| is_word(text, ".+-_^~*<>=, |"), "a chart's version");
    let namespace = namespace(&field).map_or_else(|| name.replace('.', "-"), str::to_owned);
    let values = field.get("values").passthrough();
    let chart = chart(&field.get("chart"), folder)?;

    field.get("install").finalize(install);
    field.get("namespace").finalize(namespace.as_str());
    installation.get("priority").finalize(priority);
    let version = version.map(str::to_owned);
    install.then(|| Addon { name: name.to_owned(), chart, version, namespace, values, priority, is_cni })
}

pub fn is_release_name(name: &str) -> bool {
    is_dns_name(name) && name.len() <= LONGEST_RELEASE_NAME
}

pub fn priority(installation: &Field, is_cni: bool) -> i64 {
    installation.get("priority").number(-1_000_000..=1_000_000).unwrap_or(if is_cni { 0 } else { DEFAULT_PRIORITY })
}

pub fn namespace<'a>(addon: &Field<'a>) -> Option<&'a str> {
    let is_namespace = |text: &str| is_dns_name(text) && !text.contains('.');
    addon.get("namespace").text_if(is_namespace, "up to 63 of a-z and 0-9, with `-` between them")
}

pub fn chart(field: &Field, folder: &Path) -> Option<Chart> {
    let text = field.text()?;
    match text.split_once("://") {
        None => field.local_path(folder).map(Chart::Local),
        Some(("oci", address)) if is_word(address, "._-/:@+[]") => Some(Chart::Address(text.to_owned())),
        Some(("http" | "https", _)) => {
            let url = field.url()?;
            if url.split('?').next().is_some_and(|path| path.ends_with(".tgz") || path.ends_with(".tar.gz")) {
                return Some(Chart::Address(url.to_owned()));
            }
            match url.rsplit_once('/') {
                Some((url, name)) if url.contains("://") && is_word(name, "._-") => {
                    Some(Chart::Repository { url: url.to_owned(), name: name.to_owned() })
                }
                _ => {
                    field.refuse("add the chart's name to the repository's URL, as in https://charts.example.com/NAME")
                }
            }
        }
        Some(_) => field.refuse("expected https://REPOSITORY/NAME, oci://REGISTRY/NAME, the URL of a .tgz, or a path"),
    }
}
