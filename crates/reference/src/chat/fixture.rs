//! Generates the data that the service starts with: users, rooms, history and read positions.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::weighted::WeightedIndex;
use rand_distr::{Pareto, Zipf};
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::json;

use super::db::{self, Queries};
use super::likes::array;
use super::{MessageId, RoomId, UserId};
use crate::fixture::{cached, progress};
use crate::settings::Settings;

const DESCRIPTION: &str = include_str!("../../fixtures/chat.json");

/// The room that holds the first `hall` users. Its first message is message 1.
const HALL: RoomId = 0;
/// The start of 2025, in milliseconds. History ends here, so that it is the same on any day.
const HISTORY_ENDS: i64 = 1_735_689_600_000;
const YEAR_MS: f64 = 365.25 * 86_400_000.0;

#[derive(Deserialize)]
struct Description {
    room_size_skew: f64,
    room_activity_skew: f64,
    unread_skew: f64,
    word_skew: f64,
    status_weights: [u32; 3],
    oldest_room_years: f64,
    family_names: Vec<String>,
    given_names: Vec<String>,
    topics: Vec<String>,
    sentences: Vec<String>,
}

static COMPANY: LazyLock<Description> =
    LazyLock::new(|| serde_json::from_str(DESCRIPTION).expect("fixtures/chat.json is valid"));

#[derive(Clone, Debug)]
pub struct Shape {
    pub users: u32,
    pub hall: u32,
    /// `rooms`, `rooms_per_user` and `messages` do not count the hall, or the first message of each
    /// room.
    pub rooms: u32,
    pub rooms_per_user: u32,
    pub messages: u32,
    pub unread_share: f64,
    pub seeded_likes: u32,
    pub seed: u64,
}

impl Shape {
    pub fn read(settings: &mut Settings) -> Result<Self> {
        let users = settings.number("users", 1_000, 1..=1_000_000)?;
        let rooms = settings.number("rooms", 100, 0..=10_000_000)?;
        let shape = Self {
            users,
            hall: settings.number("hall", users, 0..=users)?,
            rooms,
            rooms_per_user: settings.number("rooms_per_user", rooms.min(5), 0..=rooms)?,
            messages: settings.number("messages", 1_000, 0..=500_000_000)?,
            unread_share: settings.number("unread_share", 0.1, 0.0..=1.0)?,
            seeded_likes: settings.number("seeded_likes", 0, 0..=array::MAX_SEEDED)?,
            seed: settings.number("seed", 1, 0..=u64::MAX)?,
        };
        let has_hall = shape.hall > 0;
        ensure!(has_hall || shape.seeded_likes == 0, "`seeded_likes` needs a `hall` of 1 or more");
        Ok(shape)
    }

    /// Returns the cached folder that holds the database for these sizes, and generates it if
    /// needed.
    pub fn folder(&self) -> Result<PathBuf> {
        let sources = [db::SCHEMA, include_str!("fixture.rs"), include_str!("likes/array.rs")];
        let description = (format!("{self:?}"), DESCRIPTION, sources);
        cached("chat", &description, |folder| self.fill(&Connection::open(folder.join(db::FILE))?))
    }

    /// Creates the tables in an empty database, and fills them.
    pub fn fill(&self, db: &Connection) -> Result<()> {
        db.execute_batch("PRAGMA cache_size = -262144; BEGIN")?;
        db.execute_batch(db::SCHEMA)?;
        let rng = Xoshiro256PlusPlus::seed_from_u64(self.seed);
        let mut generator = Generator { shape: self, db, rng };
        let members = generator.users()?;
        let history = generator.messages(&members)?;
        let memberships = generator.rooms(&members, &history)?;
        generator.seeded(&members, memberships)?;
        array::seed(db, 1, self.seeded_likes, self.users)?;
        Ok(db.execute_batch("COMMIT")?)
    }
}

/// One user's rooms, each with how many of its messages are unread.
type Memberships = Vec<(RoomId, u32)>;

struct Generator<'a> {
    shape: &'a Shape,
    db: &'a Connection,
    rng: Xoshiro256PlusPlus,
}

