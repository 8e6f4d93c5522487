//! Several nodes, resuming from a cursor, and the faults that the service can inject.

use serde_json::json;

use crate::chat_api::{greeted, say, small_company};
use crate::parts;
use crate::service::{Service, eventually};

/// Posts keep coming while a client reconnects again and again, to any of the nodes.
async fn resuming_loses_and_repeats_nothing(chat: &Service) {
    const POSTS: u32 = 300;
    let mut cursor = chat.connect(1, "/ws").await.next("hello").await["cursor"].take();
    let post = async |numbers: std::ops::Range<u32>| {
        for number in numbers {
            say(chat, 0, 0, &number.to_string()).await;
        }
    };
    // More than one read of the backplane returns.
    post(0..150).await;
    let listen = async {
        for (first, count) in [(0, 140)].into_iter().chain((140..POSTS).step_by(8).map(|n| (n, 8)))
        {
            let path = format!("/ws?after={}", cursor.as_str().unwrap());
            let mut socket = chat.connect(1, &path).await;
            assert_eq!(socket.next("hello").await["cursor"], cursor);
            for number in first..first + count {
                let mut message = socket.next("message").await;
                assert_eq!(message["text"], number.to_string());
                cursor = message["cursor"].take();
            }
        }
    };
    tokio::join!(post(150..POSTS), listen);
    assert_eq!(chat.metric("chat_posts_total").await, f64::from(POSTS));
}

#[tokio::test]
async fn clients_resume_across_threads() {
    resuming_loses_and_repeats_nothing(&small_company("nodes=3")).await;
}

#[tokio::test]
async fn clients_resume_across_processes_and_redis_is_left_empty() {
    let redis = parts::redis();
    let chat = small_company(&format!("nodes=3 redis={} room_list=sorted-set", redis.url));
    resuming_loses_and_repeats_nothing(&chat).await;
    let mut connection = redis::Client::open(&*redis.url).unwrap().get_connection().unwrap();
    let mut keys = || redis::cmd("DBSIZE").query::<u32>(&mut connection).unwrap();
    assert_eq!(keys(), 2);
    drop(chat);
    assert_eq!(keys(), 0);
}

#[tokio::test]
async fn a_restart_cuts_every_connection_and_loses_nothing() {
    let redis = parts::redis();
    for nodes in ["nodes=1".into(), "nodes=3".into(), format!("nodes=3 redis={}", redis.url)] {
        let chat = small_company(&nodes);
        let cursor = chat.connect(1, "/ws").await.next("hello").await["cursor"].take();
        let mut sockets = Vec::new();
        for _ in 0..20 {
            sockets.push(greeted(&chat, 1).await);
        }
        chat.call(0, "POST /admin/restart", json!(null)).await;
        say(&chat, 0, 0, "while away").await;
        for socket in &mut sockets {
            assert!(socket.is_cut().await, "{nodes}");
        }
        let mut back = chat.connect(1, &format!("/ws?after={}", cursor.as_str().unwrap())).await;
        back.next("hello").await;
        assert_eq!(back.next("message").await["text"], "while away");
    }
}

#[tokio::test]
async fn a_join_or_a_leave_holds_on_every_node_from_its_reply_on() {
    let redis = parts::redis();
    let chat = small_company(&format!("nodes=3 redis={} db_round_trip=2ms", redis.url));
    let mut devices = Vec::new();
    for round in 0..12 {
        for _ in 0..2 {
            chat.call(3, "PUT /rooms/0/membership", json!(null)).await;
        }
        say(&chat, 0, 0, &format!("inside {round}")).await;
        // This device connects while its user leaves.
        let leave = chat.call(3, "DELETE /rooms/0/membership", json!(null));
        devices.push(tokio::join!(greeted(&chat, 3), leave).0);
        say(&chat, 0, 0, "outside").await;
    }
    let last = chat.call(3, "POST /rooms", json!({ "name": "The end" })).await["id"].take();
    for (round, device) in devices.iter_mut().enumerate() {
        let mut heard = Vec::new();
        while let Some(frame) = device.try_next().await.filter(|frame| frame["room"] != last) {
            heard.extend(frame["text"].as_str().map(str::to_owned));
        }
        // A node that lags may also deliver rounds from before the device connected.
        let owed = Vec::from_iter((round + 1..12).map(|later| format!("inside {later}")));
        assert!(heard.ends_with(&owed) && !heard.contains(&"outside".into()), "{heard:?}");
    }
}

#[tokio::test]
async fn a_killed_node_drops_only_its_own_clients() {
    let redis = parts::redis();
    let chat = small_company(&format!("nodes=2 redis={}", redis.url));
    let mut sockets = Vec::new();
    for _ in 0..40 {
        sockets.push(greeted(&chat, 1).await);
    }
    chat.call(0, "POST /admin/kill-node", json!(null)).await;
    assert_eq!(chat.status(0, "POST /admin/kill-node", json!(null)).await, 409);
    assert_eq!(chat.status(0, "POST /admin/kill-primary", json!(null)).await, 409);
    say(&chat, 0, 0, "still here").await;
    let mut survivors = 0;
    for socket in &mut sockets {
        survivors += socket.try_next().await.iter().count();
    }
    assert!((1..40).contains(&survivors), "{survivors} of 40 survived");
}

#[tokio::test]
async fn without_a_quorum_posts_are_refused_until_the_sentinels_return() {
    let chat = small_company("nodes=2 redis=sentinel");
    let mut listener = greeted(&chat, 1).await;
    for fault in ["kill-sentinel", "kill-sentinel", "kill-primary"] {
        chat.call(0, &format!("POST /admin/{fault}"), json!(null)).await;
    }
    let post = async |text| chat.status(0, "POST /rooms/0/messages", json!({ "text": text })).await;
    assert_eq!(post("refused").await, 503);
    chat.call(0, "POST /admin/restore-sentinels", json!(null)).await;
    eventually("a failover", async || (post("accepted").await == 200).then_some(())).await;
    assert_eq!(listener.next("message").await["text"], "accepted");
    let history = chat.call(1, "GET /rooms/0/messages", json!(null)).await;
    assert_eq!(history["messages"].as_array().unwrap().len(), 2, "the fixture's, and ours once");
}
