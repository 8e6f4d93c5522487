//! The scorecard of a checkup: how each storm came out against one server.

mod card;
mod page;
mod screen;

use chatstorm_core::result::{Results, Verdict};

#[derive(Default)]
pub struct Scorecard {
    /// The API file, as the user named it.
    pub api: String,
    /// The arguments that repeat the checkup, with secrets masked.
    pub command: Vec<String>,
    pub storms: Vec<(String, StormOutcome)>,
    pub was_interrupted: bool,
}

pub enum StormOutcome {
    /// Its own files are in a folder of its name, beside the scorecard.
    Ran(Box<Results>),
    /// The actions that the API file lacks.
    Skipped(Vec<String>),
    /// Why it left no result.
    Broken(String),
    /// The checkup was interrupted before its turn.
    NotReached,
}

impl StormOutcome {
    fn verdict(&self) -> Option<Verdict> {
        match self {
            Self::Ran(results) => Some(results.verdict),
            Self::Broken(_) => Some(Verdict::Invalid),
            Self::Skipped(_) | Self::NotReached => None,
        }
    }

    /// Such as "Pass" or "Skipped".
    pub fn word(&self) -> &'static str {
        card::word(self).0
    }
}

impl Scorecard {
    /// A failure outranks an invalid storm: it stands whatever the other storms could not judge,
    /// and it may be why they could not.
    pub fn verdict(&self) -> Verdict {
        let mut verdicts = self.storms.iter().filter_map(|(_, outcome)| outcome.verdict());
        match verdicts.clone().max() {
            _ if self.was_interrupted => Verdict::Interrupted,
            _ if verdicts.any(|verdict| verdict == Verdict::Fail) => Verdict::Fail,
            worst => worst.unwrap_or(Verdict::Invalid),
        }
    }

    fn results(&self) -> impl Iterator<Item = &Results> {
        self.storms.iter().filter_map(|(_, outcome)| match outcome {
            StormOutcome::Ran(results) => Some(&**results),
            _ => None,
        })
    }

    /// The server that was tested, or the API file if no storm got as far as naming it.
    fn subject(&self) -> &str {
        let mut targets = self.results().flat_map(|it| &it.runs).map(|run| run.target.as_str());
        targets.find(|target| !target.is_empty()).unwrap_or(&self.api)
    }
}
