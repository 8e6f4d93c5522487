//! Generates a user's *life* from a seed: the random sequence of steps that it takes in a run.

use std::collections::VecDeque;

use rand::RngExt;
use rand::rngs::SmallRng;

use super::server::ROUND_TRIP_US;
use crate::{Device, Interruption};

pub(crate) const ROOMS: [&str; 2] = ["lobby", "desk"];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Wait(u64),
    Connect(Device),
    /// A run of steps begins, which ends in listening to these rooms.
    BeginAsking([bool; 2]),
    AskToJoin(Device, usize),
    Listen(Device, usize),
    Say(Device, usize),
    FetchHistory(Device, usize),
    /// From one room, or with None by disconnecting.
    Leave(Option<usize>),
    WaitForWhatIsOwed(Option<usize>),
    AskToLeave(usize),
    Hangup,
    HasLeft(Option<usize>),
    Interrupt(Device, Interruption),
    Resume(Device, Interruption),
}

/// What may happen to users, and how they get what they missed.
#[derive(Clone, Copy)]
pub(crate) struct Habits {
    pub come_and_go: bool,
    pub lose_connections: bool,
    /// Whether users fetch history themselves. Otherwise the server replays it when they join.
    pub fetch_history: bool,
}

struct Life<'a> {
    steps: VecDeque<Step>,
    devices: Device,
    rooms: [bool; 2],
    habits: Habits,
    random: &'a mut SmallRng,
}

pub(crate) fn life(devices: Device, habits: Habits, random: &mut SmallRng) -> VecDeque<Step> {
    let rooms = [true, habits.come_and_go && random.random()];
    let mut life = Life { steps: VecDeque::new(), devices, rooms, habits, random };
    if habits.come_and_go {
        life.wait_up_to(300_000);
    }
    life.steps.extend((0..devices).map(Step::Connect));
    life.join(rooms);
    life.steps.push_back(Step::Wait(ROUND_TRIP_US));
    (0..12).for_each(|_| life.do_something());
    life.steps.push_back(Step::BeginAsking([false; 2]));
    life.steps
}

impl Life<'_> {
    fn wait_up_to(&mut self, longest_us: u64) {
        self.steps.push_back(Step::Wait(self.random.random_range(0..longest_us)));
    }

    fn each(&self, rooms: [bool; 2]) -> impl Iterator<Item = (Device, usize)> + use<> {
        (0..self.devices).flat_map(move |device| {
            (0..2).filter(move |it| rooms[*it]).map(move |room| (device, room))
        })
    }

    fn join(&mut self, rooms: [bool; 2]) {
        self.steps.push_back(Step::BeginAsking(rooms));
        self.steps.extend(self.each(rooms).map(|(device, room)| Step::AskToJoin(device, room)));
        self.steps.push_back(Step::Wait(ROUND_TRIP_US));
        self.steps.extend(self.each(rooms).map(|(device, room)| Step::Listen(device, room)));
    }

    fn do_something(&mut self) {
        self.wait_up_to(300_000);
        let (device, room) =
            (self.random.random_range(0..self.devices), self.random.random_range(0..2));
        match self.random.random_range(0..10) {
            0 | 1 if self.habits.come_and_go => self.join_or_leave(room),
            2 if self.habits.come_and_go => self.disconnect_and_return(),
            3 if self.habits.lose_connections => self.be_away(device, Interruption::Dropped),
            4 if self.habits.lose_connections => self.be_away(device, Interruption::Offline),
            5 if self.habits.fetch_history && self.rooms[room] => {
                self.steps.extend([Step::FetchHistory(device, room), Step::Wait(ROUND_TRIP_US)]);
            }
            _ => {
                let room = if self.habits.come_and_go { room } else { 0 };
                (0..self.random.random_range(1..4))
                    .for_each(|_| self.steps.push_back(Step::Say(device, room)));
            }
        }
    }

    fn join_or_leave(&mut self, room: usize) {
        self.rooms[room] ^= true;
        if self.rooms[room] {
            return self.join([room == 0, room == 1]);
        }
        self.steps.extend([
            Step::Leave(Some(room)),
            Step::WaitForWhatIsOwed(Some(room)),
            Step::BeginAsking([false; 2]),
            Step::AskToLeave(room),
            Step::Wait(ROUND_TRIP_US),
            Step::HasLeft(Some(room)),
        ]);
        self.wait_up_to(2_000_000);
    }

    /// The server remembers the user's rooms, and resumes sending their messages before the user
    /// asks to join again.
    fn disconnect_and_return(&mut self) {
        self.steps.extend([
            Step::Leave(None),
            Step::WaitForWhatIsOwed(None),
            Step::Hangup,
            Step::HasLeft(None),
        ]);
        self.wait_up_to(1_500_000);
        self.steps.extend((0..self.devices).map(Step::Connect));
        self.wait_up_to(500_000);
        self.join(self.rooms);
    }

    fn be_away(&mut self, device: Device, why: Interruption) {
        self.steps.push_back(Step::Interrupt(device, why));
        self.wait_up_to(1_000_000);
        let rooms = Vec::from_iter((0..2).filter(|room| self.rooms[*room]));
        self.steps.push_back(Step::Connect(device));
        self.steps.extend(rooms.iter().map(|room| Step::AskToJoin(device, *room)));
        self.steps.extend([Step::Wait(ROUND_TRIP_US), Step::Resume(device, why)]);
        let fetched = rooms.iter().filter(|_| self.habits.fetch_history);
        self.steps.extend(fetched.map(|room| Step::FetchHistory(device, *room)));
        self.steps.push_back(Step::Wait(ROUND_TRIP_US));
    }
}
