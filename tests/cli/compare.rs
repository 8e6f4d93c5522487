//! `compare`, and `run --baseline`.

use chatstorm::result::{Answer, Verdict};

use crate::support::{Chatstorm, Outcome, Server};

const SCENARIO: &str = "
    name: items
    params: { users: 5 }
    groups: { a: { users: '{{ users }}', steps: [{ get: /item, name: item }] } }
";
/// Only a change of several times counts, so that a busy machine cannot make one.
const WIDE: [&str; 2] = ["--tolerance", "100%"];

fn taking(ms: u32) -> Server {
    Server::ws(&format!("on.request = () => sleep({ms}).then(() => ({{}}))"))
}

fn compare(old: &str, new: &str, more: &[&str]) -> Chatstorm {
    let arguments = ["compare", "s.yaml", "--out", "out", "--old", old, "--new", new];
    Chatstorm::new(arguments.into_iter().chain(more.iter().copied())).scenario_file(SCENARIO)
}

fn stored(server: &Server, more: &[&str]) -> (Outcome, String) {
    let outcome = Chatstorm::run(SCENARIO, server).args(more.iter().copied()).finish();
    let path = outcome.path("out/result.json").display().to_string();
    (outcome, path)
}

#[test]
fn the_sides_take_turns_to_go_first_and_the_warm_up_is_left_out() {
    let server =
        Server::ws("let n = 0; on.request = () => sleep(n++ < 10 ? 1500 : 0).then(() => ({}))");
    let with_password = server.url().replace("//", "//ann:hunter2@");
    let outcome = compare(
        &with_password,
        &server.url(),
        &["--rounds", "3", "--tolerance", "900%", "--in-turn"],
    )
    .exits(0);
    let order: Vec<_> =
        outcome.stderr.lines().filter_map(|line| line.strip_suffix(": starting")).collect();
    let sides: Vec<_> = order.iter().map(|label| &label[label.len() - 3..]).collect();
    assert_eq!(sides, ["new", "old", "old", "new", "new", "old", "old", "new"], "{order:?}");

    let results = outcome.results();
    let comparison = results.comparison.unwrap();
    assert_eq!((comparison.old_runs.len(), results.runs.len()), (3, 3));
    assert!(
        comparison.figures.iter().flat_map(|it| it.old.iter().chain(&it.new)).all(|us| *us < 1.5e6)
    );
    assert!(!outcome.read("out/result.json").contains("hunter2"));
}

#[test]
fn a_much_slower_server_is_worse_and_the_other_way_round_it_passes() {
    let (fast, slow) = (taking(30), taking(300));
    let outcome =
        compare(&fast.url(), &slow.url(), &["--rounds", "20", "--figure", "item.min"]).exits(1);
    assert!(
        outcome.stdout.contains("WORSE items") && outcome.stdout.contains("`item.min` went from")
    );
    assert!(outcome.results().runs.len() < 20, "it stops early");
    assert!(outcome.read("out/junit.xml").contains("<failure"));
    compare(&slow.url(), &fast.url(), &["--rounds", "2"]).exits(0);
}

#[test]
fn one_new_error_is_worse_even_in_the_warm_up() {
    let once = Server::ws(
        "let n = 0; on.request = (_, __, response) => { if (!n++) response.statusCode = 500; return {}; }",
    );
    let old = taking(0);
    let outcome = compare(&old.url(), &once.url(), &["--rounds", "2"]).exits(1);
    assert!(outcome.stdout.contains("`errors.status` went from 0 to 1"), "{}", outcome.stdout);
}

#[test]
fn a_side_that_is_not_there_or_that_dies_does_not_pass() {
    let (old, gone) = (taking(0), taking(0).url());
    let outcome = compare(&old.url(), &gone, &[]).exits(3);
    assert!(outcome.stdout.contains("Nothing ever connected") && outcome.results().runs.len() == 1);
    let dying = Server::ws("let n = 0; on.request = () => (++n == 12 ? process.exit() : {})");
    compare(&old.url(), &dying.url(), &[]).exits(1);
}

