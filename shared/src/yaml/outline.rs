//! Where each key and value of a file stands. It is built only for files that a finding points
//! into or that are edited, so reading stays fast.

use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};

#[derive(Debug, Clone)]
pub struct Node {
    pub line: u32,
    /// Its bytes in the text, from its first character to its last.
    pub range: Range<usize>,
    pub shape: Shape,
    /// Written in brackets or braces.
    pub is_flow: bool,
    /// Other places repeat it, so an edit here would change them too.
    pub is_anchored: bool,
}

#[derive(Debug, Clone)]
pub enum Shape {
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    Alias,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar(text) => Some(text),
            _ => None,
        }
    }

    /// The child under a key or an index, with the line to point at for it.
    pub fn child(&self, step: &str) -> Option<(&Node, u32)> {
        match &self.shape {
            Shape::Map(entries) => {
                entries.iter().rev().find(|(key, _)| key.text() == Some(step)).map(|(key, value)| (value, key.line))
            }
            Shape::List(items) => items.get(step.parse::<usize>().ok()?).map(|item| (item, item.line)),
            Shape::Scalar(_) | Shape::Alias => None,
        }
    }

    pub fn find(&self, path: &[String]) -> Option<&Node> {
        path.iter().try_fold(self, |node, step| Some(node.child(step)?.0))
    }

    /// Calls `visit` for this node and all values below it, with the path to each.
    pub fn walk<'a>(&'a self, path: &mut Vec<String>, visit: &mut impl FnMut(&[String], &'a Node)) {
        visit(path, self);
        let mut descend = |step: String, child: &'a Node| {
            path.push(step);
            child.walk(path, visit);
            path.pop();
        };
        match &self.shape {
            Shape::List(items) => items.iter().enumerate().for_each(|(index, item)| descend(index.to_string(), item)),
            Shape::Map(entries) => {
                entries.iter().for_each(|(key, value)| descend(key.text().unwrap_or_default().to_owned(), value))
            }
            Shape::Scalar(_) | Shape::Alias => {}
        }
    }

    fn containing_object(&self, line: u32) -> &Node {
        match self.child("items").map(|(items, _)| &items.shape) {
            Some(Shape::List(items)) => items.iter().find(|item| item.line == line).unwrap_or(self),
            _ => self,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Outline {
    pub documents: Vec<Node>,
    /// False where the text is broken; the documents before the fault are still here.
    pub is_whole: bool,
}

impl Outline {
    pub fn of(text: &str) -> Self {
        let mut outline = Self::default();
        let mut open: Vec<(Node, Vec<Node>)> = Vec::new();
        for parsed in Parser::new_from_str(text) {
            let Ok((event, span)) = parsed else { return outline };
            let node = |shape, is_flow, anchor: usize| Node {
                line: line(span),
                range: span.byte_range().unwrap_or_default(),
                shape,
                is_flow,
                is_anchored: anchor != 0,
            };
            let finished = match event {
                Event::SequenceStart(..) | Event::MappingStart(..) if open.len() > super::DEEPEST => return outline,
                Event::SequenceStart(style, anchor, _) => {
                    open.push((node(Shape::List(Vec::new()), style == StructureStyle::Flow, anchor), Vec::new()));
                    continue;
                }
                Event::MappingStart(style, anchor, _) => {
                    open.push((node(Shape::Map(Vec::new()), style == StructureStyle::Flow, anchor), Vec::new()));
                    continue;
                }
                Event::SequenceEnd | Event::MappingEnd => match open.pop() {
                    Some((collection, children)) => close(collection, children, span),
                    None => return outline,
                },
                Event::Scalar(value, style, anchor, _) => {
                    let mut scalar = node(Shape::Scalar(value.into_owned()), false, anchor);
                    let written = text.get(scalar.range.clone()).unwrap_or_default();
                    if written.is_empty() && style == ScalarStyle::Plain {
                        scalar.shape = Shape::Scalar(String::new());
                    }
                    // A block scalar's span runs on to the next token.
                    scalar.range.end = scalar.range.start + written.trim_end().len();
                    scalar
                }
                Event::Alias(_) => node(Shape::Alias, false, 0),
                _ => continue,
            };
            open.last_mut().map_or(&mut outline.documents, |(_, children)| children).push(finished);
        }
        Self { is_whole: true, ..outline }
    }

    /// The object that starts at this line, or else the document that holds the line.
    pub fn object_at(&self, line: u32) -> Option<&Node> {
        let document = self.documents.iter().rev().find(|document| document.line <= line);
        document.or(self.documents.first()).map(|document| document.containing_object(line))
    }

    /// The line of a field of the object at `object_line`, or of the nearest parent that exists.
    pub fn line_of(&self, object_line: u32, path: &[String]) -> Option<u32> {
        let object = self.object_at(object_line)?;
        let mut steps = path.iter();
        std::iter::successors(Some((object, object.line)), |(node, _)| node.child(steps.next()?))
            .last()
            .map(|(_, line)| line)
    }
}

fn line(span: Span) -> u32 {
    u32::try_from(span.start.line()).unwrap_or(u32::MAX)
}

fn close(mut collection: Node, children: Vec<Node>, end: Span) -> Node {
    let last_end = children
        .iter()
        .rev()
        .find(|child| !child.range.is_empty())
        .map_or(collection.range.start, |child| child.range.end);
    let bracket = end.byte_range().filter(|range| collection.is_flow && !range.is_empty());
    collection.range.end = bracket.map_or(last_end, |bracket| bracket.start + 1);
    collection.shape = match collection.shape {
        Shape::Map(_) => {
            let mut children = children.into_iter();
            Shape::Map(std::iter::from_fn(|| children.next().zip(children.next())).collect())
        }
        _ => Shape::List(children),
    };
    collection
}

pub fn pointer_of(steps: &[String]) -> String {
    steps.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect()
}

/// The steps of a JSON pointer.
pub fn pointer_steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_lines_and_exact_bytes() {
        let text = "a: ü\r\n---\r\nspec:\r\n  list:\r\n    - 'one' # why\r\n    - {k: [v]} # flow\r\n  next: 1\r\n";
        let outline = Outline::of(text);
        assert_eq!(outline.line_of(3, &pointer_steps("/spec/list/1/k")), Some(6));
        assert_eq!(outline.line_of(3, &pointer_steps("/spec/next/absent")), Some(7));
        let written = |pointer| &text[outline.documents[1].find(&pointer_steps(pointer)).unwrap().range.clone()];
        assert_eq!(written("/spec/list/0"), "'one'");
        assert_eq!(written("/spec/list/1"), "{k: [v]}");
    }
}
