//! Records which stamps a device has received, from one origin on one stream. Only the next number
//! and the gaps are stored, so memory does not grow with the number of messages.

use std::ops::Range;

use rangemap::RangeSet;
use rustc_hash::FxHashMap;

use super::stamp::Stamp;

#[derive(Default)]
pub(crate) struct Cursor {
    /// The first number of the present membership.
    from: u32,
    /// From `from` up to here, every number has come or is in a gap.
    next: u32,
    /// None as long as every stamp arrives live and in order.
    irregular: Option<Box<Irregular>>,
}

#[derive(Default)]
struct Irregular {
    /// Numbers that are owed and have not come.
    gaps: RangeSet<u32>,
    /// Numbers that history has delivered, and that may still come live once.
    from_history: RangeSet<u32>,
    /// For each sender and its device, the highest number that arrived ahead of that device's
    /// previous stamp. Any lower number from that device is then out of order.
    overtaking: FxHashMap<(u32, u8), u32>,
    /// What `overtaking` held when the device's latest absence began.
    overtaking_before_absence: FxHashMap<(u32, u8), u32>,
    marks: Marks,
}

/// The origin's next number at the moment when the device last came back, for each way of being
/// away. Stamps with lower numbers were sent before that return.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Marks {
    /// From a drop, or from being offline.
    pub reconnected: u32,
    /// From being offline.
    pub returned: u32,
    /// From `pause_reading`.
    pub unpaused: u32,
}

impl Cursor {
    pub(crate) fn starting_at(number: u32) -> Self {
        Self { from: number, next: number, irregular: None }
    }

    /// Begins a new membership at `number`. The gaps of the previous membership are still owed.
    pub(crate) fn continue_at(&mut self, number: u32) {
        (self.from, self.next) = (number, number);
    }

    pub(crate) fn next(&self) -> u32 {
        self.next
    }

    /// The fast path: takes the stamp if it is the next one and nothing is irregular.
    #[inline]
    pub(crate) fn take_if_next(&mut self, number: u32) -> bool {
        let is_next = number == self.next && self.irregular.is_none();
        self.next += u32::from(is_next);
        is_next
    }

    /// Advances to `number`, and records the numbers that it skips as owed.
    pub(crate) fn owe_until(&mut self, number: u32) {
        if self.next < number {
            self.irregular.get_or_insert_default().gaps.insert(self.next..number);
            self.next = number;
        }
    }

    /// Advances past `number` without leaving a gap for it, as when the device sent that stamp
    /// itself.
    pub(crate) fn pass_over(&mut self, number: u32) {
        self.owe_until(number);
        self.next = number + 1;
    }

    pub(crate) fn marks(&self) -> Marks {
        self.irregular.as_ref().map_or(Marks::default(), |it| it.marks)
    }

    pub(crate) fn marks_mut(&mut self) -> &mut Marks {
        &mut self.irregular.get_or_insert_default().marks
    }

    pub(crate) fn gaps(&self) -> impl Iterator<Item = Range<u32>> {
        self.irregular.iter().flat_map(|it| it.gaps.iter().cloned())
    }

    pub(crate) fn is_missing_any_below(&self, number: u32) -> bool {
        self.gaps().next().is_some_and(|gap| gap.start < number)
    }

    /// Whether this number is owed and has not arrived: it is in a gap, or the device is still a
    /// member and the cursor has not reached it.
    pub(crate) fn is_missing(&self, number: u32, is_member: bool) -> bool {
        is_member && number >= self.next
            || self.irregular.as_ref().is_some_and(|it| it.gaps.contains(&number))
    }

    /// Whether this number belongs to the latest membership, and the cursor has already passed it.
    pub(crate) fn spans(&self, number: u32) -> bool {
        (self.from..self.next).contains(&number)
    }

    fn take(&mut self, number: u32) {
        match &mut self.irregular {
            Some(irregular) if number < self.next => irregular.gaps.remove(number..number + 1),
            _ => self.pass_over(number),
        }
    }

    pub(crate) fn begin_absence(&mut self) {
        if let Some(irregular) = &mut self.irregular {
            irregular.overtaking_before_absence.clone_from(&irregular.overtaking);
        }
    }

    /// Whether a later stamp of the same sender had come live before the latest absence.
    pub(crate) fn was_overtaken_before_absence(&self, stamp: &Stamp) -> bool {
        let overtaking = self.irregular.as_ref().map(|it| &it.overtaking_before_absence);
        let highest = overtaking.and_then(|it| it.get(&(stamp.sender, stamp.device)));
        highest.is_some_and(|highest| *highest > stamp.number)
    }

    /// Whether stamps were sent after the device last came back, and none of them has come.
    pub(crate) fn has_had_none_since_return(&self) -> bool {
        let returned = self.marks().reconnected;
        returned < self.next
            && self.gaps().last().is_some_and(|gap| gap.start <= returned && gap.end == self.next)
    }

    /// Records that a missing stamp arrived in history.
    pub(crate) fn take_from_history(&mut self, number: u32) {
        self.take(number);
        self.irregular.get_or_insert_default().from_history.insert(number..number + 1);
    }

    /// Returns whether this is the first live copy of a stamp that history has delivered.
    pub(crate) fn take_live_copy(&mut self, number: u32) -> bool {
        let irregular = self.irregular.as_mut().filter(|it| it.from_history.contains(&number));
        irregular.map(|it| it.from_history.remove(number..number + 1)).is_some()
    }

    /// Records that a missing stamp arrived live. Returns whether it is out of order, which means
    /// that a later stamp of the same sender arrived first.
    pub(crate) fn take_live(&mut self, stamp: &Stamp) -> bool {
        self.take(stamp.number);
        let previous = stamp.number.saturating_sub(stamp.back.into());
        let is_previous_unknown = stamp.back == Stamp::FAR_BACK || !self.spans(previous);
        let has_earlier_gap = self.is_missing_any_below(stamp.number);
        let Some(irregular) = &mut self.irregular else { return false };
        let Irregular { gaps, from_history, overtaking, marks, .. } = &mut **irregular;
        let sender = (stamp.sender, stamp.device);
        let is_late = overtaking.get(&sender).is_some_and(|highest| *highest > stamp.number);

        // If any later stamps of a sender arrive before one of its stamps, at least one of them
        // arrives while its own predecessor is still missing. So remembering only such stamps is
        // enough to detect every reordering.
        let overtakes =
            is_previous_unknown || gaps.contains(&previous) || from_history.contains(&previous);
        if has_earlier_gap && overtakes {
            let highest = overtaking.entry(sender).or_default();
            *highest = stamp.number.max(*highest);
        } else if gaps.is_empty() {
            overtaking.clear();
            if from_history.is_empty() && *marks == Marks::default() {
                self.irregular = None;
            }
        }
        is_late
    }
}
