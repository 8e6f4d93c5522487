//! Chooses the values for a capacity search. It multiplies the value until a trial fails, bisects,
//! and then repeats the trial on each side of the boundary.

const GROWTH: u64 = 3;
/// Bisection ends when the failing value is within this factor of the holding one.
const CLOSE: f64 = 1.04;
pub(crate) const MOST_TRIALS: usize = 30;

pub(crate) struct Search {
    from: u64,
    to: u64,
    /// Each value, and whether the gates held.
    tried: Vec<(u64, bool)>,
}

impl Search {
    pub(crate) fn new(from: u64, to: u64) -> Self {
        Self { from, to, tried: Vec::new() }
    }

    pub(crate) fn record(&mut self, value: u64, held: bool) {
        self.tried.push((value, held));
    }

    fn times(&self, value: u64, held: bool) -> usize {
        self.tried.iter().filter(|trial| **trial == (value, held)).count()
    }

    /// Returns the highest value that held below any that failed, and the lowest value that failed.
    /// If trials at one value disagree, the more frequent outcome counts.
    pub(crate) fn bracket(&self) -> (Option<u64>, Option<u64>) {
        let mostly = |held: bool| {
            let values = self.tried.iter().map(|(value, _)| *value);
            values.filter(move |value| self.times(*value, held) > self.times(*value, !held))
        };
        let over = mostly(false).min();
        (mostly(true).filter(|value| over.is_none_or(|over| *value < over)).max(), over)
    }

    /// The value to try next, or None once the boundary is confirmed.
    pub(crate) fn next(&self) -> Option<u64> {
        let Some(&(last, _)) = self.tried.last() else { return Some(self.from) };
        if self.times(last, true) == self.times(last, false) {
            return Some(last);
        }
        match self.bracket() {
            (Some(under), None) if under < self.to => {
                Some(under.saturating_mul(GROWTH).min(self.to))
            }
            (Some(under), Some(over)) if over > under + 1 && over as f64 > under as f64 * CLOSE => {
                let middle = (under as f64 * over as f64).sqrt().round() as u64;
                Some(middle.clamp(under + 1, over - 1))
            }
            // Confirm the lower side last, which also shows that the server has recovered.
            (under, over) => {
                let unconfirmed =
                    |value: Option<u64>, held| value.filter(|it| self.times(*it, held) < 2);
                unconfirmed(over, false).or(unconfirmed(under, true))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `holds` is given the value and the trial's number.
    fn search(holds: impl Fn(u64, usize) -> bool) -> ((Option<u64>, Option<u64>), usize) {
        let mut search = Search::new(10, 2000);
        while let Some(value) = search.next() {
            assert!((10..=2000).contains(&value) && search.tried.len() < MOST_TRIALS);
            search.record(value, holds(value, search.tried.len()));
        }
        (search.bracket(), search.tried.len())
    }

    #[test]
    fn every_limit_is_found_within_four_percent_in_thirteen_trials() {
        for limit in 10..2000 {
            let ((Some(under), Some(over)), trials) = search(|value, _| value <= limit) else {
                panic!("no boundary for {limit}");
            };
            assert!(
                under <= limit && limit < over && limit * 100 <= under * 104,
                "{limit}: {under}"
            );
            assert!(trials <= 13, "{limit}: {trials}");
        }
    }

    #[test]
    fn a_limit_outside_the_range_has_one_side() {
        assert_eq!(search(|_, _| false), ((None, Some(10)), 2));
        assert_eq!(search(|_, _| true), ((Some(2000), None), 7));
    }

    #[test]
    fn one_wrong_trial_anywhere_does_not_move_the_answer() {
        for wrong in 0..14 {
            let ((under, _), _) = search(|value, trial| (value <= 300) != (trial == wrong));
            assert!(under.is_some_and(|under| (288..=300).contains(&under)), "{wrong}: {under:?}");
        }
    }
}
