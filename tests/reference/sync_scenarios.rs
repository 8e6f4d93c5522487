//! `friend-fetch` and `index-sync`, small, on embedded parts and on real ones.

use crate::parts;
use crate::scenario::run;

const FRIENDS: &str = "users=2000 cache=100 duration=400ms";
/// The budget is one that no busy machine can break.
const RESTAURANTS: &str =
    "restaurants=200 top_reviews=20 duration=2s scan_every=500ms lag_budget=2m";

#[test]
fn friend_fetch_shows_grouped_sliding_back_as_shards_grow() {
    let outcome = run("friend-fetch", &["--sweep", "shards=2,128"], FRIENDS).holds();
    let runs = outcome.result["runs"].as_array().unwrap().iter();
    let grouped = runs.filter(|run| run["variant"] == "grouped");
    let queries = grouped.map(|run| run["server"]["queries"]["total"].as_f64().unwrap() / 10.0);
    let per_list = Vec::from_iter(queries);
    assert!(matches!(per_list[..], [2.0, 38.0..50.0]), "{per_list:?}");
}

#[test]
fn friend_fetch_sweeps_the_pool_on_mariadb() {
    let mariadb = parts::mariadb();
    let flags = ["--sweep", "pool=4,16", "--variant", "parallel", "--variant", "grouped"];
    let outcome =
        run("friend-fetch", &flags, &format!("{FRIENDS} mariadb={}", mariadb.url)).holds();
    assert_eq!(outcome.variant("parallel")["server"]["queries"]["total"], 10.0 * 8.0);
}

#[test]
fn friend_fetch_fails_when_the_cache_holds_everyone() {
    let params = "users=100 cache=1000 shards=2 duration=200ms";
    let outcome = run("friend-fetch", &["--variant", "cached"], params);
    assert_eq!(outcome.failed_gates(), ["cached.server.hits.total < cached.server.queries.total"]);
}

#[test]
fn friend_fetch_fails_when_parallel_runs_one_query_at_a_time() {
    let outcome =
        run("friend-fetch", &["--variant", "parallel"], &format!("{FRIENDS} shards=8 pool=1"));
    assert!(matches!(outcome.failed_gates()[..], [gate] if gate.contains("overlapping")));
}

#[test]
fn index_sync_fails_when_writes_take_longer_than_the_budget_to_show() {
    let params = format!("{RESTAURANTS} merge_window=2s lag_budget=1s");
    let outcome = run("index-sync", &["--variant", "aggregated"], &params);
    assert_eq!(outcome.failed_gates(), ["aggregated.searchable.p99 < 1s"]);
}

#[test]
fn index_sync() {
    let outcome = run("index-sync", &[], RESTAURANTS).holds();
    let aggregated = outcome.variant("aggregated");
    assert!(aggregated["latency"]["searchable"]["count"].as_u64() > Some(0));
    assert!(aggregated["server"]["consumer_lag"]["parts"]["keyed-1"].is_array());
    assert_eq!(outcome.variant("reindex-2-builders")["latency"]["reindex"]["count"], 1);
}

#[test]
fn index_sync_on_mariadb_and_a_kafka_broker() {
    let (mariadb, kafka) = (parts::mariadb(), parts::kafka());
    let params = format!("{RESTAURANTS} mariadb={} kafka={}", mariadb.url, kafka.url);
    run("index-sync", &["--variant", "cdc", "--variant", "aggregated-bulk"], &params).holds();
}

#[test]
fn index_sync_fails_when_the_cost_of_cdc_has_nothing_to_follow() {
    let flags = ["--variant", "cdc", "--variant", "cdc-quiet"];
    let outcome = run("index-sync", &flags, &format!("{RESTAURANTS} slowdown=1 duration=1s"));
    let gate = "cdc.server.rows_read.total > 5 * cdc-quiet.server.rows_read.total";
    assert_eq!(outcome.failed_gates(), [gate]);
}
