//! Changes one value or removes one item in a file's text and leaves every other byte alone.

use std::ops::Range;
use std::path::Path;

use crate::support::yaml::error::{InventoryError, InventoryErrors};
use crate::support::yaml::parse;
use crate::support::yaml::tree::{Kind, Position, Tree};

/// Text to put in the place of a range of bytes.
type Splice = (Range<usize>, String);

/// Sets the value at `path` to `word`, which must need no quotes.
///
/// YAML has many layouts, so each likely edit is tried, and the first that reads back as the wanted tree is taken.
pub fn set(file: &Path, text: &str, root: &Tree, path: &[&str], word: &str) -> Result<String, InventoryErrors> {
    let refuse = |tree: &Tree, reason: &str| {
        let problem = format!("{reason}; set it to {word} by hand, then run the command again");
        InventoryError { line: tree.line(), path: path.join("."), text: tree.as_text().map(str::to_owned), problem }
            .alone(file)
    };
    if root.find(path).as_text() == Some(word) {
        return Ok(text.to_owned());
    }
    let (mut tree, mut missing) = (root, path);
    while let (Kind::Map(entries), Some((key, rest))) = (&tree.kind, missing.split_first()) {
        let Some(child) = entries.get(*key) else { break };
        (tree, missing) = (child, rest);
        if tree.origin.is_some_and(|origin| origin.shared) {
            return Err(refuse(
                tree,
                "it has an anchor or comes through an alias, so an edit could change other values too",
            ));
        }
    }
    if tree.is_template() {
        return Err(refuse(tree, "it is a template, so its value comes from elsewhere"));
    }
    let mut wanted = root.clone();
    wanted.set(path, parse::document(file, word)?);
    let (wanted, is_root) = (wanted.to_json(), missing.len() == path.len());
    let edits = splices(text, tree, is_root, missing, word).unwrap_or_default().into_iter();
    edits
        .filter_map(|(range, new)| Some([text.get(..range.start)?, &new, text.get(range.end..)?].concat()))
        .find(|edited| {
            parse::document(file, edited)
                .is_ok_and(|new| new.find(path).as_text() == Some(word) && new.to_json() == wanted)
        })
        .ok_or_else(|| refuse(tree, "cannot edit it safely in this layout"))
}

/// Removes an item from a top-level list. As in `set`, an edit is accepted only if it parses to the wanted tree.
pub fn remove(file: &Path, text: &str, root: &Tree, key: &str, index: usize) -> Result<String, InventoryErrors> {
    let mut wanted = root.clone();
    let list = wanted.entries_mut(&[]).and_then(|sections| sections.get_mut(key)).map(|list| &mut list.kind);
    let item = match list {
        Some(Kind::List(items)) if index < items.len() => Some(items.remove(index)),
        _ => None,
    };
    let start = item.as_ref().and_then(|item| offset(text, item.origin?.value));
    let cuts = start.and_then(|start| cuts(text, start)).unwrap_or_default().into_iter();
    cuts.filter_map(|cut| Some([text.get(..cut.start)?, text.get(cut.end..)?].concat()))
        .find(|edited| parse::document(file, edited).is_ok_and(|new| new == wanted))
        .ok_or_else(|| {
            let problem = "cannot take it out of the list safely: it has an anchor that others use, or an unusual \
                 layout; write it as a plain item of the list, then run the command again";
            let line = item.and_then(|item| item.line());
            InventoryError { line, path: format!("{key}[{index}]"), text: None, problem: problem.into() }.alone(file)
        })
}

