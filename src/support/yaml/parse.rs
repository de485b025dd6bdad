//! From YAML text to a [`Tree`], with aliases and merge keys resolved, within fixed limits.

use std::collections::HashMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, Tag, options};

use super::error::{InventoryError, InventoryErrors};
use super::tree::{Entries, Kind, Origin, Position, Tree};

const DEEPEST: usize = 64;
/// Roughly the bytes that the tree may take, the copies made for aliases included.
const MOST_BYTES: usize = 64 << 20;

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Tree>,
    weight: usize,
    expansion: &'a mut Expansion,
    as_kubectl: bool,
    /// The errors after which parsing can continue.
    errors: Vec<InventoryError>,
}

/// How much memory alias expansion has used, across all documents that share one limit.
#[derive(Default)]
pub struct Expansion(usize);

pub fn document(file: &Path, text: &str) -> Result<Tree, InventoryErrors> {
    read(file, text, false, &mut Expansion::default())
}

/// Reads an object as kubectl and Helm do: with Go's types, and keeping the last value of a repeated key. `text` starts
/// on `line` of its file.
pub fn object(text: &str, line: usize, expansion: &mut Expansion) -> Result<serde_json::Value, String> {
    read(Path::new(""), text, true, expansion).map(|tree| tree.to_json()).map_err(|errors| errors.first_from(line))
}

fn read(file: &Path, text: &str, as_kubectl: bool, expansion: &mut Expansion) -> Result<Tree, InventoryErrors> {
    let options = options! { block_scalar_eof_without_line_feed: as_kubectl };
    let mut builder = Builder {
        events: Parser::new_from_str_with_options(text, options),
        anchors: HashMap::new(),
        weight: 0,
        expansion,
        as_kubectl,
        errors: Vec::new(),
    };
    match builder.stream() {
        Ok(tree) if builder.errors.is_empty() => return Ok(tree),
        Ok(_) => {}
        Err(error) => builder.errors.extend(paste_debris(text, &error).into_iter().chain([error])),
    }
    Err(InventoryErrors::new(file, builder.errors))
}

/// Finds debris from pasting out of a web page or a chat, on or before the line where parsing stopped.
fn paste_debris(text: &str, stop: &InventoryError) -> Option<InventoryError> {
    text.lines().take(stop.line?).enumerate().find_map(|(index, line)| {
        let problem = match line.split('#').next()? {
            code if code.starts_with("```") => "this is a Markdown fence; remove it, and the one at the end",
            code if code.contains('\u{a0}') => {
                "holds a no-break space, which YAML does not treat as a space; replace it with an ordinary space"
            }
            _ => return None,
        };
        Some(InventoryError::in_file(Some(index + 1), problem))
    })
}

impl<'a> Builder<'a> {
    fn stream(&mut self) -> Result<Tree, InventoryError> {
        let mut root = Tree::default();
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(root),
                (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
                (event, span) => match self.value(event, span, 0)? {
                    empty if empty.is_null() => {}
                    first if root.is_null() => root = first,
                    _ => return Err(at(span, "a second YAML document starts here; remove the `---` above it")),
                },
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), InventoryError> {
        let event = self.events.next_event().ok_or_else(|| InventoryError::in_file(None, "ends too early"))?;
        event.map_err(|error| {
            let (place, cause) = (error.marker(), error.info());
            let problem =
                format!("not valid YAML at column {}: {cause}; check indentation and quotes", place.col() + 1);
            InventoryError::in_file(Some(place.line()), problem)
        })
    }

    fn value(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Tree, InventoryError> {
        self.spend(span, size_of::<Tree>(), depth)?;
        let (kind, anchor, tag) = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, span, depth),
            Event::Scalar { value: text, style, anchor_id: anchor, tag, .. } => {
                self.spend(span, text.len(), depth)?;
                (scalar(text.into_owned(), style, tag.as_deref()), anchor, tag)
            }
            Event::SequenceStart { anchor_id: anchor, tag, .. } => (self.list(depth + 1)?, anchor, tag),
            Event::MappingStart { anchor_id: anchor, tag, .. } => (self.map(depth + 1)?, anchor, tag),
            _ => return Err(at(span, "not valid YAML: a value is missing")),
        };
        if tag.is_some_and(|tag| !self.as_kubectl && (!tag.is_yaml_core_schema() || tag.suffix() == "binary")) {
            // The message does not quote the tag, because it may be a password that starts with `!`.
            self.errors.push(at(span, "a `!` starts a tag, which is not supported; if it is text, put it in quotes"));
        }
        let tree = Tree { kind, origin: Some(origin(span, anchor != 0)) };
        if anchor != 0 {
            self.spend(span, measure(&tree).0, depth)?;
            self.anchors.insert(anchor, tree.clone());
        }
        Ok(tree)
    }

