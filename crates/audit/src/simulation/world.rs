//! Runs the users' steps against the model server, plants faults, and records the true counts that
//! the audit's findings are compared with.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::life::{Habits, ROOMS, Step, life};
use super::machines::{CLOCK_ERROR_US, DRAIN_US, Machines};
use super::server::{Client, ONE_WAY_US, Push, Request, Server};
use crate::{Arrival, Asking, Batch, Device, News, Order, Rules, Scope, Source, Stream, digest};
use chatstorm_core::result::{Delivery, Fault};
use chatstorm_frame::Frame;
use chatstorm_frame::parts::Shape;

const TICK_US: u64 = 100_000;
/// A stamp from another machine that is sent this soon after a join or a leave may count either way.
const GRACE_US: u64 = 4 * CLOCK_ERROR_US;
const LEAVE_GRACE_US: u64 = 1_000_000 + GRACE_US;

#[derive(Debug, Default)]
pub(crate) struct Truth {
    pub planted: u64,
    pub published: u64,
    pub owed: u64,
    pub unaudited: u64,
    /// How many pairs may count either way.
    pub within_grace: u64,
}

enum Event {
    Wake(usize),
    Request(Client, Request),
    Flush(Client),
    Tick(usize),
    News(usize, Box<News>),
}

struct Message {
    text: String,
    sender: Client,
    room: usize,
    sent_us: u64,
    /// The devices that are surely owed it, each with its membership at the time.
    owed_to: HashMap<Client, u32>,
}

/// One device in one room.
#[derive(Default)]
struct Membership {
    is_listening: bool,
    /// Rises when a membership is over.
    number: u32,
    changed_us: u64,
    /// When it had left. None until it has, or if it never joined.
    left_us: Option<u64>,
    has_disconnected: bool,
    is_leaving: bool,
}

#[derive(Default)]
struct User {
    steps: VecDeque<Step>,
    asking: Option<Asking>,
    asks_for: [bool; 2],
    gives_up_us: u64,
    /// When its latest request reaches the server, which the next one cannot overtake.
    uplink_us: u64,
}

pub(crate) struct World {
    random: SmallRng,
    now_us: u64,
    events: BTreeMap<(u64, u64), Event>,
    scheduled: u64,
    machines: Machines,
    server: Server,
    users: Vec<User>,
    rules: Rules,
    fault: Option<Fault>,
    truth: Truth,
    messages: Vec<Message>,
    memberships: HashMap<(Client, usize), Membership>,
    /// For each device, the time from which every message that is sent must arrive live.
    online_from_us: HashMap<Client, u64>,
    flushing: HashSet<Client>,
    had: HashSet<(usize, Client)>,
    /// Pairs that the server holds back: altogether, or only from the live connection.
    withheld: HashSet<(usize, Client)>,
}

