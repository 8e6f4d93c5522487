//! Each bundled chat scenario, small, on embedded parts and on real ones.

use crate::parts;
use crate::scenario::{Outcome, run};
use crate::service::Service;

// The budgets on time are ones that no busy machine can break.
const ROOM_LIST: &str = "rooms=500 agents=2 customers=3 duration=3s max_page_p50=1m";
const ALL_HANDS: &str = "members=60 announcements=3 interval=100ms max_last_receiver=1m";
const OFFICE_DAY: &str =
    "connections=60 speed=1000 duration=2s rooms=60 rooms_per_user=4 messages=200";
const UPLOADS: &str = "uploaders=2 files=1 megabytes=6 bystanders=2 max_bystander_p99=1m";
const FAILOVER: &str = "listeners=40 speakers=2 fault_at=500ms";

fn holds(scenario: &str, params: &str) -> Outcome {
    run(scenario, &[], params).holds()
}

#[test]
fn poll_burst() {
    let outcome = holds("poll-burst", "voters=50 window=2s max_vote_delay=1m");
    assert_eq!(outcome.variant("each")["latency"]["votes"]["count"], 50 * 50);
}

#[test]
fn morning_storm_catches_only_the_cache() {
    let sizes = "users=60 ramp=3s rooms=40 rooms_per_user=10 messages=500 posters=6";
    let outcome = holds("morning-storm", &format!("{sizes} max_badge_p99=1m"));
    for design in ["count", "summary", "watermark", "cache"] {
        assert_eq!(outcome.gate(design, "errors.check == 0")["holds"], design != "cache");
    }
}

#[test]
fn giant_like_sees_only_the_arrays_grow() {
    let sizes = "seeded=2000 likes=4 interval=50ms members=5 bystanders=2";
    let outcome = holds("giant-like", &format!("{sizes} max_bystander_p99=1m"));
    for design in ["ids", "ids-once", "length"] {
        let growth = outcome.gate(design, "recorded.likes_frame_growth.max <= 1");
        assert_eq!(growth["holds"], design == "length");
    }
}

#[test]
fn catch_up() {
    let outcome = holds("catch-up", "travellers=6 gap=500ms pace=100ms");
    assert!(outcome.variant("default")["latency"]["catch_up"]["count"].as_u64() > Some(0));
}

#[test]
fn room_churn() {
    holds("room-churn", "visitors=10 venues=2 visits=2");
}

#[test]
fn search_misses_parts_of_words_only_without_trigrams() {
    let sizes = "messages=1000 searchers=5 writers=1 duration=1s";
    let outcome = holds("search", &format!("{sizes} max_search_p99=1m max_search_lag=1m"));
    for (design, missed) in [("words", 3), ("words-or-trigrams", 0)] {
        assert_eq!(outcome.gate(design, "recorded.missed_parts.sum <= 0")["value"], missed);
    }
}

#[test]
fn a_variant_runs_against_a_service_that_is_already_up() {
    let chat = Service::start("chat", "rooms=500 search=words-or-trigrams");
    let url = format!("http://{}", chat.address);
    let search = "searchers=5 writers=1 duration=1s max_search_p99=1m max_search_lag=1m";
    for (storm, variant, params) in [
        ("room-list", "index", ROOM_LIST),
        ("search", "words-or-trigrams", search),
        ("uploads", "streamed", UPLOADS),
    ] {
        run(storm, &["--target", &url, "--variant", variant], params).holds();
    }
}

#[test]
fn room_list() {
    holds("room-list", ROOM_LIST);
}

#[test]
fn all_hands() {
    holds("all-hands", ALL_HANDS);
}

#[test]
fn office_day() {
    holds("office-day", OFFICE_DAY);
}

#[test]
fn uploads() {
    holds("uploads", UPLOADS);
}

#[test]
fn on_real_parts() {
    let (redis, mariadb, s3) = (parts::redis(), parts::mariadb(), parts::s3());
    let (redis, mariadb, s3) = (&redis.url, &mariadb.url, &s3.url);
    holds("room-list", &format!("{ROOM_LIST} redis={redis} mariadb={mariadb}"));
    holds("all-hands", &format!("{ALL_HANDS} redis={redis}"));
    holds("office-day", &format!("{OFFICE_DAY} nodes=2 redis={redis} mariadb={mariadb} s3={s3}"));
    let uploads = holds("uploads", &format!("{UPLOADS} s3={s3}"));
    assert!(!uploads.result.to_string().contains("test-secret"));
}

#[test]
fn failover_of_a_node() {
    run("failover", &["--variant", "node"], &format!("{FAILOVER} recover_for=2s")).holds();
}

#[test]
fn failover_of_the_backplane_and_the_quorum() {
    let variants = ["--variant", "backplane", "--variant", "quorum"];
    run("failover", &variants, &format!("{FAILOVER} restore_after=3s recover_for=18s")).holds();
}

#[test]
fn failover_fails_where_the_service_does_not_recover() {
    let params =
        format!("{FAILOVER} faults=kill-sentinel,kill-sentinel,kill-primary down_seconds=0");
    let outcome = run("failover", &["--variant", "backplane"], &format!("{params} recover_for=3s"));
    assert_eq!(outcome.failed_gates(), ["backplane.outage.max < 2s"]);
}
