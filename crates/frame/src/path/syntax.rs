//! The grammar of JSONPath (RFC 9535).

use regex::Regex;
use winnow::ascii::{digit1, multispace0};
use winnow::combinator::{alt, delimited, opt, preceded, repeat, separated};
use winnow::token::{any, none_of, one_of, take_while};
use winnow::{Parser, Result};

use crate::json;

#[derive(Clone, Debug)]
pub(crate) struct Query {
    /// Whether the query starts with `$` and not with `@`.
    pub is_from_root: bool,
    pub segments: Vec<Segment>,
}

#[derive(Clone, Debug)]
pub(crate) struct Segment {
    /// Whether the segment was written with `..`, and so applies at every depth.
    pub descends: bool,
    pub selectors: Vec<Selector>,
}

#[derive(Clone, Debug)]
pub(crate) enum Selector {
    Name(String),
    Index(i64),
    All,
    Slice { start: Option<i64>, end: Option<i64>, step: i64 },
    Filter(Test),
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    Any(Vec<Test>),
    All(Vec<Test>),
    Not(Box<Test>),
    Exists(Query),
    Compare(Operand, &'static str, Operand),
    /// A call of `match` or `search`. If the pattern is a literal, `fixed` holds it compiled.
    Regex {
        text: Operand,
        pattern: Operand,
        is_whole: bool,
        fixed: Option<Regex>,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum Operand {
    Json(String),
    /// What the query selects, if that is exactly one value.
    Value(Query),
    Count(Query),
    Length(Box<Operand>),
}

impl Query {
    pub(crate) fn parse(source: &str) -> Result<Self, String> {
        // Parsing time doubles with each nested filter, and each parenthesis adds a level of
        // recursion.
        if source.matches('?').count() > 8 || source.matches('(').count() > 64 {
            return Err("it has over 8 filters or 64 parentheses".into());
        }
        if !source.starts_with('$') {
            return Err("it must start with `$`".into());
        }
        query
            .parse(source)
            .map_err(|error| format!("it cannot be read from `{}` on", &source[error.offset()..]))
    }

    pub(crate) fn is_singular(&self) -> bool {
        self.segments.iter().all(|Segment { descends, selectors }| {
            !descends && matches!(selectors[..], [Selector::Name(_) | Selector::Index(_)])
        })
    }
}

/// A pattern that is not valid matches nothing, as the standard says.
pub(crate) fn compile(pattern: &str, is_whole: bool) -> Option<Regex> {
    let pattern = json::text(pattern)?;
    let (start, end) = if is_whole { ("^", "$") } else { ("", "") };
    Regex::new(&format!("(?R){start}(?:{pattern}){end}")).ok()
}

fn sign<'a>(sign: &'static str) -> impl Parser<&'a str, &'a str, winnow::error::ContextError> {
    delimited(multispace0, sign, multispace0)
}

fn query(input: &mut &str) -> Result<Query> {
    let is_from_root = one_of(['$', '@']).parse_next(input)? == '$';
    let segments = repeat(0.., preceded(multispace0, segment)).parse_next(input)?;
    Ok(Query { is_from_root, segments })
}

fn segment(input: &mut &str) -> Result<Segment> {
    let segment = |descends| move |selectors| Segment { descends, selectors };
    alt((
        preceded("..", alt((brackets, shorthand))).map(segment(true)),
        alt((preceded('.', shorthand), brackets)).map(segment(false)),
    ))
    .parse_next(input)
}

fn shorthand(input: &mut &str) -> Result<Vec<Selector>> {
    let name =
        take_while(1.., |it: char| it.is_ascii_alphanumeric() || it == '_' || !it.is_ascii())
            .verify(|name: &str| !name.starts_with(|first: char| first.is_ascii_digit()))
            .map(|name: &str| Selector::Name(name.to_owned()));
    Ok(vec![alt(('*'.value(Selector::All), name)).parse_next(input)?])
}

fn brackets(input: &mut &str) -> Result<Vec<Selector>> {
    let bound = || opt(integer);
    let slice = (bound(), sign(":"), bound(), opt(preceded(sign(":"), bound()))).map(
        |(start, _, end, step)| Selector::Slice { start, end, step: step.flatten().unwrap_or(1) },
    );
    let selector = alt((
        string.map(Selector::Name),
        '*'.value(Selector::All),
        preceded(sign("?"), any_of).map(Selector::Filter),
        slice,
        integer.map(Selector::Index),
    ));
    delimited(('[', multispace0), separated(1.., selector, sign(",")), (multispace0, ']'))
        .parse_next(input)
}

fn integer(input: &mut &str) -> Result<i64> {
    let digits = (opt('-'), digit1).take();
    let plain = |text: &str| text.parse().ok().filter(|number: &i64| number.to_string() == text);
    digits.verify_map(plain).verify(|number| number.unsigned_abs() < 1 << 53).parse_next(input)
}

/// A string is as in JSON, except that it may be in single quotes.
fn string(input: &mut &str) -> Result<String> {
    let quote = one_of(['"', '\'']).parse_next(input)?;
    let letter = alt((('\\', any).take(), none_of([quote, '\\']).take()));
    let as_json = |letters: Vec<&str>| {
        let respell = |letter| match letter {
            "\\'" => "'",
            "\"" => "\\\"",
            other => other,
        };
        let inside: String = letters.into_iter().map(respell).collect();
        serde_json::from_str(&format!("\"{inside}\"")).ok()
    };
    (repeat(0.., letter).verify_map(as_json), quote).map(|(text, _)| text).parse_next(input)
}

fn any_of(input: &mut &str) -> Result<Test> {
    let all_of = separated(1.., test, sign("&&")).map(Test::All);
    separated(1.., all_of, sign("||")).map(Test::Any).parse_next(input)
}

fn test(input: &mut &str) -> Result<Test> {
    let operator = |text| sign(text).value(text);
    let operators = alt(["==", "!=", "<=", ">=", "<", ">"].map(operator));
    let comparison =
        (operand, operators, operand).map(|(left, sign, right)| Test::Compare(left, sign, right));
    let plain = alt((
        delimited(sign("("), any_of, (multispace0, ')')),
        query.map(Test::Exists),
        regex_test,
    ));
    let negatable = (opt(sign("!")), plain)
        .map(|(not, test)| if not.is_some() { Test::Not(Box::new(test)) } else { test });
    alt((comparison, negatable)).parse_next(input)
}

fn regex_test(input: &mut &str) -> Result<Test> {
    let is_whole = alt(("match(".value(true), "search(".value(false))).parse_next(input)?;
    let (_, text, _, pattern, _) =
        (multispace0, operand, sign(","), operand, (multispace0, ')')).parse_next(input)?;
    let fixed = if let Operand::Json(json) = &pattern { compile(json, is_whole) } else { None };
    Ok(Test::Regex { text, pattern, is_whole, fixed })
}

fn operand(input: &mut &str) -> Result<Operand> {
    let (open, close) = (|name: &'static str| (name, '(', multispace0), || (multispace0, ')'));
    let number = take_while(1.., ('0'..='9', ['-', '+', '.', 'e', 'E']))
        .verify(|text: &str| json::first_value(text) == Some(text));
    alt((
        alt(("true", "false", "null", number)).map(|json: &str| Operand::Json(json.to_owned())),
        string.map(|text| Operand::Json(serde_json::Value::from(text).to_string())),
        query.verify(Query::is_singular).map(Operand::Value),
        delimited(open("value"), query, close()).map(Operand::Value),
        delimited(open("count"), query, close()).map(Operand::Count),
        delimited(open("length"), operand, close()).map(|it| Operand::Length(Box::new(it))),
    ))
    .parse_next(input)
}
