//! The text of a rule, as a tree whose names are not yet looked up.

use winnow::ascii::{digit1, multispace0};
use winnow::combinator::{alt, delimited, not, opt, preceded, separated_foldl1};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{one_of, take_while};

use super::RuleError;
use chatstorm_core::result::Unit;

pub(crate) const UNITS: &str =
    "the units are us, ms, s, min, h, B, KB, KiB, MB, MiB, GB, GiB and %";

#[derive(Clone, Debug)]
pub(crate) enum Syntax<'a> {
    /// Times are converted to microseconds, and sizes to bytes.
    Number(f64, Unit),
    /// Stored as a fraction: 1% is 0.01.
    Percentage(f64),
    Name(&'a str),
    Operation(Box<Syntax<'a>>, char, Box<Syntax<'a>>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Relation {
    Below,
    AtMost,
    Above,
    AtLeast,
    Equal,
    Unequal,
}

impl Relation {
    pub(crate) fn holds(self, left: f64, right: f64) -> bool {
        // Allow for rounding: in floating point, 1.1 × 1000 is not exactly 1100.
        let equal = (left - right).abs() <= left.abs() * 4.0 * f64::EPSILON;
        match self {
            Self::Below => !equal && left < right,
            Self::AtMost => equal || left < right,
            Self::Above => !equal && left > right,
            Self::AtLeast => equal || left > right,
            Self::Equal => equal,
            Self::Unequal => !equal,
        }
    }
}

pub(crate) fn rule(text: &str) -> Result<(Syntax<'_>, Relation, Syntax<'_>), RuleError> {
    check_size(text)?;
    let mut rest = text;
    let left = sum(&mut rest).map_err(|_| unreadable(text))?;
    if rest.is_empty() {
        let cause = format!("`{}` compares nothing", text.trim());
        return Err(RuleError::new(cause, "add a limit with <, <=, >, >=, == or !="));
    }
    let after_left = rest;
    let (relation, right) =
        (relation, sum).parse_next(&mut rest).map_err(|_| unreadable(after_left))?;
    if rest.is_empty() { Ok((left, relation, right)) } else { Err(unreadable(rest)) }
}

pub(crate) fn figure(text: &str) -> Result<Syntax<'_>, RuleError> {
    check_size(text)?;
    sum.parse(text).map_err(|error| unreadable(&text[error.offset()..]))
}

/// Parsing and evaluating are recursive, so limiting the operators prevents a stack overflow.
fn check_size(text: &str) -> Result<(), RuleError> {
    match text.matches(['(', '+', '-', '*', '/']).count() {
        0..=100 => Ok(()),
        _ => Err(RuleError::new("the rule has over 100 operators", "split it into several")),
    }
}

fn unreadable(rest: &str) -> RuleError {
    let rest = rest.trim();
    let starts = |words: &[&str]| words.iter().any(|word| rest.starts_with(word));
    let mend = if starts(&["and ", "or ", "&", "|"]) {
        "a gate is one comparison: list each as a gate of its own".to_owned()
    } else if starts(&["="]) && !starts(&["=="]) {
        "compare with ==, <= or >=".to_owned()
    } else if rest.strip_prefix('(').is_some_and(|it| it.starts_with(char::is_numeric)) {
        "write a percentile as `p95`, and a product with `*`".to_owned()
    } else if starts(&[","]) {
        "write numbers as 1000, 1_000 or 1.5".to_owned()
    } else {
        format!("write one comparison, like `delivery.p99 < 250ms`; {UNITS}")
    };
    match rest {
        "" => RuleError::new("the rule is empty", mend),
        _ => RuleError::new(format!("the rule cannot be read from `{rest}` on"), mend),
    }
}

type Parsed<T> = Result<T, EmptyError>;

fn relation(input: &mut &str) -> Parsed<Relation> {
    alt((
        "<=".value(Relation::AtMost),
        ">=".value(Relation::AtLeast),
        "==".value(Relation::Equal),
        "!=".value(Relation::Unequal),
        "<".value(Relation::Below),
        ">".value(Relation::Above),
    ))
    .parse_next(input)
}

fn sum<'a>(input: &mut &'a str) -> Parsed<Syntax<'a>> {
    separated_foldl1(product, one_of(['+', '-']), operation).parse_next(input)
}

fn product<'a>(input: &mut &'a str) -> Parsed<Syntax<'a>> {
    let name = take_while(1.., |c| in_word(c) || c == '.' || c == '-').map(Syntax::Name);
    let operand =
        delimited(multispace0, alt((delimited('(', sum, ')'), number, name)), multispace0);
    separated_foldl1(operand, one_of(['*', '/']), operation).parse_next(input)
}

fn operation<'a>(left: Syntax<'a>, operator: char, right: Syntax<'a>) -> Syntax<'a> {
    Syntax::Operation(Box::new(left), operator, Box::new(right))
}

/// Whether a name may hold this character. Anything outside ASCII but white space is allowed, since
/// many scripts write words with marks that are not letters.
pub(crate) fn in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || !(c.is_ascii() || c.is_whitespace())
}

fn number<'a>(input: &mut &'a str) -> Parsed<Syntax<'a>> {
    let digits = (opt('-'), digit1, take_while(0.., ('0'..='9', '_')), opt(('.', digit1)));
    let value: f64 = digits
        .take()
        .verify_map(|text: &str| text.replace('_', "").parse().ok())
        .parse_next(input)?;
    let unit = take_while(1.., |c| in_word(c) || c == '%').verify_map(|unit| scale(value, unit));
    let scaled = opt(preceded(multispace0, unit)).parse_next(input)?;
    // A variant's name may start with digits, as `3-nodes` does.
    not(alt((one_of((in_word, '.')).void(), ('-', one_of(char::is_alphabetic)).void())))
        .parse_next(input)?;
    Ok(scaled.unwrap_or(Syntax::Number(value, Unit::Count)))
}

fn scale<'a>(value: f64, unit: &str) -> Option<Syntax<'a>> {
    let (factor, unit) = match unit {
        "%" => return Some(Syntax::Percentage(value / 100.0)),
        "us" | "µs" | "μs" => (1.0, Unit::Microseconds),
        "ms" => (1e3, Unit::Microseconds),
        "s" => (1e6, Unit::Microseconds),
        "m" | "min" => (60e6, Unit::Microseconds),
        "h" => (3600e6, Unit::Microseconds),
        "B" => (1.0, Unit::Bytes),
        "KB" | "kB" => (1e3, Unit::Bytes),
        "MB" => (1e6, Unit::Bytes),
        "GB" => (1e9, Unit::Bytes),
        "KiB" => (1024.0, Unit::Bytes),
        "MiB" => (1024f64.powi(2), Unit::Bytes),
        "GiB" => (1024f64.powi(3), Unit::Bytes),
        _ => return None,
    };
    Some(Syntax::Number(value * factor, unit))
}
