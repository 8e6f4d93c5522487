//! Patterns: a string that a frame contains, or a shape that its JSON has.

mod operator;
mod wanted;

use std::fmt;

use memchr::memmem;
use serde_json::Value;

use self::operator::{Operator, split};
use self::wanted::Wanted;
use super::{Frame, json};

/// What to write in place of a pattern that cannot be read.
type Mend = &'static str;

#[derive(Clone, Debug)]
pub enum Pattern {
    Contains(String),
    Structured(Box<Structured>),
}

/// A pattern that was written as a mapping or a list.
#[derive(Clone, Debug)]
pub struct Structured {
    written: Value,
    test: Test,
}

impl Pattern {
    pub const ANY: Pattern = Pattern::Contains(String::new());

    pub fn new(written: Value) -> Result<Self, Mend> {
        Ok(match Test::new(&written)? {
            Test::Contains(text) => Self::Contains(text),
            test => Self::Structured(Box::new(Structured { written, test })),
        })
    }

    /// Whether a key of a mapping is an operator, and not the name of a field.
    pub fn is_operator(key: &str) -> bool {
        operator::NAMES.contains(&key)
    }

    pub fn matches(&self, frame: &Frame) -> bool {
        match self {
            Self::Contains(text) => contains(frame, text),
            Self::Structured(it) => it.test.holds(frame, None),
        }
    }
}

fn contains(frame: &Frame, text: &str) -> bool {
    memmem::find(frame.bytes, text.as_bytes()).is_some()
}

/// A test of a whole frame.
#[derive(Clone, Debug)]
enum Test {
    Contains(String),
    List(Wanted),
    Fields(Vec<(String, Wanted)>, Vec<Operator<Test>>),
    /// Operators with no field beside them, which also apply to a frame that has no JSON.
    Operators(Vec<Operator<Test>>),
}

impl Test {
    fn new(written: &Value) -> Result<Self, Mend> {
        Ok(match written {
            Value::Null => {
                return Err("text that the frame contains, or a mapping or a list that it fits");
            }
            Value::String(text) => Self::Contains(text.clone()),
            Value::Bool(_) | Value::Number(_) => Self::Contains(written.to_string()),
            Value::Array(_) => Self::List(Wanted::new(written)?),
            Value::Object(entries) => match split(entries, Wanted::new, Self::new)? {
                (fields, operators) if fields.is_empty() && !operators.is_empty() => {
                    Self::Operators(operators)
                }
                (fields, operators) => Self::Fields(fields, operators),
            },
        })
    }

    /// `line` is the line of the frame that fields beside this test have matched, if there are any.
    fn holds(&self, frame: &Frame, line: Option<&str>) -> bool {
        let all_hold = |operators: &[Operator<Test>], line| {
            let finds = |regex: &regex::bytes::Regex| regex.is_match(frame.bytes);
            operators.iter().all(|it| it.holds(|test| test.holds(frame, line), finds))
        };
        match self {
            Self::Contains(text) => contains(frame, text),
            Self::Operators(operators) => all_hold(operators, line),
            Self::List(list) => any_line(frame, line, |json| list.fits(Some(json), None)),
            Self::Fields(fields, operators) => {
                let event = frame.content().and_then(|content| content.event.as_deref());
                any_line(frame, line, |json| {
                    fields.iter().all(|(name, wanted)| {
                        wanted.fits_field(json, name, event.filter(|_| name == "event"))
                    }) && all_hold(operators, Some(json))
                })
            }
        }
    }
}

fn any_line<'a>(frame: &'a Frame, only: Option<&'a str>, test: impl Fn(&'a str) -> bool) -> bool {
    let Some(json) = only.or_else(|| frame.json()) else { return false };
    let mut lines = json::lines(json);
    // An event with no data has no lines, but a pattern can still match its name.
    test(lines.next().unwrap_or_default()) || lines.any(test)
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Contains(ours), Self::Contains(theirs)) => ours == theirs,
            (Self::Structured(ours), Self::Structured(theirs)) => ours.written == theirs.written,
            _ => false,
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Contains(text) => write!(f, "{}", Value::from(text.as_str())),
            Self::Structured(it) => write!(f, "{}", it.written),
        }
    }
}

#[cfg(test)]
mod tests;