impl World {
    pub(crate) fn new(seed: u64, fault: Option<Fault>) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        // Users neither leave nor drop in this case, because the order that most listeners saw is
        // well defined only while the listeners stay the same.
        let is_calm = fault == Some(Fault::Diverged);
        let backfills = fault == Some(Fault::Backfilled);
        let habits = Habits {
            come_and_go: !is_calm && !backfills,
            lose_connections: !is_calm && !backfills,
            fetch_history: backfills || !is_calm && random.random(),
        };
        let own = is_calm || random.random();
        let is_total = is_calm || fault != Some(Fault::Reordered) && random.random();
        let order = if is_total { Order::Total } else { Order::Sender };
        let rules =
            Rules { order, own, replays_history: !habits.fetch_history, has_only_history: false };
        let devices =
            Vec::from_iter((0..random.random_range(3..8)).map(|_| random.random_range(1..=2)));
        let user = |devices: &Device| {
            let mut steps = life(*devices, habits, &mut random);
            if backfills {
                // Wait until the others have finished, so that history holds all that was withheld.
                steps.push_back(Step::Wait(10_000_000));
                steps.extend((0..*devices).map(|device| Step::FetchHistory(device, 0)));
            }
            User { steps, ..User::default() }
        };
        let users = Vec::from_iter(devices.iter().map(user));
        Self {
            machines: Machines::new(random.random_range(1..=4), users.len() as u32, &mut random),
            server: Server::new(&devices, own || random.random(), !habits.fetch_history),
            now_us: TICK_US,
            events: BTreeMap::new(),
            scheduled: 0,
            truth: Truth::default(),
            messages: Vec::new(),
            memberships: HashMap::new(),
            online_from_us: HashMap::new(),
            flushing: HashSet::new(),
            had: HashSet::new(),
            withheld: HashSet::new(),
            random,
            users,
            rules,
            fault,
        }
    }

    fn schedule(&mut self, after_us: u64, event: Event) {
        self.scheduled += 1;
        self.events.insert((self.now_us + after_us, self.scheduled), event);
    }

    pub(crate) fn run(mut self) -> (Delivery, Truth) {
        (0..self.machines.count()).for_each(|machine| self.schedule(0, Event::Tick(machine)));
        (0..self.users.len()).for_each(|user| self.schedule(2 * TICK_US, Event::Wake(user)));
        let mut ends_us = u64::MAX;
        while let Some(((now_us, _), event)) = self.events.pop_first().filter(|it| it.0.0 < ends_us)
        {
            self.now_us = now_us;
            match event {
                Event::Wake(user) => self.wake(user),
                Event::Request(from, request) => self.handle(from, request),
                Event::Flush(client) => self.flush(client),
                Event::Tick(machine) => self.tick(machine),
                Event::News(to, news) => self.machines.deliver_news(to, *news),
            }
            if self.users.iter().all(|user| user.steps.is_empty()) {
                ends_us = ends_us.min(now_us + DRAIN_US);
            }
        }
        (self.machines.finish(self.now_us), self.truth)
    }

    fn tick(&mut self, machine: usize) {
        if let Some(news) = self.machines.tick(machine, self.now_us) {
            for to in 0..self.machines.count() {
                let delay_us = self.random.random_range(0..TICK_US);
                self.schedule(delay_us, Event::News(to, Box::new(news.clone())));
            }
        }
        for user in (machine..self.users.len()).step_by(self.machines.count()) {
            self.machines
                .as_user(user, self.now_us, |member, auditor, now_us| member.look(auditor, now_us));
        }
        self.schedule(TICK_US, Event::Tick(machine));
    }

    fn request(&mut self, from: Client, request: Request) {
        let user = &mut self.users[from.0];
        user.uplink_us = user.uplink_us.max(self.now_us + self.random.random_range(0..ONE_WAY_US));
        self.schedule(self.users[from.0].uplink_us - self.now_us, Event::Request(from, request));
    }

    fn devices(&self, user: usize) -> impl Iterator<Item = Client> + use<> {
        (0..self.server.links[user].len() as Device).map(move |device| (user, device))
    }

    /// In one room, or in all.
    fn memberships(
        &mut self,
        user: usize,
        room: Option<usize>,
    ) -> impl Iterator<Item = &mut Membership> {
        let is_meant = move |((of, _), its): (Client, usize)| {
            of == user && room.is_none_or(|room| room == its)
        };
        self.memberships.iter_mut().filter(move |(key, _)| is_meant(**key)).map(|(_, it)| it)
    }

    fn wake(&mut self, user: usize) {
        while let Some(step) = self.users[user].steps.pop_front() {
            if let Some(wait_us) = self.take(user, step) {
                return self.schedule(wait_us, Event::Wake(user));
            }
        }
    }

    /// Returns how long the user then waits, if it does.
    fn take(&mut self, user: usize, step: Step) -> Option<u64> {
        let now_us = self.now_us;
        match step {
            Step::Wait(wait_us) => return Some(wait_us),
            Step::Connect(device) => self.server.link((user, device)).is_connected = true,
            Step::BeginAsking(rooms) => {
                let User { asking, asks_for, steps, .. } = &mut self.users[user];
                *asks_for = rooms;
                *asking = self.machines.as_user(user, now_us, |member, auditor, now_us| {
                    asking.iter().for_each(|earlier| member.end_asking(auditor, *earlier));
                    steps
                        .iter()
                        .any(|it| matches!(it, Step::Listen(..)))
                        .then(|| member.begin_asking(now_us))
                });
            }
            Step::AskToJoin(device, room) => self.request((user, device), Request::Join(room)),
            Step::FetchHistory(device, room) => {
                self.request((user, device), Request::History(room))
            }
            Step::AskToLeave(room) => {
                self.devices(user).for_each(|it| self.request(it, Request::Leave(room)))
            }
            Step::Hangup => self.devices(user).for_each(|client| self.server.hang_up(client)),
            Step::Listen(device, room) => self.listen((user, device), room),
            Step::Say(device, room) => self.say((user, device), room),
            Step::Leave(room) | Step::WaitForWhatIsOwed(room) | Step::HasLeft(room) => {
                return self.leave(user, room, step);
            }
            Step::Interrupt(device, why) => {
                self.server.hang_up((user, device));
                self.online_from_us.insert((user, device), u64::MAX);
                self.machines.as_user(user, now_us, |member, auditor, now_us| {
                    member.interrupt(auditor, Scope::ServedBy(device), why, now_us);
                });
            }
            Step::Resume(device, why) => {
                self.online_from_us.insert((user, device), now_us + GRACE_US);
                self.machines.as_user(user, now_us, |member, auditor, now_us| {
                    member.resume(auditor, Scope::ServedBy(device), why, now_us);
                });
            }
        }
        None
    }

    fn listen(&mut self, client: Client, room: usize) {
        let (rules, asking) = (self.rules, self.users[client.0].asking);
        self.machines.as_user(client.0, self.now_us, |member, auditor, now_us| {
            member.listen(auditor, (ROOMS[room], Some(client.1)), (rules, asking), |_| 0, now_us);
        });
        let membership = self.memberships.entry((client, room)).or_default();
        let number = membership.number;
        *membership = Membership {
            is_listening: true,
            number,
            changed_us: self.now_us,
            ..Membership::default()
        };
    }

    fn leave(&mut self, user: usize, room: Option<usize>, step: Step) -> Option<u64> {
        let now_us = self.now_us;
        let streams: Vec<Stream> = self.machines.as_user(user, now_us, |_, auditor, _| {
            room.iter().flat_map(|room| auditor.streams(ROOMS[*room])).collect()
        });
        let scope = if room.is_some() { Scope::Streams(&streams, None) } else { Scope::All };
        match step {
            Step::Leave(_) => {
                self.users[user].gives_up_us = now_us + DRAIN_US;
                self.machines.as_user(user, now_us, |member, auditor, now_us| {
                    member.leave(auditor, scope, room.is_none(), now_us)
                });
                for it in self.memberships(user, room).filter(|it| it.is_listening) {
                    (it.is_listening, it.is_leaving, it.has_disconnected) =
                        (false, true, room.is_none());
                    it.changed_us = now_us;
                }
            }
            Step::WaitForWhatIsOwed(_) => {
                let missing =
                    self.machines.as_user(user, now_us, |member, _, _| member.missing(scope));
                if missing
                    .is_none_or(|missing| missing > 0 && now_us < self.users[user].gives_up_us)
                {
                    self.users[user].steps.push_front(step);
                    return Some(10_000);
                }
                self.machines.as_user(user, now_us, |member, auditor, _| {
                    member.stop_waiting(auditor, scope)
                });
                self.memberships(user, room).for_each(|it| it.number += 1);
            }
            _ => {
                self.machines.as_user(user, now_us, |member, _, now_us| {
                    member.server_was_told(scope, now_us)
                });
                for it in self.memberships(user, room).filter(|it| it.is_leaving) {
                    (it.is_leaving, it.left_us) = (false, Some(now_us));
                }
            }
        }
        None
    }

    fn plants(&mut self, fault: Fault) -> bool {
        self.fault == Some(fault) && self.random.random_ratio(1, 8)
    }

    fn say(&mut self, sender: Client, room: usize) {
        let (is_refused, now_us, message) =
            (self.plants(Fault::Unconfirmed), self.now_us, self.messages.len());
        let stamper = &self.machines.audit.clone().stamper;
        let text = self.machines.as_user(sender.0, now_us, |member, auditor, now_us| {
            let outgoing = member.stamp(auditor, (ROOMS[room], 0), Some(sender.1), now_us, now_us);
            let text = format!("pay 100 {}", stamper.write(&outgoing.stamp));
            member.sent(auditor, outgoing, None, Some(digest(text.as_bytes())), || None);
            if is_refused {
                member.fail(auditor, &outgoing, false);
            }
            text
        });
        self.truth.published += 1;
        if is_refused {
            self.truth.planted += 1;
            return;
        }
        let (mut owed_to, machines) = (HashMap::new(), self.machines.count());
        for client in self.server.clients() {
            let Some(it) = self
                .memberships
                .get(&(client, room))
                .filter(|_| client != sender || self.rules.own)
            else {
                continue;
            };
            let is_within_grace =
                client.0 % machines != sender.0 % machines && now_us <= it.changed_us + GRACE_US;
            self.truth.within_grace += u64::from(is_within_grace);
            self.truth.owed += u64::from(it.is_listening);
            self.truth.unaudited += u64::from(it.has_disconnected);
            if it.is_listening && !is_within_grace {
                owed_to.insert(client, it.number);
                if self.plants(Fault::Lost) || self.plants(Fault::Backfilled) {
                    self.withheld.insert((message, client));
                    self.truth.planted += 1;
                }
            }
        }
        self.messages.push(Message { text, sender, room, sent_us: now_us, owed_to });
        self.request(sender, Request::Say(message, room));
    }

    fn handle(&mut self, from: Client, request: Request) {
        self.server.handle(from, request);
        for client in self.server.clients() {
            if !self.server.link(client).queue.is_empty() && self.flushing.insert(client) {
                let delay_us = self.random.random_range(0..2 * ONE_WAY_US);
                self.schedule(delay_us, Event::Flush(client));
            }
            if let Request::Say(message, _) = request
                && self.must_not_get(client, message)
                && self.plants(Fault::Misdelivered)
            {
                self.truth.planted += 1;
                self.receive(client, &[self.messages[message].text.clone()], Source::Live);
            }
        }
    }

    fn must_not_get(&self, client: Client, message: usize) -> bool {
        let Message { sender, room, sent_us, .. } = self.messages[message];
        let has_long_left = |it: &Membership| {
            !it.has_disconnected && it.left_us.is_some_and(|us| sent_us > us + LEAVE_GRACE_US)
        };
        self.server.links[client.0][usize::from(client.1)].is_connected
            && sender.0 != client.0
            && !self.users[client.0].asks_for[room]
            && self.memberships.get(&(client, room)).is_none_or(has_long_left)
    }

    /// Whether this is a live message that the device must get now, and has not had yet.
    fn is_due(&self, client: Client, push: Push) -> bool {
        let Push::Live(index) = push else { return false };
        let message = &self.messages[index];
        let membership = self.memberships.get(&(client, message.room));
        membership.is_some_and(|it| message.owed_to.get(&client) == Some(&it.number))
            && message.sent_us >= self.online_from_us.get(&client).copied().unwrap_or(0)
            && !self.had.contains(&(index, client))
    }

    /// Swaps at most one pair of neighbouring messages. Two from one sender plant `reordered`, and
    /// two from different senders plant `diverged`.
    fn plant_swap(&mut self, client: Client, queue: &mut [Push]) {
        let swappable = queue.windows(2).position(|pair| {
            let [Push::Live(a), Push::Live(b)] = *pair else { return false };
            let (a, b) = (&self.messages[a], &self.messages[b]);
            let is_for_fault = match self.fault {
                Some(Fault::Reordered) => a.sender == b.sender,
                Some(Fault::Diverged) => a.sender != b.sender && client == (0, 0),
                _ => false,
            };
            is_for_fault && a.room == b.room && pair.iter().all(|push| self.is_due(client, *push))
        });
        if let Some(place) = swappable {
            queue.swap(place, place + 1);
            self.truth.planted += 1;
        }
    }

    fn flush(&mut self, client: Client) {
        self.flushing.remove(&client);
        let mut queue = std::mem::take(&mut self.server.link(client).queue);
        queue.retain(|push| match *push {
            Push::Fetched(_) if self.fault == Some(Fault::Backfilled) => true,
            Push::Live(it) | Push::Replayed(it) | Push::Fetched(it) => {
                !self.withheld.contains(&(it, client))
            }
        });
        self.plant_swap(client, &mut queue);
        let (mut live, mut fetched) = (Vec::new(), Vec::new());
        for push in queue {
            let (Push::Live(index) | Push::Replayed(index) | Push::Fetched(index)) = push;
            let (text, is_due) = (self.messages[index].text.clone(), self.is_due(client, push));
            let (repeats, alters) =
                (is_due && self.plants(Fault::Duplicated), is_due && self.plants(Fault::Altered));
            self.truth.planted += u64::from(repeats || alters);
            live.extend(repeats.then(|| text.clone()));
            let frame = if matches!(push, Push::Fetched(_)) { &mut fetched } else { &mut live };
            frame.push(if alters { text.replace("pay 100", "pay 999") } else { text });
            self.had.insert((index, client));
        }
        let most_in_a_frame = self.random.random_range(1..6);
        live.chunks(most_in_a_frame).for_each(|texts| self.receive(client, texts, Source::Live));
        self.receive(client, &fetched, Source::History);
    }

    /// One frame, which lists the messages and shows each a second time as a preview.
    fn receive(&mut self, (user, device): Client, texts: &[String], source: Source) {
        let items =
            Vec::from_iter(texts.iter().map(|it| format!(r#"{{"text":"{it}","preview":"{it}"}}"#)));
        let (json, audit) =
            (format!(r#"{{"messages":[{}]}}"#, items.join(",")), self.machines.audit.clone());
        let mut batch = Batch::new(&audit.stamper);
        batch.add_selection(&json, Shape::default(), true);
        let arrivals =
            batch.into_arrivals(&Frame::bare(json.as_bytes()), source == Source::History);
        self.machines.as_user(user, self.now_us, |member, auditor, at_us| {
            for &(stamp, text) in &arrivals {
                let (from, is_in_batch) = (Some(device), arrivals.len() > 1);
                member.receive(
                    auditor,
                    &Arrival { stamp, from, source, at_us, is_in_batch, text, frame: &|| None },
                );
            }
        });
    }
}
