//! One component's flags or configuration as a node gets them, with helpers for writing validation rules.

use std::fmt::Display;
use std::ops::RangeInclusive;

use indexmap::IndexMap;

use super::types::{Program, literal};
use super::values;
use crate::inventory::yaml::field::Field;
use crate::model::is_word;
use crate::model::known::Kind;
use crate::support::yaml::error::suggest;
use crate::support::yaml::tree::{Kind as Form, truth};

pub const NOT_NEGATIVE: RangeInclusive<f64> = 0.0..=f64::MAX;
pub const POSITIVE: RangeInclusive<f64> = 1.0..=f64::MAX;
const TLS_VERSIONS: [&str; 4] = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"];

pub struct Settings<'a> {
    pub program: Program,
    /// Keyed by flag name, or by a key's dotted path. If a name repeats, the last entry wins.
    set: Vec<(String, Field<'a>)>,
    gates: IndexMap<&'a str, (bool, Field<'a>)>,
}

/// Reads flags that are written either as a map or as a list of `name` and `value`.
pub fn flags<'a>(field: &Field<'a>) -> Vec<(&'a str, Field<'a>)> {
    let named = |item: Field<'a>| {
        let item = item.keys(&["name", "value"], &[]);
        Some((item.get("name").required("name the flag").text()?, item.get("value")))
    };
    let field = field.clone().of_any_form();
    let all = if field.is_map() { field.entries() } else { field.items().into_iter().filter_map(named).collect() };
    let is_flag = |(name, value): &(&str, Field)| {
        if !is_word(name, "._-") {
            value.fail_key(format!("`{name}` is not a flag's name; write it without leading dashes"));
        }
        value.clone().required("give the flag a value, or '' for none").is_set() && is_word(name, "._-")
    };
    all.into_iter().filter(is_flag).collect()
}

impl<'a> Settings<'a> {
    /// Merges layers of flags, and checks each flag's name and type.
    pub fn of_flags(name: &'static str, minor: u32, layers: impl Iterator<Item = Field<'a>>) -> Self {
        let set = layers.flat_map(|layer| flags(&layer)).map(|(name, field)| (name.replace('_', "-"), field)).collect();
        let mut settings = Self { program: Program { name, minor }, set, gates: IndexMap::new() };
        for (name, field) in &settings.set {
            settings.program.check_flag(name, field);
            let has_gates = name == "feature-gates" && settings.program.name != "etcd";
            for pair in literal(field).filter(|_| has_gates).unwrap_or_default().split(',').filter(|it| !it.is_empty())
            {
                match pair.split_once('=').and_then(|(gate, on)| Some((gate.trim(), values::boolean(on.trim())?))) {
                    Some((gate, on)) => {
                        drop(settings.gates.insert(gate.trim_start_matches("kube:"), (on, field.clone())))
                    }
                    None => field.unfit("expected NAME=true or NAME=false, with commas between several"),
                }
            }
        }
        for flag in ["help", "version", "write-config-to"] {
            settings.refuse_if(true, flag, format!("with this flag {name} exits; remove it"));
        }
        settings.check_gates();
        settings
    }

    /// Merges layers of a configuration file, and checks each key's name and type.
    pub fn of_keys(name: &'static str, minor: u32, layers: impl Iterator<Item = Field<'a>>) -> Self {
        let mut settings = Self { program: Program { name, minor }, set: Vec::new(), gates: IndexMap::new() };
        for (key, field) in layers.filter(Field::is_map).flat_map(|layer| layer.entries()) {
            settings.program.check_key(key, &field);
            let gates = if key == "featureGates" && field.is_map() { field.entries() } else { Vec::new() };
            settings.gates.extend(gates.into_iter().filter_map(|(gate, on)| Some((gate, (truth(literal(&on)?)?, on)))));
            settings.add(key.to_owned(), field);
        }
        settings.check_gates();
        settings
    }

    fn add(&mut self, path: String, field: Field<'a>) {
        if field.is_map() {
            field.entries().into_iter().for_each(|(key, inner)| self.add(format!("{path}.{key}"), inner));
        }
        self.set.extend(field.is_set().then_some((path, field)));
    }

