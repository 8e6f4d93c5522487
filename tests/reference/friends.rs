//! Every design shows the same friends in the same order, with the number of queries it promises.

use std::collections::BTreeSet;

use mysql_async::prelude::Queryable;
use serde_json::{Value, json};

use crate::parts;
use crate::service::Service;

const DESIGNS: [&str; 5] =
    ["sequential", "grouped", "parallel", "parallel pool=1", "cached cache=100"];
const VISITORS: [u64; 4] = [1, 77, 2000, 77];

fn start(settings: &str) -> Service {
    Service::start("friends", &format!("users=2000 delay=0s {settings}"))
}

async fn list(service: &Service, user: u64) -> Value {
    service.call(0, &format!("GET /users/{user}/friends"), Value::Null).await
}

fn ids(list: &Value) -> Vec<u64> {
    let friends = list["friends"].as_array().unwrap();
    friends.iter().map(|friend| friend["id"].as_u64().unwrap()).collect()
}

/// The lists as they come from one database, where no design has anything to get wrong.
async fn unsharded_lists() -> Vec<Value> {
    let (service, mut lists) = (start("design=sequential shards=1"), Vec::new());
    for user in VISITORS {
        let list = list(&service, user).await;
        let distinct = BTreeSet::from_iter(ids(&list));
        assert!(distinct.len() == 50 && !distinct.contains(&user), "{list}");
        assert_eq!(service.call(0, &format!("GET /users/{user}/seeded"), Value::Null).await, list);
        assert!(!ids(&list).is_sorted(), "an order by id would hide a lost order");
        lists.push(list);
    }
    lists
}

async fn check_every_design(shard_counts: &[u64], settings: &str) {
    let expected = unsharded_lists().await;
    for (shards, design) in shard_counts.iter().flat_map(|count| DESIGNS.map(|name| (count, name)))
    {
        let service = start(&format!("shards={shards} design={design} {settings}"));
        let mut shards_asked = 0;
        for (user, expected) in VISITORS.into_iter().zip(&expected) {
            assert_eq!(list(&service, user).await, *expected, "{design} on {shards} shards");
            shards_asked += BTreeSet::from_iter(ids(expected).iter().map(|id| id % shards)).len();
        }
        let hits = service.metric("friends_cache_hits_total").await as usize;
        let queries = match design {
            "sequential" => 200,
            "cached cache=100" => 200 - hits,
            _ => shards_asked,
        };
        let sent = service.metric("friends_queries_total").await;
        assert_eq!(sent, queries as f64, "{design} on {shards} shards");
        let overlapping = service.metric("friends_overlapping_queries_total").await;
        assert_eq!(overlapping > 0.0, design == "parallel", "{design} on {shards} shards");
        assert_eq!(hits > 0, design.starts_with("cached"));
    }
}

async fn check_a_shard_going_down(settings: &str) {
    let whole = &unsharded_lists().await[0];
    let (lost, kept): (Vec<u64>, Vec<u64>) = ids(whole).into_iter().partition(|id| id % 4 == 3);
    assert!(!lost.is_empty());
    for design in ["sequential", "grouped", "parallel"] {
        let service = start(&format!("shards=4 design={design} {settings}"));
        service.call(0, "POST /shards/3/down", Value::Null).await;
        let partial = list(&service, VISITORS[0]).await;
        assert_eq!((ids(&partial), &partial["missing"]), (kept.clone(), &json!(lost)), "{design}");
        service.call(0, "POST /shards/3/up", Value::Null).await;
        assert_eq!(list(&service, VISITORS[0]).await, *whole, "{design}");
    }
}

#[tokio::test]
async fn designs_agree_and_send_the_stated_queries() {
    check_every_design(&[2, 8, 32, 128], "").await;
}

#[tokio::test]
async fn the_reply_names_the_friends_of_a_shard_that_is_down() {
    check_a_shard_going_down("").await;
}

#[tokio::test]
async fn mariadb_gives_the_same_answers() {
    let mariadb = parts::mariadb();
    let settings = format!("mariadb={} delay=100us", mariadb.url);
    check_every_design(&[8], &settings).await;
    check_a_shard_going_down(&settings).await;

    // A copy of one of the service's tables is somebody else's, and so is then the database.
    let mut owner = mysql_async::Conn::from_url(&mariadb.url).await.unwrap();
    let copy = "USE chatstorm_friends; CREATE TABLE kept LIKE users_0;
        INSERT INTO kept VALUES (7, 'ann', ''); UPDATE users_0 SET name = 'mine'";
    owner.query_drop(copy).await.unwrap();
    for _ in 0..2 {
        assert_eq!(list(&start(&settings), VISITORS[0]).await, unsharded_lists().await[0]);
    }
    let kept = "SELECT name FROM kept UNION SELECT name FROM users_0";
    assert_eq!(owner.query::<String, _>(kept).await.unwrap(), ["ann", "mine"]);
    let databases: Vec<String> = owner.query("SHOW DATABASES LIKE '%friends%'").await.unwrap();
    assert_eq!(databases, ["chatstorm_friends", "chatstorm_friends_2"]);

    let too_many = [("mariadb", &*mariadb.url), ("shards", "128")];
    let too_many = too_many.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    let start = || chatstorm_reference::serve("friends", 0, too_many, |_| {}, async {});
    let error = std::thread::spawn(start).join().unwrap().unwrap_err();
    assert!(error.to_string().contains("max_connections to 384"), "{error}");
}

#[tokio::test]
async fn a_repeated_visit_is_served_from_the_cache() {
    let service = start("design=cached cache=100");
    let first = list(&service, 5).await;
    let queries = service.metric("friends_queries_total").await;
    assert_eq!(list(&service, 5).await, first);
    assert_eq!(service.metric("friends_queries_total").await, queries);
}

#[tokio::test]
async fn unknown_users_and_shards_are_refused() {
    let service = start("shards=2");
    for request in [
        "GET /users/0/friends",
        "GET /users/0/seeded",
        "GET /users/2001/friends",
        "POST /shards/2/down",
    ] {
        assert_eq!(service.status(0, request, Value::Null).await, 404, "{request}");
    }
}
