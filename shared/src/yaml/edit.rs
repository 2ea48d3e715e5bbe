//! Edits that change the bytes they must and no others: comments, order, quoting and line ends
//! stay. Every edit is parsed again and compared with what was meant before it is accepted.

use std::ops::Range;

use serde_json::Value;

use super::{Node, Outline, Shape};
use crate::{Error, Result};

pub struct Editor {
    has_mark: bool,
    text: String,
}

impl Editor {
    /// Only UTF-8 can be written back byte for byte.
    pub fn open(bytes: &[u8]) -> Result<Self> {
        let text = std::str::from_utf8(bytes).map_err(|_| {
            Error::failed("the file is not UTF-8, so it cannot be edited safely").hint("save it as UTF-8")
        })?;
        Ok(Self { has_mark: text.starts_with('\u{feff}'), text: text.trim_start_matches('\u{feff}').to_owned() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Another text in the same encoding.
    pub fn with_text(&self, text: String) -> Self {
        Self { has_mark: self.has_mark, text }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        format!("{}{}", if self.has_mark { "\u{feff}" } else { "" }, self.text).into_bytes()
    }

    /// Sets a field of the object at `line`, adding the maps that lead to it. The index after a
    /// list's last item appends.
    pub fn set(&mut self, line: u32, path: &[String], value: &Value) -> Result<()> {
        let outline = Outline::of(&self.text);
        let object = outline.object_at(line).ok_or_else(unsupported)?;
        let depth = (0..=path.len()).rev().find(|depth| object.find(&path[..*depth]).is_some()).unwrap_or(0);
        let node = object.find(&path[..depth]).ok_or_else(unsupported)?;
        let nested = |steps: &[String]| {
            steps
                .iter()
                .rev()
                .fold(value.clone(), |inner, key| Value::Object([(key.clone(), inner)].into_iter().collect()))
        };
        let (range, new) = match (&node.shape, path.get(depth)) {
            (Shape::Map(_), Some(_)) => self.appended(node, &nested(&path[depth..])),
            (Shape::List(_), Some(_)) => self.appended(node, &Value::Array(vec![nested(&path[depth + 1..])])),
            _ => self.replaced(object, &path[..depth], &nested(&path[depth..]))?,
        };
        self.splice(range, &new, &outline, object, |expected| {
            *path.iter().try_fold(expected, slot)? = value.clone();
            Some(())
        })
    }

    pub fn remove(&mut self, line: u32, path: &[String]) -> Result<()> {
        let outline = Outline::of(&self.text);
        let object = outline.object_at(line).ok_or_else(unsupported)?;
        let (last, parents) = path.split_last().ok_or_else(unsupported)?;
        let parent = object.find(parents).ok_or_else(unsupported)?;
        let (entries, index) = self.entries(parent, last)?;
        let range = match entries.get(index + 1) {
            _ if entries.len() == 1 => {
                return self.set(
                    line,
                    parents,
                    &if matches!(parent.shape, Shape::List(_)) { serde_json::json!([]) } else { serde_json::json!({}) },
                );
            }
            // The first key of a list item shares its line with the dash.
            Some(next) if parent.is_flow || !self.lead(entries[index].start).trim().is_empty() => {
                entries[index].start..next.start
            }
            None if parent.is_flow => entries[index - 1].end..entries[index].end,
            _ => self.line_start(entries[index].start)..self.next_line(entries[index].end),
        };
        self.splice(range, "", &outline, object, |expected| match parents.iter().try_fold(expected, slot)? {
            Value::Array(items) => (index < items.len()).then(|| drop(items.remove(index))),
            other => other.as_object_mut()?.remove(last).map(drop),
        })
    }

    /// Repeats a list item or map entry right after itself, its text changed by `rewrite`.
    pub fn copy_entry(&mut self, document: usize, path: &[String], rewrite: impl FnOnce(&str) -> String) -> Result<()> {
        let outline = Outline::of(&self.text);
        let object = outline.documents.get(document).ok_or_else(unsupported)?;
        let (last, parents) = path.split_last().ok_or_else(unsupported)?;
        let parent = object.find(parents).ok_or_else(unsupported)?;
        let (entries, index) = self.entries(parent, last)?;
        let entry = entries[index].clone();
        let copy = rewrite(&self.text[entry.clone()]);
        let indent = " ".repeat(self.lead(entry.start).chars().count());
        let (at, new) = match parent.is_flow {
            true if self.lead(entry.start).trim().is_empty() => {
                (entry.start, format!("{copy},{}{indent}", self.newline()))
            }
            true => (entry.end, format!(", {copy}")),
            false => (self.line_end(entry.end), format!("{}{indent}{copy}", self.newline_after(entry.end))),
        };
        // In a flow collection with an entry a line, going before the sibling adds a line and changes none.
        let position = if at == entry.start { index } else { index + 1 };
        let edited = format!("{}{new}{}", &self.text[..at], &self.text[at..]);
        let added =
            Outline::of(&edited).documents.get(document).and_then(|object| match &object.find(parents)?.shape {
                Shape::Map(entries) => entries.get(position)?.0.text().map(str::to_owned),
                _ => Some(position.to_string()),
            });
        let mut without_copy = values(&edited)?;
        let parent = without_copy
            .get_mut(value_index(&outline, document))
            .and_then(|object| parents.iter().try_fold(object, slot));
        let removed = parent.zip(added).and_then(|(parent, added)| match parent {
            Value::Array(items) => (position < items.len()).then(|| items.remove(position)),
            other => other.as_object_mut()?.remove(&added),
        });
        if removed.is_none() || without_copy != values(&self.text)? {
            return Err(unsupported());
        }
        self.text = edited;
        Ok(())
    }

    /// Repeats a whole document right after itself.
    pub fn copy_document(&mut self, document: usize, rewrite: impl FnOnce(&str) -> String) -> Result<()> {
        let outline = Outline::of(&self.text);
        let range = &outline.documents.get(document).ok_or_else(unsupported)?.range;
        let end = self.line_end(range.end);
        let (copy, newline) = (rewrite(&self.text[self.line_start(range.start)..end]), self.newline_after(end));
        let edited = format!("{}{newline}---{newline}{copy}{}", &self.text[..end], &self.text[end..]);
        let (mut after, position) = (values(&edited)?, value_index(&outline, document) + 1);
        if position >= after.len() || (after.remove(position), after).1 != values(&self.text)? {
            return Err(unsupported());
        }
        self.text = edited;
        Ok(())
    }

    /// The text that `copy_entry` hands to `rewrite` or, with no path, that `copy_document` does.
    pub fn range_of(&self, document: usize, path: &[String]) -> Result<Range<usize>> {
        let outline = Outline::of(&self.text);
        let object = outline.documents.get(document).ok_or_else(unsupported)?;
        let Some((last, parents)) = path.split_last() else {
            return Ok(self.line_start(object.range.start)..self.line_end(object.range.end));
        };
        self.entries(object.find(parents).ok_or_else(unsupported)?, last).map(|(entries, index)| entries[index].clone())
    }

    /// Each entry's bytes, from its dash or key to the end of its value, and which one is meant.
    fn entries(&self, parent: &Node, step: &str) -> Result<(Vec<Range<usize>>, usize)> {
        let (entries, index): (Vec<_>, _) = match &parent.shape {
            Shape::List(items) => {
                let start = |index: usize, item: &Node| {
                    let from = index
                        .checked_sub(1)
                        .map_or(self.line_start(parent.range.start), |previous| items[previous].range.end);
                    if parent.is_flow { item.range.start } else { self.dash_before(from, item.range.start) }
                };
                (
                    items.iter().enumerate().map(|(index, item)| start(index, item)..item.range.end).collect(),
                    step.parse().ok(),
                )
            }
            Shape::Map(pairs) => (
                pairs
                    .iter()
                    .map(|(key, value)| {
                        key.range.start..if value.range.is_empty() { key.range.end + 1 } else { value.range.end }
                    })
                    .collect(),
                pairs.iter().rposition(|(key, _)| key.text() == Some(step)),
            ),
            Shape::Scalar(_) | Shape::Alias => return Err(unsupported()),
        };
        let is_sound = entries.iter().all(|entry| self.text.get(entry.clone()).is_some());
        index.filter(|index| is_sound && *index < entries.len()).map(|index| (entries, index)).ok_or_else(unsupported)
    }

    /// The last dash between two offsets that starts a list item, as opposed to one in a comment.
    fn dash_before(&self, from: usize, to: usize) -> usize {
        let between = self.text.get(from..to).unwrap_or_default();
        let is_indicator = |at: &usize| self.lead(*at).chars().all(|c| c == ' ' || c == '-');
        between.rmatch_indices('-').map(|(at, _)| from + at).find(is_indicator).unwrap_or(to)
    }

    /// The insertion that adds the single entry of `addition` at the end of a collection.
    fn appended(&self, collection: &Node, addition: &Value) -> (Range<usize>, String) {
        let (first, last) = match &collection.shape {
            Shape::List(items) => (
                items.first().map(|item| self.dash_before(self.line_start(collection.range.start), item.range.start)),
                items.last(),
            ),
            Shape::Map(entries) => {
                (entries.first().map(|(key, _)| key.range.start), entries.last().map(|(_, value)| value))
            }
            Shape::Scalar(_) | Shape::Alias => (None, None),
        };
        if collection.is_flow {
            let (entry, at) = (flow(addition), last.map_or(collection.range.start + 1, |last| last.range.end));
            return (at..at, format!("{}{}", if last.is_some() { ", " } else { "" }, &entry[1..entry.len() - 1]));
        }
        let at = self.line_end(collection.range.end);
        (at..at, self.block(addition, self.lead(first.unwrap_or(collection.range.start)).chars().count()))
    }

    fn replaced(&self, object: &Node, path: &[String], value: &Value) -> Result<(Range<usize>, String)> {
        let (last, parents) = path.split_last().ok_or_else(unsupported)?;
        let parent = object.find(parents).ok_or_else(unsupported)?;
        let node = parent.child(last).ok_or_else(unsupported)?.0;
        let (entries, index) = self.entries(parent, last)?;
        let entry = entries[index].clone();
        let written = self.text.get(node.range.clone()).unwrap_or_default();
        let is_simple = !written.is_empty() && !self.text[entry.start..entry.end].contains('\n');
        let is_multiline = value.as_str().is_some_and(|text| text.contains('\n'));
        if parent.is_flow || is_simple && (node.is_flow || !value.is_object() && !value.is_array() && !is_multiline) {
            return Ok((node.range.clone(), quoted_like(written, value, parent.is_flow)));
        }
        let whole = match parent.shape {
            Shape::List(_) => Value::Array(vec![value.clone()]),
            _ => Value::Object([(last.clone(), value.clone())].into_iter().collect()),
        };
        let block = self.block(&whole, self.lead(entry.start).chars().count());
        Ok((entry, block.trim_start().to_owned()))
    }

    /// A value in block style, each line preceded by a line break and the indent.
    fn block(&self, value: &Value, indent: usize) -> String {
        let lines = serde_saphyr::to_string(value).unwrap_or_default();
        lines
            .lines()
            .map(|line| format!("{}{}{line}", self.newline(), " ".repeat(if line.is_empty() { 0 } else { indent })))
            .collect()
    }

    fn splice(
        &mut self,
        range: Range<usize>,
        new: &str,
        outline: &Outline,
        object: &Node,
        expect: impl FnOnce(&mut Value) -> Option<()>,
    ) -> Result<()> {
        let (before, after) = self.text.get(..range.start).zip(self.text.get(range.end..)).ok_or_else(unsupported)?;
        let edited = format!("{before}{new}{after}");
        let document =
            outline.documents.iter().rposition(|document| document.line <= object.line).ok_or_else(unsupported)?;
        let item = match outline.documents[document].child("items").map(|(items, _)| &items.shape) {
            Some(Shape::List(items)) => items.iter().position(|item| std::ptr::eq(item, object)),
            _ => None,
        };
        let mut expected = values(&self.text)?;
        let pointer = item.map(|index| format!("/items/{index}")).unwrap_or_default();
        expected
            .get_mut(value_index(outline, document))
            .and_then(|document| document.pointer_mut(&pointer))
            .and_then(expect)
            .ok_or_else(unsupported)?;
        if values(&edited).ok() != Some(expected) {
            return Err(unsupported());
        }
        self.text = edited;
        Ok(())
    }

    fn newline(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    /// How the line at an offset ends, in a file that may mix line ends.
    fn newline_after(&self, at: usize) -> &'static str {
        match self.text.as_bytes().get(self.line_end(at)) {
            Some(b'\r') => "\r\n",
            Some(_) => "\n",
            None => self.newline(),
        }
    }

    fn line_start(&self, at: usize) -> usize {
        self.text.get(..at).and_then(|before| before.rfind('\n')).map_or(0, |newline| newline + 1)
    }

    /// What stands on the line before an offset.
    fn lead(&self, at: usize) -> &str {
        self.text.get(self.line_start(at)..at).unwrap_or_default()
    }

    fn line_end(&self, at: usize) -> usize {
        self.text.get(at..).and_then(|rest| rest.find(['\r', '\n'])).map_or(self.text.len(), |end| at + end)
    }

    fn next_line(&self, at: usize) -> usize {
        self.text.get(at..).and_then(|rest| rest.find('\n')).map_or(self.text.len(), |end| at + end + 1)
    }
}

/// The values of the documents that are not empty.
fn values(text: &str) -> Result<Vec<Value>> {
    let mut values = super::documents(text).iter().map(|document| document.parse("")).collect::<Result<Vec<_>>>()?;
    values.retain(|value| value.is_object() || value.is_array());
    Ok(values)
}

/// Where a document of the outline stands among `values`.
fn value_index(outline: &Outline, document: usize) -> usize {
    outline.documents.iter().take(document).filter(|node| node.text().is_none()).count()
}

/// The place under a key or index, made if it is missing.
fn slot<'a>(parent: &'a mut Value, step: &String) -> Option<&'a mut Value> {
    match parent {
        Value::Array(items) => {
            let index: usize = step.parse().ok()?;
            if index == items.len() {
                items.push(Value::Null);
            }
            items.get_mut(index)
        }
        Value::Object(_) | Value::Null => Some(&mut parent[step]),
        _ => None,
    }
}

/// What a person typed, in the place of a scalar: in its quotes, or as bare as it was.
pub fn respelled(old: &str, typed: &str) -> String {
    let was_text = old.starts_with(['"', '\'', '|', '>']) || reads_back_plain(old);
    let is_bare_scalar = super::parse(&format!("[{typed}]"))
        .is_ok_and(|parsed| matches!(parsed.as_array().map(Vec::as_slice), Some([Value::Number(_) | Value::Bool(_)])));
    if !was_text && is_bare_scalar { typed.to_owned() } else { quoted_like(old, &typed.into(), true) }
}

/// A value on one line, in the quotes that the old one had.
fn quoted_like(old: &str, value: &Value, in_flow: bool) -> String {
    match value {
        Value::String(text) if old.starts_with('\'') && !text.contains(char::is_control) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        Value::String(_) if old.starts_with('"') => value.to_string(),
        Value::String(text) if !in_flow && reads_back_plain(text) => text.clone(),
        _ => flow(value),
    }
}

/// A value on one line.
pub fn flow(value: &Value) -> String {
    let scalar = |text: &str| {
        if reads_back_plain(text) && !text.contains([',', '[', ']', '{', '}', '?']) {
            text.to_owned()
        } else {
            Value::from(text).to_string()
        }
    };
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => format!(
            "{{{}}}",
            map.iter().map(|(key, value)| format!("{}: {}", scalar(key), flow(value))).collect::<Vec<_>>().join(", ")
        ),
        other => other.to_string(),
    }
}

fn reads_back_plain(text: &str) -> bool {
    !text.contains(char::is_control) && super::parse(&format!("key: {text}")).is_ok_and(|parsed| parsed["key"] == text)
}

fn unsupported() -> Error {
    Error::failed("this place cannot be edited without changing others, as happens under an anchor or a merge key")
        .hint("edit the file by hand")
}

#[cfg(test)]
mod tests;
