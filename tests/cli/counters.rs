//! Tallies, which carry no stamp.

use crate::support::{Chatstorm, Server};

const VOTERS: &str = "
    drain: 1500ms
    groups:
      voters:
        users: 20
        steps:
          - connect: /
          - expect: { type: tally }
          - watch: votes
            at: $.total
          - barrier: open
          - wait: 0s..200ms
          - send: vote
            bump: votes
";

fn tally(on_vote: &str) -> Server {
    Server::ws(&format!(
        "let total = 1000;
        const tell = (to) => to.json({{ type: 'tally', total }});
        on.connect = tell;
        on.message = (from, text, n) => {{ {on_vote} }}"
    ))
}

#[test]
fn each_round_counts_from_where_the_counter_stands() {
    let outcome = Chatstorm::run(VOTERS, &tally("total++; all().forEach(tell)"))
        .args(["--rounds", "2"])
        .exits(0);
    for (run, from) in outcome.results().runs.iter().zip([1000, 1020]) {
        let votes = run.counters["votes"];
        assert_eq!(
            (votes.from, votes.sent, votes.watchers, run.latency["votes"].count),
            (from, 20, 20, 400)
        );
    }
}

#[test]
fn one_late_frame_gives_a_sample_for_every_bump() {
    let run = Chatstorm::run(
        VOTERS,
        &tally("if (++total == 1020) setTimeout(() => all().forEach(tell), 400)"),
    )
    .passes();
    assert_eq!((run.latency["votes"].count, run.traffic.frames_in), (400, 40));
    assert!(run.latency["votes"].min_us >= 390_000);
}

#[test]
fn watchers_who_end_low_are_behind_and_those_who_end_high_are_ahead() {
    let server = tally(
        "total++; all().forEach((to, i) => {
            if (n < 19 || i >= 5) tell(to);
            else if (i < 2) to.json({ total: total + 1 });
        })",
    );
    let votes = Chatstorm::run(VOTERS, &server).fails().counters["votes"];
    assert_eq!((votes.sent, votes.behind, votes.ahead), (20, 3, 2));
}

#[test]
fn from_says_where_a_silent_counter_stands() {
    let server = Server::ws(
        "let total = 70; on.connect = to => to.json({ type: 'tally' });
        on.message = () => { total++; all().forEach(to => to.json({ total })) }",
    );
    let scenario = VOTERS.replace("at: $.total", "at: $.total\n            from: 70");
    assert_eq!(Chatstorm::run(&scenario, &server).passes().counters["votes"].from, 70);
    assert_eq!(Chatstorm::run(VOTERS, &server).fails().counters["votes"].ahead, 20);
}

#[test]
fn a_list_counts_by_its_length() {
    let server = Server::ws(
        "const total = []; on.connect = to => to.json({ type: 'tally', total });
        on.message = (from) => { total.push(from.number); all().forEach(to => to.json({ total })) }",
    );
    assert_eq!(Chatstorm::run(VOTERS, &server).passes().latency["votes"].count, 400);
}

#[test]
fn frames_are_counted_whether_or_not_the_server_sends_users_their_own() {
    let scenario = "drain: 1s
groups:
  typists:
    users: 4
    steps: [connect: /, { watch: typing, match: typing }, barrier: go, { every: 50ms, times: 5, steps: [{ send: typing, bump: typing }] }]";
    let relay = |to: &str| {
        Server::ws(&format!("on.message = (from, text, n) => {to}.forEach((to) => to.send(text))"))
    };
    assert_eq!(
        Chatstorm::run(scenario, &relay("others(from)")).passes().latency["typing"].count,
        60
    );
    assert!(Chatstorm::run(scenario, &relay("all()")).passes().latency["typing"].count >= 60);
    let typing = |to| Chatstorm::run(scenario, &relay(to)).fails().counters["typing"];
    assert_eq!(typing("others(from).slice(+(n == 19))").behind, 1);
    assert_eq!(typing("[...all(), ...all()]").ahead, 4);
}

#[test]
fn counters_may_be_named_at_run_time_and_are_each_judged() {
    let scenario = r#"drain: 1s
groups:
  voters:
    users: 6
    steps:
      - connect: /
      - for_each: [0, 1, 2]
        steps: [{ watch: "votes_{{ item }}", match: { option: "{{ item }}" }, at: $.total }]
      - barrier: go
      - { send: "{{ user.index % 2 }}", bump: "votes_{{ user.index % 2 }}" }
gates: [counters.votes.sent == 6, counters.votes_1.sent == 3, votes.count == 36, votes_0.count == 18]"#;
    let poll = |option: &str| {
        Server::ws(&format!(
            "const totals = [0, 0, 0];
             on.message = (from, text, n) => {{ const option = {option}, total = ++totals[option]; all().forEach((to) => to.json({{ option, total }})) }}"
        ))
    };
    let run = Chatstorm::run(scenario, &poll("+text")).passes();
    assert_eq!(Vec::from_iter(run.counters.keys()), ["votes_0", "votes_1", "votes_2"]);
    let misbooked = Chatstorm::run(scenario, &poll("text == '1' ? 2 : 0")).fails();
    assert_eq!(["votes_0", "votes_1"].map(|it| misbooked.counters[it].behind), [0, 6]);
    assert!(misbooked.gates.iter().any(|gate| gate.default && gate.holds == Some(false)));
}
