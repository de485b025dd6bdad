//! Checks the names and types of settings against those that the chosen version accepts.

use serde_json::Value;

use super::values;
use crate::inventory::yaml::field::Field;
use crate::model::known::{Kind, Known, Verdict};
use crate::model::quantity;
use crate::support::yaml::error::suggest;
use crate::support::yaml::tree::{Kind as Form, truth};

/// One program at one minor version.
#[derive(Clone, Copy)]
pub struct Program {
    pub name: &'static str,
    pub minor: u32,
}

impl Program {
    pub fn known(self, kind: Kind) -> Known {
        Known::of(self.name, kind, self.minor)
    }

    /// Returns the setting's type if the program accepts `name`. Otherwise reports the name on `field`.
    pub fn check_name(self, kind: Kind, name: &str, field: &Field) -> Option<&'static str> {
        let known = self.known(kind);
        let (parent, own) =
            name.rsplit_once('.').filter(|_| kind == Kind::Key).map_or(("", name), |(it, own)| (it, own));
        let siblings = known.names().filter_map(|other| match kind {
            Kind::Key if parent.is_empty() => Some(other).filter(|key| !key.contains(['.', '['])),
            Kind::Key => other.strip_prefix(parent)?.strip_prefix('.').filter(|key| !key.contains(['.', '['])),
            _ => Some(other),
        });
        let nearest = || suggest(own, &Vec::from_iter(siblings));
        let what = match kind {
            Kind::Flag => "flag",
            Kind::Key => "key",
            Kind::Gate | Kind::Dependency => "feature gate",
            Kind::AdmissionPlugin => "admission plugin",
            Kind::Controller => "controller",
            Kind::Cipher => "cipher suite",
            Kind::Api => "API",
        };
        let problem = match known.verdict(name) {
            Verdict::Taken(of_type) => return Some(of_type),
            Verdict::Removed(minor) => format!("{} no longer takes the {what} {own}; remove it", self.at(minor)),
            Verdict::Later(minor) => format!("the {what} {own} needs {} or later", self.at(minor)),
            Verdict::Unknown => format!("{} has no {what} {own}; {}", self.at(self.minor), nearest()),
            Verdict::Unchecked => {
                let newest = self.at(known.newest());
                field.warn(format!(
                    "{newest}, the newest that kubelift knows, has no {what} {own}; unless a later version added it, \
                     {}",
                    nearest()
                ));
                return None;
            }
        };
        // kubeadm drops an unknown key, so the key does no harm.
        if kind == Kind::Key {
            field.report_no_effect(problem)
        } else {
            field.unfit(problem)
        }
        None
    }

    pub fn check_flag(self, name: &str, field: &Field) {
        let (Some(of_type), Some(text)) = (self.check_name(Kind::Flag, name, field), literal(field)) else { return };
        // `--help` prints the same type name for several different KEY=VALUE syntaxes.
        let of_type = match name {
            "oidc-required-claim" => "pair",
            "runtime-config" => "string",
            _ => of_type,
        };
        let fits = match of_type {
            "bool" => values::boolean(text).is_some(),
            "pair" => text.contains('='),
            "pairs" => text.split(',').all(|pair| pair.is_empty() || pair.contains('=')),
            _ => fits(of_type, text),
        };
        if !fits {
            field.unfit(format!("expected {}", describe(of_type)));
        }
    }

    /// Also converts each value to its proper type, because a template always yields text, and YAML reads an unquoted
    /// `1` as a number.
    pub fn check_key(self, path: &str, field: &Field) {
        let Some(of_type) = self.check_name(Kind::Key, path, field).filter(|_| field.is_set()) else { return };
        if field.is_secret() && field.revealed().is_none() {
            return;
        }
        let (read, written) = (field.tree.to_json(), field.tree.as_text());
        let number = read.as_number().map(ToString::to_string).or(written.map(str::to_owned)).unwrap_or_default();
        match (of_type, &field.tree.kind, written) {
            ("any", ..) => {}
            ("list", ..) => {
                field.items().iter().for_each(|item| self.check_key(&format!("{path}[]"), item));
                field.finalize_as_list();
            }
            ("map", Form::Map(_), _) => {
                field.entries().iter().for_each(|(_, value)| self.check_key(&format!("{path}.*"), value))
            }
            ("object", Form::Map(_), _) => {
                field.entries().iter().for_each(|(key, value)| self.check_key(&format!("{path}.{key}"), value))
            }
            ("bool", _, Some(text)) if truth(text).is_some() => field.finalize(truth(text)),
            ("int" | "int32" | "uint" | "float", _, Some(_)) if fits(of_type, &number) => field
                .finalize(number.parse::<i64>().map_or_else(|_| Value::from(number.parse::<f64>().ok()), Value::from)),
            ("string" | "duration" | "quantity", _, Some(text))
                if field.revealed().is_some_and(|real| fits(of_type, real)) =>
            {
                field.finalize(text)
            }
            _ => field.unfit(format!("expected {}", describe(of_type))),
        }
    }

    fn at(self, minor: u32) -> String {
        format!("{} {}.{minor}", self.name, if self.name == "etcd" { 3 } else { 1 })
    }
}

/// The field's text, unless the text has a `$(VARIABLE)` that is expanded only on the host.
pub fn literal<'a>(field: &Field<'a>) -> Option<&'a str> {
    field.revealed().filter(|text| !text.contains("$("))
}

fn fits(of_type: &str, text: &str) -> bool {
    match of_type {
        "int" => text.parse::<i64>().is_ok(),
        "int32" => text.parse::<i32>().is_ok(),
        "uint" => text.parse::<u32>().is_ok(),
        "float" => text.parse().is_ok_and(f64::is_finite),
        "duration" => values::seconds(text).is_some(),
        "quantity" => quantity(text).is_some(),
        "ip" => text.is_empty() || values::is_ip(text),
        _ => true,
    }
}

fn describe(of_type: &str) -> &'static str {
    match of_type {
        "bool" => "true or false",
        "int" | "int32" => "a whole number",
        "uint" => "a whole number that is not negative",
        "float" => "a number",
        "duration" => "a duration with a unit from ms to h, such as 90s or 1h30m",
        "quantity" => "a quantity, such as 100Mi",
        "ip" => "an IP address",
        "pair" => "KEY=VALUE",
        "pairs" => "KEY=VALUE, with commas between several",
        "map" | "object" => "`key: value` pairs here",
        _ => "a single value here, not a list or a map",
    }
}
