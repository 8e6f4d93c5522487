use data_encoding::{BASE64, BASE64URL_NOPAD, HEXUPPER};
use percent_encoding::utf8_percent_encode;

use super::*;

fn plain(text: &str) -> String {
    Private { text, is_credential: false }.packed()
}

#[test]
fn known_values_are_masked_in_every_spelling() {
    let text = r#"a "b" 語 | a \"b\" 語 | a \"b\" \u8a9e | a%20%22b%22%20%E8%AA%9E | ok"#;
    assert_eq!(mask(text, ["a \"b\" 語"]), "*** | *** | *** | *** | ok");
    assert_eq!(mask(r"a\/b&c | a/b\u0026c | a&#x2F;b&amp;c", ["a/b&c"]), "*** | *** | ***");
    assert_eq!(mask("no s:ab.c+d here", ["s%3Aab.c%2Bd"]), "no *** here");
    assert_eq!(mask(r"b'caf\xc3\xa9!' caf&eacute;! x+y+z", ["café!", "x y z"]), "b'***' *** ***");
}

#[test]
fn a_value_is_found_under_any_two_spellings_in_turn() {
    let json = |text: &str| serde_json::Value::from(text).to_string();
    let spellings: [&dyn Fn(&str) -> String; 5] = [
        &str::to_owned,
        &json,
        &|text| utf8_percent_encode(text, URL_UNSAFE).to_string(),
        &|text| url::form_urlencoded::byte_serialize(text.as_bytes()).collect(),
        &|text| htmlescape::encode_attribute(text),
    ];
    let encodings: [&dyn Fn(&str) -> String; 3] = [
        &|text| BASE64.encode(format!("ann:{text}").as_bytes()),
        &|text| BASE64URL_NOPAD.encode(text.as_bytes()),
        &|text| HEXUPPER.encode(text.as_bytes()),
    ];
    for secret in ["Zq \"x\"&<y>'/\\é😀Wv", "Zq%41+&amp;\\nWv", "Zq?>?>?>Wv"] {
        for (inner, outer) in spellings.iter().flat_map(|a| spellings.map(|b| (a, b))) {
            let text = format!("< {} >", outer(&inner(secret)));
            let masked = mask(&text, [&*plain(secret)]);
            assert!(!masked.contains("Zq") && !masked.contains("Wv"), "{text} as {masked}");
        }
        for (spell, encode) in spellings.iter().flat_map(|a| encodings.map(|b| (a, b))) {
            for text in [spell(&encode(secret)), encode(&spell(secret))] {
                let masked = mask(&text, [&*plain(secret)]);
                assert!(masked.len() <= 20 && masked.contains(MASK), "{text} as {masked}");
            }
        }
    }
}

#[test]
fn a_piece_of_a_secret_is_masked_but_a_word_that_it_shares_is_not() {
    let token = "sk9F3kq0ZpLm27xVb8RtYw41";
    for (text, masked) in [
        ("bad sk9F3kq0ZpLm27...", "bad ***..."),
        ("bad sk9F… here", "bad ***… here"),
        ("ends in b8RtYw41.", "ends in ***."),
        ("(kq0ZpLm27x)", "(***)"),
        ("SK9F3KQ0ZPLM27XVB8RTYW41", "***"),
        ("the connection closed after 10 s: a", "the connection closed after 10 s: ***"),
    ] {
        assert_eq!(mask(text, [token, "connection-7", "1", "a"]), masked);
    }
    let cells = [plain(token), plain("the connection is good")];
    assert_eq!(
        mask("the connection sk9F3kq0Zp closed", cells.iter().map(String::as_str)),
        "the connection *** closed"
    );
}

#[test]
fn a_long_text_is_masked_throughout() {
    let masked = mask(&"é hush-4711 ".repeat(20_000), ["hush-4711"]);
    assert!(masked == "é *** ".repeat(20_000));
}

#[test]
fn names_like_a_secret_are_told_from_names_that_only_start_like_one() {
    let secret =
        ["PASSWORD", "db_pass", "apiKey", "key", "X-Auth-Token", "session_id", "jwt", "sig"];
    assert!(secret.into_iter().all(is_secret_name));
    let others = ["keywords", "author", "sessions", "passes", "users", "signal", "ping", "spin"];
    assert!(!others.into_iter().any(is_secret_name));
}

#[test]
fn a_secret_inside_another_leaves_nothing_of_either() {
    assert_eq!(mask("x user1-long-tail y", ["user1", "user1-long-tail"]), "x *** y");
}

#[test]
fn unknown_credentials_are_masked_by_their_looks() {
    for (text, masked) in [
        ("ws://ann:p@ss@host/x", "ws://ann:***@host/x"),
        (r#"{"accessToken": "a\"b", "n": "1"}"#, r#"{"accessToken": "***", "n": "1"}"#),
        ("/events?api_key=abc&room=1&code=x", "/events?api_key=***&room=1&code=***"),
        ("[\"eyJhbGci.eyJzdWIi.c2ln\"]", "[\"***\"]"),
        ("sent Bearer abcdef.123456", "sent Bearer ***"),
        (r#"{"pin":1234,"token":["a]",["b"]],"n":1}"#, r#"{"pin":***,"token":[***],"n":1}"#),
        (r#"{"secret": {"a": "cut sho"#, r#"{"secret": {***"#),
        (r#"{"d":"{\"token\":\"abc\",\"n\":1}"}"#, r#"{"d":"{\"token\":\"***\",\"n\":1}"}"#),
        ("{'token': 'abc'} { password: 'x' }", "{'token': '***'} { password: '***' }"),
        ("{&quot;token&quot;:&quot;abc&quot;}", "{&quot;token&quot;:&quot;***&quot;}"),
        ("to=%2Fin%3Ftoken%3Dabc&n=1", "to=%2Fin%3Ftoken%3D***&n=1"),
        ("<password>abc</password>", "<password>***</password>"),
        (r#"<input name="csrf" value="abc">"#, r#"<input name="csrf" value="***">"#),
        ("X-Api-Key: 8f3a91c2 and access_token, A1B2C3D4", "X-Api-Key: *** and access_token, ***"),
    ] {
        assert_eq!(mask(text, []), masked);
        assert_eq!(mask(masked, []), masked);
    }
    for text in ["invalid token: expired", r#"{"code":401,"token":null}"#, "auth: post (line 12)"] {
        assert_eq!(mask(text, []), text);
    }
}

#[test]
fn a_target_gives_up_its_tokens_and_keeps_its_settings() {
    let url = "wss://A1b2C3d4E5@h/bot8f3a91c2d4e5f60718293/a?vsn=2.0.0&transport=websocket&t=x9%2Fq7Zk2p&sig=abc";
    let found = in_url(&url.parse().unwrap());
    assert_eq!(found, ["bot8f3a91c2d4e5f60718293", "x9/q7Zk2p", "A1b2C3d4E5", "abc"]);
}
