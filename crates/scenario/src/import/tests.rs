use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::step::{Message, Operation};
use crate::template::NoUser;
use crate::{Choices, Scenario};

const START_MS: i64 = 1_800_000_000_000;

fn pairs(fields: Value) -> Value {
    let fields = fields.as_object().unwrap().iter();
    fields.map(|(name, value)| json!({ "name": name, "value": value })).collect()
}

/// `line` is a method and a URL, and `more` has other fields by their paths.
fn entry(at_ms: i64, line: &str, more: Value) -> Value {
    let (method, url) = line.split_once(' ').unwrap();
    let mut entry = json!({
        "startedDateTime": jiff::Timestamp::from_millisecond(START_MS + at_ms).unwrap().to_string(),
        "request": { "method": method, "url": url },
    });
    for (path, value) in more.as_object().unwrap() {
        let field = path.split('/').fold(&mut entry, |parent, name| &mut parent[name]);
        *field = if path.ends_with("headers") { pairs(value.clone()) } else { value.clone() };
    }
    entry
}

/// A frame's text starts with `>` if it was sent, and with `<` if it was received.
fn socket(at_ms: i64, url: &str, frames: &[(i64, &str)]) -> Value {
    let frame = |(at_ms, text): &(i64, &str)| {
        let direction = if text.starts_with('>') { "send" } else { "receive" };
        let time = (START_MS + at_ms) as f64 / 1e3;
        json!({ "type": direction, "time": time, "opcode": 1, "data": &text[1..] })
    };
    let frames: Value = frames.iter().map(frame).collect();
    entry(at_ms, &format!(" {url}"), json!({ "response/status": 0, "_webSocketMessages": frames }))
}

fn exchange(at_ms: i64, line: &str, body: &str, reply: &str) -> Value {
    entry(at_ms, line, json!({ "request/postData/text": body, "response/content/text": reply }))
}

fn imported(entries: &[Value]) -> Imported {
    convert(&json!({ "log": { "entries": entries } }).to_string(), "visit", &[]).unwrap()
}

/// The steps' lines, without the names of latencies. The scenario must be valid.
fn steps(entries: &[Value]) -> Vec<String> {
    let scenario = imported(entries).scenario;
    let variables = regex::Regex::new(r"env\.CHAT_\w+").unwrap();
    let planned = Scenario::from_text("visit", variables.replace_all(&scenario, "user.id"));
    planned.plan(&Choices::default()).unwrap_or_else(|error| panic!("{scenario}\n{error}"));
    let lines = scenario.split_once("steps:\n").unwrap().1.lines().map(str::trim);
    lines.filter(|line| !line.starts_with("name:")).map(str::to_owned).collect()
}

