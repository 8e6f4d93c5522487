//! A plan cut down to what a person can follow: few users, few rounds and short waits.

use std::sync::Arc;

use super::plan::{Plan, Start};
use super::step::{Limit, Operation, Place, Step, Steps};
use super::template::Setting;
use super::units::{self, Reader};

pub const ROUNDS: u64 = 3;
pub const PAUSE_US: u64 = 2_000_000;
/// A loop that polls for messages is limited by time and not by rounds, so that it can fetch them
/// all.
const POLLING_US: u64 = 5 * PAUSE_US;
const GOOSE_SECONDS: u64 = 3;

impl Plan {
    /// Keeps each group's first users, and starts them at once.
    pub fn keep_users(&mut self, most: u64) {
        self.barriers.fill(0);
        for group in &mut self.groups {
            let group = Arc::get_mut(group).expect("not yet shared");
            (group.users, group.start) = (group.users.min(most), Start::Gentle);
            group.barriers.iter().for_each(|barrier| self.barriers[*barrier] += group.users);
        }
    }

    /// Shortens loops and waits. Returns the steps that were cut short, or that may be once their
    /// values are known.
    pub fn shorten(&mut self) -> Vec<Place> {
        self.warmup_us = 0;
        let mut places = Vec::new();
        for group in &mut self.groups {
            let group = Arc::get_mut(group).expect("not yet shared");
            // Later steps rely on all that the set-up does.
            shorten(&mut Arc::make_mut(&mut group.steps)[group.setup_steps..], &mut places);
            if let Some(driver) = group.driver.as_mut().filter(|it| it.seconds > GOOSE_SECONDS) {
                driver.seconds = GOOSE_SECONDS;
                places.push(format!("{}: goose, to {GOOSE_SECONDS} s", group.name).into());
            }
        }
        places
    }
}

/// Steps that run beside the main flow are not shortened, because they do not keep the run going.
fn shorten(steps: &mut [Step], places: &mut Vec<Place>) {
    for step in steps {
        if cut(&mut step.operation) {
            places.push(step.place.clone());
        }
        let mut inner = |steps: &mut Steps| shorten(Arc::make_mut(steps), places);
        match &mut step.operation {
            Operation::Every(every) => inner(&mut every.steps),
            Operation::Repeat(repeat) => inner(&mut repeat.steps),
            Operation::ForEach { steps, .. }
            | Operation::Timed { steps, .. }
            | Operation::Block(steps) => inner(steps),
            Operation::Pick(branches) => branches.iter_mut().for_each(|it| inner(&mut it.1)),
            _ => {}
        }
    }
}

/// Limits a setting with `$cap`: at once if it is fixed, and otherwise each time it is read.
/// Returns whether the setting may have changed.
macro_rules! cap {
    ($setting:expr, $read:path, $cap:expr) => {
        apply($setting, $cap, |value| $read(value).map($cap))
    };
}

fn apply<T: Clone + PartialEq>(setting: &mut Setting<T>, cap: fn(T) -> T, read: Reader<T>) -> bool {
    match setting {
        Setting::Fixed(value) => std::mem::replace(value, cap(value.clone())) != *value,
        Setting::Computed(_, reader) => {
            *reader = read;
            true
        }
    }
}

fn cut(operation: &mut Operation) -> bool {
    match operation {
        Operation::Wait(length)
        | Operation::PauseReading { length, .. }
        | Operation::Offline { length, .. } => {
            cap!(length, units::duration_range, |(low, high)| (
                low.min(PAUSE_US),
                high.min(PAUSE_US)
            ))
        }
        // A user that is in a room, and does not listen there, would report leaks.
        Operation::ForEach { steps, .. } if steps.iter().any(|step| step.listens) => false,
        Operation::ForEach { list, .. } => {
            cap!(list, units::list, |list| list.into_iter().take(ROUNDS as usize).collect())
        }
        Operation::Every(every) => {
            let polls = polls(&every.steps);
            if let (Limit::For(Setting::Fixed(length_us)), Some(interval_us), false) =
                (&every.limit, every.interval_us.fixed(), polls)
            {
                every.limit = Limit::Times(Setting::Fixed(length_us.div_ceil(*interval_us)));
            }
            cut_rounds(&mut every.limit, polls)
                | cap!(&mut every.interval_us, units::interval, |us| us.min(PAUSE_US))
        }
        // A loop with `until` is never cut, because the later steps rely on its condition.
        Operation::Repeat(repeat) if repeat.until.is_some() => false,
        Operation::Repeat(repeat) => cut_rounds(&mut repeat.limit, polls(&repeat.steps)),
        _ => false,
    }
}

fn cut_rounds(limit: &mut Limit, polls: bool) -> bool {
    match limit {
        Limit::Times(_) if polls => false,
        Limit::Times(times) => cap!(times, units::count, |times| times.min(ROUNDS)),
        Limit::For(length) if polls => cap!(length, units::duration, |us| us.min(POLLING_US)),
        Limit::For(_) | Limit::None => {
            *limit = Limit::Times(Setting::Fixed(ROUNDS));
            true
        }
    }
}

fn polls(steps: &[Step]) -> bool {
    steps.iter().any(|step| match &step.operation {
        Operation::Http(http) => http.audit.is_some(),
        other => other.inner().into_iter().any(|steps| polls(steps)),
    })
}
