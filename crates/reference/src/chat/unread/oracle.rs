//! Tests every exact design against a model that keeps each member's set of unread messages.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;
use crate::chat::event::Message;
use crate::chat::fixture::tests::company;
use crate::chat::messages;
use crate::chat::{db, rooms};
use crate::wire::Wire;

const USERS: u32 = 4;
const ROOMS: u32 = 3;

#[derive(Clone, Debug)]
enum Action {
    Post,
    Read(MessageId),
    Delete(Index),
    Join,
    Leave,
}

struct Model {
    messages: Vec<Message>,
    unread: BTreeMap<(UserId, RoomId), BTreeSet<MessageId>>,
}

impl Model {
    fn of(db: &Connection) -> Self {
        let messages: Vec<Message> = db.all("SELECT * FROM messages", []).unwrap();
        let members: Vec<(UserId, RoomId, MessageId)> =
            db.all("SELECT * FROM members", []).unwrap();
        let unread = members.into_iter().map(|(user, room, last_read)| {
            let later = messages.iter().filter(|it| it.room == room && it.id > last_read);
            ((user, room), later.map(|message| message.id).collect())
        });
        Self { unread: unread.collect(), messages }
    }

    /// Applies the action to both the database and the model.
    fn act(
        &mut self,
        db: &Connection,
        design: &dyn Design,
        member: (UserId, RoomId),
        action: &Action,
    ) {
        let (user, room) = member;
        let is_member = self.unread.contains_key(&member);
        match action {
            Action::Post => {
                let posted = messages::insert(db, design, user, room, "hello".into());
                assert_eq!(posted.is_ok(), is_member);
                let Ok(message) = posted else { return };
                for (_, unread) in self.unread.iter_mut().filter(|((_, at), _)| *at == room) {
                    unread.insert(message.id);
                }
                self.unread.insert(member, BTreeSet::new());
                self.messages.push(message);
            }
            Action::Read(up_to) => {
                assert_eq!(messages::mark_read(db, design, user, room, *up_to).is_ok(), is_member);
                self.unread.entry(member).and_modify(|unread| unread.retain(|id| id > up_to));
            }
            Action::Delete(_) if self.messages.is_empty() => {}
            Action::Delete(index) => {
                let message = self.messages.remove(index.index(self.messages.len()));
                messages::remove(db, design, message.user, message.id).unwrap();
                self.unread.values_mut().for_each(|unread| _ = unread.remove(&message.id));
            }
            Action::Join => {
                rooms::join(db, design, user, room).unwrap();
                self.unread.entry(member).or_default();
            }
            Action::Leave => {
                rooms::leave(db, design, user, room).unwrap();
                self.unread.remove(&member);
            }
        }
    }

    fn badges(&self, user: UserId) -> Badges {
        let own = self.unread.iter().filter(|((of, _), unread)| *of == user && !unread.is_empty());
        own.map(|((_, room), unread)| (*room, unread.len() as u32)).collect()
    }
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        5 => Just(Action::Post),
        3 => (0..30u32).prop_map(Action::Read),
        3 => any::<Index>().prop_map(Action::Delete),
        1 => Just(Action::Join),
        1 => Just(Action::Leave),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_design_gives_the_exact_badges(
        seed: u8,
        actions in prop::collection::vec(((0..USERS, 0..=ROOMS), action()), 1..60),
    ) {
        let (users, rooms, seed) = (USERS.to_string(), ROOMS.to_string(), seed.to_string());
        let sizes = [("users", &*users), ("rooms", &rooms), ("rooms_per_user", "2"), ("seed", &seed)];
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        for (name, design) in DESIGNS.iter().filter(|(_, design)| !design.is_cached()) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join(db::FILE);
            let history = [("messages", "6"), ("unread_share", "0.5")];
            let db = company(&[&sizes[..], &history].concat());
            db.execute("VACUUM INTO ?", [path.to_str()]).unwrap();
            let db = db::connect(&path).unwrap();
            let pool = Db::open(&path, db::POOL, Wire::default()).unwrap();
            design.install(&db).unwrap();
            let mut model = Model::of(&db);
            for (member, action) in &actions {
                model.act(&db, *design, *member, action);
                for user in 0..USERS {
                    let queries = Counter::default();
                    let badges = runtime.block_on(badges(*design, &pool, user, &queries)).unwrap();
                    prop_assert_eq!(badges, model.badges(user), "{} for user {}", name, user);
                }
            }
        }
    }
}
