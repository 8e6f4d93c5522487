//! Gates and figures whose names and units have been checked, ready to be evaluated on a run.

use serde_json::Number;

use super::expression::Expression;
use super::syntax::{self, Relation, Syntax};
use super::term::{Source, Term};
use super::{Catalog, RuleError};
use chatstorm_core::result::{Budget, GateOutcome, Run, Unit};

/// A comparison that must hold: `delivery.p99 < 250ms`.
#[derive(Clone, Debug)]
pub struct Gate {
    rule: String,
    left: Expression,
    relation: Relation,
    right: Expression,
    unit: Unit,
    /// Whether the gate is also judged during the run, and stops the run by failing
    /// (`stop_unless`).
    pub(super) stops: bool,
    budget: Option<Budget>,
    excused: bool,
}

impl Gate {
    pub fn parse(rule: &str, catalog: &Catalog) -> Result<Gate, RuleError> {
        Self::check(rule.trim().to_owned(), syntax::rule(rule)?, catalog)
    }

    /// Turns the gate into a `stop_unless` gate. Fails if it cannot be judged during a single run.
    pub fn stopping(self) -> Result<Gate, RuleError> {
        if self.variants().len() > 1 {
            let cause = "variants run in turn, so a gate across them cannot stop one";
            return Err(RuleError::new(cause, "move it to `gates`"));
        }
        match self.terms().into_iter().find(|term| !term.is_known_so_far()) {
            Some(Term { name, .. }) => Err(RuleError::new(
                format!("`{name}` is known only when a run has ended"),
                "move it to `gates`; a latency, errors, traffic or loss can stop a run",
            )),
            None => Ok(Gate { stops: true, ..self }),
        }
    }

    /// Gives the gate the words that reports explain it with.
    pub fn as_budget(self, budget: Budget) -> Gate {
        Gate { budget: Some(budget), ..self }
    }

    /// Marks the gate as one that its variant is meant to break, so that it decides no verdict.
    pub fn excused(self) -> Gate {
        Gate { excused: true, ..self }
    }

    pub(super) fn applies_to(&self, run: &Run) -> bool {
        self.variants().iter().all(|variant| *variant == run.variant)
    }

    pub(super) fn check(
        rule: String,
        (left, relation, right): (Syntax, Relation, Syntax),
        catalog: &Catalog,
    ) -> Result<Gate, RuleError> {
        let (left, right) =
            (Expression::check(&left, catalog)?, Expression::check(&right, catalog)?);
        let unit = left.unit_shared_with(&right)?;
        let gate =
            Gate { unit, rule, left, relation, right, stops: false, budget: None, excused: false };
        let terms = gate.terms();
        if terms.is_empty() {
            return Err(measures_nothing(&gate.rule));
        }
        if let Some(variant) = gate.variants().first()
            && let Some(Term { name, .. }) = terms.iter().find(|term| term.variant.is_none())
        {
            return Err(RuleError::new(
                format!("`{name}` names no variant, in a gate where another figure does"),
                format!("say whose it is, as in `{variant}.{name}`"),
            ));
        }
        Ok(gate)
    }

    pub(super) fn terms(&self) -> Vec<&Term> {
        [self.left.terms(), self.right.terms()].concat()
    }

    /// The variants that the rule names, each once.
    pub fn variants(&self) -> Vec<&str> {
        let named = self.terms().into_iter().filter_map(|term| term.variant.as_deref());
        named.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// Judges the gate. `run_of` gives the run to read each figure from.
    pub(super) fn outcome<'a>(&self, run_of: impl Fn(&Term) -> &'a Run) -> GateOutcome {
        let sides = |read: fn(&Term, &Run) -> Result<f64, String>| {
            [&self.left, &self.right].map(|side| side.value(&|term| read(term, run_of(term))))
        };
        let hold = |sides: &[Result<f64, String>; 2]| match sides {
            [Ok(left), Ok(right)] => self.relation.holds(*left, *right),
            _ => false,
        };
        let measured = sides(Term::read);
        let holds = hold(&measured);
        let uncertainty =
            self.terms().iter().map(|it| it.uncertainty(run_of(it))).fold(0.0, f64::max);
        let is_too_fine = |(side, value): (&&Expression, &Result<f64, String>)| {
            let is_limit = side.terms().is_empty() && self.unit == Unit::Microseconds;
            is_limit && value.as_ref().is_ok_and(|limit| *limit < uncertainty)
        };
        let within_clocks = uncertainty > 0.0
            && ([&self.left, &self.right].iter().zip(&measured).any(is_too_fine)
                || hold(&sides(|term, run| Ok(term.read(run)? + term.uncertainty(run)))) != holds
                || hold(&sides(|term, run| Ok(term.read(run)? - term.uncertainty(run)))) != holds);
        let [value, limit] = measured;
        GateOutcome {
            value: value.as_ref().ok().and_then(stored),
            limit: limit.as_ref().ok().and_then(stored),
            holds: Some(holds),
            note: value.and(limit).err(),
            within_lag: !holds && hold(&sides(Term::read_without_lag)),
            within_clocks,
            ..self.unjudged()
        }
    }

    pub(super) fn unjudged(&self) -> GateOutcome {
        GateOutcome {
            rule: self.rule.clone(),
            unit: self.unit,
            budget: self.budget.clone(),
            excused: self.excused,
            ..GateOutcome::default()
        }
    }
}

/// A number that every run has: `votes.p99`, or arithmetic such as `traffic.frames_in / users`.
#[derive(Clone, Debug)]
pub struct Figure(Expression);

impl Figure {
    pub fn parse(name: &str, catalog: &Catalog) -> Result<Figure, RuleError> {
        // Try the whole text as one name first, since such a name may hold any character, even a
        // space.
        let alone = catalog.term(name).map(|_| Syntax::Name(name));
        let expression = Expression::check(&alone.or_else(|_| syntax::figure(name))?, catalog)?;
        let terms = expression.terms();
        if terms.is_empty() {
            return Err(measures_nothing(name));
        }
        match terms.iter().find(|term| term.variant.is_some()) {
            Some(term) => Err(RuleError::new(
                format!("`{name}` names a variant, but it is read from every variant"),
                format!("write `{}`", term.name),
            )),
            None => Ok(Figure(expression)),
        }
    }

    pub fn unit(&self) -> Unit {
        self.0.unit
    }

    /// The names of the latencies that the figure reads.
    pub fn latencies(&self) -> impl Iterator<Item = &str> {
        self.0.terms().into_iter().filter_map(|term| match &term.source {
            Source::Latency(name, _) => Some(name.as_str()),
            _ => None,
        })
    }

    /// None for a latency with no samples, a metric never reported, or a division by zero.
    pub fn value(&self, run: &Run) -> Option<f64> {
        self.0.value(&|term| term.read(run)).ok()
    }
}

fn measures_nothing(text: &str) -> RuleError {
    let cause = format!("`{text}` names nothing that a run measures");
    RuleError::new(cause, "use a figure, such as `errors.total`")
}

/// Whole numbers are stored as integers.
fn stored(value: &f64) -> Option<Number> {
    let whole = *value as i64;
    if whole as f64 == *value { Some(whole.into()) } else { Number::from_f64(*value) }
}
