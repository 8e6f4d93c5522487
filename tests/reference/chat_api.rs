//! Rooms, posts, polls, likes and badges, as a client sees them.

use std::collections::BTreeMap;

use chatstorm_reference::chat::likes::array::id_of;
use chatstorm_reference::check;
use serde_json::{Value, json};

use crate::service::{Service, Socket};

/// Users 0 to 2 share room 0, and user 3 is in no room.
pub fn small_company(settings: &str) -> Service {
    Service::start("chat", &format!("users=4 hall=3 rooms=0 messages=0 unread_share=0 {settings}"))
}

pub async fn greeted(chat: &Service, user: u32) -> Socket {
    let mut socket = chat.connect(user, "/ws").await;
    socket.next("hello").await;
    socket
}

pub async fn say(chat: &Service, user: u32, room: u32, text: &str) -> Value {
    let request = format!("POST /rooms/{room}/messages");
    chat.call(user, &request, json!({ "text": text })).await["id"].take()
}

#[test]
fn bad_settings_are_refused_with_their_mend() {
    for (service, key, value, mend) in [
        ("caht", "users", "1", "did you mean `chat`"),
        ("chat", "unred", "count", "did you mean `unread`"),
        ("chat", "unread", "guess", "watermark, count, summary, cache"),
        ("chat", "db_round_trip", "1m", "at most 10s"),
        ("chat", "hall", "1001", "from 0 to 1000"),
        ("chat", "redis", "127.0.0.1", "redis://HOST:PORT"),
        ("chat", "mariadb", "mysql://127.0.0.1", "must name a database"),
        ("chat", "s3", "http://127.0.0.1/bucket", "needs credentials"),
    ] {
        let error = check(service, &[(key.into(), value.into())]).unwrap_err();
        assert!(format!("{error:#}").contains(mend), "{key}: {error:#}");
    }
}

#[tokio::test]
async fn a_room_reaches_its_members_and_nobody_else() {
    let chat = small_company("nodes=2");
    let mut outsider = greeted(&chat, 3).await;
    say(&chat, 0, 0, "before").await;
    assert_eq!(chat.status(3, "POST /rooms/0/messages", json!({ "text": "let me in" })).await, 403);
    assert_eq!(chat.status(3, "GET /rooms/0/messages", json!(null)).await, 403);

    chat.call(3, "PUT /rooms/0/membership", json!(null)).await;
    say(&chat, 0, 0, "during").await;
    chat.call(3, "DELETE /rooms/0/membership", json!(null)).await;
    say(&chat, 0, 0, "after").await;
    let direct = chat.call(0, "POST /rooms", json!({ "name": "two", "members": [3] })).await;
    say(&chat, 0, direct["id"].as_u64().unwrap() as u32, "\"direct\"").await;

    outsider.next("joined").await;
    assert_eq!(outsider.next("message").await["text"], "during");
    outsider.next("left").await;
    assert_eq!(outsider.next("joined").await["room"], direct["id"]);
    assert_eq!(outsider.next("message").await["text"], "\"direct\"");
}

#[tokio::test]
async fn a_command_is_acknowledged_or_refused_and_the_connection_lives_on() {
    let chat = small_company("");
    let mut socket = greeted(&chat, 0).await;
    socket.send(json!({ "type": "shout" })).await;
    assert!(socket.next("error").await["error"].as_str().unwrap().contains("`shout`"));
    socket.send(json!({ "type": "post", "room": 9, "text": "hello", "ref": 1 })).await;
    assert_eq!(socket.next("error").await["ref"], 1);
    socket.send(json!({ "type": "read", "room": 0, "ref": 2 })).await;
    assert_eq!(socket.next("ok").await["ref"], 2);
}

