//! What each search design finds.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::chat_api::{say, small_company};
use crate::service::{Service, eventually};

/// The total, and the ids in the order given.
async fn search(chat: &Service, user: u32, query: &str) -> (u64, Vec<Value>) {
    let request = format!("GET /search?q={}", utf8_percent_encode(query, NON_ALPHANUMERIC));
    let reply = chat.call(user, &request, json!(null)).await;
    let ids = reply["hits"].as_array().unwrap().iter().map(|hit| hit["id"].clone());
    (reply["total"].as_u64().unwrap(), ids.collect())
}

#[tokio::test]
async fn trigrams_add_parts_of_words_to_what_words_find() {
    for (design, parts_found) in [("words", 0), ("words-or-trigrams", 1)] {
        let chat = small_company(&format!("search={design} search_refresh=20ms"));
        let older = say(&chat, 0, 0, "動物園でチンパンジーを見た").await;
        let newer = say(&chat, 1, 0, "鈴木太郎さんと動物園へ Deployment").await;
        let total = async |query| search(&chat, 2, query).await.0;
        eventually("both are indexed", async || (total("動物園").await == 2).then_some(())).await;

        assert_eq!(search(&chat, 2, "動物園").await.1, [newer.clone(), older]);
        assert_eq!(total("動物園 チンパンジー").await, 1);
        assert_eq!(total("DEPLOYMENT").await, 1);
        assert_eq!(total("ンパンジ").await, parts_found, "{design}");
        assert_eq!(total("ploy").await, parts_found, "{design}");
        assert_eq!(total("ンパンジ を").await, 0, "a short keyword leaves only words");
        assert_eq!(total("\"* OR (").await, 0, "a query has no syntax");
        assert_eq!(search(&chat, 2, "u1 動物園").await.1, std::slice::from_ref(&newer));
        assert_eq!(search(&chat, 3, "動物園").await.0, 0, "user 3 is not in the room");

        chat.call(1, &format!("DELETE /messages/{newer}"), json!(null)).await;
        eventually("one is gone", async || (total("動物園").await == 1).then_some(())).await;
    }
}

#[tokio::test]
async fn trigrams_find_exactly_the_messages_that_contain_the_keyword() {
    let company = "users=3 rooms=0 messages=49";
    let words = Service::start("chat", &format!("{company} search=words"));
    let trigrams = Service::start("chat", &format!("{company} search=words-or-trigrams"));
    let history = words.call(0, "GET /rooms/0/messages", json!(null)).await["messages"].take();
    let history = history.as_array().unwrap();
    let mut missed_by_words = 0;
    for (index, source) in history.iter().enumerate() {
        let letters = source["text"].as_str().unwrap().split(['、', '。']).next().unwrap().chars();
        let keyword: String = letters.skip(index % 2).take(3 + index % 3).collect();
        let holds = |message: &&Value| message["text"].as_str().unwrap().contains(&keyword);
        let ids: Vec<Value> = history.iter().filter(holds).map(|it| it["id"].clone()).collect();
        let expected = (ids.len() as u64, ids.into_iter().take(20).collect());
        assert_eq!(search(&trigrams, 0, &keyword).await, expected, "{keyword}");
        missed_by_words += expected.0.checked_sub(search(&words, 0, &keyword).await.0).unwrap();
    }
    assert!(missed_by_words > 0);
}
