//! Both upload designs, into a folder and into S3.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::chat_api::small_company;
use crate::parts;

/// Two full parts and a short one.
const LARGE: usize = 11 << 20;

async fn files_come_back_whole_and_only_their_owner_deletes_them(store: &str) {
    let pattern: Vec<u8> = (0..251).collect();
    let large = Bytes::from(pattern.repeat(LARGE / 250));
    for design in ["buffered", "streamed"] {
        let chat = small_company(&format!("uploads={design} max_upload={LARGE} {store}"));
        for size in [0, 1000, LARGE] {
            let file = large.slice(..size);
            let reply = chat.exchange(0, "POST /files", file.clone()).await.1;
            let reply: Value = serde_json::from_slice(&reply).unwrap();
            assert_eq!(reply["size"], size, "{reply}");
            let [get, delete] =
                ["GET", "DELETE"].map(|it| format!("{it} {}", reply["url"].as_str().unwrap()));
            assert_eq!(chat.status(1, &delete, json!(null)).await, 403);
            assert!(chat.exchange(1, &get, Bytes::new()).await == (200, file), "{design}, {size}");
            assert_eq!(chat.status(0, &delete, json!(null)).await, 204);
            assert_eq!(chat.status(0, &get, json!(null)).await, 404);
        }
        assert_eq!(chat.exchange(0, "POST /files", large.slice(..=LARGE)).await.0, 413);
        assert_eq!(chat.metric("chat_uploaded_bytes_total").await, (1000 + LARGE) as f64);
    }
}

#[tokio::test]
async fn into_a_folder() {
    files_come_back_whole_and_only_their_owner_deletes_them("").await;
}

#[tokio::test]
async fn into_s3() {
    let s3 = parts::s3();
    files_come_back_whole_and_only_their_owner_deletes_them(&format!("s3={}", s3.url)).await;
}
