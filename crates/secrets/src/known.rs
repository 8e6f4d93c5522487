//! Holds the private values that a plan knows of before it runs, and masks them in texts and in the
//! finished run.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use url::Url;

use super::cells::{Cells, each_cell};
use super::env::{Env, each_variable};
use super::looks::typed_credentials;
use super::masker::{Masker, Source};
use super::names::{SHORTEST, looks_random};
use super::{Private, process, results};
use chatstorm_core::result::Run;

#[derive(Clone, Debug, Default)]
pub struct Secrets {
    pub env: Arc<Env>,
    /// The credentials in params, steps and targets.
    values: Vec<String>,
    tables: Vec<Arc<dyn Cells>>,
}

impl Secrets {
    /// Also registers the values with the process, so that they are masked in everything it prints
    /// or stores.
    pub fn new(env: &Arc<Env>, values: Vec<String>, tables: Vec<Arc<dyn Cells>>) -> Self {
        process::add_settings(env, &values, &tables);
        Self { env: env.clone(), values, tables }
    }

    /// Masks what the scenario and the command line hold: `env` values, secret params, passwords.
    pub fn mask_settings(&self, text: &str) -> String {
        let values = |each: &mut dyn FnMut(Private)| self.each_setting(SHORTEST, each);
        Masker { values: &values, source: Source::Own, public: &[] }.mask(text)
    }

    /// Masks text from a run, which may also hold data cells and `saved` values.
    pub fn mask(&self, text: &str, saved: &[String]) -> String {
        let values = |each: &mut dyn FnMut(Private)| self.each(saved, each);
        Masker { values: &values, source: Source::Server, public: &[] }.mask(text)
    }

    /// Like [`Self::mask`], except that a data cell is masked only if its column is named like a
    /// secret.
    pub fn mask_credentials<'a>(
        &self,
        text: &str,
        saved: impl Iterator<Item = &'a String>,
    ) -> String {
        let saved: Vec<&String> = saved.collect();
        let values = |each: &mut dyn FnMut(Private)| {
            self.each_setting(1, each);
            self.tables.iter().for_each(|table| each_cell(table, true, each));
            saved.iter().for_each(|value| each(Private::unpacked(value)));
        };
        Masker { values: &values, source: Source::Server, public: &[] }.mask(text)
    }

    /// Masks every text of a run, and shortens its examples. `saved` is what its users saved.
    pub fn mask_run(&self, run: &mut Run, saved: &[String]) {
        process::set_saved(saved);
        let settings = |each: &mut dyn FnMut(Private)| self.each_setting(SHORTEST, each);
        results::mask_run(run, &settings, &|each| self.each(saved, each));
    }

    fn each(&self, saved: &[String], each: &mut dyn FnMut(Private)) {
        self.each_setting(1, each);
        for is_credential in [true, false] {
            self.tables.iter().for_each(|table| each_cell(table, is_credential, each));
        }
        saved.iter().for_each(|value| each(Private::unpacked(value)));
    }

    fn each_setting(&self, shortest: usize, each: &mut dyn FnMut(Private)) {
        let mut offer = |value: Private| {
            if value.text.len() >= shortest && value.is_worth_masking() {
                each(value);
            }
        };
        each_variable(&self.env, &mut offer);
        self.values.iter().for_each(|value| offer(Private::credential(value)));
    }
}

/// Returns the parts of a target's URL that may be credentials: its password, or its user name if
/// it has no password, and the parts of its query and path that are named like a secret or look
/// like a token.
pub fn in_url(url: &Url) -> Vec<String> {
    const SHORTEST_IN_PATH: usize = 20;
    let segments = url.path().split('/').filter(|segment| segment.len() >= SHORTEST_IN_PATH);
    let query = url.query().unwrap_or_default().split('&');
    let query = query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let user = url.password().is_none().then(|| url.username());
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let random =
        segments.chain(query).chain(user).filter(|it| looks_random(decoded(*it).as_bytes()));
    random.chain(typed_credentials(url.as_str())).map(decoded).collect()
}
