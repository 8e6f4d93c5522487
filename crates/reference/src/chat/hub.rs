//! One node's connections, indexed by user and by room.

use axum::extract::ws::Utf8Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::mpsc;

use super::event::{Cursor, Event, Render};
use super::{RoomId, UserId};

/// A client that falls this many frames behind is dropped, and may resume.
const OUTBOX: usize = 4096;

pub(crate) type ConnectionId = u64;
/// A frame to send, with its event's cursor. A reply to a command has no cursor.
pub(crate) type Outgoing = (Option<Cursor>, Utf8Bytes);

#[derive(Default)]
pub(crate) struct Hub {
    /// The cursor of the last event dispatched.
    position: Cursor,
    opened: ConnectionId,
    connections: FxHashMap<ConnectionId, Connection>,
    by_user: FxHashMap<UserId, FxHashSet<ConnectionId>>,
    by_room: FxHashMap<RoomId, FxHashSet<ConnectionId>>,
}

struct Connection {
    user: UserId,
    rooms: FxHashSet<RoomId>,
    /// None once the connection is admitted.
    left_while_opening: Option<Vec<RoomId>>,
    outbox: mpsc::Sender<Outgoing>,
}

impl Hub {
    /// Registers a connection. From now on it is subscribed and unsubscribed as its user joins and
    /// leaves rooms.
    pub(crate) fn open(&mut self, user: UserId) -> (ConnectionId, mpsc::Receiver<Outgoing>) {
        let (outbox, frames) = mpsc::channel(OUTBOX);
        self.opened += 1;
        let connection = Connection {
            user,
            rooms: FxHashSet::default(),
            left_while_opening: Some(Vec::new()),
            outbox,
        };
        self.connections.insert(self.opened, connection);
        self.by_user.entry(user).or_default().insert(self.opened);
        (self.opened, frames)
    }

    /// Puts a connection in `rooms`, which were read from the database after it was opened, and so
    /// may miss a join or a leave since. Returns the rooms that it is really in, sorted, and the
    /// cursor after which it gets their every event.
    pub(crate) fn admit(
        &mut self,
        id: ConnectionId,
        mut rooms: Vec<RoomId>,
    ) -> (Vec<RoomId>, Cursor) {
        if let Some(connection) = self.connections.get_mut(&id) {
            let left = connection.left_while_opening.take().unwrap_or_default();
            rooms.retain(|room| !left.contains(room) && !connection.rooms.contains(room));
            rooms.extend(&connection.rooms);
            rooms.sort_unstable();
        }
        self.subscribe(id, &rooms);
        (rooms, self.position)
    }

    fn subscribe(&mut self, id: ConnectionId, rooms: &[RoomId]) {
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.rooms.extend(rooms);
            for room in rooms {
                self.by_room.entry(*room).or_default().insert(id);
            }
        }
    }

    fn unsubscribe(&mut self, id: ConnectionId, room: RoomId) {
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.rooms.remove(&room);
            if let Some(left) = &mut connection.left_while_opening {
                left.push(room);
            }
            forget(&mut self.by_room, room, id);
        }
    }

    /// Removes the connection. Frames that are already queued for it are still delivered.
    pub(crate) fn close(&mut self, id: ConnectionId) {
        let Some(Connection { user, rooms, .. }) = self.connections.remove(&id) else { return };
        forget(&mut self.by_user, user, id);
        rooms.into_iter().for_each(|room| forget(&mut self.by_room, room, id));
    }

    pub(crate) fn reply(&mut self, id: ConnectionId, frame: Utf8Bytes) {
        if !self.queue(id, (None, frame)) {
            self.close(id);
        }
    }

    /// Queues an event's frame for each connection that it concerns.
    pub(crate) fn dispatch(&mut self, cursor: Cursor, event: &Event, render: &Render) {
        self.position = cursor;
        let audience = match event {
            Event::Joined { user, .. } | Event::Left { user, .. } => self.by_user.get(user),
            _ => self.by_room.get(&event.room()),
        };
        let audience = audience.into_iter().flatten().copied();
        let too_slow: Vec<_> =
            audience.filter(|&id| !self.queue(id, (Some(cursor), render()))).collect();
        too_slow.into_iter().for_each(|id| self.close(id));
        match *event {
            Event::Joined { room, user } => {
                for id in self.connections_of(user) {
                    self.subscribe(id, &[room]);
                }
            }
            Event::Left { room, user } => {
                for id in self.connections_of(user) {
                    self.unsubscribe(id, room);
                }
            }
            _ => {}
        }
    }

    fn connections_of(&self, user: UserId) -> FxHashSet<ConnectionId> {
        self.by_user.get(&user).cloned().unwrap_or_default()
    }

    fn queue(&self, id: ConnectionId, frame: Outgoing) -> bool {
        self.connections.get(&id).is_some_and(|it| it.outbox.try_send(frame).is_ok())
    }
}

fn forget(index: &mut FxHashMap<u32, FxHashSet<ConnectionId>>, key: u32, id: ConnectionId) {
    if index.get_mut(&key).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
        index.remove(&key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::event::shared;

    #[test]
    fn a_join_or_a_leave_while_a_connection_opens_outranks_the_rooms_that_it_read() {
        let mut hub = Hub::default();
        let (id, _frames) = hub.open(1);
        let (left, joined) =
            (|room| Event::Left { room, user: 1 }, |room| Event::Joined { room, user: 1 });
        for event in [left(7), joined(2), left(8), joined(8)] {
            hub.dispatch(Cursor::default(), &event, &shared(&()));
        }
        assert_eq!(hub.admit(id, vec![5, 7, 8]).0, [2, 5, 8]);
        assert_eq!(FxHashSet::from_iter(hub.by_room.into_keys()), FxHashSet::from_iter([2, 5, 8]));
    }

    #[test]
    fn a_client_that_stops_reading_is_dropped_and_the_others_carry_on() {
        let mut hub = Hub::default();
        let ((stalled, stalled_frames), (reading, mut frames)) = (hub.open(1), hub.open(2));
        hub.subscribe(stalled, &[7]);
        hub.subscribe(reading, &[7]);
        for id in 0..OUTBOX as u32 + 5 {
            hub.dispatch(Cursor::default(), &Event::Deleted { room: 7, id }, &shared(&id));
            assert_eq!(frames.try_recv().unwrap().1.as_str(), id.to_string());
        }
        assert!(stalled_frames.is_closed() && stalled_frames.len() == OUTBOX);
        hub.close(reading);
        assert!(hub.by_room.is_empty() && hub.by_user.is_empty());
    }
}
