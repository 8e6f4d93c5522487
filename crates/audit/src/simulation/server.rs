//! A correct chat server: rooms, a log of each, and a queue for each device.

use crate::Device;

/// The longest that the network takes one way, and that the server holds a batch back.
pub(crate) const ONE_WAY_US: u64 = 20_000;
/// Every request is answered within this time.
pub(crate) const ROUND_TRIP_US: u64 = 3 * ONE_WAY_US;

/// A user and one of its devices.
pub(crate) type Client = (usize, Device);

#[derive(Clone, Copy)]
pub(crate) enum Request {
    Join(usize),
    Leave(usize),
    /// A message, by its place among all, and its room.
    Say(usize, usize),
    History(usize),
}

/// A message on its way to one device.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Push {
    Live(usize),
    /// Replayed by the server when the device joins. It looks like any other message.
    Replayed(usize),
    Fetched(usize),
}

#[derive(Clone, Default)]
pub(crate) struct Link {
    pub is_connected: bool,
    pub queue: Vec<Push>,
    rooms: [bool; 2],
}

pub(crate) struct Server {
    /// For each user, each of its devices.
    pub links: Vec<Vec<Link>>,
    logs: [Vec<usize>; 2],
    echoes: bool,
    replays: bool,
}

impl Server {
    pub(crate) fn new(devices: &[Device], echoes: bool, replays: bool) -> Self {
        let links =
            devices.iter().map(|count| vec![Link::default(); usize::from(*count)]).collect();
        Self { links, logs: Default::default(), echoes, replays }
    }

    pub(crate) fn link(&mut self, (user, device): Client) -> &mut Link {
        &mut self.links[user][usize::from(device)]
    }

    pub(crate) fn clients(&self) -> Vec<Client> {
        let devices = |(user, links): (usize, &Vec<Link>)| {
            (0..links.len() as Device).map(move |device| (user, device))
        };
        self.links.iter().enumerate().flat_map(devices).collect()
    }

    /// Drops what was on its way to the device. The server still remembers the device's rooms.
    pub(crate) fn hang_up(&mut self, client: Client) {
        let link = self.link(client);
        (link.is_connected, link.queue) = (false, Vec::new());
    }

    fn push(&mut self, to: Client, pushes: impl IntoIterator<Item = Push>) {
        let link = self.link(to);
        link.queue.extend(pushes.into_iter().filter(|_| link.is_connected));
    }

    pub(crate) fn handle(&mut self, from: Client, request: Request) {
        match request {
            Request::Join(room) => {
                self.link(from).rooms[room] = true;
                let log = if self.replays { self.logs[room].clone() } else { Vec::new() };
                self.push(from, log.into_iter().map(Push::Replayed));
            }
            Request::Leave(room) => self.link(from).rooms[room] = false,
            Request::History(room) => {
                self.push(from, self.logs[room].clone().into_iter().rev().map(Push::Fetched));
            }
            Request::Say(message, room) => {
                self.logs[room].push(message);
                for to in self.clients() {
                    if self.link(to).rooms[room] && (to != from || self.echoes) {
                        self.push(to, [Push::Live(message)]);
                    }
                }
            }
        }
    }
}
