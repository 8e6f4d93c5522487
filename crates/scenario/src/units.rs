//! Counts, durations, rates and sizes as people write them.

use std::sync::{Arc, LazyLock};

use minijinja::Value;
use minijinja::value::ValueKind;
use regex::Regex;

use super::value::{self, text_of, to_json};
use super::yaml::is_ambiguous_number;
use chatstorm_frame::{JsonPath, Pattern};

/// Reads a value, or says what it should have looked like.
pub type Reader<T> = fn(&Value) -> Result<T, &'static str>;

/// The longest duration, ten years, which keeps every sum of times far from overflow.
const MAX_US: f64 = 3.2e14;

/// Parses a number, with or without thousands separators. Groups must have three digits:
/// `1_0001_000` is refused, as it is most likely the text `1_000` repeated by a template's `* 2`.
fn number(text: &str) -> Option<f64> {
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[1-9][0-9]{0,2}([,_'’ \u{a0}\u{202f}][0-9]{3})+$").expect("valid")
    });
    let text = Some(text.trim()).filter(|text| !is_ambiguous_number(text))?;
    let grouped =
        || GROUPED.is_match(text).then(|| text.replace(|it: char| !it.is_ascii_digit(), ""));
    text.parse().ok().or_else(|| grouped()?.parse().ok())
}

pub fn count(value: &Value) -> Result<u64, &'static str> {
    let whole = number(&text_of(value)).filter(|n| n.fract() == 0.0 && (0.0..1e15).contains(n));
    whole.map(|n| n as u64).ok_or("a whole number, such as 1000")
}

pub fn integer(value: &Value) -> Result<i64, &'static str> {
    text_of(value).trim().parse().map_err(|_| "a whole number, such as 1000")
}

pub fn figure(value: &Value) -> Result<f64, &'static str> {
    let number = text_of(value).trim().parse().ok().filter(|it: &f64| it.abs() < 1e300);
    number.or((value.kind() == ValueKind::Bool).then(|| value.is_true().into())).ok_or("a number")
}

pub fn json_path(value: &Value) -> Result<Arc<JsonPath>, &'static str> {
    JsonPath::parse(&text_of(value)).map(Arc::new).map_err(|_| "a JSON path, such as `$.total`")
}

pub fn weight(value: &Value) -> Result<f64, &'static str> {
    let number = text_of(value).trim().trim_end_matches('%').parse::<f64>().ok();
    number.filter(|n| (0.0..1e15).contains(n)).ok_or("a number from 0 up")
}

pub fn flag(value: &Value) -> Result<bool, &'static str> {
    match text_of(value).to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err("true or false"),
    }
}

pub fn text(value: &Value) -> Result<String, &'static str> {
    match value.kind() {
        ValueKind::String | ValueKind::Number | ValueKind::Bool => Ok(text_of(value).into_owned()),
        _ if value::integer(&text_of(value)).is_some() => Ok(value.to_string()),
        _ => Err("text"),
    }
}

/// A leading decimal number, and the rest.
fn split_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..end].parse().ok()?, text[end..].trim()))
}

fn parse_duration(text: &str) -> Option<u64> {
    // Lower case also keeps `5M` from meaning five months.
    let text = text.trim().to_lowercase().replace(['µ', 'μ'], "u");
    let of = |text: &str| humantime::parse_duration(text).ok().map(|time| time.as_secs_f64() * 1e6);
    // humantime refuses a fraction finer than a nanosecond, which a computed `{{ 10 / 3 }}s` has.
    let fractional =
        || split_number(&text).and_then(|(n, unit)| Some(n * of(&format!("1{unit}"))?));
    of(&text).or_else(fractional).filter(|us| *us <= MAX_US).map(|us| us.round() as u64)
}

/// Reads a duration, in microseconds.
pub fn duration(value: &Value) -> Result<u64, &'static str> {
    parse_duration(&text_of(value)).ok_or("a duration with its unit, such as 250ms, 2s or 1m 30s")
}

pub fn interval(value: &Value) -> Result<u64, &'static str> {
    duration(value)
        .ok()
        .filter(|us| *us > 0)
        .ok_or("a duration above zero, with its unit, such as 250ms or 2s")
}

