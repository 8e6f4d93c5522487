use std::cell::{RefCell, RefMut};

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::*;
use crate::yaml;

struct Someone(RefCell<Xoshiro256PlusPlus>);

impl Scope for Someone {
    fn input(&self, input: &Input) -> Option<Value> {
        matches!(input, Input::Saved(0)).then(|| r#"a "b"&c/d"#.into())
    }

    fn stamp(&self, channel: &str, kind: &str) -> Rendered<Value> {
        Ok(format!("{kind}@{channel}").into())
    }

    fn random(&self) -> Option<RefMut<'_, Xoshiro256PlusPlus>> {
        Some(self.0.borrow_mut())
    }
}

fn someone() -> Someone {
    Someone(RefCell::new(Xoshiro256PlusPlus::seed_from_u64(1)))
}

fn names() -> Names {
    let mut names = Names::default();
    names.define("n", Input::Constant(10.into()));
    names.define("said", Input::Saved(0));
    names.define("unsaved", Input::Saved(1));
    names
}

fn render(source: &str) -> Rendered<String> {
    let template = names().template(&yaml::parse(source).unwrap()).map_err(|e| e.to_string())?;
    template.text(&someone()).map(Cow::into_owned)
}

#[test]
fn values_keep_their_type_and_order_and_quotes_cannot_break_json() {
    let json =
        render(r#"{ z: "{{ n }}", a: "{{ said }}", t: "x{{ n / 2 }}", pin: 00123, no: no }"#);
    assert_eq!(json.unwrap(), r#"{"z":10,"a":"a \"b\"&c/d","t":"x5","pin":"00123","no":"no"}"#);
}

#[test]
fn a_saved_value_or_a_param_can_be_sliced() {
    let sliced = render(r#""{{ said[:1] }} {{ (range(n) | list)[-2:] }} {{ stamp('a')[-1:] }}""#);
    assert_eq!(sliced.unwrap(), "a [8,9] a");
}

#[test]
fn a_bare_name_or_path_reads_as_it_does_inside_an_expression() {
    struct Nested;

    impl Scope for Nested {
        fn input(&self, _: &Input) -> Option<Value> {
            Some(Value::from(minijinja::value::Serde(
                serde_json::json!({ "a": { "b": [7] }, "no": null }),
            )))
        }

        fn stamp(&self, channel: &str, kind: &str) -> Rendered<Value> {
            NoUser.stamp(channel, kind)
        }

        fn random(&self) -> Option<RefMut<'_, Xoshiro256PlusPlus>> {
            None
        }
    }

    let value = |source: String| {
        names().template(&yaml::parse(&source).unwrap()).unwrap().value(&Nested).ok()
    };
    for (path, is_defined) in [
        ("said", true),
        ("said.a.b", true),
        ("said.a.b.0", true),
        ("said.no", true),
        ("said.a.c", false),
        ("said.c.a", false),
    ] {
        let bare = value(format!("'{{{{ {path} }}}}'"));
        assert_eq!(bare, value(format!("'{{{{ ({path}) }}}}'")), "{path}");
        assert_eq!(bare.is_some(), is_defined, "{path}");
    }
}

#[test]
fn text_is_not_a_jinja_template_around_its_expressions() {
    let text = render(r#""{# {% {{ n > 1 }} {{ none }} {{ {'a': {'b': '}}'}} }}""#);
    assert_eq!(text.unwrap(), r#"{# {% true null {"a":{"b":"}}"}}"#);
}

#[test]
fn signs_of_statements_are_sent_as_text_where_an_expression_closes_them() {
    assert_eq!(render(r#""{% a %{{ '}' }} {#{{ '}' }}""#).unwrap(), "{% a %} {#}");
    assert!(render("say {% a %}").unwrap_err().contains("statements"));
}

#[test]
fn an_undefined_value_is_an_error_wherever_it_hides() {
    for source in
        ["unsaved", "[unsaved]", "{'a': [unsaved]}", "said.nope", "stamp(unsaved)", "nope"]
    {
        assert!(render(&format!("\"{{{{ {source} }}}}\"")).is_err(), "{source}");
    }
    assert_eq!(render(r#""{{ unsaved | default(0) }}""#).unwrap(), "0");
}

#[test]
fn values_in_a_url_stay_text() {
    let url = |text| {
        let template = names().text(text, Default::default()).unwrap();
        template.url(&someone()).unwrap().into_owned()
    };
    assert_eq!(url("/s?q={{ said }}"), "/s?q=a%20%22b%22%26c%2Fd");
    assert_eq!(url("/s?q={{ said | urlencode }}"), "/s?q=a%20%22b%22%26c%2Fd");
    assert_eq!(url("http://{{ 'h:1' }}/{{ 'a/b' | safe }}/{{ 'a/b' }}"), "http://h:1/a/b/a%2Fb");
}

#[test]
fn stamps_name_their_kind_before_the_run() {
    let mut names = names();
    let template = names.text("{{ stamp(n) }} {{ stamp('a', kind='typing') }}", Default::default());
    assert_eq!(template.unwrap().text(&someone()).unwrap(), "delivery@10 typing@a");
    assert_eq!(names.kinds, ["delivery", "typing"]);
}

#[test]
fn zipf_is_heavy_tailed_and_stays_in_range() {
    let (template, user) =
        (names().text("{{ zipf(100) }}", Default::default()).unwrap(), someone());
    let mut counts = [0; 100];
    for _ in 0..5000 {
        counts[template.value(&user).unwrap().as_usize().unwrap()] += 1;
    }
    // The first of 100 ranks has 1 / H(100) = 19.3% of the draws.
    assert!((880..1050).contains(&counts[0]), "{}", counts[0]);
    assert!(counts[50..].iter().sum::<u32>() > 500);
}

fn evaluate(expression: &str) -> Rendered<String> {
    render(&serde_json::Value::from(format!("{{{{ {expression} }}}}")).to_string())
}

#[test]
fn encodings_and_hashes_give_the_published_values() {
    let rfc_4231 = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
    for (expression, expected) in [
        ("'foob' | b64encode", "Zm9vYg=="),
        ("'???' | b64encode(url=true)", "Pz8_"),
        ("'Pz8_Zg' | b64decode", "???f"),
        ("'/+8=' | b64decode | b64encode", "/+8="),
        ("{'a': n} | b64encode | b64decode", r#"{"a":10}"#),
        ("'abc' | sha1", "a9993e364706816aba3e25717850c26c9cd0d89d"),
        ("'abc' | sha256(encoding='base64')", "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0="),
        ("'what do ya want for nothing?' | hmac('Jefe')", rfc_4231),
    ] {
        assert_eq!(evaluate(expression).unwrap(), expected, "{expression}");
    }
}

#[test]
fn ids_differ_at_each_call_and_times_follow_the_clock() {
    let (template, user) = (names().text("{{ uuid() }}", Default::default()).unwrap(), someone());
    assert_ne!(template.text(&user).unwrap(), template.text(&someone()).unwrap());
    assert_eq!(evaluate("uuid()[14] ~ uuid(7)[14] ~ uuid() | length").unwrap(), "4736");

    let clock = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let before = clock();
    let iso = humantime::parse_rfc3339(&evaluate("now_iso()").unwrap()).unwrap();
    let mut times = vec![iso.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs()];
    let numbers = ["now()", "now_ms() // 1000", "now('1h') - 3600", "now('-5m') + 300"];
    times.extend(numbers.map(|time| evaluate(time).unwrap().parse::<u64>().unwrap()));
    assert!(times.iter().all(|time| (before..=clock()).contains(time)), "{times:?}");
}

#[test]
fn a_token_that_cannot_be_signed_says_why() {
    for (expression, words) in [
        ("jwt({'sub': unsaved}, 'k')", "undefined"),
        ("jwt('ann', 'k')", "must be a mapping"),
        ("jwt({}, 1234)", "must be text"),
        ("jwt({}, 'k', alg='none')", "HS256"),
        ("jwt({}, 'k', alg='RS256')", "not a private key"),
        ("jwt({}, 'k', expires=5)", "with its unit"),
        ("unsaved | sha256", "undefined"),
    ] {
        let error = evaluate(expression).unwrap_err();
        assert!(error.contains(words), "{expression}: {error}");
    }
}

#[test]
fn masking_looks_for_a_value_as_a_template_spells_it() {
    for json in [r#""a \"b\"""#, "-12", "5.0", "0.25", "1e300", &"9".repeat(30), &"9".repeat(50)] {
        let value = from_json(json).unwrap();
        assert_eq!(chatstorm_secrets::values_in(&value, true), [text_of(&value)]);
    }
}

#[test]
fn fromjson_keeps_long_integers_and_md5_takes_an_encoding() {
    let long = "9".repeat(50);
    let read = format!(r#""{{{{ ('[1, {long}]' | fromjson)[1] }}}}""#);
    assert_eq!(render(&read), Ok(long));
    assert!(render(r#""{{ said | fromjson }}""#).unwrap_err().contains("this is not JSON"));
    assert_eq!(render(r#""{{ 'abc' | md5 }}""#).unwrap(), "900150983cd24fb0d6963f7d28e17f72");
    let base64 = render(r#""{{ 'abc' | md5(encoding='base64') }}""#);
    assert_eq!(base64.unwrap(), "kAFQmDzST7DWlj99KOF/cg==");
}

#[test]
fn the_fixed_part_of_a_pattern_is_never_stricter_than_the_pattern() {
    for (source, fixed) in [
        ("{ a: 1, $not: { b: 2, c: '{{ said }}' } }", Some(r#"{"a":1}"#)),
        ("{ a: { $not: '{{ said }}' }, b: { $not: 2 } }", Some(r#"{"b":{"$not":2}}"#)),
        ("{ a: [1, '{{ said }}'], b: { c: [1], d: '{{ said }}' } }", Some(r#"{"b":{"c":[1]}}"#)),
        ("{ $any: [{ a: 1 }, '{{ said }}'] }", None),
    ] {
        let part = names().template(&yaml::parse(source).unwrap()).unwrap().fixed_part();
        assert_eq!(part.as_ref().map(text_of).as_deref(), fixed, "{source}");
    }
}