#[test]
fn a_socket_with_an_empty_method_is_a_connection_and_its_pauses_are_waits() {
    let frames = [(5, ">hi"), (10, "<noise"), (1500, r#">{"a":1}"#), (1800, "<bye")];
    assert_eq!(
        steps(&[socket(0, "ws://h/chat", &frames)]),
        ["- connect: /chat", "- send: hi", "- wait: 1.5s", "- send: { a: 1 }", "- wait: 300ms"]
    );
}

#[test]
fn files_preflights_failures_and_other_sites_are_left_out() {
    let entries = [
        entry(0, "GET https://app.shop.co.uk/", json!({ "_resourceType": "document" })),
        entry(1, "GET https://app.shop.co.uk/a.js?v=1", json!({})),
        entry(
            2,
            "GET https://app.shop.co.uk/face",
            json!({ "response/content/mimeType": "image/png" }),
        ),
        entry(3, "GET data:text/plain,x", json!({})),
        entry(4, "POST https://stats.co.uk/hit", json!({})),
        entry(4, "POST https://stats.co.uk/hit", json!({})),
        entry(5, "OPTIONS https://api.shop.co.uk/me", json!({})),
        entry(6, "GET https://api.shop.co.uk/me", json!({ "response/status": 401 })),
        entry(7, "GET https://api.shop.co.uk/cut", json!({ "response/status": 0 })),
    ];
    assert_eq!(
        steps(&entries),
        ["- get: /", r#"- get: "{{ api_shop_co_uk_url }}/me""#, "status: 401"]
    );
    let notes = imported(&entries).notes.join("\n");
    assert!(notes.contains("`--host stats.co.uk` keeps (2)") && notes.contains("static files (2)"));
    assert!(notes.contains("https://api.shop.co.uk is the param"), "{notes}");
}

#[test]
fn a_short_id_is_linked_only_to_a_field_of_its_own_kind_and_an_echo_is_not_linked() {
    let entries = [
        exchange(
            0,
            "POST http://h/me",
            r#"{"nick":"night-owl-77"}"#,
            r#"{"nick":"night-owl-77","user":{"id":7},"rooms":[{"id":7}]}"#,
        ),
        exchange(
            1,
            "POST http://h/rooms/7/pages/7",
            r#"{"id":7,"userId":"7","limit":7,"by":"night-owl-77"}"#,
            "",
        ),
    ];
    assert_eq!(
        steps(&entries)[2..],
        [
            r#"save: { user_id: $.user.id, room_id: "$.rooms[0].id" }"#,
            r#"- post: "/rooms/{{ room_id }}/pages/7""#,
            r#"json: { id: 7, userId: "{{ user_id | string }}", limit: 7, by: night-owl-77 }"#,
        ]
    );
}

#[test]
fn values_are_followed_into_urls_and_text_of_any_format() {
    let reply = r#"{"url":"ws://h/rtm?pass=a1b2c3d4e5&v=2","next-page":"p9/8+7=q6"}"#;
    let frames =
        [(2, "<CONNECTED\nsession:ab12cd34ef\n\n\0"), (3, ">SEND\nto:/q/ab12cd34ef\n\nhi\0")];
    let entries = [
        exchange(0, "GET http://h/start", "", reply),
        socket(1, "ws://h/rtm?pass=a1b2c3d4e5&at=p9%2F8%2B7%3Dq6", &frames),
    ];
    assert_eq!(
        steps(&entries)[1..5],
        [
            r#"save: { next_page: "$[\"next-page\"]", pass: { regex: "pass=([A-Za-z0-9_.~+/-]+=*)" } }"#,
            r#"- connect: "/rtm?pass={{ pass }}&at={{ next_page }}""#,
            r#"- expect: "session:""#,
            r#"save: { session: { regex: "session:([A-Za-z0-9_.~+/-]+=*)" } }"#,
        ]
    );
    assert!(steps(&entries)[5].contains("to:/q/{{ session }}"));
}

#[test]
fn no_credential_is_left_in_the_scenario() {
    let form = json!({ "Content-Type": "application/x-www-form-urlencoded" });
    let headers = json!({
        "Authorization": "Bearer SECRET-1", "X-Api-Key": "SECRET-2", "X-Client": "web",
        "Cookie": "theme=dark; connect.sid=SECRET-3-older",
    });
    let frames = [
        (5, ">CONNECT\nlogin:ann\npasscode:SECRET-6\n\n\0"),
        (6, r#">CONNECT {"user":"ann","pass":"SECRET \"7\""}"#),
        (7, r#">{"identifier":"{\"token\":\"SECRET-8\"}","again":["SECRET-1"],"key":"Enter"}"#),
        (8, ">auth eyJSECRET.eyJzdWIi.c2ln"),
        (9, ">SUBSCRIBE\nAuthorization:Bearer SECRET-11\n\n\0"),
    ];
    let entries = [
        entry(
            0,
            "GET http://ann:SECRET-0@h/a?access_token=SECRET-4",
            json!({ "request/headers": headers }),
        ),
        entry(
            1,
            "POST http://h/b",
            json!({ "request/headers": form, "request/postData/text": "user%5Bpassword%5D=SECRET+5&a=1&a=2" }),
        ),
        exchange(
            2,
            "POST http://h/c",
            "--x\r\nContent-Disposition: form-data; name=\"pin\"\r\n\r\nSECRET 9\r\n--x--",
            "",
        ),
        exchange(
            3,
            "POST http://h/d",
            r#"{"query":"mutation { login(password: \"SECRET 10\") }"}"#,
            "",
        ),
        socket(4, "ws://h/", &frames),
    ];
    let (Imported { scenario, notes }, steps) = (imported(&entries), steps(&entries).join("\n"));
    assert!(!scenario.contains("SECRET") && !notes.join("").contains("SECRET"), "{scenario}");
    for kept in [
        r#"authorization: "Bearer {{ env.CHAT_AUTHORIZATION }}""#,
        r#"x-client: web, cookie: "connect.sid={{ env.CHAT_CONNECT_SID }}" }"#,
        r#"form: { "user[password]": "{{ env.CHAT_USER_PASSWORD }}", a: ["1", "2"] }"#,
        r#"\"pass\":{{ env.CHAT_PASS | tojson }}}"#,
        r#"again: ["{{ env.CHAT_AUTHORIZATION }}"], key: Enter"#,
    ] {
        assert!(steps.contains(kept), "{kept}\n{steps}");
    }
    assert_eq!(notes.last().unwrap().matches("CHAT_").count(), 12, "{notes:?}");
}

#[test]
fn a_held_request_goes_to_the_background_and_a_reload_connects_again() {
    let entries = [
        entry(0, "GET http://h/poll", json!({ "time": 25_000 })),
        socket(1, "ws://h/a", &[(2, ">one")]),
        socket(3, "ws://h/a", &[(4, ">two")]),
    ];
    let held = "- background: [{ get: /poll, name: get_poll, timeout: 50s }]";
    let again =
        [held, "- connect: /a", "- send: one", "- disconnect", "- connect: /a", "- send: two"];
    assert_eq!(steps(&entries), again);

    let both = [socket(0, "ws://h/a", &[(3, ">one")]), socket(1, "ws://h/a", &[(2, ">two")])];
    assert_eq!(steps(&both)[4..], ["- send: two", "on: socket2", "- send: one", "on: socket1"]);
}

#[test]
fn socketio_leaves_its_own_packets_to_the_protocol() {
    let packets = [
        r#"<0{"sid":"a"}"#,
        ">40",
        "<2",
        ">3",
        r#">42["hi"]"#,
        r#">427["to",1,null]"#,
        "<437[]",
        ">41",
    ];
    let url = "wss://h/io/?team=red&EIO=4&transport=websocket";
    assert_eq!(
        steps(&[socket(0, url, &packets.map(|packet| (1, packet)))]),
        [
            r#"- connect: "/io/?team=red""#,
            "- emit: hi",
            "- emit: to",
            "args: [1, null]",
            "ack: true",
            "- disconnect"
        ]
    );
}

#[test]
fn a_socketio_socket_with_no_frames_is_still_opened_unless_it_was_refused() {
    let line = "GET ws://h/socket.io/?EIO=4&transport=websocket";
    let entries = [400, 101].map(|status| entry(0, line, json!({ "response/status": status })));
    assert_eq!(steps(&entries), ["- connect: /socket.io/"]);
}

#[test]
fn socketio_recovery_is_left_to_the_protocol() {
    let event = format!(r#"<42["room",{{"id":"a1b2c3d4e5"}},"{START_MS}-0"]"#);
    let packets = [
        r#">40{"pid":"p","offset":"o"}"#,
        r#"<40{"pid":"p"}"#,
        &event,
        r#">42["in","a1b2c3d4e5"]"#,
    ];
    let url = "ws://h/socket.io/?EIO=4&transport=websocket";
    let steps = steps(&[socket(0, url, &packets.map(|packet| (1, packet)))]);
    assert_eq!(steps[..2], ["- connect: /socket.io/", "- expect: { event: room }"]);
    assert!(steps[2].ends_with(": $.id }"), "{steps:?}");
}

#[test]
fn a_redirect_is_followed_afresh_and_never_to_another_site() {
    let moved = |at_ms, line, to| {
        entry(
            at_ms,
            line,
            json!({ "response/status": "302", "response/headers": { "Location": to } }),
        )
    };
    let entries = [
        moved(0, "POST http://h/rooms", "/rooms/41"),
        exchange(1, "GET http://h/rooms/41", "", r#"{"invite":"a1b2c3d4"}"#),
        moved(2, "GET http://h/share/a1b2c3d4", "http://other/"),
        entry(3, "GET http://other/", json!({})),
    ];
    assert_eq!(
        steps(&entries),
        [
            "- post: /rooms",
            "save: { invite: $.invite }",
            r#"- get: "/share/{{ invite }}""#,
            "redirects: false"
        ]
    );
}

#[test]
fn a_long_list_leaves_room_for_the_cursor_after_it_and_a_huge_body_is_an_upload() {
    let ids: Vec<String> = (0..300).map(|at| format!("message-{at}")).collect();
    let page = json!({ "ids": ids, "next": "page-two-0001" }).to_string();
    let entries = [
        exchange(0, "PUT http://h/file", &"x".repeat(3 << 20), &page),
        exchange(1, "POST http://h/read", &page, ""),
    ];
    let steps = steps(&entries);
    assert_eq!(steps[1], "random_bytes: 3145728");
    assert_eq!(steps[2].matches("$.ids[").count(), 100);
    assert!(steps[4].ends_with(r#"message-299], next: "{{ next }}" }"#), "{}", steps[4]);
}

#[test]
fn a_binary_frame_is_sent_as_bytes() {
    let mut entry = socket(0, "ws://h/", &[(1, ">AAH/")]);
    entry["_webSocketMessages"][0]["opcode"] = json!(2.0);
    assert_eq!(steps(&[entry]), ["- connect: /", "- send: AAH/", "binary: base64"]);
}

#[test]
fn what_is_not_a_recording_is_refused_with_its_cause() {
    for (text, words) in [
        ("<html>", "r.har:1:1: this is not a HAR file"),
        (r#"{"log":{"entries":[{"request":"#, "not a HAR file: EOF"),
        (r#"{"log":{"entries":[{"startedDateTime":"noon"}]}}"#, "a time must read like"),
        (r#"{"log":{"entries":[]}}"#, "holds no request"),
    ] {
        let error = convert(text, "r", &[]).err().unwrap().in_file("r.har", None).to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn half_a_surrogate_pair_does_not_spoil_a_recording() {
    let entries =
        [exchange(0, "GET http://h/", "", "CUT"), socket(1, "ws://h/", &[(2, "<CUT"), (3, ">hi")])];
    let text = json!({ "log": { "entries": entries } }).to_string().replace("CUT", r"\ud83d");
    assert!(convert(&text, "r", &[]).unwrap().scenario.ends_with("- send: hi\n"));
}

fn awkward_text() -> impl Strategy<Value = String> {
    let piece = r#"[{}%#:,"'\\ \n\t<\[\]&*!|>~-]|\{\{|<<|null|No|1e3|007|\PC|[\x00-\x1f\x7f-\x9f\u{feff}\u{2028}]"#;
    prop::collection::vec(piece, 0..6).prop_map(|pieces| pieces.concat())
}

fn awkward_json() -> impl Strategy<Value = Value> {
    let numbers =
        prop_oneof![any::<i64>().prop_map(Value::from), any::<f64>().prop_map(Value::from)];
    prop_oneof![Just(Value::Null), numbers, awkward_text().prop_map(Value::from)].prop_recursive(
        3,
        12,
        3,
        |inner| {
            let fields = prop::collection::vec((awkward_text(), inner.clone()), 0..3);
            prop_oneof![
                prop::collection::vec(inner, 0..3).prop_map(Value::from),
                fields.prop_map(Value::from_iter)
            ]
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_frame_is_sent_as_it_was_recorded(text in prop_oneof![awkward_text(), awkward_json().prop_map(|it| it.to_string())]) {
        let scenario = imported(&[socket(0, "ws://h/", &[(1, &format!(">{text}"))])]).scenario;
        prop_assert!(!scenario.contains(|letter: char| letter.is_control() && letter != '\n'));
        let suite = Scenario::from_text("s", scenario).plan(&Choices::default()).unwrap();
        let Operation::Send(send) = &suite.stages[0].plans[0].groups[0].steps[1].operation else { panic!() };
        let Message::Frame(frame) = &send.message else { panic!() };
        let as_json = |text: &str| serde_json::from_str::<Value>(text).map_err(|_| text.to_owned());
        prop_assert_eq!(as_json(&frame.text(&NoUser).unwrap()), as_json(&text));
    }
}
