// A chat application on npm's `socket.io`, with the API that scenarios/api/socketio.yaml describes.
// It is healthy unless the test's script plants one of FAULTS: `plant('votes-unbatched')`.
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Server } from 'socket.io';
import { host } from './host.js';

const FAULTS = [
  'fanout-slow', // The last receiver of a message gets it after 3 s.
  'fanout-skips', // One receiver in 100 is left out.
  'votes-unbatched',
  'votes-late', // A batch lasts 4.5 s.
  'votes-swapped', // The first two options get each other's votes.
  'votes-dropped', // One in 50 is acknowledged and not counted.
  'likes-resent', // Each update has the id of everyone who liked.
  'likes-block', // Each like stops the event loop for 400 ms.
  'badges-off-by-one',
  'badges-cached', // A user's first answer is kept for good.
  'badges-slow', // They take 3 s.
  'read-ignored',
  'history-short', // Only the last 5.
  'newest-connection-only',
  'subscribed-late', // 300 ms after the join is acknowledged.
  'leave-leaks', // A former member's connections stay subscribed.
];
let fault;
function plant(name) {
  if (!FAULTS.includes(name)) throw new Error(`no fault is called ${name}`);
  fault = name;
}

const [users, rooms, messages, polls] = [new Map(), new Map(), new Map(), new Map()];
function add(table, fields) {
  const row = { id: randomUUID(), ...fields };
  table.set(row.id, row);
  return row;
}
function find(table, id) {
  if (!table.has(id)) throw new Error(`nothing has the id ${id}`);
  return table.get(id);
}
function roomOf(user, id) {
  if (!user.read.has(id)) throw new Error(`not a member of ${id}`);
  return rooms.get(id);
}

const server = createServer(async (request, response) => {
  if (request.method !== 'POST' || request.url !== '/login') return response.writeHead(404).end();
  const { name } = await json(request);
  // `read` has a key for each of the user's rooms: how many messages it had when last read.
  const user = add(users, { name, read: new Map() });
  response.end(JSON.stringify({ token: user.id }));
});
const io = new Server(server);

function join(user, room) {
  if (!user.read.has(room.id)) user.read.set(room.id, room.messages.length);
  const subscribe = () => io.in(user.id).socketsJoin(room.id);
  if (fault === 'subscribed-late') setTimeout(subscribe, 300);
  else subscribe();
}

let deliveries = 0;
function deliver(room, message) {
  const receivers = [...(io.sockets.adapter.rooms.get(room.id) ?? [])].map((id) => io.sockets.sockets.get(id));
  receivers.forEach((socket, place) => {
    const { user } = socket.data;
    if (fault === 'fanout-skips' && user.name !== message.from && ++deliveries % 100 === 0) return;
    if (fault === 'newest-connection-only' && socket !== user.newest) return;
    const send = () => socket.emit('message', message);
    if (fault === 'fanout-slow') setTimeout(send, (3000 * (place + 1)) / receivers.length);
    else send();
  });
}

function badges(user) {
  return [...user.read].map(([id, read]) => {
    const unread = rooms.get(id).messages.slice(read).filter(({ from }) => from !== user.name).length;
    return { id, unread: fault === 'badges-off-by-one' && unread > 0 ? unread - 1 : unread };
  });
}

let votes = 0;
const handlers = {
  'room:create'(user, { name }) {
    const room = add(rooms, { name, messages: [] });
    join(user, room);
    return { id: room.id };
  },
  'room:join': (user, { room }) => join(user, find(rooms, room)),
  'room:leave'(user, { room }) {
    user.read.delete(room);
    if (fault !== 'leave-leaks') io.in(user.id).socketsLeave(room);
  },
  'room:history'(user, { room, limit }, socket) {
    const latest = roomOf(user, room).messages.slice(fault === 'history-short' ? -5 : -limit);
    socket.emit('history', { room, messages: latest });
  },
  'room:read'(user, { room }) {
    const { length } = roomOf(user, room).messages;
    if (fault !== 'read-ignored') user.read.set(room, length);
  },
  async 'room:unread'(user) {
    if (fault === 'badges-slow') await sleep(3000);
    return { rooms: fault === 'badges-cached' ? (user.badges ??= badges(user)) : badges(user) };
  },
  'message:send'(user, { room: id, text }) {
    const room = roomOf(user, id);
    const stored = add(messages, { room: id, likers: new Set() });
    const message = { id: stored.id, room: id, from: user.name, text };
    room.messages.push(message);
    deliver(room, message);
    return { id: message.id };
  },
  'message:like'(user, { message: id }) {
    const { room, likers } = find(messages, id);
    roomOf(user, room);
    likers.add(user.name);
    if (fault === 'likes-block') Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);
    const everyone = fault === 'likes-resent' ? { likers: [...likers] } : {};
    io.to(room).emit('likes', { message: id, count: likers.size, ...everyone });
  },
  'poll:create'(user, { room, options }) {
    return { id: add(polls, { room: roomOf(user, room).id, votes: options.map(() => 0) }).id };
  },
  'poll:vote'(user, { poll: id, option }) {
    const poll = find(polls, id);
    roomOf(user, poll.room);
    if (fault === 'votes-dropped' && ++votes % 50 === 0) return;
    poll.votes[fault === 'votes-swapped' && option < 2 ? 1 - option : option] += 1;
    const announce = () => {
      poll.timer = undefined;
      io.to(poll.room).emit('tally', { poll: id, votes: poll.votes });
    };
    if (fault === 'votes-unbatched') announce();
    else poll.timer ??= setTimeout(announce, fault === 'votes-late' ? 4500 : 500);
  },
};

io.use((socket, next) => {
  socket.data.user = users.get(socket.handshake.auth.token);
  next(socket.data.user ? undefined : new Error('unknown token'));
});
io.on('connection', (socket) => {
  const { user } = socket.data;
  user.newest = socket;
  socket.join([user.id, ...user.read.keys()]);
  for (const [event, handle] of Object.entries(handlers)) {
    socket.on(event, async (data, acknowledge) => {
      try {
        acknowledge({ ok: true, ...(await handle(user, data, socket)) });
      } catch (error) {
        acknowledge?.({ ok: false, error: error.message });
      }
    });
  }
});
host(server, { plant });
