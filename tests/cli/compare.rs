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
    let outcome =
        compare(&with_password, &server.url(), &["--rounds", "3", "--tolerance", "900%"]).exits(0);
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
