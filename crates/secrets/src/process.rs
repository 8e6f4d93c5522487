//! The private values of every plan that this process has made. Everything that is printed or
//! stored is masked with them as a last step, wherever it came from.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Weak};

use indexmap::IndexSet;

use super::cells::{Cells, each_cell};
use super::env::{Env, each_variable};
use super::masker::{Masker, Source};
use super::names::SHORTEST;
use super::{Private, results};
use chatstorm_core::result::Results;

#[derive(Default)]
struct Known {
    environments: Vec<Arc<Env>>,
    values: IndexSet<String>,
    tables: Vec<Weak<dyn Cells>>,
    /// The credentials that the users of the latest run saved.
    saved: Vec<String>,
}

fn known() -> MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

pub(super) fn add_settings(env: &Arc<Env>, values: &[String], tables: &[Arc<dyn Cells>]) {
    let known = &mut *known();
    // An environment that nothing else refers to belongs to a plan that no longer exists.
    known.environments.retain(|old| !Arc::ptr_eq(old, env) && Arc::strong_count(old) > 1);
    known.environments.push(env.clone());
    known.values.extend(values.iter().cloned());
    for table in tables.iter().map(Arc::downgrade) {
        known.tables.retain(|old| !old.ptr_eq(&table) && old.strong_count() > 0);
        known.tables.push(table);
    }
}

pub(super) fn set_saved(saved: &[String]) {
    let credentials = saved.iter().filter(|value| Private::unpacked(value).is_credential);
    known().saved = credentials.cloned().collect();
}

impl Known {
    /// Visits the private values of the plans. A short value with an ordinary name is skipped,
    /// because a match is more likely just a word or a number.
    fn each_setting(&self, each: &mut dyn FnMut(Private)) {
        let mut offer = |value: Private| {
            if value.text.len() >= if value.is_credential { SHORTEST } else { 2 * SHORTEST } {
                each(value);
            }
        };
        self.environments.iter().for_each(|env| each_variable(env, &mut offer));
        self.values.iter().for_each(|value| offer(Private::credential(value)));
    }

    fn each(&self, each: &mut dyn FnMut(Private)) {
        self.each_setting(each);
        let mut offer = |value: Private| {
            if value.text.len() >= SHORTEST {
                each(value);
            }
        };
        self.tables
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|it| each_cell(&it, true, &mut offer));
        self.saved.iter().for_each(|value| offer(Private::credential(value)));
    }
}

/// Masks text that is about to be printed: errors, warnings and progress.
pub fn mask_printed(text: &str) -> String {
    let known = known();
    Masker { values: &|each| known.each_setting(each), source: Source::Own, public: &[] }.mask(text)
}

/// Masks a name that arose during the latest run, such as a scraped label.
pub fn mask_name(text: &str) -> String {
    let known = known();
    Masker { values: &|each| known.each(each), source: Source::Own, public: &[] }.mask(text)
}

/// Masks a result that is about to be stored or shown.
pub fn mask_results(results: &mut Results) {
    let known = known();
    results::mask_results(results, &|each| known.each_setting(each));
}
