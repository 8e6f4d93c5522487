use serde_json::json;

use super::*;
use crate::Content;

fn assert_each(frame: &Frame, cases: &[(Value, bool)]) {
    for (pattern, matches) in cases {
        assert_eq!(Pattern::new(pattern.clone()).unwrap().matches(frame), *matches, "{pattern}");
    }
}

const FRAME: &[u8] =
    br#"{"type":"s\u0061y","n":2.0,"id":9007199254740993,"by":{"a":1,"b":[true,null]},"$ref":[ ]}"#;

#[test]
fn fields_match_by_value_whatever_else_the_frame_holds() {
    let cases = [
        (json!({ "type": "say", "n": 2 }), true),
        (json!({ "by": { "b": [true, null] } }), true),
        (json!({ "id": 9007199254740993u64 }), true),
        (json!({ "id": 9007199254740992u64 }), false),
        (json!({ "n": "2" }), false),
        (json!({ "a": 1 }), false),
        (json!({ "n": {} }), false),
        (json!({ "$ref": [] }), true),
    ];
    assert_each(&Frame::bare(FRAME), &cases);
}

#[test]
fn a_list_matches_one_that_begins_so() {
    let cases = [
        (json!(["EVENT"]), true),
        (json!([{ "$any": ["OK", "EVENT"] }, 7, { "tags": [1] }]), true),
        (json!([7]), false),
        (json!(["EVENT", 7, { "tags": [1, 2, 3] }]), false),
        (json!(["EVENT", 7, { "tags": [] }]), false),
        (json!(["EVENT", 7, {}, { "$not": 1 }]), false),
    ];
    assert_each(&Frame::bare(br#"["EVENT", 7, {"tags": [1, 2]}]"#), &cases);
    assert_each(&Frame::bare(br#"{"a": "EVENT"}"#), &[(json!(["EVENT"]), false)]);
    assert_each(&Frame::bare(b"[not json"), &[(json!(["not"]), false), (json!([]), false)]);
}

#[test]
fn operators_stand_for_a_value_or_a_pattern_and_beside_fields() {
    let cases = [
        (json!({ "type": { "$not": "say" } }), false),
        (json!({ "missing": { "$not": "say" } }), true),
        (json!({ "missing": { "$regex": "" } }), false),
        (json!({ "missing": { "a": { "$not": 1 } } }), false),
        (json!({ "type": { "$regex": "^say$" }, "id": { "$regex": "993$" } }), true),
        (json!({ "n": { "$any": [1, 2], "$not": 3 } }), true),
        (json!({ "n": { "$any": [] } }), false),
        (json!({ "by": { "a": 1, "$not": { "b": [true] } } }), false),
        (json!({ "type": "say", "$not": { "by": { "a": 2 } } }), true),
        (json!({ "type": "say", "$not": "null" }), false),
        (json!({ "$any": ["absent", { "n": 2 }] }), true),
        (json!({ "$regex": r#""id":\d+"# }), true),
    ];
    assert_each(&Frame::bare(FRAME), &cases);
    let cases = [(json!({ "$not": { "a": 1 } }), true), (json!({ "$regex": "ng$" }), true)];
    assert_each(&Frame::bare(b"\xfe\xfeping"), &cases);
}

#[test]
fn operators_see_the_name_of_an_event() {
    let frame =
        Frame::wrapped(b"", |_| Some(Content { event: Some("typing".into()), json: "".into() }));
    let cases = [
        (json!({ "event": "typing" }), true),
        (json!({ "event": { "$not": "typing" } }), false),
        (json!({ "event": { "$any": ["said", "typing"] } }), true),
        (json!({ "event": { "$regex": "^typ" } }), true),
    ];
    assert_each(&frame, &cases);
}

#[test]
fn fields_and_the_operators_beside_them_hold_for_one_line() {
    let cases = [
        (json!({ "a": 1, "$not": { "b": 2 } }), true),
        (json!({ "a": 2, "$not": { "b": 2 } }), false),
        (json!({ "$not": { "b": 2 } }), false),
        (json!({ "a": { "$not": { "$any": [1, 2] } } }), false),
    ];
    assert_each(&Frame::bare(b"{\"a\":1}\n{\"a\":2,\"b\":2}"), &cases);
}

#[test]
fn a_bad_operand_is_refused_at_any_depth() {
    for (pattern, mend) in [
        (json!({ "a": [{ "$regex": "(" }] }), "`$regex` is valid"),
        (json!({ "$regex": 5 }), "text after `$regex`"),
        (json!({ "$not": { "$any": "a" } }), "a list after `$any`"),
        (json!({ "$not": null }), "text that the frame contains"),
    ] {
        assert!(Pattern::new(pattern.clone()).unwrap_err().contains(mend), "{pattern}");
    }
}
