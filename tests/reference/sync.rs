//! Whatever is written, and wherever a builder dies, the index ends up equal to the database.

use mysql_async::prelude::Queryable;
use serde_json::{Value, json};

use crate::parts;
use crate::service::{Service, eventually};
use crate::sync_model::{Model, search};

const DESIGNS: [&str; 3] = ["batch", "cdc", "aggregated"];
const SMALL_AND_QUICK: &str = "restaurants=20 top_reviews=10 scan_every=15ms merge_window=10ms \
                               refresh_every=20ms restart_after=20ms";
const KILLS_PER_SEED: u32 = 8;

fn start(design: &str, settings: &str) -> Service {
    Service::start("sync", &format!("design={design} {SMALL_AND_QUICK} {settings}"))
}

/// Missing, stale and extra documents, once the pipeline has caught up.
async fn differences(service: &Service) -> [u64; 3] {
    let audit = service.call(0, "GET /audit", Value::Null).await;
    ["missing", "stale", "extra"].map(|kind| audit[kind].as_u64().unwrap())
}

async fn review(service: &Service, restaurant: i64, text: &str) {
    service.call(0, "POST /reviews", json!({ "parent_id": restaurant, "text": text })).await;
}

async fn index_equals_database(design: &str, seed: u64, settings: &str) {
    let service = start(design, settings);
    let mut model = Model::new(&service, seed);
    let case = format!("{design}, seed {seed}");
    for kills in 1..=KILLS_PER_SEED {
        model.edit_and_kill(40).await;
        assert_eq!(differences(&service).await, [0; 3], "{case}, after kill {kills}");
        assert_eq!(service.metric("sync_kills_total").await, f64::from(kills), "{case}");
    }
    model.check_searches(&case).await;
    assert_eq!(service.metric("sync_failures_total").await, 0.0, "{case}");
}

async fn reindex_fills_an_empty_index(design: &str, settings: &str) {
    let service = start(design, &format!("index=empty {settings}"));
    assert_eq!(differences(&service).await, [20, 0, 0], "{design}");
    service.call(0, "POST /reindex", Value::Null).await;
    assert_eq!(service.metric("sync_documents_total").await, 20.0, "{design}");
    assert_eq!(differences(&service).await, [0; 3], "{design}");
}

#[tokio::test]
async fn the_index_equals_the_database_after_random_edits_and_kills() {
    for design in DESIGNS {
        for seed in 0..3 {
            index_equals_database(design, seed, "").await;
        }
    }
}

#[tokio::test]
async fn the_same_holds_on_mariadb_and_a_kafka_broker() {
    let (mariadb, kafka) = (parts::mariadb(), parts::kafka());
    let settings = format!("mariadb={} kafka={}", mariadb.url, kafka.url);
    for design in DESIGNS {
        index_equals_database(design, 3, &settings).await;
    }
    reindex_fills_an_empty_index("aggregated", &settings).await;

    // Only the binlog can tell of this write, and it comes after a change of file.
    let service = start("aggregated", &settings);
    let mut outsider = mysql_async::Conn::from_url(&mariadb.url).await.unwrap();
    let write =
        "FLUSH BINARY LOGS; UPDATE chatstorm_sync.reviews SET text = 'outside' WHERE id = 1";
    outsider.query_drop(write).await.unwrap();
    assert_eq!(differences(&service).await, [0; 3]);
    assert_eq!(search(&service, "outside").await, [1]);

    // A reader of the binlog that is cut off carries on where it was.
    let reader = "SELECT max(id) FROM information_schema.processlist WHERE command = 'Binlog Dump'";
    let reader: u64 = outsider.query_first(reader).await.unwrap().unwrap();
    outsider.query_drop(format!("KILL {reader}")).await.unwrap();
    review(&service, 7, "meanwhile").await;
    assert_eq!(differences(&service).await, [0; 3]);
    assert_eq!(search(&service, "meanwhile").await, [7]);
    assert_eq!(service.metric("sync_documents_total").await, 2.0);
}

