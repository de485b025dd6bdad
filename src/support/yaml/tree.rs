//! YAML that remembers how and where each value was written.

use indexmap::IndexMap;
use serde_json::{Number, Value};

pub type Entries = IndexMap<String, Tree>;

pub static NULL: Tree = Tree { kind: Kind::Null, origin: None };

#[derive(Debug, Clone, Default)]
pub struct Tree {
    pub kind: Kind,
    /// `None` for a default or a derived value.
    pub origin: Option<Origin>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Kind {
    #[default]
    Null,
    /// Only a `plain` scalar, one without quotes, can be a number or a boolean.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Tree>),
    Map(Entries),
    /// A value whose error has been reported already, so that no second error is reported for it.
    Broken,
}

#[derive(Debug, Clone, Copy)]
pub struct Origin {
    pub value: Position,
    pub key: Option<Position>,
    /// The value has an anchor or came through an alias, so editing its text would change more than one place.
    pub shared: bool,
}

/// Lines count from 1; columns count characters from 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// One element of the path from the root to a value.
#[derive(Debug, Clone, Copy)]
pub enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// Such as `nodes[2].roles`.
pub fn dotted(path: &[Step]) -> String {
    let step = |(depth, step): (usize, &Step)| match step {
        Step::Key(key) if depth == 0 => key.to_string(),
        Step::Key(key) => format!(".{key}"),
        Step::Index(index) => format!("[{index}]"),
    };
    path.iter().enumerate().map(step).collect()
}

impl PartialEq for Tree {
    fn eq(&self, other: &Tree) -> bool {
        self.kind == other.kind
    }
}

impl From<Kind> for Tree {
    fn from(kind: Kind) -> Tree {
        Tree { kind, origin: None }
    }
}

impl Tree {
    pub fn text(text: impl ToString) -> Tree {
        Kind::Scalar { text: text.to_string(), plain: false }.into()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Kind::Scalar { text, .. } = &self.kind { Some(text) } else { None }
    }

    pub fn is_template(&self) -> bool {
        self.as_text().is_some_and(is_template)
    }

    pub fn line(&self) -> Option<usize> {
        self.origin.map(|origin| origin.key.unwrap_or(origin.value).line as usize)
    }

    /// Null where there is no such key.
    pub fn get(&self, key: &str) -> &Tree {
        if let Kind::Map(entries) = &self.kind { entries.get(key).unwrap_or(&NULL) } else { &NULL }
    }

    pub fn find(&self, path: &[&str]) -> &Tree {
        path.iter().fold(self, |tree, key| tree.get(key))
    }

    pub fn entries_mut(&mut self, path: &[&str]) -> Option<&mut Entries> {
        let Kind::Map(entries) = &mut self.kind else { return None };
        match path.split_first() {
            None => Some(entries),
            Some((key, rest)) => entries.get_mut(*key)?.entries_mut(rest),
        }
    }

    /// Creates missing maps along `path`. A value of another type on the path is left alone, and reported when it is
    /// read.
    pub fn set(&mut self, path: &[&str], value: Tree) {
        let Some((key, rest)) = path.split_first() else { return *self = value };
        if self.is_null() {
            self.kind = Kind::Map(Entries::new());
        }
        if let Kind::Map(entries) = &mut self.kind {
            entries.entry(key.to_string()).or_default().set(rest, value);
        }
    }

    /// Visits every value, parents first.
    pub fn walk<'a>(&'a mut self, path: &mut Vec<Step<'a>>, visit: &mut impl FnMut(&[Step], &mut Tree)) {
        visit(path, self);
        let children: Vec<(Step, &mut Tree)> = match &mut self.kind {
            Kind::List(items) => items.iter_mut().enumerate().map(|(index, item)| (Step::Index(index), item)).collect(),
            Kind::Map(entries) => entries.iter_mut().map(|(key, value)| (Step::Key(key), value)).collect(),
            _ => return,
        };
        for (step, child) in children {
            path.push(step);
            child.walk(path, visit);
            path.pop();
        }
    }

    /// With the types that Go's YAML 1.1 reader would give.
    pub fn to_json(&self) -> Value {
        match &self.kind {
            Kind::Null | Kind::Broken => Value::Null,
            Kind::Scalar { text, plain: true } => boolean(text)
                .map(Value::Bool)
                .or_else(|| number(text).map(Value::Number))
                .unwrap_or_else(|| text.as_str().into()),
            Kind::Scalar { text, plain: false } => text.as_str().into(),
            Kind::List(items) => items.iter().map(Tree::to_json).collect(),
            Kind::Map(entries) => entries.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
        }
    }
}

pub fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

fn boolean(text: &str) -> Option<bool> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(true),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

/// Parses a setting that must be a boolean. It also accepts `t`, `f`, `1` and `0`, since a template's result is text.
pub fn truth(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "t" | "1" => Some(true),
        "f" | "0" => Some(false),
        word => boolean(word),
    }
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "");
    let (sign, magnitude) = text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(&text)), |m| (-1, m));
    let (radix, digits) = match magnitude.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => (if magnitude.starts_with('0') { 8 } else { 10 }, magnitude),
    };
    let whole = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    whole.and_then(|whole| Number::from_i128(sign * i128::from(whole))).or_else(|| Number::from_f64(text.parse().ok()?))
}
