//! Visibility lag.

use crate::support::{Chatstorm, Server};

/// An index that shows a write after 300 ms, loses the third, and repeats each query.
fn pipeline() -> Server {
    Server::ws(
        "const index = []; let n = 0;
        on.request = (request, body) => {
            if (request.method == 'POST') { if (n++ != 2) setTimeout(() => index.push(body), 301); return { body } }
            const query = request.url.split('=')[1];
            return { query, hits: index.filter(text => text.includes(query)) };
        }",
    )
}

fn scenario(options: &str) -> String {
    format!(
        r#"
        groups:
          a:
            users: 2
            steps:
              - every: 20ms
                times: 5
                steps:
                  - {{ probe: searchable, interval: 50ms, timeout: 2s, {options}
                      write: [{{ post: /, body: "a {{{{ probe }}}} b" }}], read: [get: "/?q={{{{ probe }}}}"] }}
        "#
    )
}

#[test]
fn the_lag_and_the_write_that_never_showed_are_found() {
    let run = Chatstorm::run(&scenario("at: $.hits,"), &pipeline()).fails();
    let (probe, lag) = (run.probes["searchable"], &run.latency["searchable"]);
    assert_eq!((probe.written, probe.shown, probe.never_shown, run.errors.total), (10, 9, 1, 0));
    assert!(lag.count == 10 && lag.min_us >= 300_000 && probe.interval_us >= 50_000, "{lag:?}");
}

#[test]
fn a_reply_that_repeats_the_question_is_not_taken_for_the_answer() {
    let run = Chatstorm::run(&scenario(""), &pipeline()).exits(3).run();
    assert!(run.errors.groups[0].example.contains("never written"), "{:?}", run.errors);
}