#[test]
fn stored_results_are_compared_round_by_round() {
    let (fast, slow) = (taking(30), taking(600));
    let ((_old, old), (_new, new)) =
        (stored(&fast, &["--rounds", "6"]), stored(&slow, &["--rounds", "5"]));
    let files =
        |old: &str, new: &str| Chatstorm::new(["compare", old, new, "--out", "out"]).args(WIDE);
    files(&old, &new).exits(1);
    assert_eq!(files(&new, &old).exits(0).results().comparison.unwrap().answer, Answer::Better);

    let against =
        Chatstorm::run(SCENARIO, &slow).args(["--baseline", &old]).args(WIDE).exits(1).results();
    assert!(against.runs.len() == 6 && against.runs.iter().all(|run| run.verdict == Verdict::Pass));

    let moved =
        std::fs::read_to_string(&old).unwrap().replace("\"arch\": \"", "\"arch\": \"other-");
    let outcome = files("moved.json", &old).file("moved.json", moved).exits(0);
    assert!(outcome.stdout.contains("ran on a different machine"));
}

#[test]
fn what_cannot_be_compared_is_refused_before_any_load() {
    let server = Server::ws("let n = 0; on.request = () => ++n");
    let (_kept, old) = stored(&server, &[]);
    for (scenario, more, cause) in [
        (
            SCENARIO.replace("items", "other"),
            &[][..],
            "the old side ran `items`, and the new `other`",
        ),
        (
            SCENARIO.replace("/item", "/list"),
            &[],
            "the groups, protocol or warmup of `items` differ",
        ),
        (SCENARIO.into(), &["--set", "users=6"], "`users` is 5 on the old side, and 6 on the new"),
        (SCENARIO.into(), &["--figure", "itme.p95"], "did you mean `item.p95`"),
        (SCENARIO.into(), &["--tolerance", "0.1"], "write it with a sign"),
    ] {
        let run = Chatstorm::run(&scenario, &server).args(["--baseline", &old]);
        let stderr = run.args(more.iter().copied()).exits(2).stderr;
        assert!(stderr.contains(cause), "{stderr}");
    }
    assert_eq!(server.get("/"), 6);
    let (_kept, other) = stored(&server, &["--set", "users=6"]);
    assert!(Chatstorm::new(["compare", &old, &other]).exits(2).stderr.contains("`users` is 5"));
    assert!(Chatstorm::new(["compare", &old]).exits(2).stderr.contains("only one side"));
}

/// Five requests, of which the server can tell whether another was under way.
#[test]
fn both_sides_are_loaded_at_once_unless_told_or_unable() {
    let script = "let open = 0, most = 0; on.request = async (request) => {
        if (request.url == '/most') return most;
        most = Math.max(most, ++open); await sleep(400); open--; return {}; }";
    for (more, scenario, most) in [
        (&[][..], SCENARIO.to_owned(), 10),
        (&["--in-turn"], SCENARIO.to_owned(), 5),
        (&["--allow-exec"], SCENARIO.replace("steps: [", "steps: [exec: ['true'], "), 5),
    ] {
        let server = Server::ws(script);
        let both = compare(&server.url(), &server.url(), more).scenario_file(&scenario);
        let comparison = both.args(["--rounds", "2"]).args(WIDE).exits(0).results().comparison;
        assert_eq!((server.get("/most"), comparison.unwrap().together), (most.into(), most == 10));
    }
}

#[test]
fn sides_that_get_in_each_others_way_take_turns() {
    for (script, why) in [
        (
            "let open = 0; on.request = async (_, __, response) => {
                if (++open > 5) response.statusCode = 409; await sleep(400); open--; return {}; }",
            "the old side had faults",
        ),
        (
            "let open = 0; on.request = async () => {
                open++; await sleep(200); if (open > 5) await sleep(1500); open--; return {}; }",
            "twice as slow",
        ),
    ] {
        let shared = Server::ws(script);
        let outcome = compare(&shared.url(), &shared.url(), &["--rounds", "2"]).args(WIDE).exits(0);
        let comparison = outcome.results().comparison.unwrap();
        assert!(!comparison.together && comparison.notes.concat().contains(why), "{comparison:?}");
        assert_eq!(comparison.old_runs.len(), 2);
    }
}

#[test]
fn a_gate_that_only_the_new_server_breaks_is_worse() {
    let replying = |text: &str| Server::ws(&format!("on.request = () => '{text}'"));
    let (short, long) = (replying("a"), replying(&"a".repeat(500)));
    let gated = format!("{SCENARIO}    gates: [traffic.bytes_in < 1KB]");
    let run =
        |old: &Server| compare(&old.url(), &long.url(), &["--rounds", "2"]).scenario_file(&gated);
    let stdout = run(&short).exits(1).stdout;
    assert!(stdout.contains("`traffic.bytes_in < 1KB` failed in 2 of 2 new rounds"), "{stdout}");
    let figures = run(&long).finish().results().comparison.unwrap().figures;
    assert!(figures.iter().all(|it| !it.is_gate));
}