    fn check_gates(&self) {
        for (gate, (on, field)) in &self.gates {
            let is_taken = self.program.check_name(Kind::Gate, gate, field).is_some();
            if is_taken && self.program.known(Kind::Gate).locked(gate) == Some(!on) && !self.has("emulated-version") {
                field.unfit(format!("the feature gate {gate} is locked to {}; remove it", !on));
            }
        }
        let dependencies = self.program.known(Kind::Dependency);
        if dependencies.is_current() && !self.gates.is_empty() && !self.has("emulated-version") {
            dependencies.with_types().for_each(|(gate, other)| self.gate_needs(gate, other));
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &Field<'a>)> {
        self.set.iter().map(|(name, field)| (name.as_str(), field))
    }

    pub fn get(&self, name: &str) -> Option<&Field<'a>> {
        self.set.iter().rev().find(|(own, _)| own == name).map(|(_, field)| field)
    }

    /// The keys under the map `name`, each with its full path.
    pub fn under(&self, name: &str) -> IndexMap<&str, &str> {
        self.all().filter_map(|(path, _)| Some((path.strip_prefix(name)?.strip_prefix('.')?, path))).collect()
    }

    /// An empty value counts as unset.
    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some_and(|field| field.tree.as_text() != Some(""))
    }

    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.get(name).and_then(literal).filter(|text| !text.is_empty())
    }

    /// The items of a list, or of a comma-separated value. `None` if the setting is absent, so that its default
    /// applies.
    pub fn items(&self, name: &str) -> Option<Vec<&'a str>> {
        let field = self.get(name)?;
        if let Form::List(_) = &field.tree.kind {
            return Some(field.items().iter().filter_map(Field::revealed).collect());
        }
        let repeats = self.all().filter(|(own, _)| *own == name).filter_map(|(_, field)| literal(field));
        Some(repeats.filter(|text| !text.is_empty()).flat_map(|text| text.split(',')).collect())
    }

    pub fn is_on(&self, name: &str) -> Option<bool> {
        truth(self.text(name)?)
    }

    /// A duration is converted to seconds.
    pub fn number(&self, name: &str) -> Option<f64> {
        let text = self.text(name)?;
        self.get(name)?.tree.to_json().as_f64().or(text.parse().ok()).or_else(|| values::seconds(text))
    }

    /// Whether the feature gate is on. `None` if it is not set and its default is not known.
    pub fn gate(&self, name: &str) -> Option<bool> {
        let known = self.program.known(Kind::Gate);
        let is_plain = known.is_current() && !self.gates.keys().any(|gate| gate.starts_with("All"));
        self.gates.get(name).map(|(on, _)| *on).or_else(|| known.default_of(name).filter(|_| is_plain))
    }

    /// Reports `problem` on the setting `name`. Does nothing if that setting is absent.
    pub fn refuse_if(&self, is_wrong: bool, name: &str, problem: impl Display) {
        self.get(name).filter(|_| is_wrong).into_iter().for_each(|field| field.unfit(&problem));
    }

    pub fn warn_if(&self, is_doubtful: bool, name: &str, warning: impl Display) {
        self.get(name).filter(|_| is_doubtful).into_iter().for_each(|field| field.warn(&warning));
    }

    pub fn expect(&self, name: &str, is_valid: impl Fn(&str) -> bool, expected: &str) {
        self.refuse_if(self.text(name).is_some_and(|text| !is_valid(text)), name, format!("expected {expected}"));
    }

    pub fn expect_each(&self, name: &str, is_valid: impl Fn(&str) -> bool, expected: &str) {
        for item in self.items(name).into_iter().flatten() {
            self.refuse_if(!is_valid(item), name, format!("in place of `{item}`, expected {expected}"));
        }
    }

    pub fn one_of(&self, name: &str, choices: &[&str]) {
        for text in self.text(name).filter(|text| !choices.contains(text)).into_iter() {
            self.refuse_if(true, name, format!("not known; {}", suggest(text, choices)));
        }
    }

    pub fn each_one_of(&self, name: &str, choices: &[&str]) {
        let items = self.items(name).unwrap_or_default();
        for (at, item) in items.iter().enumerate() {
            self.refuse_if(!choices.contains(item), name, format!("`{item}` is not known; {}", suggest(item, choices)));
            self.refuse_if(items[..at].contains(item), name, format!("`{item}` is there twice"));
        }
    }

    pub fn each_known(&self, name: &str, kind: Kind) {
        for (item, field) in self.items(name).into_iter().flatten().zip(self.get(name).into_iter().cycle()) {
            if kind != Kind::Controller || item != "*" {
                self.program.check_name(
                    kind,
                    if kind == Kind::Controller { item.trim_start_matches('-') } else { item },
                    field,
                );
            }
        }
    }

    pub fn within(&self, names: &[&str], range: RangeInclusive<f64>) {
        for name in names.iter().filter(|name| self.number(name).is_some_and(|number| !range.contains(&number))) {
            let unit = if self.text(name).is_some_and(|text| text.ends_with(char::is_alphabetic)) { "s" } else { "" };
            self.refuse_if(
                true,
                name,
                match range.clone().into_inner() {
                    (least, f64::MAX) => format!("expected at least {least}{unit}"),
                    (least, most) => format!("expected {least}{unit} to {most}{unit}"),
                },
            );
        }
    }

    /// Refuses two settings for which `holds` is false. Each setting is given as its name and its default.
    pub fn compare(&self, first: (&str, f64), holds: fn(f64, f64) -> bool, second: (&str, f64), rule: &str) {
        let [a, b] = [first, second].map(|(name, default)| self.number(name).unwrap_or(default));
        let blamed = if self.has(first.0) { first.0 } else { second.0 };
        self.refuse_if(!holds(a, b), blamed, format!("{} ({a}) has to be {rule} {} ({b})", first.0, second.0));
    }

    pub fn needs(&self, name: &str, other: &str) {
        self.refuse_if(self.has(name) && !self.has(other), name, format!("needs {other} too"));
    }

    pub fn together(&self, name: &str, other: &str) {
        self.needs(name, other);
        self.needs(other, name);
    }

    pub fn excludes(&self, name: &str, other: &str) {
        self.refuse_if(
            self.has(name) && self.has(other),
            name,
            format!("cannot be combined with {other}; keep one of them"),
        );
    }

    pub fn needs_gate(&self, is_used: bool, name: &str, gate: &str) {
        self.refuse_if(is_used && self.gate(gate) == Some(false), name, format!("needs the feature gate {gate}"));
    }

    pub fn gate_needs(&self, gate: &str, other: &str) {
        let is_wrong = self.gate(gate) == Some(true) && self.gate(other) == Some(false);
        let blamed = self.gates.get(gate).or(self.gates.get(other)).filter(|_| is_wrong);
        blamed.into_iter().for_each(|(_, field)| field.unfit(format!("the feature gate {gate} needs {other}")));
    }

    /// Checks the settings that every component has. The arguments are this component's names for the minimum TLS
    /// version, the cipher suites, the log format, and the version whose hidden metrics are shown.
    pub fn check_common(&self, [version, ciphers, format, metrics]: [&str; 4]) {
        self.one_of(version, &TLS_VERSIONS);
        self.each_known(ciphers, Kind::Cipher);
        let suites = self.items(ciphers).unwrap_or_default();
        let is_fit = suites.iter().any(|it| it.starts_with("TLS_ECDHE_") && it.ends_with("_AES_128_GCM_SHA256"));
        let has_http2 = self.is_on("disable-http2-serving") != Some(true) && self.text(version) != Some("VersionTLS13");
        let problem = "HTTP/2 needs TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 or TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 \
             among these cipher suites";
        self.refuse_if(!suites.is_empty() && !is_fit && has_http2, ciphers, problem);
        self.one_of(format, &["text", "json"]);
        let previous = format!("1.{}", self.program.minor.saturating_sub(1));
        self.expect(metrics, |text| text == previous, &format!("the previous minor version, {previous}"));
    }
}
