//! `match`, `at`, `decode`, `history` and `intact`: where in a frame a stamp counts, and as what.

use std::sync::Arc;

use chatstorm_audit::Batch;
use chatstorm_core::failure::Failure;
use chatstorm_frame::parts::{self, Shape};
use chatstorm_frame::{Decode, Frame, JsonPath, Pattern, Unwrapper, json};

/// The id of no filter: every stamp counts, wherever it is in the frame.
pub(crate) const PLAIN: u16 = 0;

/// The options of one `listen` that say where its stamps count.
#[derive(Clone, Default)]
pub(crate) struct Filter {
    pub pattern: Option<Arc<Pattern>>,
    pub at: Option<Arc<JsonPath>>,
    pub decode: Option<Decode>,
    pub history: Option<Arc<Pattern>>,
    pub intact: bool,
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        let at = |filter: &Self| filter.at.as_ref().map(Arc::as_ptr);
        (&self.pattern, at(self), self.decode, &self.history, self.intact)
            == (&other.pattern, at(other), other.decode, &other.history, other.intact)
    }
}

/// One user's filters. Each id stands for a set of them, because a second `listen` on a channel
/// adds a place where its stamps count.
#[derive(Default)]
pub(crate) struct Filters(Vec<Box<[Filter]>>);

impl Filters {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn set(&self, id: u16) -> &[Filter] {
        id.checked_sub(1).map_or(&[], |index| &self.0[usize::from(index)])
    }

    /// Returns the id of the set that holds `filter` and the filters of `earlier`.
    pub(crate) fn add(&mut self, earlier: Option<u16>, filter: &Filter) -> u16 {
        if *filter == Filter::default() {
            return PLAIN;
        }
        let mut set = self.set(earlier.unwrap_or(PLAIN)).to_vec();
        if !set.contains(filter) {
            set.push(filter.clone());
        }
        let index = self.0.iter().position(|known| **known == set).unwrap_or_else(|| {
            self.0.reserve_exact(1);
            self.0.push(set.into());
            self.0.len() - 1
        });
        index as u16 + 1
    }

    /// The ids of the sets with a `decode`, which may find a stamp in a frame that shows none.
    pub(crate) fn decoding(&self) -> impl Iterator<Item = u16> {
        let decoding =
            (1..).zip(&self.0).filter(|(_, set)| set.iter().any(|it| it.decode.is_some()));
        decoding.map(|(id, _)| id)
    }

    pub(crate) fn decodes(&self) -> bool {
        self.decoding().next().is_some()
    }

    pub(crate) fn is_history(&self, id: u16, frame: &Frame) -> bool {
        self.set(id).iter().any(|filter| {
            let Some(pattern) = &filter.history else { return false };
            let unwrapped = filter.decode.and_then(|it| Unwrapper::new(it).whole(frame.bytes));
            unwrapped
                .map_or_else(|| pattern.matches(frame), |it| pattern.matches(&Frame::bare(&it)))
        })
    }

    /// Adds the stamps that count in this frame to `batch`. With `is_whole`, all of them do.
    pub(crate) fn search(
        &self,
        id: u16,
        frame: &Frame,
        is_whole: bool,
        batch: &mut Batch,
    ) -> Result<(), Failure> {
        if id == PLAIN {
            batch.add_frame(frame, Shape::default());
        }
        let mut outcome = Ok(());
        for (index, filter) in self.set(id).iter().enumerate() {
            let whole = Filter { decode: filter.decode, ..Filter::default() };
            let (filter, shape) =
                (if is_whole { &whole } else { filter }, Shape::default().then(index));
            let unwrapper = filter.decode.map(Unwrapper::new);
            match unwrapper.as_ref().and_then(|unwrapper| unwrapper.whole(frame.bytes)) {
                Some(unwrapped) => filter.search(&Frame::bare(&unwrapped), None, shape, batch),
                None => filter.search(frame, unwrapper.as_ref(), shape, batch),
            }
            outcome = outcome.and(unwrapper.map_or(Ok(()), |unwrapper| unwrapper.outcome()));
        }
        outcome
    }
}

/// Adds the stamps of every encoded payload in the frame, each with the shape of its place.
fn add_payloads(frame: &Frame, unwrapper: &Unwrapper, shape: Shape, batch: &mut Batch) {
    // Nothing says that payloads within one text are items of a list, so each has its own shape.
    let mut add = |shape: Shape, payloads: Vec<Vec<u8>>| {
        for (index, payload) in payloads.iter().enumerate() {
            batch.add_frame(&Frame::bare(payload), shape.then(index));
        }
        !payloads.is_empty()
    };
    let (may_hold_one, mut has_any) = (|text: &str| Decode::may_be_in(text.as_bytes()), false);
    for line in json::lines(frame.json().unwrap_or_default()) {
        parts::values(line, shape, &may_hold_one, &mut |shape, value| {
            let whole = unwrapper.whole(value.as_bytes());
            has_any |=
                add(shape, whole.map_or_else(|| unwrapper.parts(value.as_bytes()), |it| vec![it]));
        });
    }
    if !has_any {
        add(shape, unwrapper.parts(frame.bytes));
    }
}

impl Filter {
    fn search(
        &self,
        frame: &Frame,
        unwrapper: Option<&Unwrapper>,
        shape: Shape,
        batch: &mut Batch,
    ) {
        let looks_for_text = matches!(self.pattern.as_deref(), Some(Pattern::Contains(_)));
        let looks_at_fields = self.at.is_some() || self.pattern.is_some() && !looks_for_text;
        let mut search = |message: &Frame| {
            if self.pattern.as_ref().is_none_or(|it| it.matches(message)) {
                self.search_in(message, unwrapper, shape, batch);
            }
        };
        if looks_at_fields { frame.each_message(search) } else { search(frame) }
    }

    fn search_in(
        &self,
        frame: &Frame,
        unwrapper: Option<&Unwrapper>,
        shape: Shape,
        batch: &mut Batch,
    ) {
        let Some(path) = &self.at else {
            batch.add_frame(frame, shape);
            unwrapper
                .into_iter()
                .for_each(|it| add_payloads(frame, it, shape.then("payload"), batch));
            return;
        };
        path.each(frame.json().unwrap_or_default(), |value| {
            batch.add_selection(value, shape, self.intact);
            let Some(unwrapper) = unwrapper.filter(|_| !batch.may_hold_stamps(value.as_bytes()))
            else {
                return;
            };
            for payload in unwrapper.parts(json::text(value).as_deref().unwrap_or(value).as_bytes())
            {
                batch.add_selection(&String::from_utf8_lossy(&payload), shape, self.intact);
            }
        });
    }
}
