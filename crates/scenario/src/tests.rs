use super::plan::Start;
use super::*;

fn plan_with(text: &str, set: &[(&str, &str)]) -> Checked<Suite> {
    let set = set.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Scenario::from_text("s.yaml", text).plan(&Choices { set, ..Choices::default() })
}

/// One user's steps, which start on line 6.
fn with_steps(steps: &str) -> String {
    let steps: String = steps.lines().map(|line| format!("      {line}\n")).collect();
    format!("target: ws://h\ngroups:\n  a:\n    users: 1\n    steps:\n{steps}")
}

#[test]
fn every_bundled_scenario_is_valid_and_goes_by_its_file_name() {
    for scenario in bundled() {
        let suite = scenario.plan(&Choices::default()).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(suite.name, scenario.label);
        assert!(!suite.about.is_empty());
    }
}

#[test]
fn a_bad_step_is_refused_with_its_line_its_cause_and_a_mend() {
    for (steps, line, words) in [
        ("- connect: /\n- subscribe: a", 7, "one that has: phoenix"),
        ("- connect: /\n  version: 5", 7, "one that has: mqtt"),
        ("- connect: /\n- send: a\n  binary: hx", 8, "did you mean `hex`"),
        ("- conect: /", 6, "did you mean `connect`"),
        ("- connect: /\n  timout: 1s", 7, "did you mean `timeout`"),
        ("- connect: /\n  timeout: 5", 7, "with its unit"),
        ("- connect: /\n- send: {{ user.id }}", 7, "put quotes round"),
        ("- connect: /\n- send: \"{{ usr.id }}\"", 7, "did you mean `user`"),
        ("- connect: /\n- send: \"{{ user.idx }}\"", 7, "unknown field of `user`"),
        ("- connect: /\n- send: \"{{ round }}\"", 7, "only inside a loop"),
        ("- connect: /\n- send: \"{{ 1 + }}\"", 7, "Jinja"),
        ("- connect: /\n- send: \"{{ env.CHATSTORM_UNSET }}\"", 7, "is not set"),
        ("- connect: /\n  send: hi", 7, "two steps"),
        ("- connect: /\n- timeout: 1s", 7, "an option, not a step"),
        ("- connect:/", 6, "a space after the colon"),
        ("- send: hi", 6, "needs a connection"),
        ("- listen: a", 6, "no frame can reach"),
        ("- connect: /\n- emit: hi", 7, "socketio"),
        ("- connect: /\n- send: hi\n  on: other", 8, "unknown connection"),
        ("- connect: /\n- send: hi\n  bump: votes", 8, "nobody watches"),
        ("- connect: /\n- expect: \"{{ stamp('a') }}\"", 7, "never be sent"),
        ("- get: /\n  save: { a: token }", 7, "not a JSON path"),
        ("- get: /\n  name: errors", 7, "meaning of its own"),
        ("- repeat: forever\n  steps: [wait: 1s]", 6, "never end"),
        ("- repeat: 2\n  steps: [barrier: b]", 7, "how many users"),
        ("- barrier: b\n  if: user.id > 0", 6, "how many users"),
        ("- barrier: b\n- barrier: b", 7, "for ever"),
        ("- connect:\u{a0}/\n  timeout: 1s", 6, "no-break spaces"),
        ("- post: /\n  json: { a:\u{a0}1 }", 7, "no-break spaces"),
        ("- repeat: 10.000\n  steps: [wait: 1s]", 6, "write 10000 or 10.0"),
        ("- wait: 3s..1s", 6, "from short to long"),
    ] {
        let error = plan_with(&with_steps(steps), &[]).expect_err(steps).to_string();
        assert!(error.starts_with(&format!("s.yaml:{line}:")), "{steps}\n{error}");
        assert!(error.contains(words) && error.contains("help: "), "{steps}\n{error}");
    }
}

#[test]
fn a_headline_may_name_variants_that_exist() {
    let plan = |variants: &str| {
        let headlines = format!("headlines: {{ it: {{ figure: users, variants: {variants} }} }}");
        let text = with_steps("- get: /") + "variants: { small: {}, large: {} }\n" + &headlines;
        plan_with(&text, &[])
    };
    assert_eq!(plan("[large]").unwrap().headlines[0].variants, ["large"]);
    assert!(plan("[smal]").unwrap_err().to_string().contains("did you mean `small`"));
}

#[test]
fn a_scenario_may_come_in_a_markdown_fence_and_a_count_is_never_guessed() {
    let text =
        "```yaml\nparams:\n  n: 1,200\ngroups: { a: { users: '{{ n }}', steps: [wait: 1s] } }\n```";
    assert_eq!(plan_with(text, &[]).unwrap().stages[0].plans[0].users(), 1200);
    for text in [text, &text.replace("1,200", "5")] {
        let error = plan_with(text, &[("n", "10.000")]).unwrap_err().to_string();
        assert!(error.starts_with("s.yaml:4:") && error.contains("`10.000` cannot"), "{error}");
    }
}

#[test]
fn barriers_in_opposite_orders_are_refused() {
    let text = "groups:
      a: { users: 1, steps: [barrier: x, barrier: y] }
      b: { users: 1, steps: [barrier: y, barrier: x] }";
    assert!(plan_with(text, &[]).unwrap_err().to_string().contains("for ever"));
}

