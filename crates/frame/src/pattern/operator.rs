//! `$not`, `$any` and `$regex`, which apply alike to a whole frame and to one of its values.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use regex::bytes::Regex;
use serde_json::{Map, Value};

use super::Mend;

pub(super) const NAMES: [&str; 3] = ["$not", "$any", "$regex"];
const MOST_KEPT_REGEXES: usize = 256;

#[derive(Clone, Debug)]
pub(super) enum Operator<T> {
    Not(T),
    Any(Vec<T>),
    Regex(Arc<Regex>),
}

impl<T> Operator<T> {
    pub(super) fn holds(&self, holds: impl Fn(&T) -> bool, finds: impl Fn(&Regex) -> bool) -> bool {
        match self {
            Self::Not(operand) => !holds(operand),
            Self::Any(operands) => operands.iter().any(holds),
            Self::Regex(regex) => finds(regex),
        }
    }
}

type Split<Field, Operand> = (Vec<(String, Field)>, Vec<Operator<Operand>>);

/// Reads a mapping's entries as fields and operators.
pub(super) fn split<Field, Operand>(
    entries: &Map<String, Value>,
    field: fn(&Value) -> Result<Field, Mend>,
    operand: fn(&Value) -> Result<Operand, Mend>,
) -> Result<Split<Field, Operand>, Mend> {
    let (mut fields, mut operators) = (Vec::new(), Vec::new());
    for (key, value) in entries {
        match key.as_str() {
            "$not" => operators.push(Operator::Not(operand(value)?)),
            "$any" => {
                let choices = value.as_array().ok_or("a pattern with a list after `$any`")?;
                let choices = choices.iter().map(operand).collect::<Result<_, _>>()?;
                operators.push(Operator::Any(choices));
            }
            "$regex" => operators.push(Operator::Regex(compiled(value)?)),
            _ => fields.push((key.clone(), field(value)?)),
        }
    }
    Ok((fields, operators))
}

/// A pattern that holds a user's value is read anew at each use, so each thread keeps the regular
/// expressions that it has compiled.
fn compiled(source: &Value) -> Result<Arc<Regex>, Mend> {
    thread_local! {
        static KEPT: RefCell<HashMap<String, Arc<Regex>>> = RefCell::default();
    }
    let source = source.as_str().ok_or("a pattern with quoted text after `$regex`")?;
    KEPT.with_borrow_mut(|kept| {
        if let Some(regex) = kept.get(source) {
            return Ok(regex.clone());
        }
        let regex = Regex::new(source).map(Arc::new).map_err(|_| {
            "a pattern whose `$regex` is valid: brackets closed, no look-around and no backreference"
        })?;
        if kept.len() >= MOST_KEPT_REGEXES {
            kept.clear();
        }
        kept.insert(source.to_owned(), regex.clone());
        Ok(regex)
    })
}
