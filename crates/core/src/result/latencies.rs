//! A set of latency histograms, indexed by id. Each is allocated when it is first used.

use super::{Precision, Samples};

pub struct Latencies {
    precision: Precision,
    by_id: Vec<Option<Samples>>,
}

impl Latencies {
    pub fn new(names: usize, precision: Precision) -> Self {
        Self { precision, by_id: vec![None; names] }
    }

    #[inline]
    pub fn get(&mut self, id: usize) -> &mut Samples {
        self.by_id[id].get_or_insert_with(|| Samples::new(self.precision))
    }

    #[inline]
    pub fn record(&mut self, id: usize, us: u64) {
        self.get(id).record(us, 1);
    }

    pub fn used(&self) -> impl Iterator<Item = (usize, &Samples)> {
        self.by_id.iter().enumerate().filter_map(|(id, samples)| Some((id, samples.as_ref()?)))
    }

    /// Passes each histogram that has samples to `take`, and then empties it.
    pub fn drain<T, All: FromIterator<T>>(
        &mut self,
        mut take: impl FnMut(usize, &Samples) -> T,
    ) -> All {
        let used = self
            .by_id
            .iter_mut()
            .enumerate()
            .filter_map(|(id, samples)| Some((id, samples.as_mut()?)));
        let taken = used.filter(|(_, samples)| samples.count() > 0).map(|(id, samples)| {
            let taken = take(id, samples);
            samples.clear();
            taken
        });
        taken.collect()
    }
}
