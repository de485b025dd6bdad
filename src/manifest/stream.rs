//! A stream of YAML documents, split so that an unchanged document can be written back byte for byte.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::support::yaml;
use crate::support::yaml::parse::{self, Expansion};

pub struct Document<'a> {
    /// Includes the `---` before the document.
    text: &'a str,
    line: usize,
    /// It is one of several JSON values in a row, which have no `---` between them.
    lacks_marker: bool,
}

pub fn documents(stream: &str) -> Vec<Document<'_>> {
    let (mut starts, mut offset, mut has_ended) = (vec![(0, 1)], 0, false);
    for (index, line) in stream.split_inclusive('\n').enumerate() {
        if offset > 0 && (has_ended || is_marker(line, "---")) {
            starts.push((offset, index + 1));
        }
        (offset, has_ended) = (offset + line.len(), is_marker(line, "..."));
    }
    let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([stream.len()]);
    starts.iter().zip(ends).flat_map(|(&(start, line), end)| json_values(&stream[start..end], line)).collect()
}

/// kubectl also reads JSON objects that follow one another, as jq prints them.
fn json_values(text: &str, mut line: usize) -> Vec<Document<'_>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut starts = vec![0];
    while text.trim_start().starts_with('{') && matches!(values.next(), Some(Ok(_))) {
        let rest = text[values.byte_offset()..].trim_start();
        starts.extend(rest.starts_with('{').then(|| text.len() - rest.len()));
    }
    let (lacks_marker, ends) = (starts.len() > 1, starts.iter().skip(1).copied().chain([text.len()]));
    let document = |(start, end): (&usize, usize)| {
        let document = Document { text: &text[*start..end], line, lacks_marker };
        line += document.text.matches('\n').count();
        document
    };
    starts.iter().zip(ends).map(document).collect()
}

/// Every object, with each `List` replaced by its items.
pub fn objects(stream: &str) -> Result<Vec<Value>, String> {
    each_object(stream).into_iter().collect()
}

/// Each document is parsed separately, so that an invalid one does not hide the others.
pub fn each_object(stream: &str) -> Vec<Result<Value, String>> {
    let mut expansion = Expansion::default();
    let opened = |document: Document<'_>| match document.read(&mut expansion) {
        Ok(object) => unlisted(object).into_iter().filter(|object| !object.is_null()).map(Ok).collect(),
        Err(error) => vec![Err(error)],
    };
    documents(stream).into_iter().flat_map(opened).collect()
}

pub fn is_list(object: &Value) -> bool {
    object["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && object["items"].is_array()
}

/// The API leaves the kind out of the items of a list such as a CronJobList.
fn name_items(list: &mut Value) {
    let kind = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
    let Some(named) = kind.map(|kind| [("apiVersion", list["apiVersion"].clone()), ("kind", kind.into())]) else {
        return;
    };
    for item in super::each_mut(list.get_mut("items")).filter_map(Value::as_object_mut) {
        if named.iter().all(|(key, _)| !item.contains_key(*key)) {
            *item =
                named.iter().map(|(key, value)| (key.to_string(), value.clone())).chain(std::mem::take(item)).collect();
        }
    }
}

fn unlisted(mut object: Value) -> Vec<Value> {
    if is_list(&object) { super::each_mut(object.get_mut("items")).map(Value::take).collect() } else { vec![object] }
}

impl Document<'_> {
    pub fn read(&self, expansion: &mut Expansion) -> Result<Value, String> {
        let (first, rest) = self.text.split_once('\n').unwrap_or((self.text, ""));
        let has_bare_marker =
            is_marker(first, "---") && first[3..].trim_start().chars().next().is_none_or(|c| c == '#');
        let (text, line) = if has_bare_marker { (rest, self.line + 1) } else { (self.text, self.line) };
        let mut object = parse::object(text.trim_start_matches('\u{feff}'), line, expansion)?;
        name_items(&mut object);
        Ok(object)
    }

    pub fn unchanged(&self) -> String {
        if self.lacks_marker { format!("---\n{}\n", self.text.trim()) } else { self.text.to_owned() }
    }

    /// The document with `object` as its content. Leading comments, such as Helm's `# Source:`, are kept.
    pub fn with(&self, object: &Value) -> String {
        let mut lines = self.text.lines().peekable();
        let marker = lines.next_if(|line| is_marker(line, "---")).is_some() || self.lacks_marker;
        let marker = marker.then_some("---");
        let comments = lines.take_while(|line| line.trim_start().starts_with('#') || line.trim().is_empty());
        let end = self.text.lines().last().filter(|line| is_marker(line, "...")).map_or("", |_| "...\n");
        marker.into_iter().chain(comments).map(|line| format!("{line}\n")).collect::<String>()
            + &yaml::emit(object)
            + end
    }
}

fn is_marker(line: &str, marker: &str) -> bool {
    line.strip_prefix(marker).is_some_and(|rest| rest.chars().next().is_none_or(|c| c.is_whitespace() || c == '#'))
}