#[test]
fn more_cpu_for_each_request_is_worse_though_latency_is_not() {
    let costing = |seconds: f64| {
        Server::ws(&format!(
            "let n = 0; on.request = (request, _, response) => request.url != '/metrics' ? sleep(100).then(() => ++n)
                : void response.end(`# TYPE process_cpu_seconds_total counter\\nprocess_cpu_seconds_total ${{n * {seconds}}}\\n`)"
        ))
    };
    let (old, new) = (costing(0.002), costing(0.0025));
    let scenario = format!("{SCENARIO}    scrape: /metrics");
    let results = compare(&old.url(), &new.url(), &[]).scenario_file(&scenario).exits(1).results();
    let figures = results.comparison.unwrap().figures;
    let cpu = figures.iter().find(|it| it.figure.starts_with("server.cpu")).unwrap();
    assert!(cpu.answer == Answer::Worse && (cpu.ratio.unwrap() - 1.25).abs() < 0.01, "{cpu:?}");
}

#[test]
fn the_old_side_is_never_overwritten() {
    let server = taking(0);
    let (kept, old) = stored(&server, &[]);
    let (before, folder) = (kept.read("out/result.json"), old.replace("/result.json", "/../out"));
    for baseline in [&old, &folder] {
        let run = ["run", "s.yaml", "--target", &server.url(), "--baseline", baseline];
        let run = Chatstorm::new(run).scenario_file(SCENARIO);
        for command in [run, Chatstorm::new(["compare", baseline, &old])] {
            assert!(command.args(["--out", &folder]).exits(2).stderr.contains("would replace"));
        }
    }
    assert_eq!(kept.read("out/result.json"), before);
}

#[test]
fn loads_that_differ_through_env_or_data_are_refused_and_credentials_may_differ() {
    let scenario = r#"
        params: { size: "{{ env.SIZE }}", host: "{{ env.HOST }}" }
        target: "{{ host }}"
        groups:
          a:
            users: 1
            data: d.csv
            headers: { Authorization: "{{ env.BEARER }}" }
            steps: [{ post: "/{{ row.room }}?p={{ row.password }}", body: "{{ size }} {{ env.MODE | default('') }}" }]"#;
    let (one, other) = (taking(0), taking(0));
    let run = |server: &Server, size, row: &str, bearer| {
        let run = Chatstorm::scenario(scenario).file("d.csv", format!("room,password\n{row}\n"));
        run.env("HOST", &server.url()).env("SIZE", size).env("BEARER", bearer)
    };
    let kept = run(&one, "1000", "a,first", "first").exits(0);
    let old = kept.path("out").display().to_string();
    let against = |run: Chatstorm| run.args(["--baseline", &old, "--tolerance", "900000%"]);
    against(run(&other, "1000", "a,second", "second")).exits(0);
    for (differing, name) in [
        (run(&one, "9000", "a,first", "first"), "env.SIZE"),
        (run(&one, "1000", "a,first", "first").env("MODE", "heavy"), "env.MODE"),
        (run(&one, "1000", "b,first", "first"), "d.csv"),
    ] {
        let stderr = against(differing).exits(2).stderr;
        assert!(stderr.contains(&format!("`{name}` differs")), "{stderr}");
    }
    against(run(&one, "1000", "b,first", "first")).args(["--may-differ", "d.csv"]).exits(0);
    let new = run(&one, "9000", "a,first", "first").exits(0);
    Chatstorm::new(["compare", &old, new.path("out").to_str().unwrap()]).exits(2);
}

#[test]
fn a_machine_that_has_only_become_slower_is_not_taken_for_crowding() {
    let slowing =
        || Server::ws("let n = 0; on.request = () => sleep(n++ < 5 ? 0 : 500).then(() => ({}))");
    let (old, new) = (slowing(), slowing());
    let outcome = compare(&old.url(), &new.url(), &["--rounds", "2"]).args(WIDE).exits(0);
    assert!(outcome.results().comparison.unwrap().together);
}