#[tokio::test]
async fn badges_follow_posts_deletes_and_reads() {
    for (design, queries) in [("count", 6.0), ("watermark", 5.0), ("summary", 3.0)] {
        let chat = small_company(&format!("unread={design}"));
        let badges = async || chat.call(1, "GET /badges", json!(null)).await["unread"].take();
        let delete = format!("DELETE /messages/{}", say(&chat, 0, 0, "one").await);
        say(&chat, 2, 0, "two").await;
        assert_eq!(badges().await, json!({ "0": 2 }));
        assert_eq!(chat.status(1, &delete, json!(null)).await, 403);
        chat.call(0, &delete, json!(null)).await;
        assert_eq!(badges().await, json!({ "0": 1 }));
        chat.call(1, "POST /rooms/0/read", json!(null)).await;
        assert_eq!(badges().await, json!({}));
        assert_eq!(chat.metric("chat_unread_queries_total").await, queries, "{design}");
    }
}

#[tokio::test]
async fn the_cache_misses_posts_until_its_entry_expires() {
    for (ttl, unread) in [("1h", json!({})), ("0s", json!({ "0": 1 }))] {
        let chat = small_company(&format!("unread=cache unread_ttl={ttl}"));
        say(&chat, 0, 0, "one").await;
        chat.call(0, "POST /admin/restart", json!(null)).await;
        chat.call(1, "PUT /rooms/0/membership", json!(null)).await;
        assert_eq!(chat.call(1, "GET /badges", json!(null)).await["unread"], unread, "{ttl}");
        assert_eq!(chat.status(9, "GET /badges", json!(null)).await, 404);
    }
}

#[tokio::test]
async fn every_design_starts_from_the_seeded_counts_which_never_change() {
    for design in ["count", "watermark", "summary", "cache"] {
        let sizes = "users=30 hall=0 rooms=12 rooms_per_user=6 messages=300 unread_share=0.6";
        let chat = Service::start("chat", &format!("{sizes} unread={design} db_round_trip=1ms"));
        let numbers = |list: &Value| serde_json::from_value::<Vec<u64>>(list.clone()).unwrap();
        let (mut seeded, mut members) = (Vec::new(), BTreeMap::<u64, u32>::new());
        for user in 0..30 {
            let reply = chat.call(user, "GET /seeded", json!(null)).await;
            numbers(&reply["rooms"])
                .iter()
                .for_each(|room| *members.entry(*room).or_default() += 1);
            seeded.push(reply);
        }
        assert_eq!(chat.metric("chat_unread_queries_total").await, 0.0);
        for (user, seeded) in (0..).zip(&seeded) {
            let rooms = numbers(&seeded["rooms"]);
            assert!(rooms.len() == 6 && rooms.iter().rev().is_sorted_by_key(|room| members[room]));
            let mut owed = BTreeMap::from_iter(rooms.into_iter().zip(numbers(&seeded["unread"])));
            owed.retain(|_, unread| *unread > 0);
            let (rooms, counts): (Vec<u64>, Vec<u64>) = owed.iter().unzip();
            let badges = json!({ "unread": owed, "rooms": rooms, "counts": counts });
            assert_eq!(chat.call(user, "GET /badges", json!(null)).await, badges, "{design}");
        }
        for room in numbers(&seeded[0]["rooms"]) {
            say(&chat, 0, room as u32, "read by its author").await;
        }
        assert_eq!(chat.call(0, "GET /badges", json!(null)).await["counts"], json!([]), "{design}");
        assert_eq!(chat.call(0, "GET /seeded", json!(null)).await, seeded[0]);
        assert_eq!(chat.status(30, "GET /seeded", json!(null)).await, 404);
    }
}

#[tokio::test]
async fn history_gives_as_many_of_the_latest_as_are_asked_for() {
    let chat = small_company("messages=80");
    let latest = say(&chat, 0, 0, "latest").await;
    for (query, count) in [("", 50), ("?limit=3", 3), ("?limit=1000", 82)] {
        let page = chat.call(1, &format!("GET /rooms/0/messages{query}"), json!(null)).await;
        let messages = page["messages"].as_array().unwrap();
        assert_eq!((messages.len(), &messages[0]["id"]), (count, &latest));
    }
    assert_eq!(chat.status(1, "GET /rooms/0/messages?limit=1001", json!(null)).await, 400);
}

