//! The storms, through the bundled API files: each passes a healthy server, and fails a planted
//! fault by the budget that names it.

use chatstorm::result::Run;

use crate::support::{Broker, Chatstorm, Outcome, Server};

/// A bundled storm at a size that a busy machine can afford.
struct Storm {
    name: &'static str,
    size: &'static [&'static str],
    /// The param of its budget of time, if it has one.
    time_budget: Option<&'static str>,
}

const ALL_HANDS: Storm = Storm {
    name: "all-hands",
    size: &["members=41", "announcements=3", "interval=100ms"],
    time_budget: Some("max_last_receiver"),
};
const POLL_BURST: Storm = Storm {
    name: "poll-burst",
    size: &["voters=60", "window=500ms"],
    time_budget: Some("max_vote_delay"),
};
const GIANT_LIKE: Storm = Storm {
    name: "giant-like",
    size: &["likes=10", "members=3", "fans=2", "bystanders=2"],
    time_budget: Some("max_bystander_p99"),
};
const MORNING_STORM: Storm = Storm {
    name: "morning-storm",
    size: &["users=12", "ramp=0s", "rooms=4", "posters=2", "badge_delay=50ms"],
    time_budget: Some("max_badge_p99"),
};
const CATCH_UP: Storm =
    Storm { name: "catch-up", size: &["travellers=4", "pace=100ms", "gap=1s"], time_budget: None };
const ROOM_CHURN: Storm =
    Storm { name: "room-churn", size: &["visitors=6", "visits=1"], time_budget: None };

fn team_chat(fault: &str) -> Server {
    Server::node("team-chat.js", &format!("plant('{fault}')"))
}

/// The labels of the budgets that a run broke.
fn broken(run: &Run) -> Vec<&str> {
    let broken = run.gates.iter().filter(|gate| gate.is_broken());
    broken.filter_map(|gate| Some(gate.budget.as_ref()?.label.as_str())).collect()
}

impl Storm {
    /// Runs a copy of it, in which the generator's own lag does not make the run invalid.
    fn timed(&self, api: &str, url: &str) -> Chatstorm {
        let file = format!("{}/scenarios/{}.yaml", env!("CARGO_MANIFEST_DIR"), self.name);
        Chatstorm::scenario(&std::fs::read_to_string(file).unwrap())
            .args(["--api", api, "--target", url])
            .args(self.size.iter().flat_map(|setting| ["--set", setting]))
    }

    /// The same, with its budget of time out of reach.
    fn untimed(&self, api: &str, url: &str) -> Chatstorm {
        match self.time_budget {
            Some(param) => self.timed(api, url).args(["--set", &format!("{param}=10m")]),
            None => self.timed(api, url),
        }
    }

    #[track_caller]
    fn passes(&self) -> Run {
        self.untimed("socketio", &Server::node("team-chat.js", "").url()).passes()
    }

    #[track_caller]
    fn catches(&self, fault: &str, budget: &str) -> Outcome {
        let outcome = self.untimed("socketio", &team_chat(fault).url()).exits(1);
        assert_eq!(broken(&outcome.run()), [budget], "{fault}\n{}", outcome.stdout);
        outcome
    }

    /// The planted delay alone breaks the budget, so a busy machine cannot save the server. It can
    /// only make the generator lag by so much that the run is invalid in place of failed.
    #[track_caller]
    fn catches_delay(&self, fault: &str, budget: &str) {
        let outcome = self.timed("socketio", &team_chat(fault).url()).finish();
        let run = outcome.run();
        assert_eq!(broken(&run), [budget], "{fault}\n{}", outcome.stdout);
        outcome.exited(if run.gates.iter().any(|gate| gate.within_lag) { 3 } else { 1 });
    }
}

#[test]
fn all_hands_passes_a_healthy_server() {
    assert_eq!(ALL_HANDS.passes().delivery.delivered, 3 * 40);
}

#[test]
fn all_hands_catches_a_slow_fan_out() {
    ALL_HANDS.catches_delay("fanout-slow", "last receiver");
}

#[test]
fn all_hands_catches_one_skipped_receiver() {
    let outcome = ALL_HANDS.catches("fanout-skips", "lost deliveries");
    assert_eq!(outcome.run().delivery.lost, 1);
}

