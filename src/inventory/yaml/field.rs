//! Typed reading of a [`Tree`] that notes each error and goes on, so that all are reported at once.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::derivation::WITHHELD;
use super::secrets::{Secrets, reveal};
use super::shape::Shape;
use crate::model::{Passthrough, is_word};
use crate::support::secrets::secret;
use crate::support::yaml::error::{InventoryError, InventoryErrors, suggest};
use crate::support::yaml::tree::{Kind, Step, Tree, dotted, truth};

/// Everything that reading a file produces besides the typed values.
#[derive(Default)]
pub struct Notes {
    pub errors: RefCell<BTreeSet<InventoryError>>,
    /// Errors that matter only to a deploy.
    pub unfit: RefCell<BTreeSet<InventoryError>>,
    /// Errors that stop any command that downloads something.
    pub unsafe_downloads: RefCell<BTreeSet<InventoryError>>,
    pub warnings: RefCell<IndexSet<String>>,
    /// The real value of each `<secret:…>` marker.
    pub secrets: OnceCell<Secrets>,
    /// The markers that have no value, because an environment variable is not set.
    pub unset: RefCell<BTreeMap<String, InventoryError>>,
    /// The finalized inventory: the file's values as they were read, plus the derived values.
    pub finalized: RefCell<Value>,
    /// The sections marked `'<<': replace`, which get no defaults.
    pub replaced: RefCell<Vec<String>>,
    /// Treats as errors even the problems that matter only to a deploy.
    pub is_strict: bool,
    /// Set only while the JSON Schema is being generated.
    pub shape: Option<RefCell<Shape>>,
}

/// A path in the file, which may have no value. Readers return `None` both for a missing value and for an error.
#[derive(Clone)]
pub struct Field<'a> {
    pub tree: &'a Tree,
    path: Vec<Step<'a>>,
    /// The field's line, or else the line of its nearest parent in the file.
    line: Option<usize>,
    notes: &'a Notes,
}

impl Notes {
    pub fn to_result<T>(&self, file: &Path, value: Option<T>) -> Result<T, InventoryErrors> {
        let errors = self.errors.take();
        value.filter(|_| errors.is_empty()).ok_or_else(|| InventoryErrors::new(file, errors.into_iter().collect()))
    }
}

