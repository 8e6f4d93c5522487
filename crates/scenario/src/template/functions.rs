//! The functions and filters that templates can call.

use std::sync::LazyLock;

use minijinja::value::Kwargs;
use minijinja::{Environment, Error, State, UndefinedBehavior, Value};
use percent_encoding::percent_encode;
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Pareto, Zipf};

use super::arguments::{read, refuse};
use super::expression::SCOPE;
use super::{badges, digests, from_json, identifiers, integer, jwt, text_of};
use crate::{DELIVERY, units};
use chatstorm_secrets::URL_UNSAFE;

/// Functions that give another value at each call, and so cannot be worked out before the run.
pub(crate) const VARYING: [&str; 11] = [
    "stamp", "random", "choice", "zipf", "pareto", "text", "uuid", "now", "now_ms", "now_iso",
    "jwt",
];
const MAX_TEXT_BYTES: u64 = 64 << 20;

pub(crate) static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_debug(false);
    environment.add_function("stamp", stamp);
    environment.add_function("random", random);
    environment.add_function("choice", choice);
    environment.add_function("zipf", zipf);
    environment.add_function("pareto", pareto);
    environment.add_function("text", text);
    environment.add_function("seconds", seconds);
    environment.add_function("wrong_badges", badges::wrong_badges);
    environment.add_filter("int", int);
    environment.add_filter("hex", |value: &Value| {
        digests::bytes_of(value).map(|bytes| data_encoding::HEXLOWER.encode(&bytes))
    });
    environment.add_function("uuid", identifiers::uuid);
    environment.add_function("now", identifiers::now);
    environment.add_function("now_ms", identifiers::now_ms);
    environment.add_function("now_iso", identifiers::now_iso);
    environment.add_function("jwt", jwt::jwt);
    environment.add_filter("b64encode", digests::b64encode);
    environment.add_filter("b64decode", digests::b64decode);
    environment.add_filter("fromjson", fromjson);
    environment.add_filter("md5", digests::md5);
    environment.add_filter("hmac", digests::hmac);
    for (name, algorithm) in digests::HASHES {
        environment.add_filter(name, move |value: &Value, options: Kwargs| {
            digests::hash(algorithm, value, &options)
        });
    }
    // Marked safe, so that a URL does not encode it again.
    environment.add_filter("urlencode", |value: &Value| {
        let encode = |bytes: &[u8]| percent_encode(bytes, URL_UNSAFE).to_string();
        digests::bytes_of(value).map(|bytes| Value::from_safe_string(encode(&bytes)))
    });
    environment
});

/// Replaces Jinja's `int` filter, which would round an integer of over 127 bits.
fn int(
    state: &State,
    value: &Value,
    default: Option<Value>,
    base: Option<u32>,
    options: Kwargs,
) -> Result<Value, Error> {
    const LONGEST_DIGITS: usize = 38;
    let text = text_of(value);
    if text.len() > LONGEST_DIGITS
        && base.is_none()
        && !options.has("base")
        && let Some(long) = integer(&text)
    {
        return Ok(long);
    }
    minijinja::filters::int(state, value, default, base, options)
}

fn fromjson(value: &Value) -> Result<Value, Error> {
    let bytes = digests::bytes_of(value)?;
    str::from_utf8(&bytes).ok().and_then(from_json).ok_or_else(|| refuse("this is not JSON"))
}

fn draw<T>(from: impl FnOnce(&mut Xoshiro256PlusPlus) -> T) -> Result<T, Error> {
    SCOPE
        .with(|scope| scope.random().map(|mut random| from(&mut random)))
        .ok_or_else(|| refuse("only a user's steps can draw at random"))
}

fn stamp(channel: &Value, options: Kwargs) -> Result<Value, Error> {
    let kind = options.get::<Option<&str>>("kind")?.unwrap_or(DELIVERY);
    options.assert_all_used()?;
    if channel.is_undefined() {
        return Err(refuse("the channel is undefined"));
    }
    SCOPE.with(|scope| scope.stamp(&text_of(channel), kind)).map_err(refuse)
}

fn random(first: i64, second: Option<i64>) -> Result<i64, Error> {
    let range = second.map_or(0..first, |end| first..end);
    if range.is_empty() {
        return Err(refuse("the range is empty"));
    }
    draw(|random| random.random_range(range))
}

fn length(list: &Value) -> Result<usize, Error> {
    list.len().filter(|length| *length > 0).ok_or_else(|| refuse("there is nothing to choose from"))
}

fn choice(list: &Value) -> Result<Value, Error> {
    let length = length(list)?;
    list.get_item_by_index(draw(|random| random.random_range(0..length))?)
}

fn zipf(among: &Value, exponent: Option<f64>, options: Kwargs) -> Result<Value, Error> {
    let exponent = options.get::<Option<f64>>("s")?.or(exponent).unwrap_or(1.0);
    options.assert_all_used()?;
    let size = if among.is_number() { read(among, units::count)? as usize } else { length(among)? };
    let ranks = Zipf::new(size as f64, exponent).map_err(refuse)?;
    let index = draw(|random| random.sample(ranks))? as usize - 1;
    if among.is_number() { Ok(index.into()) } else { among.get_item_by_index(index) }
}

fn pareto(min: f64, alpha: f64, max: Option<f64>) -> Result<u64, Error> {
    let sizes = Pareto::new(min, alpha).map_err(refuse)?;
    Ok(draw(|random| random.sample(sizes))?.min(max.unwrap_or(f64::MAX)) as u64)
}

fn text(size: &Value) -> Result<String, Error> {
    const LETTERS: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz      ";
    let size = read(size, units::size)?;
    if size > MAX_TEXT_BYTES {
        return Err(refuse("text is limited to 64 MiB; upload more with `random_bytes`"));
    }
    let mut bytes = vec![0u8; size as usize];
    draw(|random| random.fill(&mut bytes[..]))?;
    bytes.iter_mut().for_each(|byte| *byte = LETTERS[usize::from(*byte) % LETTERS.len()]);
    Ok(String::from_utf8(bytes).expect("ASCII"))
}

fn seconds(duration: &Value) -> Result<f64, Error> {
    Ok(read(duration, units::duration)? as f64 / 1e6)
}