/// Candidate byte ranges for the whole list item whose value begins at `start`.
fn cuts(text: &str, start: usize) -> Option<Vec<Range<usize>>> {
    let (before, rest) = text.split_at_checked(start)?;
    let indent = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let mut cuts = Vec::new();
    let lines_before = before.split_inclusive('\n').rev().scan(start, |at, line| {
        *at -= line.len();
        Some((*at, line))
    });
    if let Some((from, dash)) = lines_before.take(4).find(|(_, line)| line.trim_start().starts_with('-')) {
        // A block item ends at its last line that is indented further than its dash. Later comments belong to the next
        // item.
        let (mut at, mut end) = (from, from);
        for line in text.get(from..)?.split_inclusive('\n') {
            let (is_inside, words) = (at == from || indent(line) > indent(dash), line.trim());
            if !is_inside && !words.is_empty() && !words.starts_with('#') {
                break;
            }
            at += line.len();
            end = if is_inside && !words.is_empty() { at } else { end };
        }
        cuts.push(from..end);
    }
    // A flow item ends at one of the next closing braces, and one adjacent comma is removed with it.
    for end in rest.match_indices('}').take(8).map(|(at, _)| start + at + 1) {
        let after = text.get(end..)?.trim_start().strip_prefix(',').map(|after| text.len() - after.trim_start().len());
        cuts.extend(after.map(|after| start..after));
        cuts.extend(before.trim_end().strip_suffix(',').map(|earlier| earlier.len()..end));
    }
    Some(cuts)
}

/// Candidate edits that put `word` under the `missing` keys of `tree`.
fn splices(text: &str, tree: &Tree, is_root: bool, missing: &[&str], word: &str) -> Option<Vec<Splice>> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let block = |column: u32| {
        let key = |(depth, key)| format!("{newline}{}{key}:", " ".repeat(column as usize + 2 * depth));
        format!("{} {word}", missing.iter().enumerate().map(key).collect::<String>())
    };
    let flow = |keys: &[&str]| keys.iter().rev().fold(word.to_owned(), |inner, key| format!("{{{key}: {inner}}}"));
    let insert = |at: usize, new: String| (at..at, new);
    let line_end = |from: usize| Some(from + text.get(from..)?.find(['\r', '\n']).unwrap_or(text.len() - from));

    let mut splices = Vec::new();
    if is_root {
        // A single setting goes below the file's first line of settings, and a section goes to the end.
        let first = if let Kind::Map(entries) = &tree.kind { entries.values().next() } else { None };
        let first_key = first.and_then(|first| first.origin?.key).filter(|_| missing.len() == 1);
        splices.extend(first_key.and_then(|key| Some(insert(line_end(offset(text, key)?)?, block(key.column)))));
        let end = text.strip_suffix(newline).unwrap_or(text).len();
        splices.push(insert(end, block(tree.origin.map_or(0, |origin| origin.value.column))));
    }
    let Some(origin) = tree.origin else { return Some(splices) };
    match &tree.kind {
        Kind::Scalar { text: old, .. } if missing.is_empty() => {
            let start = offset(text, origin.value)?;
            let start = start + text.get(start..)?.find(old.as_str())?;
            splices.push((start..start + old.len(), word.to_owned()));
            // Between empty quotes.
            splices.push(insert(start + 1, word.to_owned()));
        }
        Kind::Map(entries) => {
            let (start, (key, rest)) = (offset(text, origin.value)?, missing.split_first()?);
            let comma = if entries.is_empty() { "" } else { ", " };
            if text.get(start..)?.starts_with('{') {
                splices.push(insert(start + 1, format!("{key}: {}{comma}", flow(rest))));
            } else if let Some(own_key) = origin.key {
                splices.push(insert(line_end(offset(text, own_key)?)?, block(origin.value.column)));
            }
            let margin = " ".repeat(origin.value.column as usize);
            splices.push(insert(start, format!("{}{newline}{margin}", block(origin.value.column).trim_start())));
        }
        Kind::Null => {
            let key = origin.key?;
            let start = offset(text, key)?;
            let after_colon = start + text.get(start..)?.find(':')? + 1;
            let rest = text.get(after_colon..line_end(after_colon)?)?;
            let after_null = ["~", "null", "Null", "NULL"].iter().find_map(|null| rest.trim_start().strip_prefix(null));
            let (rest_end, after_null) = (after_colon + rest.len(), after_null.unwrap_or(rest));
            if !missing.is_empty() {
                splices.push((after_colon..rest_end, format!("{after_null}{}", block(key.column + 2))));
            }
            splices.push((after_colon..rest_end, format!(" {}{after_null}", flow(missing))));
        }
        _ => {}
    }
    Some(splices)
}

fn offset(text: &str, position: Position) -> Option<usize> {
    let start: usize = text.split_inclusive('\n').take((position.line as usize).checked_sub(1)?).map(str::len).sum();
    text.get(start..)?.char_indices().nth(position.column as usize).map(|(index, _)| start + index)
}
