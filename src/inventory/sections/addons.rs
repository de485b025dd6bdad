//! `plugins`: add-ons as Helm charts.

use std::path::Path;

use super::access;
use super::ingress::{self, Context, KRUISE, NGINX};
use crate::inventory::yaml::field::Field;
use crate::model::{Addon, Chart, Cni, is_dns_name, is_word};

const DEFAULT_PRIORITY: i64 = 100;
const KEYS: [&str; 10] = [
    "install",
    "chart",
    "version",
    "namespace",
    "values",
    "installation",
    "cni",
    "workload",
    "rollout",
    "assumeNoSideEffects",
];
const LONGEST_RELEASE_NAME: usize = 53;

pub fn read(section: &Field, dir: &Path, context: &Context) -> Vec<Addon> {
    let own = section.entries().into_iter().filter(|(name, _)| *name != KRUISE && Cni::of_key(name).is_none());
    let mut addons: Vec<_> = own.filter_map(|(name, field)| addon(name, field, name != NGINX, dir, context)).collect();
    let first_dependent_priority = addons.iter().filter(|addon| addon.is_on_kruise()).map(|addon| addon.priority).min();
    let kruise = section.get(KRUISE);
    let is_wanted = first_dependent_priority.is_some() || kruise.get("chart").is_set();
    let kruise = (is_wanted || kruise.is_set()).then(|| addon(KRUISE, kruise, is_wanted, dir, context)).flatten();
    addons.extend(kruise.map(|kruise| Addon {
        priority: first_dependent_priority.map_or(kruise.priority, |user| kruise.priority.min(user - 1)),
        ..kruise
    }));
    addons.sort_by(|a, b| (a.priority, &a.name).cmp(&(b.priority, &b.name)));
    addons
}

/// The add-ons with `install: false`. Never includes a pod network, or Kruise while another add-on uses it.
pub fn retired(section: &Field, addons: &[Addon]) -> Vec<String> {
    let is_retired = |(name, field): &(&str, Field)| {
        let is_cni = Cni::of_key(name).is_some() || field.get("cni").flag() == Some(true);
        field.get("install").flag() == Some(false)
            && !is_cni
            && !(*name == KRUISE && addons.iter().any(Addon::is_on_kruise))
    };
    let mut names: Vec<String> =
        section.entries().into_iter().filter(is_retired).map(|(name, _)| name.to_owned()).collect();
    names.sort_by_key(|name| name == KRUISE);
    names
}

pub fn has_chart(name: &str, field: &Field) -> bool {
    field.get("chart").is_set() || [NGINX, KRUISE].contains(&name)
}

fn addon(name: &str, field: Field, by_default: bool, dir: &Path, context: &Context) -> Option<Addon> {
    let install = field.get("install").flag().unwrap_or(by_default);
    if !has_chart(name, &field) {
        return None;
    }
    if !is_release_name(name) {
        field.fail_key("a release's name is up to 53 characters: a-z and 0-9, with `-` or `.` between them");
    }
    let (field, preset) = (
        field.keys(
            &[&KEYS[..], &access::KEYS].concat(),
            if name == NGINX { &ingress::UNAPPLIED_NGINX_KEYS } else { &[] },
        ),
        ingress::preset(name, context),
    );
    let is_cni = field.get("cni").flag() == Some(true);
    let installation = field.get("installation").keys(&["priority"], &["registry", "procedures"]);
    let priority = priority(&installation, is_cni);
    let version = field.get("version").text_if(|text| is_word(text, ".+-_^~*<>=, |"), "a chart's version");
    let namespace = namespace(&field)
        .or(preset.as_ref().map(|preset| preset.namespace))
        .map_or_else(|| name.replace('.', "-"), str::to_owned);
    let values = ingress::values(name, preset.as_ref(), &field.get("values"));
    let daemon_sets = ingress::daemon_sets(name, &field, &values);
    let assume_no_side_effects = field.get("assumeNoSideEffects").flag() == Some(true);
    let chart =
        if field.get("chart").is_set() { chart(&field.get("chart"), dir)? } else { preset.as_ref()?.chart.clone() };
    let version = version.or(preset.filter(|_| chart.has_versions()).map(|preset| preset.version)).map(str::to_owned);
    match (name, install) {
        (NGINX, true) => {
            field.warn("ingress-nginx was retired in March 2026, and gets no more fixes, not even for security")
        }
        (_, false) if !field.get("install").is_set() && !field.entries().is_empty() && name == NGINX => {
            field.warn("accepted, but not applied: it needs `install: true`");
            return None;
        }
        _ => {}
    }
    if install {
        field.get("install").finalize(true);
    }
    field.get("namespace").finalize(namespace.as_str());
    installation.get("priority").finalize(priority);
    let addon = Addon {
        access: access::of_chart(&field, "chart", dir),
        version,
        values,
        priority,
        is_cni,
        daemon_sets,
        assume_no_side_effects,
        ..Addon::new(name, chart, &namespace)
    };
    install.then_some(addon)
}

pub fn is_release_name(name: &str) -> bool {
    is_dns_name(name) && name.len() <= LONGEST_RELEASE_NAME
}

pub fn priority(installation: &Field, is_cni: bool) -> i64 {
    installation.get("priority").number(-1_000_000..=1_000_000).unwrap_or(if is_cni { 0 } else { DEFAULT_PRIORITY })
}

pub fn namespace<'a>(addon: &Field<'a>) -> Option<&'a str> {
    let is_namespace = |text: &str| is_dns_name(text) && !text.contains('.');
    addon.get("namespace").text_if(is_namespace, "up to 63 characters: a-z and 0-9, with `-` between them")
}

pub fn chart(field: &Field, dir: &Path) -> Option<Chart> {
    let text = field.text()?;
    match text.split_once("://") {
        None if field.is_secret() => field.url().map(|marker| Chart::Address(marker.to_owned())),
        None => field.local_path(dir).map(Chart::Local),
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
