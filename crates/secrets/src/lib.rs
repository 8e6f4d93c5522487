//! Keeps passwords, tokens and other private values out of results.
//!
//! Text is masked in three places, because each knows different values. All three use [`masker`]:
//!
//! - A user masks its own saved values and cookies in an example, while it still has them.
//! - [`Secrets::mask_run`] masks a whole run as the engine finishes it.
//! - [`mask_results`] and [`mask_printed`] mask what is about to be stored or printed.

mod cells;
mod env;
mod index;
mod known;
mod looks;
mod masker;
mod names;
mod private;
mod process;
mod readings;
mod results;

pub use self::cells::Cells;
pub use self::env::Env;
pub use self::known::{Secrets, in_url};
pub use self::looks::{blank_credentials, typed_credentials};
use self::masker::{Masker, Source};
use self::names::SHORTEST;
pub use self::names::{is_secret_name, looks_random};
pub use self::private::{Private, values_in};
pub use self::process::{mask_name, mask_printed, mask_results};

pub const MASK: &str = "***";

/// The characters that are percent-encoded when a value is written into a URL.
pub const URL_UNSAFE: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Hides each of `values`, which may be [packed](Private::packed), in text from a server, and
/// anything that looks like a credential whether or not the run knew it.
pub fn mask<'a>(text: &str, values: impl IntoIterator<Item = &'a str>) -> String {
    let all: Vec<Private> = values.into_iter().map(Private::unpacked).collect();
    let values = |each: &mut dyn FnMut(Private)| all.iter().copied().for_each(each);
    Masker { values: &values, source: Source::Server, public: &[] }.mask(text)
}

/// Masks the output of an external program, which inherits every environment variable. A short
/// value with an ordinary name is left alone, because it is more likely just a word of the output.
pub fn mask_environment(text: &str) -> String {
    let all = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let private = all.filter_map(|(name, value)| {
        let is_credential = is_secret_name(&name);
        let shortest = if is_credential { SHORTEST } else { 2 * SHORTEST };
        (value.len() >= shortest).then(|| Private { text: &value, is_credential }.packed())
    });
    mask(text, private.collect::<Vec<_>>().iter().map(String::as_str))
}

#[cfg(test)]
mod tests;
