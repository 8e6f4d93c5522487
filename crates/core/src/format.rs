//! Formats numbers and values for people to read.

use serde_json::Value;

use crate::result::{Machine, Params, Unit};

/// Three significant digits: "950 µs", "2.1 ms", "3.05 s". Past 100 s, "2 min 5 s".
pub fn duration(us: u64) -> String {
    let seconds = us.saturating_add(500_000) / 1_000_000;
    let in_two_units = |large: u64, large_unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{} {large_unit}", count(large)),
        _ => format!("{} {large_unit} {small} {small_unit}", count(large)),
    };
    match seconds {
        0..=100 => scaled(us as f64, &["µs", "ms", "s"]),
        101..3600 => in_two_units(seconds / 60, "min", seconds % 60, "s"),
        _ => in_two_units(seconds / 3600, "h", seconds % 3600 / 60, "min"),
    }
}

/// An exact count with thousands separators: "1,000,000".
pub fn count(n: u64) -> String {
    match n {
        0..1000 => n.to_string(),
        _ => format!("{},{:03}", count(n / 1000), n % 1000),
    }
}

/// In powers of 1,000: "512 B", "1.4 MB".
pub fn bytes(n: u64) -> String {
    scaled(n as f64, &["B", "KB", "MB", "GB", "TB"])
}

/// Rounds to a whole number from 100 up, and to three significant digits below that.
pub fn number(value: f64) -> String {
    if value < 0.0 {
        return format!("-{}", number(-value));
    }
    if value == 0.0 || value >= 100.0 {
        return count(value.round() as u64);
    }
    let decimals = (2.0 - value.log10().floor()).clamp(1.0, 12.0) as usize;
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

pub fn quantity(value: f64, unit: Unit) -> String {
    match unit {
        _ if value < 0.0 => format!("-{}", quantity(-value, unit)),
        Unit::Count => number(value),
        Unit::Microseconds if value < 100.0 => format!("{} µs", number(value)),
        Unit::Microseconds => duration(value.round() as u64),
        Unit::Bytes => bytes(value.round() as u64),
    }
}

/// A param's value as it would be typed: text has no quotes.
pub fn param(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// "rooms=10", if there is a sweep.
pub fn swept(sweep: Option<&str>, params: &Params) -> Option<String> {
    Some(format!("{}={}", sweep?, param(params.get(sweep?)?)))
}

/// "batched at rooms=10", or the variant alone if there is no sweep.
pub fn place(variant: &str, sweep: Option<&str>, params: &Params) -> String {
    swept(sweep, params).map_or(variant.to_owned(), |at| format!("{variant} at {at}"))
}

/// Whether a character is unsafe to print, because it could move the cursor, reorder a line or
/// break a document.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

pub fn machine(it: &Machine) -> String {
    let cores = if it.cores == 1 { "core" } else { "cores" };
    format!("{}, {} {cores}, {}, {} {}", it.cpu, it.cores, bytes(it.memory_bytes), it.os, it.arch)
}

fn scaled(value: f64, units: &[&str]) -> String {
    match units {
        [_, larger @ ..] if value >= 999.5 && !larger.is_empty() => scaled(value / 1000.0, larger),
        _ => format!("{} {}", number(value), units[0]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_round_into_the_next_unit() {
        for (us, shown) in [
            (0, "0 µs"),
            (999, "999 µs"),
            (2_100, "2.1 ms"),
            (10_000, "10 ms"),
            (99_990, "100 ms"),
            (999_700, "1 s"),
            (3_051_000, "3.05 s"),
            (119_700_000, "2 min"),
            (125_000_000, "2 min 5 s"),
            (5_400_000_000, "1 h 30 min"),
        ] {
            assert_eq!(duration(us), shown);
        }
    }

    #[test]
    fn counts_stay_exact_and_small_numbers_keep_their_digits() {
        assert_eq!(count(1_002_003), "1,002,003");
        assert_eq!(count(u64::MAX), "18,446,744,073,709,551,615");
        assert_eq!(bytes(1_400_000), "1.4 MB");
        assert_eq!(number(0.000_123_4), "0.000123");
        assert_eq!(quantity(-2500.0, Unit::Microseconds), "-2.5 ms");
    }
}
