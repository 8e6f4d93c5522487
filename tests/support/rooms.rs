//! A chat server with rooms and history, which a test makes faulty in one way.

use chatstorm::result::{Fault, Run};

use super::Server;

/// `socket.name` is the path that it connected at. A script may replace the functions in `chat`.
const ROOMS: &str = "
    const log = {};
    const chat = {
        joined: (socket, past) => {},
        deliver: (to, message, from) => to.json(message),
        history: (past) => ({ messages: past.toReversed() }),
        gets: (to, room, from) => to != from && to.rooms.has(room),
    };
    on.connect = (socket, request) => Object.assign(socket, { name: request.url.slice(1), rooms: new Set() });
    on.request = (request) => chat.history(log[request.url.slice(1)] ?? []);
    on.message = (from, frame) => {
        const { type, room, text } = JSON.parse(frame), past = log[room] ??= [];
        if (type == 'join') { from.rooms.add(room); chat.joined(from, past); from.json({ type: 'joined' }) }
        if (type == 'leave') { from.rooms.delete(room); from.json({ type: 'left' }) }
        if (type != 'say') return;
        const message = { type: 'message', n: past.length, text };
        past.push(message);
        all().filter((to) => chat.gets(to, room, from)).forEach((to) => chat.deliver(to, message, from));
    };";

pub fn rooms(script: &str) -> Server {
    Server::ws(&format!("{ROOMS}{script}"))
}

/// Spells out `JOIN`, `LEAVE` and `SAY`, which are the steps for those in the room `a`.
pub fn in_room(scenario: &str) -> String {
    scenario
        .replace("JOIN", "send: { type: join, room: a }, expect: { type: joined }")
        .replace("LEAVE", "send: { type: leave, room: a }, expect: { type: left }")
        .replace("SAY", r#"send: { type: say, room: a, text: "pay 100 {{ stamp('a') }}" }"#)
}

/// What the run says to try about a fault.
#[track_caller]
pub fn advice(run: &Run, fault: Fault) -> &str {
    run.faults.iter().find(|it| it.fault == fault).unwrap().mend.as_deref().unwrap_or_default()
}