/// `1s..3s`, or one duration for both ends.
pub fn duration_range(value: &Value) -> Result<(u64, u64), &'static str> {
    let text = text_of(value);
    let (low, high) = text.split_once("..").unwrap_or((&text, &text));
    let range = parse_duration(low).zip(parse_duration(high)).filter(|(low, high)| low <= high);
    range.ok_or("a duration such as 2s, or a range from short to long such as 1s..3s")
}

/// Reads a rate such as `500/s`, `30/min` or `5/100ms`, as events per second.
pub fn rate(value: &Value) -> Result<f64, &'static str> {
    let parse = |text: &str| {
        let (events, per) = text.split_once('/')?;
        let per = parse_duration(per).or_else(|| parse_duration(&format!("1{}", per.trim())))?;
        Some(number(events)? * 1e6 / per as f64)
    };
    let rate = parse(&text_of(value)).filter(|rate| (0.0..1e9).contains(rate));
    rate.ok_or("a rate, such as 500/s or 30/min")
}

pub fn size(value: &Value) -> Result<u64, &'static str> {
    let parse = |text: &str| {
        let (number, unit) = split_number(text.trim())?;
        let units = [("b", 1e0), ("", 1e0), ("kb", 1e3), ("mb", 1e6), ("gb", 1e9)];
        let binary = [("kib", 1024.0), ("mib", 1048576.0), ("gib", 1073741824.0)];
        let (_, bytes) =
            units.iter().chain(&binary).find(|(name, _)| unit.eq_ignore_ascii_case(name))?;
        Some((number * bytes) as u64)
    };
    parse(&text_of(value)).ok_or("a size, such as 500KB or 32MiB")
}

pub fn pattern(value: &Value) -> Result<Arc<Pattern>, &'static str> {
    let written = match to_json(value) {
        written if written.is_object() || written.is_array() => written,
        _ => text(value).ok().into(),
    };
    Pattern::new(written).map(Arc::new)
}

/// One name or a list of them.
pub fn names(value: &Value) -> Result<Vec<String>, &'static str> {
    let names = match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => list(value)?.iter().map(text).collect(),
        _ => text(value).map(|name| vec![name]),
    };
    names.map_err(|_| "a name or a list of names")
}

pub fn list(value: &Value) -> Result<Vec<Value>, &'static str> {
    let is_list = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable);
    value.try_iter().ok().filter(|_| is_list).map(Iterator::collect).ok_or("a list")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (text, us) in [
            ("250ms", 250_000),
            ("1.5 s", 1_500_000),
            ("2S", 2_000_000),
            ("5M", 300_000_000),
            ("1m30s", 90_000_000),
            ("3.3333333333333335s", 3_333_333),
            ("40µs", 40),
            ("0", 0),
        ] {
            assert_eq!(duration(&text.into()), Ok(us), "{text}");
        }
        for text in ["5", "-1s", "soon", "", "9999999y"] {
            assert!(duration(&text.into()).is_err(), "{text}");
        }
    }

    #[test]
    fn rates_ranges_sizes_and_counts() {
        assert_eq!(
            ["500/s", "30 / min", "5/100ms"].map(|t| rate(&t.into())),
            [Ok(500.0), Ok(0.5), Ok(50.0)]
        );
        assert!(rate(&"500".into()).is_err() && rate(&"5/0s".into()).is_err());
        assert_eq!(duration_range(&"1s .. 3s".into()), Ok((1_000_000, 3_000_000)));
        assert!(duration_range(&"3s..1s".into()).is_err());
        assert_eq!(
            ["2KB", "1.5 MiB", "7"].map(|t| size(&t.into())),
            [Ok(2000), Ok(1_572_864), Ok(7)]
        );
        assert_eq!(count(&Value::from(5.0)), Ok(5));
        assert_eq!(["1,200", "1 200", "1_200"].map(|t| count(&t.into())), [Ok(1200); 3]);
        assert_eq!(rate(&"1,200/s".into()), Ok(1200.0));
        assert!(
            ["1,5", "1.000", "1.200", "-1", "1_0001_000"]
                .iter()
                .all(|t| count(&(*t).into()).is_err())
        );
    }
}
