//! Scenarios in Rust. A bare `cargo test` builds the examples that these run.

use chatstorm::result::{ErrorKind, Verdict};
use nix::sys::signal::Signal;

use crate::support::{Chatstorm, Server};

fn shop(server: &Server, duration: &str) -> Chatstorm {
    let arguments = [
        "run",
        "shop",
        "--out",
        "out",
        "--target",
        &server.url(),
        "--set",
        "users=3",
        "--set",
        duration,
    ];
    Chatstorm::example("http_only", arguments)
}

#[test]
fn gooses_own_counts_equal_the_results_and_its_failures_give_no_sample() {
    let server = Server::ws(
        "const seen = { requests: 0, failed: 0, empty: 0 }; let items = 0;
        on.request = async (request, body, response) => {
            if (request.url == '/seen') return seen;
            seen.requests++;
            const turn = request.url == '/item' ? items++ % 4 : 3;
            if (turn == 0) { seen.empty++; response.end(); return }
            if (turn == 1) { seen.failed++; response.statusCode = 500; return {} }
            if (turn == 2) response.statusCode = 404;
            await sleep(11);
            return {};
        }",
    );
    let outcome = shop(&server, "duration=1s").exits(1);
    let (run, seen) = (outcome.run(), server.get("/seen"));
    let count = |name: &str| run.latency[name].count;
    assert!(
        outcome.stderr.contains(&format!("GET front: {} good, 0 failed", count("front"))),
        "{}",
        outcome.stderr
    );
    assert!(
        outcome.stderr.contains(&format!(
            "GET item: {} good, {} failed",
            count("item"),
            run.errors.total
        )),
        "{}",
        outcome.stderr
    );
    let errors = [ErrorKind::Status, ErrorKind::Check].map(|kind| run.errors.of_kind(kind));
    assert_eq!(
        serde_json::json!({ "requests": run.traffic.requests, "failed": errors[0], "empty": errors[1] }),
        seen
    );
    assert_eq!(count("http"), count("front") + count("item"));
    assert!(run.latency["item"].min_us >= 10_000 && run.notes.concat().contains("closed loop"));
    assert!(!outcome.stdout.contains("[WARN]") && !outcome.stdout.contains("[INFO]"));
}

#[test]
fn an_attack_is_interrupted_like_any_run_and_is_invalid_with_no_server() {
    let server = Server::ws("let n = 0; on.request = async () => { await sleep(5); return ++n }");
    let running = shop(&server, "duration=60s").start();
    while server.get("/").as_u64() < Some(300) {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    running.signal(Signal::SIGINT);
    let run = running.finish().exited(130).run();
    assert!(run.verdict == Verdict::Interrupted && run.latency["http"].count > 0);

    let gone = shop(&server, "duration=1s");
    drop(server);
    assert_eq!(gone.exits(3).run().verdict, Verdict::Invalid);
}

#[cfg(feature = "reference")]
#[test]
fn a_goose_user_holds_an_audited_connection_in_its_session() {
    let run = Chatstorm::example("desk", ["run", "desk", "--out", "out", "--set", "duration=2s"])
        .finish()
        .run();
    let answers = run.kinds["answer"];
    assert!(answers.published > 0 && run.errors.total == 0, "{:?}", run.errors);
    assert_eq!(
        (answers.expected, answers.delivered),
        (answers.published * 10, answers.published * 10)
    );
}

#[cfg(feature = "reference")]
#[test]
fn the_support_desk_answers_each_room_that_it_opens() {
    let small = [
        "--set",
        "duration=2s",
        "--set",
        "customers=20",
        "--set",
        "rooms=300",
        "--set",
        "operators=3",
    ];
    let run = Chatstorm::new(["run", "support-desk", "--out", "out"]).args(small).finish().run();
    assert!(
        run.gates.iter().all(|gate| gate.holds == Some(true)),
        "{:?} {:?}",
        run.gates,
        run.errors
    );
    assert_eq!(run.delivery.published, run.traffic.frames_out);
    assert!(run.latency["list_page"].count > run.latency["answer"].count, "it pages");
}
