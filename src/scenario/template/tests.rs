use std::cell::{RefCell, RefMut};

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::*;
use crate::scenario::yaml;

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
fn text_is_not_a_jinja_template_around_its_expressions() {
    let text = render(r#""{# {% {{ n > 1 }} {{ none }} {{ {'a': {'b': '}}'}} }}""#);
    assert_eq!(text.unwrap(), r#"{# {% true null {"a":{"b":"}}"}}"#);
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