#[test]
fn a_gate_on_an_unknown_name_or_of_the_wrong_type_is_refused() {
    for gate in ["conect.p99 < 1s", "connect.p99 < 250", "delivery.p99 < 1s"] {
        let error = plan_with(&format!("{}gates:\n  - {gate}", with_steps("- connect: /")), &[]);
        assert!(error.unwrap_err().to_string().starts_with("s.yaml:8:"), "{gate}");
    }
}

#[test]
fn set_goes_over_a_variant_and_keeps_text_as_text() {
    let text = "params: { n: 1, code: abc, rooms: [a], api_key: k }
variants: { small: , large: { n: 5, code: x } }
groups: { a: { users: '{{ n * 2 }}', steps: [mark: '{{ code }} {{ rooms }}'] } }";
    let suite = plan_with(text, &[("code", "1.10"), ("rooms", "b,007")]).unwrap();
    assert_eq!(suite.plans().map(|plan| plan.users()).collect::<Vec<_>>(), [2, 10]);
    let params = serde_json::to_string(&suite.stages[0].plans[1].params).unwrap();
    assert_eq!(params, r#"{"n":5,"code":"1.10","rooms":["b","007"],"api_key":"***"}"#);
    assert!(
        plan_with(text, &[("cod", "1")]).unwrap_err().to_string().contains("did you mean `code`")
    );
}

#[test]
fn arrivals_are_those_due_before_the_end() {
    for (rate, length, users, over_us) in [
        ("200/s", "5s", 1000, 5_000_000),
        ("0.1/s", "30s", 3, 30_000_000),
        ("1/s", "2500ms", 3, 3_000_000),
    ] {
        let text =
            format!("groups: {{ a: {{ arrive: {rate}, for: {length}, steps: [wait: 1s] }} }}");
        let suite = plan_with(&text, &[]).unwrap();
        let group = &suite.stages[0].plans[0].groups[0];
        assert_eq!((group.users, group.start), (users, Start::Spread(over_us)));
    }
}

#[test]
fn anchors_merge_and_an_alias_bomb_is_refused() {
    let text = "groups:\n  a: &a { users: 2, steps: [wait: 1s] }\n  b: { <<: *a, users: 3 }";
    assert_eq!(plan_with(text, &[]).unwrap().stages[0].plans[0].users(), 5);
    let bomb: String =
        (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let error = plan_with(&format!("a0: &a0 x\n{bomb}"), &[]).unwrap_err().to_string();
    assert!(error.contains("aliases expanded"), "{error}");
}

#[test]
fn the_estimate_waits_at_barriers_for_the_slowest_group() {
    let text = "groups:
      a: { users: 1, steps: [barrier: go, { every: 100ms, times: 20, steps: [mark: m] }] }
      b: { users: 1, ramp: 3s, steps: [barrier: go] }";
    assert_eq!(plan_with(text, &[]).unwrap().stages[0].plans[0].estimated_us(), 5_000_000);
}

#[test]
fn a_step_that_the_params_switch_off_may_belong_to_another_protocol() {
    let steps = "- connect: /\n- { subscribe: a, if: false }\n- { emit: b, if: false }";
    let suite = plan_with(&with_steps(steps), &[]).unwrap();
    assert_eq!(suite.stages[0].plans[0].groups[0].steps.len(), 1);
}

const ONE_GET: &str = "target: ws://h\ngroups: { a: { users: 1, steps: [get: /] } }\n";

#[test]
fn a_set_value_is_read_as_its_default_is_and_as_people_type_it() {
    let text = with_steps("- mark: '{{ [loud, users, code] }}'")
        + "name: ~\nparams: { loud: true, users: 5, code: no1 }";
    let suite = plan_with(&text, &[("loud", "no"), ("users", "10,000"), ("code", "no")]).unwrap();
    let params = serde_json::to_string(&suite.stages[0].plans[0].params).unwrap();
    assert_eq!((&*suite.name, &*params), ("s", r#"{"loud":false,"users":10000,"code":"no"}"#));
}

#[test]
fn swept_values_stay_apart_when_they_are_masked() {
    let text = with_steps("- get: /{{ max_tokens }}")
        + "params: { max_tokens: 1 }\nsweep: { max_tokens: [1, 10] }";
    let suite = plan_with(&text, &[]).unwrap();
    let shown = Vec::from_iter(suite.plans().map(|plan| plan.params["max_tokens"].clone()));
    assert_eq!(shown, ["*** (1)", "*** (2)"]);
}

#[test]
fn params_that_double_each_other_are_refused_before_they_fill_the_memory() {
    let doubling = (1..40).map(|n| format!("  p{n}: '{{{{ p{0} ~ p{0} }}}}'\n", n - 1));
    let text = format!("{ONE_GET}params:\n  p0: a\n{}", String::from_iter(doubling));
    assert!(plan_with(&text, &[]).unwrap_err().to_string().contains("larger than 16 MiB"));
}

#[test]
fn an_endless_chain_of_operators_is_refused_and_a_long_list_or_text_is_not() {
    let plan = |expression: String| {
        plan_with(&format!("{ONE_GET}params: {{ a: \"{{{{ {expression} }}}}\" }}"), &[])
    };
    for link in [" + 1", " | abs", ".a", "[0]", " or 1", "()"] {
        let error = plan(format!("x{}", link.repeat(25_000))).unwrap_err().to_string();
        assert!(error.contains("500 operators"), "{link}");
    }
    assert!(plan(format!("1{}", " + 1".repeat(100))).is_ok());
    assert!(plan(format!("[{}'{}']", "-1.5, ".repeat(5000), "+".repeat(5000))).is_ok());
}
