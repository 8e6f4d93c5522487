//! What the machines of a run say to each other.

use serde::{Deserialize, Serialize};

use super::barriers::Reached;
use crate::Ending;
use crate::slice::Figures;
use chatstorm_audit::{self as audit, Drift};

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

/// From the aggregator to every machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Every user's steps have ended.
    Drain,
    /// The user of the top-level `setup` has saved something, and now has these values.
    Values(serde_json::Value),
    /// This order is sent again whenever another machine is lost.
    Stop { ending: Ending, lost: Vec<u32> },
}

/// From one machine to all.
#[derive(Default, Serialize, Deserialize)]
pub struct News {
    pub(super) audit: audit::News,
    pub(super) barriers: Vec<Reached>,
}

/// From one machine to the aggregator.
#[derive(Serialize, Deserialize)]
pub struct Report {
    /// The times in these figures are on the run's clock, not the machine's.
    pub(super) figures: Figures,
    pub(super) audit: audit::Report,
}
