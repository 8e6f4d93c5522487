//! YAML as a tree that keeps each value's position and its text as typed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use granit_parser::{Event, Marker, Parser, ScalarStyle, Span};
use minijinja::Value;

use super::error::{Checked, Position, ScenarioError};
use super::text_file;
use super::value::integer;

pub const MAX_DEPTH: usize = 64;
/// Limits a file's size with every alias expanded. A value weighs [`VALUE_WEIGHT`] plus the bytes
/// of its text.
pub const MAX_WEIGHT: usize = 64 << 20;
pub const VALUE_WEIGHT: usize = 64;
const NO_BREAK_SPACE: char = '\u{a0}';
const ORDINARY_SPACES: &str =
    "replace the no-break spaces, as copied from a web page, with ordinary ones";
const QUOTE_TEMPLATES: &str = r#"put quotes round a value that holds a template: "{{ name }}""#;

#[derive(Clone, Debug)]
pub struct Node {
    pub at: Position,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Scalar { text: Arc<str>, quoted: bool },
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Arc<str>,
    pub at: Position,
    pub value: Node,
}

impl Node {
    pub fn error(&self, cause: impl Into<String>, mend: impl Into<String>) -> ScenarioError {
        self.at.error(cause, mend)
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.shape, Shape::Scalar { text, quoted: false } if typed(text).is_none())
    }

    pub fn scalar(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn list(&self, example: &str) -> Checked<&[Node]> {
        match &self.shape {
            Shape::List(items) => Ok(items),
            _ => Err(self.error("this must be a list", format!("write it like {example}"))),
        }
    }

    /// A list's items, or the node alone.
    pub fn one_or_many(&self) -> &[Node] {
        self.list("").unwrap_or(std::slice::from_ref(self))
    }

    /// An empty value counts as an empty mapping.
    pub fn map(&self, example: &str) -> Checked<&[Entry]> {
        match &self.shape {
            Shape::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.error("this must be a mapping", format!("write it like {example}"))),
        }
    }

    /// Calls `visit` with the text of every scalar below.
    pub fn each_scalar<'a>(&'a self, visit: &mut impl FnMut(&'a str)) {
        match &self.shape {
            Shape::Scalar { text, .. } => visit(text),
            Shape::List(items) => items.iter().for_each(|item| item.each_scalar(visit)),
            Shape::Map(entries) => entries.iter().for_each(|entry| entry.value.each_scalar(visit)),
        }
    }
}

/// The value of an unquoted scalar. It is a number only if written as JSON writes numbers, so
/// `00123`, `+49` and `no` stay text.
pub fn typed(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::from(()),
        "true" | "True" | "TRUE" => Value::from(true),
        "false" | "False" | "FALSE" => Value::from(false),
        _ if is_ambiguous_number(text) => Value::from(text),
        _ => {
            let decimal = || text.parse::<serde_json::Number>().ok().filter(|_| text.contains('.'));
            integer(text).or_else(|| decimal()?.as_f64().map(Value::from)).unwrap_or(text.into())
        }
    }
}

/// Whether the text is like `1.000`, which means a thousand in much of the world and one in the
/// rest.
pub fn is_ambiguous_number(text: &str) -> bool {
    let whole = text.strip_suffix(".000").filter(|whole| !whole.starts_with(['0', '+']));
    whole.is_some_and(|whole| whole.parse::<u16>().is_ok_and(|whole| whole < 1000))
}

/// Refuses an unquoted value that would be read as something other than it looks.
fn check_plain(text: &str, at: Position) -> Checked<()> {
    if text.starts_with(NO_BREAK_SPACE) || text.contains(":\u{a0}") || text.starts_with("-\u{a0}") {
        Err(at.error("YAML does not take a no-break space for a space", ORDINARY_SPACES))
    } else if is_ambiguous_number(text) {
        let (thousands, ones) = (text.replace('.', ""), &text[..text.len() - 2]);
        Err(at.error(
            format!("`{text}` can be read in two ways"),
            format!("write {thousands} or {ones}, or quote it"),
        ))
    } else {
        Ok(())
    }
}

fn too_deep(at: Position) -> ScenarioError {
    at.error(format!("nested over {MAX_DEPTH} deep"), "flatten it")
}

pub fn parse(text: &str) -> Checked<Node> {
    parse_file(text, 0)
}

/// `file` goes into every [`Position`].
pub(crate) fn parse_file(text: &str, file: u16) -> Checked<Node> {
    parse_document(text, file).map_err(|error| error.of_file(file))
}

fn parse_document(text: &str, file: u16) -> Checked<Node> {
    let text = text_file::unfenced(text);
    let mut events = Parser::new_from_str(text);
    let mut builder =
        Builder { text, file, events: &mut events, anchors: HashMap::new(), weight: 0 };
    let mut documents = Vec::new();
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (Event::StreamStart { .. } | Event::DocumentStart { .. }, _) => {}
            (Event::DocumentEnd { .. }, _) => {}
            (event, at) => documents.extend(builder.node(event, at, 0)?.filter(|n| !n.is_null())),
        }
    }
    match documents.as_slice() {
        [only] => Ok(only.clone()),
        [] => Err(Position::default().error("the file is empty", "a scenario needs `groups`")),
        [_, second, ..] => {
            Err(second.error("a second YAML document starts here", "keep one scenario per file"))
        }
    }
}

