//! Arithmetic on figures, with its names looked up and its units checked.

use super::syntax::Syntax;
use super::term::{Source, Term};
use super::{Catalog, RuleError};
use chatstorm_core::format;
use chatstorm_core::result::Unit;

#[derive(Clone, Debug)]
pub(crate) struct Expression {
    pub unit: Unit,
    node: Node,
}

#[derive(Clone, Debug)]
enum Node {
    Number(f64),
    Percentage(f64),
    Term(Term),
    Operation(Box<Expression>, char, Box<Expression>),
}

impl Expression {
    pub(crate) fn check(syntax: &Syntax, catalog: &Catalog) -> Result<Self, RuleError> {
        Ok(match *syntax {
            Syntax::Number(value, unit) => Self { unit, node: Node::Number(value) },
            Syntax::Percentage(share) => Self { unit: Unit::Count, node: Node::Percentage(share) },
            Syntax::Name(name) => {
                let term = catalog.term(name)?;
                Self { unit: term.unit, node: Node::Term(term) }
            }
            Syntax::Operation(ref left, operator, ref right) => {
                let (left, right) = (Self::check(left, catalog)?, Self::check(right, catalog)?);
                let unit = match operator {
                    '+' | '-' => left.unit_shared_with(&right)?,
                    _ => scaled_unit(left.unit, operator, right.unit)?,
                };
                Self { unit, node: Node::Operation(Box::new(left), operator, Box::new(right)) }
            }
        })
    }

    /// The unit of two expressions that are added or compared, or an error if their units do not
    /// match.
    pub(crate) fn unit_shared_with(&self, other: &Self) -> Result<Unit, RuleError> {
        for (this, that) in [(self, other), (other, self)] {
            if matches!(that.node, Node::Percentage(_)) && !this.may_be_a_share() {
                return Err(RuleError::new(
                    "the rule does not say what the percentage is of",
                    "divide, as in `delivery.lost / delivery.expected < 1%`, or multiply by it",
                ));
            }
            match (this.unit, that.bare_number()) {
                (Unit::Bytes, Some(_)) => return Ok(Unit::Bytes),
                (unit, Some(_)) if matches!(&this.node, Node::Term(it) if it.names_its_unit) => {
                    return Ok(unit);
                }
                (Unit::Microseconds, Some(bare)) => {
                    let bare = format::number(bare).replace(',', "");
                    return Err(RuleError::new(
                        format!("a time stands against the bare number {bare}"),
                        format!("give the number a unit: `{bare}ms` or `{bare}s`"),
                    ));
                }
                _ => {}
            }
        }
        if self.unit == other.unit {
            return Ok(self.unit);
        }
        Err(RuleError::new(
            format!("{} stands against {}", noun(self.unit), noun(other.unit)),
            "compare and add only times with times, sizes with sizes and counts with counts",
        ))
    }

    pub(crate) fn terms(&self) -> Vec<&Term> {
        match &self.node {
            Node::Number(_) | Node::Percentage(_) => Vec::new(),
            Node::Term(term) => vec![term],
            Node::Operation(left, _, right) => [left.terms(), right.terms()].concat(),
        }
    }

    /// Evaluates the expression, using `read` for each figure. An error says why there is no value.
    pub(crate) fn value(&self, read: &dyn Fn(&Term) -> Result<f64, String>) -> Result<f64, String> {
        match &self.node {
            Node::Number(value) | Node::Percentage(value) => Ok(*value),
            Node::Term(term) => read(term),
            Node::Operation(left, operator, right) => {
                match (left.value(read)?, operator, right.value(read)?) {
                    (left, '+', right) => Ok(left + right),
                    (left, '-', right) => Ok(left - right),
                    (left, '*', right) => Ok(left * right),
                    (_, _, 0.0) => Err("it divides by zero".to_owned()),
                    (left, _, right) => Ok(left / right),
                }
            }
        }
    }

    fn bare_number(&self) -> Option<f64> {
        self.value(&|term| Err(term.name.clone())).ok().filter(|_| self.unit == Unit::Count)
    }

    /// Whether the value can be a fraction, and so be compared with a percentage. chatstorm's own
    /// counts are whole numbers, so only a division, a server's metric or a recorded value can
    /// give one.
    fn may_be_a_share(&self) -> bool {
        self.unit == Unit::Count
            && match &self.node {
                Node::Number(_) | Node::Percentage(_) | Node::Operation(_, '/', _) => true,
                Node::Term(term) => {
                    matches!(term.source, Source::Server(..) | Source::Recorded(..))
                }
                Node::Operation(left, _, right) => {
                    [left, right].iter().all(|side| side.may_be_a_share())
                }
            }
    }
}

fn scaled_unit(left: Unit, operator: char, right: Unit) -> Result<Unit, RuleError> {
    match (left, operator, right) {
        (unit, _, Unit::Count) | (Unit::Count, '*', unit) => Ok(unit),
        (_, '/', _) if left == right => Ok(Unit::Count),
        _ => Err(RuleError::new(
            format!("{} {operator} {} is not a time, a size or a count", noun(left), noun(right)),
            "divide one by its unit first, as in `traffic.frames_in / (duration / 1s)`",
        )),
    }
}

fn noun(unit: Unit) -> &'static str {
    match unit {
        Unit::Count => "a count",
        Unit::Microseconds => "a time",
        Unit::Bytes => "a size",
    }
}