impl Generator<'_> {
    /// Returns each room's members. Low room ids are the large rooms.
    fn users(&mut self) -> Result<Vec<Vec<UserId>>> {
        let Shape { users, hall, rooms, rooms_per_user, .. } = *self.shape;
        let mut members = vec![Vec::new(); rooms as usize + 1];
        members[HALL as usize].extend(0..hall);
        let popularity = Zipf::new(f64::from(rooms.max(1)), COMPANY.room_size_skew)?;
        for user in progress("Generating users", users.into()).wrap_iter(0..users) {
            let row = (user, format!("u{user}"), full_name(user));
            self.db.run("INSERT INTO users VALUES (?, ?, ?)", row)?;
            let mut joined = BTreeSet::new();
            while joined.len() < rooms_per_user as usize {
                joined.insert(self.rng.sample(popularity) as usize);
            }
            joined.into_iter().for_each(|room| members[room].push(user));
        }
        Ok(members)
    }

    /// Returns each room's messages, oldest first.
    fn messages(&mut self, members: &[Vec<UserId>]) -> Result<Vec<Vec<MessageId>>> {
        let mut history = vec![Vec::new(); members.len()];
        let inhabited: Vec<usize> =
            (0..members.len()).filter(|&r| !members[r].is_empty()).collect();
        if inhabited.is_empty() {
            return Ok(history);
        }
        let activity = Zipf::new(inhabited.len() as f64, COMPANY.room_activity_skew)?;
        let total = inhabited.len() as u32 + self.shape.messages;
        for id in progress("Generating messages", total.into()).wrap_iter(1..=total) {
            let room = match inhabited.get(id as usize - 1) {
                Some(&still_empty) => still_empty,
                None => inhabited[self.rng.sample(activity) as usize - 1],
            };
            let author = *members[room].choose(&mut self.rng).expect("the room is inhabited");
            let row = (id, room as RoomId, author, self.sentence()?);
            self.db.run("INSERT INTO messages VALUES (?, ?, ?, ?)", row)?;
            history[room].push(id);
        }
        Ok(history)
    }

    /// Returns each user's memberships.
    fn rooms(
        &mut self,
        members: &[Vec<UserId>],
        history: &[Vec<MessageId>],
    ) -> Result<Vec<Memberships>> {
        let mut memberships = vec![Memberships::new(); self.shape.users as usize];
        let status = WeightedIndex::new(COMPANY.status_weights)?;
        let backlog = Pareto::new(1.0, COMPANY.unread_skew)?;
        let bar = progress("Generating rooms", members.len() as u64);
        for (room, (members, history)) in bar.wrap_iter((0u32..).zip(members.iter().zip(history))) {
            self.db.run("INSERT INTO rooms VALUES (?, ?)", (room, history.last().unwrap_or(&0)))?;
            // Cubing makes most rooms recently active, and leaves a few idle for years.
            let idle = self.rng.random::<f64>().powi(3) * COMPANY.oldest_room_years * YEAR_MS;
            let name = format!("{}-{room}", self.topic()?);
            let status = self.rng.sample(&status) as u8;
            let listing = (room, name, status, HISTORY_ENDS - idle as i64, self.sentence()?);
            self.db.run("INSERT INTO listings VALUES (?, ?, ?, ?, ?)", listing)?;
            for user in members {
                let behind = self.rng.random_bool(self.shape.unread_share);
                let unread = if behind { self.rng.sample(backlog) as usize } else { 0 };
                let last_read = history.iter().nth_back(unread).unwrap_or(&0);
                self.db.run("INSERT INTO members VALUES (?, ?, ?)", (user, room, last_read))?;
                memberships[*user as usize].push((room, unread.min(history.len()) as u32));
            }
        }
        Ok(memberships)
    }

    /// Records each user's rooms, largest first, and what is unread in them.
    fn seeded(&self, members: &[Vec<UserId>], memberships: Vec<Memberships>) -> Result<()> {
        for (user, mut rooms) in (0u32..).zip(memberships) {
            rooms.sort_by_key(|(room, _)| Reverse(members[*room as usize].len()));
            let (rooms, unread): (Vec<_>, Vec<_>) = rooms.into_iter().unzip();
            let reply = json!({ "rooms": rooms, "unread": unread }).to_string();
            self.db.run("INSERT INTO seeded VALUES (?, ?)", (user, reply))?;
        }
        Ok(())
    }

    fn topic(&mut self) -> Result<&'static str> {
        let rank = self.rng.sample(Zipf::new(COMPANY.topics.len() as f64, COMPANY.word_skew)?);
        Ok(&COMPANY.topics[rank as usize - 1])
    }

    fn sentence(&mut self) -> Result<String> {
        let pattern = COMPANY.sentences.choose(&mut self.rng).expect("there are sentences");
        let mentioned = self.rng.random_range(0..self.shape.users);
        let mut sentence = pattern.replace("{name}", &full_name(mentioned));
        while sentence.contains("{topic}") {
            sentence = sentence.replacen("{topic}", self.topic()?, 1);
        }
        Ok(sentence)
    }
}

fn full_name(user: UserId) -> String {
    let Description { family_names, given_names, .. } = &*COMPANY;
    let (given, family) = (user as usize / family_names.len(), user as usize % family_names.len());
    format!("{}{}", family_names[family], given_names[given % given_names.len()])
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(crate) fn company(given: &[(&str, &str)]) -> Connection {
        let given: Vec<_> = given.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let db = Connection::open_in_memory().unwrap();
        Shape::read(&mut Settings::new(&given)).unwrap().fill(&db).unwrap();
        db
    }

    fn numbers(db: &Connection, sql: &str) -> Vec<u32> {
        db.all(sql, []).unwrap().into_iter().map(|(number,)| number).collect()
    }

    #[test]
    fn the_seed_decides_the_data() {
        let messages = |seed| -> Vec<(u32, u32, String)> {
            let db = company(&[("users", "20"), ("messages", "50"), ("seed", seed)]);
            db.all("SELECT room, user, text FROM messages", []).unwrap()
        };
        assert_eq!(messages("1"), messages("1"));
        assert_ne!(messages("1"), messages("2"));
    }

    #[test]
    fn rooms_are_skewed_and_the_asked_share_is_unread() {
        let db =
            company(&[("users", "500"), ("hall", "0"), ("rooms", "500"), ("unread_share", "0.3")]);
        assert_eq!(numbers(&db, "SELECT count(*) FROM members GROUP BY user"), [5; 500]);
        let sizes = numbers(&db, "SELECT count(*) FROM members GROUP BY room ORDER BY 1 DESC");
        assert!(sizes[0] > 10 * sizes[sizes.len() / 2], "{sizes:?}");
        let behind =
            "SELECT count(*) FROM members JOIN rooms ON id = room WHERE last_read < last_message";
        assert!((675..825).contains(&numbers(&db, behind)[0]), "30% of 2,500");
    }
}
