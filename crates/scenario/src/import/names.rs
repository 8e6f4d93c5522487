//! Guesses what a value is from its name and form, and chooses names for the values that the
//! scenario saves.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::error::Position;
use crate::params::check_name;
use chatstorm_secrets::is_secret_name;

/// Two equal values of at least this length are unlikely to be equal by chance.
pub(crate) const DISTINCT: usize = 8;
const MAX_NAME: usize = 40;

macro_rules! looks_like {
    ($pattern:expr, $text:expr) => {{
        static LOOK: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("valid"));
        LOOK.is_match($text)
    }};
}
pub(super) use looks_like;

/// `room_id` for `roomId`, `Room-ID` and `room[id]`.
pub(crate) fn snake(name: &str) -> String {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[A-Z]*[a-z0-9]+|[A-Z]+").expect("valid"));
    let tail = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME))..];
    WORD.find_iter(tail).map(|word| word.as_str().to_lowercase()).collect::<Vec<_>>().join("_")
}

pub(crate) fn is_credential(name: &str, value: &str) -> bool {
    let name = &snake(name);
    let shortest = match () {
        () if looks_like!(r"^eyJ[\w-]+\.[\w-]+\.[\w-]*$", value) => 0,
        () if looks_like!(
            "(type|url|uri|count|length|limit|method|mode|required|enabled)$",
            name
        ) =>
        {
            return false;
        }
        () if looks_like!("pass(w|code|phrase)|secret|(^|_)(pass|pwd?|pin|t?otp)($|_)", name) => 1,
        () if looks_like!("token$|authorization|api_?key", name) => 4,
        () if is_secret_name(name) => DISTINCT + 4,
        () if looks_like!("[cx]srf|signature|sess|(^|_)(sig|sid)$", name) => DISTINCT + 4,
        () => return false,
    };
    value.len() >= shortest
}

/// Whether the value is an id that the page generated, so that each user must generate its own.
pub(crate) fn is_generated_id(name: &str, value: &str) -> bool {
    value.len() == 36
        && uuid::Uuid::try_parse(value).is_ok()
        && looks_like!(
            "client_(m|e|g|r)|nonce|idempoten|request|txn|transaction|temp|local|correlation|(msg|message)_id",
            &snake(name)
        )
}

/// Whether a value from a reply is distinctive enough to be recognised wherever it is sent later.
pub(crate) fn is_distinct(name: &str, value: &str) -> bool {
    let is_word = || !value.contains(|letter: char| letter.is_ascii_digit());
    value.len() >= DISTINCT
        && !value.contains(char::is_whitespace)
        && (!is_word()
            || noun(name, "").is_some()
            || is_credential(name, value)
            || value.len() > 3 * DISTINCT)
}

/// What an id or a cursor refers to: `room` for `room_id`, and also for `id` within `rooms`. Two
/// equal short values are linked only if their nouns agree.
pub(crate) fn noun(name: &str, within: &str) -> Option<String> {
    let name = snake(name);
    match name.strip_suffix("id").filter(|of| of.is_empty() || of.ends_with('_')) {
        Some("") => Some(singular(within)),
        Some(of) => Some(singular(of)),
        None if looks_like!("cursor|since|next|after", &name) => Some("cursor".into()),
        None => {
            (is_secret_name(&name) || looks_like!("version|revision|nonce", &name)).then_some(name)
        }
    }
}

pub(crate) fn singular(name: &str) -> String {
    snake(name).trim_end_matches('s').to_owned()
}

/// Makes up names, never the same one twice.
#[derive(Default)]
pub(crate) struct Namer {
    taken: HashSet<String>,
    uses: HashMap<String, u64>,
}

impl Namer {
    pub(crate) fn fresh(&mut self, wish: &str) -> String {
        let mut base = snake(wish);
        let is_word_of_jinja = looks_like!(
            "^(|and|or|not|in|is|if|else|true|false|none|self|loop|users|ramp)$",
            &base
        );
        if is_word_of_jinja || check_name(&base, Position::default()).is_err() {
            base = format!("the_{}", if base.is_empty() { "value" } else { &base });
        }
        let uses = self.uses.entry(base.clone()).or_default();
        loop {
            *uses += 1;
            let name = if *uses == 1 { base.clone() } else { format!("{base}_{uses}") };
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}