impl<'a> Field<'a> {
    pub fn root(tree: &'a Tree, notes: &'a Notes) -> Field<'a> {
        Field { tree, path: Vec::new(), line: None, notes }
    }

    fn child(&self, step: Step<'a>, tree: &'a Tree) -> Field<'a> {
        let line = tree.line().or(self.line.filter(|_| tree.is_null()));
        Field { tree, path: [&self.path[..], &[step]].concat(), line, notes: self.notes }
    }

    /// Records, for the JSON Schema, what a reader accepts here.
    fn describe(&self, note: impl FnOnce(&mut Shape)) {
        if let Some(shape) = &self.notes.shape {
            note(shape.borrow_mut().at(&self.path));
        }
    }

    /// Tells the schema that a scalar, a list and a map are all accepted. Needed where a reader branches on the form
    /// that it finds, so the schema would see only that form.
    pub fn of_any_form(self) -> Field<'a> {
        self.describe(|shape| (shape.is_list, shape.is_map) = (true, true));
        self.describe(|shape| shape.scalar = shape.scalar.take().or(Some(json!({}))));
        self
    }

    pub fn get(&self, key: &'a str) -> Field<'a> {
        self.child(Step::Key(key), self.tree.get(key))
    }

    pub fn or(self, fallback: Field<'a>) -> Field<'a> {
        if self.is_set() || !fallback.is_set() { self } else { fallback }
    }

    pub fn path(&self) -> String {
        dotted(&self.path)
    }

    pub fn is_strict(&self) -> bool {
        self.notes.is_strict
    }

    pub fn is_replaced(&self) -> bool {
        self.notes.replaced.borrow().contains(&self.path())
    }

    pub fn is_set(&self) -> bool {
        !self.tree.is_null()
    }

    /// Set by the file rather than by a default.
    pub fn is_written(&self) -> bool {
        self.is_set() && self.tree.origin.is_some()
    }

    pub fn is_map(&self) -> bool {
        matches!(self.tree.kind, Kind::Map(_))
    }

    pub fn fail(&self, problem: impl Display) {
        self.report(self.tree.as_text(), problem);
    }

    /// [`Field::fail`] as a reader's result.
    pub fn refuse<T>(&self, problem: impl Display) -> Option<T> {
        self.fail(problem);
        None
    }

    /// Reports an error in the key. The value is not quoted, because it is irrelevant and may be a secret.
    pub fn fail_key(&self, problem: impl Display) {
        self.report(None, problem);
    }

    /// Reports a setting that cannot work. The error stops a deploy, but must not block a backup or a reset.
    pub fn unfit(&self, problem: impl Display) {
        self.note(if self.is_strict() { &self.notes.errors } else { &self.notes.unfit }, self.tree.as_text(), problem);
    }

    /// Like [`Field::unfit`], but it stops every command that downloads anything.
    pub fn unsafe_to_download(&self, problem: impl Display) {
        self.note(if self.is_strict() { &self.notes.errors } else { &self.notes.unsafe_downloads }, None, problem);
    }

    /// Reports a harmless setting that has no effect: an error in strict validation, and otherwise a warning.
    pub fn report_no_effect(&self, problem: impl Display) {
        if self.is_strict() { self.fail_key(problem) } else { self.warn(problem) }
    }

    fn report(&self, text: Option<&str>, problem: impl Display) {
        self.note(&self.notes.errors, text, problem);
    }

    fn note(&self, list: &RefCell<BTreeSet<InventoryError>>, text: Option<&str>, problem: impl Display) {
        if !matches!(self.tree.kind, Kind::Broken) {
            let (text, problem) = (text.map(str::to_owned), self.withhold_if_secret(problem));
            list.borrow_mut().insert(InventoryError { line: self.line, path: self.path(), text, problem });
        }
    }

    pub fn warn(&self, warning: impl Display) {
        self.notes.warnings.borrow_mut().insert(format!("{}: {}", self.path(), self.withhold_if_secret(warning)));
    }

    fn withhold_if_secret(&self, message: impl Display) -> String {
        let (message, secret) = (message.to_string(), self.revealed().filter(|_| self.is_secret()).unwrap_or_default());
        let mut words =
            secret.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 3 && !word.starts_with("http"));
        if words.any(|word| message.contains(word)) { WITHHELD.into() } else { message }
    }

    /// Records that a file's template needs an unset variable. Returns a marker to use in place of the file's text.
    pub fn defer(&self, problem: impl Display) -> String {
        let mut unset = self.notes.unset.borrow_mut();
        let (name, text) = (format!("unset-{}", unset.len()), self.tree.as_text().map(str::to_owned));
        unset.insert(
            name.clone(),
            InventoryError { line: self.line, path: self.path(), text, problem: problem.to_string() },
        );
        secret(&name)
    }

    pub fn is_secret(&self) -> bool {
        self.tree.as_text().is_some_and(|text| text.starts_with("<secret:"))
    }

    /// The real text for validation, even if a marker has replaced it. `None` if the text needs an unset variable.
    pub fn revealed(&self) -> Option<&'a str> {
        let text = self.tree.as_text()?;
        if self.is_secret() { reveal(self.notes.secrets.get()?, text) } else { Some(text) }
    }

    pub fn not_applied(&self) {
        if self.is_set() {
            self.warn("accepted, but not applied");
        }
    }

    /// Sets this field's value in the finalized inventory.
    pub fn finalize(&self, value: impl Into<Value>) {
        fn descend<'v>(parent: &'v mut Value, step: &Step) -> Option<&'v mut Value> {
            if parent.is_null() {
                *parent = Map::new().into();
            }
            match step {
                Step::Key(key) => Some(parent.as_object_mut()?.entry(*key).or_insert(Value::Null)),
                Step::Index(index) => parent.get_mut(index),
            }
        }
        if let Some(place) = self.path.iter().try_fold(&mut *self.notes.finalized.borrow_mut(), descend) {
            *place = value.into();
        }
    }

    /// This field's map in the finalized inventory, as finalized so far.
    pub fn finalized(&self) -> Passthrough {
        let root = self.notes.finalized.borrow();
        let value = self.path.iter().try_fold(&*root, |parent, step| match step {
            Step::Key(key) => parent.get(key),
            Step::Index(index) => parent.get(index),
        });
        value.and_then(Value::as_object).cloned().unwrap_or_default()
    }

    /// Wraps a single value in a list, because Kubernetes does not accept a single value where it expects a list.
    pub fn finalize_as_list(&self) {
        if self.is_map() {
            self.finalize(vec![Value::from(self.finalized())]);
        } else if let Some(text) = self.tree.as_text() {
            self.finalize(vec![text]);
        }
    }

    pub fn required(self, hint: &str) -> Field<'a> {
        if !self.is_set() {
            self.fail(format!("missing; {hint}"));
        }
        self
    }

    /// Refuses unknown keys. `unapplied` are KubeMarine's keys, which kubelift accepts with a warning and does not
    /// apply.
    pub fn keys(self, applied: &[&str], unapplied: &[&str]) -> Field<'a> {
        self.describe(|shape| {
            shape.is_closed = true;
            applied.iter().for_each(|key| shape.at(&[Step::Key(key)]).is_unapplied = false);
            unapplied.iter().for_each(|key| shape.at(&[Step::Key(key)]).is_unapplied = true);
        });
        for (key, field) in self.entries() {
            if unapplied.contains(&key) {
                field.not_applied();
            } else if !applied.contains(&key) {
                field.fail_key(format!("unknown key; {}", suggest(key, &[applied, unapplied].concat())));
            }
        }
        self
    }

    pub fn entries(&self) -> Vec<(&'a str, Field<'a>)> {
        self.describe(|shape| shape.is_map = true);
        match &self.tree.kind {
            Kind::Map(map) => map.iter().map(|(key, tree)| (key.as_str(), self.child(Step::Key(key), tree))).collect(),
            Kind::Null => Vec::new(),
            _ => self.refuse("expected `key: value` pairs here").unwrap_or_default(),
        }
    }

    /// A single value counts as a list of one. Empty items, which templates leave behind, are skipped.
    pub fn items(&self) -> Vec<Field<'a>> {
        self.describe(|shape| shape.is_list = true);
        let mut items = match &self.tree.kind {
            Kind::List(items) => items.iter().enumerate().map(|(at, tree)| self.child(Step::Index(at), tree)).collect(),
            _ => vec![self.clone()],
        };
        items.retain(|item| item.is_set() && item.tree.as_text() != Some(""));
        items
    }

    fn scalar(&self) -> Option<&'a str> {
        self.describe(|shape| shape.scalar = shape.scalar.take().or(Some(json!({}))));
        match &self.tree.kind {
            Kind::Scalar { text, .. } => Some(text),
            Kind::Null => None,
            _ => self.refuse("expected a single value here, not a list or a map"),
        }
    }

    /// The text as written, so `1.30` and `yes` are not converted.
    pub fn text(&self) -> Option<&'a str> {
        self.scalar().inspect(|text| self.finalize(*text))
    }

    /// A secret is checked by its real text, and returned as its marker.
    pub fn text_if(&self, is_valid: impl Fn(&str) -> bool, expected: &str) -> Option<&'a str> {
        let text = self.text()?;
        if self.revealed().is_none_or(is_valid) { Some(text) } else { self.refuse(format!("expected {expected}")) }
    }

    pub fn line(&self) -> Option<&'a str> {
        self.text_if(|text| !text.contains(|c: char| c.is_control() && c != '\t'), "one line of text")
    }

    pub fn one_of(&self, choices: &[&str]) -> Option<&'a str> {
        self.describe(|shape| shape.scalar = Some(json!({ "enum": choices })));
        let text = self.text()?;
        if choices.contains(&text) { Some(text) } else { self.refuse(format!("not known; {}", suggest(text, choices))) }
    }

    pub fn parse<T: FromStr<Err: Display>>(&self) -> Option<T> {
        self.text()?.parse().map_err(|error| self.fail(error)).ok()
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.text()?.parse().ok().or_else(|| self.refuse("expected an IP address, such as 192.0.2.10"))
    }

    /// A duration from a second to a day.
    pub fn seconds(&self) -> Option<u32> {
        let seconds = self.text()?.parse::<jiff::SignedDuration>().ok().and_then(|it| it.as_secs().try_into().ok());
        let seconds = seconds.filter(|seconds| (1..=86_400).contains(seconds));
        seconds.or_else(|| self.refuse("expected a time from 1s to 24h, such as 10m"))
    }

    /// Without a trailing slash.
    pub fn url(&self) -> Option<&'a str> {
        let is_url = |text: &str| {
            let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"));
            rest.is_some_and(|rest| !rest.starts_with('/') && is_word(rest, "._~:/?#[]@!$&()*+,;=%-"))
        };
        self.text_if(is_url, "an http:// or https:// URL").map(|url| url.trim_end_matches('/'))
    }

    /// A path on the operator's machine, made absolute.
    pub fn local_path(&self, dir: &Path) -> Option<PathBuf> {
        let text = self.text_if(|text| !text.is_empty() && !text.contains(char::is_control), "a path")?;
        let path = match Path::new(text).strip_prefix("~") {
            Ok(rest) => std::env::home_dir().or_else(|| self.refuse("there is no home directory for `~`"))?.join(rest),
            Err(_) => dir.join(text),
        };
        Some(path.components().collect())
    }

    pub fn flag(&self) -> Option<bool> {
        self.describe(|shape| {
            shape.scalar =
                Some(json!({ "enum": [true, false, "true", "false", "True", "False", "yes", "no", "on", "off", 0, 1] }))
        });
        truth(self.scalar()?).inspect(|flag| self.finalize(*flag)).or_else(|| self.refuse("expected true or false"))
    }

    pub fn number<T: FromStr + PartialOrd + Display + Copy + Into<Value>>(
        &self,
        range: RangeInclusive<T>,
    ) -> Option<T> {
        let bounds = || [*range.start(), *range.end()].map(Into::<Value>::into);
        self.describe(|shape| shape.scalar = Some(json!({ "type": ["integer", "string"], "pattern": "^-?[0-9]+$", "minimum": bounds()[0], "maximum": bounds()[1] })));
        let number = self.scalar()?.parse().ok().filter(|number| range.contains(number));
        number
            .inspect(|number| self.finalize(*number))
            .or_else(|| self.refuse(format!("expected a whole number from {} to {}", range.start(), range.end())))
    }

    pub fn passthrough(&self) -> Passthrough {
        self.entries().into_iter().map(|(key, field)| (key.to_owned(), field.tree.to_json())).collect()
    }
}
