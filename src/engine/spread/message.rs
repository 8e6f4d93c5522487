//! What the machines of a run say to each other.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::engine::Ending;
use crate::engine::slice::Figures;
use crate::measure::Tally;
use crate::measure::foreign::{Batch, Key, Told};
use crate::result::{Delivery, FaultExample};

pub enum Incoming {
    /// From any machine, this one included.
    News(Box<News>),
    Order(Order),
    Drift(Drift),
}

pub enum Outgoing {
    News(Box<News>),
    Report(Box<Report>),
}

/// How far a machine's clock has moved from the run's since they began together.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Drift {
    /// What to add to its time to get the run's.
    pub correction_us: i64,
    pub uncertainty_us: u64,
}

/// From the assembly to every machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Every user's steps have ended.
    Drain,
    /// It comes again when another machine is lost.
    Stop { ending: Ending, lost: Vec<u32> },
}

/// From one machine to all. Its times are on the sender's clock.
#[derive(Default, Serialize, Deserialize)]
pub struct News {
    pub(super) origin: u32,
    /// All that happened before this time has been told.
    pub(super) until_us: u64,
    pub(super) drift: Drift,
    pub(super) batches: Vec<Batch>,
    pub(super) counters: Vec<CounterEvent>,
    /// The barriers that all its users have reached, with what they shared.
    pub(super) barriers: Vec<(usize, Vec<(u32, serde_json::Value)>)>,
    /// Its stamps that are unconfirmed, unless another machine saw them.
    pub(super) doubts: Vec<Range<Key>>,
    /// Doubted stamps that it saw.
    pub(super) seen: Vec<Range<Key>>,
    pub(super) phase: Phase,
}

/// When the users have stopped, the machines go through the last three in step.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(super) enum Phase {
    #[default]
    Running,
    Asking,
    Answering,
    /// The doubts that are left are the unconfirmed stamps.
    Concluding,
}

#[derive(Serialize, Deserialize)]
pub(super) struct CounterEvent {
    pub counter: usize,
    pub at_us: u64,
    pub change: Change,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Change {
    Bump {
        due_us: u64,
    },
    /// By its place among its machine's bumps.
    Withdrawn {
        bump: usize,
    },
    Seen {
        value: i64,
        at_us: u64,
    },
}

/// From one machine to the assembly. Its times are the run's.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub(super) figures: Figures,
    pub(super) sample: Vec<Told>,
    pub(super) balance: Option<Balance>,
}

/// One machine's part of the audit, from the start of the run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Balance {
    /// For each kind: the `published` and `unconfirmed` of its senders, and the `lost` of its
    /// listeners.
    pub kinds: Vec<Delivery>,
    pub in_flight: u64,
    pub tallies: Vec<Tallied>,
    /// For faults that the sample may have missed.
    pub examples: Vec<FaultExample>,
}

/// A counter's bumps, from all machines.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Tallied {
    pub sent: u64,
    pub unconfirmed: u64,
    pub from: i64,
    was_given_from: bool,
}

impl Tallied {
    pub fn of(tallies: &[Tally]) -> Vec<Self> {
        let of = |tally: &Tally| Self {
            sent: tally.sent(),
            unconfirmed: tally.unconfirmed(),
            from: tally.from(),
            was_given_from: tally.was_given_from(),
        };
        tallies.iter().map(of).collect()
    }
}

impl Balance {
    /// Completes each kind's counts, of which the listeners gave `delivered`. Returns how many
    /// pairs were still on their way.
    pub fn settle(balances: &[Self], kinds: &mut [Delivery]) -> u64 {
        for balance in balances {
            for (counts, part) in kinds.iter_mut().zip(&balance.kinds) {
                counts.published += part.published;
                counts.unconfirmed += part.unconfirmed;
                counts.lost += part.lost;
            }
        }
        kinds.iter_mut().for_each(|counts| counts.expected = counts.delivered + counts.lost);
        balances.iter().map(|balance| balance.in_flight).sum()
    }

    /// Each counter as the best informed machine has it. None if there are no machines.
    pub fn tallied(balances: &[Self]) -> Option<Vec<Tallied>> {
        let counters = balances.iter().map(|balance| balance.tallies.len()).max()?;
        let best = |counter| {
            let all = balances.iter().filter_map(|it| it.tallies.get(counter).copied());
            all.max_by_key(|it: &Tallied| (it.sent + it.unconfirmed, it.was_given_from))
        };
        (0..counters).map(best).collect()
    }
}
