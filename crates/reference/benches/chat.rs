//! The chat service's competing designs by size, without the network.

use std::hint::black_box;

use chatstorm_reference::chat::db::{self, Db};
use chatstorm_reference::chat::event::{Cursor, Liked};
use chatstorm_reference::chat::fixture::Shape;
use chatstorm_reference::chat::likes::{self, Envelope};
use chatstorm_reference::chat::room_list::{self, Parts, RoomList};
use chatstorm_reference::chat::unread;
use chatstorm_reference::settings::Settings;
use chatstorm_reference::wire::Wire;
use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use prometheus_client::metrics::counter::Counter;
use tempfile::TempDir;

const RECIPIENTS: usize = 100;
const USERS: u32 = 200;
const PAGE: u32 = 50;

/// A folder with a copy of the company's database.
fn company(sizes: &[(&str, u32)]) -> TempDir {
    let given: Vec<_> =
        sizes.iter().map(|(key, size)| (key.to_string(), size.to_string())).collect();
    let cached = Shape::read(&mut Settings::new(&given)).unwrap().folder().unwrap();
    let folder = tempfile::tempdir().unwrap();
    chatstorm_reference::fixture::copy(&cached, folder.path()).unwrap();
    folder
}

/// The frames of one like for a whole room.
fn like_serialisation(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("likes");
    for count in [100, 10_000, 76_812] {
        let users: Vec<_> = (0..count).map(|like| likes::array::id_of(like % 18_000)).collect();
        for (name, design) in likes::DESIGNS {
            let broadcast = || {
                let liked = Liked { room: 0, message: 1, count };
                let serialisations = Counter::default();
                let envelope = Envelope { liked, cursor: Cursor::default(), serialisations };
                let render = match design {
                    likes::Design::Ids => likes::ids::render(envelope, users.clone()),
                    likes::Design::IdsOnce => likes::ids_once::render(envelope, users.clone()),
                    likes::Design::Length => likes::length::render(envelope),
                };
                (0..RECIPIENTS).for_each(|_| drop(black_box(render())));
            };
            group.bench_function(BenchmarkId::new(*name, count), |bench| bench.iter(broadcast));
        }
    }
}

/// One user's badges, by how many rooms the user is in.
fn unread_counting(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut group = criterion.benchmark_group("unread");
    for rooms in [10, 50, 500] {
        let sizes = [("users", USERS), ("hall", 0), ("rooms", 2_000), ("messages", 100_000)];
        let folder = company(&[&sizes[..], &[("rooms_per_user", rooms)]].concat());
        let path = folder.path().join(db::FILE);
        let db = Db::open(&path, db::POOL, Wire::default()).unwrap();
        for (name, design) in unread::DESIGNS.iter().filter(|(_, design)| !design.is_cached()) {
            design.install(&db::connect(&path).unwrap()).unwrap();
            let (mut users, queries) = ((0..USERS).cycle(), Counter::default());
            let mut badges = || {
                let user = users.next().unwrap();
                runtime.block_on(unread::badges(*design, &db, user, &queries)).unwrap()
            };
            group.bench_function(BenchmarkId::new(*name, rooms), |bench| bench.iter(&mut badges));
        }
    }
}

/// The first page and the middle one, by how many rooms there are.
fn room_paging(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut group = criterion.benchmark_group("room-list");
    for rooms in [1_000, 10_000, 100_000] {
        for (name, design) in room_list::DESIGNS {
            let folder = company(&[("rooms", rooms)]);
            let db = Db::open(&folder.path().join(db::FILE), db::POOL, Wire::default()).unwrap();
            let list = RoomList::new(*design, db, Parts::default(), "bench");
            runtime.block_on(list.install()).unwrap();
            for (page, offset) in [("first", 0), ("middle", rooms / 2)] {
                group.bench_function(BenchmarkId::new(format!("{name}/{page}"), rooms), |bench| {
                    bench.iter(|| runtime.block_on(list.page(offset, PAGE)).unwrap());
                });
            }
        }
    }
}

criterion_group!(benches, like_serialisation, unread_counting, room_paging);
criterion_main!(benches);
