//! Decides how many arrivals the stamps in one frame count as, and in what order.
//!
//! Two copies of a stamp are two arrivals if they are items of one list, and one if they are in
//! different fields, as a text and its preview are. Items of one list arrive in the list's order.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::integrity::digest;
use super::stamp::{Stamp, Stamper};
use chatstorm_frame::parts::{self, Shape};
use chatstorm_frame::{Frame, json};

#[derive(Clone, Copy)]
struct Copy {
    stamp: Stamp,
    shape: Shape,
    /// The index of the part of the frame that holds this copy. Parts are numbered in the order in
    /// which they appear.
    part: u32,
    /// The digest of that part.
    text: Option<u32>,
}

/// Stamps in order of arrival, each with the digest of its text where that is checked.
pub(crate) type Arrivals = SmallVec<[(Stamp, Option<u32>); 2]>;

pub struct Batch<'a> {
    stamper: &'a Stamper,
    copies: SmallVec<[Copy; 2]>,
    parts: u32,
    /// Whether some parts were selected by a JSONPath. A selection does not say where in the frame
    /// its value was, so those parts' shapes cannot tell a list's items from different fields.
    has_selections: bool,
}

fn identity(stamp: &Stamp) -> (u64, u32, u8, u32) {
    (stamp.stream, stamp.sender, stamp.device, stamp.number)
}

/// Whether each sender's stamps come once each and in order, so that no part needs a closer look.
fn is_orderly(stamps: impl Iterator<Item = Stamp>) -> bool {
    let mut identities: SmallVec<[_; 2]> = stamps.map(|stamp| identity(&stamp)).collect();
    identities.sort_by_key(|(stream, sender, device, _)| (*stream, *sender, *device));
    identities.is_sorted_by(|earlier, later| earlier < later)
}

impl<'a> Batch<'a> {
    pub fn new(stamper: &'a Stamper) -> Self {
        Self { stamper, copies: SmallVec::new(), parts: 0, has_selections: false }
    }

    pub fn may_hold_stamps(&self, bytes: &[u8]) -> bool {
        self.stamper.is_in(bytes)
    }

    /// Adds the stamps in `bytes` as one part of the frame, such as one JSON string.
    pub fn add_part(&mut self, bytes: &[u8], shape: Shape, checks_text: bool) {
        let (part, text) = (self.parts, checks_text.then(|| digest(bytes)));
        self.stamper.find(bytes, |stamp| self.copies.push(Copy { stamp, shape, part, text }));
        self.parts += 1;
    }

    /// Adds a value that a JSONPath has selected.
    pub fn add_selection(&mut self, json: &str, shape: Shape, checks_text: bool) {
        self.has_selections = true;
        if checks_text || !self.add_if_orderly(json.as_bytes(), shape) {
            self.add_values(json, shape, checks_text);
        }
    }

    pub fn add_frame(&mut self, frame: &Frame, shape: Shape) {
        if self.add_if_orderly(frame.bytes, shape) {
            return;
        }
        // The protocol's wrapping and its attachments may hold stamps that the text does not.
        self.add_part(frame.bytes, shape.then("whole"), false);
        let outside = self.copies.len();
        let text = frame.json().unwrap_or_default();
        json::lines(text).for_each(|line| self.add_values(line, shape, false));
        let inside: rustc_hash::FxHashSet<_> =
            self.copies[outside..].iter().map(|it| identity(&it.stamp)).collect();
        self.copies
            .retain(|it| it.shape != shape.then("whole") || !inside.contains(&identity(&it.stamp)));
    }

    fn add_if_orderly(&mut self, bytes: &[u8], shape: Shape) -> bool {
        let before = self.copies.len();
        self.stamper.find(bytes, |stamp| {
            self.copies.push(Copy { stamp, shape, part: self.parts, text: None });
            self.parts += 1;
        });
        let is_orderly = is_orderly(self.copies[before..].iter().map(|it| it.stamp));
        if !is_orderly {
            self.copies.truncate(before);
        }
        is_orderly
    }

    fn add_values(&mut self, text: &str, shape: Shape, checks_text: bool) {
        let stamper = self.stamper;
        let is_wanted = |value: &str| stamper.is_in(value.as_bytes());
        parts::values(text, shape, &is_wanted, &mut |shape, value| {
            self.add_part(value.as_bytes(), shape, checks_text)
        });
    }

    pub fn retain(&mut self, counts: impl Fn(&Stamp) -> bool) {
        self.copies.retain(|copy| counts(&copy.stamp));
    }

    /// Returns the arrivals in the order in which to judge them. History may have any order and any
    /// repeats, so its stamps are sorted and each is returned once.
    pub fn into_arrivals(mut self, frame: &Frame, is_history: bool) -> Arrivals {
        if is_history {
            self.copies.sort_by_key(|it| (it.stamp.number, identity(&it.stamp)));
            self.copies.dedup_by_key(|it| it.stamp);
        } else if !is_orderly(self.copies.iter().map(|it| it.stamp)) {
            self.keep_one_list_for_each_stamp();
            if self.has_selections {
                self.keep_repeats_of(frame);
            }
            self.merge_lists();
        }
        self.copies.iter().map(|it| (it.stamp, it.text)).collect()
    }