#[tokio::test]
async fn a_reindex_builds_each_document_once() {
    for design in DESIGNS {
        reindex_fills_an_empty_index(design, "").await;
    }
}

#[tokio::test]
async fn a_write_becomes_searchable_by_itself() {
    for design in DESIGNS {
        let service = start(design, "");
        review(&service, 3, "unaided").await;
        eventually(design, async || (search(&service, "unaided").await == [3]).then_some(())).await;
    }
}

#[tokio::test]
async fn cdc_builds_once_for_each_event_but_those_that_move_only_a_timestamp() {
    let service = start("cdc", "");
    for _ in 0..5 {
        review(&service, 1, "again").await;
        service.call(0, "PATCH /restaurants/2", json!({})).await;
    }
    assert_eq!(differences(&service).await, [0; 3]);
    assert_eq!(service.metric("sync_rows_read_total").await, 10.0);
    assert_eq!(service.metric("sync_dropped_events_total").await, 5.0);
    assert_eq!(service.metric("sync_documents_total").await, 5.0);
    assert_eq!(service.metric("sync_consumer_lag").await, 0.0);
}

#[tokio::test]
async fn aggregated_merges_the_events_of_one_restaurant() {
    let service = start("aggregated", "");
    // One transaction deletes the restaurant, its ten reviews and all the rest.
    service.call(0, "DELETE /restaurants/1", Value::Null).await;
    assert_eq!(differences(&service).await, [0; 3]);
    let events = service.metric("sync_rows_read_total").await;
    let documents = service.metric("sync_documents_total").await;
    // Each of the six topics may be read in a window of its own.
    assert!(
        events > 12.0 && (1.0..=6.0).contains(&documents),
        "{events} events, {documents} built"
    );
}

#[tokio::test]
async fn a_bulk_update_reaches_the_index_for_exactly_its_restaurants() {
    for design in DESIGNS {
        let service = start(design, "");
        let edit = json!({ "first_parent": 2, "last_parent": 4, "append": " revised" });
        assert_eq!(service.call(0, "PATCH /reviews", edit).await["rows"], 7 + 5 + 4);
        assert_eq!(differences(&service).await, [0; 3], "{design}");
        assert_eq!(search(&service, "revised").await, [2, 3, 4], "{design}");
        let documents = if design == "cdc" { 16.0 } else { 3.0 };
        assert_eq!(service.metric("sync_documents_total").await, documents, "{design}");
    }
}

#[tokio::test]
async fn bad_writes_are_refused_and_change_nothing() {
    let service = start("cdc", "");
    let refused = [
        ("POST /reviews", json!({ "text": "no parent" }), 400),
        ("POST /restaurants", json!({ "parent_id": 1 }), 400),
        ("POST /reviews", json!({ "parent_id": 999 }), 404),
        ("POST /reviews", json!({ "parent": 1 }), 422),
        ("POST /heartbeats", json!({}), 404),
        ("PATCH /photos/1", json!({ "parent_id": 9999 }), 404),
        ("PATCH /restaurants", json!({ "first_parent": 0, "last_parent": 1, "append": "x" }), 400),
        ("PATCH /reviews", json!({ "append": "x" }), 422),
        ("PATCH /menus/999", json!({}), 404),
        ("DELETE /restaurants/999", Value::Null, 404),
    ];
    for (request, body, status) in refused {
        assert_eq!(service.status(0, request, body).await, status, "{request}");
    }
    assert_eq!(differences(&service).await, [0; 3]);
    assert_eq!(service.metric("sync_rows_read_total").await, 0.0);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let refused = [
        ("sync", "builders", "5", "raise `partitions`"),
        ("sync", "scan_every", "0s", "from 1ms"),
        ("sync", "kafka", "kafka://me:hush@localhost:9092", "no login"),
        ("friends", "users", "50", "above `friends`"),
    ];
    for (service, key, value, mend) in refused {
        let error = chatstorm_reference::check(service, &[(key.into(), value.into())]).unwrap_err();
        assert!(error.to_string().contains(mend), "{error}");
    }
}
