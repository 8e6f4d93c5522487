//! The three room-list designs against a sorted `Vec`, on embedded parts and on real ones.

use std::cmp::Reverse;

use chatstorm_reference::chat::db::{self, Db};
use chatstorm_reference::chat::redis_link::{Address, Link};
use chatstorm_reference::chat::room_list::{DESIGNS, Design, Listing, Parts, RoomList, Status};
use chatstorm_reference::wire::Wire;
use futures_util::future::try_join_all;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::parts;

const NOW: i64 = 1_800_000_000_000;
const YEAR: i64 = 365 * 86_400_000;
const ROOMS: u32 = 14;
const PAGE: u32 = 4;

#[derive(Clone, Debug)]
enum Change {
    Post(i64),
    SetStatus(Status),
}

fn status() -> impl Strategy<Value = Status> {
    prop::sample::select(&[Status::New, Status::InProgress, Status::Done])
}

/// Few values, so that rooms tie; and up to 50 years ago, a millisecond apart.
fn moment() -> impl Strategy<Value = i64> {
    let years = prop::sample::select(&[0, 1, 2, 50]);
    (years, 0..2i64).prop_map(|(years, millis)| NOW - years * YEAR - millis)
}

async fn assert_pages(list: &RoomList, model: &[Listing], design: Design) {
    let mut expected = model.to_vec();
    expected.sort_by_key(|room| (room.status, Reverse(room.last_post), Reverse(room.id)));
    for (page, rooms) in (0..).zip(expected.chunks(PAGE as usize).chain([&[][..]])) {
        assert_eq!(list.page(page * PAGE, PAGE).await.unwrap(), rooms, "{design:?}, page {page}");
    }
}

async fn play(design: Design, parts: Parts, rooms: &[(Status, i64)], changes: &[(u32, Change)]) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(db::FILE);
    let sqlite = db::connect(&path).unwrap();
    sqlite.execute_batch(&format!("PRAGMA synchronous = OFF; {}", db::SCHEMA)).unwrap();
    let mut model = Vec::new();
    for (id, &(status, last_post)) in (0..).zip(rooms) {
        let insert = "INSERT INTO listings VALUES (?, '部屋', ?, ?, '')";
        sqlite.execute(insert, (id, status as u8, last_post)).unwrap();
        model
            .push(Listing { id, name: "部屋".into(), status, last_post, preview: String::new() });
    }
    let list =
        RoomList::new(design, Db::open(&path, db::POOL, Wire::default()).unwrap(), parts, "test");
    list.install().await.unwrap();
    for (id, change) in changes {
        let room = &mut model[*id as usize];
        match *change {
            Change::Post(at) => {
                room.preview = format!("'{at}' 🍣");
                room.last_post = room.last_post.max(at);
                room.status = if room.status == Status::Done { Status::New } else { room.status };
                list.posted(*id, &room.preview, at).await.unwrap();
            }
            Change::SetStatus(status) => {
                room.status = status;
                list.set_status(*id, status, None).await.unwrap();
            }
        }
        assert_pages(&list, &model, design).await;
    }
    // Posts that race each other must leave the latest one's place in the list.
    try_join_all((1..8).rev().map(|late| list.posted(0, "race", NOW + late))).await.unwrap();
    list.set_status(0, Status::New, None).await.unwrap();
    (model[0].status, model[0].last_post, model[0].preview) = (Status::New, NOW + 7, "race".into());
    assert_pages(&list, &model, design).await;
    list.clear().await.unwrap();
}

fn designs_agree(parts: &Parts, cases: u32) {
    let change = prop_oneof![moment().prop_map(Change::Post), status().prop_map(Change::SetStatus)];
    let rooms = prop::collection::vec((status(), moment()), ROOMS as usize);
    let changes = prop::collection::vec((0..ROOMS, change), 1..20);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), ..Default::default() };
    let outcome = TestRunner::new(config).run(&(rooms, changes), |(rooms, changes)| {
        for (_, design) in DESIGNS {
            runtime.block_on(play(*design, parts.clone(), &rooms, &changes));
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn designs_agree_on_sqlite() {
    designs_agree(&Parts::default(), 16);
}

#[test]
fn designs_agree_on_mariadb_and_redis() {
    let (mariadb, redis) = (parts::mariadb(), parts::redis());
    let redis_link = Link::new(Address::Server(redis.url.parse().unwrap()));
    let parts = Parts { mariadb: Some(mariadb.url.parse().unwrap()), redis: Some(redis_link) };
    designs_agree(&parts, 8);
}
