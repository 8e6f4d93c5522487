//! A point at which users of any group and any thread wait for each other.

use std::sync::Mutex;

use indexmap::IndexMap;
use minijinja::Value;
use tokio::sync::SetOnce;

/// What users have shared, each with its id.
pub(crate) type Shares = Vec<(u32, Value)>;

pub(crate) struct Barrier {
    /// How many of this machine's users are still to come, and the shares of those who came.
    gathering: Mutex<(u64, Shares)>,
    /// Whether users of other machines come too, so that it does not open by itself.
    is_distributed: bool,
    released: SetOnce<Release>,
}

pub(crate) struct Release {
    /// When the users go on. This may be slightly in the future.
    pub at_us: u64,
    /// For each key that users shared, the list of their values.
    pub shared: Value,
}

impl Barrier {
    pub(crate) fn new(users: u64, is_distributed: bool) -> Self {
        Self {
            gathering: Mutex::new((users, Vec::new())),
            is_distributed,
            released: SetOnce::new(),
        }
    }

    /// Counts a user that has arrived, or that has failed and never will.
    pub(crate) fn count(&self, share: Option<(u32, Value)>, now_us: u64) {
        let (missing, shares) = &mut *self.gathering.lock().expect("never poisoned");
        shares.extend(share);
        *missing -= 1;
        if *missing == 0 && !self.is_distributed {
            self.open(std::mem::take(shares), now_us);
        }
    }

    /// None until all of this machine's users have come.
    pub(crate) fn take_shares(&self) -> Option<Shares> {
        let (missing, shares) = &mut *self.gathering.lock().expect("never poisoned");
        (*missing == 0).then(|| std::mem::take(shares))
    }

    pub(crate) fn open(&self, mut shares: Shares, at_us: u64) {
        shares.sort_by_key(|(user, _)| *user);
        let mut lists = IndexMap::<String, Vec<Value>>::new();
        for (_, share) in shares {
            for key in share.try_iter().into_iter().flatten() {
                lists.entry(key.to_string()).or_default().extend(share.get_item(&key));
            }
        }
        let _ = self.released.set(Release { at_us, shared: Value::from_pairs(lists) });
    }

    pub(crate) async fn wait(&self) -> &Release {
        self.released.wait().await
    }

    pub(crate) fn release(&self) -> Option<&Release> {
        self.released.get()
    }
}
