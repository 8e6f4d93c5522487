//! A place where users of any group and any worker wait for each other.

use std::sync::Mutex;

use indexmap::IndexMap;
use minijinja::Value;
use tokio::sync::SetOnce;

pub struct Barrier {
    /// How many users are still to come, and what those who came have shared, by user id.
    gathering: Mutex<(u64, Vec<(u32, Value)>)>,
    released: SetOnce<Release>,
}

pub struct Release {
    pub at_us: u64,
    /// For each key that users shared, the list of their values.
    pub shared: Value,
}

impl Barrier {
    pub fn new(users: u64) -> Self {
        Self { gathering: Mutex::new((users, Vec::new())), released: SetOnce::new() }
    }

    /// One user has come, or has failed and never will.
    pub fn count(&self, share: Option<(u32, Value)>, now_us: u64) {
        let (missing, shares) = &mut *self.gathering.lock().expect("never poisoned");
        shares.extend(share);
        *missing -= 1;
        if *missing > 0 {
            return;
        }
        shares.sort_by_key(|(user, _)| *user);
        let mut lists = IndexMap::<String, Vec<Value>>::new();
        for (_, share) in std::mem::take(shares) {
            for key in share.try_iter().into_iter().flatten() {
                lists.entry(key.to_string()).or_default().extend(share.get_item(&key));
            }
        }
        let _ = self.released.set(Release { at_us: now_us, shared: Value::from_pairs(lists) });
    }

    pub async fn wait(&self) -> &Release {
        self.released.wait().await
    }

    pub fn release(&self) -> Option<&Release> {
        self.released.get()
    }
}