type Events<'a, 'b> =
    &'b mut dyn Iterator<Item = Result<(Event<'a>, Span), granit_parser::ScanError>>;

struct Builder<'a, 'b> {
    text: &'a str,
    file: u16,
    events: Events<'a, 'b>,
    /// Each anchor's node, with its weight and its height.
    anchors: HashMap<usize, (Node, usize, usize)>,
    weight: usize,
}

impl<'a> Builder<'a, '_> {
    fn next(&mut self) -> Checked<(Event<'a>, Position)> {
        let file = self.file;
        let position = |marker: &Marker| Position {
            file,
            line: marker.line() as u32,
            column: marker.col() as u32 + 1,
        };
        loop {
            match self.events.next() {
                Some(Ok((Event::Anchor { .. }, _))) => {}
                Some(Ok((event, span))) => return Ok((event, position(&span.start))),
                Some(Err(error)) => {
                    let at = position(error.marker());
                    // The parser reads ahead through brackets, so it reaches its own depth limit
                    // before we reach ours.
                    if error.info().contains("recursion limit") {
                        return Err(too_deep(at));
                    }
                    return Err(at.error(format!("bad YAML: {}", error.info()), self.mend(at)));
                }
                None => return Err(Position::default().error("the YAML ends early", "finish it")),
            }
        }
    }

    fn mend(&self, at: Position) -> &'static str {
        let line = self.text.lines().nth(at.line.saturating_sub(1) as usize).unwrap_or("");
        let indent = &line[..line.len() - line.trim_start().len()];
        if indent.chars().any(|space| space != ' ') {
            "indent with ordinary spaces only"
        } else if self.text.lines().take(at.line as usize).any(|line| line.contains(":\u{a0}")) {
            ORDINARY_SPACES
        } else if line.contains(['“', '”']) {
            "use straight quotes (\")"
        } else if line.contains("{%") {
            "a template has no `{% %}` statements; write `{{ 'a' if x else 'b' }}`, in quotes"
        } else if line.contains("{{") {
            QUOTE_TEMPLATES
        } else {
            "check the indentation, quotes and brackets here and on the line above"
        }
    }

    /// Reads the next child, or returns None at the end of the list or mapping.
    fn child(&mut self, depth: usize) -> Checked<Option<Node>> {
        let (event, at) = self.next()?;
        self.node(event, at, depth + 1)
    }

    fn node(&mut self, event: Event<'a>, at: Position, depth: usize) -> Checked<Option<Node>> {
        if depth > MAX_DEPTH {
            return Err(too_deep(at));
        }
        let weight_before = self.weight;
        self.weight += VALUE_WEIGHT;
        let (shape, anchor) = match event {
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Ok(None),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                self.weight += value.len();
                let quoted = !matches!(style, ScalarStyle::Plain { .. }) || tag.is_some();
                if !quoted {
                    check_plain(&value, at)?;
                }
                (Shape::Scalar { text: value.into(), quoted }, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => {
                let items = std::iter::from_fn(|| self.child(depth).transpose());
                (Shape::List(items.collect::<Checked<_>>()?), anchor_id)
            }
            Event::MappingStart { anchor_id, .. } => (self.mapping(depth)?, anchor_id),
            Event::Alias { anchor_id, .. } if self.anchors.contains_key(&anchor_id) => {
                let (node, weight, height) = &self.anchors[&anchor_id];
                if depth + height > MAX_DEPTH {
                    return Err(too_deep(at));
                }
                self.weight += weight;
                (node.shape.clone(), 0)
            }
            _ => return Err(at.error("this alias has no anchor", "define it above with `&name`")),
        };
        if self.weight > MAX_WEIGHT {
            let cause = "with its aliases expanded, the scenario passes a million values or 64 MiB";
            return Err(at.error(cause, "use loops or a data file instead"));
        }
        let node = Node { at, shape };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.weight - weight_before, height(&node)));
        }
        Ok(Some(node))
    }

    fn mapping(&mut self, depth: usize) -> Checked<Shape> {
        let (mut entries, mut inherited, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some(key) = self.child(depth)? {
            let Shape::Scalar { text, quoted } = &key.shape else {
                return Err(key.error("YAML reads an unquoted `{{` as a mapping", QUOTE_TEMPLATES));
            };
            let Some(value) = self.child(depth)? else { break };
            if &**text == "<<" && !quoted {
                for parent in value.one_or_many() {
                    inherited.extend_from_slice(parent.map("`<<: *defaults`")?);
                }
            } else if keys.insert(text.clone()) {
                entries.push(Entry { key: text.clone(), at: key.at, value });
            } else {
                return Err(key.error(
                    format!("`{text}` is given twice"),
                    "remove one; in a list of steps, start each step with `- `",
                ));
            }
        }
        inherited.retain(|entry| keys.insert(entry.key.clone()));
        Ok(Shape::Map(inherited.into_iter().chain(entries).collect()))
    }
}

fn height(node: &Node) -> usize {
    match &node.shape {
        Shape::Scalar { .. } => 0,
        Shape::List(items) => 1 + items.iter().map(height).max().unwrap_or(0),
        Shape::Map(entries) => 1 + entries.iter().map(|e| height(&e.value)).max().unwrap_or(0),
    }
}
