// A small chat server with search, files and a room list, whose API is in office.yaml. A test's
// script plants a fault, such as `faults.leakySearch = true`.
import { createServer } from 'node:http';
import { WebSocketServer } from 'ws';
import { host } from './host.js';

const faults = {};
const rooms = [];
const files = [];
let moves = 0;

const roomsOf = (user) => rooms.filter((room) => room.members.has(user));
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const calls = {
  open(user) {
    rooms.push({ id: `r${rooms.length}`, members: new Set([user]), posts: [], moved: moves++ });
    return { room: rooms.at(-1).id };
  },
  join(user, { room }) {
    rooms.find(({ id }) => id === room).members.add(user);
  },
  say(user, { room: id, text }) {
    const room = rooms.find((room) => room.id === id);
    room.posts.push({ text, indexed: Date.now() + (faults.indexLag ?? 0) });
    if (!faults.listNeverMoves) room.moved = moves++;
    const members = [...sockets.clients].filter((socket) => room.members.has(socket.user));
    members.forEach((socket) => socket.send(JSON.stringify({ room: id, text })));
  },
  async list(user, { skip, take }) {
    await pause(faults.listDelay ?? 0);
    const latestFirst = roomsOf(user).sort((a, b) => b.moved - a.moved);
    const start = faults.pagesOverlap && skip > 0 ? skip - 1 : skip;
    if (faults.listDropsOldest) latestFirst.pop();
    return { rooms: latestFirst.slice(start, start + take).map(({ id }) => id) };
  },
  find(user, { query }) {
    const posts = (faults.leakySearch ? rooms : roomsOf(user)).flatMap((room) => room.posts);
    const has = ({ text }) => (faults.wholeWords ? text.split(' ') : text).includes(query);
    const hits = posts.filter((post) => post.indexed <= Date.now() && has(post)).slice(-20);
    const texts = hits.map(({ text }) => text);
    return { query, hits: faults.repeatedHits ? [...texts, ...texts] : texts };
  },
};

const server = createServer(async (request, response) => {
  const chunks = [];
  for await (const chunk of request) chunks.push(chunk);
  const body = Buffer.concat(chunks);
  const [, call, file] = request.url.split('/');
  if (call === 'download') return response.end(files[file]);
  if (call === 'upload') {
    const busyUntil = Date.now() + (faults.uploadStall ?? 0);
    while (Date.now() < busyUntil);
    files.push(faults.shortFiles ? body.subarray(1) : body);
    return response.end(JSON.stringify({ file: files.length - 1 }));
  }
  response.end(JSON.stringify((await calls[call](request.headers.user, JSON.parse(body))) ?? {}));
});
const sockets = new WebSocketServer({ server });
sockets.on('connection', (socket, request) => {
  socket.user = request.headers.user;
  socket.on('error', () => {});
  socket.send('ready');
});

host(server, { faults });
