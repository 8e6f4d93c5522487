//! Each protocol against a real server: its heartbeats, its deliveries and its refusals.

mod addresses;
mod brokers;
mod endings;
mod frameworks;
mod headers;
mod idle_close;
mod namespaces;
mod phoenix;
mod streams;
mod sync_clients;

use chatstorm::result::{Delivery, ErrorKind, Run};

use crate::support::{Chatstorm, Running};

const USERS: u64 = 3;

type Judge = Box<dyn FnOnce(Run)>;

/// A protocol at a URL. Its checks start at once and run side by side, and `hold` judges them.
struct Checks {
    protocol: &'static str,
    url: String,
    started: Vec<(Running, Judge, i32)>,
}

fn all_delivered(published: u64, listeners: u64) -> Delivery {
    let expected = published * listeners;
    Delivery { published, expected, delivered: expected, ..Delivery::default() }
}

/// A bundled scenario, whose gates on speed may fail on a busy machine.
fn bundled(name: &str, url: &str, settings: &[&str]) -> Run {
    let command = Chatstorm::new(["run", name, "--out", "out", "--threads", "2", "--target", url]);
    let outcome = command.args(settings.iter().flat_map(|setting| ["--set", setting])).finish();
    assert_ne!(outcome.code, Some(2), "{}", outcome.stderr);
    let run = outcome.run();
    assert_eq!(run.errors.groups, []);
    run
}

impl Checks {
    fn of(protocol: &'static str, url: String) -> Self {
        Self { protocol, url, started: Vec::new() }
    }

    fn start(mut self, steps: &str, exit: i32, judge: impl FnOnce(Run) + 'static) -> Self {
        let steps = steps.replace("STAMP", r#""{{ stamp('a') }}""#);
        let groups = format!("{{ a: {{ users: {USERS}, steps: [{steps}] }} }}");
        let scenario = format!("protocol: {}\ndrain: 3s\ngroups: {groups}", self.protocol);
        let running = Chatstorm::scenario(&scenario).args(["--target", &self.url]).start();
        self.started.push((running, Box::new(judge), exit));
        self
    }

    /// After `joining`, which listens on `a`, users idle, and then each gets the others' STAMPs.
    fn delivers(self, joining: &str, idle: &str, saying: &str) -> Self {
        let steps = format!(
            "{joining}, barrier: joined, wait: {idle}, {{ every: 20ms, times: 5, steps: [{saying}] }}"
        );
        self.start(&steps, 0, |run| assert_eq!(run.delivery, all_delivered(5 * USERS, USERS - 1)))
    }

    /// Users leave a topic with STAMPs still on their way, and none of later ones leaks to them.
    fn unsubscribes(self, connect: &str, topic: &str, saying: &str) -> Self {
        let steps = format!(
            "{{ connect: /, {connect} }}, {{ subscribe: {topic}, channel: a }}, barrier: joined, {saying}, barrier: said,
            {{ unsubscribe: {topic}, channel: a, if: user.index > 0 }}, barrier: left, wait: 1.2s,
            {{ repeat: 1, if: user.index == 0, steps: [{saying}] }}, wait: 300ms"
        );
        self.start(&steps, 0, |run| {
            assert_eq!(
                run.delivery,
                Delivery { published: USERS + 1, ..all_delivered(USERS, USERS - 1) }
            );
        })
    }

    /// Each user has one error with the server's words, and a STAMP in the steps is unconfirmed.
    fn fails(self, steps: &str, kind: ErrorKind, words: &'static str) -> Self {
        let (unconfirmed, steps_shown) =
            (if steps.contains("STAMP") { USERS } else { 0 }, steps.to_owned());
        let exit = if kind == ErrorKind::Scenario { 3 } else { 1 };
        self.start(steps, exit, move |Run { errors, delivery, .. }| {
            let found = (errors.total, errors.of_kind(kind), delivery.unconfirmed, delivery.lost);
            assert_eq!(found, (USERS, USERS, unconfirmed, 0), "{steps_shown}\n{errors:?}");
            assert!(errors.groups[0].example.contains(words), "{steps_shown}\n{errors:?}");
        })
    }

    fn hold(self) {
        let finished: Vec<_> =
            self.started.into_iter().map(|(it, judge, exit)| (it.finish(), judge, exit)).collect();
        for (outcome, judge, exit) in finished {
            judge(outcome.exited(exit).run());
        }
    }

    fn fans_out(&self, settings: &[&str]) {
        let protocol = format!("protocol={}", self.protocol);
        let small = [&protocol, "subscribers=10", "publishers=2", "messages=10", "interval=10ms"];
        assert_eq!(
            bundled("fanout", &self.url, &[&small, settings].concat()).delivery,
            all_delivered(20, 11)
        );
    }
}