#[test]
fn poll_burst_passes_a_healthy_server() {
    assert_eq!(POLL_BURST.passes().latency["votes"].count, 60 * 60);
}

#[test]
fn poll_burst_catches_votes_that_are_not_batched() {
    POLL_BURST.catches("votes-unbatched", "tally frames a second");
}

#[test]
fn poll_burst_catches_long_batches() {
    POLL_BURST.catches_delay("votes-late", "vote to visible");
}

#[test]
fn poll_burst_catches_swapped_options() {
    POLL_BURST.catches("votes-swapped", "wrong tallies");
}

#[test]
fn poll_burst_catches_one_dropped_vote() {
    POLL_BURST.catches("votes-dropped", "wrong tallies");
}

#[test]
fn giant_like_passes_a_healthy_server() {
    assert_eq!(GIANT_LIKE.passes().latency["likes"].count, 10 * 2);
}

#[test]
fn giant_like_catches_updates_that_resend_every_id() {
    GIANT_LIKE.catches("likes-resent", "bytes of growth for each like");
}

#[test]
fn giant_like_catches_likes_that_block_the_server() {
    GIANT_LIKE.catches_delay("likes-block", "bystanders' p99");
}

#[test]
fn morning_storm_passes_a_healthy_server() {
    assert_eq!(MORNING_STORM.passes().latency["badges"].count, 12);
}

#[test]
fn morning_storm_catches_badges_that_are_off_by_one() {
    MORNING_STORM.catches("badges-off-by-one", "wrong badges");
}

#[test]
fn morning_storm_catches_stale_badges() {
    MORNING_STORM.catches("badges-cached", "wrong badges");
}

#[test]
fn morning_storm_catches_an_ignored_mark_read() {
    MORNING_STORM.catches("read-ignored", "wrong badges");
}

#[test]
fn morning_storm_catches_slow_badges() {
    MORNING_STORM.catches_delay("badges-slow", "connect to badges, p99");
}

/// Two speakers send 15 messages each to 13 other devices, and four laptops send one each.
const CATCH_UP_PAIRS: u64 = (2 * 15 + 4) * 13;

#[test]
fn catch_up_passes_a_healthy_server() {
    let run = CATCH_UP.passes();
    assert_eq!(run.delivery.delivered, CATCH_UP_PAIRS);
    assert!(run.latency["catch_up"].count > 0);
}

#[test]
fn catch_up_catches_a_short_history() {
    CATCH_UP.catches("history-short", "missing messages");
}

#[test]
fn catch_up_catches_a_server_that_keeps_one_connection_for_each_user() {
    let run = CATCH_UP.untimed("socketio", &team_chat("newest-connection-only").url()).fails();
    // A laptop whose phone comes back fetches history too, which may break the other budget as well.
    assert!(broken(&run).contains(&"missing messages"), "{:?}", run.gates);
}

#[test]
fn room_churn_passes_a_healthy_server() {
    assert_eq!(ROOM_CHURN.passes().latency["leave"].count, 6);
}

#[test]
fn room_churn_catches_a_subscription_that_trails_the_join() {
    ROOM_CHURN.catches("subscribed-late", "lost deliveries");
}

#[test]
fn room_churn_catches_a_leak_after_leaving() {
    ROOM_CHURN.catches("leave-leaks", "leaked deliveries");
}

#[test]
fn synapse_delivers_counts_and_catches_up() {
    let synapse = Broker::start("synapse");
    let passes =
        |storm: Storm, size| Storm { size, ..storm }.untimed("matrix", &synapse.url()).passes();

    let run = passes(ALL_HANDS, &["members=5", "announcements=2", "interval=100ms"]);
    assert_eq!(run.delivery.delivered, 2 * 4);
    // Votes that come together leave gaps in so short a timeline, which each client must fill.
    let run = passes(POLL_BURST, &["voters=5", "window=10ms", "timeline_limit=1"]);
    assert_eq!(run.latency["votes"].count, 5 * 5);
    let run = passes(MORNING_STORM, &["users=3", "ramp=4s", "rooms=3", "posters=1"]);
    assert_eq!(run.latency["badges"].count, 3);
    let run = passes(CATCH_UP, &["travellers=2", "pace=200ms", "gap=1s"]);
    assert_eq!(run.delivery.delivered, (2 * 15 + 2) * 7);
}
