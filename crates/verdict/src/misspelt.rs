//! Suggests a correction when a rule names a figure that the scenario does not have.

use indexmap::IndexSet;

use super::Catalog;
use super::catalog::{after, without_stored_parts};
use super::syntax::UNITS;
use super::term::{Statistic, Term};
use chatstorm_support::suggest::nearest;

const OTHERS_WORDS: [(&str, &str); 4] =
    [(".avg", ".mean"), (".average", ".mean"), (".med", ".p50"), (".median", ".p50")];

impl Catalog {
    pub(super) fn mend(&self, name: &str) -> String {
        let variant = self.variants.iter().find(|variant| after(name, variant).is_some());
        let figure = variant.and_then(|variant| after(name, variant)).unwrap_or(name);
        let minus_after_figure = |(at, _)| self.find_in_any_variant(&name[..at]).is_some();
        if name.match_indices('-').any(minus_after_figure) {
            return "put spaces around a minus sign, since names may hold hyphens".to_owned();
        }
        if name.starts_with(|c: char| c.is_ascii_digit()) && self.nearest(name).is_none() {
            return format!("if it is a number, {UNITS}");
        }
        if figure.starts_with("delivery.") && !self.kinds.iter().any(|kind| kind == "delivery") {
            return "`delivery` measures stamps: send `{{ stamp(\"room\") }}` in a message"
                .to_owned();
        }
        if let Some(known) = self.nearest(name) {
            return format!("did you mean `{known}`?");
        }
        let start = |term: Term| term.name.rsplit_once('.').map(|(start, _)| start.to_owned());
        let starts: IndexSet<String> = self.terms().into_iter().filter_map(start).collect();
        format!("its figures start with {}", Vec::from_iter(starts).join(", "))
    }

    fn nearest(&self, name: &str) -> Option<String> {
        let name = without_stored_parts(name).0;
        let in_our_words = |(theirs, ours)| Some(format!("{}{ours}", name.strip_suffix(theirs)?));
        let name = &OTHERS_WORDS.into_iter().find_map(in_our_words).unwrap_or(name.to_owned());
        let mut plain: Vec<String> = self.terms().into_iter().map(|term| term.name).collect();
        // Offer the requested percentile of every latency, so that the suggestion corrects the
        // latency's name and keeps the percentile.
        let percentile = name.rfind(".p").map(|at| &name[at + 1..]);
        if let Some(word) = percentile.filter(|word| Statistic::percentile(word).is_some()) {
            plain.extend(self.latencies.iter().map(|latency| format!("{latency}.{word}")));
            plain.extend(self.recorded.iter().map(|name| format!("recorded.{name}.{word}")));
        }
        plain.sort_by_key(|known| !known.starts_with("delivery."));
        // `votes.sent` and `frames_in` lack only their first segment.
        let ending = format!(".{name}");
        if let Some(whole) = plain.iter().find(|known| known.ends_with(&ending)) {
            return Some(whole.clone());
        }
        let with_variant = |variant| plain.iter().map(move |name| format!("{variant}.{name}"));
        let qualified: Vec<String> = self.variants.iter().flat_map(with_variant).collect();
        nearest(name, plain.iter().chain(&qualified).map(String::as_str)).map(str::to_owned)
    }
}
