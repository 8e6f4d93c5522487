//! The audit's settings, and the state that all threads of one machine share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};

use super::absences::Absences;
use super::channels::Channels;
use super::counter::Tallies;
use super::news::Update;
use super::outbox::Outbox;
use super::stamp::{Stamp, StampId, Stamper, Stream};

/// Every machine of a run has the same settings, but for `origin` and `threads`.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Tells this run's stamps from those of any other.
    pub identity: u64,
    /// This machine's index. It runs the users for which `id % machines` equals this.
    pub origin: u32,
    pub machines: u32,
    pub threads: usize,
    /// How long a message that is owed may take to arrive before it counts as overdue.
    pub drain_us: u64,
    pub warmup_us: u64,
    /// How many latencies the run has. The fields below are indexes of those latencies.
    pub latencies: usize,
    /// For each kind of stamp, the index of its `delivery` latency. The next two indexes are its
    /// `delivery_first` and `delivery_last`.
    pub deliveries: Vec<usize>,
    pub echo: usize,
    pub catch_up: usize,
    /// None where outages are not timed.
    pub outage: Option<usize>,
}

pub struct Audit {
    pub stamper: Stamper,
    pub(super) settings: Settings,
    pub(super) channels: Channels,
    pub(super) tallies: Tallies,
    warm_us: AtomicU64,
    absences: Mutex<Absences>,
    /// None where there is no other machine to tell.
    outbox: Option<Mutex<Outbox>>,
    /// For each thread, the news that it has yet to read.
    pub(super) updates: Vec<Mutex<Vec<Arc<Update>>>>,
    /// For each machine, what to add to a time on its clock to get one on ours.
    pub(super) shifts_us: Vec<AtomicI64>,
    /// How far off such a time may be.
    pub(super) margin_us: AtomicU64,
}

impl Audit {
    pub fn new(settings: Settings) -> Arc<Self> {
        let Settings { origin, machines, .. } = settings;
        Arc::new(Self {
            stamper: Stamper::new(settings.identity),
            channels: Channels::new(settings.deliveries.len(), machines),
            tallies: Tallies::default(),
            warm_us: settings.warmup_us.into(),
            absences: Mutex::default(),
            outbox: (machines > 1).then(|| Mutex::new(Outbox::new(origin, machines))),
            updates: (0..settings.threads).map(|_| Mutex::default()).collect(),
            shifts_us: (0..machines).map(|_| AtomicI64::new(0)).collect(),
            margin_us: AtomicU64::new(0),
            settings,
        })
    }

    /// When the warmup ends.
    pub fn warm_us(&self) -> u64 {
        self.warm_us.load(Relaxed)
    }

    pub fn start_warmup_at(&self, at_us: u64) {
        self.warm_us.store(at_us + self.settings.warmup_us, Relaxed);
    }

    #[inline]
    pub fn kind(&self, stream: Stream) -> usize {
        self.channels.kind(stream)
    }

    /// None for a channel that no user has named.
    pub fn channel(&self, stream: Stream) -> Option<String> {
        self.channels.name(stream)
    }

    /// How far off a time from another machine's clock may be.
    pub fn clock_margin_us(&self) -> u64 {
        self.margin_us.load(Relaxed)
    }

    /// A user goes offline, or pauses its reading.
    pub fn begin_absence(&self, at_us: u64) {
        self.absences.lock().expect("never poisoned").begin(at_us);
    }

    pub fn end_absence(&self, began_us: u64, at_us: u64) {
        self.absences.lock().expect("never poisoned").end(began_us, at_us);
    }

    /// Stamps sent before the returned time are overdue. That is one drain before now, or one drain
    /// before the start of any absence that is still going on or ended less than a drain ago.
    pub fn overdue_before_us(&self, now_us: u64) -> u64 {
        let drain_us = self.settings.drain_us;
        let mut absences = self.absences.lock().expect("never poisoned");
        let away_us = absences.earliest_after(now_us.saturating_sub(drain_us));
        away_us.unwrap_or(now_us).min(now_us).saturating_sub(drain_us)
    }

    #[inline]
    pub(super) fn is_alone(&self) -> bool {
        self.settings.machines == 1
    }

    pub(super) fn outbox(&self) -> Option<MutexGuard<'_, Outbox>> {
        self.outbox.as_ref().map(|outbox| outbox.lock().expect("never poisoned"))
    }

    #[inline]
    pub(super) fn id(&self, stamp: &Stamp) -> StampId {
        let origin = if self.is_alone() { 0 } else { stamp.sender % self.settings.machines };
        StampId { origin, stream: stamp.stream, number: stamp.number }
    }

    /// Converts a time on another machine's clock to one on ours.
    #[inline]
    pub(super) fn our_time(&self, origin: u32, at_us: u64) -> u64 {
        match origin == self.settings.origin {
            true => at_us,
            false => at_us.saturating_add_signed(self.shifts_us[origin as usize].load(Relaxed)),
        }
    }
}