    /// If a stamp is in several lists, keeps only its copies in one: the list that has it most
    /// often, or on a tie the longest list.
    fn keep_one_list_for_each_stamp(&mut self) {
        // The stamps of one part have no order of their own.
        self.copies
            .sort_by_key(|it| (it.part, it.stamp.due_us, it.stamp.number, identity(&it.stamp)));
        self.copies.dedup_by_key(|it| (it.part, it.stamp));
        let (mut lengths, mut times) =
            (FxHashMap::<_, u32>::default(), FxHashMap::<_, u32>::default());
        for copy in &self.copies {
            *lengths.entry(copy.shape).or_default() += 1;
            *times.entry((identity(&copy.stamp), copy.shape)).or_default() += 1;
        }
        let mut ranked = Vec::from_iter(times);
        ranked.sort_by_key(|((stamp, shape), times)| {
            (*stamp, Reverse((*times, lengths[shape], *shape)))
        });
        ranked.dedup_by_key(|((stamp, _), _)| *stamp);
        let chosen: FxHashMap<_, _> = ranked.into_iter().map(|(it, _)| it).collect();
        self.copies.retain(|it| chosen[&identity(&it.stamp)] == it.shape);
    }

    /// Allows each stamp only as many copies as a search of the whole frame gives it. A JSONPath
    /// may select both a text and its preview, and those must not count as a duplicate.
    fn keep_repeats_of(&mut self, frame: &Frame) {
        let mut whole = Self::new(self.stamper);
        whole.add_frame(frame, Shape::default());
        whole.keep_one_list_for_each_stamp();
        let mut allowed = FxHashMap::<_, i64>::default();
        whole.copies.iter().for_each(|it| *allowed.entry(identity(&it.stamp)).or_default() += 1);
        self.copies.retain(|copy| {
            allowed.get_mut(&identity(&copy.stamp)).is_none_or(|allowed| {
                *allowed -= 1;
                *allowed >= 0
            })
        });
    }

    /// Merges the lists into one sequence. Each list keeps its own order, and stamps of different
    /// lists are ordered by when they were due.
    fn merge_lists(&mut self) {
        let mut latest = FxHashMap::<Shape, (u64, u32)>::default();
        let mut keyed = Vec::from_iter(self.copies.iter().map(|copy| {
            let latest = latest.entry(copy.shape).or_default();
            *latest = (copy.stamp.due_us, copy.stamp.number).max(*latest);
            (*latest, *copy)
        }));
        keyed.sort_by_key(|(key, _)| *key);
        self.copies = keyed.into_iter().map(|(_, copy)| copy).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In `text`, `#3` stands for one sender's stamp of that number.
    fn arrivals(text: &str) -> Vec<u32> {
        let stamper = Stamper::new(1);
        let stamp = |number: u32| {
            stamper.write(&Stamp { number, due_us: number.into(), ..Stamp::default() })
        };
        let text =
            (0..10).fold(text.to_owned(), |text, it| text.replace(&format!("#{it}"), &stamp(it)));
        let (frame, mut batch) = (Frame::bare(text.as_bytes()), Batch::new(&stamper));
        batch.add_frame(&frame, Shape::default());
        batch.into_arrivals(&frame, false).iter().map(|(stamp, _)| stamp.number).collect()
    }

    #[test]
    fn items_of_one_list_arrive_each_and_in_its_order() {
        assert_eq!(arrivals(r##"{"all":[{"t":"#1"},{"t":"#2"},{"t":"#1"}]}"##), [1, 2, 1]);
        assert_eq!(arrivals(r##"[{"t":"#3","p":"#3"},{"t":"#2","p":"#2"}]"##), [3, 2]);
        assert_eq!(arrivals("say #2\nsay #1\nsay #1"), [2, 1, 1]);
        assert_eq!(arrivals("{\"t\":\"#1\",\"p\":\"#1\"}\n{\"t\":\"#1\"}"), [1, 1]);
    }

    #[test]
    fn copies_in_other_fields_or_in_one_text_are_one_arrival_and_have_no_order() {
        assert_eq!(arrivals(r##"{"text":"#1 #1","preview":"#1"}"##), [1]);
        assert_eq!(arrivals(r##"{"latest":"#3","all":["#1","#2","#3"]}"##), [1, 2, 3]);
        assert_eq!(arrivals(r##"{"new":["#3","#4"],"old":["#1","#2"]}"##), [1, 2, 3, 4]);
        assert_eq!(arrivals("<m>\n<body>#2</body>\n<html>#2 #1</html>\n</m>"), [1, 2]);
        assert_eq!(arrivals(r##"{"#2":1,"text":"#1"}"##), [1, 2]);
    }
}
