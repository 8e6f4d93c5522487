//! A thread's timer. Tokio's is a millisecond late, which would land in every latency.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::num::NonZeroU64;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use self::alarm::Alarm;
use super::clock::Clock;

/// Waking costs more than a send does. So on a dense schedule, the deadlines that fall within this
/// time of the last wake-up share the next one.
const SHORTEST_GAP_US: u64 = 200;

/// A deadline, and a number that keeps equal deadlines in order. The number is never zero, so that
/// the `Option<Key>` in every connection takes no extra room.
pub(crate) type Key = (u64, NonZeroU64);

pub(crate) struct Timer {
    clock: Clock,
    alarm: Alarm,
    sleepers: RefCell<BTreeMap<Key, Waker>>,
    issued: Cell<NonZeroU64>,
    /// When the alarm is set to ring.
    set_for_us: Cell<u64>,
    rang_us: Cell<u64>,
}

impl Timer {
    pub(crate) fn new(clock: Clock) -> io::Result<Self> {
        let alarm = Alarm::new()?;
        Ok(Self {
            clock,
            alarm,
            sleepers: RefCell::default(),
            issued: Cell::new(NonZeroU64::MIN),
            set_for_us: Cell::new(u64::MAX),
            rang_us: Cell::new(0),
        })
    }

    /// Wakes sleepers for as long as it is polled.
    pub(crate) async fn drive(&self) {
        loop {
            self.alarm.ring().await;
            self.set_for_us.set(u64::MAX);
            let (now_us, mut sleepers) = (self.clock.now_us(), self.sleepers.borrow_mut());
            self.rang_us.set(now_us);
            while let Some(first) = sleepers.first_entry() {
                if first.key().0 > now_us {
                    self.ring_by(first.key().0);
                    break;
                }
                first.remove().wake();
            }
        }
    }

    fn ring_by(&self, deadline_us: u64) {
        let deadline_us = deadline_us.max(self.rang_us.get() + SHORTEST_GAP_US);
        if deadline_us < self.set_for_us.get() {
            self.set_for_us.set(deadline_us);
            self.alarm
                .set(Duration::from_micros(deadline_us.saturating_sub(self.clock.now_us()).max(1)));
        }
    }

    pub(crate) fn wake_at(&self, deadline_us: u64, waker: &Waker) -> Key {
        let key = (deadline_us, self.issued.replace(self.issued.get().saturating_add(1)));
        self.sleepers.borrow_mut().insert(key, waker.clone());
        self.ring_by(deadline_us);
        key
    }

    pub(crate) fn cancel(&self, key: Key) {
        self.sleepers.borrow_mut().remove(&key);
    }

    pub(crate) fn sleep_until(&self, deadline_us: u64) -> Sleep<'_> {
        Sleep { timer: self, deadline_us, key: None }
    }

    /// None if the deadline came first.
    pub(crate) async fn within<T>(
        &self,
        deadline_us: u64,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let (mut work, mut sleep) = (pin!(work), self.sleep_until(deadline_us));
        poll_fn(|cx| match work.as_mut().poll(cx) {
            Poll::Ready(done) => Poll::Ready(Some(done)),
            Poll::Pending => Pin::new(&mut sleep).poll(cx).map(|()| None),
        })
        .await
    }
}

/// The waker is stored only once, so a sleep must stay with the task that first polls it.
pub(crate) struct Sleep<'a> {
    timer: &'a Timer,
    deadline_us: u64,
    key: Option<Key>,
}

impl Future for Sleep<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.timer.clock.now_us() >= self.deadline_us {
            return Poll::Ready(());
        }
        if self.key.is_none() {
            self.key = Some(self.timer.wake_at(self.deadline_us, cx.waker()));
        }
        Poll::Pending
    }
}

impl Drop for Sleep<'_> {
    fn drop(&mut self) {
        self.key.into_iter().for_each(|key| self.timer.cancel(key));
    }
}

#[cfg(target_os = "linux")]
mod alarm {
    use std::io;
    use std::os::fd::{AsFd, AsRawFd, RawFd};
    use std::time::Duration;

    use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    pub(crate) struct Alarm {
        // Declared first, so that it leaves the poller before its descriptor closes.
        events: AsyncFd<RawFd>,
        timer: TimerFd,
    }

    impl Alarm {
        pub(crate) fn new() -> io::Result<Self> {
            let timer = TimerFd::new(
                ClockId::CLOCK_MONOTONIC,
                TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC,
            )?;
            // SAFETY: `timer` keeps the descriptor open for as long as `events` exists.
            let events = unsafe {
                AsyncFd::register_with_interest(timer.as_fd().as_raw_fd(), Interest::READABLE)
            }?;
            Ok(Self { events, timer })
        }

        pub(crate) fn set(&self, after: Duration) {
            self.timer
                .set(Expiration::OneShot(after.into()), TimerSetTimeFlags::empty())
                .expect("a valid timer");
        }

        /// Setting it again clears it, so it is never read.
        pub(crate) async fn ring(&self) {
            self.events.readable().await.expect("the runtime is running").clear_ready();
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod alarm {
    use std::time::Duration;

    use tokio::sync::watch;
    use tokio::time::{Instant, timeout_at};

    pub struct Alarm(watch::Sender<Instant>);

    impl Alarm {
        pub fn new() -> std::io::Result<Self> {
            Ok(Self(watch::Sender::new(Instant::now())))
        }

        pub fn set(&self, after: Duration) {
            self.0.send_replace(Instant::now() + after);
        }

        pub async fn ring(&self) {
            let mut changes = self.0.subscribe();
            loop {
                let at = *changes.borrow_and_update();
                if timeout_at(at, changes.changed()).await.is_err() {
                    return tokio::task::yield_now().await;
                }
            }
        }
    }
}
