//! Scenarios and data files as people bring them, and the limits on them.

use crate::support::Chatstorm;

const GROUP: &str = "groups: { a: { users: 1, steps: [wait: 1s] } }\n";

/// A group for each template, all on one data file.
fn with_data(csv: &str, templates: &[&str]) -> Chatstorm {
    let group = |(name, template)| {
        format!("  g{name}: {{ users: 1, data: u.csv, steps: [set: {{ x: \"{template}\" }}] }}\n")
    };
    let groups: String = templates.iter().enumerate().map(group).collect();
    Chatstorm::new(["debug", "s.yaml"])
        .file("s.yaml", format!("groups:\n{groups}"))
        .file("u.csv", csv)
}

#[track_caller]
fn refuses(command: Chatstorm, cause: &str) -> String {
    let stderr = command.exits(2).stderr;
    assert!(stderr.contains(cause), "{stderr}");
    stderr
}

fn check(scenario: &str) -> Chatstorm {
    Chatstorm::new(["check", "s.yaml"]).file("s.yaml", scenario)
}

#[test]
fn the_header_is_found_however_the_columns_are_named() {
    for (csv, template, value) in [
        ("text\nhello, world\nhi, you\nyes\n", "{{ rows[0].text }}", "hello, world"),
        (",pin,b\n0,00123,x\n1,7,y\n", "{{ (rows | first)['pin'] }}", "00123"),
        (",pin\n0,00123\n1,7\n", "{{ rows | map(attribute='pin') | join }}", "001237"),
        ("\u{feff}Pin Code;b\r\n00123;x\r\n", "{{ row.pin_code }}", "00123"),
        ("a,b\n1,2\n", "front row.Then {{ row.c | default('-') }}", "front row.Then -"),
    ] {
        let shown = with_data(csv, &[template]).args(["--show-secrets"]).exits(0).stdout;
        assert!(shown.contains(&format!("x: \"{value}\"")), "{csv}\n{shown}");
    }
}

#[test]
fn a_row_must_have_the_columns_of_every_group() {
    refuses(with_data("a,b\n1\n", &["{{ row.a }}", "{{ row.b }}"]), "u.csv:2: this row has 1");
}

#[test]
fn a_refusal_quotes_no_secret() {
    let headless = with_data("ann,SECRET\nbob,SECRET\n", &["{{ row.name }}"]);
    let from_env = check(&format!("{GROUP}drain: '{{{{ env.IT }}}}'")).env("IT", "SECRET");
    let typed = check(&format!("{GROUP}target: ws://ann:SECRET@h:99999"));
    for (command, cause) in
        [(headless, "no column `name`"), (from_env, "a duration"), (typed, "ws://ann:******@h")]
    {
        assert!(!refuses(command, cause).contains("SECRET"), "{cause}");
    }
    refuses(with_data("name,b\n1,2\n", &["{{ row.nmae }}"]), "did you mean `name`");
}

#[test]
fn thousands_that_are_set_apart_never_become_another_number() {
    let scenario = |users: &str| {
        check(&format!("params: {{ n: 1_000 }}\n{}", GROUP.replace("users: 1", users)))
    };
    assert!(scenario("users: '{{ n }}'").exits(0).stdout.contains("1,000 a"));
    refuses(scenario("users: '{{ n * 2 }}'"), "a whole number");
    refuses(scenario("users: '{{ n }}'").args(["--sweep", "n=10,1,000"]), "as 1000");
}

#[test]
fn a_scenario_at_each_limit_is_taken_and_one_past_it_is_refused() {
    let nested = |n| format!("params: {{ a: {}{} }}", "[".repeat(n - 2), "]".repeat(n - 2));
    let users = |n: usize| format!("  b: {{ users: {}, steps: [wait: 1s] }}", n - 1);
    let kinds = |n| {
        let stamps: String = (0..n).map(|n| format!("{{{{ stamp('a', kind='k{n}') }}}}")).collect();
        format!("  b: {{ users: 1, steps: [{{ post: 'http://h/', body: \"{stamps}\" }}] }}")
    };
    let operators = |n| format!("gates: [users{} > 0]", " + 1".repeat(n));
    let start = "groups:\n  a: { users: 1, steps: [wait: 1s] }\n";
    type Rest<'a> = &'a dyn Fn(usize) -> String;
    let cases: [(Rest, usize, &str); 4] = [
        (&nested, 64, "nested over 64 deep"),
        (&users, u32::MAX as usize, "at most 4294967295 users"),
        (&kinds, 16, "over 16 kinds"),
        (&operators, 100, "over 100 operators"),
    ];
    for (rest, most, cause) in cases {
        check(&format!("{start}{}", rest(most))).exits(0);
        refuses(check(&format!("{start}{}", rest(most + 1))), cause);
    }
    refuses(check(&nested(50_000)), "nested over 64 deep");
}

#[test]
fn a_file_over_its_limit_is_refused_unread() {
    let with_data = GROUP.replace("users: 1", "users: 1, data: big");
    for (arguments, mib) in
        [(["check", "big"], "16"), (["check", "s.yaml"], "1,024"), (["import", "big"], "2,048")]
    {
        // Less memory than the two larger ones would take.
        let script = format!(
            "truncate -s {}M big && echo >>big && ulimit -d 500000 && exec \"$0\" \"$@\"",
            mib.replace(',', "")
        );
        let command = Chatstorm::under(&["bash", "-c", &script], arguments);
        refuses(command.file("s.yaml", &with_data), &format!("larger than {mib} MiB"));
    }
}