#[tokio::test]
async fn seeded_likes_are_bounded_and_the_room_is_not_told() {
    let chat = small_company("likes=ids");
    let mut member = greeted(&chat, 1).await;
    let seed = async |user, count: u32| {
        chat.status(user, "POST /messages/1/seed-likes", json!({ "count": count })).await
    };
    assert_eq!([seed(0, 40).await, seed(0, 999_961).await, seed(3, 1).await], [200, 400, 403]);
    chat.call(0, "POST /messages/1/likes", json!(null)).await;
    let ids: Vec<String> =
        serde_json::from_value(member.next("likes").await["likes"].take()).unwrap();
    assert_eq!(Vec::from_iter(ids.iter().map(String::len)), [24; 41]);
}

#[tokio::test]
async fn both_poll_designs_end_on_the_exact_tally() {
    for design in ["each", "batched"] {
        let chat = small_company(&format!("polls={design} poll_batch=50ms"));
        let question = json!({ "question": "Tea?", "options": ["yes", "no"] });
        let poll = chat.call(0, "POST /rooms/0/polls", question).await["id"].take();
        let mut voters = [greeted(&chat, 0).await, greeted(&chat, 1).await];
        let vote = |choice: u32| json!({ "type": "vote", "poll": poll, "choice": choice });
        // A vote for no option is not the user's one vote.
        voters[0].send(vote(2)).await;
        voters[0].next("error").await;
        for voter in &mut voters {
            voter.send(vote(1)).await;
        }
        for voter in &mut voters {
            while voter.next("poll").await["counts"] != json!([0, 2]) {}
        }
        voters[1].send(vote(0)).await;
        assert!(voters[1].next("error").await["error"].as_str().unwrap().contains("already"));
        assert_eq!(chat.call(2, &format!("GET /polls/{poll}"), json!(null)).await["total"], 2);
    }
}

#[tokio::test]
async fn every_like_design_gives_the_same_length() {
    for (design, serialisations) in [("ids", 4.0), ("ids-once", 2.0), ("length", 2.0)] {
        let chat = small_company(&format!("likes={design} seeded_likes=500"));
        let mut members = [greeted(&chat, 0).await, greeted(&chat, 1).await];
        for length in [501, 502] {
            chat.call(2, "POST /messages/1/likes", json!(null)).await;
            for member in &mut members {
                match member.next("likes").await["likes"].take() {
                    Value::Array(ids) => {
                        assert_eq!((ids.len(), &ids[length - 1]), (length, &json!(id_of(2))))
                    }
                    likes => assert_eq!((design, likes), ("length", json!({ "length": length }))),
                }
            }
        }
        assert_eq!(chat.metric("chat_like_serialisations_total").await, serialisations);
    }
}

#[tokio::test]
async fn one_agent_takes_a_room_and_the_customer_reopens_it() {
    let chat = small_company("room_list=sorted-set");
    let first = async || chat.call(3, "GET /room-list", json!(null)).await["rooms"][0].take();
    let room = chat.call(0, "POST /rooms", json!({ "name": "Help" })).await["id"].take();
    let set_status = format!("PUT /rooms/{room}/status");
    let mut customer = greeted(&chat, 0).await;
    assert_eq!(first().await["id"], room);

    let take = json!({ "status": "in-progress", "from": "new" });
    assert_eq!(chat.status(3, &set_status, take.clone()).await, 204);
    assert_eq!(chat.status(2, &set_status, take.clone()).await, 409);
    assert_eq!(chat.status(2, "PUT /rooms/99/status", take).await, 404);
    chat.call(3, &format!("PUT /rooms/{room}/membership"), json!(null)).await;
    let mut agent = greeted(&chat, 3).await;
    agent.send(json!({ "type": "post", "room": room, "text": "Try again" })).await;
    assert_eq!(customer.next("message").await["text"], "Try again");
    chat.call(3, &set_status, json!({ "status": "done" })).await;

    say(&chat, 0, room.as_u64().unwrap() as u32, "Still broken").await;
    let reopened = first().await;
    assert_eq!([&reopened["status"], &reopened["preview"]], ["new", "Still broken"]);
}
