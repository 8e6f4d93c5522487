//! The kinds of fault that the audit finds, and the example that is stored of each.

use serde::{Deserialize, Serialize};

use super::Delivery;

impl Delivery {
    /// The field that counts this fault. None for `Behind` and `Ahead`, which only a counter has.
    pub fn count_of(&mut self, fault: Fault) -> Option<&mut u64> {
        Some(match fault {
            Fault::Lost => &mut self.lost,
            Fault::Unconfirmed => &mut self.unconfirmed,
            Fault::Duplicated => &mut self.duplicated,
            Fault::Reordered => &mut self.reordered,
            Fault::Misdelivered => &mut self.misdelivered,
            Fault::Altered => &mut self.altered,
            Fault::Diverged => &mut self.diverged,
            Fault::Backfilled => &mut self.backfilled,
            Fault::Behind | Fault::Ahead => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    Lost,
    Unconfirmed,
    Duplicated,
    Reordered,
    Misdelivered,
    Altered,
    Diverged,
    Backfilled,
    Behind,
    Ahead,
}

/// One case of a fault, to look up in the server's logs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultExample {
    pub fault: Fault,
    /// What had the fault: `delivery`, another kind of stamp, or a counter's name.
    pub of: String,
    /// What happened, as a sentence.
    pub story: String,
    /// The frame as it arrived. If no frame arrived, the frame as it was sent.
    pub frame: Option<String>,
    /// Advice on what to change, if the scenario itself may have caused the fault.
    pub mend: Option<String>,
    /// The channel that the story names.
    #[serde(default)]
    pub channel: Option<String>,
}
