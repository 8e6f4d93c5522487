//! Each bundled chat scenario, small, on embedded parts and on real ones.

use crate::parts;
use crate::scenario::{Outcome, run};

const ROOM_LIST: &str = "rooms=500 agents=2 customers=3 duration=1s";
const ALL_HANDS: &str = "members=60 announcements=3 interval=100ms";
const OFFICE_DAY: &str =
    "connections=60 speed=1000 duration=2s rooms=60 rooms_per_user=4 messages=200";
const UPLOADS: &str = "uploaders=2 files=1 megabytes=6 bystanders=2";
const FAILOVER: &str = "listeners=40 speakers=2 fault_at=500ms";

fn holds(scenario: &str, params: &str) -> Outcome {
    run(scenario, &[], params).holds()
}

#[test]
fn poll_burst() {
    let outcome = holds("poll-burst", "voters=50 window=0s");
    assert_eq!(outcome.variant("each")["latency"]["votes"]["count"], 50 * 50);
}

#[test]
fn morning_storm() {
    holds("morning-storm", "users=60 ramp=1s rooms=40 rooms_per_user=10 messages=500 posters=6");
}

#[test]
fn giant_like() {
    holds("giant-like", "seeded=2000 likes=4 interval=50ms members=5 bystanders=2");
}

#[test]
fn search() {
    holds("search", "messages=1000 searchers=5 writers=1 duration=1s");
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
