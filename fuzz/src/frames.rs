//! The ways of looking into a frame, and masking what is quoted from one.

use std::io::Write;

use chatstorm_audit::{Stamp, Stamper};
use chatstorm_frame::{Decode, Frame, Pattern, Unwrapper, json};
use chatstorm_secrets::mask;
use serde_json::Value;

use crate::mutate::{Cost, fuzz};

const OBJECT: &str = r#"{"a":{"b":[1,2.5,null]},"t\u0065xt":"say \"é\"","n":"7","l":[{"id":1}]}"#;

#[test]
fn json_read_in_place_agrees_with_its_tree() {
    let read = |text: &str| serde_json::from_str::<Value>(text).ok();
    fuzz(Cost::Small, &[OBJECT, r#"["a",{"b":1},[2]]"#, r#""a\\\"b\n""#, "-12"], |input| {
        let text = input.text();
        let (items, string) = (json::items(&text), json::text(&text));
        let (count, rest) = (json::count(&text), json::after_string(&text));
        let _ = json::field(&text, "a");
        match read(&text) {
            Some(Value::Object(fields)) => {
                for (name, value) in &fields {
                    assert_eq!(json::field(&text, name).and_then(read).as_ref(), Some(value));
                }
                let pattern = Pattern::new(Value::Object(fields)).unwrap();
                assert!(pattern.matches(&Frame::bare(text.as_bytes())));
            }
            Some(Value::Array(all)) => {
                assert_eq!(items.unwrap().into_iter().filter_map(read).collect::<Vec<_>>(), all);
            }
            Some(Value::String(whole)) => {
                assert_eq!(string.unwrap(), whole);
                assert!(rest.is_none_or(|rest| rest.trim().is_empty()));
            }
            Some(Value::Number(number)) if number.is_i64() && text.trim() == text => {
                assert_eq!(count, number.as_i64());
            }
            _ => {}
        }
    });
}

#[test]
fn only_stamps_that_were_written_are_found_however_they_are_wrapped() {
    // Like a run's, and not so small that a body of zeros could cancel it in the check.
    let stamper = Stamper::new(0x5ca1_ab1e_d00d_f00d);
    let stamps =
        [0, 1].map(|number| Stamp { stream: 2, number, sender: 3, device: 0, back: 0, due_us: 4 });
    let plain = format!("{} and {}", stamper.write(&stamps[0]), stamper.write(&stamps[1]));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(plain.as_bytes()).unwrap();
    let (gzip, base64) = (gzip.finish().unwrap(), data_encoding::BASE64);
    let inside = format!(r#"["{}","x {}"]"#, base64.encode(&gzip), base64.encode(plain.as_bytes()));
    fuzz(Cost::Small, &[plain.as_bytes(), &gzip, inside.as_bytes()], |input| {
        let parts = Decode::named().flat_map(|(_, it)| Unwrapper::new(it).parts(&input.bytes));
        for bytes in parts.chain([input.bytes.clone()]) {
            stamper.find(&bytes, |stamp| assert!(stamps.contains(&stamp), "{stamp:?}"));
        }
    });
}

#[test]
fn a_known_secret_never_survives_masking() {
    let good = [
        r#"ws://ann:pw@h/?token=t1&a=é-s3cret {"password": "a\"b", "x": "é-s3cret"} Bearer abcdefghi"#,
    ];
    mask("the patterns are compiled at the first call", []);
    fuzz(Cost::Small, &good, |input| {
        assert!(!mask(&input.text(), ["é-s3cret"]).contains("é-s3cret"))
    });
}