    fn alias(&mut self, anchor: usize, span: Span, depth: usize) -> Result<Tree, InventoryError> {
        let tree = self.anchors.get(&anchor).ok_or_else(|| at(span, "this alias is inside its own anchor"))?;
        let (weight, height) = measure(tree);
        self.expansion.0 += weight;
        if self.expansion.0 > MOST_BYTES {
            return Err(at(span, "once expanded, the aliases exceed the limit of 64 MiB in memory"));
        }
        let tree = tree.clone();
        self.spend(span, weight, depth + height)?;
        Ok(Tree { origin: Some(origin(span, true)), ..tree })
    }

    fn list(&mut self, depth: usize) -> Result<Kind, InventoryError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Kind::List(items)),
                (event, span) => items.push(self.value(event, span, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Kind, InventoryError> {
        let (mut entries, mut inherited) = (Entries::new(), Vec::new());
        loop {
            let (event, key_span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            let written = event.scalar().map(|(text, _)| text.to_owned());
            let key = self.value(event, key_span, depth)?;
            let (event, span) = self.next()?;
            let mut value = self.value(event, span, depth)?;
            if let Some(origin) = &mut value.origin {
                origin.key = Some(position(key_span));
            }
            let Some(name) = written.or_else(|| key.as_text().map(str::to_owned)) else {
                self.errors.push(at(key_span, "a key must be text; a template that starts a value needs quotes"));
                continue;
            };
            if name == "<<" && matches!(key.kind, Kind::Scalar { plain: true, .. }) {
                let maps = self.merged_maps(value, key_span);
                match self.as_kubectl {
                    // kubectl applies a merge key at its position, so the merged keys override the keys above it.
                    true => entries.extend(maps.into_iter().rev().flatten()),
                    false => inherited.extend(maps),
                }
            } else if let Some(first) = entries.get(&name).filter(|_| !self.as_kubectl) {
                let line = first.line().unwrap_or_default();
                self.errors.push(at(key_span, format!("`{name}` is already set on line {line}; merge the two")));
            } else {
                entries.insert(name, value);
            }
        }
        for (key, mut value) in inherited.into_iter().flatten() {
            value.origin = value.origin.map(|origin| Origin { shared: true, ..origin });
            entries.entry(key).or_insert(value);
        }
        Ok(Kind::Map(entries))
    }

    fn merged_maps(&mut self, value: Tree, span: Span) -> Vec<Entries> {
        let sources = if let Kind::List(items) = value.kind { items } else { vec![value] };
        let mut maps = Vec::new();
        for source in sources {
            match source.kind {
                Kind::Map(entries) => maps.push(entries),
                _ => self.errors.push(at(span, "`<<` merges maps; a list marker needs quotes: `'<<': merge`")),
            }
        }
        maps
    }

    fn spend(&mut self, span: Span, weight: usize, depth: usize) -> Result<(), InventoryError> {
        self.weight += weight;
        if depth > DEEPEST {
            Err(at(span, format!("nested deeper than the limit of {DEEPEST} levels")))
        } else if self.weight > MOST_BYTES {
            Err(at(span, "with its aliases expanded, the file exceeds the limit of 64 MiB in memory"))
        } else {
            Ok(())
        }
    }
}

fn scalar(text: String, style: ScalarStyle, tag: Option<&Tag>) -> Kind {
    if tag.is_some_and(|tag| tag.suffix() == "binary") {
        let bytes = BASE64_STANDARD.decode(text.replace(char::is_whitespace, "")).unwrap_or_default();
        return Kind::Scalar { text: String::from_utf8_lossy(&bytes).into_owned(), plain: false };
    }
    let plain = tag.map_or(matches!(style, ScalarStyle::Plain { .. }), |tag| tag.suffix() != "str");
    if plain && matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL") {
        Kind::Null
    } else {
        Kind::Scalar { text, plain }
    }
}

/// The tree's approximate size in bytes, and its depth.
fn measure(tree: &Tree) -> (usize, usize) {
    let own = (size_of::<Tree>() + tree.as_text().map_or(0, str::len), 0);
    let add = |(weight, height): (usize, usize), (key, child): (&str, &Tree)| {
        let (child_weight, child_height) = measure(child);
        (weight + size_of::<String>() + key.len() + child_weight, height.max(child_height + 1))
    };
    match &tree.kind {
        Kind::List(items) => items.iter().map(|item| ("", item)).fold(own, add),
        Kind::Map(entries) => entries.iter().map(|(key, value)| (key.as_str(), value)).fold(own, add),
        _ => own,
    }
}

fn origin(span: Span, shared: bool) -> Origin {
    Origin { value: position(span), key: None, shared }
}

/// The size limit keeps both numbers far below `u32::MAX`.
fn position(span: Span) -> Position {
    Position { line: span.start.line() as u32, column: span.start.col() as u32 }
}

fn at(span: Span, problem: impl Into<String>) -> InventoryError {
    InventoryError::in_file(Some(span.start.line()), problem)
}
