//! Evaluates a query on JSON text. It builds no tree, which would take 60 times as much memory as
//! the text.

use std::borrow::Cow;
use std::cell::RefCell;
use std::cmp::Ordering;

use super::syntax::{Operand, Query, Segment, Selector, Test, compile};
use crate::json::{self, MAX_DEPTH};

type Found<'f, 'a> = &'f mut dyn FnMut(&'a str);
/// How many values a query selects, and the last of them.
type Tally<'a> = (usize, Option<&'a str>);

pub(crate) struct Search<'a> {
    root: &'a str,
    /// Caches the `$` queries inside filters, because they give the same result for every item.
    from_root: RefCell<Vec<(*const Query, Tally<'a>)>>,
}

impl<'a> Search<'a> {
    pub(crate) fn new(root: &'a str) -> Self {
        Self { root, from_root: RefCell::default() }
    }

    pub(crate) fn follow(&self, segments: &[Segment], json: &'a str, found: Found<'_, 'a>) {
        match segments.split_first() {
            Some((first, rest)) => {
                self.apply(first, json, 0, &mut |child| self.follow(rest, child, found));
            }
            None => found(json),
        }
    }

    fn apply(&self, segment: &Segment, json: &'a str, depth: usize, found: Found<'_, 'a>) {
        segment.selectors.iter().for_each(|selector| self.select(selector, json, found));
        if segment.descends && depth < MAX_DEPTH {
            json::children(json)
                .for_each(|(_, child)| self.apply(segment, child, depth + 1, found));
        }
    }

    fn select(&self, selector: &Selector, json: &'a str, found: Found<'_, 'a>) {
        let values = || json::children(json).map(|(_, value)| value);
        match *selector {
            Selector::Name(ref name) => json::field(json, name).into_iter().for_each(found),
            Selector::All => values().for_each(found),
            Selector::Filter(ref test) => {
                values().filter(|it| self.holds(test, it)).for_each(found)
            }
            Selector::Index(_) | Selector::Slice { .. } if !json.starts_with('[') => {}
            Selector::Index(index) => {
                let index = if index < 0 { index + values().count() as i64 } else { index };
                usize::try_from(index)
                    .ok()
                    .and_then(|at| values().nth(at))
                    .into_iter()
                    .for_each(found);
            }
            Selector::Slice { start, end, step } => slice(json, (start, end, step), found),
        }
    }

    fn holds(&self, test: &Test, json: &'a str) -> bool {
        match test {
            Test::Any(tests) => tests.iter().any(|test| self.holds(test, json)),
            Test::All(tests) => tests.iter().all(|test| self.holds(test, json)),
            Test::Not(test) => !self.holds(test, json),
            Test::Exists(query) => self.tally(query, json).0 > 0,
            Test::Compare(left, sign, right) => {
                let order = match (self.value(left, json), self.value(right, json)) {
                    (Some(left), Some(right)) => json::compare(&left, &right),
                    (left, right) => (left == right).then_some(Ordering::Equal),
                };
                match *sign {
                    "==" => order.is_some_and(Ordering::is_eq),
                    "!=" => order.is_none_or(Ordering::is_ne),
                    "<" => order.is_some_and(Ordering::is_lt),
                    "<=" => order.is_some_and(Ordering::is_le),
                    ">" => order.is_some_and(Ordering::is_gt),
                    _ => order.is_some_and(Ordering::is_ge),
                }
            }
            Test::Regex { text, pattern, is_whole, fixed } => {
                let computed = || compile(&self.value(pattern, json)?, *is_whole).map(Cow::Owned);
                let regex = fixed.as_ref().map(Cow::Borrowed).or_else(computed);
                let text = self.value(text, json);
                regex
                    .zip(text.as_deref().and_then(json::text))
                    .is_some_and(|(it, text)| it.is_match(&text))
            }
        }
    }

    fn value<'v>(&self, operand: &'v Operand, json: &'a str) -> Option<Cow<'v, str>>
    where
        'a: 'v,
    {
        match operand {
            Operand::Json(literal) => Some(literal.into()),
            Operand::Value(query) => match self.tally(query, json) {
                (1, only) => only.map(Cow::Borrowed),
                _ => None,
            },
            Operand::Count(query) => Some(self.tally(query, json).0.to_string().into()),
            Operand::Length(of) => {
                let of = self.value(of, json)?;
                let length = match of.starts_with(['[', '{']) {
                    true => json::children(&of).count(),
                    false => json::text(&of)?.chars().count(),
                };
                Some(length.to_string().into())
            }
        }
    }

    fn tally(&self, query: &Query, current: &'a str) -> Tally<'a> {
        let from = |json| {
            let mut tally = (0, None);
            self.follow(&query.segments, json, &mut |value| tally = (tally.0 + 1, Some(value)));
            tally
        };
        if !query.is_from_root {
            return from(current);
        }
        if let Some((_, known)) =
            self.from_root.borrow().iter().find(|it| std::ptr::eq(it.0, query))
        {
            return *known;
        }
        let tally = from(self.root);
        self.from_root.borrow_mut().push((query, tally));
        tally
    }
}

fn slice<'a>(
    list: &'a str,
    (start, end, step): (Option<i64>, Option<i64>, i64),
    found: Found<'_, 'a>,
) {
    let items = || json::children(list).map(|(_, item)| item);
    let (length, stride) = (items().count() as i64, step.unsigned_abs() as usize);
    let place = |index: i64| if index < 0 { index + length } else { index };
    // In either direction, the slice covers the items from `low` up to but not including `high`.
    let (low, high) = match step.signum() {
        1 => (start.map_or(0, place), end.map_or(length, place)),
        -1 => (end.map_or(0, |end| place(end) + 1), start.map_or(length, |start| place(start) + 1)),
        _ => return,
    };
    let [low, high] = [low, high].map(|bound| bound.clamp(0, length) as usize);
    let chosen = items().take(high).skip(low);
    if step > 0 {
        return chosen.step_by(stride).for_each(found);
    }
    // Offsets are stored because they take a quarter of the memory of string slices.
    let mut starts = Vec::with_capacity(high.saturating_sub(low));
    starts
        .extend(chosen.flat_map(|item| u32::try_from(item.as_ptr().addr() - list.as_ptr().addr())));
    let backwards = starts.into_iter().rev().step_by(stride);
    backwards.filter_map(|start| json::first_value(&list[start as usize..])).for_each(found);
}
