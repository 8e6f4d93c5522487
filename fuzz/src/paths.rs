//! JSONPath against another implementation of the standard, and its memory on a large frame.

use chatstorm_frame::JsonPath;
use chatstorm_scenario::template::{Packed, from_json, to_json};
use serde_json::Value;

use crate::memory::peak_bytes;
use crate::mutate::{Cost, fuzz};

/// No list has a `1.0` in it: the other takes `[1]` and `[1.0]` to differ, and the standard does not.
const DOCUMENT: &str = r#"{ "me": 2, "é's": [ ], "l": [ {"id":1,"t":"ab","k":[1,{"a":2}]}, {"id":2.0,"t":"b\n","k":[1, {"a": 2}]},
    {"id":-3,"t":null}, 4, "five", [0, 1, 2, 3, 4, 5], true ] }"#;

#[test]
fn every_kind_of_path_agrees_with_another_implementation() {
    let tree: Value = serde_json::from_str(DOCUMENT).unwrap();
    let good = [
        "$.l[0].k[-1].a",
        r#"$['é\'s', "m\u0065", *]"#,
        "$.l[5][1:5:2, ::-1, -2:, 4:0:-3, :0, -9:9, ::0]",
        "$..[0, -1]",
        "$..*",
        "$.l[?@.id == $.me || !(@.id >= -3 && @.t != null)].id",
        "$.l[?@.k == $.l[0].k && @.no == @.none && @.id <= 1e0]",
        "$.l[?length(@) > 3 || count(@..*) == 2 || value(@..a) < 3]",
        "$.l[?match(@.t, 'a.') || !search(@.t, $.l[0].t) && @.t < 'c']",
        "$..[?@[?@ == 2]]",
    ];
    for path in good {
        assert!(!JsonPath::parse(path).unwrap().select(DOCUMENT).is_empty(), "{path}");
    }
    fuzz(Cost::Large, &good, |input| {
        let ours = JsonPath::parse(&input.text());
        // The other would take for ever over what is past the limits.
        if ours.as_ref().is_err_and(|why| why.contains("it has over")) {
            return;
        }
        // The other panics at a `\u` that is cut short.
        let text = input.text();
        let theirs = std::panic::catch_unwind(|| serde_json_path::JsonPath::parse(&text));
        let Ok(Ok(theirs)) = theirs else { return };
        let path = ours.unwrap();
        let ours = path.select(DOCUMENT);
        assert!(!path.is_singular() || ours.len() <= 1);
        let ours: Vec<Value> = ours.iter().map(|it| it.parse().unwrap()).collect();
        assert_eq!(Vec::from_iter(&ours), theirs.query(&tree).all());
    });
}

#[test]
fn no_kind_of_path_holds_more_than_a_few_times_the_frame() {
    let objects = format!("[{}{{\"a\":2}}]", "{\"a\":1},".repeat(100_000));
    let numbers = format!("[{}2]", "1,".repeat(400_000));
    let fields = (0..80_000).map(|key| format!("\"{key}\":[],")).collect::<String>();
    for frame in [objects, numbers, format!("{{\"in\":{{{fields}\"a\":2}}}}")] {
        for path in [
            "$",
            "$[0].a",
            "$[-1]",
            "$[*]",
            "$..a",
            "$[::-1]",
            "$[?@.a < $[-1].a]",
            "$..[?count(@.*) > 0]",
        ] {
            let parsed = JsonPath::parse(path).unwrap();
            let found = peak_bytes(|| _ = parsed.last(&frame));
            let saved = peak_bytes(|| _ = Packed::selected(&parsed, &frame).unwrap());
            assert!(
                found <= 3 * frame.len() && saved <= 7 * frame.len(),
                "{path}: {found}, {saved}"
            );
        }
    }
}

#[test]
fn a_large_saved_value_reads_like_a_small_one() {
    let rooms =
        (0..30_000).map(|id| (format!("r\"{}", 29_999 - id), serde_json::json!({ "id": id })));
    let tree = serde_json::json!({ "rooms": Value::from_iter(rooms), "ids": Vec::from_iter(0..70_000), "n": 1 });
    let value = from_json(&tree.to_string()).unwrap();
    let [ours, theirs] = [&to_json(&value), &tree].map(Value::to_string);
    assert!(ours == theirs);
    let (rooms, ids) = (value.get_attr("rooms").unwrap(), value.get_attr("ids").unwrap());
    assert_eq!(rooms.get_attr("r\"0").unwrap().get_attr("id").unwrap().as_usize(), Some(29_999));
    assert!(rooms.get_attr("none").unwrap().is_undefined());
    assert_eq!((rooms.len(), ids.len()), (Some(30_000), Some(70_000)));
    assert_eq!(ids.get_item(&(-1).into()).unwrap().as_usize(), Some(69_999));
}
